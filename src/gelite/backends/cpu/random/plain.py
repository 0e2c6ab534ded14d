"""Uniform, integer, normal and truncated normal values."""

from typing import Any

import ml_dtypes
import numpy as np

from gelite.backends.cpu.kernels import Launch, Operand, Scratch, kernel
from gelite.backends.cpu.planning import Steps, plans
from gelite.backends.cpu.random.drawing import draws
from gelite.backends.cpu.random.philox import (
    Blocks,
    Start,
    advanced,
    blocks_at,
    blocks_from,
    long_values,
    normal_double_values,
    normal_float_values,
    start_of,
    uniform_double_values,
    uniform_float_values,
    word_values,
)
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Static,
    Vector,
    cast,
    inline,
    lowest_bit,
    mask_to_bits,
    smaller,
    span,
)
from gelite.core.dtypes import Array, DType, compute_dtype, float64, int64, uint32
from gelite.ops.random.philox import WORD, values_per_block
from gelite.ops.random.plain import BLOCKS_PER_TRUNCATED_VALUE, TRUNCATION

_TILE = 4096  # values of TruncatedNormal whose short groups are made again together


@inline
def store_values(y: Pointer, first: int, stop: int, vectors: Any) -> None:
    """Store a tuple of vectors in a row, from `y[first]` to `y[stop]` at most."""
    if first + len(vectors) * LANES <= stop:
        for vector in vectors:
            y[span(first)] = vector
            first += LANES
    else:
        for vector in vectors:
            y[span(first, stop - first)] = vector
            first += LANES


@inline
def fill(
    start: int, stop: int, y: Pointer, origin: Start, read: Any, width: int, argument: Any
) -> None:
    """The values from `start`, a multiple of the `width` of a block, to `stop`."""
    for first in range(start, stop, width * LANES):
        store_values(y, first, stop, read(blocks_from(origin, first // width, 1), argument))


@kernel
def _fill_floats(
    start: int,
    stop: int,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    read: Any,
    width: int,
    steps: int,
) -> None:
    fill(start, stop, y, start_of(key, counter), read, width, steps)


def _normal_reader(dtype: DType) -> Any:
    return normal_double_values if dtype == float64 else normal_float_values


def fill_floats(
    y: Operand | Array, key: Operand | Array, counter: Operand | Array, *, normal: bool
) -> Launch:
    uniform_reader = uniform_double_values if y.dtype == float64 else uniform_float_values
    read = _normal_reader(y.dtype) if normal else uniform_reader
    width, steps = values_per_block(y.dtype), 2 ** int(ml_dtypes.finfo(y.dtype).nmant)
    return _fill_floats.over(y.size, cost=2 if normal else 1, multiple=width * LANES)(
        y, key, counter, read, Static(width), steps
    )


@draws("RandomUniform")
def _uniform(shape: Operand, key: Operand, counter: Operand, y: Operand, **_: Any) -> Steps:
    yield fill_floats(y, key, counter, normal=False)


@draws("RandomStandardNormal")
def _normal(shape: Operand, key: Operand, counter: Operand, y: Operand, **_: Any) -> Steps:
    yield fill_floats(y, key, counter, normal=True)


@plans("StatelessRandomUniformV2")
def _stateless_uniform(
    shape: Operand, key: Operand, counter: Operand, alg: Operand, y: Operand, **_: Any
) -> Steps:
    return _uniform(shape, key, counter, y)


@plans("StatelessRandomNormalV2")
def _stateless_normal(
    shape: Operand, key: Operand, counter: Operand, alg: Operand, y: Operand, **_: Any
) -> Steps:
    return _normal(shape, key, counter, y)


@inline
def _high_product(a: Vector, b: Any) -> Vector:
    """The high half of the product of lanes as wide as `b`."""
    return cast(cast(a, np.uint64) * b >> 32, a)


@inline
def _high_long_product(a: Vector, b: Any) -> Vector:
    b_low, b_high = cast(b, a) & WORD, cast(b, a) >> 32
    middle = (a >> 32) * b_low + ((a & WORD) * b_low >> 32)
    carry = (a & WORD) * b_high + (middle & WORD) >> 32
    return (a >> 32) * b_high + (middle >> 32) + carry


@inline
def _in_range(bits: Vector, high_product: Any, bounds: Any) -> Vector:
    """Barrett's reduction: the quotient that the reciprocal gives is at most 1 too small."""
    low, extent, reciprocal = bounds
    remainder = bits - high_product(bits, reciprocal) * extent
    return smaller(remainder, remainder - extent) + low


@inline
def _int32_values(blocks: Blocks, bounds: Any) -> Any:
    a, b, c, d = word_values(blocks)
    low, extent = bounds[0], np.uint32(bounds[1])
    narrow = (low, extent, np.uint32(bounds[2] >> np.uint64(32)))
    return (
        _in_range(a, _high_product, narrow),
        _in_range(b, _high_product, narrow),
        _in_range(c, _high_product, narrow),
        _in_range(d, _high_product, narrow),
    )


@inline
def _int64_values(blocks: Blocks, bounds: Any) -> Any:
    a, b = long_values(blocks)
    return _in_range(a, _high_long_product, bounds), _in_range(b, _high_long_product, bounds)


@kernel
def _fill_integers(
    start: int,
    stop: int,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    read: Any,
    width: int,
    low: Pointer,
    high: Pointer,
) -> None:
    extent = np.uint64(high[0]) - np.uint64(low[0])
    bounds = (low[0], extent, ~np.uint64(0) // extent)
    fill(start, stop, y, start_of(key, counter), read, width, bounds)


@draws("RandomUniformInt")
def _uniform_int(
    shape: Operand,
    low: Operand,
    high: Operand,
    key: Operand,
    counter: Operand,
    y: Operand,
    **_: Any,
) -> Steps:
    read, width = _int64_values if y.dtype == int64 else _int32_values, values_per_block(y.dtype)
    yield _fill_integers.over(y.size, multiple=width * LANES)(
        y, key, counter, read, Static(width), low, high
    )


@inline
def _redo_groups(
    groups: Pointer,
    count: int,
    y: Pointer,
    stop: int,
    origin: Start,
    read: Any,
    width: int,
    buffers: Any,
) -> None:
    """Make up to `LANES` groups of TruncatedNormal afresh, reading blocks until all are full."""
    candidates, kept, filled = buffers
    offsets = groups[span(0, count)] * (BLOCKS_PER_TRUNCATED_VALUE * width)
    filled[span(0)] = 0
    fewest = 0
    while fewest < width:
        store_values(candidates, 0, width * LANES, read(blocks_at(origin, offsets, 0), 0))
        offsets += 1
        fewest = width
        for lane in range(count):
            n = min(filled[lane], width)
            for i in range(width):
                z = candidates[lane * width + i]
                kept[2 * width * lane + n] = z
                n += abs(z) < TRUNCATION
            filled[lane], fewest = n, min(fewest, n)
    for lane in range(count):
        first = np.int64(groups[lane]) * width
        y[span(first, min(width, stop - first))] = kept[span(2 * width * lane)]


@kernel
def _fill_truncated(
    start: int,
    stop: int,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    read: Any,
    width: int,
    short: Pointer,
    candidates: Pointer,
    kept: Pointer,
    filled: Pointer,
) -> None:
    """Five groups in six are just their first block. The others are noted, and made again."""
    origin, leaders = (
        start_of(key, counter),
        0x1111111111111111 if width == 4 else 0x5555555555555555,
    )
    spacing = BLOCKS_PER_TRUNCATED_VALUE
    for tile in range(start, stop, _TILE):
        end, count = min(tile + _TILE, stop), 0
        for first in range(tile, end, width * LANES):
            vectors = read(blocks_from(origin, first * spacing, width * spacing), 0)
            store_values(y, first, end, vectors)
            outside = lane = 0
            for vector in vectors:
                outside |= mask_to_bits(abs(vector) >= TRUNCATION) << lane
                lane += LANES
            outside |= outside >> 1
            outside = (outside | outside >> 2 if width == 4 else outside) & leaders
            while outside:
                short[count] = (first - tile + lowest_bit(outside)) // width
                outside &= outside - 1
                count += 1
        nearby = advanced(origin, tile * spacing)
        for done in range(0, count, LANES):
            some, buffers = min(count - done, LANES), (candidates, kept, filled)
            _redo_groups(short + done, some, y + tile, end - tile, nearby, read, width, buffers)


@draws("TruncatedNormal")
def _truncated(shape: Operand, key: Operand, counter: Operand, y: Operand, **_: Any) -> Steps:
    width, wide = values_per_block(y.dtype), compute_dtype(y.dtype)
    yield _fill_truncated.over(y.size, cost=3, multiple=_TILE)(
        y,
        key,
        counter,
        _normal_reader(y.dtype),
        Static(width),
        Scratch(uint32, _TILE // width),
        Scratch(wide, width * LANES),
        Scratch(wide, (2 * width + 1) * LANES),
        Scratch(int64, LANES),
    )
