"""Kernels of local response normalisation.

Both layouts are cut into tiles that hold every channel of some pixels. A tile is `lines` runs of
neighbouring elements: channels in NCHW, pixels in NHWC. Its squares go to scratch space with zeros
around the channels, so that a window is a plain sum of vectors `step` apart. A running sum would
be cheaper, but would lose small windows that follow large ones, and spread one NaN along the row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    cast,
    exp,
    fma,
    inline,
    log,
    offset_of,
    prefetch,
    spans,
    sqrt,
)
from gelite.core.dtypes import float32
from gelite.core.rules import ceil_div, round_up
from gelite.core.tensor_spec import Shape

_TILE_ELEMENTS = 8192


@inline
def _window(values: Pointer, at: Span, radius: int, step: int) -> Vector:
    total = values[at]
    for distance in range(1, radius + 1):
        total += values[at + distance * step] + values[at + -distance * step]
    return total


@inline
def _power(n: Vector, beta: float) -> Vector:
    if beta == 0.75:
        root = sqrt(n)
        return root * sqrt(root)
    if beta == 0.5:
        return sqrt(n)
    if beta == 1:
        return n
    return cast(exp(log(cast(n, np.float64)) * beta), n)  # exp magnifies a float32 log's error


class _Tiling(NamedTuple):
    channels: int
    pixels: int  # of one image; in NHWC the batch counts as one image
    channels_last: int
    radius: int
    tile: int  # pixels in a tile
    pitch: int  # from one line to the next in scratch space
    margin: int  # zeros before the first line, and after the last
    plane: int  # the scratch space for one tile


class _Constants(NamedTuple):
    bias: float
    alpha: float
    beta: float


@kernel
def _lrn(
    start: int,
    stop: int,
    x: Pointer,
    grads: Pointer,
    y: Pointer,
    result: Pointer,
    constants: _Constants,
    scratch: Pointer,
    tiling: _Tiling,
) -> None:
    """LRN, or with `grads` and `y` its gradient."""
    bias, alpha, beta = constants
    channels, pixels, channels_last, radius, tile, pitch, margin, plane = tiling
    squares, ratios, direct = scratch + margin, scratch + (plane + margin), scratch + 2 * plane
    for at in spans(plane if grads is None else 2 * plane):
        scratch[at] = 0.0
    tiles = (pixels + tile - 1) // tile
    for item in range(start, stop):
        pixel = item % tiles * tile
        origin, count = item // tiles * channels * pixels, min(tile, pixels - pixel)
        if channels_last:
            origin += pixel * channels
            lines, length, stride, step = count, channels, channels, 1
        else:
            origin += pixel
            lines, length, stride, step = channels, count, pixels, pitch
        for line in range(lines):
            for at in spans(length):
                value = x[at + (origin + line * stride)]
                prefetch(result, origin + line * stride + offset_of(at))
                squares[at + line * pitch] = value * value
        ahead = tile * channels if channels_last else tile
        for line in range(lines):
            for at in spans(length):
                here, held = at + (origin + line * stride), at + line * pitch
                prefetch(x, offset_of(here) + ahead)
                n = fma(_window(squares, held, radius, step), alpha, bias)
                if grads is None:
                    result[here] = x[here] / _power(n, beta)
                if grads is not None:
                    direct[held] = grads[here] / _power(n, beta)
                    ratios[held] = grads[here] * y[here] / n
        if grads is not None:
            for line in range(lines):
                for at in spans(length):
                    here, held = at + (origin + line * stride), at + line * pitch
                    spread = _window(ratios, held, radius, step)
                    result[here] = fma(x[here] * (-2 * alpha * beta), spread, direct[held])


def _tiling(shape: Shape, data_format: str, depth_radius: int) -> _Tiling:
    channels = shape[data_format.index("C")]
    radius = min(depth_radius, channels - 1)
    if data_format == "NHWC":
        pixels, pitch, margin = math.prod(shape[:3]), channels + radius, round_up(radius, LANES)
        lines = tile = min(max(_TILE_ELEMENTS // 2 // pitch, 1), pixels)
    else:
        pixels, lines = shape[2] * shape[3], channels
        pitch = tile = min(round_up(max(_TILE_ELEMENTS // channels, 64), LANES), pixels)
        margin = radius * pitch
    plane = round_up(lines * pitch + 2 * margin, LANES)
    return _Tiling(channels, pixels, int(data_format == "NHWC"), radius, tile, pitch, margin, plane)


def _steps(
    x: Operand, grads: Operand | None, y: Operand | None, result: Operand, attrs: dict[str, Any]
) -> Actions:
    bias, alpha, beta = attrs["bias"], attrs["alpha"], attrs["beta"]
    if not (bias >= 0 and alpha >= 0 and 0 < abs(beta) <= 2):
        raise NoKernel  # `pow` has rules of its own for these, or leaves the range of float32
    tiling = _tiling(x.shape, attrs["data_format"], attrs["depth_radius"])
    images = x.size // (tiling.channels * tiling.pixels)
    launch = _lrn.over(images * ceil_div(tiling.pixels, tiling.tile), cost=tiling.plane)
    scratch = Scratch(float32, tiling.plane * (3 if grads else 1))
    yield launch(x, grads, y, result, _Constants(bias, alpha, beta), scratch, tiling)


@plans("LRN")
def _forward(x: Operand, y: Operand, **attrs: Any) -> Actions:
    return _steps(x, None, None, y, attrs)


@plans("LRNGrad")
def _backward(grads: Operand, x: Operand, y: Operand, z: Operand, **attrs: Any) -> Actions:
    return _steps(x, grads, y, z, attrs)
