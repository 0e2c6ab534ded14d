"""Nodes whose operator a plugin defines."""

from collections.abc import Mapping, Sequence
from typing import Any

from gelite.core.attributes import Kind
from gelite.core.errors import ArgumentTypeError, UnsupportedError
from gelite.core.operator import Grade, Operator
from gelite.core.registry import generations
from gelite.formats.onnx.emitter import Tensor, current_emitter
from gelite.formats.onnx.values import dtype_of


def plugin_for(name: str) -> Operator | None:
    """GE's operator of that name will not do: nothing says that the node means the same."""
    return next((each for each in generations(name) if each.grade is Grade.CUSTOM), None)


def lower_by_plugin(
    operator: Operator, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> list[Tensor]:
    """Inputs go by position, and a dynamic port takes those that the others leave."""
    schema = operator.schema
    if not all(x is None or isinstance(x, Tensor) for x in inputs):
        raise UnsupportedError("a plugin's operator takes only tensors")
    given, rest = [], list(inputs)
    for position, port in enumerate(schema.inputs):
        width = max(len(rest) - len(schema.inputs[position + 1 :]), 0) if port.dynamic else 1
        taken, rest = rest[:width], rest[width:]
        given.append([x for x in taken if x] if port.dynamic else next(iter(taken), None))
    if rest:
        raise ArgumentTypeError(f"there are {len(schema.inputs)} inputs, got {len(inputs)}")
    typed = {
        name: _as_kind(value, schema.attrs[name].kind) if name in schema.attrs else value
        for name, value in attrs.items()
    }
    return list(current_emitter().call(operator, given, typed))


def _as_kind(value: Any, kind: Kind) -> Any:
    """ONNX writes a truth value or a type as a number."""
    if kind.item and isinstance(value, tuple):
        return tuple(_as_kind(item, kind.item) for item in value)
    if kind is Kind.BOOL and isinstance(value, int) and value in (0, 1):
        return bool(value)
    return dtype_of(value) if kind is Kind.TYPE and isinstance(value, int) else value
