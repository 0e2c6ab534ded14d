"""Products of int8, int4 and bfloat16 by the processor's dot-product instructions.

Note: products of words
-----------------------
Neighbouring terms along k share a 32-bit word: a quad of bytes, or a pair of bfloat16. A product of
words is then a GEMM like any other, with another instruction in its tile. Zeros fill a last word.

VNNI wants unsigned bytes on the left, so these get 128 added, and the header of each panel takes
back what its columns gain by that. AVX512-BF16 flushes subnormals. None can arise while every term
is 0 or at least 2^-56, so the left factor and each panel say whether they hold a smaller one, and
such tiles use ordinary multiply-adds.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.blocks import NOT_TINY, Left, RowGroups
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors
from gelite.backends.cpu.kernels.matmul.pieces import compiled_in, multiply_pieces, multiply_rows
from gelite.backends.cpu.kernels.matmul.staging import sum_dtype
from gelite.backends.cpu.runtime.launch import Operand, fixed, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions, temporary
from gelite.backends.cpu.simd import (
    LANES,
    LEFT_IS_UNSIGNED,
    LEFT_IS_WIDENED,
    TILE_COLUMNS,
    Pointer,
    Span,
    Vector,
    add_quads,
    as_words,
    cast,
    inline,
    min_lanes,
    offset_of,
    prefetch,
    prefetch_far,
    smaller,
    span,
    spans,
    sum_lanes,
    target,
    transpose_square,
    unsigned_excess,
    view,
    zeros,
)
from gelite.core.dtypes import DType, bfloat16, int4, int8, int16, uint8, uint32, uint64
from gelite.core.rules import ceil_div

# Intel's cores have the instruction too, but it is no faster there than two multiply-adds.
uses_pairs = target.HAS_BFLOAT16_DOT and target.IS_AMD

_TINY = (127 - 56 << 24) - 1  # 2^-56, as `_magnitudes` gives it
_STEPS_AHEAD = 2
_MOST_UNPACKED_ROWS = 2


def terms_per_word(dtype: DType) -> int:
    """Or 0, for a dtype whose products are not by words."""
    return 4 if dtype in (int8, uint8, int4) else 2 if dtype == bfloat16 and uses_pairs else 0


@inline
def _magnitudes(pairs: Vector) -> Vector:
    """The smaller of each pair, as an unsigned number by which 0 is the largest."""
    return smaller((pairs << 17) - 1, (pairs >> 16 << 17) - 1)


@kernel
def _stage_quads(
    start: int, stop: int, x: Pointer, y: Pointer, depth: int, steps: int, whole: int, flip: int
) -> None:
    """An item is a row, whose first `whole` words are copied. Lanes beyond it are read as 0."""
    for row in range(start, stop):
        source, terms = x + row * depth, y + 4 * row * steps
        for at in spans(whole):
            view(terms, np.uint32)[at] = view(source, np.uint32)[at] ^ (flip & 255) * 0x01010101
        for k in range(4 * whole, 4 * steps, LANES):
            terms[span(k, 4 * steps - k)] = source[span(k, depth - k)] ^ flip
        if LEFT_IS_WIDENED:
            quads = view(terms, np.uint64)
            for at in spans(steps):
                crossed = (quads[at] ^ quads[at] >> 16) & 0xFFFF0000
                quads[at] = quads[at] ^ crossed ^ crossed << 16


@kernel
def _lower_flag(start: int, stop: int, flag: Pointer) -> None:
    flag[0] = 0


@kernel
def _stage_pairs(
    start: int, stop: int, x: Pointer, y: Pointer, depth: int, steps: int, tiny: Pointer
) -> None:
    least = ~zeros(y)
    for row in range(start, stop):
        source, pairs = view(x, np.uint16) + row * depth, y + row * steps
        for k in range(0, 2 * steps, LANES):
            view(pairs, np.uint16)[span(k, 2 * steps - k)] = source[span(k, depth - k)]
        for at in spans(steps):
            least = smaller(least, _magnitudes(pairs[at]))
    if min_lanes(least) < _TINY:
        tiny[0] = 1


def in_words(x: Operand) -> Generator[Action, None, tuple[Operand, Operand]]:
    """A left factor with steps along its last axis, and the flag for tiny terms. A uint8 stands
    for 128 less."""
    *outer, depth = x.shape
    steps, rows = ceil_div(depth, terms_per_word(x.dtype)), x.size // depth
    if x.dtype == bfloat16:
        y, tiny = temporary((*outer, steps), uint32), temporary((1,), uint32)
        yield _lower_flag.over(1)(tiny)
        yield _stage_pairs.over(rows, cost=depth + LANES)(x, y, depth, steps, tiny)
        return y, tiny
    flip = -128 * ((x.dtype == uint8) != LEFT_IS_UNSIGNED)
    if depth % 4 == 0 and not (flip or LEFT_IS_WIDENED or x.dtype == int4):  # int4 lacks its sign
        return x.view((*outer, steps), uint32), fixed(NOT_TINY)
    y = temporary((*outer, steps), uint64 if LEFT_IS_WIDENED else uint32)
    terms = y.view(dtype=int16 if LEFT_IS_WIDENED else int8)
    if depth % 4 == 0 and x.rank > 2:  # longer rows
        rows, depth, steps = rows // outer[-1], depth * outer[-1], steps * outer[-1]
    source = x if x.dtype == int4 else x.view(dtype=int8)
    whole = 0 if LEFT_IS_WIDENED or x.dtype == int4 else depth // 4
    yield _stage_quads.over(rows, cost=depth // 4 + LANES)(source, terms, depth, steps, whole, flip)
    return y, fixed(NOT_TINY)


class Words(NamedTuple):
    """The factor of a matrix of `depth` rows that `can_pack`. `read` makes a vector of words from
    rows, and `summarise` the header of a panel."""

    right: Right
    depth: int
    terms: Any  # in a word
    read: Any
    summarise: Any
    pack: Any
    weigh: Any


def can_pack(dtype: DType, depth: int, down: int, across: int) -> bool:
    """Whether its rows are contiguous, or else its columns are whole words as they lie."""
    return across <= 1 or (down == 1 and dtype != int4 and depth % terms_per_word(dtype) == 0)


@inline
def _read_quads(rows: Pointer, at: Span, down: int, count: int) -> Vector:
    if count >= 4:
        return as_words(rows[at], rows[at + down], rows[at + 2 * down], rows[at + 3 * down])
    none = zeros(rows)
    second = rows[at + down] if count > 1 else none
    third = rows[at + 2 * down] if count > 2 else none
    return as_words(rows[at], second, third, none)


@inline
def _read_pairs(rows: Pointer, at: Span, down: int, count: int) -> Vector:
    bits = view(rows, np.uint16)
    return as_words(bits[at], bits[at + down] if count > 1 else zeros(bits))


@inline
def _summarise_quads(panel: Pointer, steps: int, width: int) -> None:
    if LEFT_IS_UNSIGNED:
        for j in range(0, width, LANES):
            total = cast(0, np.int32)
            for k in range(steps):
                total -= unsigned_excess(panel[span(k * width + j)])
            panel[span(j - width)] = total


@inline
def _summarise_pairs(panel: Pointer, steps: int, width: int) -> None:
    least = ~zeros(panel)
    for k in range(0, steps * width, LANES):
        least = smaller(least, _magnitudes(panel[span(k)]))
    panel[-width] = min_lanes(least) < _TINY


@inline
def pair_up(panel: Pointer, floats: Pointer, depth: int, width: int) -> None:
    """A panel of pairs, with its header, from rows of float32 that hold bfloat16 values. They may
    lie further on in the same memory."""
    bits = view(floats, panel)
    for k in range(0, depth, 2):
        for j in range(0, width, LANES):
            at = span(k * width + j)
            second = bits[at + width] if k + 1 < depth else zeros(panel)
            panel[span(k // 2 * width + j)] = bits[at] >> 16 | second
    _summarise_pairs(panel, (depth + 1) // 2, width)


@inline
def _interleave_rows(
    factor: Words, panels: Pointer, room: int, row: int, source: Pointer, depth: int, columns: int
) -> None:
    terms, down = factor.terms(), factor.right.down
    whole = columns - columns % TILE_COLUMNS
    rest, width = panels + whole * room, in_vectors(columns - whole)
    for k in range(0, depth, terms):
        rows, count = source + k * down, depth - k
        for column in range(0, whole if count >= terms else 0, TILE_COLUMNS):
            words = panels + (column * room + row * TILE_COLUMNS)
            for j in range(0, TILE_COLUMNS, LANES):
                line = (column + j) // LANES % terms
                prefetch_far(rows, (_STEPS_AHEAD * terms + line) * down + column + j)
                words[span(j)] = factor.read(rows, span(column + j), down, terms)
        for j in range(whole if count >= terms else 0, columns, LANES):
            panel = j - j % TILE_COLUMNS
            place = (
                panels + (panel * room + row * TILE_COLUMNS) if j < whole else rest + row * width
            )
            place[span(j - panel)] = factor.read(rows, span(j, columns - j), down, count)
        row += 1


@inline
def _turn_columns(
    panel: Pointer, width: int, source: Pointer, across: int, steps: int, columns: int
) -> None:
    for j in range(0, columns, LANES):
        strip = source + j * across
        for k in range(steps if columns - j < LANES else 0):
            panel[span(k * width + j)] = 0
        for k in range(0, steps, LANES):
            for line in range(LANES, 2 * LANES):
                prefetch_far(strip, line * across + k)
            transpose_square(
                panel + (k * width + j), width, strip + k, across, columns - j, steps - k
            )


@inline
def _pack_words(
    factor: Words,
    panels: Pointer,
    room: int,
    row: int,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    operand, batches, down, across, _ = factor.right
    (steps, columns), k = piece, corner[0] * factor.terms()
    source = operand + (batches[batch] + k * down + corner[1] * across)
    if across <= 1:
        depth = min(steps * factor.terms(), factor.depth - k)
        _interleave_rows(factor, panels, room, row, source, depth, columns)
    for j in range(0, columns, TILE_COLUMNS):
        count = min(TILE_COLUMNS, columns - j)
        panel = panels + (j * room + row * in_vectors(count))
        if across > 1:
            words = view(source + j * across, panels)
            _turn_columns(panel, in_vectors(count), words, across // factor.terms(), steps, count)
        factor.summarise(panel, steps, in_vectors(count))


@inline
def _with_quads(total: Vector, left: Vector, right: Vector) -> Vector:
    total = add_quads(total, left, right)
    return total - unsigned_excess(right) if LEFT_IS_UNSIGNED else total


@inline
def _dot_columns(
    sums: Pointer, v: Pointer, words: Pointer, across: int, steps: int, columns: int
) -> None:
    """Two columns at a time, while later ones are fetched."""
    for j in range(0, columns, 2):
        a, b = words + j * across, words + min(j + 1, columns - 1) * across
        first = second = zeros(sums)
        for at in spans(steps):
            prefetch(a, 2 * across + offset_of(at)), prefetch(b, 2 * across + offset_of(at))
            first, second = _with_quads(first, v[at], a[at]), _with_quads(second, v[at], b[at])
        sums[j], sums[j + 1] = sum_lanes(first), sum_lanes(second)


@inline
def _weigh_quads(
    factor: Words, sums: Pointer, work: Pointer, v: Pointer, batch: int, first: int, columns: int
) -> None:
    operand, batches, down, across, _ = factor.right
    matrix, depth = operand + (batches[batch] + first * across), factor.depth
    if across > 1:
        _dot_columns(sums, v, view(matrix, np.uint32), across // 4, depth // 4, columns)
        return
    for at in spans(columns):
        sums[at] = 0
    for k in range(0, depth, 4):
        rows, left = matrix + k * down, cast(v[k // 4], v)
        whole = columns - columns % LANES if k + 4 <= depth else 0
        for j in range(0, whole, LANES):
            prefetch(rows, (4 + j // LANES % 4) * down + j)
            sums[span(j)] = _with_quads(sums[span(j)], left, _read_quads(rows, span(j), down, 4))
        for at in spans(whole, columns):
            sums[at] = _with_quads(sums[at], left, _read_quads(rows, at, down, depth - k))


def multiply_words(
    left: Left, tiny: Operand, right: Right, depth: int, ending: Any, groups: RowGroups
) -> Actions:
    """`left` and `tiny` come from `in_words`; `depth` counts the rows of `right`."""
    dtype = right.operand.dtype
    read, summarise = (
        (_read_pairs, _summarise_pairs) if dtype == bfloat16 else (_read_quads, _summarise_quads)
    )
    terms = compiled_in(terms_per_word(dtype))
    factor = Words(right, depth, terms, read, summarise, _pack_words, _weigh_quads)
    is_thin = groups.are_thin(ending.y.rows.size, _MOST_UNPACKED_ROWS)
    if dtype != bfloat16 and right.operand.value is None and is_thin:
        yield multiply_rows(left, factor, ending, sum_dtype(dtype), groups)
    else:
        yield from multiply_pieces(left, factor, ending, sum_dtype(dtype), groups, tiny)
