"""The syntax of `REG_OP` blocks in C++ headers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from gelite.core.errors import FormatError

MAX_NESTING = 32

# A token, or the comma-separated parts of what a pair of brackets holds.
Item: TypeAlias = "str | list[list[Item]]"

_CONTINUATION = r"\\[ \t]*\n"
_TOKEN = re.compile(
    rf"""
      (?P<skipped> \s | {_CONTINUATION} | //(?:{_CONTINUATION}|.)*+ | /\*(?s:.*?)(?:\*/|\Z)
                 | \#(?:{_CONTINUATION}|/\*(?s:.*?)(?:\*/|\Z)|.)*+ )
    | "(?:{_CONTINUATION}|\\.|[^"\\\n])*+"?
    | \.?\d(?:[eE][+-]|[\w.])*+
    | \w+
    | \S
    """,
    re.VERBOSE,
)
_OPENING, _CLOSING = ("(", "{"), (")", "}")
_END = "OP_END_FACTORY_REG"


@dataclass(frozen=True)
class Clause:
    """`.ATTR(axis, Int, 1)`, as its macro and its arguments."""

    macro: str
    arguments: list[list[Item]]
    line: int


@dataclass(frozen=True)
class Block:
    name: str
    line: int
    clauses: list[Clause] = field(default_factory=list)


def blocks(text: str) -> Iterator[Block]:
    """Each `REG_OP`, with comments, directives and the C++ around it left out."""
    tokens = _tokens(text)
    block: Block | None = None
    previous = ""
    for token, line in tokens:
        if token == "(" and previous == "REG_OP":
            if block:
                raise _unfinished(block)
            name = next(words(_bracketed(tokens, line)), "")
            if not name.isidentifier():
                raise FormatError(f"line {line}: REG_OP must be given a name, got {name!r}")
            block = Block(name, line)
        elif token == "(" and block:
            clause = Clause(previous, _bracketed(tokens, line), line)
            if clause.macro == _END:
                yield block
                block = None
            else:
                block.clauses.append(clause)
        previous = token
    if block:
        raise _unfinished(block)


def words(item: "Item | list[Item]") -> Iterator[str]:
    """The tokens in an item, without its brackets and commas."""
    if isinstance(item, str):
        yield item
    else:
        for part in item:
            yield from words(part)


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match.lastgroup is None:
            yield match[0], line
        line += match[0].count("\n")


def _bracketed(tokens: Iterator[tuple[str, int]], line: int, depth: int = 1) -> list[list[Item]]:
    if depth > MAX_NESTING:
        raise FormatError(f"line {line}: brackets may be nested at most {MAX_NESTING} deep")
    parts: list[list[Item]] = [[]]
    for token, _ in tokens:
        if token in _CLOSING:
            return [part for part in parts if part]
        if token == _END:
            break
        if token == ",":
            parts.append([])
        else:
            parts[-1].append(_bracketed(tokens, line, depth + 1) if token in _OPENING else token)
    raise FormatError(f"line {line}: a bracket is never closed")


def _unfinished(block: Block) -> FormatError:
    return FormatError(f"line {block.line}: REG_OP({block.name}) has no {_END}")
