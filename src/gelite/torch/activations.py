"""Softmax and its logarithm."""

from typing import Any

from torch import Tensor

from gelite import ops
from gelite.torch.library import gradient_of, registered


def softmax(input: Tensor, dim: int = -1) -> Tensor:
    """Softmax along `dim`; the backward pass is SoftmaxGrad."""
    return _softmax(input, dim)


def log_softmax(input: Tensor, dim: int = -1) -> Tensor:
    """LogSoftmax along `dim`; the backward pass is LogSoftmaxGrad."""
    return _log_softmax(input, dim)


@registered()
def _softmax(x: Tensor, dim: int) -> Tensor:
    return ops.Softmax(x, axis=dim)


@registered()
def _softmax_grad(grad: Tensor, y: Tensor, dim: int) -> Tensor:
    return ops.SoftmaxGrad(y, grad, axes=dim)


@gradient_of(_softmax, saving=lambda x, dim, y: (y, dim))
def _softmax_backward(grad: Tensor, y: Tensor, dim: int) -> Any:
    return [_softmax_grad(grad, y, dim)]


@registered()
def _log_softmax(x: Tensor, dim: int) -> Tensor:
    return ops.LogSoftmax(x, axis=dim)


@registered()
def _log_softmax_grad(grad: Tensor, y: Tensor, dim: int) -> Tensor:
    return ops.LogSoftmaxGrad(grad, y, axis=dim)


@gradient_of(_log_softmax, saving=lambda x, dim, y: (y, dim))
def _log_softmax_backward(grad: Tensor, y: Tensor, dim: int) -> Any:
    return [_log_softmax_grad(grad, y, dim)]
