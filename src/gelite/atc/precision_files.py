"""The files of `--keep_dtype` and `--modify_mixlist`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gelite.core.errors import ArgumentError, FormatError, blaming
from gelite.formats.atomic import write_text
from gelite.formats.destinations import PathLike, require_destination
from gelite.formats.text import decode, parse_json, read_limited

KEEP_DTYPE = "a list of nodes"
TYPE_PREFIX = "OpType::"

_LISTS = ("white-list", "black-list", "gray-list")
_ACTIONS = ("to-add", "to-remove")


@dataclass(frozen=True)
class Mixlist:
    """GE types that are `added` to the white, black or gray list, and those `removed` from one."""

    added: dict[str, str]
    removed: dict[str, str]


def read_keep_dtype(path: PathLike) -> list[str]:
    """One entry a line: a node's name, or `OpType::` and a GE type. There are no comments."""
    with blaming(str(path)):
        lines = decode(read_limited(Path(path), "a keep_dtype file", 16)).split("\n")
    return [line.strip() for line in lines if line.strip()]


def write_keep_dtype(path: PathLike, nodes: Iterable[str]) -> None:
    require_destination(path, KEEP_DTYPE)
    names = list(nodes)
    for name in names:
        if name != name.strip() or not name.isprintable() or name.startswith(TYPE_PREFIX):
            raise ArgumentError(f"{path}: the file cannot name the node {name!r}; rename it")
    write_text(path, "".join(f"{name}\n" for name in names))


def read_mixlist(path: PathLike) -> Mixlist:
    changes = Mixlist({}, {})
    with blaming(str(path)):
        text = decode(read_limited(Path(path), "a mixlist file", 16))
        document = parse_json(text, object_pairs_hook=_without_repeats)
        for key, actions in _object("the file", document, _LISTS).items():
            colour = key.removesuffix("-list")
            for action, types in _object(key, actions, _ACTIONS).items():
                if not isinstance(types, list) or not all(isinstance(x, str) for x in types):
                    raise FormatError(f"{key}: {action} must be a list of GE types")
                adds = action == "to-add"
                lists = changes.added if adds else changes.removed
                for type in map(str.strip, types):
                    if lists.setdefault(type, colour) != colour:
                        change = "added to" if adds else "removed from"
                        raise FormatError(f"{type} is {change} both {lists[type]}-list and {key}")
        for type, colour in changes.removed.items():
            if changes.added.get(type) == colour:
                raise FormatError(f"{type} is both added to and removed from {colour}-list")
            if colour == "gray" and type not in changes.added:
                raise FormatError(f"{type} is removed from gray-list, so add it to another list")
    return changes


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise FormatError(f"one of the keys {', '.join(entries)} is given twice")
    return entries


def _object(what: str, value: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise FormatError(f"{what} must be an object with some of the keys {', '.join(keys)}")
    if strangers := [key for key in value if key not in keys]:
        raise FormatError(f"{what} may have the keys {', '.join(keys)}, got {strangers[0][:50]!r}")
    return value
