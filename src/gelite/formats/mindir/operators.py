"""Lowers one of MindIR's nodes that compute something."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from gelite.core.errors import Error, FormatError, UnsupportedError
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.core.tracing import Traced, constant
from gelite.formats.mindir import cells
from gelite.formats.mindir.cells import Cell
from gelite.formats.mindir.ge_types import ge_types_of
from gelite.formats.mindir.lowering import IN_PLACE, LOWERINGS
from gelite.graph.frontend.lowerings import apply_lowering
from gelite.graph.frontend.plugins import (
    lower_by_position,
    missing_operator,
    plugin_for,
    plugin_name,
)
from gelite.graph.frontend.sizes import reshaped
from gelite.graph.frontend.translation import SourceNode, Translation

FORMAT = "mindir"
_NUMBER = (0,)  # the shape that is stated for one


def add_operator(
    translation: Translation,
    label: str,
    kind: str,
    inputs: list[Any],
    attrs: Mapping[str, Any],
    stated: Sequence[TensorSpec | None],
) -> Any:
    """The value of a node, whose inputs and result have cells for their tensors."""
    results: list[Any] = []

    def lower() -> list[Traced]:
        result = _as_stated(_lowered(kind, cells.current(tuple(inputs)), attrs), stated)
        if kind in IN_PLACE:
            _target(inputs).write(result)  # which refuses this node, if it cannot
        results.append(result)
        return [x for x in cells.leaves(result) if isinstance(x, Traced)]

    def for_plugin() -> tuple[str, dict[str, Any]]:
        return plugin_name(FORMAT, kind), _own_attributes(attrs)

    read = [x.tensor for x in cells.leaves(tuple(inputs)) if isinstance(x, Cell)]
    tensors = translation.node(
        SourceNode(label, kind, read, None, ge_types_of(kind), for_plugin), lower
    )
    if not results:  # it was refused
        return tuple(Cell(tensors[0]) for _ in stated) if len(stated) > 1 else Cell(tensors[0])
    rest = iter(tensors)
    result = cells.mapped(lambda x: Cell(next(rest)) if isinstance(x, Traced) else x, results[0])
    if kind in IN_PLACE:
        _target(inputs).write(tensors[0])
        return inputs[0]
    if kind.endswith("View"):
        for cell in (x for x in cells.leaves((inputs[0], result)) if isinstance(x, Cell)):
            _fix(cell, "a tensor that shares its memory with a view")
    return result


def _target(inputs: Sequence[Any]) -> Cell:
    if not (inputs and isinstance(inputs[0], Cell)):
        raise FormatError("its first input must be a tensor")
    return inputs[0]


def _fix(cell: Cell | None, reason: str) -> None:
    while cell:
        cell.fixed, cell = reason, cell.loaded


@cache
def _parameters_of(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _lowered(kind: str, inputs: tuple[Any, ...], attrs: Mapping[str, Any]) -> Any:
    if function := LOWERINGS.get(IN_PLACE.get(kind, kind)):
        wanted = {
            key: attrs[key] for key in _parameters_of(function)[len(inputs) :] if key in attrs
        }
        for value in (*cells.leaves(inputs), *wanted.values()):
            if isinstance(value, Error):
                raise value
        result = apply_lowering(function, inputs, wanted)
        return tuple(result) if isinstance(result, list) else result
    if plugin := plugin_for(FORMAT, kind):
        given = [constant(x) if isinstance(x, int | float) else x for x in inputs]
        results = lower_by_position(plugin, given, _own_attributes(attrs))
        return results[0] if len(results) == 1 else tuple(results)
    raise missing_operator()


def _own_attributes(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a plugin gets."""
    notes = ("input_names", "output_names", "shape", "side_effect_mem", "primitive_target")
    return {key: x for key, x in attrs.items() if key not in notes and not isinstance(x, Error)}


def _as_stated(result: Any, stated: Sequence[TensorSpec | None]) -> Any:
    if type(result) is tuple:
        pairs = zip(result, [*stated, *[None] * len(result)], strict=False)
        return tuple(
            x.astype(spec.dtype) if spec and isinstance(x, Traced) else x for x, spec in pairs
        )
    if not (isinstance(result, Traced) and len(stated) == 1 and (spec := stated[0])):
        return result
    own, shape = result.spec, spec.shape
    if UNKNOWN_RANK not in (own.shape, shape) and not shapes_agree(own.shape, shape):
        if own.size == spec.size == 1:  # the releases differ in the rank of a single value
            result = reshaped(result, shape)
        elif (own.shape, shape) != ((), _NUMBER):
            raise UnsupportedError(f"its shape comes out as {own.shape}, but the file says {shape}")
    return result.astype(spec.dtype)
