"""Stubs, through which editors and type checkers see the functions of `gelite.ops`."""

from collections.abc import Iterator

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.operator import Generation, Operator
from gelite.core.declaration.pages import summary
from gelite.core.declaration.registry import operators
from gelite.core.declaration.schema import python_name
from gelite.eager.functions import signature_of

_HEADER = """\
# Generated from the registry by `make generate`; edit the declarations instead.
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

_In: TypeAlias = Any  # an array, a number or a list, or a PyTorch or symbolic tensor
_Out: TypeAlias = NDArray[Any] | Any  # an array, unless the inputs are of another kind
"""
_TWINS = "from gelite.ops import later as later, legacy as legacy\n"
_SCALARS = {Kind.INT: "int", Kind.FLOAT: "float", Kind.BOOL: "bool", Kind.STRING: "str"}


def type_stubs() -> dict[str, str]:
    files = {
        "__init__.pyi": Generation.MAIN,
        "legacy.pyi": Generation.LEGACY,
        "later.pyi": Generation.LATER,
    }
    return {
        name: _HEADER
        + _TWINS * (generation is Generation.MAIN)
        + "".join(line for op in operators() if op.generation is generation for line in _stub(op))
        for name, generation in files.items()
    }


def _attr_type(kind: Kind) -> str:
    if kind.item:
        return f"{_attr_type(kind.item)} | Sequence[{_attr_type(kind.item)}]"
    return _SCALARS.get(kind, "Any")


def _parameter(name: str, annotation: str, required: bool) -> str:
    return f"{name}: {annotation}{'' if required else ' = ...'}"


def _attr(attr: Attr) -> str:
    annotation = _attr_type(attr.kind) + " | None" * (attr.default is None)
    return _parameter(python_name(attr.name), annotation, attr.required)


def _stub(operator: Operator) -> Iterator[str]:
    schema, result = operator.schema, "_Out"
    if not schema.returned:
        result = "None"
    elif any(port.dynamic for port in schema.returned):
        result = "tuple[_Out, ...]"
    elif len(schema.returned) > 1:
        result = f"_{operator.name}Outputs"
        yield f"\nclass {result}(NamedTuple):\n"
        for name in (python_name(port.name) for port in schema.returned):
            hides_a_method = "  # type: ignore[assignment]" * hasattr(tuple, name)
            yield f"    {name}: _Out{hides_a_method}\n"
    declared = signature_of(schema).parameters.values()
    inputs = [
        _parameter(p.name, "Sequence[_In]" if port.dynamic else "_In", p.default is p.empty)
        for port, p in zip(schema.inputs, declared, strict=False)
    ]
    parameters = ", ".join([*inputs, "*", *map(_attr, schema.attrs.values()), "out: Any = ..."])
    yield f'\ndef {operator.name}({parameters}) -> {result}:\n    """{summary(operator)}"""\n'
