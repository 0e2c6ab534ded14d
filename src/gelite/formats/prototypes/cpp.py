"""As much of C++ as prototypes use: tokens, brackets and literals."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from gelite.core.declaration.attributes import Kind
from gelite.core.dtypes import as_dtype, ge_number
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
    | '(?:\\.|[^'\\\n])'
    | \.?\d(?:[eE][+-]|[\w.])*+
    | \w+
    | \S
    """,
    re.VERBOSE,
)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+([-\d\"'(][^\n]{0,200})$", re.MULTILINE)
_LONGEST_CONSTANT = 64  # in tokens, so that constants made of constants cannot multiply
_OPENING, _CLOSING = ("(", "{"), (")", "}")


class Token(NamedTuple):
    text: str
    line: int


@dataclass(frozen=True)
class Clause:
    """`.ATTR(axis, Int, 1)` or `.Input("x")`, as its name and its arguments."""

    name: str
    arguments: list[list[Item]]
    line: int

    @property
    def subject(self) -> str:
        """The name that is its first argument."""
        name = "".join(words([*self.arguments[:1]])).strip('"')
        if not name.isidentifier():
            raise FormatError(f"line {self.line}: {self.name} must start with a name, got {name!r}")
        return name


def words(item: "Item | list[Item]") -> Iterator[str]:
    """The tokens in an item, without its brackets and commas."""
    if isinstance(item, str):
        yield item
    else:
        for part in item:
            yield from words(part)


def tokens(text: str) -> Iterator[Token]:
    """Without comments and directives."""
    line = 1
    for match in _TOKEN.finditer(text):
        if match.lastgroup is None:
            yield Token(match[0], line)
        line += match[0].count("\n")


def bracketed(stream: Iterator[Token], line: int, depth: int = 1) -> list[list[Item]]:
    """What stands between the bracket that `stream` has just given and its partner."""
    if depth > MAX_NESTING:
        raise FormatError(f"line {line}: brackets may be nested at most {MAX_NESTING} deep")
    parts: list[list[Item]] = [[]]
    for token, _ in stream:
        if token in _CLOSING:
            return [part for part in parts if part]
        if token in (";", "OP_END_FACTORY_REG"):
            break
        if token == ",":
            parts.append([])
        else:
            parts[-1].append(bracketed(stream, line, depth + 1) if token in _OPENING else token)
    raise FormatError(f"line {line}: a bracket is never closed")


def literal(items: Sequence[Item], kind: Kind) -> Any:
    """A default as C++ would convert it to `kind`."""
    last = items[-1]
    if isinstance(last, str):
        return [literal(items, kind.item)] if kind.item else _scalar(list(words(list(items))), kind)
    if items[0] == "static_cast" and len(last) == 1:
        return literal(last[0], kind)
    constructed = len(items) > 1  # such as ListInt({1, 2}), where braces alone would do
    if constructed and "".join(words(list(items[:-1]))).lower() != kind.value.lower():
        raise ValueError
    if kind.item and not (constructed and last):
        return [literal(part, kind.item) for part in last]
    if not last:
        return _scalar(['""' if kind is Kind.STRING else "0"], kind)
    (only,) = last
    return literal(only, kind)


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


def with_constants_spelled_out(text: str) -> list[Token]:
    """The tokens, with its value for each use of a constant or a macro that the file defines."""
    values = {name: [x.text for x in tokens(body)] for name, body in _MACRO.findall(text)}
    spelled: list[Token] = []
    start = 0  # of the statement
    for token in tokens(text):
        qualified = [x.text for x in spelled[-2:]] == [":", ":"]
        if token.text in values and len(values[token.text]) <= _LONGEST_CONSTANT:
            while qualified and len(spelled) > start + 2 and spelled[-1].text == ":":
                del spelled[-3:]
            spelled += [Token(word, token.line) for word in values[token.text]]
        else:
            spelled.append(token)
        if token.text == ";":
            statement = [
                x.text for x in spelled[max(start, len(spelled) - 2 * _LONGEST_CONSTANT) : -1]
            ]
            values |= _constant_in(statement)
            start = len(spelled)
    return spelled


def _constant_in(statement: Sequence[str]) -> dict[str, list[str]]:
    """From `constexpr float GAIN = 1.5f`."""
    if "=" not in statement or not {"const", "constexpr"} & {*statement}:
        return {}
    at = statement.index("=")
    names = [word for word in statement[:at] if word.isidentifier()]
    return {names[-1]: list(statement[at + 1 :])} if names and statement[at + 1 :] else {}
