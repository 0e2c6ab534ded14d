"""Nodes whose operator a plugin defines."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gelite.core.declaration.attributes import Kind
from gelite.core.declaration.operator import Grade, Operator
from gelite.core.declaration.registry import generations
from gelite.core.dtypes import DType, as_dtype
from gelite.core.errors import ArgumentTypeError, UnsupportedError
from gelite.core.tracing import Traced
from gelite.graph.frontend.tracer import graph_tracer
from gelite.graph.model.binding import MissingOperator
from gelite.graph.model.ir import STRUCTURAL_TYPES
from gelite.graph.model.nesting import FORMS


def plugin_for(domain: str, type: str) -> Operator | None:
    """The plugin's operator for a node. GE's will not do: nothing says that it means the same."""
    found = (each for name in (_qualified(domain, type), type) for each in generations(name))
    return next((each for each in found if each.grade is Grade.CUSTOM), None)


def missing_operator(where: str = "") -> MissingOperator:
    return MissingOperator(
        f"gelite has no such operator{where}; a plugin can define it (see --plugin)"
    )


def plugin_name(domain: str, type: str) -> str:
    """What a plugin should call a node's operator: with its domain, if gelite has the bare name."""
    built_in = any(each.grade is not Grade.CUSTOM for each in generations(type))
    return _qualified(domain, type) if built_in or type in {*FORMS, *STRUCTURAL_TYPES} else type


def _qualified(domain: str, type: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", f"{domain}_{type}")


def lower_by_position(
    operator: Operator,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any],
    dtype_of: Callable[[int], DType] = as_dtype,
) -> list[Traced]:
    """Inputs go by position, and a dynamic port takes those that the others leave."""
    schema = operator.schema
    if not all(x is None or isinstance(x, Traced) for x in inputs):
        raise UnsupportedError("it takes only tensors")
    given, rest = [], list(inputs)
    for position, port in enumerate(schema.inputs):
        width = max(len(rest) - len(schema.inputs[position + 1 :]), 0) if port.dynamic else 1
        taken, rest = rest[:width], rest[width:]
        given.append([x for x in taken if x] if port.dynamic else next(iter(taken), None))
    if rest:
        raise ArgumentTypeError(f"there are {len(schema.inputs)} inputs, got {len(inputs)}")
    typed = {
        name: _as_kind(value, schema.attrs[name].kind, dtype_of) if name in schema.attrs else value
        for name, value in attrs.items()
    }
    return list(graph_tracer().call(operator, given, typed))


def _as_kind(value: Any, kind: Kind, dtype_of: Callable[[int], DType]) -> Any:
    """A file may write a truth value or a type as a number."""
    if kind.item and isinstance(value, tuple):
        return tuple(_as_kind(item, kind.item, dtype_of) for item in value)
    if kind is Kind.BOOL and isinstance(value, int) and value in (0, 1):
        return bool(value)
    return dtype_of(value) if kind is Kind.TYPE and isinstance(value, int) else value
