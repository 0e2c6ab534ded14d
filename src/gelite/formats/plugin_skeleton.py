"""A plugin for the operators that a graph lacks, with only the arithmetic left to write."""

import keyword
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from gelite.core.declaration.schema import python_name
from gelite.core.errors import ArgumentError
from gelite.formats.atomic import write_text
from gelite.formats.destinations import require_destination
from gelite.graph.custom.missing import Interface, SeenPort
from gelite.graph.summary import tensor_text

_HEAD = '''"""Operators for gelite. Fill in each function, and pass this file with --plugin."""

import numpy as np

import gelite
'''
_OPERATOR = """

@gelite.custom_operator(
    {name!r},
    inputs={inputs!r},
    outputs={outputs!r},
    attrs={{{attrs}}},
)
def {function}({parameters}):
{notes}    raise NotImplementedError("return an array for each of: {returned}")
"""
_TENSORS_SHOWN = 3


def write_plugin_skeleton(path: Path, interfaces: Sequence[Interface]) -> None:
    named = [each for each in interfaces if each.type.isidentifier()]
    if not named:
        raise ArgumentError("gelite has every operator of this graph, so no plugin is needed")
    require_destination(path, "Python code")
    if path.exists():
        raise ArgumentError(f"{path}: the file exists, and may hold work; name a new one")
    write_text(path, _HEAD + "".join(map(_declaration, named)))


def seen_text(port: SeenPort) -> str:
    """`float32[2, 3] or int64[3], optional`."""
    shown = " or ".join(map(tensor_text, port.tensors[:_TENSORS_SHOWN])) or "?"
    more = " and others" if len(port.tensors) > _TENSORS_SHOWN else ""
    return f"{shown}{more}{', optional' if port.optional else ''}"


def _declaration(interface: Interface) -> str:
    attrs = {x: value for x, value in interface.attrs.items() if x.isidentifier() and x != "out"}
    inputs = _declared_ports(interface.inputs, taken={*attrs, "out"})
    outputs = _declared_ports(interface.outputs, taken=set())
    parameters = [python_name(name.rstrip("?*")) for name in inputs]
    notes = [f"{port.name!a}: {seen_text(port)}" for port in interface.inputs]
    notes += [f"-> {port.name!a}: {seen_text(port)}" for port in interface.outputs]
    if behind := interface.nodes[0].pytorch_node:
        notes.insert(0, f"For PyTorch's {behind}")
    function = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", interface.type).lower()
    return _OPERATOR.format(
        name=interface.type,
        inputs=inputs,
        outputs=outputs,
        attrs=", ".join(f"{name!r}: {_literal(value)}" for name, value in attrs.items()),
        function=f"{function}_" if keyword.iskeyword(function) else function,
        parameters=", ".join([*parameters, *["*"] * bool(attrs), *map(python_name, attrs)]),
        notes="".join(f"    # {note}\n" for note in notes),
        returned=", ".join(outputs),
    )


def _declared_ports(ports: Sequence[SeenPort], taken: set[str]) -> list[str]:
    """Files spread a dynamic port out as `x0`, `x1`, and so on."""
    declared: list[str] = []
    for stem, group in groupby(ports, key=lambda port: port.name.rstrip("0123456789")):
        alike = list(group)
        dynamic = [x.name for x in alike] == [f"{stem}{index}" for index in range(len(alike))]
        marked = [(stem, "*")] if dynamic else [(x.name, "?" * x.optional) for x in alike]
        for name, mark in marked:
            unique = name if name.isidentifier() else f"port{len(declared)}"
            while unique in taken:
                unique += "_"
            taken.add(unique)
            declared.append(unique + mark)
    return declared


def _literal(value: Any) -> str:
    """The value as a default, or where it has no literal, its type."""
    if isinstance(value, np.dtype):
        return f"np.dtype({value.name!r})"
    if isinstance(value, tuple | type(None)):
        return f"[{', '.join(map(_literal, value or ()))}]"
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    return repr(value) if isinstance(value, bool | int | float | str) else "np.ndarray"
