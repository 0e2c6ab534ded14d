"""The bounded cache that holds every kind of plan."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class LRU(Generic[T]):
    """Forgets the least recently used entry when full. Threads may share one: each operation on
    the dictionary is atomic, and a lost race costs only an entry."""

    __slots__ = ("_capacity", "_entries", "peek")

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, T] = OrderedDict()
        self.peek = self._entries.get  # a third of the cost of `get`, and does not count as a use

    def get(self, key: Hashable) -> T | None:
        try:
            self._entries.move_to_end(key)
            return self._entries[key]
        except KeyError:
            return None

    def put(self, key: Hashable, value: T) -> T:
        self._entries[key] = value
        if len(self._entries) > self._capacity:
            self._entries.popitem(last=False)
        return value

    def items(self) -> list[tuple[Hashable, T]]:
        """The most recently used first."""
        return list(self._entries.items())[::-1]

    def clear(self) -> None:
        self._entries.clear()

    def __len__(self) -> int:
        return len(self._entries)
