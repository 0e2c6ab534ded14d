"""The circular and hyperbolic functions of float32 vectors, and their inverses.

Each follows its reference for infinities and NaN. A lane's result never depends on its neighbours.
"""

import math

import numpy as np

from gelite.backends.cpu.kernels.elementwise.functions import expm1
from gelite.backends.cpu.simd import (
    Vector,
    cast,
    copysign,
    exp,
    floor,
    fma,
    inline,
    log1p,
    mask_to_bits,
    polynomial,
    rint,
    select,
    sqrt,
)

# Minimax fits of (f(r) - r) / r**3 in r**2: tan up to pi / 4, arcsin up to 1 / 2, arctan up to 1.
_TANGENT = (0.33333215, 0.133377543, 0.0534768189, 0.0242431674, 0.00336870035, 0.00925989841)
_ARCSINE = (0.166667246, 0.074962068, 0.0453724217, 0.0246093372, 0.041502887)
_ARCTANGENT = (
    -0.333333184, 0.199990936, -0.142697653, 0.109799392, -0.0848181877, 0.0592606836,
    -0.032443952, 0.0115795412, -0.0019394168,
)  # fmt: skip

# pi / 2 in parts, of which the first two have exact products with the quarters in a few turns.
_QUARTER = (1.57080078125, -4.454399459064007e-06, -5.5644316761872885e-11)
_FEW_TURNS = 100.0

_SQUARE_SWAMPS_ONE = 2.0**13

# (sin(r) - r) / r**3 as a Taylor series in r**2, for |r| <= pi / 2.
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 7))

# 1 / (2 pi) in pieces of 28 bits, whose products with a float32 are exact in float64.
_TURN_BITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107
_TURN_PIECES = tuple(
    (_TURN_BITS >> 168 - 28 * i & 2**28 - 1) / 2 ** (28 * i + 28) for i in range(7)
)
_TURN_HEAD, _TURN_TAIL = _TURN_PIECES[0], sum(_TURN_PIECES[1:])


@inline
def _odd_series(r: Vector, coefficients: tuple[float, ...]) -> Vector:
    square = r * r
    return fma(r * square, polynomial(square, coefficients), r)


@inline
def _fraction(turns: Vector) -> Vector:
    return turns - rint(turns)


@inline
def _turns(x: Vector, shift: float) -> Vector:
    """`x / (2 pi) + shift` less the nearest whole number, in float64, for every float32."""
    wide = cast(x, np.float64)
    turns = fma(wide, _TURN_TAIL, _fraction(wide * _TURN_HEAD) + shift)
    huge = abs(x) > 2.0**20
    if mask_to_bits(huge):
        exact = cast(shift, wide)
        for piece in _TURN_PIECES:
            exact = _fraction(exact + _fraction(wide * piece))
        turns = select(huge, exact, turns)
    return _fraction(turns)


@inline
def _less_quarters(x: Vector, quarters: Vector) -> Vector:
    return fma(quarters, -_QUARTER[2], fma(quarters, -_QUARTER[1], fma(quarters, -_QUARTER[0], x)))


@inline
def _is_odd(whole: Vector) -> Vector:
    return floor(whole * 0.5) != whole * 0.5


@inline
def _shifted_sine(x: Vector, shift: float) -> Vector:
    """`sin(x + shift * pi / 2)`, within 3 ulp."""
    halves = rint(fma(x, 1 / math.pi, shift / 2))
    angle = _less_quarters(x, fma(halves, 2.0, -shift))
    angle, far = select(_is_odd(halves), -angle, angle), abs(x) > _FEW_TURNS
    if mask_to_bits(far):
        turns = _turns(x, shift / 4)
        folded = select(abs(turns) > 0.25, copysign(0.5, turns) - turns, turns)
        angle = select(far, cast(folded * math.tau, x), angle)
    return _odd_series(angle, _SINE)


@inline
def sin(x: Vector) -> Vector:
    return select(x == 0.0, x, _shifted_sine(x, 0.0))


@inline
def cos(x: Vector) -> Vector:
    return _shifted_sine(x, 1.0)


@inline
def tan(x: Vector) -> Vector:
    """Within 3 ulp."""
    quarters = rint(x * (2 / math.pi))
    angle, steep, far = _less_quarters(x, quarters), _is_odd(quarters), abs(x) > _FEW_TURNS
    if mask_to_bits(far):
        exact = _turns(x, 0.0) * 4.0
        angle = select(far, cast(_fraction(exact) * (math.pi / 2), x), angle)
        steep = select(far, abs(rint(exact)) == 1.0, steep)
    flat = _odd_series(angle, _TANGENT)
    return select(x == 0.0, x, select(steep, -1.0 / flat, flat))


@inline
def _small_arcsine(size: Vector) -> Vector:
    """The arcsine of `size` up to 1/2, and beyond that half of its arccosine."""
    return _odd_series(select(size > 0.5, sqrt(fma(size, -0.5, 0.5)), size), _ARCSINE)


@inline
def arcsin(x: Vector) -> Vector:
    """Within 3 ulp."""
    angle = _small_arcsine(abs(x))
    return copysign(select(abs(x) > 0.5, fma(angle, -2.0, math.pi / 2), angle), x)


@inline
def arccos(x: Vector) -> Vector:
    """Within 2 ulp."""
    angle = copysign(_small_arcsine(abs(x)), x)
    outer = fma(angle, 2.0, select(x < 0.0, cast(math.pi, x), 0.0))
    return select(abs(x) > 0.5, outer, math.pi / 2 - angle)


@inline
def arctan(x: Vector) -> Vector:
    """Within 2 ulp."""
    size = abs(x)
    angle = _odd_series(select(size > 1.0, 1.0 / size, size), _ARCTANGENT)
    return copysign(select(size > 1.0, math.pi / 2 - angle, angle), x)


@inline
def _with_large(size: Vector, usual: Vector) -> Vector:
    """`usual`, but `exp(size) / 2` where the exponential alone might overflow."""
    if not mask_to_bits(size > 88.0):
        return usual
    root = exp(size * 0.5)
    return select(size > 88.0, root * 0.5 * root, usual)


@inline
def sinh(x: Vector) -> Vector:
    """Within 3 ulp."""
    grown = expm1(abs(x))
    return copysign(_with_large(abs(x), (grown + grown / (grown + 1.0)) * 0.5), x)


@inline
def cosh(x: Vector) -> Vector:
    """Within 3 ulp."""
    grown = exp(abs(x))
    return _with_large(abs(x), fma(grown, 0.5, 0.5 / grown))


@inline
def _logarithm_of_sum(size: Vector, excess: Vector) -> Vector:
    """`log1p(excess)`, where `1 + excess` is `size` plus a root that tends to `size`."""
    large = size > _SQUARE_SWAMPS_ONE
    return log1p(select(large, size - 1.0, excess)) + select(large, cast(math.log(2), size), 0.0)


@inline
def arcsinh(x: Vector) -> Vector:
    """Within 3 ulp."""
    size = abs(x)
    square = size * size
    return copysign(_logarithm_of_sum(size, size + square / (1.0 + sqrt(square + 1.0))), x)


@inline
def arccosh(x: Vector) -> Vector:
    """Within 3 ulp."""
    over = x - 1.0
    return select(x < 1.0, math.nan, _logarithm_of_sum(x, over + sqrt(over * (x + 1.0))))


@inline
def arctanh(x: Vector) -> Vector:
    """Within 3 ulp."""
    size = abs(x)
    return copysign(log1p((size + size) / (1.0 - size)) * 0.5, x)
