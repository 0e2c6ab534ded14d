"""Slices, views by strides, and triangles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.rows import as_bits, copy_row
from gelite.backends.cpu.kernels.shapes.copying import copy_all, copy_view
from gelite.backends.cpu.kernels.strides import strides_of
from gelite.backends.cpu.runtime.direct import directly, is_small, kernels_wanted
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import LANES, Pointer, spans
from gelite.core.call import Call, flatten
from gelite.core.data import memory
from gelite.core.dtypes import Array
from gelite.ops.indexing.indices import require_indices
from gelite.ops.indexing.slicing import sliced_range, strided_subscript
from gelite.ops.indexing.strided import View, checked_view


def _walk(item: slice | int, dim: int, stride: int) -> tuple[int, int, int]:
    """Along one axis of a slice: the offset of its first element, their number, and their
    stride."""
    if not isinstance(item, slice):
        return item % dim * stride, 1, 0
    if item == slice(None):
        return 0, dim, stride
    first, length = sliced_range(dim, item.start, item.stop, item.step)
    return first * stride, length, stride * (item.step or 1)


@plans("StridedSliceV2")
def _slice(x: Operand, *others: Any, **masks: int) -> Actions:
    """A view costs nothing, but ends a launch chain."""
    if not kernels_wanted():
        raise NoKernel
    *bounds, y = others
    subscript = strided_subscript(x.rank, [each and each.spec for each in bounds], masks)
    items = (item for item in subscript if item is not None)
    walks = list(map(_walk, items, x.shape, strides_of(x.shape)))
    firsts, shape, strides = zip(*walks, strict=True) if walks else ((), (), ())
    return copy_view(x, View(shape, strides, sum(firsts)), y)


@directly("StridedSliceV2")
def _sliced_view(call: Call) -> Callable[..., Any]:
    x, *bounds = flatten(call.inputs)
    subscript = (*strided_subscript(x.rank, bounds, call.attrs), ...)
    return lambda array, *_: array[subscript]


def _view_of(x: Operand, size: Operand, stride: Operand, offset: Operand) -> View:
    return checked_view(x.size, size.spec, stride.spec, offset.spec)


@plans("AsStrided")
def _as_strided(*operands: Operand) -> Actions:
    x, y = operands[0], operands[-1]
    if is_small(y.size):
        raise NoKernel
    return copy_view(x, _view_of(*operands[:4]), y)


def _may_overlap(view: View) -> bool:
    extent = 1
    for stride, dim in sorted(zip(view.strides, view.shape, strict=True)):
        if dim > 1 and stride < extent:
            return True
        extent += stride * (dim - 1)
    return False


@plans("ViewCopy")
def _view_copy(*operands: Operand) -> Actions:
    dst, src, y = operands[::4]
    target = _view_of(*operands[:4])
    if is_small(y.size) or 0 in target.shape or _may_overlap(target):
        raise NoKernel
    yield from copy_all(dst, y)
    yield from copy_view(src, _view_of(*operands[4:8]), y, target)


@kernel
def _cut_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    height: int,
    width: int,
    diagonal: int,
    upper: int,
) -> None:
    """An item is a row, which keeps what lies before `diagonal`, or if `upper` the rest."""
    for row in range(start, stop):
        cut = min(max(row % height + diagonal, 0), width)
        first, end = (cut, width) if upper else (0, cut)
        copy_row(y + (row * width + first), x + (row * width + first), end - first)
        for at in spans(0 if upper else cut, cut if upper else width):
            y[at + row * width] = 0


def _triangle(upper: int, x: Operand, y: Operand, *, diagonal: int) -> Actions:
    if is_small(y.size):
        raise NoKernel
    height, width = x.shape[-2:]
    cut = min(max(diagonal, -height - 1), width) + 1 - upper
    yield _cut_rows.over(x.size // width, cost=width + LANES)(
        as_bits(x), as_bits(y), height, width, cut, upper
    )


plans("Tril")(partial(_triangle, 0))
plans("Triu")(partial(_triangle, 1))


@directly("IndexFill")
def _fill_slices(call: Call) -> Callable[..., Array]:
    axis = call.attrs["dim"] % call.outputs[0].rank

    def fill(x: Array, indices: Array, value: Array) -> Array:
        require_indices("indices", indices, x.shape[axis])
        y = memory.empty(x.shape, x.dtype)
        np.copyto(y, x)
        y.swapaxes(0, axis)[indices] = value.reshape(())
        return y

    return fill
