"""The gradients of group and batch normalisation, for channels that are planes.

An item takes one set of statistics through both passes: the sums over its planes, and then, while
they are in the cache, the gradient of `x`, which is `dy * scale + (x - mean) * tilt + shift`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.reductions.reduce import sum_over
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    cast,
    fma,
    inline,
    spans,
    sum_lanes,
    within,
    zeros,
)
from gelite.core.dtypes import DEVICE_FLOATS, float64

_TRAINING, _INFERENCE, _ONLY_SUMS = range(3)
_FEWEST_CELLS = 4  # for smaller planes, the composition is faster
_BURST = 8 * LANES  # elements that are summed in float32 before they join the float64 sums


class _Planes(NamedTuple):
    """Tensors of [batch, channels, cells]."""

    dy: Pointer
    x: Pointer
    dx: Pointer
    batch: int
    channels: int
    cells: int


@inline
def _plane_sums(planes: _Planes, plane: int, mean: float) -> tuple[float, float]:
    """Those of `dy` and of `dy * (x - mean)`."""
    sums = moments = zeros(np.float64)
    end = (plane + 1) * planes.cells
    for first in range(plane * planes.cells, end, _BURST):
        a = b = zeros(np.float32)
        for at in spans(first, min(first + _BURST, end)):
            dy = planes.dy[at]
            a, b = a + dy, fma(dy, within(at, planes.x[at] - mean), b)
        sums, moments = sums + cast(a, sums), moments + cast(b, sums)
    return sum_lanes(sums), sum_lanes(moments)


@inline
def _plane_gradient(
    planes: _Planes, plane: int, mean: float, scale: float, tilt: float, shift: float
) -> None:
    for at in spans(plane * planes.cells, (plane + 1) * planes.cells):
        planes.dx[at] = fma(planes.dy[at], scale, fma(planes.x[at] - mean, tilt, shift))


class _Parameters(NamedTuple):
    """The inputs and outputs that have a number for a channel or a group."""

    mean: Pointer
    spread: Pointer
    weight: Pointer
    dweight: Pointer
    dbias: Pointer


@kernel
def _group_gradients(start: int, stop: int, planes: _Planes, p: _Parameters, width: int) -> None:
    """An item is one sample's group of `width` planes. `dweight` and `dbias` are for each plane."""
    for item in range(start, stop):
        mean, rstd, shift, tilt = p.mean[item], np.float64(p.spread[item]), 0.0, 0.0
        for plane in range(item * width, (item + 1) * width):
            total, moment = _plane_sums(planes, plane, mean)
            p.dweight[plane] = moment * rstd
            p.dbias[plane] = total
            weight = p.weight[plane % planes.channels]
            shift, tilt = shift + total * weight, tilt + moment * weight
        share = -rstd / (width * planes.cells)
        for plane in range(item * width, (item + 1) * width):
            scale = p.weight[plane % planes.channels] * rstd
            _plane_gradient(planes, plane, mean, scale, tilt * rstd * rstd * share, shift * share)


@kernel
def _channel_gradients(
    start: int, stop: int, planes: _Planes, p: _Parameters, epsilon: float, mode: int
) -> None:
    """An item is a channel. Only in training is `spread` the rstd, and not the variance."""
    for channel in range(start, stop):
        mean, spread, total, moment = p.mean[channel], np.float64(p.spread[channel]), 0.0, 0.0
        rstd = spread if mode == _TRAINING else 1 / math.sqrt(spread + epsilon)
        for plane in range(channel, planes.batch * planes.channels, planes.channels):
            own = _plane_sums(planes, plane, mean)
            total, moment = total + own[0], moment + own[1]
        p.dweight[channel], p.dbias[channel] = moment * rstd, total
        scale = p.weight[channel] * rstd
        share = -scale / (planes.batch * planes.cells)
        for plane in range(channel, planes.batch * planes.channels, planes.channels):
            if mode == _TRAINING:
                _plane_gradient(
                    planes, plane, mean, scale, moment * rstd * rstd * share, total * share
                )
            elif mode == _INFERENCE:
                for at in spans(plane * planes.cells, (plane + 1) * planes.cells):
                    planes.dx[at] = planes.dy[at] * scale


def _planes(dy: Operand, x: Operand, dx: Operand, data_format: str = "NCHW") -> _Planes:
    cells = math.prod(x.shape[2:])
    if x.dtype not in DEVICE_FLOATS or data_format.endswith("C") or is_small(cells, _FEWEST_CELLS):
        raise NoKernel
    return _Planes(dy, x, dx, x.shape[0], x.shape[1], cells)


@plans("GroupNormGrad")
def _of_groups(
    dy: Operand,
    mean: Operand,
    rstd: Operand,
    x: Operand,
    gamma: Operand,
    dx: Operand,
    *outputs: Operand,
    num_groups: int,
    **_: Any,
) -> Actions:
    planes = _planes(dy, x, dx)
    sums, width = [temporary(x.shape[:2], float64) for _ in outputs], planes.channels // num_groups
    yield _group_gradients.over(mean.size, cost=4 * width * (planes.cells + LANES))(
        planes, _Parameters(mean, rstd, gamma, *sums), width
    )
    for each, output in zip(sums, outputs, strict=True):
        yield from sum_over(each, (0,), output)


def _of_channels(planes: _Planes, parameters: _Parameters, epsilon: float, mode: int) -> Actions:
    yield _channel_gradients.over(planes.channels, cost=4 * planes.batch * (planes.cells + LANES))(
        planes, parameters, epsilon, mode
    )


@plans("BatchNormGradV3")
def _batch_norm_gradient(
    dy: Operand,
    x: Operand,
    weight: Operand,
    *operands: Operand,
    is_training: bool,
    epsilon: float,
    data_format: str,
) -> Actions:
    *statistics, dx, dweight, dbias = operands
    mean, spread = statistics[2:] if is_training else statistics[:2]
    parameters = _Parameters(mean, spread, weight, dweight, dbias)
    return _of_channels(
        _planes(dy, x, dx, data_format),
        parameters,
        epsilon,
        _TRAINING if is_training else _INFERENCE,
    )


@plans("BNTrainingUpdateGrad")
def _parameter_gradients(
    dy: Operand,
    x: Operand,
    mean: Operand,
    variance: Operand,
    *outputs: Operand,
    epsilon: float,
    data_format: str,
) -> Actions:
    parameters = _Parameters(mean, variance, mean, *outputs)
    return _of_channels(_planes(dy, x, x, data_format), parameters, epsilon, _ONLY_SUMS)
