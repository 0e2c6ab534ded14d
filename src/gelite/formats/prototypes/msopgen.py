"""The JSON from which msopgen generates an operator's project."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.schema import Schema
from gelite.core.errors import blaming
from gelite.formats.cases.fields import as_key, as_text, wrong
from gelite.formats.prototypes.declaration import (
    Declaration,
    ListedPort,
    Note,
    attribute,
    listed_schema,
)
from gelite.formats.text import parse_json


def declarations(text: str) -> Iterator[Declaration]:
    document = parse_json(text, object_hook=lambda x: {as_key(key): x[key] for key in x})
    for number, entry in enumerate(document if isinstance(document, list) else [document], 1):
        name = _name_in(entry) if isinstance(entry, dict) else None
        place = f"entry {number}"
        yield Declaration(place, str(name or "it").strip(), partial(_schema, entry, place))


def _schema(entry: Any, place: str, note: Note) -> Schema:
    with blaming(place):
        if not isinstance(entry, dict):
            raise wrong("an operator", "an object", entry)
        name = as_text("op", _name_in(entry))
        ports = [
            _port(described, side == "input")
            for side in ("input", "output")
            for described in _objects(entry, f"{side}_desc")
        ]
        attrs = [
            _attr(described, f"{place}: {name}", note)
            for described in _objects(entry, "attr_desc" if "attr_desc" in entry else "attr")
        ]
        return listed_schema(name, ports, attrs, note)


def _name_in(entry: dict[str, Any]) -> Any:
    return entry.get("op", entry.get("op_name"))


def _objects(entry: dict[str, Any], key: str) -> list[dict[str, Any]]:
    objects = entry.get(key) or []
    if not isinstance(objects, list) or not all(isinstance(each, dict) for each in objects):
        raise wrong(key, "a list of objects", objects)
    return objects


def _usage(described: dict[str, Any], usual: str) -> str:
    return as_text("param_type", described.get("param_type") or usual).lower()


def _port(described: dict[str, Any], is_input: bool) -> ListedPort:
    name, types = (
        as_text("a port's name", described.get("name")),
        described.get("type", described.get("data_type")),
    )
    types = types.split(",") if isinstance(types, str) else types
    if not isinstance(types, list) or not types:
        raise wrong(f"the type of {name}", "a list of dtypes", types)
    names = [as_text(f"a type of {name}", each) for each in types]
    return ListedPort(name, is_input, _usage(described, "required"), names)


def _attr(described: dict[str, Any], place: str, note: Note) -> Attr | None:
    name, written = (
        as_text("an attribute's name", described.get("name")),
        described.get("default_value", described.get("value")),
    )
    optional = _usage(described, "required" if written is None else "optional") == "optional"
    # Developers write a default for a required attribute too, and then use that value.
    default = partial(_default, written) if optional or written not in (None, "") else None
    type_name = as_text(f"the type of {name}", described.get("type"))
    return attribute(name, type_name, default, f"{place}.{name}", note)


def _default(written: Any, kind: Kind) -> Any:
    """Defaults are often written as text, as in "1e-6", "True" or "[1, 2]"."""
    if written is None:
        raise ValueError
    if not isinstance(written, str) or kind in (Kind.STRING, Kind.TYPE):
        return written
    if kind is Kind.FLOAT:
        return float(written)
    return json.loads(written if kind is Kind.STRINGS else written.lower())
