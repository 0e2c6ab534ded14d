"""Reductions over any set of axes, brought to one form: (outer, length, inner).

A group is the `length` values at one outer and one inner index. With `inner == 1` groups are rows,
and a kernel walks along one. Otherwise they are columns, and a kernel handles neighbouring groups
in the lanes of a vector.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.rows import copy_row, fill_row
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, Scratch
from gelite.backends.cpu.runtime.planning import Actions, host, temporary
from gelite.backends.cpu.simd import LANES, Pointer, Vector, inline, maximum, transpose_square
from gelite.core.dtypes import Array, DType
from gelite.core.rules import Ints
from gelite.core.sizes import opaque

# Long sums go block by block, in vector lanes within a block and in float64 across blocks, so that
# their error does not grow with their length.
SUM_BLOCK = 512

_SHORT_ROW = 2 * LANES
_WORTH_TRANSPOSING = 1 << 14  # elements; fewer would not repay compiling another kernel


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a + b


@inline
def multiply(a: Vector, b: Vector) -> Vector:
    return a * b


@inline
def larger_or_nan(a: Vector, b: Vector) -> Vector:
    """`maximum` as a function, which unlike a primitive can be an argument."""
    return maximum(a, b)


@opaque
def rows_in_batch(width: int) -> int:
    """How many rows a kernel takes through each of its passes together.

    The passes of one short row wait on each other, while those of different rows overlap. A batch
    fits the first-level cache, and its statistics fit one vector.
    """
    return min(max(1024 // width, 1), LANES)


def are_short_rows(count: int, width: int) -> bool:
    """Whether they go faster with a lane each, although that takes two transpositions."""
    return width <= _SHORT_ROW and not is_small(count * width, _WORTH_TRANSPOSING)


@inline
def rows_to_lanes(columns: Pointer, x: Pointer, count: int, width: int, staging: Pointer) -> None:
    """Vector j of `columns` gets element j of `count` short rows, which have a lane each.

    Both scratch arrays have `lanes_room(width)`, so that every square may be a whole one.
    """
    copy_row(staging, x, count * width)
    fill_row(staging + count * width, 0, (LANES - count) * width)
    for j in range(0, width, LANES):
        transpose_square(columns + j * LANES, LANES, staging + j, width, LANES, LANES)


@inline
def lanes_to_rows(y: Pointer, columns: Pointer, count: int, width: int, staging: Pointer) -> None:
    """The way back. What the last square spills into the next row, the first square mends."""
    for j in range((width - 1) & -LANES, -1, -LANES):
        transpose_square(staging + j, width, columns + j * LANES, LANES, LANES, LANES)
    copy_row(y, staging, count * width)


def lanes_room(width: int, dtype: DType) -> Scratch:
    return Scratch(dtype, (width + LANES) * LANES)


class Groups(NamedTuple):
    outer: int
    length: int
    inner: int

    @staticmethod
    def around(shape: Ints, axis: int) -> "Groups":
        return Groups(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def grouped(
    axes: Ints, inputs: Sequence[Operand], output: Operand, steps: Callable[..., Actions]
) -> Actions:
    """`steps(groups, *inputs, output)` for operands of one shape, reduced over the sorted `axes`.

    Axes that are not neighbours are moved to the end first, and back afterwards.
    """
    shape = output.shape
    axes = tuple(axis for axis in axes if shape[axis] > 1)
    first, end = (axes[0], axes[-1] + 1) if axes else (len(shape), len(shape))
    length = math.prod(shape[axis] for axis in axes)
    if math.prod(shape[first:end]) == length:
        groups = Groups(math.prod(shape[:first]), length, math.prod(shape[end:]))
        yield from steps(groups, *inputs, output)
        return
    order = (*(axis for axis in range(len(shape)) if axis not in axes), *axes)
    moved = [temporary(tuple(shape[axis] for axis in order), x.dtype) for x in (*inputs, output)]
    for source, target in zip(inputs, moved, strict=False):
        yield host(_transpose, source, target, order)
    yield from steps(Groups(output.size // length, length, 1), *moved)
    yield host(_transpose, moved[-1], output, tuple(np.argsort(order)))


def _transpose(source: Array, target: Array, order: Ints) -> None:
    np.copyto(target, source.transpose(order))
