"""The operator reference in the manual: an index, and a page for each family."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

import gelite
from gelite.backends.cpu import implementation_of
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.pages import attr_text, port_text, signature_line
from gelite.core.declaration.registry import operators

_NOTICE = "<!-- Generated from the registry by `make generate`; edit the declarations instead. -->"
_INTRODUCTION = """\
# Operators

Each is a function of `gelite.ops`; `gelite ops NAME` and `help()` show the same page. In a
signature, `x?` is optional, `x*` is a list of tensors, and what follows `;` goes by keyword.

Every operator runs on the `reference` and `cpu` backends. Its page says whether `cpu` has a
compiled kernel for it or uses NumPy, whether `gpu` has a kernel, and what its behaviour rests on:
see [accuracy](../accuracy.md#where-the-semantics-come-from).

| Family | Operators |
|---|---|"""


def reference_pages() -> dict[str, str]:
    ordered = sorted(operators(), key=lambda operator: operator.family)
    families = {name: list(members) for name, members in groupby(ordered, lambda op: op.family)}
    rows = (
        f"| [{_title(name)}]({name}.md) | {', '.join(map(_link, members))} |"
        for name, members in families.items()
    )
    pages = {"README.md": "\n".join([_NOTICE, _INTRODUCTION, *rows])}
    for name, members in families.items():
        sections = (part for operator in members for part in _section(operator))
        pages[f"{name}.md"] = "\n\n".join([f"{_NOTICE}\n# {_title(name)}", *sections])
    return {name: f"{text}\n" for name, text in pages.items()}


def _title(family: str) -> str:
    special = {"lrn": "LRN", "adamw": "AdamW", "transdata": "TransData"}
    return special.get(family, family.replace("_", " ").capitalize())


def _link(operator: Operator) -> str:
    return f"[{operator.label}]({operator.family}.md#{operator.label.lower().replace('.', '')})"


def _section(operator: Operator) -> Iterator[str]:
    schema = operator.schema
    yield f"## {operator.label}"
    yield f"`{signature_line(operator)}`"
    yield re.sub(
        r"(?m)^>>> (?:.+\n?)+", lambda m: f"```pycon\n{m[0].rstrip()}\n```\n", operator.doc
    ).rstrip()
    yield "\n".join(
        [
            *(f"- Input `{port.name}`: {port_text(port)}" for port in schema.inputs),
            *(f"- Attribute `{attr.name}`: {attr_text(attr)}" for attr in schema.attrs.values()),
            *(f"- Output `{port.name}`: {port_text(port)}" for port in schema.outputs),
            f"- Backends: {_backends(operator)}",
            f"- Behaviour: {operator.grade}",
            *(f"- Our choice: {choice}" for choice in operator.choices),
        ]
    )


def _backends(operator: Operator) -> str:
    while operator.base:
        operator = operator.base
    cpu = "`cpu` (kernel)" if implementation_of(operator) else "`cpu` (NumPy)"
    return f"`reference`, {cpu}" + ", `gpu`" * (operator.label in gpu_labels())


@cache
def gpu_labels() -> set[str]:
    """The operators that the GPU backend's source names, as importing it takes Triton."""
    sources = (Path(gelite.__file__).parent / "backends" / "gpu").rglob("*.py")
    quoted = re.findall(r'"([\w.]+)"', "".join(path.read_text() for path in sources))
    return {operator.label for operator in operators()} & set(quoted)
