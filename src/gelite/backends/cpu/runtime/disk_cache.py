"""Object code kept on disk between processes.

An entry is written whole or not at all and carries a checksum, so racing processes and damaged
files cost only a compilation. A cache that cannot be written is done without. The usual kernels
come with the package, as entries in a folder that is only read.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from gelite.core.errors import ArgumentError

_FORMAT = b"gelite kernel 1\n"
_MAX_ENTRIES = 8000
SHIPPED = Path(__file__).parent.parent / "compiled"


def folder() -> Path:
    """`GELITE_CACHE_DIR`, or `gelite` in the user's cache folder."""
    if chosen := os.environ.get("GELITE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gelite"


def writable_folder() -> Path:
    """The folder, for a caller to whom a cache that cannot be written is an error."""
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder()).close()
    except (OSError, RuntimeError) as error:
        raise ArgumentError(
            f"cannot write the kernel cache; set GELITE_CACHE_DIR: {error}"
        ) from None
    return folder()


def entries(cache: Path) -> list[Path]:
    return list(cache.glob("*.kernel"))


def _header(key: str, code: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(key.encode() + code).digest()


def file_name(name: str, key: str) -> str:
    return f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"


def read(name: str, key: str) -> bytes | None:
    places = (
        [folder] if os.environ.get("GELITE_SHIPPED_KERNELS") == "0" else [lambda: SHIPPED, folder]
    )
    for place in places:
        with suppress(OSError, RuntimeError):  # the latter: a user with no home
            entry = (place() / file_name(name, key)).read_bytes()
            code = entry[len(_header(key, b"")) :]
            if entry.startswith(_header(key, code)):
                return code
    return None


def write(name: str, key: str, code: bytes) -> None:
    with suppress(OSError, RuntimeError):
        path = folder() / file_name(name, key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent, suffix=".kernel")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_header(key, code) + code)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        _evict(path.parent)


def _evict(cache: Path) -> None:
    """Drop the older half of a full cache: entries of other releases would pile up for ever."""
    paths = entries(cache)
    if len(paths) > _MAX_ENTRIES:
        for path in sorted(paths, key=lambda path: path.stat().st_mtime)[: len(paths) // 2]:
            path.unlink(missing_ok=True)
