"""The loss operators as PyTorch knows them, each with its backward pass."""

from typing import Any

import torch
from torch import Tensor

from gelite import ops
from gelite.torch.activations import log_softmax
from gelite.torch.library import gradient_of, inputs_only, like_first, registered


def _loss_and_backprop(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return features.new_empty(features.shape[0]), like_first(features)


def _reduced_like_first(x: Tensor, *others: Any) -> Tensor:
    return like_first(x) if others[-1] == "none" else x.new_empty(())


@registered(_loss_and_backprop)
def sparse_cross_entropy(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    loss, backprop = ops.SparseSoftmaxCrossEntropyWithLogits(features, labels)
    return loss, backprop


@gradient_of(sparse_cross_entropy, saving=lambda features, labels, loss, backprop: (backprop,))
def _sparse_backward(grad: Tensor, backprop: Tensor) -> Any:
    return [backprop * grad[:, None]]


@registered(_loss_and_backprop)
def dense_cross_entropy(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    loss, backprop = ops.SoftmaxCrossEntropyWithLogits(features, labels)
    return loss, backprop


@gradient_of(dense_cross_entropy, saving=lambda x, labels, loss, backprop: (x, labels, backprop))
def _dense_backward(grad: Tensor, features: Tensor, labels: Tensor, backprop: Tensor) -> Any:
    # `backprop` is the gradient only where the labels sum to 1, which class weights undo.
    mass = labels.sum(1, keepdim=True)
    return [
        (backprop * mass + labels * (mass - 1)) * grad[:, None],
        lambda: -log_softmax(features) * grad[:, None],
    ]


def _nll_outputs(x: Tensor, target: Tensor, weight: Tensor, reduction: str, ignored: int) -> Any:
    return x.new_empty(target.shape if reduction == "none" else ()), x.new_empty(())


@registered(_nll_outputs)
def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor, reduction: str, ignored: int
) -> tuple[Tensor, Tensor]:
    y, total_weight = ops.NLLLoss(x, target, weight, reduction=reduction, ignore_index=ignored)
    return y, total_weight


@registered(lambda grad, x, *others: like_first(x))
def _nll_loss_grad(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor,
    reduction: str,
    ignored: int,
    total: Tensor,
) -> Tensor:
    return ops.NLLLossGrad(
        x, grad, target, weight, total, reduction=reduction, ignore_index=ignored
    )


@gradient_of(nll_loss, saving=lambda *everything: (*everything[:-2], everything[-1]))
def _nll_backward(*arguments: Any) -> Any:
    return [_nll_loss_grad(*arguments)]


@registered(_reduced_like_first)
def mse_loss(predict: Tensor, label: Tensor, reduction: str) -> Tensor:
    return ops.MseLoss(predict, label, reduction=reduction)


@registered()
def _mse_loss_grad(predict: Tensor, label: Tensor, grad: Tensor, reduction: str) -> Tensor:
    return ops.MseLossGrad(predict, label, grad, reduction=reduction)


@gradient_of(mse_loss, saving=inputs_only)
def _mse_backward(grad: Tensor, predict: Tensor, label: Tensor, reduction: str) -> Any:
    slope = _mse_loss_grad(predict, label, grad, reduction)
    return [slope, slope.neg]


@registered()
def smooth_l1(predict: Tensor, label: Tensor, sigma: float) -> Tensor:
    return ops.SmoothL1Loss(predict, label, sigma=sigma)


@registered()
def _smooth_l1_grad(predict: Tensor, label: Tensor, grad: Tensor, sigma: float) -> Tensor:
    if sigma == 0:  # the plain L1 loss, whose gradient SmoothL1LossGrad refuses
        return (torch.sign(predict - label) * grad).contiguous()
    return ops.SmoothL1LossGrad(predict, label, grad, sigma=sigma)


@gradient_of(smooth_l1, saving=inputs_only)
def _smooth_l1_backward(grad: Tensor, predict: Tensor, label: Tensor, sigma: float) -> Any:
    slope = _smooth_l1_grad(predict, label, grad, sigma)
    return [slope, slope.neg]


@registered(_reduced_like_first)
def binary_cross_entropy(x: Tensor, y: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    return ops.BinaryCrossEntropy(x, y, weight, reduction=reduction)


@registered()
def _binary_cross_entropy_grad(
    x: Tensor, y: Tensor, grad: Tensor, weight: Tensor | None, reduction: str
) -> Tensor:
    return ops.BinaryCrossEntropyGrad(x, y, grad, weight, reduction=reduction)


@gradient_of(binary_cross_entropy, saving=inputs_only)
def _binary_backward(
    grad: Tensor, x: Tensor, y: Tensor, weight: Tensor | None, reduction: str
) -> Any:
    def for_target() -> Tensor:
        scale = grad / x.numel() if reduction == "mean" else grad
        return -torch.logit(x) * (scale if weight is None else scale * weight)

    return [_binary_cross_entropy_grad(x, y, grad, weight, reduction), for_target]


@registered()
def sigmoid_cross_entropy(predict: Tensor, target: Tensor) -> Tensor:
    return ops.SigmoidCrossEntropyWithLogits(predict, target)


@registered()
def _sigmoid_cross_entropy_grad(predict: Tensor, target: Tensor, grad: Tensor) -> Tensor:
    return ops.SigmoidCrossEntropyWithLogitsGrad(predict, target, grad)


@gradient_of(sigmoid_cross_entropy, saving=inputs_only)
def _sigmoid_backward(grad: Tensor, predict: Tensor, target: Tensor) -> Any:
    return [_sigmoid_cross_entropy_grad(predict, target, grad), lambda: -predict * grad]
