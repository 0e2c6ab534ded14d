"""Attention as one kernel, whose scores never leave the cache."""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.gemm import (
    BLOCK_DEPTH,
    even_block,
    offsets,
    side_by_side,
    wanted_items,
)
from gelite.backends.cpu.kernels.matmul.packing import in_vectors, pack_panels
from gelite.backends.cpu.kernels.matmul.products import Matrices
from gelite.backends.cpu.kernels.strides import strides_of
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Steps, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    cast,
    exp_nonpositive,
    inline,
    larger,
    max_lanes,
    select,
    spans,
    sum_lanes,
    within,
    zeros,
)
from gelite.backends.cpu.simd.tiles import TILE_COLUMNS, TILE_ROWS, multiply_tile
from gelite.core.dtypes import float32, uint8
from gelite.core.rules import Ints, ceil_div, round_up
from gelite.core.sizes import opaque

_BAND = 4 * TILE_ROWS  # the queries whose scores exist at one time
# Weights below exp of this are taken as 0: underflow is slow, and a mask brings plenty of it.
_NEGLIGIBLE = -70.0


class _Guards(NamedTuple):
    """What exporters put around the softmax. `keep` is read only if it `selects`."""

    keep: Pointer
    starts: Pointer
    down: int
    selects: int
    fill: float
    nan_as_zero: int


@inline
def _multiply_band(
    sums: Pointer,
    left: Pointer,
    row_offsets: Pointer,
    inner: Pointer,
    panels: Pointer,
    rows: int,
    depth: int,
    columns: int,
) -> None:
    stride = in_vectors(columns)
    for j in range(0, stride, TILE_COLUMNS):
        width = min(TILE_COLUMNS, stride - j)
        for k in range(0, depth, BLOCK_DEPTH):
            panel = panels + (j * depth + k * width)
            for i in range(0, rows, TILE_ROWS):
                shape = (min(TILE_ROWS, rows - i), min(BLOCK_DEPTH, depth - k), width)
                tile = sums + (i * stride + j)
                multiply_tile(
                    tile, stride, k > 0, left, row_offsets + i, inner + k, panel, shape, panel, 0
                )


@inline
def _shift_scores(
    scores: Pointer,
    keys: int,
    scale: float,
    mask: Pointer,
    masked: int,
    guards: _Guards,
    keep: Pointer,
) -> float:
    """Scale and mask a row, and return its peak. A NaN may be missed, but the sum picks it up."""
    peak = cast(-np.inf, scores)
    for at in spans(keys):
        score = scores[at] * scale
        if guards.selects:
            score = select(keep[at] != 0, score, cast(guards.fill, scores))
        if masked:
            score += mask[at]
        scores[at] = score
        peak = larger(peak, within(at, score, -np.inf))
    return max_lanes(peak)  # type: ignore[no-any-return]


@inline
def _weigh_scores(scores: Pointer, keys: int, peak: float) -> float:
    """Turn a row into `exp(scores - peak)`, and return its sum."""
    total = zeros(scores)
    for at in spans(keys):
        shifted = scores[at] - peak
        weight = select(shifted < _NEGLIGIBLE, 0.0, exp_nonpositive(larger(_NEGLIGIBLE, shifted)))
        scores[at] = weight
        total += within(at, weight)
    return sum_lanes(total)  # type: ignore[no-any-return]


@kernel
def _attend(
    start: int,
    stop: int,
    query: Pointer,
    key: Pointer,
    value: Pointer,
    mask: Pointer,
    y: Pointer,
    starts: Pointer,
    query_rows: Pointer,
    query_inner: Pointer,
    score_rows: Pointer,
    score_inner: Pointer,
    queries: int,
    depth: int,
    keys: int,
    columns: int,
    block: int,
    key_down: int,
    key_across: int,
    value_down: int,
    value_across: int,
    masked: int,
    mask_down: int,
    y_down: int,
    scale: float,
    key_panels: Pointer,
    value_panels: Pointer,
    scores: Pointer,
    sums: Pointer,
    factors: Pointer,
    guards: _Guards,
) -> None:
    """An item is a block of one head's queries. `starts` has the five starts of each head."""
    for item in range(start, stop):
        head, index = divmod(item, (queries + block - 1) // block)
        own, end = starts + 5 * head, min((index + 1) * block, queries)
        pack_panels(key_panels, depth, 0, key + own[1], key_down, key_across, depth, keys)
        pack_panels(value_panels, keys, 0, value + own[2], value_down, value_across, keys, columns)
        for top in range(index * block, end, _BAND):
            rows, q = min(_BAND, end - top), query + own[0]
            _multiply_band(scores, q, query_rows + top, query_inner, key_panels, rows, depth, keys)
            for i in range(rows):
                mask_row = mask + (own[3] + (top + i) * mask_down)
                keep = guards.keep + (guards.starts[head] + (top + i) * guards.down)
                row = scores + score_rows[i]
                factors[i] = _shift_scores(row, keys, scale, mask_row, masked, guards, keep)
            for i in range(rows):
                factors[i] = 1 / _weigh_scores(scores + score_rows[i], keys, factors[i])
                if guards.nan_as_zero and factors[i] != factors[i]:
                    factors[i] = 1.0
                    for at in spans(keys):
                        scores[at + score_rows[i]] = 0.0
            _multiply_band(sums, scores, score_rows, score_inner, value_panels, rows, keys, columns)
            for i in range(rows):
                for at in spans(columns):
                    mean = sums[at + i * in_vectors(columns)] * factors[i]
                    y[at + (own[4] + (top + i) * y_down)] = mean


@opaque
def _block(queries: int, heads: int, items: int) -> int:
    return even_block(queries, max(queries * heads // items, 2 * _BAND), TILE_ROWS)


@plans("fused.Attention")
def _attention(
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None,
    keep: Operand | None,
    y: Operand,
    *,
    perm_query: Ints,
    perm_key: Ints,
    perm_value: Ints,
    perm_y: Ints,
    scale: float,
    fill: float,
    nan_as_zero: bool,
) -> Steps:
    q, k, v = map(Matrices.of, (query, key, value), (perm_query, perm_key, perm_value))
    result = Matrices.before(y, perm_y)
    batch, (queries, depth), (keys, columns) = q.shape[:-2], q.shape[-2:], v.shape[-2:]
    *outer, down, _ = strides_of(keep.shape if keep else (), y.rank)
    kept = (keep or y).view(dtype=uint8), offsets(batch, tuple(outer)), down, int(keep is not None)
    mask_strides = strides_of(mask.shape if mask else (), y.rank)
    starts = [x.starts(batch) for x in (q, k, v)]
    starts += [offsets(batch, mask_strides[:-2]), result.starts(batch)]
    heads, key_room, column_room = starts[0].size, round_up(keys, LANES), round_up(columns, LANES)
    block = _block(queries, heads, wanted_items())
    rooms = (depth * key_room, keys * column_room, _BAND * key_room, _BAND * column_room, _BAND)
    yield _attend.over(heads * ceil_div(queries, block), cost=block * key_room * 4)(
        *(query, key, value, mask or y, y, side_by_side(*starts)),
        *(q.along(-2), q.along(-1), offsets((_BAND,), (key_room,)), offsets((keys,), (1,))),
        *(queries, depth, keys, columns, block, *k.strides[-2:], *v.strides[-2:]),
        *(int(mask is not None), mask_strides[-2], result.strides[-2], scale),
        *(Scratch(float32, room) for room in rooms),
        _Guards(*kept, fill, int(nan_as_zero)),
    )
