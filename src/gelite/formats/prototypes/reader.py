"""Reads the operator prototypes of GE's C++ headers as schemas."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gelite.core import dtypes
from gelite.core.attributes import Attr, Kind
from gelite.core.dtypes import DTypes, as_dtype, ge_number
from gelite.core.errors import Error, FormatError, blaming, file_errors
from gelite.core.schema import Input, Output, Schema
from gelite.formats.atomic import PathLike
from gelite.formats.prototypes.reg_op import Block, Clause, Item, blocks, words

MAX_HEADER_BYTES = 64 << 20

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
_KINDS = {kind.value.lower(): kind for kind in Kind} | {
    "bytes": Kind.STRING,
    "listbytes": Kind.STRINGS,
}


@file_errors()
def read_prototypes(path: PathLike) -> dict[str, Schema]:
    """The `REG_OP` declarations of a C++ header by name, for `gelite.custom_operator`.

    Dtypes that gelite cannot hold are left out of a port's set. A warning names each attribute
    whose type cannot be read, which is left out, and each whose default cannot, which becomes
    required.
    """
    with Path(path).open("rb") as stream:
        content = stream.read(MAX_HEADER_BYTES + 1)
    with blaming(str(path)):
        if len(content) > MAX_HEADER_BYTES:
            raise FormatError(f"a header may have at most {MAX_HEADER_BYTES} bytes")
        # Only comments are outside ASCII, and they come in several encodings.
        text = content.decode(json.detect_encoding(content), "replace")
        schemas: dict[str, Schema] = {}
        notes: list[str] = []
        for block in blocks(text.replace("\r\n", "\n").replace("\r", "\n")):
            schema = _schema(block, notes)
            if schemas.setdefault(block.name, schema) != schema:
                notes.append(f"line {block.line}: {block.name} is declared again; the first counts")
        if not schemas:
            raise FormatError("there is no REG_OP in this file")
    for note in notes:
        warnings.warn(f"{path}: {note}", stacklevel=3)  # past the decorator
    return schemas


def _schema(block: Block, notes: list[str]) -> Schema:
    variables = {
        _name(clause): list(words(clause.arguments[1:]))
        for clause in block.clauses
        if clause.macro == "DATATYPE"
    }
    leaders: dict[str, str] = {}  # the first required input of each type variable
    inputs, outputs, attrs = [], [], []
    for clause in sorted(block.clauses, key=lambda clause: clause.macro not in _INPUTS):
        macro = clause.macro
        if macro not in (*_INPUTS, *_OUTPUTS, *_ATTRS, *_OTHERS):
            raise FormatError(f"line {clause.line}: {block.name} has an unknown clause {macro!r}")
        name, stated = _name(clause), list(words(clause.arguments[1:]))
        variable = stated[0].strip('"') if len(stated) == 1 and stated[0][0] == '"' else ""
        if macro in _ATTRS:
            attrs.append(_attr(clause, f"line {clause.line}: {block.name}.{name}", notes))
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
    return Schema.of(block.name, inputs, outputs, [attr for attr in attrs if attr])


def _name(clause: Clause) -> str:
    name = "".join(words(clause.arguments[:1])).strip('"')
    if not name.isidentifier():
        raise FormatError(
            f"line {clause.line}: {clause.macro} must start with a name, got {name!r}"
        )
    return name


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


def _attr(clause: Clause, place: str, notes: list[str]) -> Attr | None:
    stated = "".join(words(clause.arguments[1:2]))
    kind = _KINDS.get(stated.lower())
    if kind is None:
        notes.append(f"{place} is left out, as gelite has no attributes of type {stated!r}")
        return None
    attr = Attr(_name(clause), kind)
    if clause.macro == "REQUIRED_ATTR":
        return attr
    if kind is Kind.TENSOR:
        return Attr(attr.name, kind, None)
    try:
        (written,) = clause.arguments[2:]
        value = _value(written, kind)
        return Attr(attr.name, kind, None if value is None else attr.accept(value))
    except (ValueError, TypeError, ArithmeticError):
        notes.append(f"{place} is required, as its default cannot be read")
        return attr


def _value(items: Sequence[Item], kind: Kind) -> Any:
    """A default as C++ would convert it to `kind`."""
    last = items[-1]
    if isinstance(last, str):
        return [_value(items, kind.item)] if kind.item else _scalar(list(words(list(items))), kind)
    constructed = len(items) > 1  # such as ListInt({1, 2}), where braces alone would do
    if constructed and "".join(words(list(items[:-1]))).lower() != kind.value.lower():
        raise ValueError
    if kind.item and not (constructed and last):
        return [_value(part, kind.item) for part in last]
    if not last:
        return _scalar(['""' if kind is Kind.STRING else "0"], kind)
    (only,) = last
    return _value(only, kind)


def _scalar(tokens: list[str], kind: Kind) -> Any:
    if kind is Kind.STRING:
        return "".join(map(json.loads, tokens))  # C++ joins neighbouring literals
    if tokens[-1] == "DT_UNDEFINED":
        return None
    if tokens[-1].startswith("DT_"):
        return ge_number(as_dtype(tokens[-1]))
    text = "".join(tokens).lower()
    number: float
    try:
        number = text == "true" if text in ("true", "false") else int(text.rstrip("ul"), 0)
    except ValueError:
        number = float(text.rstrip("fl"))
    return float(number) if kind is Kind.FLOAT else int(number)
