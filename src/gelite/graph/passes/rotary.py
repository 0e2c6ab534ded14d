"""Makes one step of `x * cos + concat(-x[..., half:], x[..., :half]) * sin`."""

from gelite.core.dtypes import DEVICE_FLOATS
from gelite.core.rules import Ints
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.chains import other_input
from gelite.graph.passes.views import order_of


def fuse_rotary(program: Program) -> None:
    for joining in program.steps("ConcatV2"):
        x = _turned_input(joining)
        with_sin = joining.output.only_consumer("Mul")
        total = with_sin and with_sin.output.only_consumer("Add")
        if not (x and with_sin and total and total.output.spec == x.spec):
            continue
        with_cos = other_input(total, with_sin.output).producer("Mul")
        if not with_cos or x not in with_cos.inputs:
            continue
        tables = [other_input(with_cos, x), other_input(with_sin, joining.output)]
        if all(
            t.spec.dtype == x.spec.dtype and t.spec.shape[-1:] == x.spec.shape[-1:] for t in tables
        ):
            perm: Ints = ()
            transpose = x.producer("Transpose")
            if transpose and order_of(transpose)[-1] == x.spec.rank - 1:
                x, perm = transpose.input("x"), order_of(transpose)
            fused = program.add("fused.Rotary", [x, *tables], {"perm": perm}, like=total)
            program.replace(total.output, fused.output)


def _turned_input(joining: Step) -> Value | None:
    """`x`, if the step gives its second half, negated, and then its first."""
    parts, spec = joining.input("x"), joining.output.spec
    if len(parts) != 2 or spec.dtype not in DEVICE_FLOATS or not spec.size:
        return None
    negation, half = parts[0].producer("Neg"), (*spec.shape[:-1], spec.shape[-1] // 2)
    if not negation or any(part.spec.shape != half for part in parts):
        return None
    (x, second), (same, first) = _cut_from(negation.input("x")), _cut_from(parts[1])
    return x if x and x is same and x.spec == spec and (first, second) == (0, half[-1]) else None


def _cut_from(part: Value) -> tuple[Value | None, int]:
    """The tensor that `part` is cut from, in order, and where on the last axis it begins."""
    if split := part.producer("Split", "SplitV"):
        before = split.outputs[: split.outputs.index(part)]
        return split.input("x"), sum(each.spec.shape[-1] for each in before)
    slicing = part.producer("StridedSliceV2")
    if not slicing or any(slicing.attrs.values()):
        return None, 0
    x, begin, _, axes, strides = slicing.by_port
    if strides and any(stride != 1 for stride in strides.spec.ints()):
        return None, 0
    begins = begin.spec.ints()
    for axis, start in zip(axes.spec.ints() if axes else range(len(begins)), begins, strict=True):
        if axis in (-1, x.spec.rank - 1):
            return x, start + x.spec.shape[-1] if start < 0 else start
    return None, 0
