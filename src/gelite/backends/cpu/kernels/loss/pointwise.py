"""Kernels of the element-by-element losses."""

from collections.abc import Callable

import numpy as np

from gelite.backends.cpu.kernels.groups import SUM_BLOCK
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, expanded, plans, temporary
from gelite.backends.cpu.simd import (
    Pointer,
    Span,
    Vector,
    cast,
    exp_nonpositive,
    fma,
    inline,
    larger,
    log,
    polynomial,
    select,
    smaller,
    spans,
    sum_lanes,
    within,
    zeros,
)
from gelite.core.dtypes import float64
from gelite.core.rules import ceil_div
from gelite.ops.loss.pointwise import LOG_FLOOR, VARIANCE_FLOOR

# (log((1 + s) / (1 - s)) - 2s) / s**3, as a series in s**2: enough for float32 while s <= 1/3.
_LOG_SERIES = tuple(2 / n for n in range(3, 15, 2))

# A function of the prediction, the target and the attribute `sigma`.
Formula = Callable[[Vector, Vector, float], Vector]


@inline
def _sigmoid_loss(p: Vector, t: Vector, sigma: float) -> Vector:
    # log(1 + e) = log((1 + s) / (1 - s)), and e <= 1 leaves no range to reduce.
    e = exp_nonpositive(-abs(p))
    s = e / (e + 2.0)
    z = s * s
    return fma(-p, t, larger(0.0, p)) + s * fma(z, polynomial(z, _LOG_SERIES), 2.0)


@inline
def _sigmoid_slope(p: Vector, t: Vector, sigma: float) -> Vector:
    e = exp_nonpositive(-abs(p))
    return select(p < 0.0, e, 1.0) / (e + 1.0) - t


@inline
def _smooth_l1_loss(p: Vector, t: Vector, sigma: float) -> Vector:
    distance = abs(p - t)
    curved = smaller(sigma, distance)
    return fma(curved * (0.5 / sigma if sigma else 0.0), curved, distance - curved)


@inline
def _smooth_l1_slope(p: Vector, t: Vector, sigma: float) -> Vector:
    return smaller(sigma, larger(-sigma, p - t)) / sigma


@inline
def _binary_loss(x: Vector, y: Vector, sigma: float) -> Vector:
    rest = 1.0 - x
    # What `rest` lost in rounding, over `rest`. Nothing is lost unless x is below 1/2.
    log_rest = fma((1.0 - rest) - x, x + 1.0, log(rest))
    return fma(y - 1.0, larger(LOG_FLOOR, log_rest), 0.0 - y * larger(LOG_FLOOR, log(x)))


@inline
def _binary_slope(x: Vector, y: Vector, sigma: float) -> Vector:
    return (x - y) / larger(VARIANCE_FLOOR, x * (1.0 - x))


@inline
def _weighted(value: Vector, weight: Pointer, at: Span) -> Vector:
    return value if weight is None else value * weight[at]


@kernel
def _each(
    start: int,
    stop: int,
    formula: Formula,
    p: Pointer,
    t: Pointer,
    weight: Pointer,
    y: Pointer,
    sigma: float,
) -> None:
    for at in spans(start, stop):
        y[at] = _weighted(formula(p[at], t[at], sigma), weight, at)


@plans("SigmoidCrossEntropyWithLogits")
def _sigmoid(p: Operand, t: Operand, y: Operand) -> Actions:
    yield _each.over(y.size, cost=3)(_sigmoid_loss, p, t, None, y, 0.0)


@plans("SigmoidCrossEntropyWithLogitsGrad")
def _sigmoid_grad(p: Operand, t: Operand, dout: Operand, y: Operand) -> Actions:
    yield _each.over(y.size, cost=2)(_sigmoid_slope, p, t, dout, y, 0.0)


@plans("SmoothL1Loss")
def _smooth_l1(p: Operand, t: Operand, y: Operand, *, sigma: float) -> Actions:
    if sigma and not 2.0**-120 < sigma < 2.0**120:
        raise NoKernel  # float32 cannot hold the reciprocal
    yield _each.over(y.size)(_smooth_l1_loss, p, t, None, y, sigma)


@plans("SmoothL1LossGrad")
def _smooth_l1_grad(p: Operand, t: Operand, dout: Operand, y: Operand, *, sigma: float) -> Actions:
    yield _each.over(y.size)(_smooth_l1_slope, p, t, dout, y, sigma)


@kernel
def _binary_sums(
    start: int, stop: int, x: Pointer, y: Pointer, weight: Pointer, sums: Pointer, size: int
) -> None:
    for block in range(start, stop):
        total = zeros(np.float64)
        for at in spans(block * SUM_BLOCK, min((block + 1) * SUM_BLOCK, size)):
            total += cast(within(at, _weighted(_binary_loss(x[at], y[at], 0.0), weight, at)), total)
        sums[block] = sum_lanes(total)


@kernel
def _total(start: int, stop: int, values: Pointer, count: int, divisor: int, y: Pointer) -> None:
    total = zeros(np.float64)
    for at in spans(count):
        total += cast(values[at], total)
    y[0] = sum_lanes(total) / divisor


def summed(values: Operand, y: Operand, divisor: int) -> Actions:
    """`y = sum(values) / divisor`, on one thread: for the few sums that a larger pass has left."""
    yield _total.over(1)(values, values.size, divisor, y)


@plans("BinaryCrossEntropy")
def _binary(
    x: Operand, y: Operand, weight: Operand | None, output: Operand, *, reduction: str
) -> Actions:
    if reduction == "none":
        yield _each.over(x.size, cost=4)(_binary_loss, x, y, weight, output, 0.0)
        return
    sums = temporary((ceil_div(x.size, SUM_BLOCK),), float64)
    yield _binary_sums.over(sums.size, cost=4 * SUM_BLOCK)(x, y, weight, sums, x.size)
    yield from summed(sums, output, x.size if reduction == "mean" else 1)


@kernel
def _binary_gradient(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    output: Pointer,
    factor: float,
    grad: Pointer,
    grad_is_full: int,
    weight: Pointer,
) -> None:
    if not grad_is_full:
        factor *= grad[0]
    for at in spans(start, stop):
        gradient = _binary_slope(x[at], y[at], 0.0) * factor
        output[at] = _weighted(gradient * grad[at] if grad_is_full else gradient, weight, at)


@plans("BinaryCrossEntropyGrad")
def _binary_grad(
    x: Operand, y: Operand, grad: Operand, weight: Operand | None, out: Operand, *, reduction: str
) -> Actions:
    if grad.size > 1:
        grad = yield from expanded(grad, x.shape)
    if weight:
        weight = yield from expanded(weight, x.shape)
    factor = 1 / x.size if reduction == "mean" else 1.0
    yield _binary_gradient.over(x.size, cost=2)(x, y, out, factor, grad, int(grad.size > 1), weight)
