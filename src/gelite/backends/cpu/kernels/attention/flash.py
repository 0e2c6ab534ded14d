"""Planners of the four attention operators, which share the kernel in `online`."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.attention.dots import FEW_ROWS
from gelite.backends.cpu.kernels.attention.online import attend
from gelite.backends.cpu.kernels.attention.records import (
    BLOCK,
    ENTRY,
    Cache,
    Caches,
    Heads,
    Queries,
    Results,
    Room,
    Work,
)
from gelite.backends.cpu.kernels.attention.staging import AHEAD
from gelite.backends.cpu.kernels.strides import strides_of
from gelite.backends.cpu.runtime.launch import Operand, Scratch
from gelite.backends.cpu.runtime.planning import Step, Steps, host, plans, temporary
from gelite.backends.cpu.simd import LANES
from gelite.backends.cpu.simd.tiles import TILE_COLUMNS, TILE_ROWS
from gelite.core.dtypes import Array, float32, int8, int32, int64, uint8
from gelite.core.rules import ceil_div, round_up
from gelite.core.tensor_spec import Shape
from gelite.ops.attention.flash import FUSED_INFER, INCREMENTAL, PROMPT, TRAINING
from gelite.ops.attention.formula import dequantisers, log_sum_exp, training_statistic
from gelite.ops.attention.layouts import Dims, axes_of, shape_in
from gelite.ops.attention.problem import Problem
from gelite.ops.attention.sequences import sequences_of

_MOST_ROWS = 256  # over which the copying of a block is spread; their sums fit the second cache
_WANTED_ITEMS = 16  # a constant, as tiles must not depend on the number of threads


def _strides(x: Operand, layout: str, dims: Dims) -> dict[str, int]:
    axes = axes_of(layout)
    shape = shape_in(axes, dims) if "H" in layout else x.shape
    return dict(zip(axes, strides_of(shape), strict=True))


def _heads(x: Operand, layout: str, dims: Dims) -> Heads:
    strides = _strides(x, layout, dims)
    return Heads(x, strides.get("B", 0), strides["N"], strides["S"], dims.width)


def _over_scores(x: Operand, shape: Shape) -> Heads:
    return Heads(x, *strides_of(shape)[:3], shape[3])  # type: ignore[call-arg]


def _absent(like: Any) -> Heads:
    """Of the same type as one that is present, so that one kernel serves both."""
    return Heads(like, 0, 0, 0, 0)


def _with_data(p: Problem, function: Callable[..., object], *operands: Operand) -> Step:
    """A step that calls `function` with the arrays of `operands`, after the problem with its own
    small inputs as arrays."""

    def run(query_lengths: Array, key_lengths: Array, padding: Array, *arrays: Array) -> None:
        antiquant = dict(zip(p.antiquant, arrays[len(operands) :], strict=True))
        lengths = {"query_lengths": query_lengths, "key_lengths": key_lengths}
        given = replace(p, **lengths, padding=padding, antiquant=antiquant)  # type: ignore[arg-type]
        function(given, *arrays[: len(operands)])

    return host(run, p.query_lengths, p.key_lengths, p.padding, *operands, *p.antiquant.values())


def _cache(p: Problem, name: str, targets: Array) -> Generator[Step, None, Cache]:
    x = getattr(p, name)
    if x is None:
        return Cache(_absent(p.query), targets, targets, None)
    layout, dims = p.cache_layout(x), p.cache_dims(name, x)
    chunks, within = np.divmod(np.arange(dims.width), x.shape[-1])
    columns = chunks * _strides(x, layout, dims).get("C", 0) + within
    factors = None
    if x.dtype == int8:
        factors = temporary((2, dims.heads, dims.width), float32)
        yield _with_data(p, lambda p, to: np.copyto(to, dequantisers(p, name, dims)), factors)
    return Cache(_heads(x, layout, dims), columns, targets, factors)


def _caches(p: Problem, work: Work) -> Generator[Step, None, Caches]:
    elements, main = np.arange(work.depth + 1), round_up(p.k.width, LANES)
    panels, within = np.divmod(np.arange(work.width), work.panel)
    key = yield from _cache(p, "key", elements)
    rope = yield from _cache(p, "key_rope", elements[main:])
    value = yield from _cache(p, "value", panels * (BLOCK * work.panel) + within)
    if not p.paged:
        return Caches(key, rope, value, np.zeros(1, int32), 0, 0)
    return Caches(key, rope, value, p.block_table, p.block_table.shape[1], p.block_size)


def _queries(p: Problem) -> Generator[Step, None, Queries]:
    rope = shift = _absent(p.query)
    mask, sinks = _absent(p.query.view(dtype=uint8)), np.full(p.heads, -np.inf, float32)
    if p.query_rope is not None:
        rope = _heads(p.query_rope, p.layout, p.rope_dims)
    if p.shift is not None:
        shift = _over_scores(p.shift, p.shift.shape)
    if p.mask_shape:
        entries = p.mask
        if entries.dtype.itemsize > 1:
            entries = temporary(entries.shape, uint8)
            yield host(np.not_equal, p.mask, 0, entries)
        mask = _over_scores(entries.view(dtype=uint8), p.mask_shape)
    if p.sinks is not None:
        sinks = temporary((p.heads,), float32)  # type: ignore[assignment]
        yield host(np.copyto, sinks, p.sinks)
    return Queries(_heads(p.query, p.layout, p.q), rope, mask, shift, sinks, p.scale)


def _work(p: Problem) -> Generator[Step, None, Work]:
    group, count = p.heads // p.k.heads, p.sequences + p.packed
    all_rows = p.q.batch * p.q.positions * p.heads
    rows = min(round_up(ceil_div(all_rows, _WANTED_ITEMS), TILE_COLUMNS), _MOST_ROWS)
    rows = min(rows, round_up(p.q.positions * group, LANES))

    def describe(p: Problem, table: Array) -> None:
        entries, tiles = [], 0
        for sequence in sequences_of(p):
            entries += (*sequence, tiles)
            tiles += ceil_div(sequence.room * group, rows)
        table[:] = [*entries, *[tiles] * ENTRY]

    table: Any = np.empty((count + 1) * ENTRY, int64)
    if p.query_lengths is None and p.key_lengths is None:
        describe(p, table)
    else:
        table = temporary(table.shape, int64)
        yield _with_data(p, describe, table)
    depth = round_up(p.q.width, LANES) + (round_up(p.rope_dims.width, LANES) if p.key_rope else 0)
    panel = min(round_up(p.v.width, LANES), TILE_COLUMNS)
    counting = np.arange(max(depth, BLOCK))
    return Work(
        *(table, count, p.k.heads, group, rows, depth, round_up(p.v.width, panel), panel),
        *(counting * step for step in (1, depth, panel, BLOCK)),
    )


def _room(work: Work) -> Room:
    """A register tile may write `TILE_ROWS` rows where fewer are wanted."""
    rows, keys = work.rows, BLOCK + AHEAD
    return Room(
        *(Scratch(int64, rows) for _ in range(3)),
        *(Scratch(float32, rows) for _ in range(2)),
        queries=Scratch(float32, rows * work.depth),
        sums=Scratch(float32, (rows + TILE_ROWS) * work.width),
        query_panels=Scratch(float32, rows * work.depth),
        sum_panels=Scratch(float32, rows * (work.width + LANES)),
        blocks=Scratch(int64, keys),
        slots=Scratch(int64, keys),
        keys=Scratch(float32, BLOCK * work.depth),
        values=Scratch(float32, BLOCK * work.width),
        scores=Scratch(float32, (BLOCK + TILE_ROWS) * TILE_COLUMNS),
    )


def _attention(
    p: Problem, y: Operand, *, statistics: bool = False
) -> Generator[Step, None, list[Any]]:
    """Returns the largest scores and the sums of the weights, if they are asked for."""
    work = yield from _work(p)
    queries = yield from _queries(p)
    caches = yield from _caches(p, work)
    kept = [_absent(y.view(dtype=float32))] * 2
    if statistics:
        layout = "TN" if p.packed else "BNS"
        dims = p.q._replace(width=1)
        kept = [_heads(temporary(p.statistics_shape, float32), layout, dims) for _ in kept]
    results = Results(_heads(y, p.output_layout, p.y), *kept)
    head_rows = p.q.positions * work.group
    # Only the lengths tell how many tiles there are in T layouts, so some items may be idle.
    tiles = p.q.batch * ceil_div(head_rows, work.rows) + p.packed * p.sequences
    cost = (min(head_rows, work.rows) / 16 + 1) * p.capacity * (work.depth + work.width)
    many = True if head_rows > FEW_ROWS else None
    yield attend.over(tiles * work.key_heads, cost=cost)(
        queries, caches, results, work, _room(work), many
    )
    return [each.data for each in kept]


@plans("FusedInferAttentionScore")
def _fused_infer_attention_score(*operands: Any, **attrs: Any) -> Steps:
    *inputs, y, lse = operands
    wanted = attrs["softmax_lse_flag"]
    statistics = yield from _attention(FUSED_INFER.problem(inputs, attrs), y, statistics=wanted)
    if wanted:
        yield host(lambda to, *both: np.copyto(to, log_sum_exp(*both)), lse, *statistics)
    else:
        yield host(np.ndarray.fill, lse, 0)


@plans("PromptFlashAttention")
def _prompt_flash_attention(*operands: Any, **attrs: Any) -> Steps:
    yield from _attention(PROMPT.problem(operands[:-1], attrs), operands[-1])


@plans("IncreFlashAttention")
def _incre_flash_attention(*operands: Any, **attrs: Any) -> Steps:
    yield from _attention(INCREMENTAL.problem(operands[:-1], attrs), operands[-1])


@plans("FlashAttentionScore")
def _flash_attention_score(*operands: Any, **attrs: Any) -> Steps:
    *inputs, largest, sums, _, y = operands
    p = TRAINING.problem(inputs, attrs)
    statistics = yield from _attention(p, y, statistics=True)
    for target, source in zip((largest, sums), statistics, strict=True):
        yield _with_data(
            p, lambda p, to, x: np.copyto(to, training_statistic(p, x)), target, source
        )
