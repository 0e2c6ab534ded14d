"""PyTorch tensors and NumPy arrays as views of each other."""

import torch

from gelite.core.dtypes import (
    BASIC,
    Array,
    DType,
    complex32,
    float8_e4m3fn,
    float8_e5m2,
    float8_e8m0,
)
from gelite.core.errors import ArgumentTypeError

_TORCH_DTYPES: dict[DType, torch.dtype] = {
    dtype: getattr(torch, dtype.name)
    for dtype in (*BASIC, float8_e4m3fn, float8_e5m2, float8_e8m0, complex32)
}
_DTYPES = {theirs: ours for ours, theirs in _TORCH_DTYPES.items()}

# PyTorch does not know the types of ml_dtypes, so they cross over as integers of the same width.
_CARRIERS = {
    torch.bfloat16: torch.int16,
    torch.float8_e4m3fn: torch.int8,
    torch.float8_e5m2: torch.int8,
    torch.float8_e8m0fnu: torch.int8,
    torch.complex32: torch.int32,
}


def dtype_of(name: str, tensor: torch.Tensor) -> DType:
    if tensor.dtype not in _DTYPES:
        raise ArgumentTypeError(f"{name} must have a dtype that gelite knows, got {tensor.dtype}")
    return _DTYPES[tensor.dtype]


def torch_dtype(dtype: DType) -> torch.dtype:
    if dtype not in _TORCH_DTYPES:
        raise ArgumentTypeError(f"a PyTorch tensor cannot hold {dtype.name}; pass NumPy arrays")
    return _TORCH_DTYPES[dtype]


def array_view(name: str, tensor: torch.Tensor) -> Array:
    """A CPU tensor as an array over the same memory."""
    dtype, carrier = dtype_of(name, tensor), _CARRIERS.get(tensor.dtype)
    try:
        array: Array = tensor.view(carrier).numpy().view(dtype) if carrier else tensor.numpy()
    except (RuntimeError, TypeError) as error:
        raise ArgumentTypeError(f"{name} cannot be read as an array: {error}") from None
    return array


def tensor_view(array: Array) -> torch.Tensor:
    """A writable array without negative strides as a tensor over the same memory."""
    dtype = torch_dtype(array.dtype)
    if carrier := _CARRIERS.get(dtype):
        return torch.from_numpy(array.view(_DTYPES[carrier])).view(dtype)
    return torch.from_numpy(array)
