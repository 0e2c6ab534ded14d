"""Kernels of the maxima that come with their positions, and of sums by position."""

import math
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.rows import copy_row, fill_row
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    deinterleave,
    gather,
    inline,
    lane_numbers,
    length_of,
    offset_of,
    select,
    span,
    spans,
)
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32
from gelite.core.sizes import opaque
from gelite.ops.image.onnx_windows import sweeps
from gelite.ops.image.pools.argmax_pooling import argmax_sweeps, plane_sweeps, volume_sweeps
from gelite.ops.image.windows import Sweep, places_of, tap_slices

_FLAT = Sweep(1, 1, 1, 1, 0, 0, 1)


@inline
def _cells_at(row: Pointer, left: int, count: int, columns: Sweep, real: Vector) -> Vector:
    """What `count` windows see at one tap, of which the first is at `left`."""
    end = left + (count - 1) * columns.stride + 1
    if columns.stride > 2 or left < 0 or end > columns.size:
        return gather(row + left, lane_numbers() * columns.stride, real)
    seen = row[span(left, end - left)]
    return (
        seen
        if columns.stride == 1
        else deinterleave(seen, row[span(left + LANES, end - left - LANES)])[0]
    )


@kernel
def _argmax_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    argmax: Pointer,
    layers: Sweep,
    rows: Sweep,
    columns: Sweep,
) -> None:
    """An item is a row of `y`, and a lane is one of its windows."""
    width, places = columns.size, columns.places
    for item in range(start, stop):
        layer, place = divmod(item, rows.places)
        volume, front = divmod(layer, layers.places)
        image = x + volume * layers.size * rows.size * width
        for at in spans(places):
            best, best_cell = cast(-np.inf, x), cast(-1, np.int32)
            for k in range(layers.taps):
                d = front * layers.stride - layers.before + k * layers.dilation
                for i in range(rows.taps if 0 <= d < layers.size else 0):
                    h = place * rows.stride - rows.before + i * rows.dilation
                    for j in range(columns.taps if 0 <= h < rows.size else 0):
                        left = (
                            offset_of(at) * columns.stride - columns.before + j * columns.dilation
                        )
                        w, row = lane_numbers() * columns.stride + left, (d * rows.size + h) * width
                        real = active(at) & (w >= 0) & (w < width)
                        seen = _cells_at(image + row, left, length_of(at), columns, real)
                        wins = real & ((seen > best) | (seen != seen) | (best_cell < 0))
                        best, best_cell = select(wins, seen, best), select(wins, w + row, best_cell)
            y[at + item * places], argmax[at + item * places] = best, best_cell


def _with_argmax(x: Operand, y: Operand, argmax: Operand, axes: list[Sweep]) -> Actions:
    if any((along.taps - 1) * along.dilation > min(2 * along.size, 2**28) for along in axes):
        raise NoKernel  # nearly all padding, at positions that might not fit a lane
    places = axes[-1].places
    cost = 2 * math.prod(along.taps for along in axes) * (places + LANES)
    yield _argmax_rows.over(y.size // places, cost=cost)(x, y, argmax, *axes)


@plans("MaxPoolWithArgmaxV1")
def _images(x: Operand, y: Operand, argmax: Operand, **attrs: Any) -> Actions:
    return _with_argmax(x, y, argmax, [_FLAT, *argmax_sweeps(x.shape, **attrs)])


@plans("MaxPool3DWithArgmaxV2")
def _volumes(x: Operand, y: Operand, argmax: Operand, **attrs: Any) -> Actions:
    return _with_argmax(x, y, argmax, volume_sweeps(x.shape, **attrs))


@kernel
def _scatter_planes(
    start: int,
    stop: int,
    grad: Pointer,
    argmax: Pointer,
    y: Pointer,
    windows: int,
    step: int,
    cells: int,
    sums: Pointer,
) -> None:
    """`argmax` moves on by `step` from plane to plane. A negative one drops its value."""
    for plane in range(start, stop):
        fill_row(sums, 0, cells)
        for i in range(windows):
            cell = argmax[plane * step + i]
            if cell >= 0:
                sums[cell] += grad[plane * windows + i]
        copy_row(y + plane * cells, sums, cells)


def _scattered(grad: Operand, argmax: Operand, y: Operand, axes: int) -> Actions:
    windows, cells = math.prod(grad.shape[-axes:]), math.prod(y.shape[-axes:])
    yield _scatter_planes.over(y.size // cells, cost=cells + 4 * windows)(
        grad, argmax, y, windows, windows, cells, Scratch(float32, cells)
    )


@plans("MaxPoolGradWithArgmaxV1")
def _gradient(x: Operand, grad: Operand, argmax: Operand, y: Operand, **attrs: Any) -> Actions:
    return _scattered(grad, argmax, y, 2)


@plans("internal.PlaneArgmax")
def _planes(x: Operand, y: Operand, argmax: Operand, **attrs: Any) -> Actions:
    return _with_argmax(x, y, argmax, [_FLAT, *plane_sweeps(x.shape, **attrs)])


@plans("AdaptiveMaxPool3DGrad")
def _volume_gradient(x: Operand, grad: Operand, argmax: Operand, y: Operand) -> Actions:
    return _scattered(grad, argmax, y, 3)


@opaque
def _cells_of_blocks(along: tuple[Sweep, ...]) -> Array:
    """For each tap and block, the cell of the image that it lies on, or -1."""
    cells = np.arange(math.prod(x.size for x in along)).reshape([x.size for x in along])
    table = np.full((*(x.taps for x in along), *places_of(along)), -1)
    for tap, at, seen in tap_slices(along):
        table[*tap, *at] = cells[seen]
    return table


@plans("internal.OnnxCol2Im")
def _fold(x: Operand, image: Operand, block: Operand, y: Operand, **placement: Any) -> Actions:
    if x.dtype not in DEVICE_FLOATS:
        raise NoKernel
    table = _cells_of_blocks(tuple(sweeps(image.spec.ints(), block.spec.ints(), **placement)))
    planes = math.prod(y.shape[:2])
    windows, cells = x.size // planes, y.size // planes
    yield _scatter_planes.over(planes, cost=cells + 4 * windows)(
        x, table, y, windows, 0, cells, Scratch(float32, cells)
    )
