"""Makes one step of `softmax(query @ key * scale + mask) @ value`, in the forms that exporters
write. The step rounds wherever the graph does, so a 16-bit mask still swallows its scores."""

import math
from typing import Any

from gelite.core.dtypes import DEVICE_FLOATS, DType, bool_, float32
from gelite.core.tensor_spec import Shape
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.chains import (
    constant_factor,
    divides,
    other_input,
    rounding_after,
    scalar_of,
)
from gelite.graph.passes.fuse.matmul_operands import Factor, factor, through_transpose
from gelite.graph.passes.patterns import call
from gelite.graph.passes.rules import Pass, Replacement, Site, require, rule
from gelite.graph.passes.views import after_reshapes, before_reshape, reshaped, same_matrices
from gelite.ops.softmax import joint_axes


def _is_plain(product: Step) -> bool:
    """Whether it has no bias, and each matrix on the right serves a run of those on the left."""
    x1, x2, y = product.input("x1").spec, product.input("x2").spec, product.output.spec
    if (
        product.input("bias")
        or x1.dtype != y.dtype
        or min(x1.rank, x2.rank) < 2
        or not (x1.size and y.size)
    ):
        return False
    batch, right = y.shape[:-2], (1,) * (y.rank - x2.rank) + x2.shape[:-2]
    return x1.shape[:-2] == batch and _repeats_at_end(right, batch)


def _repeats_at_end(shape: Shape, target: Shape) -> bool:
    """Whether broadcasting `shape` to `target` repeats each element where it stands."""
    first = next((i for i, dim in enumerate(shape) if dim != target[i]), len(shape))
    return all(dim == 1 for dim in shape[first:])


class _Softmax:
    """The steps from the products of queries and keys to their `weights`.

    `masks` and `attrs` are those of the fused step, and `shape` is that of the scores.
    """

    def __init__(self, products: Value) -> None:
        rounding, scores = rounding_after(products)
        self._end = after_reshapes(scores)
        self.attrs: dict[str, Any] = {"rounding": rounding}
        self._take_scale()
        self._end = after_reshapes(self._end)
        self.shape = self._end.spec.shape
        require(self.shape[-2:] == products.spec.shape[-2:], "a reshape changes the score matrices")
        self.masks = [self._take_term(), self._take_selection(), self._take_term()]
        self.weights = self._take_softmax()

    def rounded(self, value: Value) -> Value:
        """`value` after the rounding that each step has, if the first product has one."""
        if not self.attrs["rounding"]:
            return value
        rounding, result = rounding_after(value)
        require(rounding == self.attrs["rounding"], "its steps have different roundings")
        return result

    def _next(self, *labels: str) -> Step | None:
        step = self._end.only_consumer(*labels)
        return step if step and step.outputs and step.output.spec == self._end.spec else None

    def _require_mask(self, mask: Value, dtype: DType) -> None:
        require(mask.spec.dtype == dtype, "a mask has another dtype")
        require(mask.spec.shape[-1:] == self.shape[-1:], "a mask lacks an entry for each key")

    def _take_scale(self) -> None:
        if not (step := self._next()):
            return
        constant = constant_factor(step, self._end)
        if constant is not None and constant.size == 1:
            self._end, self.attrs["scale"] = self.rounded(step.output), constant.item()
        elif (last := step.inputs[-1]) and divides(step, last) and scalar_of(last, self._end):
            self.attrs |= {"scale": scalar_of(last, self._end), "divides": True}
            self._end = self.rounded(step.output)

    def _take_term(self) -> Value | None:
        if not (step := self._next("Add")):
            return None
        term = other_input(step, self._end)
        self._require_mask(term, step.output.spec.dtype)
        self._end = self.rounded(step.output)
        return term

    def _take_selection(self) -> Value | None:
        if not (step := self._next("SelectV2", "MaskedFill")):
            return None
        condition, then, otherwise = step.by_port
        if step.matches(["MaskedFill"]):
            otherwise, condition, then = step.by_port
        fill = scalar_of(otherwise if then is self._end else then, self._end)
        require(fill is not None, "masked scores are not set to one number")
        self._require_mask(condition, bool_)
        self.attrs |= {"fill": fill, "fill_where": then is not self._end}
        self._end = step.output
        return condition  # type: ignore[no-any-return]

    def _take_softmax(self) -> Value:
        """The weights. A softmax in float32 between two casts rounds as one in 16 bits does."""
        spec, widening = self._end.spec, self._end.only_consumer("Cast")
        scores = widening.output if widening else self._end
        softmax = require(scores.only_consumer("SoftmaxV2"), "no softmax alone reads the scores")
        axes = joint_axes(softmax.attrs["axes"], spec.rank)
        require(axes == (spec.rank - 1,), "the softmax is not over the keys")
        require(scores.spec.dtype in (spec.dtype, float32), "the softmax has another precision")
        unguarded = self.rounded(softmax.output)
        weights = _without_nan(unguarded)
        self.attrs["nan_as_zero"] = weights is not unguarded
        narrowing = weights.only_consumer("Cast")
        if narrowing and weights.spec != spec and weights.spec.dtype == float32:
            weights = narrowing.output
        require(weights.spec == spec, "the weights are not rounded to the dtype of the scores")
        return weights


def _without_nan(weights: Value) -> Value:
    """PyTorch's exporter clears the rows that are wholly masked."""
    steps = {
        step.operator.label: step for step in weights.consumers if step and not step.data_dependent
    }
    if len(weights.uses) != 2 or steps.keys() != {"IsNan", "SelectV2"}:
        return weights
    condition, zero, rest = steps["SelectV2"].by_port
    guards = condition is steps["IsNan"].output and len(condition.uses) == 1 and rest is weights
    return steps["SelectV2"].output if guards and scalar_of(zero, weights) == 0 else weights


def _second_product(weights: Value) -> Step:
    flat = after_reshapes(weights)
    product = require(flat.only_consumer("BatchMatMulV2"), "no product alone reads the weights")
    by_rows = product.input("x1") is flat and not product.attrs["adj_x1"]
    require(by_rows and same_matrices(flat.spec, weights.spec), "the weights are read by columns")
    require(_is_plain(product), "the second product has a bias, or broadcasts its weights")
    return product


def _under_reshape(value: Value) -> Value:
    source = before_reshape(value)
    return source if same_matrices(source.spec, value.spec) else value


def _shared(site: Site, value: Value, swapped: bool) -> Factor:
    """Keys or values as they were before any copy that made one for each head of a group."""
    found = factor(_under_reshape(value), swapped)
    shape, rank = found.value.spec.shape, found.value.spec.rank
    if found.perm[:-2] != tuple(range(rank - 2)):
        return found
    source = found.value
    if copies := before_reshape(source).producer("BroadcastTo"):
        once, repeated = copies.by_port[0], copies.output.spec.shape
        own = (1,) * (len(repeated) - once.spec.rank) + once.spec.shape
        end = max((i + 1 for i, dim in enumerate(own) if dim != repeated[i]), default=0)
        matrix = math.prod(shape[-2:])
        if math.prod(own[end:]) == matrix and _repeats_at_end(own[:end], repeated[:end]):
            stack = (math.prod(own[:end]), *shape[-2:])
            source = reshaped(site, before_reshape(once), stack)
    if source is _under_reshape(value):
        return found
    return _shared(site, source, found.perm[-1] != rank - 1)


@rule(call("BatchMatMulV2"))
def attention(site: Site) -> Replacement:
    first = site.step
    require(first.output.spec.dtype in DEVICE_FLOATS, "the kernel lacks the dtype")
    require(_is_plain(first), "the first product has a bias, or broadcasts its queries")
    softmax = _Softmax(first.output)
    second = _second_product(softmax.weights)
    result = softmax.rounded(second.output)
    site, given = site._replace(step=second), first.input("x1")
    queries = reshaped(site, given, (*softmax.shape[:-2], *given.spec.shape[-2:]))
    query = factor(queries, first.attrs["adj_x1"])
    key, value = (_shared(site, x.input("x2"), x.attrs["adj_x2"]) for x in (first, second))
    y, perm_y = through_transpose(result, (*softmax.shape[:-1], value.shape[-1]))
    perms = {"perm_query": query.perm, "perm_key": key.perm, "perm_value": value.perm}
    inputs = [query.value, key.value, value.value, *softmax.masks]
    fused = site.add("fused.Attention", *inputs, **perms, perm_y=perm_y, **softmax.attrs)
    y = after_reshapes(y)
    return Replacement(y, reshaped(site, fused, y.spec.shape))


fuse_attention = Pass(attention)
