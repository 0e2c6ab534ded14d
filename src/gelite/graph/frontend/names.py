"""Unique names for nodes and graphs."""

from collections import Counter
from collections.abc import Iterable


class Names:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._counts = Counter(set(taken))

    def claim(self, wanted: str) -> str:
        name = wanted
        while self._counts[name]:
            name = f"{wanted}_{self._counts[wanted]}"
            self._counts[wanted] += 1
        self._counts[name] = 1
        return name
