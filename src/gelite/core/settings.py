"""Which backend runs operators, and on how many threads."""

import operator
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.system.cores import usable_cores

BACKENDS = ("cpu", "reference", "gpu")

current_backend: ContextVar[str] = ContextVar("gelite_backend", default="cpu")
_num_threads: int | None = None


def use_backend(name: str) -> AbstractContextManager[None]:
    """Run operators and graphs on `"cpu"`, `"reference"` or `"gpu"` inside a `with` block.

    The choice holds for the current thread or asyncio task.
    """
    if name not in BACKENDS:
        raise ArgumentError(f"backend must be one of {', '.join(BACKENDS)}, got {name!r}")
    return _using(name)


@contextmanager
def _using(name: str) -> Iterator[None]:
    token = current_backend.set(name)
    try:
        yield
    finally:
        current_backend.reset(token)


def set_num_threads(count: int) -> None:
    """Let CPU kernels use `count` threads, the caller's included. Results do not depend on it."""
    global _num_threads
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise ArgumentTypeError(f"the thread count must be an int, got {count!r}")
    if count < 1:
        raise ArgumentError(f"the thread count must be at least 1, got {count}")
    _num_threads = operator.index(count)


def get_num_threads() -> int:
    """The count last set, else `GELITE_NUM_THREADS`, else the number of usable cores."""
    global _num_threads
    if _num_threads is None:
        _num_threads = _default_num_threads()
    return _num_threads


def _default_num_threads() -> int:
    if text := os.environ.get("GELITE_NUM_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise ArgumentError(f"GELITE_NUM_THREADS must be an int of at least 1, got {text!r}")
        return int(text)
    return usable_cores()
