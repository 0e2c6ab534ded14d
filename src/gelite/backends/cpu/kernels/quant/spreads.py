"""Scales, offsets and biases as kernels read them: with a value for each column, or one for all."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.staging import transposed
from gelite.backends.cpu.kernels.strides import strides_of
from gelite.backends.cpu.runtime.launch import Operand, fixed
from gelite.backends.cpu.runtime.planning import Action
from gelite.backends.cpu.simd import Pointer, Span, Vector, cast, inline
from gelite.core.dtypes import DType


class Spread(NamedTuple):
    """Values of shape [batches, rows, columns], where a stride of 0 repeats one."""

    operand: Pointer
    per_batch: int
    down: int
    across: int

    @staticmethod
    def of(operand: Operand, stacked: bool = False) -> "Spread":
        """The first axis of a `stacked` operand is for the batches, and the last for columns."""
        batches, columns = operand.shape[0] if stacked else 1, (1, *operand.shape)[-1]
        return Spread(operand, *strides_of((batches, operand.size // (batches * columns), columns)))

    @staticmethod
    def repeating(value: float, dtype: DType) -> "Spread":
        return Spread(fixed(np.full(1, value, dtype)), 0, 0, 0)


def columns_last(operand: Operand, flipped: bool) -> Generator[Action, None, Operand]:
    """The operand, with its last two axes swapped if they are `flipped`."""
    order = list(range(operand.rank))
    order[-2:] = order[-2:][::-1] if flipped else order[-2:]
    if operand.value is not None:
        return fixed(np.asarray(operand.value.transpose(order), order="C"))
    return (yield from transposed(operand, tuple(order)))


@inline
def row_of(spread: Spread, batch: int, row: int, first: int) -> Pointer:
    return spread.operand + (batch * spread.per_batch + row * spread.down + first * spread.across)


@inline
def values_at(row: Pointer, spread: Spread, at: Span) -> Vector:
    return row[at] if spread.across else cast(row[0], row)
