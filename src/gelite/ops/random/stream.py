"""The state of a random operator's instance: its seeds, and how far it has read.

Every backend draws the same way:

    with reserved(state, count) as origin:
        ...  # read blocks from origin on

A call reserves a fixed number of blocks however few it reads, as in TensorFlow, so the position
after it depends on shapes alone.
"""

import numbers
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.errors import ArgumentError, ArgumentTypeError, FormatError
from gelite.ops.random.philox import Origin

SEEDS = (Attr("seed", Kind.INT, 0), Attr("seed2", Kind.INT, 0))

# What most operators reserve for each element of their output.
BLOCKS_PER_VALUE = 256

_PICKLE_VERSION = 1


class Stream:
    """Its public attributes show on `gelite.primitive` instances."""

    _position: int

    def __init__(self, *, seed: int, seed2: int, **other_attrs: Any) -> None:
        unseeded = seed == seed2 == 0
        self._start(_from_entropy() if unseeded else Origin.of(seed, 0, seed2), 0, unseeded)

    @property
    def position(self) -> int:
        """How many Philox blocks the calls so far have reserved. Set it to resume or to skip."""
        return self._position

    @position.setter
    def position(self, position: int) -> None:
        if isinstance(position, bool) or not isinstance(position, numbers.Integral):
            raise ArgumentTypeError(f"position must be an int, got {position!r}")
        if not 0 <= position < 2**128:
            raise ArgumentError(f"position must lie in [0, 2**128), got {position}")
        with self._lock:
            self._position = int(position)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            **self._first._asdict(),
            "position": self._position,
            "unseeded": self._unseeded,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved.get("version") != _PICKLE_VERSION:
            raise FormatError(
                f"a saved random stream must have version {_PICKLE_VERSION}, "
                f"got {saved.get('version')!r}; a newer gelite may read it"
            )
        self._start(Origin(saved["key"], saved["counter"]), saved["position"], saved["unseeded"])

    def _start(self, first: Origin, position: int, unseeded: bool) -> None:
        self._first, self._position, self._unseeded = first, position, unseeded
        self._lock = threading.Lock()
        _streams.add(self)


@contextmanager
def reserved(stream: Stream, count: int) -> Iterator[Origin]:
    """The origin of the next `count` blocks. The stream moves on only if the body succeeds, and
    other calls of the same instance wait until then."""
    with stream._lock:
        yield stream._first.advanced(stream._position)
        stream._position = (stream._position + count) % 2**128


def _from_entropy() -> Origin:
    bits = int.from_bytes(os.urandom(16), "little")
    return Origin.of(bits, 0, bits >> 64)


def _renew_after_fork() -> None:
    for stream in list(_streams):
        first = _from_entropy() if stream._unseeded else stream._first
        stream._start(first, stream._position, stream._unseeded)


_streams: weakref.WeakSet[Stream] = weakref.WeakSet()
os.register_at_fork(after_in_child=_renew_after_fork)
