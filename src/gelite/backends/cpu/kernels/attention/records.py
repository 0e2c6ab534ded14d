"""Attention by online softmax: the idea, and the arguments of its kernels.

Note: online softmax
--------------------
The matrix of scores is never formed. The rows of a key head are its queries, position by position,
in all the heads that share it. Some rows take the keys a block at a time, and each keeps its peak
(the largest score so far), the total of the weights `exp(score - peak)`, and the values summed with
those weights. When the peak rises, the other two shrink to match. A block that no row can see is
skipped.

The algorithm has two shapes. `prefill` is for a sequence with many rows, and is bound by
arithmetic. `decode` is for one with few, and is bound by memory. `blocks` has what they share.
"""

from typing import NamedTuple

from gelite.backends.cpu.simd import Pointer
from gelite.ops.attention.sequences import Sequence

BLOCK = 64  # keys; a bit for each fits a word
FEW_ROWS = 16
MOST_AHEAD = 32  # keys that are fetched before they are needed

# A row of `Work.sequences` is a `Sequence`, and then the number of its first tile in `prefill`.
FIRST_TILE = len(Sequence._fields)
ENTRY = FIRST_TILE + 1


class Heads(NamedTuple):
    """A tensor as (B, N, S, D): three strides, and the width. One of width 0 is absent."""

    data: Pointer
    batch: int
    head: int
    position: int
    width: int


class Cache(NamedTuple):
    """Keys or values. Those of a block begin at `starts`, and element d of one is at `columns[d]`.

    An int8 cache has `factors`: for each head, its scales and then its offsets.
    """

    heads: Heads
    starts: Pointer
    columns: Pointer
    factors: Pointer


class Caches(NamedTuple):
    """With a `block_size`, `table` has `table_width` blocks for each sequence."""

    key: Cache
    rope: Cache
    value: Cache
    table: Pointer
    table_width: int
    block_size: int


class Queries(NamedTuple):
    """What the scores are made of, beside the keys."""

    query: Heads
    rope: Heads
    mask: Heads
    shift: Heads
    sinks: Pointer
    scale: float


class Results(NamedTuple):
    y: Heads
    peaks: Heads
    totals: Heads


class Work(NamedTuple):
    """`group` query heads share a key head. In whole vectors, a query with its rope has `depth`
    elements, and a result `width`."""

    sequences: Pointer
    batch: int
    key_heads: int
    group: int
    depth: int
    width: int


class Rows(NamedTuple):
    """A thread's memory for the rows of an item. `hidden` has a bit for each key of the block that
    a row may not see."""

    heads: Pointer
    positions: Pointer
    hidden: Pointer
    peaks: Pointer
    totals: Pointer
    queries: Pointer


class Item(NamedTuple):
    """`rows` rows of the sequence that has this `number`."""

    number: int
    sequence: Sequence
    rows: int
