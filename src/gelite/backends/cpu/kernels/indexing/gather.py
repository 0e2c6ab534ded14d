"""Gathering rows, and slicing."""

import math
from collections.abc import Callable
from typing import Any

from gelite.backends.cpu.kernels.shapes.transpose import as_bits, copy_row
from gelite.backends.cpu.runtime.direct import FEW_ELEMENTS, directly, is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import NoKernel, Steps, plans
from gelite.backends.cpu.simd import LANES, Pointer
from gelite.core.call import Call, flatten
from gelite.ops.indexing.slicing import strided_subscript

# A row is a plain copy, at which NumPy is as fast as one thread of ours.
_WORTH_SHARING = 16 * FEW_ELEMENTS


@kernel
def _gather_rows(
    start: int,
    stop: int,
    x: Pointer,
    indices: Pointer,
    y: Pointer,
    picks: int,
    length: int,
    width: int,
) -> None:
    """An item is a row of `y`. Each matrix of `length` rows in `x` gives `picks` of them."""
    matrix, pick = divmod(start, picks)
    for row in range(start, stop):
        index = indices[pick]
        index = index + length if index < 0 else index
        copy_row(y + row * width, x + (matrix * length + index) * width, width)
        matrix, pick = (matrix, pick + 1) if pick + 1 < picks else (matrix + 1, 0)


@plans("GatherV2")
def _gather(
    x: Operand, indices: Operand, axis: Operand, y: Operand, *, batch_dims: int, **_: bool
) -> Steps:
    assert axis.value is not None
    place = axis.value.item() % x.rank
    width = math.prod(x.shape[place + 1 :])
    if batch_dims or is_small(y.size, _WORTH_SHARING):
        raise NoKernel
    yield _gather_rows.over(y.size // width, cost=width + LANES)(
        as_bits(x), indices, as_bits(y), indices.size, x.shape[place], width
    )


@directly("StridedSliceV2")
def _sliced_view(call: Call) -> Callable[..., Any]:
    x, *bounds = flatten(call.inputs)
    subscript = (*strided_subscript(x.rank, bounds, call.attrs), ...)
    return lambda array, *_: array[subscript]
