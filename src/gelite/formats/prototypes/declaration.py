"""What the readers of the three forms share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from gelite.core import dtypes
from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.schema import Input, Output, Schema
from gelite.core.dtypes import DType, as_dtype
from gelite.core.errors import Error, FormatError

Note: TypeAlias = Callable[[str], None]

_KINDS = {kind.value.lower(): kind for kind in Kind if kind is not Kind.OBJECT} | {
    "bytes": Kind.STRING,
    "listbytes": Kind.STRINGS,
    "str": Kind.STRING,
    "liststr": Kind.STRINGS,
    "datatype": Kind.TYPE,
}


class Declaration(NamedTuple):
    """A prototype that has been found, and is yet to be read. One that fails loses no other."""

    place: str
    name: str
    read: Callable[[Note], Schema]


@dataclass
class ListedPort:
    """A port of msopgen or `OpDef`. If it is `paired`, entry i of its `types` goes with entry i of
    the other ports'. One that `follows` an input has that one's types."""

    name: str
    is_input: bool
    usage: str = "required"
    types: Sequence[str] = ()
    paired: bool = True
    follows: str | None = None


def attribute(
    name: str, type_name: str, default: Callable[[Kind], Any] | None, place: str, note: Note
) -> Attr | None:
    """`default` reads the default as a value of the given kind. Without it, it is required."""
    kind = _KINDS.get(type_name.lower().replace("_", ""))
    if kind is None:
        note(f"{place} is left out, as gelite has no attributes of type {type_name!r}")
        return None
    attr = Attr(name, kind)
    if default is None:
        return attr
    try:
        value = None if kind is Kind.TENSOR else default(kind)
        return Attr(name, kind, None if value is None else attr.accept(value))
    except (ValueError, TypeError, ArithmeticError, LookupError, RecursionError):
        note(f"{place} is required, as its default cannot be read")
        return attr


def listed_schema(
    name: str, ports: Sequence[ListedPort], attrs: Sequence[Attr | None], note: Note
) -> Schema:
    ports = sorted(ports, key=lambda port: not port.is_input)
    known = [attr for attr in attrs if attr]
    _check_names(name, ports, known)
    inputs = {port.name: port for port in ports if port.is_input}
    for at, port in enumerate(ports):
        if port.follows in inputs and not port.types:
            ports[at] = replace(port, types=(x := inputs[port.follows]).types, paired=x.paired)
    if unknown := sorted({x for port in ports for x in port.types if _dtype(x) is None}):
        note(f"{name}: gelite has no dtype {', '.join(map(repr, unknown))}; it is left out")
    rows = _combinations(ports)
    declared: list[Any] = []
    for at, port in enumerate(ports):
        listed = [row[at] for row in rows] if rows else map(_dtype, port.types)
        allowed = tuple(dict.fromkeys(x for x in listed if x is not None)) or dtypes.ALL
        like, dynamic = port.follows if port.follows in inputs else None, port.usage == "dynamic"
        declared.append(
            Input(port.name, allowed, like=like, dynamic=dynamic, optional=port.usage == "optional")
            if port.is_input
            else Output(port.name, allowed, like=like, dynamic=dynamic)
        )
    schema = Schema.of(name, declared[: len(inputs)], declared[len(inputs) :], known)
    return replace(schema, combinations=rows)


def _check_names(name: str, ports: Sequence[ListedPort], attrs: Sequence[Attr]) -> None:
    for each in (name, *(port.name for port in ports), *(attr.name for attr in attrs)):
        if not each.isidentifier():
            raise FormatError(f"a name must be an identifier, got {each!r}")
    arguments = [port.name for port in ports if port.is_input] + [attr.name for attr in attrs]
    if len(set(arguments)) < len(arguments):
        raise FormatError(f"inputs and attributes need distinct names, got {', '.join(arguments)}")
    for port in ports:
        if port.usage not in ("required", "optional", "dynamic"):
            raise FormatError(
                f"{port.name} must be required, optional or dynamic, got {port.usage!r}"
            )
    if not ports:
        raise FormatError("it has no input and no output")


def _combinations(ports: Sequence[ListedPort]) -> tuple[tuple[DType, ...], ...]:
    """A port that lists one type has it in every combination."""
    if not all(port.types and (port.paired or len(port.types) == 1) for port in ports):
        return ()
    longest = max(ports, key=lambda port: len(port.types))
    count = len(longest.types)
    for port in ports:
        if len(port.types) not in (1, count):
            raise FormatError(
                f"{port.name} lists {len(port.types)} types and {longest.name} {count}, "
                "but they must pair up"
            )
    columns = [[_dtype(x) for x in port.types] * (count // len(port.types)) for port in ports]
    rows = [tuple(x for x in row if x is not None) for row in zip(*columns, strict=True)]
    if not (whole := tuple(dict.fromkeys(row for row in rows if len(row) == len(ports)))):
        raise FormatError("gelite can hold none of its combinations of dtypes")
    return whole


def _dtype(name: str) -> DType | None:
    try:
        return as_dtype(name.strip())
    except Error:
        return None
