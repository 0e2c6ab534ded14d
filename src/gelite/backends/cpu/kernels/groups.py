"""Reductions over any set of axes, brought to one form: (outer, length, inner).

A group is the `length` values at one outer and one inner index. With `inner == 1` groups are rows,
and a kernel walks along one. Otherwise they are columns, and a kernel handles neighbouring groups
in the lanes of a vector.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand
from gelite.backends.cpu.runtime.planning import Actions, host, temporary
from gelite.backends.cpu.simd import LANES, Vector, inline, maximum
from gelite.core.dtypes import Array
from gelite.core.rules import Ints

# Long sums go block by block, in vector lanes within a block and in float64 across blocks, so that
# their error does not grow with their length.
SUM_BLOCK = 512


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a + b


@inline
def larger_or_nan(a: Vector, b: Vector) -> Vector:
    """`maximum` as a function, which unlike a primitive can be an argument."""
    return maximum(a, b)


def rows_in_batch(width: int) -> int:
    """How many rows a kernel takes through each of its passes together.

    The passes of one short row wait on each other, while those of different rows overlap. A batch
    fits the first-level cache, and its statistics fit one vector.
    """
    return min(max(1024 // width, 1), LANES)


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
