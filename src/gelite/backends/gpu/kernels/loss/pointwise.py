"""Losses that compare two tensors element by element, and their gradients.

Each is a formula of the two values and one parameter. One kernel applies any of them, multiplies by
up to two factors (a weight, an incoming gradient), and stores or sums the result.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.kernels.sums import add_up
from gelite.backends.gpu.runtime.language import (
    INFINITY,
    Number,
    Pointer,
    Values,
    exp_nonpositive,
    load,
    load_factor,
    program,
    scalar,
    span,
    store,
)
from gelite.backends.gpu.runtime.launching import expanded_unless_single, temporary
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import flat_programs, launch_flat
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
) -> None:
    at, live = span(size, BLOCK)
    values = FORMULA(load(predict + at, live), load(target + at, live), scalar(parameter))
    values *= load_factor(dout, at, live, SINGLE_DOUT)
    values *= load_factor(weight, at, live, SINGLE_WEIGHT)
    if SUMMED:
        tl.store(result + program(), tl.sum(tl.where(live, values, 0.0)))
    else:
        store(result + at, values, live)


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
    values = temporary(result, flat_programs(size)) if summed else result
    launch_flat(
        _pointwise_kernel, size, formula, predict, target, parameter, *factors, values, summed
    )
    if summed:
        add_up(values, result, size if reduction == "mean" else 1)


def share_of_each(tensor: Tensor, reduction: str) -> float:
    """The weight of an element in a reduced loss."""
    return 1 / max(tensor.numel(), 1) if reduction == "mean" else 1.0


@triton.jit
def _at_least(values: Values, floor: Number) -> Values:
    return tl.where(values < floor, floor, values)  # keeps NaN


@triton.jit
def _log1p(x: Values) -> Values:
    """The logarithm of the rounded sum, corrected by what the rounding lost."""
    rounded = 1.0 + x
    correction = (x - (rounded - 1.0)) / rounded
    return tl.log(rounded) + tl.where((rounded > 0) & (rounded < INFINITY), correction, 0.0)


@triton.jit
def _sigmoid_loss(p: Values, t: Values, _unused: Number) -> Values:
    return _at_least(p, 0.0) - p * t + _log1p(exp_nonpositive(-tl.abs(p)))


@launches("SigmoidCrossEntropyWithLogits")
def _sigmoid(predict: Tensor, target: Tensor, loss: Tensor) -> None:
    apply(_sigmoid_loss, predict, target, loss)


@triton.jit
def _sigmoid_slope(p: Values, t: Values, _unused: Number) -> Values:
    # For a positive logit, 1 - t and the small tail keep the digits that sigmoid(p) would lose.
    small = exp_nonpositive(-tl.abs(p))
    tail = small / (1.0 + small)
    return tl.where(p > 0, (1.0 - t) - tail, tail - t)


@launches("SigmoidCrossEntropyWithLogitsGrad")
def _sigmoid_grad(predict: Tensor, target: Tensor, dout: Tensor, gradient: Tensor) -> None:
    apply(_sigmoid_slope, predict, target, gradient, dout=dout)


@triton.jit
def _smooth_l1_loss(p: Values, t: Values, sigma: Number) -> Values:
    distance = tl.abs(p - t)
    return tl.where(distance < sigma, 0.5 * distance * (distance / sigma), distance - 0.5 * sigma)


@launches("SmoothL1Loss")
def _smooth_l1(predict: Tensor, label: Tensor, loss: Tensor, *, sigma: float) -> None:
    apply(_smooth_l1_loss, predict, label, loss, sigma)


@triton.jit
def _smooth_l1_slope(p: Values, t: Values, sigma: Number) -> Values:
    return tl.where(p - t > sigma, 1.0, _at_least((p - t) / sigma, -1.0))


@launches("SmoothL1LossGrad")
def _smooth_l1_grad(
    predict: Tensor, label: Tensor, dout: Tensor, gradient: Tensor, *, sigma: float
) -> None:
    apply(_smooth_l1_slope, predict, label, gradient, sigma, dout=dout)


@triton.jit
def _binary_loss(x: Values, y: Values, _unused: Number) -> Values:
    return (
        0.0 - y * _at_least(tl.log(x), _LOG_FLOOR) - (1.0 - y) * _at_least(_log1p(-x), _LOG_FLOOR)
    )


@launches("BinaryCrossEntropy")
def _binary(x: Tensor, y: Tensor, weight: Tensor | None, loss: Tensor, *, reduction: str) -> None:
    apply(_binary_loss, x, y, loss, weight=weight, reduction=reduction)


@triton.jit
def _binary_slope(x: Values, y: Values, share: Number) -> Values:
    return tl.div_rn(x - y, _at_least(x * (1.0 - x), _VARIANCE_FLOOR)) * share


@launches("BinaryCrossEntropyGrad")
def _binary_grad(
    x: Tensor, y: Tensor, dout: Tensor, weight: Tensor | None, gradient: Tensor, *, reduction: str
) -> None:
    apply(_binary_slope, x, y, gradient, share_of_each(x, reduction), dout=dout, weight=weight)
