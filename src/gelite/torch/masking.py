"""Dropout, which keeps one bit for each element until the backward pass."""

from typing import Any

import torch
from torch import Tensor

from gelite import ops
from gelite.core.errors import ArgumentError
from gelite.torch.library import gradient_of, registered


def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """StatelessDropOutGenMask, then DropOutDoMask, which is also the backward pass.

    The seed comes from PyTorch's CPU generator, so `torch.manual_seed` fixes the mask.
    """
    if not 0 <= p <= 1:
        raise ArgumentError(f"dropout: p must lie in [0, 1], got {p}")
    if not training or p == 0:
        return input
    seed = torch.randint(2**62, (), device="cpu")
    return _apply_mask(input, _draw_mask(input.detach(), 1 - p, seed), 1 - p)


def _mask_for(x: Tensor, *others: Any) -> Tensor:
    return x.new_empty((x.numel() + 127) // 128 * 16, dtype=torch.uint8)


@registered(_mask_for)
def _draw_mask(x: Tensor, keep_prob: float, seed: Tensor) -> Tensor:
    # DropOutDoMask rounds the probability to the dtype of x, and the mask must agree with it.
    rounded = torch.tensor(keep_prob, dtype=x.dtype, device="cpu")
    return ops.StatelessDropOutGenMask([x.numel()], rounded, seed, 0, out=_mask_for(x))


@registered()
def _apply_mask(x: Tensor, mask: Tensor, keep_prob: float) -> Tensor:
    return ops.DropOutDoMask(x, mask, torch.tensor(keep_prob, dtype=x.dtype, device="cpu"))


@gradient_of(_apply_mask, saving=lambda x, mask, keep_prob, y: (mask, keep_prob))
def _apply_mask_backward(grad: Tensor, mask: Tensor, keep_prob: float) -> Any:
    return [_apply_mask(grad, mask, keep_prob)]
