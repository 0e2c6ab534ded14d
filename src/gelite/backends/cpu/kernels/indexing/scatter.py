"""Scattering elements and rows.

No two items write to one place, and the updates of a place come in their own order. So the result
does not depend on the threads. Rows are first sorted by where they go, and summed in registers.
"""

import math
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from gelite.backends.cpu.kernels.indexing.gather import flat_places
from gelite.backends.cpu.kernels.rows import as_bits
from gelite.backends.cpu.kernels.shapes.copying import constant, copy_unless_same, whole
from gelite.backends.cpu.kernels.strides import Axis, merged_axes, offset_at, strides_of, table_of
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import LANES, Pointer, Vector, inline, maximum, minimum, spans
from gelite.core.dtypes import HALVES, INTEGERS, REALS, float32, int64, is_integer
from gelite.core.rules import ceil_div
from gelite.ops.indexing.strided import View
from gelite.ops.operands import with_dim

_REDUCTIONS = ("none", "add", "mul", "max", "min")
_NONE, _ADD, _MUL, _MAX, _ = range(len(_REDUCTIONS))
_NARROW = 8  # rows with fewer elements go one element at a time
_STRIP = 64  # columns that an item takes through every update


class _Strided(NamedTuple):
    """An array, with its strides along the scattered axis and along the columns."""

    data: Pointer
    along: int
    across: int


class _Lines(NamedTuple):
    """`table` finds each block of `length` updates by `width` columns. An index is below `size`."""

    table: Pointer
    length: int
    width: int
    size: int


class _Line(NamedTuple):
    """`total` updates in turn, and how far each array moves from one to the next."""

    total: int
    size: int
    target_step: int
    index_step: int
    update_step: int


@inline
def _merge(y: Pointer, place: int, update: Any, reduction: int) -> None:
    if reduction == _NONE:
        y[place] = update
    elif reduction == _ADD:
        y[place] += update
    elif reduction == _MUL:
        y[place] *= update
    elif update != update or (update > y[place] if reduction == _MAX else update < y[place]):
        y[place] = update


@inline
def _scatter_line(
    target: Pointer,
    stride: int,
    places: Pointer,
    source: Pointer,
    factor: Any,
    line: _Line,
    reduction: int,
) -> None:
    for i in range(line.total):
        index = places[i * line.index_step]
        place = (index + line.size if index < 0 else index) * stride + i * line.target_step
        _merge(target, place, source[i * line.update_step] * factor, reduction)


@kernel
def _scatter_strips(
    start: int,
    stop: int,
    y: _Strided,
    indices: _Strided,
    updates: _Strided,
    factor: Pointer,
    lines: _Lines,
    reduction: int,
) -> None:
    """An item is a strip of columns in one block."""
    table, length, width, size = lines
    for item in range(start, stop):
        block, strip = divmod(item, (width + _STRIP - 1) // _STRIP)
        first = strip * _STRIP
        target = y.data + (offset_at(table, block, 0) + first * y.across)
        places = indices.data + (offset_at(table, block, 1) + first * indices.across)
        source = updates.data + (offset_at(table, block, 2) + first * updates.across)
        line = _Line(min(_STRIP, width - first), size, y.across, indices.across, updates.across)
        if width == 1:
            line = _Line(length, size, 0, indices.along, updates.along)
        for _ in range(length if width > 1 else 1):
            # A constant reduction takes the choice out of the usual loops.
            if reduction == _ADD:
                _scatter_line(target, y.along, places, source, factor[0], line, _ADD)
            elif reduction == _NONE:
                _scatter_line(target, y.along, places, source, factor[0], line, _NONE)
            else:
                _scatter_line(target, y.along, places, source, factor[0], line, reduction)
            places, source = places + indices.along, source + updates.along


def _computing(reduction: str, *operands: Operand) -> list[Operand]:
    """The operands in a dtype that a kernel for `reduction` takes."""
    if reduction == "none":
        return list(map(as_bits, operands))
    if operands[0].dtype not in REALS:
        raise NoKernel
    return list(operands)


def _scatter_elements(
    operands: Sequence[Operand],
    indices: Operand,
    picks: View,
    axis: int,
    reduction: str,
    factor: Operand | None = None,
) -> Actions:
    """`picks` gives an index for each update that counts."""
    data, updates, y = _computing(reduction, *operands)
    if is_small(y.size + updates.size):
        raise NoKernel
    sums = temporary(y.shape, float32) if y.dtype in HALVES else y
    yield from copy_unless_same(data, sums)
    strides = [strides_of(y.shape), picks.strides, strides_of(updates.shape)]
    blocks = merged_axes(with_dim(picks.shape, axis, 1), strides, at_least=0)
    columns = blocks.pop() if math.prod(picks.shape[axis + 1 :]) > 1 else Axis(1, (0, 0, 0))
    lines = _Lines(table_of(blocks), picks.shape[axis], columns.size, y.shape[axis])
    count = math.prod(each.size for each in blocks) * ceil_div(columns.size, _STRIP)
    arrays = map(
        _Strided, (sums, indices, updates), (each[axis] for each in strides), columns.strides
    )
    yield _scatter_strips.over(count, cost=6 * lines.length * min(columns.size, _STRIP))(
        *arrays, factor or constant(1, y.dtype), lines, _REDUCTIONS.index(reduction)
    )
    if sums is not y:
        yield from copy_unless_same(sums, y)


class Buckets(NamedTuple):
    """Row `r` of `rows` gets the updates `order[ends[r] : ends[r + 1]]`, of `total` in all."""

    ends: Pointer
    order: Pointer
    rows: int
    total: int


@kernel
def _sort_into_buckets(
    start: int, stop: int, indices: Pointer, buckets: Buckets, skipped: int
) -> None:
    """A counting sort, as one item."""
    ends, order, rows, count = buckets
    for at in spans(rows + 2):
        ends[at] = 0
    for i in range(count):
        ends[(indices[i] + rows if indices[i] < 0 else indices[i]) + 2] += indices[i] != skipped
    for row in range(rows):
        ends[row + 2] += ends[row + 1]
    for i in range(count):
        if indices[i] != skipped:
            slot = (indices[i] + rows if indices[i] < 0 else indices[i]) + 1
            order[ends[slot]] = i
            ends[slot] += 1


def buckets_of(
    indices: Operand, rows: int, skipped: int | None = None
) -> Generator[Action, None, Buckets]:
    buckets = Buckets(
        temporary((rows + 2,), int64), temporary((indices.size,), int64), rows, indices.size
    )
    yield _sort_into_buckets.over(1)(indices, buckets, rows if skipped is None else skipped)
    return buckets


@inline
def _merged(held: Vector, update: Vector, reduction: int) -> Vector:
    if reduction == _ADD:
        return held + update
    if reduction == _NONE:
        return update
    if reduction == _MUL:
        return held * update
    return maximum(held, update) if reduction == _MAX else minimum(held, update)


@kernel
def _merge_rows(
    start: int,
    stop: int,
    data: Pointer,
    updates: Pointer,
    factor: Pointer,
    y: Pointer,
    buckets: Buckets,
    width: int,
    reduction: int,
) -> None:
    """An item is a row of `y`. Each matrix of it has its own matrix of updates."""
    ends, order, rows, count = buckets
    matrix, row = divmod(start, rows)
    for item in range(start, stop):
        source, first, end = updates + matrix * count * width, ends[row], ends[row + 1]
        for at in spans(width):
            total = data[at + item * width]
            for i in range(first, end):
                total = _merged(total, source[at + order[i] * width] * factor[0], reduction)
            y[at + item * width] = total
        matrix, row = (matrix, row + 1) if row + 1 < rows else (matrix + 1, 0)


def _scatter_rows(
    operands: Sequence[Operand],
    places: Operand,
    first: int,
    end: int,
    reduction: str,
    factor: Operand | None = None,
) -> Actions:
    """`places` count through the axes from `first` up to `end`."""
    dims = operands[0].shape
    outer, rows, width = math.prod(dims[:first]), math.prod(dims[first:end]), math.prod(dims[end:])
    if width < _NARROW or _NARROW * places.size < rows:  # sorting would not pay
        shaped = [x.view((outer, x.size // (outer * width), width)) for x in operands]
        yield from _scatter_elements(
            shaped, places, View(shaped[1].shape, (0, 1, 0), 0), 1, reduction, factor
        )
        return
    data, updates, y = _computing(reduction, *operands)
    if is_small(y.size + updates.size):
        raise NoKernel
    buckets = yield from buckets_of(places, rows)
    yield _merge_rows.over(outer * rows, cost=(width + LANES) * (1 + places.size // rows))(
        data,
        updates,
        factor or constant(1, y.dtype),
        y,
        buckets,
        width,
        _REDUCTIONS.index(reduction),
    )


@plans("ScatterElements")
def _elements(
    data: Operand, indices: Operand, updates: Operand, y: Operand, *, axis: int, reduction: str
) -> Actions:
    return _scatter_elements(
        (data, updates, y), indices, whole(indices.shape), axis % y.rank, reduction
    )


@plans("InplaceIndexAdd")
def _index_add(
    var: Operand,
    indices: Operand,
    updates: Operand,
    alpha: Operand | None,
    y: Operand,
    *,
    axis: int,
) -> Actions:
    if alpha and alpha.dtype not in (INTEGERS if is_integer(y.dtype) else REALS):
        raise NoKernel
    axis %= y.rank
    return _scatter_rows((var, updates, y), indices, axis, axis + 1, "add", alpha)


@plans("internal.ScatterSlices")
def _slices(
    data: Operand, indices: Operand, updates: Operand, y: Operand, *, reduction: str
) -> Actions:
    depth = indices.shape[-1]
    places = yield from flat_places(indices, y.shape[:depth])
    yield from _scatter_rows((data, updates, y), places, 0, depth, reduction)
