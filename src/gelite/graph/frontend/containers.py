"""Sequences and optionals. GE's edges carry only tensors, so the import resolves them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gelite.core.dtypes import DType, int64
from gelite.core.errors import UnsupportedError
from gelite.core.tracing import Traced, constant, op
from gelite.graph.frontend.tracer import GraphTracer, graph_tracer


@dataclass(frozen=True)
class Listed:
    """A sequence whose length is known before the run: the first `length` tensors of `store`.

    Exporters append one tensor at a time, so the sequences along the way share a store.
    """

    store: list[Traced]
    length: int
    dtype: DType
    packings: dict[GraphTracer, "Packed"] = field(default_factory=dict)

    @staticmethod
    def of(items: Sequence[Traced], dtype: DType) -> "Listed":
        return Listed(list(items), len(items), dtype)

    @property
    def items(self) -> list[Traced]:
        return self.store[: self.length]

    def inserted(self, place: int, item: Traced) -> "Listed":
        store = self.store if place == len(self.store) else self.items
        store.insert(place, item)
        return Listed(store, self.length + 1, item.dtype)


@dataclass(frozen=True)
class Packed:
    """Any other sequence; see `onnx_sequences` and `tensor_lists` in `gelite.ops.shapes`."""

    data: Traced
    shapes: Traced


@dataclass(frozen=True)
class Maybe:
    """An optional. Whether it has a value is known before the run."""

    value: Any


def packed(sequence: Listed | Packed) -> Packed:
    if isinstance(sequence, Packed):
        return sequence
    if (tracer := graph_tracer()) not in sequence.packings:
        parts: Sequence[Traced]
        parts = constant(np.empty(0, sequence.dtype)), constant(np.empty((0, 0), int64))
        for item in sequence.items:
            parts = op.outputs("internal.OnnxSequenceEdit", *parts, None, item)
        sequence.packings[tracer] = Packed(*parts)
    return sequence.packings[tracer]


def tensors_in(value: Any) -> Sequence[Traced]:
    match value:
        case Traced():
            return (value,)
        case Listed():
            return value.items
        case Packed(data, shapes):
            return data, shapes
        case Maybe(inner):
            return tensors_in(inner)
    return ()


def as_edges(values: list[Any]) -> list[Traced]:
    """The tensors by which these values enter or leave a subgraph."""
    return [x for value in values for x in tensors_in(_portable(value))]


def from_edges(edges: list[Traced], like: list[Any]) -> list[Any]:
    """Undo `as_edges`."""
    rest = iter(edges)
    return [next(rest) if isinstance(x, Traced) else Packed(next(rest), next(rest)) for x in like]


def _portable(value: Any) -> Traced | Packed:
    if isinstance(value, Listed | Packed):
        return packed(value)
    if not isinstance(value, Traced):
        raise UnsupportedError("gelite passes no optionals into or out of subgraphs")
    return value
