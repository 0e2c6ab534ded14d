"""Kernels of the writes to a cache. A graph may give `var` as the result, and nothing is copied."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gelite.backends.cpu.kernels.shapes.copying import copy_unless_same
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, host, plans, temporary
from gelite.backends.cpu.simd import LANES, Pointer, spans
from gelite.core.dtypes import Array, int64
from gelite.ops.attention.caches import require_starts, slice_numbers


@kernel
def _write(
    start: int, stop: int, updates: Pointer, y: Pointer, places: Pointer, count: int, width: int
) -> None:
    """An item is a column of the updates, whose rows go in order so that the last one wins."""
    for row in range(count):
        if places[row] >= 0:
            target, source = y + places[row], updates + row * width
            for at in spans(start, stop):
                target[at] = source[at]


def _writing(
    var: Operand,
    indices: Operand,
    updates: Operand,
    y: Operand,
    unit: int,
    count: int,
    find: Callable[[Array], Array],
) -> Actions:
    """`find` checks the indices, and says where in `var` each of `count` rows of updates goes: in
    `unit`s of elements, or negative to skip it."""
    size = math.gcd(unit * var.dtype.itemsize, 4)
    word, words = np.dtype(f"u{size}"), unit * var.dtype.itemsize // size
    places = temporary((count,), int64)
    yield host(lambda given, to: np.multiply(find(given), words, out=to), indices, places)
    source, rows, target = (x.view((x.size // unit * words,), word) for x in (var, updates, y))
    yield from copy_unless_same(source, target)
    width = rows.size // count
    yield _write.over(width, cost=count, multiple=4 * LANES)(rows, target, places, count, width)


@plans("Scatter")
def _scatter(
    var: Operand, indices: Operand, updates: Operand, y: Operand, *, reduce: str, axis: int
) -> Actions:
    axis %= var.rank
    room, length, count = var.shape[axis], updates.shape[axis], math.prod(var.shape[:axis])
    firsts = np.arange(count).reshape(indices.size, -1) * room

    def find(starts: Array) -> Array:
        require_starts(starts, room, length)
        return np.ravel(firsts + starts[:, None])

    return _writing(var, indices, updates, y, math.prod(var.shape[axis + 1 :]), count, find)


@plans("ScatterNdUpdate")
def _scatter_nd_update(
    var: Operand, indices: Operand, updates: Operand, y: Operand, *, use_locking: bool
) -> Actions:
    depth, find = indices.shape[-1], partial(slice_numbers, shape=var.shape)
    unit = math.prod(var.shape[depth:])
    return _writing(var, indices, updates, y, unit, indices.size // depth, find)
