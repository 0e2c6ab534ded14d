"""An operator's page, as `help()` and `gelite ops` show it."""

import textwrap

import numpy as np

from gelite.core.declaration.attributes import Attr
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.schema import Input, Port
from gelite.core.dtypes import ALL, listed


def summary(operator: Operator) -> str:
    """The first paragraph of the page, on one line."""
    return " ".join(operator.doc.partition("\n\n")[0].split())


def signature_line(operator: Operator) -> str:
    """`Name(x, bias?, rest*; axis=1) -> y`."""
    schema = operator.schema
    inputs = ", ".join(map(_marked, schema.inputs))
    attrs = ", ".join(
        attr.name if attr.required else f"{attr.name}={default_text(attr)}"
        for attr in schema.attrs.values()
    )
    outputs = ", ".join(map(_marked, schema.outputs))
    return f"{operator.label}({inputs}{'; ' if attrs else ''}{attrs}) -> {outputs}"


def page(operator: Operator) -> str:
    schema = operator.schema
    sections = {
        "Inputs": [f"{port.name}: {port_text(port)}" for port in schema.inputs],
        "Attributes": [f"{attr.name}: {attr_text(attr)}" for attr in schema.attrs.values()],
        "Outputs": [f"{port.name}: {port_text(port)}" for port in schema.returned],
        "Our choice": list(operator.choices),
    }
    parts = [operator.doc]
    for title, lines in sections.items():
        if lines:
            wrapped = (
                textwrap.fill(line, 96, initial_indent="    ", subsequent_indent="        ")
                for line in lines
            )
            parts.append("\n".join([f"{title}:", *wrapped]))
    return "\n\n".join([*parts, f"Behaviour: {operator.grade}."])


def port_text(port: Port) -> str:
    if port.like and port.like != port.name:
        notes = [f"dtype of {port.like}" + (f", or {listed(port.also)}" if port.also else "")]
    else:
        notes = ["any dtype" if set(port.dtypes) >= set(ALL) else listed(port.dtypes)]
    if port.dynamic:
        notes.append("any number of tensors")
    if isinstance(port, Input):
        notes += ["optional"] * port.optional + ["updated in place"] * port.mutable
    return "; ".join(notes)


def attr_text(attr: Attr) -> str:
    notes = [attr.kind.value, "required" if attr.required else f"default {default_text(attr)}"]
    if attr.check:
        notes.append(f"must {attr.check.text}")
    if attr.from_context:
        notes.append("a graph takes it from its context")
    return "; ".join(notes)


def default_text(attr: Attr) -> str:
    if isinstance(attr.default, np.dtype):
        return repr(attr.default.name)
    return repr(list(attr.default) if isinstance(attr.default, tuple) else attr.default)


def _marked(port: Port) -> str:
    optional = isinstance(port, Input) and port.optional
    return port.name + ("*" if port.dynamic else "?" if optional else "")
