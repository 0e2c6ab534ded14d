"""Kernels of the element-by-element losses."""

from collections.abc import Callable
from typing import Any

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
    offset_of,
    polynomial,
    prefetch,
    select,
    smaller,
    spans,
    sum_lanes,
    within,
    zeros,
)
from gelite.core.dtypes import float64
from gelite.core.rules import broadcast_shape, ceil_div
from gelite.ops.loss.pointwise import LOG_FLOOR, VARIANCE_FLOOR

# (log((1 + s) / (1 - s)) - 2s) / s**3, as a series in s**2: enough for float32 while s <= 1/3.
_LOG_SERIES = tuple(2 / n for n in range(3, 15, 2))
_AHEAD = 1024  # elements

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
def _squared_error(p: Vector, t: Vector, sigma: float) -> Vector:
    return (p - t) * (p - t)


@inline
def _wide_squared_error(p: Vector, t: Vector, sigma: float) -> Vector:
    """For a mean, which may be finite although a square is not."""
    return _squared_error(cast(p, np.float64), cast(t, np.float64), sigma)


@inline
def _squared_error_slope(p: Vector, t: Vector, sigma: float) -> Vector:
    return p - t  # the planner's factor has the 2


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
def _block_sums(
    start: int,
    stop: int,
    formula: Formula,
    x: Pointer,
    y: Pointer,
    weight: Pointer,
    sums: Pointer,
    size: int,
) -> None:
    for block in range(start, stop):
        total = zeros(np.float64)
        for at in spans(block * SUM_BLOCK, min((block + 1) * SUM_BLOCK, size)):
            prefetch(x, offset_of(at) + _AHEAD), prefetch(y, offset_of(at) + _AHEAD)
            total += cast(within(at, _weighted(formula(x[at], y[at], 0.0), weight, at)), total)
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


def _reduced(
    formula: Formula, operands: tuple[Any, ...], output: Operand, reduction: str, cost: int
) -> Actions:
    """`operands` are the prediction, the target and the weight, which may be None."""
    size = operands[0].size
    if reduction == "none":
        yield _each.over(size, cost=cost)(formula, *operands, output, 0.0)
        return
    sums = temporary((ceil_div(size, SUM_BLOCK),), float64)
    yield _block_sums.over(sums.size, cost=cost * SUM_BLOCK)(formula, *operands, sums, size)
    yield from summed(sums, output, size if reduction == "mean" else 1)


@plans("BinaryCrossEntropy")
def _binary(
    x: Operand, y: Operand, weight: Operand | None, output: Operand, *, reduction: str
) -> Actions:
    return _reduced(_binary_loss, (x, y, weight), output, reduction, cost=4)


@plans("MseLoss")
def _mse(p: Operand, t: Operand, y: Operand, *, reduction: str) -> Actions:
    shape = broadcast_shape(predict=p.spec, label=t.spec)
    operands = (yield from expanded(p, shape)), (yield from expanded(t, shape)), None
    formula = _squared_error if reduction == "none" else _wide_squared_error
    yield from _reduced(formula, operands, y, reduction, cost=1)


@kernel
def _slopes(
    start: int,
    stop: int,
    formula: Formula,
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
        gradient = formula(x[at], y[at], 0.0) * factor
        output[at] = _weighted(gradient * grad[at] if grad_is_full else gradient, weight, at)


def _gradient(
    formula: Formula, operands: tuple[Any, ...], reduction: str, factor: float
) -> Actions:
    x, y, grad, weight, out = operands
    x, y = (yield from expanded(x, out.shape)), (yield from expanded(y, out.shape))
    if grad.size > 1:
        grad = yield from expanded(grad, out.shape)
    if weight:
        weight = yield from expanded(weight, out.shape)
    factor /= out.size if reduction == "mean" else 1
    launch = _slopes.over(out.size, cost=2)
    yield launch(formula, x, y, out, factor, grad, int(grad.size > 1), weight)


@plans("BinaryCrossEntropyGrad")
def _binary_grad(*operands: Operand | None, reduction: str) -> Actions:
    return _gradient(_binary_slope, operands, reduction, 1.0)


@plans("MseLossGrad")
def _mse_grad(p: Operand, t: Operand, dout: Operand, y: Operand, *, reduction: str) -> Actions:
    return _gradient(_squared_error_slope, (p, t, dout, None, y), reduction, 2.0)
