"""Kernels of the negative log-likelihood loss."""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.groups import SUM_BLOCK
from gelite.backends.cpu.kernels.rows import fill_row
from gelite.backends.cpu.kernels.shapes.copying import constant
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans, temporary
from gelite.backends.cpu.simd import Pointer, inline
from gelite.core.dtypes import float64
from gelite.core.rules import ceil_div


class _Samples(NamedTuple):
    """`weight_step` is 0 where one weight serves every class."""

    targets: Pointer
    weights: Pointer
    weight_step: int
    rows: int
    classes: int
    ignored: int

    @staticmethod
    def of(x: Operand, targets: Operand, weights: Operand | None, ignored: int) -> "_Samples":
        step = int(weights is not None)
        return _Samples(
            targets, weights or constant(1, x.dtype), step, targets.size, x.shape[-1], ignored
        )


@inline
def _sample(samples: _Samples, row: int) -> tuple[Any, Any, Any]:
    """Whether it counts, its class and its weight. The bounds hold even if another thread has
    changed the target since the check."""
    target = samples.targets[row]
    counts = (target != samples.ignored) & (np.uint64(target) < np.uint64(samples.classes))
    label = target * counts
    return counts, label, np.float64(samples.weights[label * samples.weight_step])


@kernel
def _losses(
    start: int, stop: int, x: Pointer, samples: _Samples, y: Pointer, sums: Pointer
) -> None:
    """An item is a block of rows, which leaves the sums of its losses and of its weights."""
    for block in range(start, stop):
        losses = weights = 0.0
        for row in range(block * SUM_BLOCK, min((block + 1) * SUM_BLOCK, samples.rows)):
            counts, label, weight = _sample(samples, row)
            loss = -weight * x[row * samples.classes + label] if counts else 0.0
            losses, weights = losses + loss, weights + (weight if counts else 0.0)
            if y is not None:
                y[row] = loss
        sums[2 * block], sums[2 * block + 1] = losses, weights


@kernel
def _totals(
    start: int, stop: int, sums: Pointer, blocks: int, y: Pointer, weight: Pointer, averages: int
) -> None:
    losses = weights = 0.0
    for block in range(blocks):
        losses, weights = losses + sums[2 * block], weights + sums[2 * block + 1]
    weight[0] = weights
    if y is not None:
        y[0] = losses / weights if averages else losses


@plans("NLLLoss")
def _loss(
    x: Operand,
    target: Operand,
    weight: Operand | None,
    y: Operand,
    total_weight: Operand,
    *,
    reduction: str,
    ignore_index: int,
) -> Actions:
    samples, blocks = _Samples.of(x, target, weight, ignore_index), ceil_div(target.size, SUM_BLOCK)
    sums = temporary((blocks, 2), float64)
    each, total = (y, None) if reduction == "none" else (None, y)
    yield _losses.over(blocks, cost=8 * SUM_BLOCK)(x, samples, each, sums)
    yield _totals.over(1)(sums, blocks, total, total_weight, int(reduction == "mean"))


@kernel
def _gradients(
    start: int,
    stop: int,
    grad: Pointer,
    grad_step: int,
    samples: _Samples,
    divisor: Pointer,
    dx: Pointer,
) -> None:
    fill_row(dx + start * samples.classes, 0, (stop - start) * samples.classes)
    for row in range(start, stop):
        counts, label, weight = _sample(samples, row)
        slope = -weight * (np.float64(grad[row * grad_step]) / divisor[0])
        dx[row * samples.classes + label] = slope if counts else 0.0


@plans("NLLLossGrad")
def _gradient(
    x: Operand,
    grad: Operand,
    target: Operand,
    weight: Operand,
    total_weight: Operand,
    dx: Operand,
    *,
    reduction: str,
    ignore_index: int,
) -> Actions:
    divisor = total_weight if reduction == "mean" else constant(1, x.dtype)
    yield _gradients.over(target.size, cost=x.shape[-1] + 8)(
        grad, int(grad.size > 1), _Samples.of(x, target, weight, ignore_index), divisor, dx
    )
