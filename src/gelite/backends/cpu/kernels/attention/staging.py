"""Brings one block of keys and values into the cache as float32, and says who may see them."""

import numpy as np

from gelite.backends.cpu.kernels.attention.records import (
    BLOCK,
    Cache,
    Caches,
    Heads,
    Room,
    Tile,
    Work,
)
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    cast,
    inline,
    mask_to_bits,
    offset_of,
    prefetch,
    span,
    spans,
)

AHEAD = 8  # keys


@inline
def row_of(x: Heads, index: int, head: int, position: int) -> Pointer:
    return x.data + (index * x.batch + head * x.head + position * x.position)


@inline
def low_bits(count: int) -> int:
    return -1 if count >= BLOCK else (1 << max(count, 0)) - 1


@inline
def find_hidden(mask: Heads, tile: Tile, room: Room, first: int, count: int) -> bool:
    """Fill `room.hidden` for `count` keys from `first` on. False if no row sees any of them."""
    sequence, common = tile.sequence, -1
    for row in range(tile.live):
        position = room.positions[row]
        below, above = position + sequence.lowest - first, position + sequence.highest - first
        bits = low_bits(below) | ~low_bits(min(above + 1, count))
        if mask.width and bits != -1:
            entries = row_of(mask, tile.index, room.heads[row], position)
            for at in spans(count):
                hides = entries[at + (sequence.first_column + first)] != 0
                bits |= mask_to_bits(hides) << offset_of(at)
        room.hidden[row] = bits
        common &= bits
    return common != -1


@inline
def _locate(caches: Caches, tile: Tile, room: Room, first: int, count: int) -> None:
    """The block and the slot of `count` keys, and of those that are fetched ahead."""
    last = tile.sequence.keys - 1 - first
    if caches.block_size == 0:
        for j in range(count + AHEAD):
            room.blocks[j], room.slots[j] = tile.index, tile.sequence.first_key + first + j
        return
    entry, slot = divmod(first, caches.block_size)
    for j in range(count + AHEAD):
        room.blocks[j], room.slots[j] = caches.table[tile.index * caches.table_width + entry], slot
        slot += 1
        if slot == caches.block_size and j < last:
            entry, slot = entry + 1, 0


@inline
def _numbers(stored: Vector, factors: Pointer, at: Span, channels: int) -> Vector:
    wide = cast(stored, np.float32)
    return wide if factors is None else (wide + factors[at + channels]) * factors[at]


@inline
def _copy_row(target: Pointer, cache: Cache, head: int, heads: int, room: Room, j: int) -> None:
    """Lanes beyond the width become zeros."""
    x = cache.heads
    source = row_of(x, room.blocks[j], head, room.slots[j])
    later = row_of(x, room.blocks[j + AHEAD], head, room.slots[j + AHEAD])
    for d in range(0, x.width, LANES):
        column, lanes = cache.columns[d], x.width - d
        prefetch(later, column)
        stored, channel = source[span(column, lanes)], span(head * x.width + d, lanes)
        target[span(cache.targets[d])] = _numbers(stored, cache.factors, channel, heads * x.width)


@inline
def stage(caches: Caches, work: Work, tile: Tile, room: Room, first: int, count: int) -> None:
    _locate(caches, tile, room, first, count)
    for j in range(count):
        key, value = room.keys + j * work.depth, room.values + j * work.panel
        _copy_row(key, caches.key, tile.head, work.key_heads, room, j)
        if caches.rope.heads.width:
            _copy_row(key, caches.rope, tile.head, work.key_heads, room, j)
        _copy_row(value, caches.value, tile.head, work.key_heads, room, j)
