"""Sending rows to their experts, and bringing the results back."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, between
from gelite.core.declaration.domains import ANY, FRACTION, Bounds, Situation, index_into, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, INDICES, Array, int8, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import common_shape, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec, element_count

_SOME_EXPERTS = Bounds(ANY, (0, 7), whole=True)


def _require_within(name: str, indices: Array, low: int, end: int, of: str) -> None:
    for extreme in (indices.min(), indices.max()) if indices.size else ():
        if not low <= extreme < end:
            raise ArgumentError(f"{name} must lie in [{low}, {end}) for {of}, got {extreme}")


def _init_infer(
    x: TensorSpec, row_idx: TensorSpec, expert_idx: TensorSpec, *, active_num: int
) -> tuple[TensorSpec, ...]:
    require_rank("x", x, 2)
    require_rank("row_idx", row_idx, 2)
    rows, choices = common_shape(row_idx=row_idx, expert_idx=expert_idx)
    require_shape("x", x, (rows, x.shape[1]), to_match="the rows of row_idx")
    indices = row_idx.with_shape([element_count((rows, choices))])
    active = element_count((min(rows, active_num), choices))
    return x.with_shape((active, x.shape[1])), indices, indices.with_shape(indices.shape)


def _init_check(x: Array, row_idx: Array, expert_idx: Array, *, active_num: int) -> None:
    _require_within("row_idx", row_idx, 0, row_idx.size, "its own size")
    if row_idx.size and (counts := np.bincount(row_idx.ravel())).max() > 1:
        raise ArgumentError(f"row_idx must hold each index once, got {counts.argmax()} again")


@operator(
    "MoeInitRouting",
    inputs=[
        Input("x", (*DEVICE_FLOATS, int8)),
        Input(
            "row_idx",
            (int32,),
            domain=lambda s: np.arange(math.prod(s.shape)).reshape(s.shape[::-1]).T,
        ),
        Input("expert_idx", (int32,), domain=_SOME_EXPERTS),
    ],
    outputs=[
        Output("expanded_x", like="x"),
        Output("expanded_row_idx", (int32,)),
        Output("expanded_expert_idx", (int32,)),
    ],
    attrs=[Attr("active_num", Kind.INT, check=at_least(0))],
    infer=_init_infer,
    check=_init_check,
    widen=False,
    choices=["`row_idx` must be a permutation, or a part of `expanded_row_idx` would be unset."],
    grade=Grade.CONFIRMED,
)
def init_routing(
    x: Array, row_idx: Array, expert_idx: Array, *, active_num: int
) -> tuple[Array, Array, Array]:
    """A copy of each of R rows for each of its k experts, in the order of the experts.

    `row_idx` and `expert_idx` are `[R, k]`, as MoeGatingTopKSoftmax gives them, and the sort is
    stable. Choice i of the sorted ones copies row `row_idx % R`, and `expanded_row_idx[row_idx]` is
    i. `expanded_x` has only the first `min(R, active_num) * k` copies.
    """
    order = np.argsort(expert_idx, axis=None, kind="stable")
    sources, active = row_idx.ravel()[order], min(len(x), active_num) * row_idx.shape[1]
    return x[sources[:active] % len(x)], np.argsort(sources), expert_idx.ravel()[order]


def _tokens_infer(sorted_experts: TensorSpec, *, num_experts: int) -> TensorSpec:
    require_rank("sorted_experts", sorted_experts, 1)
    return sorted_experts.with_shape((num_experts,))


@operator(
    "MoeComputeExpertTokens",
    inputs=[
        Input(
            "sorted_experts",
            INDICES,
            domain=lambda s: np.sort(
                s.rng.integers(max(s.integer("num_experts"), 1), size=math.prod(s.shape))
            ),
        )
    ],
    outputs=[Output("total_rows_before_expert", like="sorted_experts")],
    attrs=[Attr("num_experts", Kind.INT, check=at_least(1))],
    infer=_tokens_infer,
    choices=["The input need not be sorted."],
    grade=Grade.CONFIRMED,
)
def compute_expert_tokens(sorted_experts: Array, *, num_experts: int) -> Array:
    """Entry e counts the `sorted_experts` up to e, which makes GroupedMatmul's `group_list`.

    >>> ops.MoeComputeExpertTokens([0, 0, 2, 3], num_experts=3).tolist()
    [2, 2, 3]
    """
    return np.searchsorted(np.sort(sorted_experts), np.arange(num_experts), "right")


def _finalize_infer(
    expanded_x: TensorSpec,
    expanded_row_idx: TensorSpec,
    x1: TensorSpec | None,
    x2: TensorSpec | None,
    bias: TensorSpec | None,
    scales: TensorSpec | None,
    expert_idx: TensorSpec | None,
    *,
    drop_pad_mode: int,
) -> TensorSpec:
    require_rank("expanded_x", expanded_x, 2 + drop_pad_mode % 2)
    require_rank("expanded_row_idx", expanded_row_idx, 1)
    if scales is not None:
        require_rank("scales", scales, 2)
        require_shape("expanded_row_idx", expanded_row_idx, (scales.size,), to_match="scales")
    choices = scales.shape if scales else (*expanded_row_idx.shape, 1)
    shape = (choices[0], expanded_x.shape[-1])
    for name, skip in (("x1", x1), ("x2", x2)):
        if skip is not None:
            require_shape(name, skip, shape, to_match="the result")
    if expert_idx is not None:
        reason = "scales" if scales else "the one choice that a row has without scales"
        require_shape("expert_idx", expert_idx, choices, to_match=reason)
    if bias is not None:
        require_shape("bias", bias, (UNKNOWN, shape[1]), to_match="expanded_x")
        if expert_idx is None:
            raise ArgumentError("expert_idx must be given to pick the rows of bias")
    return expanded_x.with_shape(shape)


def _finalize_check(
    expanded_x: Array, expanded_row_idx: Array, *others: Any, drop_pad_mode: int
) -> None:
    *_, bias, _, expert_idx = others
    rows, lowest = math.prod(expanded_x.shape[:-1]), -(drop_pad_mode % 2)
    _require_within("expanded_row_idx", expanded_row_idx, lowest, rows, "the rows of expanded_x")
    if bias is not None:
        _require_within("expert_idx", expert_idx, 0, len(bias), "the rows of bias")


def _expanded_rows(s: Situation) -> Bounds:
    return whole(-(s.integer("drop_pad_mode") % 2), math.prod(s.shapes["expanded_x"][:-1]) - 1)


def _experts(s: Situation) -> Bounds:
    return index_into("bias", 0)(s) if "bias" in s.shapes else _SOME_EXPERTS


_EXPANDED_X = Input("expanded_x", DEVICE_FLOATS)
_EXPANDED_ROW_IDX = Input("expanded_row_idx", (int32,), domain=_expanded_rows)


@operator(
    "MoeFinalizeRoutingV2",
    inputs=[
        _EXPANDED_X,
        _EXPANDED_ROW_IDX,
        *(Input(name, like="expanded_x", optional=True) for name in ("x1", "x2", "bias")),
        Input("scales", DEVICE_FLOATS, optional=True, domain=FRACTION),
        Input("expert_idx", (int32,), optional=True, domain=_experts),
    ],
    outputs=[Output("y", like="expanded_x")],
    attrs=[Attr("drop_pad_mode", Kind.INT, 0, between(0, 3))],
    infer=_finalize_infer,
    check=_finalize_check,
    choices=["An index out of range is an error."],
    grade=Grade.CONFIRMED,
)
def finalize_routing(
    expanded_x: Array,
    expanded_row_idx: Array,
    x1: Array | None,
    x2: Array | None,
    bias: Array | None,
    scales: Array | None,
    expert_idx: Array | None,
    *,
    drop_pad_mode: int,
) -> Array:
    """`x1 + x2` plus, over the k choices c of each of R rows r, the sum of
    `scales[r, c] * (expanded_x[expanded_row_idx[c * R + r]] + bias[expert_idx[r, c]])`.

    Absent terms are 0; without `scales`, k and the weight are 1. `drop_pad_mode` 2 and 3 read index
    `r * k + c` instead. In modes 1 and 3, `expanded_x` is `[E, capacity, H]`, with its first two
    axes taken as one, and the index -1 reads zeros.
    """
    scales = np.ones((len(expanded_row_idx), 1)) if scales is None else scales
    (rows, k), width = scales.shape, expanded_x.shape[-1]
    flat = expanded_x.reshape(math.prod(expanded_x.shape[:-1]), width)
    indices = expanded_row_idx.reshape((rows, k), order="C" if drop_pad_mode >= 2 else "F")
    picked = np.concatenate([flat, np.zeros((1, width))])[indices]
    if bias is not None:
        picked += bias[expert_idx]
    y: Array = (scales[..., None] * picked).sum(1)
    return sum((skip for skip in (x1, x2) if skip is not None), y)


@variant(
    "MoeFinalizeRouting",
    of="MoeFinalizeRoutingV2",
    inputs=[
        _EXPANDED_X,
        Input("x1", like="expanded_x"),
        Input("x2", like="expanded_x", optional=True),
        Input("bias", like="expanded_x"),
        Input("scales", DEVICE_FLOATS, domain=FRACTION),
        _EXPANDED_ROW_IDX,
        Input("expanded_expert_idx", (int32,), domain=_experts),
    ],
)
def _finalize_routing_v1(expanded_x: TensorSpec, *others: TensorSpec | None) -> Any:
    """MoeFinalizeRoutingV2 in mode 0.

    `expanded_expert_idx` is its `expert_idx`: the unsorted `[R, k]` choices, and not the output of
    that name from MoeInitRouting.
    """
    *terms, expanded_row_idx, expert_idx = others
    return [expanded_x, expanded_row_idx, *terms, expert_idx], {}
