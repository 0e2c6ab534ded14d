"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from gelite.formats.plugins import load_plugin


def _load_plugins(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or ():
        load_plugin(path)
    return paths


# Declaring `plugin: Plugins = None` is enough: the files are loaded before the command starts.
Plugins: TypeAlias = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        callback=_load_plugins,
        help="A Python file that declares custom operators. Repeatable.",
    ),
]
