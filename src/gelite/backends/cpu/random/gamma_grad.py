"""RandomGammaGrad, in float64 lanes. `gelite.ops.random.gamma_grad` explains the expansions."""

import math

import numpy as np

from gelite.backends.cpu.kernels import Operand, kernel
from gelite.backends.cpu.planning import Steps, expanded, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    cast,
    floor,
    fma,
    inline,
    is_double,
    larger,
    log,
    mask_to_bits,
    polynomial,
    select,
    spans,
    zeros,
)
from gelite.ops.random.gamma_grad import (
    DIGAMMA_FROM,
    DIGAMMA_SERIES,
    LARGE_ALPHA,
    asymptotic_coefficients,
)

_ORDERS, _DEGREES = asymptotic_coefficients().shape
_SMALLEST = math.ulp(0)


@inline
def _log_less_digamma(alpha: Vector, x: Vector) -> Vector:
    shift = larger(-floor(alpha - DIGAMMA_FROM), 1.0)
    z = alpha + shift
    inverse = 1.0 / z
    rest = inverse * (0.5 + inverse * polynomial(inverse * inverse, DIGAMMA_SERIES))
    for step in range(DIGAMMA_FROM - 1, 0, -1):
        rest += select(shift > step, 1.0 / (alpha + step), 0.0)
    return log(larger(x / z, _SMALLEST)) + rest


@inline
def _by_series(alpha: Vector, x: Vector, offset: Vector, going: Vector, tolerance: float) -> Vector:
    term, weight = x / alpha, -offset
    y, n = term * weight, 0.0
    while mask_to_bits(going):
        n += 1
        inverse = 1.0 / (alpha + n)
        term, weight = term * (x * inverse), weight + inverse
        y = select(going, y + term * weight, y)
        going &= term * (abs(weight) + 1.0) > abs(y) * tolerance
    return y


@inline
def _by_fraction(
    alpha: Vector, x: Vector, offset: Vector, going: Vector, tolerance: float
) -> Vector:
    inverse = 1.0 / (x - alpha + 1.0)
    inverse_slope, step = inverse * inverse, x * inverse
    y = term = step * (inverse + (offset + 1.0 / alpha))
    n = 0.0
    while mask_to_bits(going):
        n += 1
        carried = n * ((n - alpha) * inverse)
        carried_slope = n * ((n - alpha) * inverse_slope - inverse)
        inverse = 1.0 / (x - alpha + (2 * n + 1) - carried)
        inverse_slope = inverse * inverse * (1.0 + carried_slope)
        ratio, ratio_slope = carried * inverse, carried_slope * inverse + carried * inverse_slope
        term, step = term * ratio + step * ratio_slope, step * ratio
        y = select(going, y + term, y)
        going &= abs(term) + abs(step) > abs(y) * tolerance
    return select(y != y, math.inf, y)


@inline
def _by_asymptotics(alpha: Vector, x: Vector, table: Pointer, double: bool) -> Vector:
    orders, degrees = (_ORDERS, _DEGREES) if double else (_ORDERS // 2, _DEGREES // 2 + 1)
    t, inverse, g = log(x / alpha), 1.0 / alpha, zeros(x)
    for order in range(orders - 1, -1, -1):
        row = zeros(x)
        for degree in range(degrees - 1, -1, -1):
            row = fma(row, t, table[order * _DEGREES + degree])
        g = fma(g, inverse, row)
    return x / alpha * g


@kernel
def _gamma_grad_values(
    start: int, stop: int, alphas: Pointer, samples: Pointer, grads: Pointer, table: Pointer
) -> None:
    double = is_double(grads)
    tolerance = 2.0**-54 if double else 2.0**-29
    # The fraction is slow near 1. float32 leaves bits to spare for the series to cancel there.
    series_limit = 1.0 if double else 5.0
    for at in spans(start, stop):
        alpha, x = cast(alphas[at], np.float64), cast(samples[at], np.float64)
        valid = (alpha > 0.0) & (x > 0.0)
        finite = valid & (alpha < math.inf) & (x < math.inf)
        central = finite & (alpha >= LARGE_ALPHA) & (x > alpha / math.e) & (x / math.e < alpha)
        y = select(x == 0.0, 0.0, select(valid, x / alpha, math.nan))
        if mask_to_bits(central):
            y = select(central, _by_asymptotics(alpha, x, table, double), y)
        if mask_to_bits(finite & ~central):
            above = finite & ~central & (x > series_limit) & (x > alpha)
            below, offset = finite & ~central & ~above, _log_less_digamma(alpha, x)
            y = select(below, _by_series(alpha, x, offset, below, tolerance), y)
            y = select(above, _by_fraction(alpha, x, offset, above, tolerance), y)
        grads[at] = y


@plans("RandomGammaGrad")
def _gamma_grad(alpha: Operand, sample: Operand, y: Operand) -> Steps:
    alpha = yield from expanded(alpha, y.shape)
    sample = yield from expanded(sample, y.shape)
    yield _gamma_grad_values.over(y.size, cost=64, multiple=LANES)(
        alpha, sample, y, asymptotic_coefficients()
    )
