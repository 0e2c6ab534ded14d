"""From the data of an attention call to its sequences: which queries may see which keys."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import ceil_div
from gelite.ops.attention.problem import TEMPLATE_SHAPE, Problem, require_covering

_FAR = 1 << 40  # beyond any length, and safe to add to one


class Sequence(NamedTuple):
    """It owns `room` rows of the result from `first_query` on, of which `queries` are in use.

    Unless the mask hides it, query i sees key j if `i + lowest <= j <= i + highest`. Key j lies at
    position `first_key + j`, and reads column `first_column + j` of the mask.
    """

    first_query: int
    room: int
    queries: int
    first_key: int
    first_column: int
    keys: int
    lowest: int
    highest: int


def sequences_of(p: Problem) -> list[Sequence]:
    """In T layouts there is one more, with no queries, for the rows after the last sequence."""
    query_name, key_name = p.length_names
    total, count = p.q.positions, p.sequences
    if p.packed:
        starts, queries = _from_ends(query_name, p.query_lengths, total, p.training)
        rooms = queries
    else:
        starts, rooms = [0] * count, [total] * count
        queries = _lengths(query_name, p.query_lengths, count, total)
    columns = [0] * count
    if p.packed and not p.paged:
        first_keys, keys = _from_ends(key_name, p.key_lengths, p.capacity, p.training)
    else:
        first_keys, keys = columns, _lengths(key_name, p.key_lengths, count, p.capacity)
        if p.padding is not None and p.key_lengths is not None:
            first_keys, keys = _left_padded(p, keys)
            columns = first_keys
    lowest, highest, from_end = _band(p)
    found = [
        Sequence(start, room, n, first, column, m, lowest + shift, highest + shift)
        for start, room, n, first, column, m in zip(
            starts, rooms, queries, first_keys, columns, keys, strict=True
        )
        for shift in [from_end * (m - n)]
    ]
    if p.packed:
        used = sum(queries)
        found.append(Sequence(used, total - used, 0, 0, 0, 0, 0, 0))
    return found


def _lengths(name: str, given: Array | None, count: int, most: int) -> list[int]:
    if given is None:
        return [most] * count
    lengths: list[int] = given.reshape(-1).tolist()
    lengths = lengths * count if len(lengths) == 1 else lengths[:count]
    for length in lengths:
        if not 0 <= length <= most:
            raise ArgumentError(f"{name} must lie in [0, {most}], got {length}")
    return lengths


def _from_ends(name: str, given: Array, most: int, padded: bool) -> tuple[list[int], list[int]]:
    """The starts and the lengths. If `padded`, zeros at the end mark unused sequences."""
    ends: list[int] = [0, *given.reshape(-1).tolist()]
    used = len(ends)
    while padded and used > 1 and ends[used - 1] == 0:
        used -= 1
    ends[used:] = [ends[used - 1]] * (len(ends) - used)
    for start, end in pairwise(ends):
        if not start <= end <= most:
            raise ArgumentError(
                f"{name} holds cumulative ends, which must not fall or pass {most}, "
                f"got {end} after {start}"
            )
    return ends[:-1], [end - start for start, end in pairwise(ends)]


def _left_padded(p: Problem, keys: list[int]) -> tuple[list[int], list[int]]:
    padding = max(p.padding.item(), 0)
    end = p.capacity - padding
    if not p.decoding and max(keys, default=0) > end:
        raise ArgumentError(
            f"kv_padding_size must leave room for {max(keys)} of {p.capacity} keys, got {padding}"
        )
    keys = [length if length <= end else 0 for length in keys]
    return [end - length if length else 0 for length in keys], keys


def _band(p: Problem) -> tuple[int, int, bool]:
    """The limits of `j - i`, and whether they count from the last query and the last key."""
    if p.mask is None or p.decoding or p.sparse_mode == 1:
        return -_FAR, _FAR, False
    if p.sparse_mode in (2, 3):
        return -_FAR, 0, p.sparse_mode == 3
    before, after = (min(max(limit, -_FAR), _FAR) for limit in p.limits)
    return -before, after, p.sparse_mode == 4


def checked_sequences(p: Problem) -> list[Sequence]:
    """The sequences, once the mask and the table of blocks are known to serve them."""
    sequences = sequences_of(p)
    if p.paged:
        _check_blocks(p, sequences)
    if p.mask_shape:
        rows = max((each.queries for each in sequences), default=0)
        columns = max((each.first_column + each.keys for each in sequences), default=0)
        require_covering(p, rows, columns)
    return sequences


def _check_blocks(p: Problem, sequences: list[Sequence]) -> None:
    table, blocks = p.block_table[: p.sequences], p.k.batch
    if table.view(np.uint32).max(initial=0) < blocks:  # as it mostly is, even where it is unused
        return
    used = np.array([ceil_div(each.keys, p.block_size) for each in sequences[: len(table)]])
    entries = table[np.arange(table.shape[1]) < used[:, None]]
    for entry in entries[(entries < 0) | (entries >= blocks)]:
        raise ArgumentError(f"block_table must lie in [0, {blocks}) where it is used, got {entry}")


@cache
def template() -> Array:
    triangle = ~np.tri(*TEMPLATE_SHAPE, dtype=bool)
    triangle.flags.writeable = False
    return triangle


def check_template(mask: Array) -> None:
    # Comparing words is quick, and settles it for a mask of ones and zeros in bytes.
    words = np.ascontiguousarray(mask).view(np.uint64).ravel()
    if np.array_equal(words, template().view(np.uint64).ravel()):
        return
    if ((mask != 0) != template()).any():
        raise ArgumentError(
            "atten_mask must be triu(ones(2048, 2048), 1) in sparse_mode 2 to 4, "
            "whatever the lengths"
        )
