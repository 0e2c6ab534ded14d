"""Files and folders that appear whole or not at all.

Each is built under a hidden name beside its destination and then renamed, so neither a full disk
nor Ctrl-C leaves half of one, or harms what was there before.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gelite.formats.destinations import PathLike, require_unread

_UNFINISHED = ".gelite-unfinished-"


@contextmanager
def atomic_file(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A binary stream whose content replaces `path` if the block ends without an exception.

    Unless `durable`, it does not wait for the disk, which many small files cannot afford.
    """
    path = Path(path)
    require_unread(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with _naming(path), path.open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = _draft_for(target)
    try:
        with _naming(path):
            with draft.open("xb") as stream:
                yield stream
                stream.flush()
                if durable:
                    os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: PathLike, text: str, encoding: str = "utf-8") -> None:
    with atomic_file(path) as stream:
        stream.write(text.encode(encoding, "backslashreplace"))


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """An empty folder that becomes `path`, which must be absent or empty, when the block ends."""
    path = Path(path)
    draft = _draft_for(path.absolute())
    try:
        with _naming(path):
            draft.mkdir(parents=True)
            yield draft
            draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def discard_folder(path: Path) -> None:
    """Delete a folder, if it exists, without ever leaving a part of it under its name."""
    if path.exists():
        for file in path.iterdir():
            require_unread(file)
        shutil.rmtree(path.rename(_draft_for(path)))


def remove_unfinished(folder: Path) -> None:
    """Delete the drafts that a killed process left in `folder`."""
    for draft in folder.glob(f"{_UNFINISHED}*"):
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def _draft_for(target: Path) -> Path:
    return target.parent / f"{_UNFINISHED}{secrets.token_hex(8)}"


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Make a failed write name the destination, where it would name a draft or nothing."""
    try:
        yield
    except OSError as error:
        if error.strerror and (error.filename is None or _UNFINISHED in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
