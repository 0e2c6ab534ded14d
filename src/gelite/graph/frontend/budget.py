"""Holds the work of an import in proportion to its file.

A function is lowered for each call, and a loop's body again if a rank changes. Nested, either grows
exponentially.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from gelite.core.errors import FormatError, UnsupportedError

DEEPEST_NESTING = 40
_MOST_GROWTH, _SPARE_NODES = 100, 100_000


class _Spent(Exception):
    """No `Error`, which would refuse one node and let the import go on."""


class Budget:
    """For a file with `written` nodes."""

    def __init__(self, written: int) -> None:
        self._written = written
        self._left = self._limit = _MOST_GROWTH * written + _SPARE_NODES

    def spend(self, nodes: int = 1) -> None:
        self._left -= nodes
        if self._left < 0:
            raise _Spent

    @contextmanager
    def enforced(self, advice: str = "") -> Iterator[None]:
        try:
            yield
        except _Spent:
            reason = (
                f"its {self._written} nodes expand to more than {self._limit} "
                "through functions and loops"
            )
            raise UnsupportedError(f"{reason}; {advice}" if advice else reason) from None


def nested(depth: int) -> int:
    """The depth of a function or subgraph inside one of `depth`."""
    if depth >= DEEPEST_NESTING:
        raise FormatError(f"functions and subgraphs nest more than {DEEPEST_NESTING} deep")
    return depth + 1
