"""Remainders and whole quotients of float32 vectors. In float64 they are exact."""

import numpy as np

from gelite.backends.cpu.simd import (
    Vector,
    cast,
    copysign,
    floor,
    inline,
    mask_to_bits,
    rint,
    select,
)

_STEP = 2.0**28  # a quotient below it, times a float32, has no more bits than a float64
_STEPS = 9  # which reach from the least float32 to the largest


@inline
def _reduced(size: Vector, unit: Vector) -> Vector:
    return select(size < unit, size, size - floor(size / unit) * unit)


@inline
def _wide_fmod(x: Vector, y: Vector) -> Vector:
    wide = cast(x, np.float64)
    size, unit = abs(wide), abs(cast(y, np.float64))
    if mask_to_bits(size >= unit * _STEP):
        for step in range(_STEPS, 0, -1):
            size = _reduced(size, unit * _STEP**step)
    return copysign(_reduced(size, unit), wide)


@inline
def _overshoots(rest: Vector, y: Vector) -> Vector:
    """Whether the quotient was rounded up on its way towards zero."""
    return (rest != 0.0) & ((rest < 0.0) ^ (y < 0.0))


@inline
def fmod(x: Vector, y: Vector) -> Vector:
    return cast(_wide_fmod(x, y), x)


@inline
def remainder(x: Vector, y: Vector) -> Vector:
    rest = fmod(x, y)
    return copysign(select(_overshoots(rest, y), rest + y, rest), y)


@inline
def floor_divide(x: Vector, y: Vector) -> Vector:
    rest, plain = _wide_fmod(x, y), x / y
    whole = rint((cast(x, rest) - rest) / cast(y, rest))
    floored = cast(select(_overshoots(rest, y), whole - 1.0, whole), x)
    return select(y == 0.0, plain, copysign(floored, plain))


@inline
def truncated_quotient(x: Vector, y: Vector) -> Vector:
    plain = x / y
    size = floor(abs(plain))
    if not mask_to_bits(size == abs(plain)):
        return copysign(size, plain)
    # Rounding may have taken the quotient up to a whole number, which the product shows.
    over = cast(size, np.float64) * abs(cast(y, np.float64)) > abs(cast(x, np.float64))
    return copysign(select(over & (size <= 2.0**24), size - 1.0, size), plain)
