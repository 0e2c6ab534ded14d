"""Softmax cross-entropy, with its gradient from the same pass."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.kernels.softmax import peak_and_total
from gelite.backends.gpu.kernels.sums import add_up
from gelite.backends.gpu.runtime.language import (
    INFINITY,
    Number,
    Pointer,
    Sizes,
    block_at,
    extent,
    groups_of,
    load,
    program,
    store,
    sum_along,
)
from gelite.backends.gpu.runtime.launching import expanded, temporary
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import Groups, holding
from gelite.ops.loss.cross_entropy import MEAN_MODES, SPARSE_MODES


@triton.jit
def _cross_entropy_kernel(
    groups: Sizes,
    TILE: tl.constexpr,
    features: Pointer,
    labels: Pointer,
    loss: Pointer,
    backprop: Pointer,
    factor: Number,
    SPARSE: tl.constexpr,
) -> None:
    group = groups_of(program(), TILE)
    exists = group < groups.total
    peak, total = peak_and_total(features, group, groups, TILE)
    scale, log_total = tl.div_rn(1.0, total), tl.log(total)
    if SPARSE:
        label = tl.load(labels + group, exists, 0).to(tl.int64)
        valid = exists & (label >= 0) & (label < groups.length)
        losses = log_total - (load(features + group * groups.length + label, valid) - peak)
    else:
        losses = tl.zeros(group.shape, tl.float64)
    for start in range(0, extent(groups, TILE), TILE.block):
        at, live, along = block_at(start, group, groups, TILE)
        shifted = load(features + at, live, -INFINITY) - peak
        if SPARSE:
            wanted = (along == label).to(tl.float32)
        else:
            wanted = load(labels + at, live)
            losses += sum_along(tl.where(live, wanted * (log_total - shifted), 0.0), TILE)
        if backprop is not None:
            store(backprop + at, (tl.exp(shifted) * scale - wanted) * factor, live)
    if loss is not None:
        store(loss + group, losses, exists)


def _launch(features: Tensor, axis: int, *arguments: Any, sparse: bool) -> None:
    groups = Groups.along(features.shape, axis, axis + 1)
    tiling = holding(groups, crowded=groups.ragged)
    tiling.launch(_cross_entropy_kernel, features, *arguments, sparse)


@launches("SoftmaxCrossEntropyWithLogits")
def _dense(features: Tensor, labels: Tensor, loss: Tensor, backprop: Tensor) -> None:
    features, labels = expanded(features, backprop.shape), expanded(labels, backprop.shape)
    _launch(features, 1, labels, loss, backprop, 1.0, sparse=False)


@launches("SparseSoftmaxCrossEntropyWithLogits")
def _sparse(features: Tensor, labels: Tensor, loss: Tensor, backprop: Tensor) -> None:
    _launch(features, features.ndim - 1, labels, loss, backprop, 1.0, sparse=True)


@launches("SparseSoftmaxCrossEntropyWithLogitsCCE")
def _cce(
    features: Tensor,
    labels: Tensor,
    out: Tensor,
    non: Tensor,
    *,
    cross_entropy_is_grad: bool,
    cross_entropy_mode: int,
    softmax_cross_entropy_lossscale_div_batch: float,
) -> None:
    sparse, factor = cross_entropy_mode in SPARSE_MODES, softmax_cross_entropy_lossscale_div_batch
    non.zero_()
    if cross_entropy_is_grad:
        _launch(features, 1, labels, None, out, factor, sparse=sparse)
    elif cross_entropy_mode in MEAN_MODES:
        losses = temporary(out, len(features))
        _launch(features, 1, labels, losses, None, factor, sparse=sparse)
        add_up(losses, out, len(features))
    else:
        _launch(features, 1, labels, out, None, factor, sparse=sparse)
