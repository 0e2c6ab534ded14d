"""Depthwise convolution of NCHW images at a stride of 1, and its gradients.

Transposing such images would cost more than the arithmetic. So each plane is padded in scratch
space, and vectors run along its rows.
"""

import math
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.image.depthwise import is_depthwise
from gelite.backends.cpu.kernels.reductions.reduce import sum_over
from gelite.backends.cpu.kernels.rows import copy_row
from gelite.backends.cpu.kernels.shapes.copying import constant
from gelite.backends.cpu.kernels.strides import offsets
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    fma,
    inline,
    offset_of,
    span,
    spans,
    sum_lanes,
    zeros,
)
from gelite.core.dtypes import DEVICE_FLOATS, DType, float32
from gelite.core.rules import round_up
from gelite.ops.image.convolutions.convolution import Convolution
from gelite.ops.image.windows import Sweep

_NARROWEST = 12  # a shorter row leaves too many lanes idle
_LARGEST_PLANE = 1 << 17  # so that the padded copy stays in the second-level cache
_ROWS = 4  # that share their loads of the weights


class _Planes(NamedTuple):
    """Padded rows lie `pitch` apart, and a window's `taps` at `cells` from its start."""

    x: Pointer
    padded: Pointer
    cells: Pointer
    taps: int
    pitch: int
    room: int
    rows: Sweep
    columns: Sweep


def suits_planes(sizes: Convolution, dtype: DType) -> bool:
    if not (is_depthwise(sizes, dtype) and sizes.data_format == sizes.filter_format == "NCHW"):
        return False
    if dtype not in DEVICE_FLOATS or any(along.stride > 1 for along in sizes.sweeps):
        return False
    modest = all(max(x.before, x.after) <= (x.taps - 1) * x.dilation for x in sizes.sweeps)
    cells = math.prod(along.before + along.size + along.after for along in sizes.sweeps)
    return modest and cells <= _LARGEST_PLANE and not is_small(sizes.sweeps[1].places, _NARROWEST)


def _planes(x: Operand, rows: Sweep, columns: Sweep) -> _Planes:
    pitch = round_up(columns.before + columns.size + columns.after, LANES)
    room = (rows.before + rows.size + rows.after + _ROWS) * pitch + LANES
    cells = offsets((rows.taps, columns.taps), (rows.dilation * pitch, columns.dilation))
    return _Planes(
        x, Scratch(float32, room), cells, rows.taps * columns.taps, pitch, room, rows, columns
    )


@inline
def _pad(planes: _Planes, plane: int, is_first: bool) -> None:
    height, width = planes.rows.size, planes.columns.size
    for at in spans(planes.room if is_first else 0):
        planes.padded[at] = 0
    inside = planes.padded + (planes.rows.before * planes.pitch + planes.columns.before)
    for h in range(height):
        copy_row(inside + h * planes.pitch, planes.x + (plane * height + h) * width, width)


@kernel
def _correlate(
    start: int,
    stop: int,
    planes: _Planes,
    weights: Pointer,
    bias: Pointer,
    y: Pointer,
    channels: int,
    biased: int,
) -> None:
    height, width, pitch = planes.rows.places, planes.columns.places, planes.pitch
    for plane in range(start, stop):
        _pad(planes, plane, plane == start)
        own, offset = weights + plane % channels * planes.taps, bias[plane % channels * biased]
        for h in range(0, height, _ROWS):
            for at in spans(width):
                s0 = s1 = s2 = s3 = zeros(np.float32)
                for tap in range(planes.taps):
                    cell = planes.padded + (h * pitch + offset_of(at) + planes.cells[tap])
                    weight = own[tap]
                    s0, s1 = fma(cell[span(0)], weight, s0), fma(cell[span(pitch)], weight, s1)
                    s2 = fma(cell[span(2 * pitch)], weight, s2)
                    s3 = fma(cell[span(3 * pitch)], weight, s3)
                target, left = y + (plane * height + h) * width, height - h
                for total in (s0, s1, s2, s3):
                    if left > 0:
                        target[at] = total + offset
                    target, left = target + width, left - 1


def _launch(planes: _Planes, weights: Operand, bias: Operand | None, y: Operand) -> Actions:
    yield _correlate.over(y.shape[0] * y.shape[1], cost=planes.room * (1 + planes.taps / 8))(
        planes, weights, bias or constant(-0.0, y.dtype), y, y.shape[1], int(bias is not None)
    )


def convolve_planes(
    x: Operand, weights: Operand, bias: Operand | None, y: Operand, sizes: Convolution
) -> Actions:
    return _launch(_planes(x, *sizes.sweeps), weights, bias, y)


def _backwards(along: Sweep) -> Sweep:
    reach = (along.taps - 1) * along.dilation
    return along._replace(
        size=along.places,
        before=reach - along.before,
        after=along.size + along.before - along.places,
        places=along.size,
    )


def spread_planes(
    grad: Operand, weights: Operand, bias: Operand | None, y: Operand, sizes: Convolution
) -> Actions:
    """The transposed convolution is an ordinary one with the taps reversed."""
    planes = _planes(grad, *map(_backwards, sizes.sweeps))
    return _launch(planes._replace(cells=planes.cells[::-1].copy()), weights, bias, y)


@kernel
def _tap_sums(start: int, stop: int, planes: _Planes, grad: Pointer, sums: Pointer) -> None:
    """Three taps at a time share their loads of the gradient."""
    height = planes.rows.places
    width = planes.columns.places
    cells = planes.cells
    last = planes.taps - 1
    for plane in range(start, stop):
        _pad(planes, plane, plane == start)
        for tap in range(0, planes.taps, 3):
            second, third = min(tap + 1, last), min(tap + 2, last)
            x0 = planes.padded + cells[tap]
            x1 = planes.padded + cells[second]
            x2 = planes.padded + cells[third]
            t0 = t1 = t2 = zeros(np.float32)
            for h in range(height):
                s0 = s1 = s2 = zeros(np.float32)
                for at in spans(width):
                    g, cell = grad[at + (plane * height + h) * width], at + h * planes.pitch
                    s0, s1, s2 = fma(x0[cell], g, s0), fma(x1[cell], g, s1), fma(x2[cell], g, s2)
                t0, t1, t2 = t0 + s0, t1 + s1, t2 + s2
            own = sums + plane * planes.taps
            own[tap], own[second], own[third] = sum_lanes(t0), sum_lanes(t1), sum_lanes(t2)


def sum_planes(x: Operand, grad: Operand, y: Operand, sizes: Convolution) -> Actions:
    """The gradient of the filter."""
    planes, sums = _planes(x, *sizes.sweeps), temporary((sizes.batch, y.size), float32)
    yield _tap_sums.over(sizes.batch * sizes.inputs, cost=planes.room * (1 + planes.taps / 4))(
        planes, grad, sums
    )
    yield from sum_over(sums, (0,), y)
