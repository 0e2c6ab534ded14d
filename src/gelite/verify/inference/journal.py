"""The record of finished runs, from which an interrupted `infer` goes on.

It lies hidden beside the results, as scripts take every file among those for a result. The first
line says what was run. Each other has a digest of a run's files as they were when it ended, and its
time. So a run counts as done only while none of its inputs or results has changed.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gelite.graph.compile.digest import digest

_VERSION = 1


class Journal:
    """Without a `fingerprint` of the model and the options, nothing is resumed."""

    def __init__(self, path: Path, fingerprint: str | None) -> None:
        header = json.dumps({"version": _VERSION, "fingerprint": fingerprint})
        self._times: dict[str, float] = {}
        with suppress(FileNotFoundError), path.open(errors="replace") as lines:
            for line in lines if fingerprint and lines.readline().strip() == header else ():
                with suppress(ValueError):  # the line that was being written
                    key, milliseconds = line.split()
                    self._times[key] = float(milliseconds)
        self._stream = path.open("a" if self._times else "w", buffering=1)
        self._stream.write("\n" if self._times else f"{header}\n")

    def time_of(self, paths: Iterable[str]) -> float | None:
        """In milliseconds, if the run with these inputs and results is done."""
        return self._times.get(_key(paths)) if self._times else None

    def add(self, paths: Iterable[str], milliseconds: float) -> None:
        self._stream.write(f"{_key(paths)} {milliseconds:.6f}\n")

    def close(self) -> None:
        self._stream.close()


def _key(paths: Iterable[str]) -> str:
    def state(path: Path) -> Any:
        with suppress(OSError):
            status = path.stat()
            return path.name, status.st_ino, status.st_size, status.st_mtime_ns
        return None

    return digest([state(Path(path)) for path in paths]).hex()
