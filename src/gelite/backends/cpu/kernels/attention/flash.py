"""Planners of the four attention operators, which share online softmax (see `records`)."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.attention.decode import Pieces, decode, merge
from gelite.backends.cpu.kernels.attention.prefill import prefill, room_for
from gelite.backends.cpu.kernels.attention.quads import QUAD
from gelite.backends.cpu.kernels.attention.records import (
    BLOCK,
    ENTRY,
    FEW_ROWS,
    MOST_AHEAD,
    Cache,
    Caches,
    Heads,
    Queries,
    Results,
    Rows,
    Work,
)
from gelite.backends.cpu.kernels.strides import strides_of
from gelite.backends.cpu.runtime.launch import Operand, Scratch
from gelite.backends.cpu.runtime.planning import Action, Actions, host, plans, temporary
from gelite.backends.cpu.simd import LANES, TILE_COLUMNS
from gelite.core.dtypes import Array, float32, int4, int8, int32, int64, uint8
from gelite.core.rules import ceil_div, round_up
from gelite.core.tensor_spec import Shape
from gelite.ops.attention.flash import FUSED_INFER, INCREMENTAL, PROMPT, TRAINING
from gelite.ops.attention.layouts import Dims, axes_of, shape_in
from gelite.ops.attention.problem import Problem
from gelite.ops.attention.reference import dequantisers, log_sum_exp, training_statistic
from gelite.ops.attention.sequences import check_template, checked_sequences

_MOST_ROWS = 256  # over which the copying of a block is spread; their sums fit the second cache
_WANTED_ITEMS = 16  # a constant, as tiles must not depend on the number of threads
_SHORTEST_PIECE = 256  # keys
_BYTES_AHEAD = 4096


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


def _with_data(
    p: Problem, ports: str, function: Callable[..., object], *operands: Operand
) -> Action:
    """A step that calls `function` on the problem, with the data of `ports`, and on `operands`."""
    names = [name for name in ports.split() if getattr(p, name) is not None]

    def run(*arrays: Array) -> None:
        function(p.with_data(**dict(zip(names, arrays, strict=False))), *arrays[len(names) :])

    return host(run, *(getattr(p, name) for name in names), *operands)


def _cache(p: Problem, name: str) -> Generator[Action, None, Cache]:
    x, starts = getattr(p, name), Scratch(int64, BLOCK + MOST_AHEAD)
    if x is None:
        return Cache(_absent(p.query), starts, np.arange(1), None)
    layout, dims = p.cache_layout(x), p.cache_dims(name, x)
    chunks, within = np.divmod(np.arange(dims.width), x.shape[-1])
    columns = chunks * _strides(x, layout, dims).get("C", 0) + within
    factors = None
    if x.dtype == int4:
        nibbles, x = x, temporary(x.shape, int8)
        yield host(np.copyto, x, nibbles)
    if x.dtype == int8:
        factors = temporary((dims.heads, 2, dims.width), float32)

        def fill(target: Array, *given: Array) -> None:
            own = p.with_data(antiquant=dict(zip(p.antiquant, given, strict=True)))
            np.stack(list(dequantisers(own, name, dims)), 1, out=target)

        yield host(fill, factors, *p.antiquant.values())
    return Cache(_heads(x, layout, dims), starts, columns, factors)


def _caches(p: Problem) -> Generator[Action, None, Caches]:
    key = yield from _cache(p, "key")
    rope = yield from _cache(p, "key_rope")
    value = yield from _cache(p, "value")
    if not p.paged:
        return Caches(key, rope, value, np.zeros(1, int32), 0, 0)
    return Caches(key, rope, value, p.block_table, p.block_table.shape[1], p.block_size)


def _queries(p: Problem) -> Generator[Action, None, Queries]:
    rope = shift = _absent(p.query)
    mask, sinks = _absent(p.query.view(dtype=uint8)), np.full(p.heads, -np.inf, float32)
    if p.query_rope is not None:
        rope = _heads(p.query_rope, p.layout, p.rope_dims)
    if p.shift is not None:
        shift = _over_scores(p.shift, p.shift.shape)
    if p.has_template and p.mask.value is not None:
        check_template(p.mask.value)  # once, as it takes longer than a step of decoding
    elif p.has_template:
        yield host(check_template, p.mask)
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


def _work(p: Problem, height: int) -> Generator[Action, None, Work]:
    group, count = p.heads // p.k.heads, p.sequences + p.packed

    def describe(p: Problem, table: Array) -> None:
        entries: list[int] = []
        tiles = 0
        for sequence in checked_sequences(p):
            entries += (*sequence, tiles)
            rows = sequence.room * group
            tiles += ceil_div(rows, height) if rows > FEW_ROWS else 0
        table[:] = [*entries, *[tiles] * ENTRY]

    table: Any = np.empty((count + 1) * ENTRY, int64)
    if p.query_lengths is None and p.key_lengths is None:
        describe(p, table)
    else:
        table = temporary(table.shape, int64)
        yield _with_data(p, "query_lengths key_lengths padding block_table", describe, table)
    depth = round_up(p.q.width, LANES) + (round_up(p.rope_dims.width, LANES) if p.key_rope else 0)
    return Work(table, count, p.k.heads, group, depth, round_up(p.v.width, LANES))


def _rows(work: Work, count: int) -> Rows:
    return Rows(
        heads=Scratch(int64, count),
        positions=Scratch(int64, count),
        hidden=Scratch(int64, count),
        peaks=Scratch(float32, count),
        totals=Scratch(float32, count),
        queries=Scratch(float32, (count + QUAD) * work.depth),
    )


def _decoding(
    p: Problem, queries: Queries, caches: Caches, results: Results, work: Work
) -> Actions:
    key = caches.key.heads
    heads = work.key_heads if key.head < key.position else 1
    items = work.batch * work.key_heads // heads
    count = min(ceil_div(_WANTED_ITEMS, items), ceil_div(p.capacity, _SHORTEST_PIECE))
    ahead = min(max(_BYTES_AHEAD // (heads * key.width * p.key.dtype.itemsize), QUAD), MOST_AHEAD)
    height = min(p.q.positions * work.group, FEW_ROWS)
    shape = (work.batch, count, work.key_heads, height, work.width + LANES)
    pieces = Pieces(count, heads, ahead, height, temporary(shape, float32))
    scores, cost = Scratch(float32, heads * height * BLOCK), work.depth + work.width
    yield decode.over(items * count, cost=heads * cost * p.capacity // count)(
        queries, caches, work, pieces, _rows(work, heads * height), scores
    )
    yield merge.over(work.batch * work.key_heads, cost=count * height * work.width)(
        results, work, pieces
    )


def _attention(
    p: Problem, y: Operand, *, statistics: bool = False
) -> Generator[Action, None, list[Any]]:
    """Returns the peaks and the totals of the rows, if they are asked for."""
    head_rows = p.q.positions * p.heads // p.k.heads
    spread = round_up(ceil_div(p.q.batch * p.q.positions * p.heads, _WANTED_ITEMS), TILE_COLUMNS)
    height = min(spread, _MOST_ROWS, round_up(head_rows, LANES))
    work = yield from _work(p, height)
    queries = yield from _queries(p)
    caches = yield from _caches(p)
    kept = [_absent(y.view(dtype=float32))] * 2
    if statistics:
        layout, dims = "TN" if p.packed else "BNS", p.q._replace(width=1)
        kept = [_heads(temporary(p.statistics_shape, float32), layout, dims) for _ in kept]
    results = Results(_heads(y, p.output_layout, p.y), *kept)
    if head_rows > FEW_ROWS:
        tiles = p.q.batch * ceil_div(head_rows, height) + p.packed * p.sequences
        cost = height * p.capacity * (work.depth + work.width) / LANES
        yield prefill.over(tiles * work.key_heads, cost=cost)(
            queries, caches, results, work, _rows(work, height), room_for(work, height)
        )
    if head_rows <= FEW_ROWS or p.packed:
        yield from _decoding(p, queries, caches, results, work)
    return [each.data for each in kept]


@plans("FusedInferAttentionScore")
def _fused_infer_attention_score(*operands: Any, **attrs: Any) -> Actions:
    *inputs, y, lse = operands
    wanted = attrs["softmax_lse_flag"]
    statistics = yield from _attention(FUSED_INFER.problem(inputs, attrs), y, statistics=wanted)
    if wanted:
        yield host(lambda to, *both: np.copyto(to, log_sum_exp(*both)), lse, *statistics)
    else:
        yield host(np.ndarray.fill, lse, 0)


@plans("PromptFlashAttention")
def _prompt_flash_attention(*operands: Any, **attrs: Any) -> Actions:
    yield from _attention(PROMPT.problem(operands[:-1], attrs), operands[-1])


@plans("IncreFlashAttention")
def _incre_flash_attention(*operands: Any, **attrs: Any) -> Actions:
    yield from _attention(INCREMENTAL.problem(operands[:-1], attrs), operands[-1])


@plans("FlashAttentionScore")
def _flash_attention_score(*operands: Any, **attrs: Any) -> Actions:
    *inputs, largest, sums, _, y = operands
    p = TRAINING.problem(inputs, attrs)
    statistics = yield from _attention(p, y, statistics=True)
    for target, source in zip((largest, sums), statistics, strict=True):
        yield _with_data(
            p,
            "query_lengths key_lengths padding",
            lambda p, to, x: np.copyto(to, training_statistic(p, x)),
            target,
            source,
        )
