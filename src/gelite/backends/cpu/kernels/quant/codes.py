"""Quantised weights as a factor of a GEMM, which dequantises them a piece at a time."""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, pack_panels
from gelite.backends.cpu.kernels.matmul.words import pair_up
from gelite.backends.cpu.kernels.quant.spreads import Spread, row_of, values_at
from gelite.backends.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    Pointer,
    Vector,
    as_stored,
    cast,
    inline,
    lane_numbers,
    prefetch,
    reinterpret,
    select,
    span,
    view,
)
from gelite.ops.quant.weights import PER_WORD


class Codes(NamedTuple):
    """Each element of `right` holds the codes of `deep` rows and `wide` columns, of `bits` each.
    `group` rows share a row of `scale`, and of `offset` if they are `shifted`.

    `dequantise` suits the dtype of the scales. `reader` is for `weigh`.
    """

    right: Right
    depth: int
    deep: int
    wide: int
    bits: int
    group: int
    scale: Spread
    offset: Spread
    shifted: int
    dequantise: Any
    pack: Any = None
    weigh: Any = None
    reader: Any = None


@inline
def to_float16(factor: Codes, q: Vector, scale: Vector, offset: Vector) -> Vector:
    half = factor.scale.operand
    return as_stored((as_stored(q + offset, half) if factor.shifted else q) * scale, half)


@inline
def to_bfloat16(factor: Codes, q: Vector, scale: Vector, offset: Vector) -> Vector:
    """A NaN here has no low bits, so it needs no care."""
    bits = reinterpret((q + offset) * scale, np.uint32)
    return reinterpret(bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000, q)


@inline
def weights_of_group(factor: Codes, scale: float, offset: float) -> Vector:
    """What each code of 4 bits stands for."""
    q = cast(lane_numbers() << 28 >> 28, np.float32)
    return factor.dequantise(factor, q, cast(scale, q), cast(offset, q))


@inline
def _spread_nibbles(
    panels: Pointer, room: int, row: int, source: Pointer, right: Right, piece: tuple[int, int]
) -> None:
    """A lane for each column, from words that are packed along N."""
    lanes, (depth, columns), across = lane_numbers(), piece, right.across
    for k in range(depth):
        words = source + k * right.down
        for j in range(0, columns, LANES):
            panel, word = j - j % TILE_COLUMNS, j // PER_WORD
            prefetch(words, 4 * right.down + word * across)
            second = words[min(word + 1, columns // PER_WORD - 1) * across]
            both = select(lanes < PER_WORD, cast(words[word * across], lanes), second)
            width = in_vectors(min(TILE_COLUMNS, columns - panel))
            panels[span(panel * room + (row + k) * width + j - panel)] = both >> (lanes & 7) * 4


@inline
def _dequantise_strip(
    factor: Codes, strip: Pointer, width: int, batch: int, corner: tuple[int, int], piece: Any
) -> None:
    """A vector's width of codes becomes weights in place. It goes from the last row up, as words
    that are packed along K lie in the first."""
    (top, first), (end, columns) = corner, piece
    codes, at, spare = view(strip, np.int32), span(0, columns), 32 - factor.bits
    rows_shift, last_nibble = 3 * (factor.deep > 1), factor.deep - 1
    while end > 0:
        group = (top + end - 1) // factor.group
        scale = values_at(row_of(factor.scale, batch, group, first), factor.scale, at)
        offset = values_at(row_of(factor.offset, batch, group, first), factor.offset, at)
        start = max(group * factor.group - top, 0)
        for k in range(end - 1, start - 1, -1):
            q = codes[span((k >> rows_shift) * width)] << spare - 4 * (k & last_nibble) >> spare
            strip[span(k * width)] = factor.dequantise(factor, cast(q, strip), scale, offset)
        end = start


@inline
def pack_codes(
    factor: Codes,
    panels: Pointer,
    room: int,
    row: int,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    (k, first), (depth, columns), codes = corner, piece, view(panels, np.int32)
    operand, batches, down, across, _ = factor.right
    source = operand + (batches[batch] + k // factor.deep * down + first // factor.wide * across)
    if factor.wide > 1:
        _spread_nibbles(codes, room, row, source, factor.right, piece)
    else:
        pack_panels(codes, room, row, source, down, across, depth // factor.deep, columns)
    for j in range(0, columns, LANES):
        panel = j - j % TILE_COLUMNS
        width = in_vectors(min(TILE_COLUMNS, columns - panel))
        strip = panels + (panel * room + row * width + j - panel)
        _dequantise_strip(factor, strip, width, batch, (k, first + j), (depth, columns - j))


@inline
def pack_code_pairs(
    factor: Codes,
    panels: Pointer,
    room: int,
    row: int,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    """`pack_codes` for a product of bfloat16 words, where a step is two rows."""
    floats, k, columns = view(panels, np.float32), 2 * corner[0], piece[1]
    depth = min(2 * piece[0], factor.depth - k)
    pack_codes(factor, floats, 2 * room, 2 * row, batch, (k, corner[1]), (depth, columns))
    for j in range(0, columns, TILE_COLUMNS):
        width = in_vectors(min(TILE_COLUMNS, columns - j))
        start = j * room + row * width
        pair_up(panels + start, floats + 2 * start, depth, width)
