"""Kernels of Range and OneHot."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.groups import Groups
from gelite.backends.cpu.kernels.rows import as_bits, fill_row
from gelite.backends.cpu.runtime.direct import directly, is_small
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import LANES, Pointer, cast, lane_numbers, offset_of, spans
from gelite.core.call import Call
from gelite.core.dtypes import Array, float64, int32, int64, is_float


@kernel
def _count(start: int, stop: int, y: Pointer, first: Any, delta: Any, wide: Pointer) -> None:
    for at in spans(start, stop):
        y[at] = (cast(lane_numbers(), wide) + offset_of(at)) * delta + first


@plans("Range")
def _range(start: Operand, limit: Operand, delta: Operand, y: Operand, **_: bool) -> Actions:
    if is_small(y.size):
        raise NoKernel
    number, wide = (float, float64) if is_float(y.dtype) else (int, int64)
    assert start.value is not None and delta.value is not None
    first, step = (number(x.item()) for x in (start.value, delta.value))
    yield _count.over(y.size)(y, first, step, Scratch(wide, 0))


@kernel
def _light(
    start: int, stop: int, x: Pointer, on: Pointer, off: Pointer, y: Pointer, groups: Groups
) -> None:
    """An item is a matrix of classes by the indices after the axis."""
    _, depth, inner = groups
    for item in range(start, stop):
        target = y + item * depth * inner
        fill_row(target, off[0], depth * inner)
        for i in range(inner):
            index = np.int64(x[item * inner + i])
            if 0 <= index < depth:
                target[index * inner + i] = on[0]


@plans("OneHot")
def _one_hot(
    x: Operand, depth: Operand, on: Operand, off: Operand, y: Operand, *, axis: int
) -> Actions:
    if is_small(y.size):
        raise NoKernel
    groups = Groups.around(y.shape, axis % y.rank)
    yield _light.over(groups.outer, cost=groups.length * groups.inner + LANES)(
        x, *map(as_bits, (on, off, y)), groups
    )


@directly("GetShape")
def _shapes(call: Call) -> Callable[..., Array]:
    return lambda *x: np.array([size for each in x for size in each.shape], int32)
