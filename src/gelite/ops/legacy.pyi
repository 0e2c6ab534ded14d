# Generated from the registry by `make generate`; edit the declarations instead.
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

_In: TypeAlias = Any  # an array, a number or a list, or a PyTorch or symbolic tensor
_Out: TypeAlias = NDArray[Any] | Any  # an array, unless the inputs are of another kind

def FusedBatchNormV2(x: _In, scale: _In, b: _In, mean: _In = ..., variance: _In = ..., *, momentum: float = ..., epsilon: float = ..., mode: int = ..., use_global_stats: bool = ..., alpha: float = ..., beta: float = ..., out: Any = ...) -> _Out:
    """`alpha * (scale * (x - mu) / sqrt(v + epsilon) + b)`, with channels on axis 1."""
