"""Makes one step of `x * cos + concat(-x[..., half:], x[..., :half]) * sin`."""

from gelite.core.dtypes import DEVICE_FLOATS
from gelite.core.rules import Ints
from gelite.graph.compile.program import Value
from gelite.graph.passes.patterns import call, variables
from gelite.graph.passes.rules import Pass, Site, require, rule
from gelite.graph.passes.views import order_of

X, COS, SIN, FIRST, SECOND = variables("x cos sin first second")
_TURNED = call("ConcatV2", -SECOND, FIRST).named("turned").unshared()


@rule(X * COS + (_TURNED * SIN).unshared())
def rotary(
    site: Site, x: Value, cos: Value, sin: Value, first: Value, second: Value, turned: Value
) -> Value:
    spec = x.spec
    require(spec.dtype in DEVICE_FLOATS, "the kernel lacks the dtype")
    require(spec.size and site.step.output.spec == spec, "the tensor is empty, or is broadcast")
    half = (*spec.shape[:-1], spec.shape[-1] // 2)
    halved = turned.spec == spec and first.spec.shape == second.spec.shape == half
    require(halved, "the parts are not halves of the last axis")
    in_order = (_cut_from(first), _cut_from(second)) == ((x, 0), (x, half[-1]))
    require(in_order, "the parts are not the two halves of x")
    tables = (table.spec for table in (cos, sin))
    fitting = all(t.dtype == spec.dtype and t.shape[-1:] == spec.shape[-1:] for t in tables)
    require(fitting, "a table has another dtype or width")
    perm: Ints = ()
    transpose = x.producer("Transpose")
    if transpose and order_of(transpose)[-1] == spec.rank - 1:
        x, perm = transpose.input("x"), order_of(transpose)
    return site.add("fused.Rotary", x, cos, sin, perm=perm)


fuse_rotary = Pass(rotary)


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
