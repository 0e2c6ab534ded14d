"""TruncatedNormal.

Five groups in six are just their first block. The others are listed with their values, and
completed together from further blocks. A lane holds a group, as four vectors; a value of 2 or more
in magnitude stands for none, as the last two always do in float64.
"""

from typing import Any, TypeAlias

from gelite.backends.cpu.kernels.random.philox import (
    Blocks,
    Start,
    advanced,
    blocks_at,
    box_muller,
    normal_floats,
    start_of,
    uniform_pair,
    word_values,
)
from gelite.backends.cpu.kernels.random.plain import store_values
from gelite.backends.cpu.kernels.random.stream_plans import draws
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Static,
    Vector,
    active,
    cast,
    count_lanes,
    inline,
    interleave,
    lane_numbers,
    larger,
    length_of,
    mask_to_bits,
    offset_of,
    select,
    spans,
    store_packed,
)
from gelite.core.dtypes import compute_dtype, float64, uint32
from gelite.ops.random.philox import values_per_block
from gelite.ops.random.plain import BLOCKS_PER_TRUNCATED_VALUE, TRUNCATION

Groups: TypeAlias = tuple[Vector, Vector, Vector, Vector]

_TILE = 4096
_COLUMN = _TILE // 2 + LANES


@inline
def _normal_doubles(blocks: Blocks) -> Groups:
    u, turns = uniform_pair(blocks)
    sine, cosine = box_muller(u, turns)
    return sine, cosine, cast(TRUNCATION, u), cast(TRUNCATION, u)


@inline
def _pairs_in_order(groups: Groups) -> Any:
    return interleave(groups[0], groups[1])


@inline
def _incomplete(groups: Groups, width: int) -> Vector:
    largest = larger(abs(groups[0]), abs(groups[1]))
    if width == 4:
        largest = larger(largest, larger(abs(groups[2]), abs(groups[3])))
    return largest >= TRUNCATION


@inline
def _prepended(candidates: Groups, groups: Groups) -> Groups:
    """The first four values of the good `candidates` followed by `groups`."""
    a, b, c, d = groups
    for z in candidates[::-1]:
        good = abs(z) < TRUNCATION
        a, b, c, d = select(good, z, a), select(good, a, b), select(good, b, c), select(good, c, d)
    return a, b, c, d


@inline
def _completed(
    origin: Start, read: Any, width: int, places: Pointer, listed: Pointer, at: Span
) -> Groups:
    none = cast(TRUNCATION, listed)
    rest = (listed[at + 2 * _COLUMN], listed[at + 3 * _COLUMN]) if width == 4 else (none, none)
    groups, going = (listed[at], listed[at + _COLUMN], rest[0], rest[1]), True
    while going:
        origin = advanced(origin, 1)
        fresh = read(blocks_at(origin, places[at] * BLOCKS_PER_TRUNCATED_VALUE, 0))
        groups = _prepended(groups, _prepended(fresh, (none, none, none, none)))
        going = mask_to_bits(active(at) & _incomplete(groups, width)) != 0
    return groups


@kernel
def _fill_truncated(
    start: int,
    stop: int,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    read: Any,
    in_order: Any,
    width: int,
    places: Pointer,
    listed: Pointer,
    tile: Pointer,
) -> None:
    """The last vectors of `tile` carry completed groups on the way to their places."""
    step = width * LANES
    for first in range(start, stop, _TILE):
        origin = advanced(start_of(key, counter), first * BLOCKS_PER_TRUNCATED_VALUE)
        size, count = min(_TILE, stop - first), 0
        for i in range(0, size, step):
            place = cast(lane_numbers(), places) * width + i
            groups = read(blocks_at(origin, place * BLOCKS_PER_TRUNCATED_VALUE, 0))
            store_values(tile + i, 0, step, in_order(groups))
            short, column = _incomplete(groups, width), 0
            store_packed(places + count, place, short)
            for z in groups:
                store_packed(listed + (column + count), z, short)
                column += _COLUMN
            count += count_lanes(short)
        for at in spans(count):
            groups = _completed(origin, read, width, places, listed, at)
            store_values(tile + _TILE, 0, step, in_order(groups))
            for lane in range(length_of(at)):
                target = tile + places[offset_of(at) + lane]
                for i in range(width):
                    target[i] = tile[_TILE + lane * width + i]
        for at in spans(size):
            y[at + first] = tile[at]


@draws("TruncatedNormal")
def _truncated(shape: Operand, key: Operand, counter: Operand, y: Operand, **_: Any) -> Actions:
    wide = compute_dtype(y.dtype)
    readers = (
        (_normal_doubles, _pairs_in_order) if wide == float64 else (normal_floats, word_values)
    )
    scratch = Scratch(uint32, _COLUMN), Scratch(wide, 4 * _COLUMN), Scratch(wide, _TILE + 4 * LANES)
    yield _fill_truncated.over(y.size, cost=3, multiple=_TILE)(
        y, key, counter, *readers, Static(values_per_block(y.dtype)), *scratch
    )
