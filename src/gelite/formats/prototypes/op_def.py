"""The `OpDef` classes of Ascend C, whose constructors describe an operator in chains of calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from gelite.core.declaration.attributes import Attr
from gelite.core.declaration.schema import Schema
from gelite.core.errors import blaming
from gelite.formats.prototypes.cpp import (
    Clause,
    Token,
    bracketed,
    literal,
    with_constants_spelled_out,
    words,
)
from gelite.formats.prototypes.declaration import (
    Declaration,
    ListedPort,
    Note,
    attribute,
    listed_schema,
)

_ENTRIES = ("Input", "Output", "Attr")
_ATTR_TYPE = re.compile(r"(List)*(Int|Float|Bool|String)")


def declarations(text: str) -> Iterator[Declaration]:
    """A class reaches to the start of the next, so a missing brace spoils only its own."""
    if "OpDef" not in text:
        return
    source = with_constants_spelled_out(text)
    starts = [at for at in range(len(source)) if _derives_from_op_def(source, at)]
    lists = _dtype_lists(source)
    for start, end in zip(starts, [*starts[1:], len(source)], strict=False):
        name, line = source[start + 1]
        read = partial(_schema, name, line, source[start:end], lists)
        yield Declaration(f"line {line}", name, read)


def _derives_from_op_def(source: Sequence[Token], at: int) -> bool:
    if source[at].text not in ("class", "struct"):
        return False
    head = "".join(token.text for token in source[at + 2 : at + 12])
    return bool(re.match(r"(final)?:(public)?(::)?(ops::)?OpDef\{", head))


def _dtype_lists(source: Sequence[Token]) -> dict[str, list[str]]:
    """The variables that hold dtypes, as in `std::vector<ge::DataType> types = {...};`."""
    lists: dict[str, list[str]] = {}
    current: list[str] = []
    for at, token in enumerate(source):
        if token.text == ">" and source[at - 1].text == "DataType" and at + 1 < len(source):
            current = lists[source[at + 1].text] = []
        elif token.text == ";":
            current = []
        elif token.text.startswith("DT_"):
            current.append(token.text)
    return lists


def _schema(
    name: str, line: int, source: Sequence[Token], lists: Mapping[str, list[str]], note: Note
) -> Schema:
    ports, attrs = [], []
    for first, *calls in _chains(source):
        if first.name == "Attr":
            attrs.append(_attr(first, calls, name, note))
        else:
            ports.append(_port(first, calls, lists, name, note))
    with blaming(f"line {line}"):
        return listed_schema(name, ports, attrs, note)


def _chains(source: Sequence[Token]) -> Iterator[list[Clause]]:
    """The chains on `this`. Those on other objects override a port for one chip."""
    stream, before = iter(source), ""
    chain: list[Clause] = []
    name = ""
    for text, line in stream:
        on_this = before.endswith("this->") or not before.endswith((".", "->", "::"))
        if text == "(" and (chain or (name in _ENTRIES and on_this)):
            chain.append(Clause(name, bracketed(stream, line), line))
        elif text == ";" and chain:
            yield chain
            chain = []
        before, name = (before + name)[-6:], text


def _port(
    first: Clause, calls: Sequence[Clause], lists: Mapping[str, list[str]], op: str, note: Note
) -> ListedPort:
    port = ListedPort(first.subject, first.name == "Input")
    for call in calls:
        stated = list(words([*call.arguments]))
        if call.name == "ParamType" and stated:
            port.usage = stated[-1].lower()
        elif call.name in ("DataType", "DataTypeList"):
            port.types = [x for word in stated for x in lists.get(word, [word]) if x[:3] == "DT_"]
            port.paired = call.name == "DataType"
            if not port.types:
                note(
                    f"line {call.line}: the dtypes of {op}.{port.name} cannot be read, "
                    "so all are allowed"
                )
        elif call.name == "Follow" and not {"FORMAT", "SHAPE"} & {*stated}:
            port.follows = call.subject
    return port


def _attr(first: Clause, calls: Sequence[Clause], op: str, note: Note) -> Attr | None:
    typed = next((call for call in calls if _ATTR_TYPE.fullmatch(call.name)), Clause("", [], 0))
    default = partial(literal, typed.arguments[0]) if typed.arguments else None
    place = f"line {first.line}: {op}.{first.subject}"
    return attribute(first.subject, typed.name, default, place, note)
