"""Choosing the experts of each row."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.domains import ANY, Bounds
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array, bool_, float32, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.elementwise.activations import sigmoid
from gelite.ops.softmax import softmax

_K = Attr("k", Kind.INT, check=at_least(1))


def _ranked(keys: Array) -> Array:
    return np.where(np.isnan(keys), -np.inf, keys)


def _best(keys: Array, count: int) -> Array:
    return np.argsort(-_ranked(keys), axis=-1, kind="stable")[..., :count]


def _top_k_softmax_infer(
    x: TensorSpec, finished: TensorSpec | None, *, k: int
) -> tuple[TensorSpec, ...]:
    require_rank("x", x, 2, 3)
    if x.shape[-1] != UNKNOWN and k > x.shape[-1]:
        raise ArgumentError(f"k must be at most the {x.shape[-1]} experts in x, got {k}")
    if finished is not None:
        require_shape("finished", finished, x.shape[:-1], to_match="the rows of x")
    y = x.with_shape((*x.shape[:-1], k))
    return y, y.with_dtype(int32), y.with_dtype(int32)


@operator(
    "MoeGatingTopKSoftmax",
    inputs=[Input("x", DEVICE_FLOATS), Input("finished", (bool_,), optional=True)],
    outputs=[Output("y", like="x"), Output("expert_idx", (int32,)), Output("row_idx", (int32,))],
    attrs=[_K],
    infer=_top_k_softmax_infer,
    choices=[
        "Experts are ranked by `x` itself, before any rounding; NaN ranks as -inf.",
        "The first two axes of a tensor of rank 3 count as its rows.",
    ],
    grade=Grade.CONFIRMED,
)
def top_k_softmax(x: Array, finished: Array | None, *, k: int) -> tuple[Array, Array, Array]:
    """The `k` largest of `softmax(x)` in each of R rows, falling and not renormalised.

    Ties go to the lower index. `row_idx[r, c]` is `c * R + r`. In a row that is `finished`,
    `expert_idx` is the number of experts.

    >>> ops.MoeGatingTopKSoftmax([[0.0, 1.0, 1.0], [2.0, 0.0, 1.0]], k=2).expert_idx.tolist()
    [[1, 2], [0, 2]]
    """
    chosen, rows = _best(x, k), math.prod(x.shape[:-1])
    y = np.take_along_axis(softmax(x, axes=(-1,)), chosen, -1)
    experts = chosen if finished is None else np.where(finished[..., None], x.shape[-1], chosen)
    return y, experts, np.arange(k * rows).reshape(k, rows).T.reshape(y.shape)


def _top_k_infer(
    x: TensorSpec,
    bias: TensorSpec | None,
    *,
    k: int,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    **_: Any,
) -> tuple[TensorSpec, ...]:
    require_rank("x", x, 2)
    rows, experts = x.shape
    if bias is not None:
        require_shape("bias", bias, (experts,), to_match="the experts in x")
    if k_group > group_count:
        raise ArgumentError(f"k_group must be at most group_count, {group_count}, got {k_group}")
    if experts != UNKNOWN:
        size = experts // group_count
        if experts % group_count or size <= group_select_mode:
            raise ArgumentError(
                f"group_count must cut the {experts} experts in x into equal groups of "
                f"{group_select_mode + 1} or more, got {group_count}"
            )
        if k > k_group * size:
            raise ArgumentError(
                f"k must be at most the {k_group * size} experts in k_group groups, got {k}"
            )
    return x.with_shape((rows, k)), TensorSpec((rows, k), int32), x.with_dtype(float32)


@operator(
    "MoeGatingTopK",
    inputs=[
        Input("x", DEVICE_FLOATS),
        Input("bias", like="x", also=(float32,), optional=True, domain=Bounds(ANY, (-0.1, 0.1))),
    ],
    outputs=[Output("y", like="x"), Output("expert_idx", (int32,)), Output("y2", (float32,))],
    attrs=[
        _K,
        Attr("k_group", Kind.INT, 1, at_least(1)),
        Attr("group_count", Kind.INT, 1, at_least(1)),
        Attr("group_select_mode", Kind.INT, 0, one_of(0, 1)),
        Attr("renorm", Kind.INT, 0, one_of(0)),
        Attr("norm_type", Kind.INT, 0, one_of(0, 1)),
        Attr("out_flag", Kind.BOOL, False),
        Attr("routed_scaling_factor", Kind.FLOAT, 1.0),
        Attr("eps", Kind.FLOAT, 1e-20),
    ],
    infer=_top_k_infer,
    choices=[
        "`y2` is filled whatever `out_flag` says.",
        "Experts are ranked in float64, and NaN ranks as -inf.",
    ],
    grade=Grade.CONFIRMED,
)
def top_k(
    x: Array,
    bias: Array | None,
    *,
    k: int,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    norm_type: int,
    routed_scaling_factor: float,
    eps: float,
    **_: Any,
) -> tuple[Array, Array, Array]:
    """The `k` best experts of each row, from its `k_group` best groups.

    `y2` is the softmax of `x`, or with `norm_type` 1 its sigmoid, and experts are ranked by
    `y2 + bias`. A group scores its best, or with `group_select_mode` 1 the sum of its best two.
    Ties go to the lower index. `y` is `y2` at `expert_idx`, divided by its sum plus `eps` for the
    sigmoid, and times `routed_scaling_factor`.
    """
    p = sigmoid(x) if norm_type else softmax(x, axes=(-1,))
    rows, size = len(x), x.shape[1] // group_count
    keys = _ranked(p if bias is None else p + bias)
    groups = np.sort(keys.reshape(rows, group_count, size))
    kept = np.sort(_best(groups[..., -1 - group_select_mode :].sum(-1), k_group))
    eligible = (kept[..., None] * size + np.arange(size)).reshape(rows, k_group * size)
    chosen = np.take_along_axis(eligible, _best(np.take_along_axis(keys, eligible, 1), k), 1)
    y = np.take_along_axis(p, chosen, 1)
    y = y / (y.sum(1, keepdims=True) + eps) if norm_type else y
    return y * routed_scaling_factor, chosen, p
