"""ONNX's sequences and optionals. GE's edges carry only tensors, so the import resolves them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gelite.core.dtypes import DType, int64
from gelite.core.errors import UnsupportedError
from gelite.formats.onnx.emitter import Tensor, constant, ge


@dataclass(frozen=True)
class Listed:
    """A sequence whose length is known before the run."""

    items: tuple[Tensor, ...]
    dtype: DType


@dataclass(frozen=True)
class Packed:
    """Any other sequence; see `gelite.ops.shapes.onnx_sequences`."""

    data: Tensor
    shapes: Tensor


@dataclass(frozen=True)
class Maybe:
    """An optional. Whether it has a value is known before the run."""

    value: Any


def packed(sequence: Listed | Packed) -> Packed:
    if isinstance(sequence, Packed):
        return sequence
    result = Packed(constant(np.empty(0, sequence.dtype)), constant(np.empty((0, 0), int64)))
    for item in sequence.items:
        result = Packed(
            *ge.outputs("internal.OnnxSequenceEdit", result.data, result.shapes, None, item)
        )
    return result


def tensors_in(value: Any) -> tuple[Tensor, ...]:
    match value:
        case Tensor():
            return (value,)
        case Listed(items):
            return items
        case Packed(data, shapes):
            return data, shapes
        case Maybe(inner):
            return tensors_in(inner)
    return ()


def as_edges(values: list[Any]) -> list[Tensor]:
    """The tensors by which these values enter or leave a subgraph."""
    return [x for value in values for x in tensors_in(_portable(value))]


def from_edges(edges: list[Tensor], like: list[Any]) -> list[Any]:
    """Undo `as_edges`."""
    rest = iter(edges)
    return [next(rest) if isinstance(x, Tensor) else Packed(next(rest), next(rest)) for x in like]


def _portable(value: Any) -> Tensor | Packed:
    if isinstance(value, Listed | Packed):
        return packed(value)
    if not isinstance(value, Tensor):
        raise UnsupportedError("gelite passes no optionals into or out of subgraphs")
    return value
