"""Starting a kernel, on the GPU or in Triton's interpreter."""

import threading
import warnings
from typing import Any

import numpy as np
import torch
import triton

# Triton reads TRITON_INTERPRET as it defines each kernel, so this holds for the whole process.
INTERPRETED: bool = triton.knobs.runtime.interpret
DEVICE = "cpu" if INTERPRETED else "cuda"

_interpreter_lock = threading.Lock()


def launch(kernel: Any, grid: tuple[int, ...], warps: int, *arguments: Any) -> None:
    if 0 in grid:
        return
    if not INTERPRETED:
        kernel[grid](*arguments, num_warps=warps, enable_fp_fusion=True)
        return
    # The interpreter keeps its state in globals, and computes with NumPy, which warns of NaN.
    with _interpreter_lock, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        kernel[grid](*arguments)


def temporary(like: torch.Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """An uninitialised tensor on the device of `like`."""
    return like.new_empty(shape, dtype=dtype)


def expanded(tensor: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """`tensor` broadcast to `shape`, copied if need be."""
    return tensor if tensor.shape == shape else tensor.expand(shape).contiguous()


def expanded_unless_single(
    tensor: torch.Tensor | None, shape: tuple[int, ...]
) -> tuple[torch.Tensor | None, bool]:
    """The first and last arguments of `language.load_factor`."""
    if tensor is None or tensor.numel() == 1:
        return tensor, True
    return expanded(tensor, shape), False
