"""Softmax, its logarithm, and their gradients."""

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.runtime.language import (
    INFINITY,
    Pointer,
    Sizes,
    Values,
    backwards,
    block_at,
    extent,
    groups_of,
    load,
    load_factor,
    program,
    store,
    sum_along,
)
from gelite.backends.gpu.runtime.launching import expanded, expanded_unless_single
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import launch_along
from gelite.core.rules import Ints
from gelite.ops.softmax import joint_axes

_LOWEST = tl.constexpr(-3.4028234663852886e38)


@triton.jit
def peak_and_total(
    x: Pointer, group: Values, groups: Sizes, TILE: tl.constexpr
) -> tuple[Values, Values]:
    """Each group's maximum, and its sum of `exp(x - maximum)`, in one pass."""
    # A finite start keeps leading blocks of -inf from making NaN.
    peak, total = tl.full(group.shape, _LOWEST, tl.float32), tl.zeros(group.shape, tl.float64)
    for start in range(0, extent(groups, TILE), TILE.block):
        at, live, _along = block_at(start, group, groups, TILE)
        values = load(x + at, live, -INFINITY, "" if TILE.whole else "evict_last")
        higher = tl.maximum(peak, tl.max(values, TILE.axis, keep_dims=True))
        total = total * tl.exp(peak - higher) + sum_along(tl.exp(values - higher), TILE)
        peak = higher
    return peak, total.to(tl.float32)


@triton.jit
def _softmax_kernel(
    groups: Sizes, TILE: tl.constexpr, x: Pointer, y: Pointer, LOG: tl.constexpr
) -> None:
    group = groups_of(program(), TILE)
    peak, total = peak_and_total(x, group, groups, TILE)
    scale = tl.log(total) if LOG else tl.div_rn(1.0, total)
    EVICT: tl.constexpr = "" if TILE.whole else "evict_first"
    for start in range(0, extent(groups, TILE), TILE.block):
        at, live, _along = block_at(backwards(start, groups, TILE), group, groups, TILE)
        shifted = load(x + at, live, -INFINITY, EVICT) - peak
        store(y + at, shifted - scale if LOG else tl.exp(shifted) * scale, live, EVICT)


@launches("SoftmaxV2")
def _softmax(x: Tensor, y: Tensor, *, axes: Ints, half_to_float: bool) -> None:
    launch_along(_softmax_kernel, joint_axes(axes, x.ndim), [x], y, False)


@launches("LogSoftmaxV2")
def _log_softmax(x: Tensor, y: Tensor, *, axes: Ints) -> None:
    launch_along(_softmax_kernel, joint_axes(axes, x.ndim), [x], y, True)


@triton.jit
def _gradient_kernel(
    groups: Sizes,
    TILE: tl.constexpr,
    grad: Pointer,
    output: Pointer,
    factor: Pointer,
    y: Pointer,
    FORM: tl.constexpr,
    SINGLE_FACTOR: tl.constexpr,
) -> None:
    group = groups_of(program(), TILE)
    total = tl.zeros(group.shape, tl.float64)
    for start in range(0, extent(groups, TILE), TILE.block):
        at, live, _along = block_at(start, group, groups, TILE)
        terms = load(grad + at, live)
        total += sum_along(terms if FORM == "log" else terms * load(output + at, live), TILE)
    for start in range(0, extent(groups, TILE), TILE.block):
        at, live, _along = block_at(start, group, groups, TILE)
        g = load(grad + at, live)
        if FORM == "log":
            result = g - tl.exp(load(output + at, live)) * total.to(tl.float32)
        elif FORM == "confusion":
            result = g - total.to(tl.float32)
        else:
            p = load(output + at, live)
            result = g * p - total.to(tl.float32) * p
        store(y + at, result * load_factor(factor, at, live, SINGLE_FACTOR), live)


def _gradient(
    form: str, axes: Ints, grad: Tensor, output: Tensor, y: Tensor, factor: Tensor | None = None
) -> None:
    factor, single = expanded_unless_single(factor, y.shape)
    inputs = [expanded(grad, y.shape), expanded(output, y.shape), factor]
    launch_along(_gradient_kernel, joint_axes(axes, y.ndim), inputs, y, form, single)


@launches("SoftmaxGrad")
def _softmax_grad(softmax: Tensor, grad: Tensor, y: Tensor, *, axes: Ints) -> None:
    _gradient("plain", axes, grad, softmax, y)


@launches("LogSoftmaxGrad")
def _log_softmax_grad(grad: Tensor, x: Tensor, y: Tensor, *, axis: Ints) -> None:
    _gradient("log", axis, grad, x, y)


@launches("ConfusionSoftmaxGrad")
def _confusion_softmax_grad(grad: Tensor, x: Tensor, y: Tensor) -> None:
    _gradient("confusion", (), grad, x, y)


@launches("SoftmaxGradExt")
def _softmax_grad_ext(
    grad: Tensor, x1: Tensor, x2: Tensor, y: Tensor, *, axis: Ints, keep_dims: bool
) -> None:
    _gradient("plain", axis, grad, x1, y, x2)
