"""The arguments of the online-softmax kernel, whose note is in `online`."""

from typing import NamedTuple

from gelite.backends.cpu.simd import Pointer
from gelite.ops.attention.sequences import Sequence

BLOCK = 64  # keys; a bit for each fits a word

# A row of `Work.sequences` is a `Sequence`, and then the number of its first tile.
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
    """Keys or values. Element d of a row lies at `columns[d]`, and is copied to `targets[d]`.

    An int8 cache has `factors`: its scales and then its offsets, each as (N, D).
    """

    heads: Heads
    columns: Pointer
    targets: Pointer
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
    largest: Heads
    sums: Heads


class Work(NamedTuple):
    """`group` query heads share a key head, and a tile has up to `rows` of their rows.

    In the room, a query or a key takes `depth` elements and a result `width`. Values are in panels
    that are `panel` wide. `counting` is 0, 1, 2 and so on, and the `*_rows` are its multiples.
    """

    sequences: Pointer
    count: int
    key_heads: int
    group: int
    rows: int
    depth: int
    width: int
    panel: int
    counting: Pointer
    key_rows: Pointer
    value_rows: Pointer
    score_rows: Pointer


class Room(NamedTuple):
    """A thread's working memory. A row has a head, a position, a word of the keys that it may
    not see, its largest score so far, and the total of its weights."""

    heads: Pointer
    positions: Pointer
    hidden: Pointer
    peaks: Pointer
    totals: Pointer
    queries: Pointer
    sums: Pointer
    query_panels: Pointer
    sum_panels: Pointer
    blocks: Pointer
    slots: Pointer
    keys: Pointer
    values: Pointer
    scores: Pointer


class Tile(NamedTuple):
    """An item: `rows` rows of one key head in one sequence, of which `live` are in use."""

    index: int
    head: int
    rows: int
    live: int
    sequence: Sequence
