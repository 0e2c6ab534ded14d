"""Bytes to text, for every reader of files that people write."""

import json
from pathlib import Path
from typing import Any

import charset_normalizer

from gelite.core.errors import ArgumentError, FormatError
from gelite.formats.destinations import note_read

_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_SAMPLE_BYTES = 1024


def decode(content: bytes, encoding: str | None = None, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, unless `encoding` names another. Lines end in `\\n`."""
    if encoding is None and b"\0" in (sample := content[:_SAMPLE_BYTES]):  # as in no narrow text
        match = charset_normalizer.from_bytes(sample, cp_isolation=_WIDE, threshold=1).best()
        encoding = match.encoding if match else None
    try:
        text = content.decode(encoding or "utf-8", errors)
    except LookupError:
        raise ArgumentError(f"{encoding!r} is not a text encoding") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FormatError(
            f"line {line}: the text is not {error.encoding.upper()}; save it as UTF-8"
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_limited(path: Path, what: str, megabytes: int) -> bytes:
    """The content of a file that `what` names in the refusal, as in "a case file"."""
    note_read(path)
    with path.open("rb") as stream:
        content = stream.read((megabytes << 20) + 1)
    if len(content) > megabytes << 20:
        raise FormatError(f"{what} may have at most {megabytes} MiB")
    return content


def brief(error: Exception) -> str:
    """A parser quotes the whole line, which may be long."""
    text = str(error)
    return text if len(text) < 240 else f"{text[:100]} ... {text[-100:]}"


def parse_json(text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except FormatError:
        raise
    except json.JSONDecodeError as error:
        raise FormatError(f"line {error.lineno}: this is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise FormatError("it is nested too deeply") from None
    except ValueError:
        raise FormatError("it holds a number with thousands of digits") from None
