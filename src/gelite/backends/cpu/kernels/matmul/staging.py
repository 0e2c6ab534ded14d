"""Copies that bring an operand into the order or the dtype that a kernel reads."""

from collections.abc import Generator
from typing import TypeAlias

import numpy as np

from gelite.backends.cpu.kernels.rows import copy_row
from gelite.backends.cpu.kernels.shapes.transpose import transposition
from gelite.backends.cpu.runtime.launch import Operand, fixed, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions, NoKernel, host, temporary
from gelite.backends.cpu.simd import Pointer
from gelite.core.dtypes import DType, float32, float64, int32, is_integer
from gelite.core.rules import Ints

# `x = yield from staged(x)`
Staging: TypeAlias = Generator[Action, None, Operand]

_LARGEST_KEPT_WIDE = 1 << 16


def sum_dtype(dtype: DType) -> DType:
    """The type in which products of `dtype` are summed."""
    if dtype == float64:
        raise NoKernel
    return int32 if is_integer(dtype) else float32


@kernel
def _convert(start: int, stop: int, x: Pointer, y: Pointer) -> None:
    copy_row(y + start, x + start, stop - start)


def widened(x: Operand) -> Staging:
    """`x` in the type of its sums."""
    if x.dtype == sum_dtype(x.dtype):
        return x
    if x.value is not None and x.size <= _LARGEST_KEPT_WIDE:
        return fixed(np.array(x.value, sum_dtype(x.dtype), order="C"))
    wide = temporary(x.shape, sum_dtype(x.dtype))
    yield _convert.over(x.size)(x, wide)
    return wide


def keeps_memory_order(shape: Ints, order: Ints) -> bool:
    moved = [axis for axis in order if shape[axis] > 1]
    return moved == sorted(moved)


def transpose_into(x: Operand, order: Ints, y: Operand) -> Actions:
    try:
        yield from list(transposition(x, order, y))
    except NoKernel:
        yield host(lambda source, target: np.copyto(target, source.transpose(order)), x, y)


def transposed(x: Operand, order: Ints) -> Staging:
    shape = tuple(x.shape[axis] for axis in order)
    if keeps_memory_order(x.shape, order):
        return x.view(shape)
    y = temporary(shape, x.dtype)
    yield from transpose_into(x, order, y)
    return y


def in_order(y: Operand, order: Ints) -> tuple[Operand, Actions]:
    """A place to compute the tensor whose transpose by `order` is `y`, and the steps that then
    fill `y`."""
    shape = tuple(y.shape[axis] for axis in np.argsort(order))
    if keeps_memory_order(shape, order):
        return y.view(shape), iter(())
    draft = temporary(shape, y.dtype)
    return draft, transpose_into(draft, order, y)
