"""Walking several arrays together over one shape, each with strides of its own."""

import math
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    gather,
    inline,
    mask_to_bits,
    permute,
    select,
    span,
)
from gelite.core.dtypes import Array
from gelite.core.rules import Ints
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import Shape


class Axis(NamedTuple):
    """A size, and the stride of each array along it, in elements."""

    size: int
    strides: Ints


def strides_of(shape: Shape, rank: int = 0) -> Ints:
    """The strides of a C-contiguous array when it is broadcast, to `rank` if that is higher."""
    own = (math.prod(shape[axis + 1 :]) if dim > 1 else 0 for axis, dim in enumerate(shape))
    return (*[0] * (rank - len(shape)), *own)


def merged_axes(shape: Shape, strides: Sequence[Ints], *, at_least: int) -> list[Axis]:
    """The fewest axes that make the same walk, with leading ones of size 1 to reach `at_least`."""
    axes: list[Axis] = []
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if axes and axes[-1].strides == tuple(size * step for step in steps):
            axes[-1] = Axis(axes[-1].size * size, steps)
        elif size > 1:
            axes.append(Axis(size, steps))
    return [Axis(1, (0,) * len(strides))] * (at_least - len(axes)) + axes


def table_of(axes: Sequence[Axis]) -> Array:
    """What `offset_at` reads: the number of axes, their sizes, then each array's strides."""
    return _table_of(tuple(axes))


@opaque
def _table_of(axes: tuple[Axis, ...]) -> Array:
    columns = zip(*((axis.size, *axis.strides) for axis in reversed(axes)), strict=True)
    return np.array([len(axes), *(entry for column in columns for entry in column)], np.int64)


@opaque
def offsets(shape: Shape, strides: Ints) -> Array:
    """Where each element of a strided array lies, in row-major order. It must not be changed."""
    table, count, step = None, 1, 0  # of the inner axes, and of the run of axes before those
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if count == 1 or size == 1 or stride == count * step:
            count, step = count * size, step if count > 1 else stride
        else:
            table, count, step = _before(table, count, step), size, stride
    return _before(table, count, step)


def _before(inner: Array | None, count: int, stride: int) -> Array:
    outer = _progression(count, stride)
    return outer if inner is None else np.add.outer(outer, inner).ravel()


_progressions: WeakValueDictionary[int, Array] = WeakValueDictionary()


def _progression(count: int, stride: int) -> Array:
    """The longest in use serves all that have its stride, at all sizes."""
    table = _progressions.get(stride)
    if table is None or len(table) < count:
        table = _progressions[stride] = np.arange(count + count // 2) * stride
        table.flags.writeable = False
    return table[:count]


@opaque
def shifted(table: Array, amount: int) -> Array:
    return table + amount


@opaque
def outer_sums(outer: Array, inner: Array) -> Array:
    return np.add.outer(outer, inner).ravel()


@inline
def gather_near(row: Pointer, length: int, cells: Vector, wanted: Vector) -> Vector:
    """`gather` from a row of `length`, which is one load if the cells lie close after the first."""
    first = max(cells[0], 0)
    steps = cells - first
    if mask_to_bits(wanted & ((steps < 0) | (steps >= LANES))):
        return gather(row, cells, wanted)
    return select(wanted, permute(row[span(first, length - first)], steps), 0)


@inline
def offset_at(table: Pointer, index: int, array: int) -> int:
    """How far into array number `array` step `index` of the walk lies."""
    depth, offset = table[0], 0
    for axis in range(1, depth):
        index, step = divmod(index, table[axis])
        offset += step * table[axis + (array + 1) * depth]
    return offset + index * table[(array + 2) * depth] if depth else 0
