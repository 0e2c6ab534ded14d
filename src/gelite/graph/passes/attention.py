"""Makes one step of `softmax(query @ key * scale + mask) @ value`.

Only in float32: in half precision a mask swallows or overflows the scores, which one kernel that
keeps them wide would not reproduce.
"""

from gelite.core.dtypes import float32
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.chains import scalar_of
from gelite.graph.passes.epilogue import constant_factor, is_tame, other_input
from gelite.graph.passes.matmul_operands import (
    after_reshapes,
    factor,
    factors,
    reshaped,
    same_matrices,
    through_transpose,
)
from gelite.ops.softmax import joint_axes


def fuse_attention(program: Program) -> None:
    for step in program.steps("BatchMatMulV2"):
        spec = step.output.spec
        if spec.dtype == float32 and spec.size and not step.input("bias"):
            _fuse_from(program, step)


def _scaled(scores: Value) -> tuple[Value, float]:
    step = scores.only_consumer()
    constant = constant_factor(step, scores) if step and step.outputs else None
    if step and constant is not None and constant.size == 1 and is_tame(constant):
        return step.output, constant.item()
    return scores, 1.0


def _selected(program: Program, scores: Value) -> tuple[Value, Value | None, float]:
    """The scores after some have given way to a constant, which are kept, and that constant."""
    step = scores.only_consumer("SelectV2", "MaskedFill")
    if step and step.output.spec == scores.spec:
        condition, then, otherwise = step.by_port
        if step.matches(["MaskedFill"]):
            otherwise, condition, then = step.by_port
        fill = scalar_of(otherwise if then is scores else then, scores)
        if fill is not None and condition.spec.shape[-1:] == scores.spec.shape[-1:]:
            if then is not scores:
                condition = program.add("LogicalNot", [condition], like=step).output
            return step.output, condition, fill
    return scores, None, 0.0


def _masked(scores: Value) -> tuple[Value, Value | None]:
    step = scores.only_consumer("Add")
    if step and step.output.spec == scores.spec:
        mask = other_input(step, scores)
        if mask.spec.shape[-1:] == scores.spec.shape[-1:]:
            return step.output, mask
    return scores, None


def _without_nan(weights: Value) -> Value:
    """PyTorch's exporter clears the rows that are wholly masked."""
    steps = {step.operator.label: step for step in weights.consumers if step and not step.late}
    if len(weights.uses) != 2 or steps.keys() != {"IsNan", "SelectV2"}:
        return weights
    condition, zero, rest = steps["SelectV2"].by_port
    guards = condition is steps["IsNan"].output and len(condition.uses) == 1 and rest is weights
    return steps["SelectV2"].output if guards and scalar_of(zero, weights) == 0 else weights


def _second_product(scores: Value) -> Step | None:
    """The product that takes the softmax of the rows of `scores` as its left factor."""
    softmax, rank = scores.only_consumer("SoftmaxV2"), scores.spec.rank
    if not softmax or joint_axes(softmax.attrs["axes"], rank) != (rank - 1,):
        return None
    weights = after_reshapes(_without_nan(softmax.output))
    product = weights.only_consumer("BatchMatMulV2")
    if not product or product.input("x1") is not weights or product.attrs["adj_x1"]:
        return None
    batched_alike = weights.spec.shape[:-2] == product.input("x2").spec.shape[:-2]
    plain = same_matrices(weights.spec, scores.spec) and not product.input("bias")
    return product if batched_alike and plain else None


def _fuse_from(program: Program, first: Step) -> None:
    query, key = factors(first)
    batch, scores = query.shape[:-2], after_reshapes(first.output)
    if key.shape[:-2] != batch or scores.spec.shape != (*query.shape[:-1], key.shape[-1]):
        return
    scores, scale = _scaled(scores)
    scores, keep, fill = _selected(program, scores)
    scores, mask = _masked(scores)
    second = _second_product(scores)
    if not second:
        return
    given = second.input("x2")
    unflattened = reshaped(program, given, (*batch, *given.spec.shape[-2:]), second)
    value = factor(unflattened, second.attrs["adj_x2"])
    y, perm_y = through_transpose(second.output, (*query.shape[:-1], value.shape[-1]))
    perms = {"perm_query": query.perm, "perm_key": key.perm, "perm_value": value.perm}
    inputs = [query.value, key.value, value.value, mask, keep]
    attrs = {**perms, "perm_y": perm_y, "scale": scale, "fill": fill}
    (softmax,) = filter(None, scores.consumers)
    attrs["nan_as_zero"] = _without_nan(softmax.output) is not softmax.output
    fused = program.add("fused.Attention", inputs, attrs, like=second)
    program.replace(y, reshaped(program, fused.output, y.spec.shape, second))
