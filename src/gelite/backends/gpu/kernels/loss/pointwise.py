"""Losses that compare two tensors element by element, and their gradients.

Each is a formula of the two values and one parameter. One kernel applies any of them, multiplies by
up to two factors (a weight, an incoming gradient), and stores or sums the result. With `NARROW`,
the tensors have 16 bits, so a formula may use the device's quick logarithm.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.kernels.sums import add_up
from gelite.backends.gpu.runtime.language import (
    Number,
    Pointer,
    Values,
    exp_nonpositive,
    load,
    load_factor,
    program,
    rough_log,
    scalar,
    store,
)
from gelite.backends.gpu.runtime.launching import expanded_unless_single, temporary
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import flat_programs, launch_flat, summing_rounds
from gelite.ops.loss.pointwise import LOG_FLOOR, VARIANCE_FLOOR

_LOG_FLOOR, _VARIANCE_FLOOR = tl.constexpr(LOG_FLOOR), tl.constexpr(VARIANCE_FLOOR)


@triton.jit
def _pointwise_kernel(
    size: Number,
    BLOCK: tl.constexpr,
    FORMULA: tl.constexpr,
    predict: Pointer,
    target: Pointer,
    parameter: Number,
    dout: Pointer,
    SINGLE_DOUT: tl.constexpr,
    weight: Pointer,
    SINGLE_WEIGHT: tl.constexpr,
    result: Pointer,
    SUMMED: tl.constexpr,
    ROUNDS: tl.constexpr,
) -> None:
    NARROW: tl.constexpr = predict.dtype.element_ty.primitive_bitwidth == 16
    lanes = tl.zeros((BLOCK,), tl.float32)
    for block in range(ROUNDS):
        at = (program() * ROUNDS + block) * BLOCK + tl.arange(0, BLOCK)
        live = at < size
        p, t = load(predict + at, live), load(target + at, live)
        values = FORMULA(p, t, scalar(parameter), NARROW)
        values *= load_factor(dout, at, live, SINGLE_DOUT)
        values *= load_factor(weight, at, live, SINGLE_WEIGHT)
        if SUMMED:
            lanes += tl.where(live, values, 0.0)
        else:
            store(result + at, values, live)
    if SUMMED:
        tl.store(result + program(), tl.sum(lanes))


def apply(
    formula: Any,
    predict: Tensor,
    target: Tensor,
    result: Tensor,
    parameter: float = 0.0,
    *,
    dout: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "none",
) -> None:
    size, summed = predict.numel(), reduction != "none"
    factors = [part for x in (dout, weight) for part in expanded_unless_single(x, predict.shape)]
    rounds = summing_rounds(size) if summed else 1
    values = temporary(result, flat_programs(size, rounds)) if summed else result
    arguments = formula, predict, target, parameter, *factors, values, summed, rounds
    launch_flat(_pointwise_kernel, size, *arguments, rounds=rounds)
    if summed:
        add_up(values, result, size if reduction == "mean" else 1)


def share_of_each(tensor: Tensor, reduction: str) -> float:
    """The weight of an element in a reduced loss."""
    return 1 / max(tensor.numel(), 1) if reduction == "mean" else 1.0


@triton.jit
def _at_least(values: Values, floor: Number) -> Values:
    return tl.where(values < floor, floor, values)  # keeps NaN


@triton.jit
def _log1p(x: Values, NARROW: tl.constexpr) -> Values:
    """`log(1 + x)` for `|x| <= 1`."""
    rounded = 1.0 + x
    if NARROW:
        series = x + x * x * (x * (1 / 3) - 0.5)
        result = tl.where(tl.abs(x) < 2.0**-5, series, rough_log(rounded))
    else:
        # What the rounding lost, times the slope: it matters only near 0, so needs no division.
        result = tl.log(rounded) + (x - (rounded - 1.0)) * (1.0 - 0.5 * x)
    return result


@triton.jit
def _sigmoid_loss(p: Values, t: Values, _unused: Number, NARROW: tl.constexpr) -> Values:
    return _at_least(p, 0.0) - p * t + _log1p(exp_nonpositive(-tl.abs(p)), NARROW)


@launches("SigmoidCrossEntropyWithLogits")
def _sigmoid(predict: Tensor, target: Tensor, loss: Tensor) -> None:
    apply(_sigmoid_loss, predict, target, loss)


@triton.jit
def _sigmoid_slope(p: Values, t: Values, _unused: Number, NARROW: tl.constexpr) -> Values:
    # For a positive logit, 1 - t and the small tail keep the digits that sigmoid(p) would lose.
    small = exp_nonpositive(-tl.abs(p))
    tail = small / (1.0 + small)
    return tl.where(p > 0, (1.0 - t) - tail, tail - t)


@launches("SigmoidCrossEntropyWithLogitsGrad")
def _sigmoid_grad(predict: Tensor, target: Tensor, dout: Tensor, gradient: Tensor) -> None:
    apply(_sigmoid_slope, predict, target, gradient, dout=dout)


@triton.jit
def _smooth_l1_loss(p: Values, t: Values, sigma: Number, NARROW: tl.constexpr) -> Values:
    distance = tl.abs(p - t)
    return tl.where(distance < sigma, 0.5 * distance * (distance / sigma), distance - 0.5 * sigma)


@launches("SmoothL1Loss")
def _smooth_l1(predict: Tensor, label: Tensor, loss: Tensor, *, sigma: float) -> None:
    apply(_smooth_l1_loss, predict, label, loss, sigma)


@triton.jit
def _smooth_l1_slope(p: Values, t: Values, sigma: Number, NARROW: tl.constexpr) -> Values:
    return tl.where(p - t > sigma, 1.0, _at_least((p - t) / sigma, -1.0))


@launches("SmoothL1LossGrad")
def _smooth_l1_grad(
    predict: Tensor, label: Tensor, dout: Tensor, gradient: Tensor, *, sigma: float
) -> None:
    apply(_smooth_l1_slope, predict, label, gradient, sigma, dout=dout)


@triton.jit
def _binary_loss(x: Values, y: Values, _unused: Number, NARROW: tl.constexpr) -> Values:
    log = _at_least(rough_log(x) if NARROW else tl.log(x), _LOG_FLOOR)
    return 0.0 - y * log - (1.0 - y) * _at_least(_log1p(-x, NARROW), _LOG_FLOOR)


@launches("BinaryCrossEntropy")
def _binary(x: Tensor, y: Tensor, weight: Tensor | None, loss: Tensor, *, reduction: str) -> None:
    apply(_binary_loss, x, y, loss, weight=weight, reduction=reduction)


@triton.jit
def _binary_slope(x: Values, y: Values, share: Number, NARROW: tl.constexpr) -> Values:
    return tl.div_rn(x - y, _at_least(x * (1.0 - x), _VARIANCE_FLOOR)) * share


@launches("BinaryCrossEntropyGrad")
def _binary_grad(
    x: Tensor, y: Tensor, dout: Tensor, weight: Tensor | None, gradient: Tensor, *, reduction: str
) -> None:
    apply(_binary_slope, x, y, gradient, share_of_each(x, reduction), dout=dout, weight=weight)
