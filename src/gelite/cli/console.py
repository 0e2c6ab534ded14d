"""What every command shares: exit statuses, `--json`, and where text goes."""

import json
import math
import sys
from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias

import typer
from rich.console import Console
from rich.text import Text

from gelite.core.errors import escaped

EXIT_MISMATCH = 1
EXIT_BAD_INPUT = 2

JsonFlag: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


class _PlainConsole(Console):
    """Names come from users' files, so no text is read as markup, or can steer the terminal."""

    def __init__(self, **options: Any) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(escaped(text, keep="\n"), **options)


out = _PlainConsole(width=None if sys.stdout.isatty() else 400)  # piped text is never wrapped
err = _PlainConsole(stderr=True, soft_wrap=True)


def printable(text: str) -> str:
    """`text` on one line, in characters that the terminal can show."""
    return escaped(text).encode(out.encoding, "backslashreplace").decode(out.encoding)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        err.print(printable(f"gelite: {note}"))


def show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    """In place of `warnings.showwarning`, which would show a line of gelite's source."""
    err.print(f"gelite: warning: {message}")


def complain(error: BaseException) -> None:
    if isinstance(error, OSError) and error.filename and error.strerror:
        err.print(f"gelite: {error.filename}: {error.strerror}")
    else:
        err.print(f"gelite: {str(error) or 'out of memory'}")


def print_json(document: Any) -> None:
    """Print strict JSON, in which NaN and the infinities are the strings "nan", "inf", "-inf"."""
    print(json.dumps(_finite(document), indent=2))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
