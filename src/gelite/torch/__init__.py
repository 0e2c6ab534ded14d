"""Differentiable functions and an optimiser for PyTorch, on gelite's operators.

Names and arguments follow `torch.nn.functional` and `torch.optim`. CPU tensors run on the cpu
backend, and CUDA tensors on the gpu backend.
"""

from gelite.torch.activations import log_softmax, softmax
from gelite.torch.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from gelite.torch.masking import dropout
from gelite.torch.norms import layer_norm, local_response_norm
from gelite.torch.optimizer import AdamW

__all__ = [
    "AdamW",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dropout",
    "layer_norm",
    "local_response_norm",
    "log_softmax",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
    "softmax",
]
