"""Reductions, running totals and rankings."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gelite.core.dtypes import bool_, float64, int64, is_float
from gelite.core.rules import Ints
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.sizes import input_or_attribute, scalar, size_of, widened

# Applies the GE reduction of that name to a tensor, over the axes of the node.
_Reduce: TypeAlias = Callable[..., Traced]


def _log_sum_exp(x: Traced, reduce: _Reduce) -> Traced:
    def finite(peak: Traced) -> Traced:
        return op.SelectV2(op.IsFinite(peak), peak, 0)

    shifted = x - finite(reduce("ReduceMax", x, keep_dims=True))
    return op.Log(reduce("ReduceSum", op.Exp(shifted))) + finite(reduce("ReduceMax", x))


_COMPOSED: dict[str, Callable[[Traced, _Reduce], Traced]] = {
    "ReduceL1": lambda x, reduce: reduce("ReduceSum", op.Abs(x)),
    "ReduceL2": lambda x, reduce: op.Sqrt(reduce("ReduceSum", op.Square(x))),
    "ReduceLogSum": lambda x, reduce: op.Log(reduce("ReduceSum", x)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceSumSquare": lambda x, reduce: reduce("ReduceSum", op.Square(x)),
}
_EXACT_IN_INTEGERS = ("ReduceL1", "ReduceSumSquare")
_OF_BOOLS = {"ReduceMax": "ReduceAny", "ReduceMin": "ReduceAll"}


@lowering("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", *_COMPOSED)
def reduction(
    node: OnnxNode,
    x: Traced,
    over: Traced | None = None,
    *,
    axes: Ints | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Traced:
    named = input_or_attribute(over, axes) or constant([], int64)
    noop = bool(noop_with_empty_axes) or named.spec.size > 0  # GE's default, where it is moot

    def reduce(label: str, terms: Traced, keep_dims: bool = bool(keepdims)) -> Traced:
        return op(label, terms, named, keep_dims=keep_dims, noop_with_empty_axes=noop)

    if node.type not in _COMPOSED:
        return reduce(_OF_BOOLS.get(node.type, node.type) if x.dtype == bool_ else node.type, x)
    wide = widened(x)
    if not is_float(x.dtype) and node.type not in _EXACT_IN_INTEGERS:
        wide = x.astype(float64)
    return _COMPOSED[node.type](wide, reduce).astype(x.dtype)


@lowering("CumSum", "CumProd")
def cumulative(
    node: OnnxNode, x: Traced, axis: Traced, *, exclusive: int = 0, reverse: int = 0
) -> Traced:
    return op(node.type.capitalize(), x, axis, exclusive=bool(exclusive), reverse=bool(reverse))


@lowering("ArgMax", "ArgMin")
def arg_extreme(
    node: OnnxNode, x: Traced, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Traced:
    first = partial(op, "ArgMaxV2" if node.type == "ArgMax" else "ArgMin")
    if select_last_index:
        found = size_of(x, axis) - 1 - first(op.ReverseV2(x, [axis]), axis)
    else:
        found = first(x, axis)
    return op.Unsqueeze(found, axes=[axis]) if keepdims else found


@lowering("TopK")
def top_k(
    node: OnnxNode,
    x: Traced,
    count: Traced | None = None,
    *,
    k: int = 0,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> tuple[Traced, Traced]:
    wanted: Any = np.int64(k) if count is None else scalar(count)
    values, indices = op.outputs(
        "TopKV2", x, wanted, dim=axis, largest=bool(largest), sorted=bool(sorted)
    )
    return values, indices.astype(int64)
