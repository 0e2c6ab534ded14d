"""The schema of a custom operator, from the short forms in which a plugin declares it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, get_args, get_origin

import numpy as np

from gelite.core.declaration.attributes import REQUIRED, Attr, Kind
from gelite.core.declaration.schema import Input, Output, Schema
from gelite.core.dtypes import ALL, DTypes, as_dtype
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.graph.run.feeds import accept_names

Ports: TypeAlias = Sequence[str] | Mapping[str, Any]

# The defaults, which only their identity tells from the same names when a plugin declares them.
UNDECLARED_INPUTS: Ports = ("x",)
UNDECLARED_OUTPUTS: Ports = ("y",)

_UNARY = Schema.of("", [Input("x", ALL)], [Output("y", ALL)])
_KINDS = {
    bool: Kind.BOOL,
    int: Kind.INT,
    float: Kind.FLOAT,
    str: Kind.STRING,
    np.dtype: Kind.TYPE,
    np.ndarray: Kind.TENSOR,
}


def declared(
    name: str,
    inputs: Ports,
    outputs: Ports,
    attrs: Mapping[str, Any] | None,
    built_in: Schema | None,
) -> Schema:
    """What is left out is `x`, `y` and no attributes, or else as the built-in operator has it."""
    if not (attrs is None or isinstance(attrs, Mapping)):
        raise ArgumentTypeError(f"attrs must map names to defaults or types, got {attrs!r}")
    default = _unrestricted(built_in) if built_in else _UNARY
    schema = Schema.of(
        name,
        default.inputs
        if inputs is UNDECLARED_INPUTS
        else [_input(*port) for port in _ports("inputs", inputs)],
        default.outputs
        if outputs is UNDECLARED_OUTPUTS
        else [_output(*port) for port in _ports("outputs", outputs)],
        [*default.attrs.values()] if attrs is None else [_attr(*item) for item in attrs.items()],
    )
    parameters = [*(port.name for port in schema.inputs), *schema.attrs]
    for word in (name, *parameters, *(port.name for port in schema.outputs)):
        if not (isinstance(word, str) and word.isidentifier()):
            raise ArgumentError(f"a name must be an identifier, got {word!r}")
    if len({*parameters, "out"}) <= len(parameters):
        raise ArgumentError(
            f"inputs and attributes need distinct names, not 'out'; got {parameters}"
        )
    return schema


def _unrestricted(schema: Schema) -> Schema:
    """An operator is often replaced for the sake of a dtype or an attribute that it refuses."""

    def widened(port: Any) -> Any:
        return replace(port, dtypes=tuple(dict.fromkeys(port.dtypes + ALL)), like=None)

    attrs = [replace(attr, check=None) for attr in schema.attrs.values()]
    inputs, outputs = ([*map(widened, ports)] for ports in (schema.inputs, schema.outputs))
    return Schema.of(schema.name, inputs, outputs, attrs)


def _input(name: str, dtypes: DTypes) -> Input:
    return Input(name.rstrip("?*"), dtypes, optional="?" in name, dynamic="*" in name)


def _output(name: str, dtypes: DTypes) -> Output:
    return Output(name.rstrip("*"), dtypes, dynamic="*" in name)


def _ports(argument: str, ports: Ports) -> list[tuple[str, DTypes]]:
    names = accept_names(argument, ports)
    if not isinstance(ports, Mapping):
        return [(name, ALL) for name in names]
    return [
        (name, tuple(map(as_dtype, given if isinstance(given, list | tuple) else [given])) or ALL)
        for name, given in ports.items()
    ]


def _attr(name: str, given: Any) -> Attr:
    required = isinstance(given, type) or get_origin(given) is not None
    try:
        attr = Attr(name, _kind(given))
    except (StopIteration, ValueError, IndexError):
        raise ArgumentTypeError(f"attribute {name} cannot be declared as {given!r}") from None
    return replace(attr, default=REQUIRED if required else attr.accept(given))


def _kind(given: Any) -> Kind:
    if isinstance(given, list | tuple):
        return Kind(f"List{_kind(given[0] if given else int).value}")
    if get_origin(given) is list:
        return Kind(f"List{_kind(get_args(given)[0]).value}")
    kind = given if isinstance(given, type) else type(given)
    return next(found for base, found in _KINDS.items() if issubclass(kind, base))


def with_values(schema: Schema, by_value: set[str]) -> Schema:
    if unknown := by_value - {port.name for port in schema.inputs}:
        raise ArgumentError(f"by_value must name inputs, got {sorted(unknown)}")
    inputs = (replace(p, by_value=True) if p.name in by_value else p for p in schema.inputs)
    return replace(schema, inputs=tuple(inputs))
