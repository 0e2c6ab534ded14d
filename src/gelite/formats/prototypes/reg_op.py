"""The `REG_OP` blocks of GE's C++ headers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from gelite.core import dtypes
from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.schema import Input, Output, Schema
from gelite.core.dtypes import DTypes, as_dtype
from gelite.core.errors import Error, FormatError
from gelite.formats.prototypes.cpp import Clause, Token, bracketed, literal, tokens, words
from gelite.formats.prototypes.declaration import Declaration, Note, attribute

_END = "OP_END_FACTORY_REG"
_INPUTS = ("INPUT", "OPTIONAL_INPUT", "DYNAMIC_INPUT")
_OUTPUTS = ("OUTPUT", "DYNAMIC_OUTPUT")
_ATTRS = ("ATTR", "REQUIRED_ATTR")
_OTHERS = ("DATATYPE", "GRAPH", "DYNAMIC_GRAPH")
_TYPE_SETS = {
    "ALL": dtypes.ALL,
    "BasicType": dtypes.NUMBERS,
    "NumberType": dtypes.NUMBERS,
    "OrdinaryType": dtypes.BASIC,
    "RealNumberType": dtypes.REALS,
    "IndexNumberType": dtypes.INDICES,
    "IntegerDataType": dtypes.INTEGERS,
    "SignedDataType": (*dtypes.INDICES, dtypes.int8, dtypes.int16),
    "UnsignedDataType": (dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64),
    "FloatingDataType": dtypes.FLOATS,
    "FLOAT": dtypes.DEVICE_FLOATS,
    "ComplexDataType": dtypes.COMPLEXES,
    "UnaryDataType": (*dtypes.FLOATS, *dtypes.COMPLEXES),
}


def declarations(text: str) -> Iterator[Declaration]:
    """A block reaches at most to the start of the next, so a typo spoils only its own."""
    block: list[Token] = []
    for token in chain(tokens(text), [Token("REG_OP", 0)]):
        if token.text == "REG_OP":
            if len(block) > 2 and block[1].text == "(":
                yield Declaration(f"line {block[0].line}", block[2].text, partial(_schema, block))
            block = [token]
        elif block and block[-1].text != _END:
            block.append(token)


def _clauses(block: Sequence[Token]) -> list[Clause]:
    stream, previous, calls = iter(block), "", []
    for text, line in stream:
        if text == "(":
            calls.append(Clause(previous, bracketed(stream, line), line))
        previous = text
    if previous != _END:
        raise FormatError(f"line {block[0].line}: REG_OP({calls[0].subject}) has no {_END}")
    return calls


def _schema(block: Sequence[Token], note: Note) -> Schema:
    head, *clauses = _clauses(block)
    op = head.subject
    variables = {
        clause.subject: list(words(clause.arguments[1:]))
        for clause in clauses
        if clause.name == "DATATYPE"
    }
    leaders: dict[str, str] = {}  # the first required input of each type variable
    inputs, outputs, attrs = [], [], []
    for clause in sorted(clauses, key=lambda clause: clause.name not in _INPUTS):
        macro = clause.name
        if macro not in (*_INPUTS, *_OUTPUTS, *_ATTRS, *_OTHERS):
            raise FormatError(f"line {clause.line}: {op} has an unknown clause {macro!r}")
        name, stated = clause.subject, list(words(clause.arguments[1:]))
        variable = stated[0].strip('"') if len(stated) == 1 and stated[0][0] == '"' else ""
        if macro in _ATTRS:
            attrs.append(_attr(clause, f"line {clause.line}: {op}.{name}", note))
        elif macro not in _OTHERS:
            allowed = _dtypes(stated, variables)
            like, dynamic = leaders.get(variable), macro.startswith("DYNAMIC")
            if macro in _OUTPUTS:
                outputs.append(Output(name, allowed, like=like, dynamic=dynamic))
                continue
            optional = macro.startswith("OPTIONAL")
            inputs.append(Input(name, allowed, like=like, dynamic=dynamic, optional=optional))
            if variable and macro == "INPUT":
                leaders.setdefault(variable, name)
    return Schema.of(op, inputs, outputs, [attr for attr in attrs if attr])


def _dtypes(stated: Iterable[str], variables: Mapping[str, Sequence[str]]) -> DTypes:
    """Every dtype that the words name, directly or through a set or a type variable."""
    found: list[Any] = []
    pending, seen = list(stated), set()
    for word in pending:
        word = word.strip('"')
        if word in seen:
            continue
        seen.add(word)
        pending += variables.get(word, ())
        found += _TYPE_SETS.get(word, ())
        with suppress(Error):
            found.append(as_dtype(word.partition("_")[2]))  # the prefix is DT_, typos aside
    return tuple(dict.fromkeys(found)) or dtypes.ALL


def _attr(clause: Clause, place: str, note: Note) -> Attr | None:
    def default(kind: Kind) -> Any:
        (written,) = clause.arguments[2:]
        return literal(written, kind)

    type_name = "".join(words(clause.arguments[1:2]))
    required = clause.name == "REQUIRED_ATTR"
    return attribute(clause.subject, type_name, None if required else default, place, note)
