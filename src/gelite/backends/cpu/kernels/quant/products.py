"""Products of two quantised factors: exact sums of words, scaled on their way to memory."""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.blocks import RowGroups, Target, no_stride
from gelite.backends.cpu.kernels.matmul.gemm import stacked
from gelite.backends.cpu.kernels.matmul.products import Matrices, word_factors
from gelite.backends.cpu.kernels.matmul.staging import widened
from gelite.backends.cpu.kernels.matmul.words import multiply_words
from gelite.backends.cpu.kernels.quant.packed_scales import clamped, unpacked, whole_offsets
from gelite.backends.cpu.kernels.quant.spreads import Spread, row_of, values_at
from gelite.backends.cpu.runtime.launch import Operand
from gelite.backends.cpu.runtime.planning import Action, Actions, NoKernel, plans
from gelite.backends.cpu.simd import Pointer, Vector, cast, inline, rint, spans
from gelite.core.dtypes import float32, int8, int32, is_integer
from gelite.ops.matmul.products import matrix_order
from gelite.ops.quant.packed_scales import PACKED


class Scaling(NamedTuple):
    """Sums get `whole_bias`, and are then multiplied by `scale` and `tokens`, and get `bias`.
    `tokens` has a value for each row, from its row `first_token` on."""

    whole_bias: Spread
    scale: Spread
    tokens: Spread
    bias: Spread
    offset: Spread
    first_token: int = 0


class Scaled(NamedTuple):
    """An ending. Batches may have been stacked, so rows are counted through all of them, of which
    each has `height`: that finds a row's token, and its matrix's row of a bias."""

    y: Target
    scaling: Scaling
    rows_per_batch: int
    height: int
    result: Any
    finish: Any
    direct_stride: Any = no_stride


@inline
def _as_sums(sums: Vector, t: Vector, offset: Vector) -> Vector:
    return sums


@inline
def _as_floats(sums: Vector, t: Vector, offset: Vector) -> Vector:
    return t


@inline
def _as_bytes(sums: Vector, t: Vector, offset: Vector) -> Vector:
    return clamped(rint(t) + cast(whole_offsets(offset), t), -128, 127)


@inline
def _store(
    ending: Scaled,
    sums: Pointer,
    stride: int,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    y, (top, first) = ending.y, corner
    whole_bias, scale, tokens, bias, offset, first_token = ending.scaling
    scales, offsets = row_of(scale, batch, 0, first), row_of(offset, batch, 0, first)
    for i in range(piece[0]):
        matrix, row = divmod(batch * ending.rows_per_batch + top + i, ending.height)
        token = row_of(tokens, 0, 0, first_token + row)[0]
        wholes = row_of(whole_bias, batch, matrix, first)
        biases = row_of(bias, batch, matrix, first)
        target = y.operand + (y.batches[batch] + y.rows[top + i] + first)
        for at in spans(piece[1]):
            total = sums[at + i * stride] + values_at(wholes, whole_bias, at)
            t = cast(total, np.float32) * values_at(scales, scale, at) * token
            t += values_at(biases, bias, at)
            target[at] = ending.result(total, t, values_at(offsets, offset, at))


def staged_scaling(
    scale: Operand | None,
    offset: Operand | None,
    bias: Operand | None,
    tokens: Operand | None,
    is_stacked: bool = False,
) -> Generator[Action, None, Scaling]:
    def spread(values: Operand | None, neutral: float) -> Generator[Action, None, Spread]:
        if values is None:
            return Spread.repeating(neutral, float32)
        return Spread.of((yield from widened(values)), is_stacked)

    if scale and scale.dtype in PACKED:
        scale, offset = yield from unpacked(scale)
    whole_bias = Spread.repeating(0, int32)
    if bias and bias.dtype == int32:
        whole_bias, bias = Spread.of(bias, is_stacked), None
    return Scaling(
        whole_bias,
        (yield from spread(scale, 1)),
        Spread.of(tokens) if tokens else Spread.repeating(1, float32),
        (yield from spread(bias, -0.0)),
        (yield from spread(offset, 0)),
    )


def scaled(y: Target, scaling: Scaling, rows_per_batch: int, height: int) -> Scaled:
    result = {int32: _as_sums, int8: _as_bytes}.get(y.operand.dtype, _as_floats)
    return Scaled(y, scaling, rows_per_batch, height, result, _store)


@plans("QuantBatchMatmulV3")
def _quant_matmul(
    x1: Operand,
    x2: Operand,
    scale: Operand,
    offset: Operand | None,
    bias: Operand | None,
    pertoken_scale: Operand | None,
    y: Operand,
    *,
    dtype: int,
    transpose_x1: bool,
    transpose_x2: bool,
    group_size: int,
) -> Actions:
    if not is_integer(x1.dtype):
        raise NoKernel
    a, tiny, b = yield from word_factors(
        Matrices.of(x1, matrix_order(x1.rank, transpose_x1)),
        Matrices.of(x2, matrix_order(x2.rank, transpose_x2)).in_place(),
    )
    scaling = yield from staged_scaling(scale, offset, bias, pertoken_scale)
    batch, rows = y.shape[:-2], y.shape[-2]
    target = Matrices.of(y, ()).as_target(batch)
    left, right, target = stacked(a.as_left(batch), b.as_right(batch), target)
    ending = scaled(target, scaling, rows, rows)
    yield from multiply_words(left, tiny, right, b.shape[-2], ending, RowGroups())
