"""Running sums and products, which are kept in 64 bits, and running minima."""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.groups import Groups, add, multiply
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import LANES, Pointer, cast, inline, offset_of, select, span, spans
from gelite.core.dtypes import REALS, float64, int64, is_float
from gelite.core.rules import ceil_div

_STRIP = 512  # columns, whose sums stay in the first-level cache


@inline
def _as_double(x: Any) -> Any:
    return np.float64(x)


@inline
def _as_long(x: Any) -> Any:
    return np.int64(x)


class _Scan(NamedTuple):
    """A scan starts at `first`, and moves by `step`, 1 or -1. A total is stored `lag` steps on."""

    first: int
    step: int
    lag: int
    identity: int
    join: Any


@kernel
def _scan_rows(
    start: int, stop: int, x: Pointer, y: Pointer, length: int, scan: _Scan, wide: Any
) -> None:
    step, count = scan.step, length - scan.lag
    for row in range(start, stop):
        origin, total = row * length + scan.first, wide(scan.identity)
        source, target = x + origin, y + (origin + scan.lag * step)
        y[origin] = scan.identity
        for _ in range(count // 4):  # only one step in four waits for the total
            a = wide(source[0])
            b = scan.join(a, wide(source[step]))
            c = scan.join(b, wide(source[2 * step]))
            d = scan.join(c, wide(source[3 * step]))
            target[0], target[step] = scan.join(total, a), scan.join(total, b)
            target[2 * step], total = scan.join(total, c), scan.join(total, d)
            target[3 * step] = total
            source, target = source + 4 * step, target + 4 * step
        for i in range(count % 4):
            total = scan.join(total, wide(source[i * step]))
            target[i * step] = total


@kernel
def _scan_columns(
    start: int, stop: int, x: Pointer, y: Pointer, groups: Groups, scan: _Scan, sums: Pointer
) -> None:
    """An item is a strip of columns."""
    _, length, inner = groups
    for item in range(start, stop):
        matrix, strip = divmod(item, (inner + _STRIP - 1) // _STRIP)
        width = min(_STRIP, inner - strip * _STRIP)
        for i in range(0, width, LANES):
            sums[span(i)] = scan.identity
        for row in range(length):
            origin = (matrix * length + scan.first + row * scan.step) * inner + strip * _STRIP
            for at in spans(width):
                own = span(offset_of(at))
                before = sums[own]
                after = scan.join(before, cast(x[at + origin], sums))
                sums[own], y[at + origin] = after, before if scan.lag else after


def _scanned(
    join: Any,
    identity: int,
    x: Operand,
    axis: Operand,
    y: Operand,
    *,
    exclusive: bool,
    reverse: bool,
) -> Actions:
    if is_small(x.size) or x.dtype not in REALS:
        raise NoKernel
    place = axis.spec.ints()[0] % x.rank
    outer, length, inner = groups = Groups.around(x.shape, place)
    first, step = (length - 1, -1) if reverse else (0, 1)
    scan = _Scan(first, step, int(exclusive), identity, join)
    wide, dtype = (_as_double, float64) if is_float(x.dtype) else (_as_long, int64)
    if inner == 1:
        yield _scan_rows.over(outer, cost=4 * length + LANES)(x, y, length, scan, wide)
    else:
        count = outer * ceil_div(inner, _STRIP)
        yield _scan_columns.over(count, cost=2 * x.size / count)(
            x, y, groups, scan, Scratch(dtype, _STRIP)
        )


@plans("Cumsum")
def _cumsum(x: Operand, axis: Operand, y: Operand, **attrs: bool) -> Actions:
    return _scanned(add, 0, x, axis, y, **attrs)


@plans("Cumprod")
def _cumprod(x: Operand, axis: Operand, y: Operand, **attrs: bool) -> Actions:
    if x.dtype == float64:
        raise NoKernel  # four factors might overflow, where the running product does not
    return _scanned(multiply, 1, x, axis, y, **attrs)


@kernel
def _least_in_rows(
    start: int, stop: int, x: Pointer, y: Pointer, places: Pointer, length: int
) -> None:
    for row in range(start, stop):
        first = row * length
        least, place = x[first], 0
        for i in range(length):
            seen = x[first + i]
            wins = (seen <= least) | (seen != seen)
            least, place = seen if wins else least, i if wins else place
            y[first + i], places[first + i] = least, place


@kernel
def _least_in_columns(
    start: int, stop: int, x: Pointer, y: Pointer, places: Pointer, groups: Groups
) -> None:
    """An item is a vector of columns."""
    _, length, inner = groups
    for item in range(start, stop):
        matrix, column = divmod(item * LANES, (inner + LANES - 1) & -LANES)
        first = span(matrix * length * inner + column, inner - column)
        least, place = x[first], cast(0, np.int32)
        for row in range(length):
            at = first + row * inner
            wins = (x[at] <= least) | (x[at] != x[at])
            least, place = select(wins, x[at], least), select(wins, row, place)
            y[at], places[at] = least, place


@plans("Cummin")
def _cummin(x: Operand, y: Operand, places: Operand, *, axis: int) -> Actions:
    if is_small(x.size):
        raise NoKernel
    outer, length, inner = groups = Groups.around(x.shape, axis % x.rank)
    if inner == 1:
        yield _least_in_rows.over(outer, cost=8 * length)(x, y, places, length)
    else:
        yield _least_in_columns.over(outer * ceil_div(inner, LANES), cost=2 * LANES * length)(
            x, y, places, groups
        )
