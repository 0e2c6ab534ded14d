"""The arguments that `audit` and `compare_dump` share."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from gelite.formats.destinations import PathLike
from gelite.formats.tensors.tensor_files import read_tensors

Feeds: TypeAlias = Mapping[str, Any] | PathLike | None
Progress: TypeAlias = Callable[[int, int], None]


def as_feeds(feeds: Feeds) -> dict[str, Any]:
    if feeds is None or isinstance(feeds, Mapping):
        return dict(feeds or {})
    return read_tensors(feeds)
