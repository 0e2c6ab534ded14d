# Generated from the registry by `make generate`; edit the declarations instead.
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

_In: TypeAlias = Any  # an array, a number or a list, or a PyTorch or symbolic tensor
_Out: TypeAlias = NDArray[Any] | Any  # an array, unless the inputs are of another kind

class _MultiMergeOutputs(NamedTuple):
    output_proposal: _Out
    output_index: _Out

def MultiMerge(input_proposal: _In, *, k_num: int, include_index: bool = ..., largest: bool = ..., out: Any = ...) -> _MultiMergeOutputs:
    """MultiMerge as later releases declare it: with `include_index`, it does SingleMerge's work."""

def Scale(x: _In, scale: _In, bias: _In = ..., *, axis: int = ..., num_axes: int = ..., scale_from_blob: bool = ..., out: Any = ...) -> _Out:
    """Scale as later releases declare it: `x * scale + bias` over `num_axes` axes from `axis`."""

def SoftmaxGradExt(grad: _In, x1: _In, x2: _In, *, axes: int = ..., keep_dims: bool = ..., out: Any = ...) -> _Out:
    """SoftmaxGradExt as later releases declare it: over the one axis `axes`, by default 1."""

def TransposeBatchMatMul(x1: _In, x2: _In, bias: _In = ..., scale: _In = ..., *, perm_x1: int | Sequence[int] = ..., perm_x2: int | Sequence[int] = ..., perm_y: int | Sequence[int] = ..., enable_hf32: bool = ..., batch_split_factor: int = ..., out: Any = ...) -> _Out:
    """TransposeBatchMatMul as later releases declare it: for floats, and with `bias` reserved."""
