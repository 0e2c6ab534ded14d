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
    is_double,
    lane_numbers,
    larger,
    log,
    polynomial,
    reinterpret,
    select,
    sqrt,
)
from gelite.backends.cpu.simd.packing import as_words
from gelite.ops.random.philox import KEY_STEPS, MULTIPLIERS, ROUNDS, SMALLEST_UNIFORM, WORD

# The key, and the low and high halves of the first counter.
Start: TypeAlias = tuple[int, int, int]

# The four words, each in the low half of 64-bit lanes. The high halves hold rubbish, which the
# machine's 32 x 32 -> 64-bit multiplication ignores, so the rounds need no shuffles or masks.
Blocks: TypeAlias = tuple[Vector, Vector, Vector, Vector]

_FRACTION, _ONE = 2**52 - 1, 0x3FF << 52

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
def blocks_at(origin: Start, offsets: Vector) -> Blocks:
    """The block at each of the uint64 `offsets`."""
    key, first_low, first_high = origin
    low = offsets + first_low
    high = cast(low < first_low, low) + first_high
    c0, c1, c2, c3 = low, low >> 32, high, high >> 32
    k0 = cast(key, low)
    k1 = k0 >> 32
    for _ in range(ROUNDS):
        p, q = (c0 & WORD) * MULTIPLIERS[0], (c2 & WORD) * MULTIPLIERS[1]
        c0, c1, c2, c3 = q >> 32 ^ c1 ^ k0, q, p >> 32 ^ c3 ^ k1, p
        k0, k1 = k0 + KEY_STEPS[0], k1 + KEY_STEPS[1]
    return c0, c1, c2, c3


@inline
def consecutive(first: int) -> Vector:
    return cast(lane_numbers(), np.uint64) + first


@inline
def _joined(low: Vector, high: Vector) -> Vector:
    return low & WORD | high << 32


@inline
def long_values(blocks: Blocks) -> Any:
    return interleave(_joined(blocks[0], blocks[1]), _joined(blocks[2], blocks[3]))


@inline
def word_values(blocks: Blocks) -> Any:
    front, back = long_values(blocks)
    return as_words(front) + as_words(back)


@inline
def _uniform(word: Vector, steps: int) -> Vector:
    return cast(cast(word & steps - 1, np.int32), np.float32) * (1 / steps)


@inline
def uniform_float_values(blocks: Blocks, steps: int) -> Any:
    """Multiples of `1 / steps`, which is a power of two."""
    a, b, c, d = word_values(blocks)
    return _uniform(a, steps), _uniform(b, steps), _uniform(c, steps), _uniform(d, steps)


@inline
def uniform_pair(blocks: Blocks) -> tuple[Vector, Vector]:
    """Each block's first float64 uniform, and its second."""
    first, second = _joined(blocks[1], blocks[0]), _joined(blocks[3], blocks[2])
    return (
        reinterpret(first & _FRACTION | _ONE, np.float64) - 1.0,
        reinterpret(second & _FRACTION | _ONE, np.float64) - 1.0,
    )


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
def _normal_floats(first_word: Vector, second_word: Vector) -> Any:
    sine, cosine = box_muller(_uniform(first_word, 2**23), _uniform(second_word, 2**23))
    return interleave(sine, cosine)


@inline
def normal_float_values(blocks: Blocks, steps: int) -> Any:
    radii, angles = as_words(_joined(blocks[0], blocks[2])), as_words(_joined(blocks[1], blocks[3]))
    return _normal_floats(radii[0], angles[0]) + _normal_floats(radii[1], angles[1])


@inline
def normal_double_values(blocks: Blocks, steps: int) -> Any:
    u, turns = uniform_pair(blocks)
    sine, cosine = box_muller(u, turns)
    return interleave(sine, cosine)
