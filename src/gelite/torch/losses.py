"""The losses. Targets get gradients too, as in PyTorch; weights do not."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.torch import loss_operators as operators
from gelite.torch.library import widened


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Cross-entropy of logits, whose classes are axis 1, against class numbers or probabilities.

    The first runs SparseSoftmaxCrossEntropyWithLogits, and the second the dense operator.
    """
    _check("cross_entropy", reduction, weight)
    if soft := target.is_floating_point():
        input, target, weight = _promoted(input, target, weight)
    logits, samples = _as_rows("cross_entropy", input, target, weight, soft=soft)
    if soft:
        labels = target.movedim(min(target.ndim - 1, 1), -1).reshape(logits.shape)
        losses = operators.dense_cross_entropy(
            logits, labels if weight is None else labels * weight
        )
        return _reduced(losses[0].view(samples), reduction)
    counts = target.flatten() != ignore_index
    labels = torch.where(counts, target.flatten(), 0)
    losses = widened(operators.sparse_cross_entropy(logits, labels)[0])
    weights = counts if weight is None else torch.where(counts, widened(weight)[labels], 0)
    losses = torch.where(counts, losses * weights, 0).view(samples)
    total = losses.sum() / weights.sum() if reduction == "mean" else _reduced(losses, reduction)
    return total.to(input.dtype)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """NLLLoss of log-probabilities, whose classes are axis 1; the backward pass is NLLLossGrad."""
    _check("nll_loss", reduction, weight)
    input, weight = _promoted(input, weight)
    rows, samples = _as_rows("nll_loss", input, target, weight, soft=False)
    if reduction == "mean":  # the gradient divides by the total weight, which 16 bits cannot hold
        rows = widened(rows)
    weight = rows.new_ones(rows.shape[1]) if weight is None else weight.to(rows.dtype)
    loss = operators.nll_loss(rows, target.flatten(), weight, reduction, ignore_index)[0]
    return loss.view(samples) if reduction == "none" else loss.to(input.dtype)


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """MseLoss; the backward pass is MseLossGrad."""
    _check("mse_loss", reduction)
    return operators.mse_loss(*torch.broadcast_tensors(*_promoted(input, target)), reduction)


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """SmoothL1Loss; the backward pass is SmoothL1LossGrad."""
    _check("smooth_l1_loss", reduction)
    losses = operators.smooth_l1(*torch.broadcast_tensors(*_promoted(input, target)), beta)
    return _reduced(losses, reduction)


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """BinaryCrossEntropy of probabilities; the backward pass is BinaryCrossEntropyGrad."""
    _check("binary_cross_entropy", reduction, weight)
    weight = None if weight is None else weight.expand_as(input)
    return operators.binary_cross_entropy(*_promoted(input, target, weight), reduction)


def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """SigmoidCrossEntropyWithLogits; the backward pass is its gradient operator."""
    _check("binary_cross_entropy_with_logits", reduction, weight)
    losses = operators.sigmoid_cross_entropy(*_promoted(input, target))
    return _reduced(losses if weight is None else losses * weight.expand_as(input), reduction)


def _check(name: str, reduction: str, weight: Tensor | None = None) -> None:
    if reduction not in ("none", "mean", "sum"):
        raise ArgumentError(f"{name}: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    if weight is not None and weight.requires_grad and torch.is_grad_enabled():
        raise UnsupportedError(f"{name}: weight gets no gradient, so it must not require one")


def _promoted(*tensors: Tensor | None) -> list[Any]:
    """In the dtype that holds them all, as for 16-bit predictions and float32 targets."""
    dtype = reduce(torch.promote_types, [x.dtype for x in tensors if x is not None])
    return [None if x is None else x.to(dtype) for x in tensors]


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _as_rows(
    name: str, input: Tensor, target: Tensor, weight: Tensor | None, *, soft: bool
) -> tuple[Tensor, torch.Size]:
    """`input` with a row for each sample, and the shape of the samples."""
    if input.ndim == 0:
        raise ArgumentError(f"{name}: input must have an axis of classes, got a scalar")
    moved = input.movedim(min(input.ndim - 1, 1), -1)
    samples = moved.shape[:-1]
    wanted = {
        "target": (target, input.shape if soft else samples),
        "weight": (weight, moved.shape[-1:]),
    }
    for argument, (given, shape) in wanted.items():
        if given is not None and given.shape != shape:
            raise ArgumentError(
                f"{name}: {argument} must have shape {tuple(shape)}, got {tuple(given.shape)}"
            )
    return moved.unsqueeze(0).flatten(0, -2), samples
