"""RandomGammaGrad, in float64 lanes. `gelite.ops.random.gamma_grad` explains the expansions."""

import math
from typing import Any

from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, expanded, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    count_lanes,
    floor,
    fma,
    inline,
    is_double,
    lane_numbers,
    larger,
    log,
    mask_to_bits,
    offset_of,
    polynomial,
    select,
    span,
    spans,
    store_packed,
    zeros,
)
from gelite.core.dtypes import float64, int32
from gelite.ops.random.gamma_grad import (
    DIGAMMA_FROM,
    DIGAMMA_SERIES,
    LARGE_ALPHA,
    asymptotic_coefficients,
)

_ORDERS, _DEGREES = asymptotic_coefficients().shape
_SMALLEST = math.ulp(0)
_STEPS_PER_TEST = 4
_TILE = 1024
_LIST = _TILE + LANES


@inline
def _listed(end: Pointer, places: Vector, chosen: Vector) -> int:
    store_packed(end, places, chosen)
    return count_lanes(chosen)  # type: ignore[no-any-return]


@inline
def _tolerance(double: bool) -> float:
    return 2.0**-54 if double else 2.0**-29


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
def _by_series(alpha: Vector, x: Vector, table: Pointer, double: bool) -> Vector:
    term, weight = x / alpha, -_log_less_digamma(alpha, x)
    y, n = term * weight, 0.0
    while mask_to_bits(term * (abs(weight) + 1.0) > abs(y) * _tolerance(double)):
        for _ in range(_STEPS_PER_TEST):
            n += 1
            inverse = 1.0 / (alpha + n)
            term, weight = term * (x * inverse), weight + inverse
            y = fma(term, weight, y)
    return y


@inline
def _by_fraction(alpha: Vector, x: Vector, table: Pointer, double: bool) -> Vector:
    excess = x - alpha
    inverse = 1.0 / (excess + 1.0)
    inverse_slope, step = inverse * inverse, x * inverse
    y = term = step * (inverse + (_log_less_digamma(alpha, x) + 1.0 / alpha))
    n = 0.0
    while mask_to_bits(abs(term) + abs(step) > abs(y) * _tolerance(double)):
        for _ in range(_STEPS_PER_TEST):
            n += 1
            carried = n * ((n - alpha) * inverse)
            carried_slope = n * fma(n - alpha, inverse_slope, -inverse)
            inverse = 1.0 / (excess + (2 * n + 1) - carried)
            inverse_slope = inverse * fma(inverse, carried_slope, inverse)
            ratio = carried * inverse
            ratio_slope = fma(carried_slope, inverse, carried * inverse_slope)
            term, step = fma(term, ratio, step * ratio_slope), step * ratio
            y += term
    return y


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


@inline
def _apply(method: Any, places: Pointer, count: int, operands: Any, pair: Pointer) -> None:
    """Compute the listed elements. Spare lanes repeat the last, so they add no steps."""
    alphas, samples, grads, table = operands
    for first in range(0, count, LANES):
        for lane in range(LANES):
            place = places[min(first + lane, count - 1)]
            pair[lane], pair[LANES + lane] = alphas[place], samples[place]
        y = method(pair[span(0)], pair[span(LANES)], table, is_double(grads))
        pair[span(0)] = select(abs(y) < math.inf, y, math.inf)
        for lane in range(min(LANES, count - first)):
            grads[places[first + lane]] = pair[lane]


@kernel
def _gamma_grad_values(
    start: int,
    stop: int,
    alphas: Pointer,
    samples: Pointer,
    grads: Pointer,
    table: Pointer,
    lists: Pointer,
    pair: Pointer,
) -> None:
    """The elements of a tile are listed by method, so that no vector has to run two."""
    # The fraction is slow near 1. float32 leaves bits to spare for the series to cancel there.
    series_limit = 1.0 if is_double(grads) else 8.0
    for tile in range(start, stop, _TILE):
        centrals = aboves = belows = 0
        for at in spans(tile, min(tile + _TILE, stop)):
            alpha, x, places = alphas[at], samples[at], lane_numbers() + (offset_of(at) - tile)
            valid = (alpha > 0.0) & (x > 0.0)
            grads[at] = select(x == 0.0, 0.0, select(valid, x / alpha, math.nan))
            finite = valid & (alpha < math.inf) & (x < math.inf)
            central = finite & (alpha >= LARGE_ALPHA) & (x > alpha / math.e) & (x / math.e < alpha)
            above = finite & ~central & (x > series_limit) & (x > alpha)
            centrals += _listed(lists + centrals, places, central)
            aboves += _listed(lists + (_LIST + aboves), places, above)
            belows += _listed(lists + (2 * _LIST + belows), places, finite & ~central & ~above)
        operands = (alphas + tile, samples + tile, grads + tile, table)
        _apply(_by_asymptotics, lists, centrals, operands, pair)
        _apply(_by_fraction, lists + _LIST, aboves, operands, pair)
        _apply(_by_series, lists + 2 * _LIST, belows, operands, pair)


@plans("RandomGammaGrad")
def _gamma_grad(alpha: Operand, sample: Operand, y: Operand) -> Actions:
    alpha = yield from expanded(alpha, y.shape)
    sample = yield from expanded(sample, y.shape)
    scratch = (Scratch(int32, 3 * _LIST), Scratch(float64, 2 * LANES))
    yield _gamma_grad_values.over(y.size, cost=64, multiple=_TILE)(
        alpha, sample, y, asymptotic_coefficients(), *scratch
    )
