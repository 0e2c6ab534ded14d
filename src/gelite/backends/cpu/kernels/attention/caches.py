"""Kernels of the writes to a cache. A graph may give `var` as the result, and nothing is copied."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gelite.backends.cpu.runtime.direct import IMPLEMENTATIONS
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Steps, host, plan_steps, temporary
from gelite.backends.cpu.simd import LANES, Pointer, spans
from gelite.core.call import Call
from gelite.core.dtypes import Array, bool_, int64
from gelite.core.plan import Plan
from gelite.ops.attention.caches import require_starts, slice_numbers


@kernel
def _copy(start: int, stop: int, var: Pointer, y: Pointer, in_place: Pointer) -> None:
    for at in spans(start, start if in_place[0] else stop):
        y[at] = var[at]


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
) -> Steps:
    """`find` checks the indices, and says where in `var` each of `count` rows of updates goes: in
    `unit`s of elements, or negative to skip it."""
    size = math.gcd(unit * var.dtype.itemsize, 4)
    word, words = np.dtype(f"u{size}"), unit * var.dtype.itemsize // size
    places, in_place = temporary((count,), int64), temporary((1,), bool_)

    def prepare(var: Array, y: Array, indices: Array, places: Array, in_place: Array) -> None:
        np.multiply(find(indices), words, out=places)
        in_place[0] = np.may_share_memory(var, y)

    yield host(prepare, var, y, indices, places, in_place)
    source, rows, target = (x.view((x.size // unit * words,), word) for x in (var, updates, y))
    yield _copy.over(target.size)(source, target, in_place)
    width = rows.size // count
    yield _write.over(width, cost=count, multiple=4 * LANES)(rows, target, places, count, width)


def _scatter(
    var: Operand, indices: Operand, updates: Operand, y: Operand, *, reduce: str, axis: int
) -> Steps:
    axis %= var.rank
    room, length, count = var.shape[axis], updates.shape[axis], math.prod(var.shape[:axis])
    firsts = np.arange(count).reshape(indices.size, -1) * room

    def find(starts: Array) -> Array:
        require_starts(starts, room, length)
        return np.ravel(firsts + starts[:, None])

    return _writing(var, indices, updates, y, math.prod(var.shape[axis + 1 :]), count, find)


def _scatter_nd_update(
    var: Operand, indices: Operand, updates: Operand, y: Operand, *, use_locking: bool
) -> Steps:
    depth, find = indices.shape[-1], partial(slice_numbers, shape=var.shape)
    unit = math.prod(var.shape[depth:])
    return _writing(var, indices, updates, y, unit, indices.size // depth, find)


def _over_var(planner: Callable[..., Steps], call: Call) -> Plan | None:
    if plan := plan_steps(call, planner):
        plan.may_overwrite = (0,)
    return plan


IMPLEMENTATIONS["Scatter"] = partial(_over_var, _scatter)
IMPLEMENTATIONS["ScatterNdUpdate"] = partial(_over_var, _scatter_nd_update)
