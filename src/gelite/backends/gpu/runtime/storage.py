"""PyTorch tensors on the device as inputs and destinations. Arrays are copied there and back."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from gelite.backends.gpu.runtime.launching import DEVICE, INTERPRETED
from gelite.backends.torch_views import array_view, dtype_of
from gelite.core.data.storage import Storage, require_fit
from gelite.core.dtypes import DType
from gelite.core.errors import ArgumentTypeError, OutOfMemoryError, UnsupportedError
from gelite.core.plan import Tensors, require_separate_elements
from gelite.core.tensor_spec import Shape, TensorSpec


@dataclass
class _Described:
    """A tensor, with the shape and the dtype by which core knows it."""

    tensor: torch.Tensor
    shape: Shape
    dtype: DType


class DeviceStorage(Storage):
    def accept(self, name: str, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return super().accept(name, value)
        if not _has_own_memory(value):
            raise ArgumentTypeError(f"{name} must be a plain tensor, got a batched or wrapped one")
        return _Described(value, tuple(value.shape), dtype_of(name, value))

    def operands(self, accepted: Tensors) -> Tensors:
        return tuple(x.tensor if isinstance(x, _Described) else x for x in accepted)

    def destination(self, name: str, value: Any, spec: TensorSpec) -> Any:
        if not isinstance(value, torch.Tensor):
            return super().destination(name, value, spec)
        described = self.accept(name, value)
        require_fit(name, described.shape, described.dtype, spec)
        if not value.is_contiguous():
            require_separate_elements(name, value.shape, value.stride(), itemsize=1)
        return value

    def overlap(self, first: Any, second: Any) -> bool:
        """For tensors, exact if both are contiguous. Others reach kernels only as copies."""
        if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
            return super().overlap(first, second)
        (start, end), (other_start, other_end) = _addresses(first), _addresses(second)
        return max(start, other_start) < min(end, other_end)

    def is_fillable(self, target: Any, read: Tensors) -> bool:
        if not (isinstance(target, torch.Tensor) and target.is_contiguous()):
            return False
        return not any(x is not None and self.overlap(target, x) for x in read)

    def copy(self, results: Tensors, targets: Tensors, read: Tensors) -> None:
        for result, target in zip(results, targets, strict=True):
            if isinstance(target, torch.Tensor):
                target.copy_(result)
            else:
                np.copyto(target, array_view("y", result.cpu()))


TENSORS = DeviceStorage()


def are_apart(targets: list[Any], inputs: Tensors) -> bool:
    """Whether `targets` are contiguous CUDA tensors, and no two such inputs share any memory."""
    if not all(isinstance(x, torch.Tensor) and x.is_cuda and x.is_contiguous() for x in targets):
        return False
    spans = sorted([_addresses(x) for x in inputs if isinstance(x, torch.Tensor)])
    return all(end <= start for (_, end), (start, _) in pairwise(spans))


def allocate(shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    """An uninitialised tensor on the current device."""
    try:
        return torch.empty(shape, dtype=dtype, device=DEVICE)
    except RuntimeError as error:
        raise OutOfMemoryError(f"a result of shape {shape} cannot be made: {error}") from None


def placed_on(device: torch.device | None) -> AbstractContextManager[Any]:
    """A context in which `device`, or else the default one, is current."""
    if device and device.type != DEVICE:
        wanted = "CPU tensors" if INTERPRETED else "CUDA tensors (CPU ones with TRITON_INTERPRET=1)"
        raise UnsupportedError(f"the gpu backend takes {wanted}, got tensors on {device}")
    if INTERPRETED:
        return nullcontext()
    if device is None and not torch.cuda.is_available():
        raise UnsupportedError("the gpu backend needs a CUDA device, or else TRITON_INTERPRET=1")
    return torch.cuda.device(device)  # type: ignore[no-any-return]


def _has_own_memory(tensor: torch.Tensor) -> bool:
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return False
    try:
        return bool(tensor.data_ptr() or not tensor.numel())
    except RuntimeError:
        return False


def _addresses(value: Any) -> tuple[int, int]:
    """A range of memory that `value` is sure to occupy."""
    if isinstance(value, np.ndarray):
        start, whole = value.ctypes.data, value.flags.c_contiguous
    else:
        start, whole = value.data_ptr(), value.is_contiguous()
    return start, start + (value.nbytes if whole else value.itemsize)
