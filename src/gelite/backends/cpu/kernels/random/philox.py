"""Philox in vector lanes, and its blocks read as integers, uniforms and normals.

The functions named `..._values` turn `LANES` blocks into a tuple of vectors that hold their values
in the order of the stream: four vectors for 32-bit values, and two for 64-bit ones.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from gelite.backends.cpu.simd import (
    Pointer,
    Vector,
    cast,
    fma,
    inline,
    interleave,
    interleave_four,
    is_double,
    joined,
    lane_numbers,
    larger,
    log,
    philox,
    polynomial,
    reinterpret,
    select,
    sqrt,
)
from gelite.ops.random.philox import SMALLEST_UNIFORM

# The key, and the low and high halves of the first counter.
Start: TypeAlias = tuple[int, int, int]

# The four uint32 words of a block in each lane.
Blocks: TypeAlias = tuple[Vector, Vector, Vector, Vector]

_FRACTION, _ONE = 2**20 - 1, 0x3FF << 20  # in the high word of a float64

# pi / 2 in two parts. The first is short enough for its products with 0 to 4 to be exact.
_QUARTER_FLOAT = (1647099 / 2**20, math.pi / 2 - 1647099 / 2**20)
_QUARTER_DOUBLE = (1.5707963267341256, 6.077100506506192e-11)

# (sin(r) - r) / r**3 and (cos(r) - 1) / r**2 as Taylor series in r**2, for |r| <= pi / 4.
_SIN_DOUBLE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9))
_COS_DOUBLE = tuple((-1) ** n / math.factorial(2 * n) for n in range(1, 9))
_SIN_FLOAT, _COS_FLOAT = _SIN_DOUBLE[:4], _COS_DOUBLE[:5]


@inline
def start_of(key: Pointer, counter: Pointer) -> Start:
    """Read these before a loop, or its stores would make the compiler read them again."""
    return key[0], counter[0], counter[1]


@inline
def advanced(origin: Start, count: int) -> Start:
    key, low, high = origin
    moved = low + np.uint64(count)
    return key, moved, high + np.uint64(moved < low)  # type: ignore[return-value]


@inline
def blocks_at(origin: Start, low: Vector, high: Any) -> Blocks:
    """The block at each offset from `origin`, given as its uint32 halves."""
    key, first_low, first_high = origin
    c0 = low + first_low
    step = cast(c0 < low, low) + high
    c1 = step + (first_low >> np.uint64(32))
    carry = cast(c1 < step, low)
    c2 = carry + first_high
    c3 = cast(c2 < carry, low) + (first_high >> np.uint64(32))
    return philox(key, c0, c1, c2, c3)  # type: ignore[no-any-return]


@inline
def blocks_from(origin: Start, first: int, stride: int) -> Blocks:
    """`LANES` blocks that lie a small `stride` apart."""
    return blocks_at(advanced(origin, first), cast(lane_numbers(), np.uint32) * stride, 0)


@inline
def long_values(blocks: Blocks) -> Any:
    return interleave(joined(blocks[0], blocks[1]), joined(blocks[2], blocks[3]))


@inline
def word_values(blocks: Blocks) -> Any:
    return interleave_four(blocks[0], blocks[1], blocks[2], blocks[3])


@inline
def _uniform(word: Vector, steps: int) -> Vector:
    return cast(cast(word & steps - 1, np.int32), np.float32) * (1 / steps)


@inline
def uniform_float_values(blocks: Blocks, steps: int) -> Any:
    """Multiples of `1 / steps`, which is a power of two."""
    a, b, c, d = word_values(blocks)
    return _uniform(a, steps), _uniform(b, steps), _uniform(c, steps), _uniform(d, steps)


@inline
def _long_uniform(high: Vector, low: Vector) -> Vector:
    return reinterpret(joined(low, high & _FRACTION | _ONE), np.float64) - 1.0


@inline
def uniform_pair(blocks: Blocks) -> tuple[Vector, Vector]:
    """Each block's first float64 uniform, and its second."""
    return _long_uniform(blocks[0], blocks[1]), _long_uniform(blocks[2], blocks[3])


@inline
def uniform_double_values(blocks: Blocks, steps: int) -> Any:
    first, second = uniform_pair(blocks)
    return interleave(first, second)


@inline
def box_muller(u: Vector, turns: Vector) -> tuple[Vector, Vector]:
    """Two normal values from two uniform ones, within 3 ulp."""
    double = is_double(u)
    radius = sqrt(log(larger(u, SMALLEST_UNIFORM)) * -2.0)
    # The angle's own rounding shows in the result, so it must be made before it is reduced.
    angle = cast(cast(turns, np.float64) * (2 * math.pi), turns)
    shifter = 1.5 * 2.0**52 if double else 1.5 * 2.0**23
    quarters = fma(turns, 4.0, shifter) - shifter
    high, low = _QUARTER_DOUBLE if double else _QUARTER_FLOAT
    r = fma(quarters, -low, fma(quarters, -high, angle))
    z = r * r
    sin = fma(polynomial(z, _SIN_DOUBLE) if double else polynomial(z, _SIN_FLOAT), r * z, r)
    cos = fma(polynomial(z, _COS_DOUBLE) if double else polynomial(z, _COS_FLOAT), z, 1.0)
    odd = abs(quarters - 2.0) == 1.0
    return (
        select(odd, cos, sin) * select(abs(quarters - 2.5) < 1.0, -radius, radius),
        select(odd, sin, cos) * select(abs(quarters - 1.5) < 1.0, -radius, radius),
    )


@inline
def normal_floats(blocks: Blocks) -> Blocks:
    """The float32 normal that stands in for each word."""
    first = box_muller(_uniform(blocks[0], 2**23), _uniform(blocks[1], 2**23))
    return first + box_muller(_uniform(blocks[2], 2**23), _uniform(blocks[3], 2**23))


@inline
def normal_float_values(blocks: Blocks, steps: int) -> Any:
    return word_values(normal_floats(blocks))


@inline
def normal_double_values(blocks: Blocks, steps: int) -> Any:
    u, turns = uniform_pair(blocks)
    sine, cosine = box_muller(u, turns)
    return interleave(sine, cosine)
