"""The harder functions of float32 vectors, for any kernel to use.

Each follows its reference for infinities and NaN. A lane's result never depends on its neighbours.
"""

import math

import numpy as np

from gelite.backends.cpu.simd import (
    Vector,
    cast,
    copysign,
    exp,
    exp_nonpositive,
    floor,
    fma,
    inline,
    larger,
    log,
    mask_to_bits,
    polynomial,
    rint,
    select,
    smaller,
)
from gelite.ops.elementwise.activations import GELU_CUBIC, GELU_LINEAR

# Minimax fits: erf(x) / x - 1 in x**2 on [0, 1], and log(erfc(x)) in x - 1 for x in [1, 4].
_ERF_NEAR = (
    0.128379166, -0.376126271, 0.112836002, -0.0268544448, 0.00518953566, -0.000802084325,
    7.88912362e-05,
)  # fmt: skip
_ERF_FAR = (
    -1.84960552, -2.63896682, -0.843118335, -0.0415006918, 0.00989089715, -0.00182616667,
    0.000185574832,
)  # fmt: skip

# (sin(r) - r) / r**3 as a Taylor series in r**2, for |r| <= pi / 2.
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 7))

# 1 / (2 pi) in pieces of 28 bits, whose products with a float32 are exact in float64.
_TURN_BITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107
_TURN_PIECES = tuple(
    (_TURN_BITS >> 168 - 28 * i & 2**28 - 1) / 2 ** (28 * i + 28) for i in range(7)
)
_TURN_HEAD, _TURN_TAIL = _TURN_PIECES[0], sum(_TURN_PIECES[1:])


@inline
def relu(x: Vector) -> Vector:
    return larger(0.0, x)


@inline
def relu6(x: Vector) -> Vector:
    return smaller(6.0, larger(0.0, x))


@inline
def _times_sigmoid(factor: Vector, x: Vector) -> Vector:
    small = exp_nonpositive(copysign(x, -1.0))
    return select(x < 0.0, factor * small, factor) / (1.0 + small)


@inline
def sigmoid(x: Vector) -> Vector:
    """Within 3 ulp."""
    return _times_sigmoid(1.0, x)


@inline
def swish(x: Vector, scale: Vector) -> Vector:
    return _times_sigmoid(x, x * scale)


@inline
def hard_swish(x: Vector) -> Vector:
    return x * (relu6(x + 3.0) * (1 / 6))


@inline
def gelu(x: Vector) -> Vector:
    """The tanh form, within 2 ulp of `x`."""
    return _times_sigmoid(x, x * fma(x * x, GELU_CUBIC, GELU_LINEAR))


@inline
def gelu_slope(x: Vector) -> Vector:
    square = x * x
    # The gate and its complement both come from this exponential, so that nothing cancels.
    small = exp_nonpositive(abs(x) * fma(square, -GELU_CUBIC, -GELU_LINEAR))
    high = 1.0 / (1.0 + small)
    low = small * high
    inner_slope = fma(square, 3 * GELU_CUBIC, GELU_LINEAR)
    return fma(x * (high * low), inner_slope, select(x < 0.0, low, high))


@inline
def erf(x: Vector) -> Vector:
    """Within 2 ulp."""
    near = fma(x, polynomial(x * x, _ERF_NEAR), x)
    far = 1.0 - exp_nonpositive(polynomial(smaller(4.0, abs(x)) - 1.0, _ERF_FAR))
    return select(abs(x) < 1.0, near, copysign(far, x))


@inline
def _fraction(turns: Vector) -> Vector:
    return turns - rint(turns)


@inline
def _shifted_sine(x: Vector, shift: float) -> Vector:
    """`sin(x + 2 pi shift)`, within 3 ulp for every float32."""
    wide = cast(x, np.float64)
    turns = fma(wide, _TURN_TAIL, _fraction(wide * _TURN_HEAD) + shift)
    huge = abs(x) > 2.0**20
    if mask_to_bits(huge):
        exact = cast(shift, wide)
        for piece in _TURN_PIECES:
            exact = _fraction(exact + _fraction(wide * piece))
        turns = select(huge, exact, turns)
    turns = _fraction(turns)
    folded = select(abs(turns) > 0.25, copysign(0.5, turns) - turns, turns)
    r = cast(folded * math.tau, x)
    square = r * r
    return fma(r * square, polynomial(square, _SINE), r)


@inline
def sin(x: Vector) -> Vector:
    return select(x == 0.0, x, _shifted_sine(x, 0.0))


@inline
def cos(x: Vector) -> Vector:
    return _shifted_sine(x, 0.25)


@inline
def power(x: Vector, y: Vector) -> Vector:
    """C's `pow`, within 1.5 ulp. Squares and cubes, the usual cases, are multiplied out."""
    product = x * x * select(y == 3.0, x, 1.0)
    usual = (y == 2.0) | (y == 3.0)
    if not mask_to_bits(~usual):
        return product
    size = cast(exp(cast(y, np.float64) * log(cast(abs(x), np.float64))), x)
    size = select((y == 0.0) | (x == 1.0) | ((x == -1.0) & (y == y)), 1.0, size)
    whole = floor(y) == y
    signed = select(whole & (floor(y * 0.5) * 2.0 != y), copysign(size, x), size)
    undefined = (x < 0.0) & (x > -math.inf) & ~whole
    return select(usual, product, select(undefined, math.nan, signed))
