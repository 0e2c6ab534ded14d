"""A lock that a forked child can take, even if another thread of its parent held it."""

import os
import threading
from weakref import WeakSet


class ForkSafeLock:
    """Reentrant. What it guards must stay valid if its holder vanishes at any point."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def _free_if_abandoned(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


_locks: WeakSet[ForkSafeLock] = WeakSet()


def _free_abandoned_locks() -> None:
    for lock in _locks:
        lock._free_if_abandoned()


os.register_at_fork(after_in_child=_free_abandoned_locks)
