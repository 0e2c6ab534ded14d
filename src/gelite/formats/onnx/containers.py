"""ONNX's sequences and optionals. GE's edges carry only tensors, so the import resolves them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gelite.core.dtypes import DType, int64
from gelite.core.errors import UnsupportedError
from gelite.formats.onnx.emitter import Emitter, Tensor, constant, current_emitter, ge


@dataclass(frozen=True)
class Listed:
    """A sequence whose length is known before the run: the first `length` tensors of `store`.

    Exporters append one tensor at a time, so the sequences along the way share a store.
    """

    store: list[Tensor]
    length: int
    dtype: DType
    packings: dict[Emitter, "Packed"] = field(default_factory=dict)

    @staticmethod
    def of(items: Sequence[Tensor], dtype: DType) -> "Listed":
        return Listed(list(items), len(items), dtype)

    @property
    def items(self) -> list[Tensor]:
        return self.store[: self.length]

    def inserted(self, place: int, item: Tensor) -> "Listed":
        store = self.store if place == len(self.store) else self.items
        store.insert(place, item)
        return Listed(store, self.length + 1, item.dtype)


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
    if (emitter := current_emitter()) not in sequence.packings:
        parts: Sequence[Tensor]
        parts = constant(np.empty(0, sequence.dtype)), constant(np.empty((0, 0), int64))
        for item in sequence.items:
            parts = ge.outputs("internal.OnnxSequenceEdit", *parts, None, item)
        sequence.packings[emitter] = Packed(*parts)
    return sequence.packings[emitter]


def tensors_in(value: Any) -> Sequence[Tensor]:
    match value:
        case Tensor():
            return (value,)
        case Listed():
            return value.items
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
