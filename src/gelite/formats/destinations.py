"""Keeps a write from replacing a file that is being read, or from misnaming a format."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeAlias

from gelite.core.errors import ArgumentError

PathLike: TypeAlias = str | os.PathLike[str]
FileId: TypeAlias = tuple[int, int]  # device and inode, which links and other spellings share

# The suffixes that tell a format. Any other, such as `.cfg`, may hold anything.
_SUFFIXES = {
    "a GE graph": ".air",
    "an ONNX model": ".onnx",
    "a model of another kind": ".om .pb .pbtxt .mindir .tflite .prototxt .caffemodel",
    "tensors": ".npy .npz .safetensors .pt .pth .ckpt",
    "an HTML page": ".html .htm",
    "a CSV table": ".csv",
    "a spreadsheet of another kind": ".tsv .xls .xlsx",
    "JSON": ".json",
    "a drawing": ".dot .gv .svg .png .pdf",
    "Python code": ".py",
}
_FORMATS = {suffix: format for format, listed in _SUFFIXES.items() for suffix in listed.split()}

_files_read: ContextVar[set[FileId] | None] = ContextVar("files_read", default=None)


@contextmanager
def protecting_inputs(earlier: Iterable[FileId] = ()) -> Iterator[set[FileId]]:
    """A context in which no file that has been read, here or `earlier`, may be written."""
    outer = _files_read.get()
    files = set() if outer is None else outer
    files.update(earlier)
    token = _files_read.set(files)
    try:
        yield files
    finally:
        _files_read.reset(token)


def note_read(path: PathLike) -> None:
    """Every reader calls this with the file that it opens."""
    if (files := _files_read.get()) is not None and (found := _identity(path)):
        files.add(found)


def require_unread(path: PathLike) -> None:
    if (files := _files_read.get()) and _identity(path) in files:
        raise ArgumentError(f"{path}: this file is an input, so it cannot be an output too")


def require_destination(path: PathLike, format: str, *, binary: bool = False) -> None:
    """Refuse `path` for a file in `format`, which is a key of `_SUFFIXES` or has no suffix."""
    suffix = Path(path).suffix.lower()
    implied = "text" if binary and suffix == ".txt" else _FORMATS.get(suffix, format)
    if implied != format:
        usual = f"; end it in {_SUFFIXES[format].split()[0]}" if format in _SUFFIXES else ""
        raise ArgumentError(f"{path}: this name is for {implied}, and not for {format}{usual}")
    require_unread(path)


def _identity(path: PathLike) -> FileId | None:
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            status = Path(path).stat()
            return status.st_dev, status.st_ino
    return None
