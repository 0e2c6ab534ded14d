"""The attention of a graph as one kernel, whose scores never leave the cache.

The rows of a key head are the queries of all the heads that share it, and a band of them has its
scores at one time. For many rows the keys and the values are packed; few read them where they lie.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.attention.blocks import cached_row, clear
from gelite.backends.cpu.kernels.attention.chain import (
    Chain,
    Stack,
    fills,
    finish_scores,
    row_in,
    weigh,
)
from gelite.backends.cpu.kernels.attention.quads import (
    QUAD,
    add_four_values,
    add_products,
    add_value,
    no_products,
    store_scores,
)
from gelite.backends.cpu.kernels.attention.records import MOST_AHEAD, Cache, Heads
from gelite.backends.cpu.kernels.elementwise.rounding import step_rounding
from gelite.backends.cpu.kernels.matmul.blocks import even_block, wanted_items
from gelite.backends.cpu.kernels.matmul.gemm import BLOCK_DEPTH
from gelite.backends.cpu.kernels.matmul.packing import in_vectors, pack_panels
from gelite.backends.cpu.kernels.matmul.products import Matrices
from gelite.backends.cpu.kernels.strides import offsets, strides_of
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Pointer,
    inline,
    mask_to_bits,
    multiply_tile,
    span,
    spans,
)
from gelite.core.dtypes import HALVES, Array, float32, int64, uint8
from gelite.core.rules import ceil_div, round_up
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import Shape

_BAND = 4 * TILE_ROWS
_FEW_ROWS = 2 * QUAD


class Sizes(NamedTuple):
    """`group` heads of `queries` rows share `keys` keys of `depth`, and values of `width`."""

    group: int
    queries: int
    keys: int
    depth: int
    width: int


class Band(NamedTuple):
    """A thread's memory for a band. Each row has a head and a number among its queries."""

    heads: Pointer
    numbers: Pointer
    factors: Pointer
    queries: Pointer
    scores: Pointer
    sums: Pointer


class Packed(NamedTuple):
    """An item is a `block` of rows. The tables are 0, 1, 2 and so on, and where the rows of a band
    begin."""

    block: int
    key: Stack
    value: Stack
    key_panels: Pointer
    value_panels: Pointer
    counting: Pointer
    query_rows: Pointer
    score_rows: Pointer


class InPlace(NamedTuple):
    """The stride of the heads in these caches is 1, so a head is named by where it starts."""

    key: Cache
    value: Cache
    key_starts: Pointer
    value_starts: Pointer


@inline
def _begin(query: Stack, sizes: Sizes, band: Band, first: int, rows: int) -> None:
    """`first` counts the rows of all heads."""
    head, number = divmod(first, sizes.queries)
    for i in range(rows):
        band.heads[i], band.numbers[i] = head, number
        given, copy = row_in(query, head, number), band.queries + i * in_vectors(sizes.depth)
        for d in range(0, sizes.depth, LANES):
            copy[span(d)] = given[span(d, sizes.depth - d if query.across == 1 else 0)]
        for d in range(0 if query.across == 1 else sizes.depth):
            copy[d] = given[d * query.across]
        head, number = (head + 1, 0) if number + 1 == sizes.queries else (head, number + 1)


@inline
def _softmax(chain: Chain, band: Band, rows: int, keys: int) -> None:
    """Each pass takes every row, as the rows do not wait on each other."""
    for i in range(rows):
        scores = band.scores + i * in_vectors(keys)
        band.factors[i] = finish_scores(chain, scores, keys, band.heads[i], band.numbers[i])
    for i in range(rows):
        band.factors[i] = weigh(chain, band.scores + i * in_vectors(keys), keys, band.factors[i])


@inline
def _finish(y: Stack, chain: Chain, band: Band, rows: int, width: int) -> None:
    for i in range(rows):
        target, sums = row_in(y, band.heads[i], band.numbers[i]), band.sums + i * in_vectors(width)
        for at in spans(width):
            target[at] = chain.rounded(sums[at] * band.factors[i], target)


@inline
def _multiply_band(
    sums: Pointer,
    left: Pointer,
    row_offsets: Pointer,
    inner: Pointer,
    panels: Pointer,
    shape: tuple[int, int, int],
) -> None:
    rows, depth, stride = shape[0], shape[1], in_vectors(shape[2])
    for j in range(0, stride, TILE_COLUMNS):
        width = min(TILE_COLUMNS, stride - j)
        for k in range(0, depth, BLOCK_DEPTH):
            panel = panels + (j * depth + k * width)
            for i in range(0, rows, TILE_ROWS):
                part = (min(TILE_ROWS, rows - i), min(BLOCK_DEPTH, depth - k), width)
                tile = sums + (i * stride + j)
                multiply_tile(
                    tile, stride, k > 0, left, row_offsets + i, inner + k, panel, part, panel, 0
                )


@kernel
def _attend_many(
    start: int, stop: int, query: Stack, y: Stack, chain: Chain, sizes: Sizes, band: Band, p: Packed
) -> None:
    group, queries, keys, depth, width = sizes
    height = group * queries
    for item in range(start, stop):
        head, index = divmod(item, (height + p.block - 1) // p.block)
        if index == 0 or item == start:
            key, value = row_in(p.key, head, 0), row_in(p.value, head, 0)
            pack_panels(p.key_panels, depth, 0, key, p.key.down, p.key.across, depth, keys)
            pack_panels(p.value_panels, keys, 0, value, p.value.down, p.value.across, keys, width)
        end = min((index + 1) * p.block, height)
        for top in range(index * p.block, end, _BAND):
            rows = min(_BAND, end - top)
            _begin(query, sizes, band, head * height + top, rows)
            shape = (rows, depth, keys)
            _multiply_band(band.scores, band.queries, p.query_rows, p.counting, p.key_panels, shape)
            _softmax(chain, band, rows, keys)
            shape = (rows, keys, width)
            _multiply_band(band.sums, band.scores, p.score_rows, p.counting, p.value_panels, shape)
            _finish(y, chain, band, rows, width)


@inline
def _all_give_way(chain: Chain, band: Band, rows: int, first: int, count: int) -> bool:
    """Whether `fill` replaces these scores in every row, so that their keys need not be read."""
    filled = (1 << count) - 1 if chain.condition.across else 0
    for i in range(rows if filled else 0):
        condition = row_in(chain.condition, band.heads[i], band.numbers[i])
        filled &= mask_to_bits(fills(chain, condition[span(first, count)]))
    return filled == (1 << count) - 1


@kernel
def _attend_few(
    start: int,
    stop: int,
    query: Stack,
    y: Stack,
    chain: Chain,
    sizes: Sizes,
    band: Band,
    p: InPlace,
) -> None:
    """An item is a key head. Every value is read: as in the graph, a NaN survives a weight of 0."""
    rows, keys, stride = sizes.group * sizes.queries, sizes.keys, in_vectors(sizes.keys)
    depth, width, ahead = in_vectors(sizes.depth), in_vectors(sizes.width), MOST_AHEAD - QUAD
    clear(band.queries + rows * depth, QUAD * depth)
    for head in range(start, stop):
        key, value = p.key_starts[head], p.value_starts[head]
        _begin(query, sizes, band, head * rows, rows)
        for first in range(0, keys, LANES):
            count = min(LANES, keys - first)
            for i in range(rows):
                band.scores[span(i * stride + first)] = 0.0
            if _all_give_way(chain, band, rows, first, count):
                continue
            for j in range(first, first + count, QUAD):
                for i in range(0, rows, QUAD):
                    q = band.queries + i * depth
                    products = add_products(no_products(q), q, depth, p.key, key, j, ahead)
                    store_scores(band.scores + (i * stride + j), stride, products, rows - i)
        _softmax(chain, band, rows, keys)
        clear(band.sums, rows * width)
        for j in range(0, keys - keys % QUAD, QUAD):
            for i in range(0, rows, QUAD):
                sums, weights = band.sums + i * width, band.scores + (i * stride + j)
                add_four_values(sums, width, weights, stride, rows - i, p.value, value, j, ahead)
        for j in range(keys - keys % QUAD, keys):
            for i in range(rows):
                row = cached_row(p.value, value, j)
                add_value(band.sums + i * width, band.scores[i * stride + j], p.value, value, row)
        _finish(y, chain, band, rows, sizes.width)


@opaque
def _repeated(starts: Array, heads: int) -> Array:
    return np.repeat(starts, heads // len(starts))


def _stack(x: Matrices) -> Stack:
    return Stack(x.operand, x.starts(x.shape[:-2]), *x.strides[-2:])


@opaque
def _key_heads(keys: int, values: int) -> int:
    return math.lcm(keys, values)


@opaque
def _block(rows: int, heads: int, items: int) -> int:
    return even_block(rows, max(rows * heads // items, 2 * _BAND), TILE_ROWS)


@opaque
def _row_starts(keys: int, stride: int) -> Array:
    """The last key stands in for those beyond it, which are only fetched or multiplied in vain."""
    return np.minimum(np.arange(keys + MOST_AHEAD), keys - 1) * stride


def _over_scores(x: Operand | None, batch: Shape, like: Operand) -> Stack:
    *outer, down, _ = strides_of(x.shape if x else (), len(batch) + 2)
    data = x.view(dtype=like.dtype) if x else like
    return Stack(data, offsets(batch, tuple(outer)), down, int(x is not None))


def _in_place(x: Stack, stride: int, keys: int, width: int) -> Cache:
    starts = _row_starts(keys, stride)
    return Cache(Heads(x.data, 0, 1, 0, width), starts, offsets((width,), (1,)), None)


@plans("fused.Attention")
def _attention(
    query: Operand,
    key: Operand,
    value: Operand,
    bias: Operand | None,
    condition: Operand | None,
    mask: Operand | None,
    y: Operand,
    **attrs: Any,
) -> Actions:
    given = {"query": query, "key": key, "value": value}
    q, k, v = (Matrices.of(x, attrs[f"perm_{name}"]) for name, x in given.items())
    batch, (queries, depth), (keys, width) = q.shape[:-2], q.shape[-2:], v.shape[-2:]
    ks, vs = _stack(k), _stack(v)
    key_heads = ks.starts.size
    if vs.starts.size != key_heads:
        key_heads = _key_heads(key_heads, vs.starts.size)
        ks, vs = (x._replace(starts=_repeated(x.starts, key_heads)) for x in (ks, vs))
    sizes = Sizes(math.prod(batch) // key_heads, queries, keys, depth, width)
    chain = Chain(
        bias=_over_scores(bias, batch, y),
        condition=_over_scores(condition, batch, y.view(dtype=uint8)),
        mask=_over_scores(mask, batch, y),
        scale=attrs["scale"],
        divides=int(attrs["divides"]),
        fill=attrs["fill"],
        fill_where=int(attrs["fill_where"]),
        nan_as_zero=int(attrs["nan_as_zero"]),
        narrow=int(y.dtype in HALVES or bool(attrs["rounding"])),
        rounded=step_rounding(attrs["rounding"]),
        narrowed=step_rounding(attrs["rounding"], in_range=True),
    )
    depth_room, key_room, width_room = (round_up(size, LANES) for size in (depth, keys, width))
    band = Band(
        heads=Scratch(int64, _BAND),
        numbers=Scratch(int64, _BAND),
        factors=Scratch(float32, _BAND),
        queries=Scratch(float32, _BAND * depth_room),
        scores=Scratch(float32, _BAND * key_room),
        sums=Scratch(float32, _BAND * width_room),
    )
    common = _stack(q), _stack(Matrices.before(y, attrs["perm_y"])), chain, sizes, band
    rows = sizes.group * queries
    if rows <= _FEW_ROWS and ks.down <= 1 and vs.across <= 1:
        caches = _in_place(ks, ks.across, keys, depth), _in_place(vs, vs.down, keys, width)
        launch = _attend_few.over(key_heads, cost=keys * (depth + width))
        yield launch(*common, InPlace(*caches, ks.starts, vs.starts))
        return
    block = _block(rows, key_heads, wanted_items())
    packed = Packed(
        block=block,
        key=ks,
        value=vs,
        key_panels=Scratch(float32, depth * key_room),
        value_panels=Scratch(float32, keys * width_room),
        counting=offsets((keys + depth,), (1,)),
        query_rows=offsets((_BAND,), (depth_room,)),
        score_rows=offsets((_BAND,), (key_room,)),
    )
    launch = _attend_many.over(key_heads * ceil_div(rows, block), cost=block * key_room * 4)
    yield launch(*common, packed)
