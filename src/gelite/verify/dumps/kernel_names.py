"""The nodes that the name of a compiled kernel mentions.

A kernel has its node's name, or that of several fused nodes in a row. atc wraps the name of an ONNX
node that it expands, as in `PartitionedCall_<node>_<part>_<n>`, and appends that of a dynamic gear.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gelite.formats.tensors.dumps import file_spelling

_LONGEST_JOINED = 4096
_WRAPPER = "PartitionedCall_"
_GEAR = re.compile(r"_ascend_mbatch_batch_\d+")
_SERIAL = re.compile(r"-op\d+$")  # which ends MindSpore's names, and changes between its runs
_NUMBER = re.compile(r"_\d+")
_PART = re.compile(r"\w{0,100}")


class Member(NamedTuple):
    """A node, or with `partial`, one of the GE nodes that it was expanded to."""

    node: str
    partial: bool = False


class Spellings:
    """Finds names as they are, and as the names of files spell them."""

    def __init__(self, names: Collection[str]) -> None:
        counts = Counter(map(file_spelling, names))
        self._names = {file_spelling(x): x for x in names if counts[file_spelling(x)] == 1}
        self._names |= {name: name for name in names}
        scopes = Counter(_SERIAL.sub("", name) for name in set(self._names.values()))
        self._unnumbered = {
            _SERIAL.sub("", spelling): name for spelling, name in self._names.items()
            if _SERIAL.search(name) and scopes[_SERIAL.sub("", name)] == 1
        }  # fmt: skip
        self._lengths = sorted({*map(len, self._names)} - {0}, reverse=True)

    def find(self, name: str) -> str | None:
        plain = _GEAR.sub("", name)
        exact = self._names.get(name) or self._names.get(plain)
        return exact or self._unnumbered.get(_SERIAL.sub("", plain))

    def members(self, name: str) -> list[Member]:
        """The nodes whose names make up `name`. If some are unknown, the first and the last."""
        name = _GEAR.sub("", name)
        if len(name) > _LONGEST_JOINED:
            return []
        rest: dict[int, list[Member]] = {len(name): []}  # the members from a position to the end
        for start in reversed(range(len(name))):
            for member, end in self._starting_at(name, start):
                if end in rest:
                    rest[start] = [member, *rest[end]]
                    break
        first = next(self._starting_at(name, 0), None)
        if 0 in rest or first is None:
            return rest.get(0, [])
        last = rest[min(start for start in rest if start >= first[1])]
        return [first[0], *last] if last and not first[0].partial else []

    def _starting_at(self, name: str, start: int) -> Iterator[tuple[Member, int]]:
        """Each reading with its end, the longest name first."""
        yield from ((Member(node), end) for node, end in self._names_at(name, start))
        if name.startswith(_WRAPPER, start):
            for node, end in self._names_at(name, start + len(_WRAPPER)):
                if name.startswith("_", end) and (part := _PART.match(name, end)):
                    for number in _NUMBER.finditer(name, end + 1, part.end()):
                        yield Member(node, partial=True), number.end()

    def _names_at(self, name: str, start: int) -> Iterator[tuple[str, int]]:
        for end in (start + length for length in self._lengths):
            if end <= len(name) and (node := self._names.get(name[start:end])):
                yield node, end
