"""Planners of products with quantised weights."""

from collections.abc import Generator
from typing import Any

from gelite.backends.cpu.kernels.matmul.blocks import RowGroups, stored
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.packing import shared
from gelite.backends.cpu.kernels.matmul.pieces import compiled_in, multiply_pieces, multiply_rows
from gelite.backends.cpu.kernels.matmul.products import Matrices, word_rows
from gelite.backends.cpu.kernels.matmul.staging import widened
from gelite.backends.cpu.kernels.matmul.words import terms_per_word
from gelite.backends.cpu.kernels.quant import gemv_across, gemv_down
from gelite.backends.cpu.kernels.quant.bitcast import pack_nibbles
from gelite.backends.cpu.kernels.quant.codes import (
    Codes,
    pack_code_pairs,
    pack_codes,
    to_bfloat16,
    to_float16,
)
from gelite.backends.cpu.kernels.quant.spreads import Spread, columns_last
from gelite.backends.cpu.runtime.launch import Operand, fixed
from gelite.backends.cpu.runtime.planning import Action, Actions, NoKernel, plans
from gelite.backends.cpu.simd import LANES
from gelite.backends.cpu.simd.target import HAS_AVX512
from gelite.core.dtypes import float16, float32, int4, int8, int32, is_integer
from gelite.core.tensor_spec import Shape
from gelite.ops.matmul.products import matrix_order
from gelite.ops.quant.weights import PER_WORD, is_flipped

gemv = gemv_down if HAS_AVX512 else gemv_across

# With more rows than these, it pays to dequantise each piece just once.
_MOST_ROWS_OF_NIBBLES, _MOST_ROWS_OF_BYTES = 6, 2
_MOST_ROWS_OF_FLOATS = 6  # with more, it also pays to pair up bfloat16 weights


def float_rows(a: Matrices) -> Generator[Action, None, Matrices]:
    """A left factor in float32, with contiguous rows."""
    if a.strides[-1] > 1:
        a = yield from a.copied()
    return Matrices((yield from widened(a.operand)), *a[1:])


def _in_nibbles(b: Matrices) -> Matrices:
    """Constant int4 weights packed as in their file, which halves the memory that a row reads."""
    weight = b.operand
    *outer, last = weight.shape
    is_stored = weight.value is not None and weight.value.flags.c_contiguous
    if weight.dtype != int4 or not is_stored or last % PER_WORD or len(outer) not in b.order[-2:]:
        return b
    whole = b.as_right(b.shape[:-2])
    words = shared(
        whole, 0, weight.size // PER_WORD, int32, lambda y, x: pack_nibbles(x.operand, y)
    )
    return Matrices.of(fixed(words.reshape(*outer, last // PER_WORD)), b.order)


def staged_codes(
    weight: Operand,
    scale: Operand,
    offset: Operand | None,
    depth: int,
    group_size: int,
    transposed: bool,
) -> Generator[Action, None, Codes]:
    """Of a matrix of weights or of a stack of them, whose parameters are stacked too."""
    is_stacked = weight.rank == 3

    def spread(values: Operand) -> Generator[Action, None, Spread]:
        flipped = is_flipped(values.shape[is_stacked:], transposed, group_size)
        return Spread.of((yield from columns_last(values, flipped)), is_stacked)

    b = Matrices.of(weight, matrix_order(weight.rank, transposed)).in_place()
    if min(b.strides[-2:]) > 1:
        b = yield from b.copied()
    b = _in_nibbles(b)
    right, deep, wide = b.as_right(b.shape[:-2]), depth // b.shape[-2], 1
    if b.operand.dtype != int32:
        right = right._replace(operand=b.operand.view(dtype=int8))
    elif deep == 1:
        right, wide = right._replace(columns=right.columns * PER_WORD), PER_WORD
    return Codes(
        *(right, depth, deep, wide, 8 if weight.dtype == int8 else 4),
        min(group_size or depth, depth),
        (yield from spread(scale)),
        (yield from spread(offset)) if offset else Spread.repeating(0, scale.dtype),
        int(offset is not None),
        to_float16 if scale.dtype == float16 else to_bfloat16,
    )


def _bytes_in_words(codes: Codes) -> Codes | None:
    """With bytes four to a word, and strides that count words; None if the sizes do not suit."""
    right = codes.right
    if codes.depth % LANES or codes.group % LANES or right.columns % PER_WORD:
        return None
    if codes.deep * codes.wide > 1:
        return codes
    if right.down == 1:
        return codes._replace(right=right._replace(across=right.across // 4), deep=4)
    return codes._replace(right=right._replace(down=right.down // 4), wide=4)


def multiply_codes(
    a: Matrices, batch: Shape, codes: Codes, ending: Any, groups: RowGroups
) -> Actions:
    rows = a.shape[-2]
    if terms_per_word(a.operand.dtype) and not groups.are_thin(rows, _MOST_ROWS_OF_FLOATS):
        a, tiny = yield from word_rows(a)
        left, factor = a.as_left(batch), codes._replace(pack=pack_code_pairs)
        yield from multiply_pieces(left, factor, ending, float32, groups, tiny, is_compressed=True)
        return
    left = (yield from float_rows(a)).as_left(batch)
    most = _MOST_ROWS_OF_NIBBLES if codes.bits == 4 else _MOST_ROWS_OF_BYTES
    if groups.are_thin(rows, most) and (words := _bytes_in_words(codes)):
        factor = gemv.reading(words, compiled_in((words.deep, words.wide, words.bits)))
        yield multiply_rows(left, factor, ending, float32, groups, gemv.WORK, gemv_down.SIDE)
    else:
        yield from multiply_pieces(left, codes._replace(pack=pack_codes), ending, float32, groups)


@plans("WeightQuantBatchMatmulV2")
def _weight_quant_matmul(
    x: Operand,
    weight: Operand,
    scale: Operand,
    offset: Operand | None,
    quant_scale: None,
    quant_offset: None,
    bias: Operand | None,
    y: Operand,
    *,
    transpose_x: bool,
    transpose_weight: bool,
    antiquant_group_size: int,
    **_: int,
) -> Actions:
    if not is_integer(weight.dtype):
        raise NoKernel
    a = Matrices.of(x, matrix_order(2, transpose_x))
    layout = (a.shape[1], antiquant_group_size, transpose_weight)
    codes = yield from staged_codes(weight, scale, offset, *layout)
    ending = stored(Matrices.of(y, ()).as_target(()), (yield from Finish(bias).staged()))
    yield from multiply_codes(a, (), codes, ending, RowGroups())
