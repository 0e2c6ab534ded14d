"""Lists that cut rows into consecutive groups."""

import math

import numpy as np

from gelite.core.dtypes import Array, int64
from gelite.core.errors import ArgumentError
from gelite.core.tracing import Traced, op


def group_ends(name: str, listed: Array, rows: int, *, counts: bool = False) -> list[int]:
    """The end of each group, from ends or from counts. None may fall, or pass `rows`."""
    ends, end = [], 0
    for index, entry in enumerate(listed.tolist()):
        start, end = end, end + entry if counts else entry
        if not start <= end <= rows:
            rule = "be counts that sum to at most" if counts else "rise from 0 to at most"
            raise ArgumentError(
                f"{name} must {rule} the {rows} rows of x, got {entry} at index {index}"
            )
        ends.append(end)
    return ends


def random_ends(rng: np.random.Generator, groups: int, rows: int) -> Array:
    """Of groups that cover all the rows."""
    ends = np.sort(rng.integers(0, rows + 1, groups))
    ends[-1:] = rows
    return ends


def group_of_rows(ends: Traced, x: Traced) -> Traced:
    """For each row of `x`, the number of its group. One beyond all counts to the last."""
    rows = np.arange(math.prod(x.shape[:-1])).reshape(x.shape[:-1])
    return op.Minimum(op.SearchSorted(ends.astype(int64), rows, right=True), ends.shape[0] - 1)
