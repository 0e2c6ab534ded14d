"""Starting a kernel, on the GPU or in Triton's interpreter."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import torch
import triton

# Triton reads TRITON_INTERPRET as it defines each kernel, so this holds for the whole process.
INTERPRETED: bool = triton.knobs.runtime.interpret
DEVICE = "cpu" if INTERPRETED else "cuda"

_interpreter_lock = threading.Lock()


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, int, int]
    warps: int
    arguments: tuple[Any, ...]

    def start(self, arguments: Sequence[Any]) -> Any:
        """Run the kernel, and return what Triton compiled for these arguments, if anything."""
        run = self.kernel[self.grid]
        if not INTERPRETED:
            return run(*arguments, num_warps=self.warps, enable_fp_fusion=True)
        # The interpreter keeps its state in globals, and computes with NumPy, which warns of NaN.
        with _interpreter_lock, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            run(*arguments)
        return None


_deferred: ContextVar[list[Launch] | None] = ContextVar("deferred", default=None)


@contextmanager
def deferring() -> Iterator[list[Launch]]:
    """A context in which launches are listed and not started."""
    launches: list[Launch] = []
    token = _deferred.set(launches)
    try:
        yield launches
    finally:
        _deferred.reset(token)


def launch(kernel: Any, grid: tuple[int, int, int], warps: int, *arguments: Any) -> None:
    if 0 in grid:
        return
    wanted, deferred = Launch(kernel, grid, warps, arguments), _deferred.get()
    if deferred is None:
        wanted.start(arguments)
    else:
        deferred.append(wanted)


def temporary(like: torch.Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """An uninitialised tensor on the device of `like`."""
    return like.new_empty(shape, dtype=dtype)


def temporary_pair(
    like: torch.Tensor, *shape: int, dtype: torch.dtype = torch.float32
) -> tuple[torch.Tensor, torch.Tensor]:
    return temporary(like, *shape, dtype=dtype), temporary(like, *shape, dtype=dtype)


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
