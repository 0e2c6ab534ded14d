"""Compiling a graph's kernels on all cores.

Numba compiles under one lock, so that takes processes. When planning meets the first kernel that
the cache lacks, the process forks. Each child goes on planning, compiles into the cache the kernels
that no other has claimed, and ends where the planning does. The parent finds them there.

A library must not fork its host unasked, so only the command turns this on.
"""

import fcntl
import os
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gelite.core.settings import get_num_threads

_MOST_CHILDREN = 8  # a model has about as many kernels

allowed = False


class Team:
    """The processes of one spell of planning. A claim is a lock on a file, which ends with its
    holder, so a child that dies holds nobody up."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.is_child = False
        self._cleanup = cleanup
        self._claims: Path | None = None

    @contextmanager
    def claim(self, name: str) -> Iterator[bool]:
        """Whether this process is to see to `name`. The parent waits for that; a child does not."""
        claims = self._claims or self._fork()
        with (claims / name).open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if self.is_child else 0))
            except BlockingIOError:
                yield False
            else:
                yield True

    def _fork(self) -> Path:
        self._claims = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        # Python warns of other threads, but a child needs nothing of theirs.
        with suppress(OSError), warnings.catch_warnings(action="ignore"):
            for _ in range(min(get_num_threads(), _MOST_CHILDREN)):
                if (child := os.fork()) == 0:
                    self.is_child = True
                    break
                self._cleanup.callback(_dismiss, child)
        return self._claims


def _dismiss(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


_local = threading.local()


def current_team() -> Team | None:
    return getattr(_local, "team", None)


@contextmanager
def planning_only() -> Iterator[None]:
    """Around code that makes plans, and has no effect outside the process."""
    if not allowed or sys.platform != "linux" or get_num_threads() == 1 or current_team():
        yield
        return
    with ExitStack() as cleanup:
        _local.team = team = Team(cleanup)
        try:
            yield
        finally:
            if team.is_child:
                os._exit(0)
            _local.team = None
