"""Sums, products, norms and extremes.

Each run of neighbouring axes is reduced in a pass of its own, on (outer, length, inner). Where a
pass would have too few items for the threads, it reduces pieces of the length, and another pass
follows. Sums are kept in float64. The pieces depend only on the shape, and so do the bits.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.groups import Groups, add, larger_or_nan, multiply
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    count_lanes,
    gather,
    inline,
    lane_numbers,
    load,
    max_lanes,
    maximum,
    min_lanes,
    minimum,
    offset_of,
    select,
    span,
    spans,
    sqrt,
    sum_lanes,
)
from gelite.core.dtypes import INDICES, DType, bool_, compute_dtype, float64, int64, is_float, uint8
from gelite.core.rules import Ints, ceil_div
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import Shape
from gelite.ops.reductions.reduce import named_axes, reduced_axes
from gelite.ops.reductions.statistics import least_norm, norm_order

_MANY_TRUTHS = 1 << 22  # below that, NumPy is faster along long rows
_STRIP = 1024  # columns, whose running results stay in the first-level cache
_PIECE_ELEMENTS = 1 << 16
_ENOUGH_ITEMS = 64
_LONGEST_SHORT = 12


@inline
def _smaller_or_nan(a: Vector, b: Vector) -> Vector:
    return minimum(a, b)


@inline
def _total(lanes: Vector) -> Any:
    return sum_lanes(lanes)


@inline
def _largest(lanes: Vector) -> Any:
    return math.nan if count_lanes(lanes != lanes) else max_lanes(lanes)


@inline
def _smallest(lanes: Vector) -> Any:
    return math.nan if count_lanes(lanes != lanes) else min_lanes(lanes)


@inline
def _product(lanes: Vector) -> Any:
    total = lanes[0]
    for lane in range(1, LANES):
        total *= lanes[lane]
    return total


@inline
def _highest(lanes: Vector) -> Any:
    return max_lanes(lanes)


@inline
def _lowest(lanes: Vector) -> Any:
    return min_lanes(lanes)


@inline
def _same(x: Vector) -> Vector:
    return x


@inline
def _magnitude(x: Vector) -> Vector:
    return abs(x)


@inline
def _square(x: Vector) -> Vector:
    return x * x


class _Fold(NamedTuple):
    """The result is `scale` times what `combine` makes of the `term` of each element."""

    identity: float
    combine: Callable[[Vector, Vector], Vector]
    across_lanes: Callable[[Vector], Any]
    term: Callable[[Vector], Vector] = _same
    scale: float = 1.0


_SUM = _Fold(0.0, add, _total)
_MAX = _Fold(-math.inf, larger_or_nan, _largest)
_FOLDS = {
    "ReduceSum": _SUM,
    "ReduceMean": _SUM,
    "ReduceProd": _Fold(1.0, multiply, _product),
    "ReduceMax": _MAX,
    "ReduceMin": _Fold(math.inf, _smaller_or_nan, _smallest),
}
_NORMS = {
    1: _SUM._replace(term=_magnitude),
    2: _SUM._replace(term=_square),
    math.inf: _MAX._replace(identity=0.0, term=_magnitude),
}


@inline
def _last_lanes(row: Pointer, count: int, identity: float) -> Vector:
    """What whole vectors leave of a row. One more that overlaps them loads faster than a part."""
    if count < LANES:
        return load(row, span(0, count), identity)
    return select(lane_numbers() >= -count % LANES, row[span(count - LANES)], identity)


@inline
def _reduce_row(source: Pointer, count: int, like: Pointer, fold: _Fold) -> Any:
    """`like` has the type in which to combine."""
    identity, combine, across_lanes, term, _ = fold
    a = b = c = d = cast(identity, like)
    unrolled = count - count % (4 * LANES)
    for i in range(0, unrolled, 4 * LANES):
        a = combine(a, term(cast(source[span(i)], like)))
        b = combine(b, term(cast(source[span(i + LANES)], like)))
        c = combine(c, term(cast(source[span(i + 2 * LANES)], like)))
        d = combine(d, term(cast(source[span(i + 3 * LANES)], like)))
    if unrolled:
        a = combine(combine(a, b), combine(c, d))
    whole = count - count % LANES
    for i in range(unrolled, whole, LANES):
        a = combine(a, term(cast(source[span(i)], like)))
    if whole < count:
        a = combine(a, term(cast(_last_lanes(source, count, identity), like)))
    return across_lanes(a)


@kernel
def _reduce_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    results: Pointer,
    length: int,
    piece: int,
    fold: _Fold,
) -> None:
    """An item is a piece of a row. `results` wait to be rounded and stored a vector at a time."""
    row, first = divmod(start * piece, (length + piece - 1) // piece * piece)
    for top in range(start, stop, _STRIP):
        height = min(_STRIP, stop - top)
        for i in range(height):
            source, count = x + (row * length + first), min(piece, length - first)
            results[i] = _reduce_row(source, count, results, fold)
            row, first = (row, first + piece) if first + piece < length else (row + 1, 0)
        for at in spans(height):
            y[at + top] = results[at] * fold.scale


@kernel
def _reduce_short_rows(
    start: int, stop: int, x: Pointer, y: Pointer, like: Pointer, length: int, fold: _Fold
) -> None:
    """An item is a row, and has a lane to itself."""
    identity, combine, _, term, scale = fold
    for at in spans(start, stop):
        source, total = x + offset_of(at) * length, cast(identity, like)
        for i in range(length):
            total = combine(
                total, term(cast(gather(source + i, lane_numbers() * length, active(at)), like))
            )
        y[at] = total * scale


@kernel
def _reduce_columns(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    running: Pointer,
    groups: Groups,
    piece: int,
    fold: _Fold,
) -> None:
    """An item is a piece of the rows in a strip of columns."""
    identity, combine, _, term, scale = fold
    length, inner = groups.length, groups.inner
    strips, pieces = (inner + _STRIP - 1) // _STRIP, (length + piece - 1) // piece
    for item in range(start, stop):
        result, column = item // strips, item % strips * _STRIP
        first, width = result % pieces * piece, min(_STRIP, inner - column)
        source = x + ((result // pieces * length + first) * inner + column)
        height = min(piece, length - first)
        for i in range(0, width, LANES):
            running[span(i)] = cast(identity, running)
        for top in range(0, height, 8):
            for i in range(0, width, LANES):
                value = running[span(i)]
                for row in range(top, min(top + 8, height)):
                    seen = cast(source[span(row * inner + i, width - i)], running)
                    value = combine(value, term(seen))
                running[span(i)] = value
        for at in spans(width):
            y[at + (result * inner + column)] = running[at] * scale


def _passes(shape: Shape, axes: Ints) -> list[Groups]:
    """One pass for each run of reduced axes, the innermost first."""
    sized = [(axis in axes, dim) for axis, dim in enumerate(shape) if dim > 1]
    passes, outer, inner = [], math.prod(shape), 1
    for reduced, run in groupby(reversed(sized), key=lambda pair: pair[0]):
        size = math.prod(dim for _, dim in run)
        outer //= size
        if reduced:
            passes.append(Groups(outer, size, inner))
        else:
            inner *= size
    return passes


@opaque
def _piece_length(groups: Groups) -> int:
    if groups.outer * ceil_div(groups.inner, _STRIP) >= _ENOUGH_ITEMS:
        return groups.length
    return min(groups.length, _PIECE_ELEMENTS // min(groups.inner, _STRIP))


def _folded(fold: _Fold, x: Operand, axes: Ints, y: Operand) -> Actions:
    pending = _passes(x.shape, axes) or [Groups(1, 1, x.size)]
    widest = float64 if is_float(x.dtype) else int64
    wide = widest if fold.combine in (add, multiply) else compute_dtype(x.dtype)
    while pending:
        groups = pending.pop(0)
        piece = _piece_length(groups)
        left = groups._replace(length=ceil_div(groups.length, piece))
        if left.length > 1:
            pending.insert(0, left)
        target = temporary(left, wide) if pending else y
        unscaled = fold._replace(scale=1.0 if is_float(x.dtype) else 1)
        yield from _pass(unscaled if pending else fold, wide, groups, piece, x, target)
        x, fold = target, fold._replace(term=_same)


def _pass(fold: _Fold, wide: DType, groups: Groups, piece: int, x: Operand, y: Operand) -> Actions:
    _, length, inner = groups
    running = Scratch(wide, _STRIP)
    if inner == 1 and length <= _LONGEST_SHORT:
        yield _reduce_short_rows.over(y.size, cost=2 * length)(x, y, running, length, fold)
    elif inner == 1:
        yield _reduce_rows.over(y.size, cost=piece + 2 * LANES)(x, y, running, length, piece, fold)
    else:
        count = y.size // inner * ceil_div(inner, _STRIP)
        yield _reduce_columns.over(count, cost=piece * max(min(inner, _STRIP), LANES))(
            x, y, running, groups, piece, fold
        )


def sum_over(x: Operand, axes: Ints, y: Operand) -> Actions:
    return _folded(_SUM, x, axes, y)


def _on_integers(fold: _Fold, dtype: DType) -> _Fold:
    limits = np.iinfo(dtype)
    without_nan: dict[Any, Any] = {_largest: _highest, _smallest: _lowest}
    across = without_nan.get(fold.across_lanes, fold.across_lanes)
    identity = int(min(max(fold.identity, limits.min), limits.max))
    return fold._replace(identity=identity, across_lanes=across, scale=1)


def _reduce(
    name: str, x: Operand, axes: Operand, y: Operand, *, keep_dims: bool, noop_with_empty_axes: bool
) -> Actions:
    whole = x.dtype in INDICES and name != "ReduceMean"
    if not (is_float(x.dtype) or whole) or is_small(x.size):
        raise NoKernel
    fold = _SUM._replace(scale=y.size / x.size) if name == "ReduceMean" else _FOLDS[name]
    fold = _on_integers(fold, x.dtype) if whole else fold
    return _folded(fold, x, reduced_axes(axes.spec, x.rank, noop_with_empty_axes), y)


@kernel
def _finish_norms(
    start: int, stop: int, sums: Pointer, y: Pointer, root: int, least: float
) -> None:
    for at in spans(start, stop):
        y[at] = maximum(sqrt(sums[at]) if root else sums[at], least)


@plans("LpNormV2")
def _norm(
    x: Operand, y: Operand, *, p: float, axes: Ints, keepdim: bool, epsilon: float
) -> Actions:
    if norm_order(p) not in _NORMS:
        raise NoKernel
    sums = temporary(y.shape, float64)
    yield from _folded(_NORMS[norm_order(p)], x, named_axes(axes, x.rank), sums)
    yield _finish_norms.over(y.size, cost=2)(sums, y, int(p == 2), least_norm(epsilon, x.dtype))


def _of_truths(
    fold: _Fold,
    x: Operand,
    axes: Operand,
    y: Operand,
    *,
    keep_dims: bool,
    noop_with_empty_axes: bool,
) -> Actions:
    gone = reduced_axes(axes.spec, x.rank, noop_with_empty_axes)
    passes = _passes(x.shape, gone)
    if not passes or is_small(x.size) or x.dtype != bool_:
        raise NoKernel
    if passes[0].length * passes[0].inner > 4 * LANES and is_small(x.size, _MANY_TRUTHS):
        raise NoKernel
    return _folded(_on_integers(fold, uint8), x.view(dtype=uint8), gone, y)


plans("ReduceAll")(partial(_of_truths, _FOLDS["ReduceMin"]))
plans("ReduceAny")(partial(_of_truths, _MAX))
for _name in _FOLDS:
    plans(_name)(partial(_reduce, _name))
