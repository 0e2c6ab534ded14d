"""Protobuf's text format, for files whose strings hold whole tensors.

The library's tokenizer takes about 90 bytes of memory for each character of a string. So long
strings are lifted out before it runs, and put into the message afterwards.
"""

import re
import secrets
from typing import Any

from google.protobuf import text_encoding, text_format

from gelite.core.errors import FormatError
from gelite.formats.text import brief

MAX_NESTING = 100

_LONGEST_PARSED = 4096
_INDEX_DIGITS = 10
_STRING_OR_BRACKET = re.compile(r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|#.*|[{}<>]""")
_BYTES_FIELD = re.compile(r"\b(?:data|bt|s|tensor_content) ?: ?$")


def parse_text(text: str, message: Any) -> None:
    """Fill `message`, passing over the fields that it does not have."""
    marker = secrets.token_hex(16)
    try:
        shortened, strings = _lift_strings(text, marker)
        text_format.Parse(shortened, message, allow_unknown_field=True)
    except FormatError:
        raise
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise FormatError(f"the text is damaged: {brief(error)}") from None
    if strings:
        _restore_strings(message, marker.encode(), strings)


def _lift_strings(text: str, marker: str) -> tuple[str, list[bytes]]:
    """The text with a numbered marker for each long string, and those strings."""
    kept: list[str] = []
    strings: list[bytes] = []
    depth = done = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        start, end = token.span()
        first = text[start]
        depth += (first in "{<") - (first in "}>")
        if depth > MAX_NESTING:
            raise FormatError(f"blocks may be nested at most {MAX_NESTING} deep")
        long_string = end - start > _LONGEST_PARSED and first == text[end - 1] != "#"
        if long_string and _BYTES_FIELD.search(text, max(start - 20, 0), start):
            kept += [text[done:start], f'"{marker}{len(strings):0{_INDEX_DIGITS}}"']
            strings.append(text_encoding.CUnescape(text[start + 1 : end - 1]))
            done = end
    if depth > 0:
        raise FormatError(f"the file is cut short: {depth} blocks are still open at its end")
    return "".join([*kept, text[done:]]), strings


def _restore_strings(message: Any, marker: bytes, strings: list[bytes]) -> None:
    def restored(value: bytes) -> bytes:
        if not value.startswith(marker):
            return value
        rest = value[len(marker) :]
        return strings[int(rest[:_INDEX_DIGITS])] + rest[_INDEX_DIGITS:]

    for field, value in message.ListFields():
        if isinstance(value, bytes):
            setattr(message, field.name, restored(value))
        elif field.type == field.TYPE_BYTES:
            value[:] = [restored(item) for item in value]
        elif field.type == field.TYPE_MESSAGE:
            is_map = field.message_type.GetOptions().map_entry
            single = hasattr(value, "ListFields")
            for child in value.values() if is_map else [value] if single else value:
                _restore_strings(child, marker, strings)
