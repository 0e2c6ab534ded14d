"""MseLoss, NLLLoss and their gradients."""

import numpy as np
import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.kernels.loss.pointwise import apply, share_of_each
from gelite.backends.gpu.kernels.sums import sum_of
from gelite.backends.gpu.runtime.language import (
    Number,
    Pointer,
    Sizes,
    Values,
    block_at,
    groups_of,
    load,
    load_factor,
    program,
    scalar,
    share,
    span,
    store,
)
from gelite.backends.gpu.runtime.launching import expanded, temporary_pair
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import (
    Groups,
    flat_programs,
    holding,
    launch_flat,
    streaming,
)


@triton.jit
def _square(p: Values, t: Values, _unused: Number, NARROW: tl.constexpr) -> Values:
    return (p - t) * (p - t)


@launches("MseLoss")
def _mse(predict: Tensor, label: Tensor, y: Tensor, *, reduction: str) -> None:
    shape = np.broadcast_shapes(predict.shape, label.shape)
    apply(_square, expanded(predict, shape), expanded(label, shape), y, reduction=reduction)


@triton.jit
def _square_slope(p: Values, t: Values, weight: Number, NARROW: tl.constexpr) -> Values:
    return (p - t) * (2.0 * weight)


@launches("MseLossGrad")
def _mse_grad(predict: Tensor, label: Tensor, dout: Tensor, y: Tensor, *, reduction: str) -> None:
    predict, label = expanded(predict, y.shape), expanded(label, y.shape)
    apply(_square_slope, predict, label, y, share_of_each(y, reduction), dout=dout)


@triton.jit
def _class_of(
    target: Pointer, exists: Values, classes: Number, ignore_index: Number
) -> tuple[Values, Values]:
    """Each row's class, and whether the row counts."""
    label = tl.load(target, exists, 0).to(tl.int64)
    return label, exists & (label != ignore_index) & (label >= 0) & (label < classes)


@triton.jit
def _nll_kernel(
    rows: Number,
    BLOCK: tl.constexpr,
    x: Pointer,
    target: Pointer,
    weight: Pointer,
    classes: Number,
    ignore_index: Number,
    y: Pointer,
    loss_sums: Pointer,
    weight_sums: Pointer,
) -> None:
    row, exists = span(rows, BLOCK)
    label, counts = _class_of(target + row, exists, classes, ignore_index)
    weights = tl.where(counts, load_factor(weight, label, counts, False), 0.0)
    losses = tl.where(counts, -weights * load(x + row * classes + label, counts), 0.0)
    if y is not None:
        store(y + row, losses, exists)
    tl.store(loss_sums + program(), tl.sum(losses))
    tl.store(weight_sums + program(), tl.sum(weights))


@triton.jit
def _nll_totals_kernel(
    groups: Sizes,
    TILE: tl.constexpr,
    loss_sums: Pointer,
    weight_sums: Pointer,
    y: Pointer,
    total_weight: Pointer,
    REDUCTION: tl.constexpr,
) -> None:
    only = groups_of(program(), TILE)
    weights = sum_of(weight_sums, only, groups, TILE)
    store(total_weight + only, weights, only == 0)
    if REDUCTION != "none":
        losses = sum_of(loss_sums, only, groups, TILE)
        store(y + only, losses / weights if REDUCTION == "mean" else losses, only == 0)


@launches("NLLLoss")
def _nll(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    y: Tensor,
    total_weight: Tensor,
    *,
    reduction: str,
    ignore_index: int,
) -> None:
    rows, each = target.numel(), y if reduction == "none" else None
    sums = temporary_pair(y, flat_programs(rows))
    launch_flat(_nll_kernel, rows, x, target, weight, x.shape[-1], ignore_index, each, *sums)
    tiling = holding(Groups(1, flat_programs(rows)), crowded=True)
    tiling.launch(_nll_totals_kernel, *sums, y, total_weight, reduction)


@triton.jit
def _nll_grad_kernel(
    groups: Sizes,
    TILE: tl.constexpr,
    y_grad: Pointer,
    target: Pointer,
    weight: Pointer,
    total_weight: Pointer,
    ignore_index: Number,
    x_grad: Pointer,
    REDUCTION: tl.constexpr,
) -> None:
    row = groups_of(program(), TILE)
    label, counts = _class_of(target + row, row < groups.total, groups.length, ignore_index)
    scale = load_factor(y_grad, row, counts, REDUCTION != "none")
    if REDUCTION == "mean":
        scale = tl.div_rn(scale, scalar(total_weight))
    gradient = tl.where(counts, -load(weight + label, counts) * scale, 0.0)
    first, end, step = share(groups, TILE)
    for start in range(first, end, step):
        at, live, along = block_at(start, row, groups, TILE)
        store(x_grad + at, tl.where(along == label, gradient, 0.0), live)


@launches("NLLLossGrad", as_given=["x"])
def _nll_grad(
    x: Tensor,
    y_grad: Tensor,
    target: Tensor,
    weight: Tensor,
    total_weight: Tensor,
    x_grad: Tensor,
    *,
    reduction: str,
    ignore_index: int,
) -> None:
    streaming(Groups(target.numel(), x.shape[-1])).launch(
        _nll_grad_kernel, y_grad, target, weight, total_weight, ignore_index, x_grad, reduction
    )
