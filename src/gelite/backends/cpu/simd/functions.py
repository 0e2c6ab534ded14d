"""Elementary functions of float32 and float64 vectors.

Each holds its stated error over the whole range, subnormals included, and follows C for zeros,
infinities and NaN.
"""

import math
from typing import Any

from gelite.backends.cpu.simd.deferred import inline
from gelite.backends.cpu.simd.primitives import (
    cast,
    copysign,
    fma,
    frexp,
    is_double,
    larger,
    ldexp,
    low_bits_as_exponent,
    polynomial,
    select,
    smaller,
)

__all__ = ["exp", "exp_difference", "exp_nonpositive", "log", "log1p", "tanh"]

_LOG2_E = 1 / math.log(2)

# ln 2 in two parts. The first is short enough for its product with any exponent to be exact.
_LN2_FLOAT = (355 / 512, math.log(2) - 355 / 512)
_LN2_DOUBLE = (0.6931471803691238, 1.9082149292705877e-10)

# (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2: a minimax fit for float32, and the Taylor series.
_EXP_FLOAT = (0.499999982, 0.166665436, 0.0416671998, 0.00836651901, 0.00138825216)
_EXP_DOUBLE = tuple(1 / math.factorial(n) for n in range(2, 14))

# (log((1 + s) / (1 - s)) - 2s) / s**3, as a series in s**2, for |s| <= 0.172.
_LOG_FLOAT = tuple(2 / n for n in range(3, 11, 2))
_LOG_DOUBLE = tuple(2 / n for n in range(3, 23, 2))


# _exp_scaled scales its polynomial down and its power of two up by this many bits. The power
# is then never subnormal, so it can be made by a shift, and one product still reaches every result.
_HEADROOM = 64
_SCALED_FLOAT = tuple(c * 2.0**-_HEADROOM for c in (1, 1, *_EXP_FLOAT))
_SCALED_DOUBLE = tuple(c * 2.0**-_HEADROOM for c in (1, 1, *_EXP_DOUBLE))


@inline
def _reduce(x: Any, bias: float, in_two_parts: bool) -> tuple[Any, Any, Any]:
    """A whole `n` and `r` with `x = n ln 2 + r`, and a float with `n + bias` in its low bits."""
    double = is_double(x)
    shifter = (1.5 * 2.0**52 if double else 1.5 * 2.0**23) + bias  # adding it rounds to a whole
    high, low = _LN2_DOUBLE if double else _LN2_FLOAT
    shifted = fma(x, _LOG2_E, shifter)
    n = shifted - shifter
    r = fma(n, -low, fma(n, -high, x)) if in_two_parts else fma(n, -(high + low), x)
    return n, r, shifted


@inline
def _expm1_reduced(r: Any) -> Any:
    p = polynomial(r, _EXP_DOUBLE) if is_double(r) else polynomial(r, _EXP_FLOAT)
    return fma(p * r, r, r)


@inline
def _exp_scaled(x: Any, in_two_parts: bool) -> Any:
    double = is_double(x)
    bias = (1023.0 if double else 127.0) + _HEADROOM
    # At this floor the power of two is 0, so masked inputs do not underflow, which is slow.
    _, r, shifted = _reduce(larger(-bias / _LOG2_E, x), bias, in_two_parts)
    scaled = polynomial(r, _SCALED_DOUBLE) if double else polynomial(r, _SCALED_FLOAT)
    return scaled * low_bits_as_exponent(shifted)


@inline
def exp_nonpositive(x: Any) -> Any:
    """`exp` for `x <= 0` or NaN, in fewer instructions."""
    return _exp_scaled(x, True)


@inline
def exp_difference(x: Any) -> Any:
    """`exp_nonpositive` in one instruction fewer, for an `x` that a subtraction has rounded.

    Beyond its 1.5 ulp it errs no more than moving `x` by one ulp would.
    """
    return _exp_scaled(x, False)


@inline
def exp(x: Any) -> Any:
    """Within 1.5 ulp."""
    limit = 746.0 if is_double(x) else 104.0
    n, r, _ = _reduce(smaller(limit, larger(-limit, x)), 0.0, True)
    return ldexp(_expm1_reduced(r) + 1.0, n)


@inline
def log(x: Any) -> Any:
    """Within 1.5 ulp."""
    double = is_double(x)
    tiny = x < (2.0**-1022 if double else 2.0**-126)
    m, n = frexp(select(tiny, x * 2.0**60, x))
    n = select(tiny, n - 60.0, n)
    f = m - 1.0
    s = f / (m + 1.0)
    z = s * s
    tail = z * (polynomial(z, _LOG_DOUBLE) if double else polynomial(z, _LOG_FLOAT))
    high, low = _LN2_DOUBLE if double else _LN2_FLOAT
    # log(m) = 2s + s * tail, and 2s = f - s f, which leaves the leading term f exact.
    y = fma(n, high, f + fma(s, tail - f, n * low))
    y = select(x < math.inf, y, x)
    return select(x <= 0.0, select(x == 0.0, cast(-math.inf, x), math.nan), y)


@inline
def log1p(x: Any) -> Any:
    """Within 2 ulp."""
    u = x + 1.0
    y = log(u)
    rounding = (x - (u - 1.0)) / u
    return select((abs(y) < math.inf) & (x != 0.0), y + rounding, select(x == 0.0, x, y))


@inline
def tanh(x: Any) -> Any:
    """Within 3 ulp."""
    _, r, shifted = _reduce(smaller(20.0, abs(x)) * 2.0, 1023.0 if is_double(x) else 127.0, True)
    scale = low_bits_as_exponent(shifted)
    expm1 = fma(_expm1_reduced(r), scale, scale - 1.0)
    return copysign(expm1 / (expm1 + 2.0), x)
