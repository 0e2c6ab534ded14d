"""The kernels of `internal.BlockMatMul`, which read the codes where they lie.

For a few rows, a vector holds words of one column. The codes at the same place in each word then
meet a vector of the row, which is put in that order beforehand. With more rows, a piece of the
weights at a time is dequantised for a GEMM.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.blocks import RowGroups, stored
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, pack_panels
from gelite.backends.cpu.kernels.matmul.pieces import compiled_in, multiply_pieces, multiply_rows
from gelite.backends.cpu.kernels.matmul.products import Matrices
from gelite.backends.cpu.kernels.strides import offsets
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    Pointer,
    Vector,
    cast,
    fma,
    gather,
    inline,
    lane_numbers,
    permute,
    prefetch_far,
    span,
    sum_lanes,
    view,
    zeros,
)
from gelite.core.dtypes import float32, int32
from gelite.core.rules import round_up

_MOST_ROWS = 6
_AHEAD = 512  # words


class _Blocks(NamedTuple):
    """A factor (see `matmul.pieces`) of `right.across` words a column, of which `1 << shift` make a
    block. `zero` is read only if it `varies`; `middle` stands for it."""

    right: Right
    bits: Any
    shift: int
    scale: Pointer
    zero: Pointer
    varies: int
    middle: float
    pack: Any = None
    weigh: Any = None


@inline
def _code(words: Vector, index: int, bits: int) -> Vector:
    return cast(words >> index * bits & (1 << bits) - 1, np.float32)


@kernel
def _order_rows(
    start: int, stop: int, x: Pointer, y: Pointer, depth: int, padded: int, per_word: int
) -> None:
    for row in range(start, stop):
        for k in range(0, padded, LANES * per_word):
            for index in range(per_word):
                places = lane_numbers() * per_word + (k + index)
                y[span(row * padded + k + index * LANES)] = gather(
                    x + row * depth, places, places < depth
                )


@inline
def _add_words(
    w: _Blocks, total: Vector, v: Pointer, first: int, count: int, lanes: Vector
) -> Vector:
    """`first` counts through all the words, and `count` of them are left in the column."""
    bits, blocks = w.bits(), span(first >> w.shift, (count + (1 << w.shift) - 1) >> w.shift)
    words = view(w.right.operand, np.int32)[span(first, count)]
    zero = permute(w.zero[blocks], lanes) if w.varies else cast(w.middle, total)
    even = odd = zeros(total)
    for index in range(0, 32 // bits, 2):
        even = fma(_code(words, index, bits) - zero, v[span(index * LANES)], even)
        odd = fma(_code(words, index + 1, bits) - zero, v[span((index + 1) * LANES)], odd)
    return fma(even + odd, permute(w.scale[blocks], lanes), total)


@inline
def _weigh(
    w: _Blocks, sums: Pointer, work: Pointer, v: Pointer, batch: int, first: int, columns: int
) -> None:
    length, lanes = w.right.across, lane_numbers() >> w.shift
    for j in range(columns):
        total, origin = zeros(sums), (first + j) * length
        for k in range(0, length, LANES):
            prefetch_far(w.right.operand, origin + k + _AHEAD)
            prefetch_far(w.scale, origin + k + _AHEAD >> w.shift)
            total = _add_words(w, total, v + k * (32 // w.bits()), origin + k, length - k, lanes)
        sums[j] = sum_lanes(total)


@inline
def _pack(
    w: _Blocks,
    panels: Pointer,
    room: int,
    row: int,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    """The words are transposed into the first rows, and become weights from the last row up."""
    (top, first), (depth, columns), bits = corner, piece, w.bits()
    per_word, length, codes = 32 // bits, w.right.across, view(panels, np.int32)
    source, count = w.right.operand + (first * length + top // per_word), -(-depth // per_word)
    pack_panels(codes, room, row, source, 1, length, count, columns)
    for j in range(0, columns, LANES):
        panel = j - j % TILE_COLUMNS
        width = in_vectors(min(TILE_COLUMNS, columns - panel))
        origin, real = panel * room + row * width + j - panel, lane_numbers() < columns - j
        places, block = lane_numbers() * (length >> w.shift), -1
        scale = zero = cast(w.middle, np.float32)
        for word in range(count - 1, -1, -1):
            own = (first + j) * length + top // per_word + word >> w.shift
            if own != block:
                scale, block = gather(w.scale + own, places, real), own
                zero = gather(w.zero + own, places, real) if w.varies else zero
            words = codes[span(origin + word * width)]
            for index in range(per_word):
                at = span(origin + (word * per_word + index) * width)
                panels[at] = (_code(words, index, bits) - zero) * scale


@plans("internal.BlockMatMul")
def _plan(
    x: Operand,
    codes: Operand,
    scale: Operand,
    zero: Operand | None,
    bias: Operand | None,
    y: Operand,
    *,
    bits: int,
    block_size: int,
) -> Actions:
    depth, columns, per_word, origin = x.shape[-1], y.shape[-1], 32 // bits, offsets((), ())
    rows, length = x.size // depth, codes.size // columns // 4
    factor = _Blocks(
        Right(codes.view((columns, length), int32), origin, 1, length, columns),
        compiled_in(bits),
        shift=(block_size // per_word).bit_length() - 1,
        scale=scale,
        zero=zero or scale,
        varies=int(zero is not None),
        middle=2.0 ** (bits - 1),
    )
    ending = stored(Matrices.of(y.view((rows, columns)), ()).as_target(()), Finish(bias))
    if rows > _MOST_ROWS:
        left = Matrices.of(x.view((rows, depth)), ()).as_left(())
        yield from multiply_pieces(left, factor._replace(pack=_pack), ending, float32, RowGroups())
        return
    ordered = temporary((rows, round_up(length, LANES) * per_word), float32)
    yield _order_rows.over(rows, cost=depth)(x, ordered, depth, ordered.shape[1], per_word)
    left = Matrices.of(ordered, ()).as_left(())
    yield multiply_rows(left, factor._replace(weigh=_weigh), ending, float32, RowGroups())
