"""Padding, cropping and nearest-neighbour resizing: copies by a table for each axis."""

import math
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.image.resampling import resample_axes
from gelite.backends.cpu.kernels.rows import as_bits, copy_row, fill_row
from gelite.backends.cpu.kernels.shapes.copying import constant
from gelite.backends.cpu.kernels.strides import gather_near
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, host, plans, temporary
from gelite.backends.cpu.simd import LANES, Pointer, active, inline, select, spans
from gelite.core.dtypes import Array, int32
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import Shape
from gelite.ops.elementwise.cast import cast as cast_array
from gelite.ops.shapes.padding import pad_pairs, pad_sources, unpaddings
from gelite.ops.shapes.padding_forms import last_pairs, wrapped


class _Columns(NamedTuple):
    """Each of `new` cells has `width` elements, and copies the cell `sources[i]` of `old`, or
    the filler for -1. The sources of those in `[first, end)` are neighbours."""

    sources: Pointer
    old: int
    new: int
    width: int
    first: int
    end: int


@inline
def _pick_cells(
    target: Pointer, source: Pointer, filler: Pointer, columns: _Columns, first: int, end: int
) -> None:
    width = columns.width
    if width == 1 and end - first > 4:
        for at in spans(first, end):
            cells = columns.sources[at]
            target[at] = select(
                cells < 0,
                filler[0],
                gather_near(source, columns.old, cells, active(at) & (cells >= 0)),
            )
        return
    for i in range(first, end):
        cell = columns.sources[i]
        if cell < 0:
            fill_row(target + i * width, filler[0], width)
        else:
            copy_row(target + i * width, source + cell * width, width)


@kernel
def _pick_rows(
    start: int, stop: int, x: Pointer, y: Pointer, filler: Pointer, rows: Pointer, columns: _Columns
) -> None:
    """An item is a row of `y`. `rows` has where its source starts, or is negative for none."""
    width, first, end = columns.width, columns.first, columns.end
    length = columns.new * width
    for row in range(start, stop):
        target, source = y + row * length, x + rows[row]
        if rows[row] < 0:
            fill_row(target, filler[0], length)
        elif row > start and rows[row] == rows[row - 1]:
            copy_row(target, target + -length, length)
        else:
            _pick_cells(target, source, filler, columns, 0, first)
            copy_row(
                target + first * width,
                source + columns.sources[first] * width,
                (end - first) * width,
            )
            _pick_cells(target, source, filler, columns, end, columns.new)


def _longest_run(sources: Array) -> tuple[int, int]:
    breaks = np.flatnonzero((np.diff(sources) != 1) | (sources[:-1] < 0)) + 1
    edges = np.concatenate([[0], breaks, [len(sources)]])
    longest = np.diff(edges).argmax()
    first, end = edges[longest : longest + 2].tolist()
    return (first, end) if end - first > 1 else (0, 0)


@opaque
def _row_starts(shape: Shape, sources: tuple[Array | None, ...]) -> Array:
    rows = np.zeros(1, np.int64)
    for axis, given in enumerate(sources):
        places = np.arange(shape[axis]) if given is None else given
        steps = np.where(places < 0, -math.prod(shape), places * math.prod(shape[axis + 1 :]))
        rows = np.add.outer(rows, steps).ravel()
    return rows


@opaque
def _columns(shape: Shape, sources: Array | None) -> _Columns:
    cells = np.arange(shape[0]) if sources is None else sources
    width = math.prod(shape[1:])
    run = (0, 0) if width == 1 and len(cells) <= LANES else _longest_run(cells)
    return _Columns(cells.astype(int32), shape[0], len(cells), width, *run)


def pick(
    x: Operand, y: Operand, sources: dict[int, Array], filler: Operand | None = None
) -> Actions:
    """Along each axis in `sources`, place `i` of `y` is place `sources[axis][i]` of `x`, or for -1
    the `filler`, by default 0."""
    last = max(sources, default=0)
    if x.shape[last] >= 2**31:
        raise NoKernel
    *outer, along = (sources.get(axis) for axis in range(last + 1))
    rows, columns = _row_starts(x.shape, tuple(outer)), _columns(x.shape[last:], along)
    operands = (x, y, filler or constant(0, x.dtype))
    yield _pick_rows.over(rows.size, cost=columns.new * columns.width + LANES)(
        *map(as_bits, operands), rows, columns
    )


@plans("PadV3")
def _pad(
    x: Operand,
    paddings: Operand,
    value: Operand | None,
    y: Operand,
    *,
    mode: str,
    paddings_contiguous: bool,
) -> Actions:
    if is_small(y.size) or not x.rank:
        raise NoKernel
    if value and value.dtype != x.dtype:
        given, value = value, temporary(value.shape, x.dtype)
        yield host(
            lambda a, b: np.copyto(b, cast_array(a, dst_type=b.dtype, truncate=False)), given, value
        )
    pairs = enumerate(pad_pairs(paddings.spec.ints(), paddings_contiguous))
    sources = {axis: pad_sources(x.shape[axis], pair, mode) for axis, pair in pairs if any(pair)}
    yield from pick(x, y, sources, value)


@plans("PadV3Grad")
def _pad_gradient(
    x: Operand, paddings: Operand, y: Operand, *, mode: str, paddings_contiguous: bool
) -> Actions:
    pairs = pad_pairs(paddings.spec.ints(), paddings_contiguous)
    return resample_axes(x, y, unpaddings(x.shape, pairs, mode))


@plans("CircularPad")
def _circular(x: Operand, paddings: Operand, y: Operand) -> Actions:
    if is_small(y.size):
        raise NoKernel
    pairs = enumerate(last_pairs(x.rank, paddings.spec.ints()))
    yield from pick(
        x, y, {axis: wrapped(x.shape[axis], *pair) for axis, pair in pairs if any(pair)}
    )
