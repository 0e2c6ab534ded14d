"""Plugins: Python files that declare custom operators."""

import os
import runpy
import traceback
from pathlib import Path

from gelite.core.errors import ArgumentError, Error, file_errors
from gelite.formats.destinations import note_read

_loaded: set[Path] = set()


@file_errors()
def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run the Python file at `path`, once in a process, so that its operators are registered."""
    file = Path(path).resolve()
    note_read(file)
    if file in _loaded:
        return
    if not file.is_file():
        raise ArgumentError(f"{path}: the plugin must be a Python file, but there is no such file")
    try:
        runpy.run_path(str(file), run_name=f"gelite_plugin_{file.stem}")
    except Exception as error:
        raise ArgumentError(f"{path}: the plugin failed{failure_in(file, error)}") from error
    _loaded.add(file)


def failure_in(file: Path, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    place = f" at line {lines[-1]}" if lines else ""
    kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
    return f"{place}: {kind}{error}"
