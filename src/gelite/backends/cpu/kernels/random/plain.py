"""Uniform, integer and normal values."""

from typing import Any

import ml_dtypes
import numpy as np

from gelite.backends.cpu.kernels.random.philox import (
    Blocks,
    Start,
    blocks_from,
    long_values,
    normal_double_values,
    normal_float_values,
    start_of,
    uniform_double_values,
    uniform_float_values,
    word_values,
)
from gelite.backends.cpu.kernels.random.stream_plans import draws
from gelite.backends.cpu.runtime.launch import Launch, Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Static,
    Vector,
    cast,
    inline,
    interleave,
    smaller,
    span,
)
from gelite.core.dtypes import Array, float64, int64
from gelite.ops.random.philox import WORD, values_per_block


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


def fill_floats(
    y: Operand | Array, key: Operand | Array, counter: Operand | Array, *, normal: bool
) -> Launch:
    uniform_reader = uniform_double_values if y.dtype == float64 else uniform_float_values
    normal_reader = normal_double_values if y.dtype == float64 else normal_float_values
    read = normal_reader if normal else uniform_reader
    width, steps = values_per_block(y.dtype), 2 ** int(ml_dtypes.finfo(y.dtype).nmant)
    return _fill_floats.over(y.size, cost=2 if normal else 1, multiple=width * LANES)(
        y, key, counter, read, Static(width), steps
    )


@draws("RandomUniform")
def _uniform(shape: Operand, key: Operand, counter: Operand, y: Operand, **_: Any) -> Actions:
    yield fill_floats(y, key, counter, normal=False)


@draws("RandomStandardNormal")
def _normal(shape: Operand, key: Operand, counter: Operand, y: Operand, **_: Any) -> Actions:
    yield fill_floats(y, key, counter, normal=True)


@plans("StatelessRandomUniformV2")
def _stateless_uniform(
    shape: Operand, key: Operand, counter: Operand, alg: Operand, y: Operand, **_: Any
) -> Actions:
    return _uniform(shape, key, counter, y)


@plans("StatelessRandomNormalV2")
def _stateless_normal(
    shape: Operand, key: Operand, counter: Operand, alg: Operand, y: Operand, **_: Any
) -> Actions:
    return _normal(shape, key, counter, y)


@inline
def _high_product(a: Vector, b: Any) -> Vector:
    """The high half of the product of 32-bit numbers."""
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
def _short_remainder(low: Vector, high: Vector, extent: Any, reciprocal: Any) -> Vector:
    """Of a 64-bit number, in 32-bit lanes. The quotient is at most 3 too small."""
    fine, coarse = np.uint32(reciprocal), np.uint32(reciprocal >> np.uint64(32))
    quotient = high * coarse + _high_product(high, fine) + _high_product(low, coarse)
    remainder = low - quotient * extent
    remainder = smaller(remainder, remainder - extent - extent)
    return smaller(remainder, remainder - extent)


@inline
def _int64_values(blocks: Blocks, bounds: Any) -> Any:
    low, extent, reciprocal = bounds
    if extent > np.uint64(2**30):
        a, b = long_values(blocks)
        return _in_range(a, _high_long_product, bounds), _in_range(b, _high_long_product, bounds)
    a, b = interleave(
        _short_remainder(blocks[0], blocks[1], extent, reciprocal),
        _short_remainder(blocks[2], blocks[3], extent, reciprocal),
    )
    return cast(a, np.uint64) + low, cast(b, np.uint64) + low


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
) -> Actions:
    read, width = _int64_values if y.dtype == int64 else _int32_values, values_per_block(y.dtype)
    yield _fill_integers.over(y.size, multiple=width * LANES)(
        y, key, counter, read, Static(width), low, high
    )
