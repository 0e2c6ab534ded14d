"""Unique names for nodes and graphs."""

from collections import Counter


class Names:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def claim(self, wanted: str) -> str:
        name = wanted
        while self._counts[name]:
            name = f"{wanted}_{self._counts[wanted]}"
            self._counts[wanted] += 1
        self._counts[name] = 1
        return name
