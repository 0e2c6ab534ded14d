"""Activations, powers and error functions of float32 vectors, for any kernel to use.

Each follows its reference for infinities and NaN. A lane's result never depends on its neighbours.
"""

import math

import numpy as np

from gelite.backends.cpu.simd import (
    Vector,
    cast,
    copysign,
    exp,
    exp_difference,
    exp_nonpositive,
    floor,
    fma,
    inline,
    larger,
    log,
    mask_to_bits,
    polynomial,
    select,
    smaller,
    sqrt,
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

# Minimax fits: erfc(x) * exp(x**2) / t in t - 1/2, where t = 2 / (2 + x); and, with an absolute
# error of 6e-8 after exp, the logarithm of the normal distribution's tail beyond x in [0, 6].
_ERFC = (
    0.510791354, 0.687160694, 0.558943503, 0.145767485, -0.172044054, -0.103626127, 0.0979840725,
    0.0534096764, -0.0758654161, -0.0127083277, 0.0363178037,
)  # fmt: skip
_LOG_TAIL = (
    -0.693147074, -0.797891111, -0.318246992, -0.036556809, 0.00515371576, -0.000297655332,
    -4.48503393e-05, 9.89113376e-06, -5.62256046e-07,
)  # fmt: skip

# Minimax fits of erfinv(x) / x, with w = -log(1 - x**2): in w - 2.5 up to 5, then in sqrt(w) - 3.
_ERFINV_NEAR = (
    1.50140936, 0.246640286, -0.00417738678, -0.00125274188, 0.000218344439, -4.96334781e-06,
    -3.46270475e-06, 4.66170654e-07, 2.32326432e-08, -8.79105562e-09,
)  # fmt: skip
_ERFINV_FAR = (
    2.8329768, 1.00167502, 0.00944549643, -0.00763820096, 0.00568504151, -0.00359301115,
    0.00149041086, -6.51162198e-05, -0.000313997309, 0.000121325877,
)  # fmt: skip

# (expm1(x) - x) / x**2 as a Taylor series, for |x| <= 0.7.
_EXPM1 = tuple(1 / math.factorial(n) for n in range(2, 10))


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
def erfc(x: Vector) -> Vector:
    """Within 5 ulp."""
    size = smaller(10.5, abs(x))
    t, square = 2.0 / (2.0 + size), size * size
    scaled = t * polynomial(t - 0.5, _ERFC)
    tail = exp_nonpositive(-square) * fma(fma(-size, size, square), scaled, scaled)
    return select(x < 0.0, 2.0 - tail, tail)


@inline
def erfinv(x: Vector) -> Vector:
    """Within 3 ulp."""
    w = -log((1.0 - x) * (1.0 + x))
    ratio = polynomial(w - 2.5, _ERFINV_NEAR)
    if mask_to_bits(w > 5.0):
        ratio = select(w > 5.0, polynomial(sqrt(w) - 3.0, _ERFINV_FAR), ratio)
    return x * ratio


@inline
def saturated(x: Vector, low: float, high: float) -> Vector:
    """What Cast makes of `x` on the way to an integer of this range."""
    held = smaller(high, larger(low, select(x == x, x, 0.0)))
    return cast(cast(held, np.int32), x)


@inline
def exact_gelu(x: Vector) -> Vector:
    """Within 2 ulp of `x`."""
    size = abs(x)
    tail = select(size < 6.0, exp_difference(polynomial(smaller(6.0, size), _LOG_TAIL)), 0.0)
    return x * select(x < 0.0, tail, 1.0 - tail)


@inline
def mish(x: Vector) -> Vector:
    """Within 4 ulp."""
    grown = exp(smaller(20.0, x))
    top = grown * (grown + 2.0)  # tanh(log(1 + e)) = e (e + 2) / (e (e + 2) + 2)
    return x * (top / (top + 2.0))


@inline
def expm1(x: Vector) -> Vector:
    """Within 2 ulp."""
    near = copysign(fma(x * x, polynomial(x, _EXPM1), x), x)
    return select(abs(x) < 0.7, near, exp(x) - 1.0)


@inline
def _wide_affine(x: Vector, scale: Vector, shift: Vector) -> Vector:
    """In float64, as the function that follows would magnify a float32's rounding."""
    return fma(cast(x, np.float64), cast(scale, np.float64), cast(shift, np.float64))


@inline
def general_exp(x: Vector, base: Vector, scale: Vector, shift: Vector) -> Vector:
    """`base` is alike in every lane, and -1 for e."""
    exponent = _wide_affine(x, scale, shift)
    return cast(exp(exponent if base[0] < 0 else exponent * log(cast(base, exponent))), x)


@inline
def general_log(x: Vector, base: Vector, scale: Vector, shift: Vector) -> Vector:
    natural = log(_wide_affine(x, scale, shift))
    return cast(natural if base[0] < 0 else natural / log(cast(base, natural)), x)


@inline
def power(x: Vector, y: Vector) -> Vector:
    """C's `pow`, within 1.5 ulp. The first three powers, the usual cases, are multiplied out."""
    product = x * select(y == 1.0, 1.0, x) * select(y == 3.0, x, 1.0)
    usual = (y == 1.0) | (y == 2.0) | (y == 3.0)
    if not mask_to_bits(~usual):
        return product
    size = cast(exp(cast(y, np.float64) * log(cast(abs(x), np.float64))), x)
    size = select((y == 0.0) | (x == 1.0) | ((x == -1.0) & (y == y)), 1.0, size)
    whole = floor(y) == y
    signed = select(whole & (floor(y * 0.5) * 2.0 != y), copysign(size, x), size)
    undefined = (x < 0.0) & (x > -math.inf) & ~whole
    return select(usual, product, select(undefined, math.nan, signed))
