"""Kernels of convolution, which work on channel-last images.

They are matrix products (see the note in `matmul.gemm`), but for the depthwise case.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import Epilogue, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.gemm import Left, Target, contract, offsets
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors
from gelite.backends.cpu.kernels.matmul.pieces import Groups, stored
from gelite.backends.cpu.kernels.matmul.staging import (
    Staging,
    in_order,
    sum_dtype,
    transposed,
    widened,
)
from gelite.backends.cpu.kernels.matmul.words import in_words, multiply_words, terms_per_word
from gelite.backends.cpu.kernels.shapes.transpose import copy_row
from gelite.backends.cpu.kernels.strides import strides_of
from gelite.backends.cpu.runtime.launch import Operand, Scratch, fixed, kernel
from gelite.backends.cpu.runtime.planning import NoKernel, Steps, plans, temporary
from gelite.backends.cpu.simd import LANES, Pointer, fma, inline, spans, zeros
from gelite.core.dtypes import Array, DType, int4, is_float
from gelite.core.rules import Ints, ceil_div, round_up
from gelite.core.tensor_spec import Shape
from gelite.ops.image.convolution import Convolution, convolution
from gelite.ops.image.windows import axis_order, reordered

_PIXELS = 4  # that the depthwise kernel sums at once
_MOST_DEPTHWISE_TAPS = 256  # its sums are not cut into blocks
_SMALL_IMAGE = 1 << 20


def require_modest_padding(sizes: Convolution) -> None:
    dims = [along.before + along.size + along.after for along in sizes.sweeps]
    useful = math.prod(along.size + along.places * along.taps for along in sizes.sweeps)
    if math.prod(dims) > max(4 * useful, _SMALL_IMAGE):
        raise NoKernel  # nearly all of it would be padding that no window meets


def channels_last(x: Operand, sizes: Convolution) -> Staging:
    return transposed(x, axis_order(sizes.data_format, sizes.channels_last))


class _Frame(NamedTuple):
    """Along one axis, `size` cells lie from `before` on among `new`."""

    size: int
    before: int
    new: int


@inline
def _clear(y: Pointer, first: int, end: int) -> None:
    for at in spans(first, end):
        y[at] = 0


@kernel
def _frame_rows(
    start: int, stop: int, x: Pointer, y: Pointer, layers: _Frame, rows: _Frame, columns: _Frame
) -> None:
    """An item is a row of `y`. `columns` counts elements."""
    for row in range(start, stop):
        layer, h = divmod(row, rows.new)
        image, d = divmod(layer, layers.new)
        d, h, target, first, end = d - layers.before, h - rows.before, y + row * columns.new, 0, 0
        if 0 <= d < layers.size and 0 <= h < rows.size:
            first, end = columns.before, columns.before + columns.size
            source = x + ((image * layers.size + d) * rows.size + h) * columns.size
            copy_row(target + first, source, columns.size)
        _clear(target, 0, first)
        _clear(target, end, columns.new)


def framed(x: Operand, pairs: Sequence[tuple[int, int]], *, narrow: bool = False) -> Staging:
    """A channel-last image with zeros around it, unless `narrow` in the type of its sums."""
    if not any(map(any, pairs)):
        return x if narrow else (yield from widened(x))
    batch, *dims, channels = x.shape
    frames = [_Frame(dim, pair[0], dim + sum(pair)) for dim, pair in zip(dims, pairs, strict=True)]
    shape = (batch, *(frame.new for frame in frames), channels)
    image = temporary(shape, x.dtype if narrow else sum_dtype(x.dtype))
    layers, rows, cells = [_Frame(1, 0, 1), *frames][-3:]
    columns = _Frame(*(count * channels for count in cells))
    yield _frame_rows.over(batch * layers.new * rows.new, cost=columns.new)(
        x, image, layers, rows, columns
    )
    return image


def padded(x: Operand, sizes: Convolution, *, narrow: bool = False) -> Staging:
    """The image with channels last, and padded."""
    require_modest_padding(sizes)
    pairs = [(along.before, along.after) for along in sizes.sweeps]
    return (yield from framed((yield from channels_last(x, sizes)), pairs, narrow=narrow))


def window_starts(image: Operand, sizes: Convolution) -> Array:
    """Where the window of each output pixel starts in the padded image."""
    batch, *strides, _ = strides_of(image.shape)
    steps = (stride * along.stride for stride, along in zip(strides, sizes.sweeps, strict=True))
    return offsets((sizes.batch, *sizes.places), (batch, *steps))


def window_cells(image: Operand, sizes: Convolution, axes: str) -> Array:
    """Where each cell of a group's window lies from its start, with `axes` of D, H, W and C."""
    pairs = list(zip(strides_of(image.shape)[1:], sizes.sweeps, strict=False))
    shape = (*(along.taps for along in sizes.sweeps), image.shape[-1] // sizes.groups)
    strides = (*(stride * along.dilation for stride, along in pairs), 1)
    return offsets(*(reordered(each, f"{sizes.axes}C", axes) for each in (shape, strides)))


def steps(count: int, stride: int) -> Array:
    return offsets((count,), (stride,))


class Windows(NamedTuple):
    """Window `i` has the cells of `image` at `starts[i] + cells[tap]`, each a row of channels."""

    image: Pointer
    starts: Pointer
    cells: Pointer
    count: int
    taps: int
    channels: int

    @staticmethod
    def of(image: Operand, starts: Array, cells: Array) -> "Windows":
        return Windows(image, starts, cells, starts.size, cells.size, image.shape[-1])


@kernel
def _depthwise(
    start: int,
    stop: int,
    windows: Windows,
    weights: Pointer,
    y: Pointer,
    y_rows: Pointer,
    sums: Pointer,
    epilogue: Epilogue,
) -> None:
    """An item is four output pixels, which share their loads of the weights."""
    x, starts, cells, pixels, taps, channels = windows
    stride = in_vectors(channels)
    for first in range(start * _PIXELS, stop * _PIXELS, _PIXELS):
        own, count = starts + first, min(_PIXELS, pixels - first)
        x0, x1 = x + own[0], x + own[min(1, count - 1)]
        x2, x3 = x + own[min(2, count - 1)], x + own[count - 1]
        for at in spans(channels):
            s0 = s1 = s2 = s3 = zeros(x)
            for tap in range(taps):
                weight, cell = weights[at + tap * channels], at + cells[tap]
                s0, s1 = fma(x0[cell], weight, s0), fma(x1[cell], weight, s1)
                s2, s3 = fma(x2[cell], weight, s2), fma(x3[cell], weight, s3)
            sums[at], sums[at + stride] = s0, s1
            sums[at + 2 * stride], sums[at + 3 * stride] = s2, s3
        finish_rows(y, 0, y_rows + first, sums, stride, count, channels, 0, epilogue)


def is_depthwise(sizes: Convolution, dtype: DType) -> bool:
    taps = math.prod(along.taps for along in sizes.sweeps)
    separate = sizes.inputs == sizes.groups == sizes.outputs > 1
    return separate and is_float(dtype) and taps <= _MOST_DEPTHWISE_TAPS


def depthwise(
    windows: Windows, by_tap: Operand, y: Operand, y_rows: Array, finish: Finish
) -> Steps:
    """The channels of output pixel `i` start at `y_rows[i]`."""
    room = round_up(windows.channels, LANES)
    yield _depthwise.over(ceil_div(windows.count, _PIXELS), cost=windows.taps * room)(
        windows, by_tap, y, y_rows, Scratch(windows.image.dtype, _PIXELS * room), finish.epilogue(y)
    )


def rearranged(weights: Operand, shape: Shape, order: Ints) -> Staging:
    """The transpose of `weights` under `shape`. That of a constant is made now."""
    if weights.value is None:
        return (yield from transposed(weights.view(shape), order))
    return fixed(np.ascontiguousarray(weights.value.reshape(shape).transpose(order)))


def _convolve_words(
    x: Operand, weights: Operand, y: Operand, sizes: Convolution, finish: Finish
) -> Steps:
    """For groups whose channels fill whole words; see the note in `matmul.words`."""
    image = yield from padded(x, sizes, narrow=True)
    *rows, width, _ = image.shape
    words, tiny = yield from in_words(image.view((math.prod(rows), width * sizes.inputs)))
    image = words.view((*rows, width, sizes.inputs // terms_per_word(x.dtype)))
    by_tap = sizes.filter_format.endswith("N") or x.dtype == int4
    layout = f"{sizes.axes}CN" if by_tap else sizes.channels_last
    weights = yield from rearranged(weights, weights.shape, axis_order(sizes.filter_format, layout))
    left, right, target = _factors(image, weights, y, sizes, layout)
    ending = stored(target, finish, right.columns)
    yield from multiply_words(left, tiny, right, weights.size // sizes.outputs, ending, Groups())


def _factors(
    image: Operand, weights: Operand, y: Operand, sizes: Convolution, layout: str
) -> tuple[Left, Right, Target]:
    """A product for each group."""
    groups, channels, starts = sizes.groups, sizes.outputs, window_starts(image, sizes)
    width, cells = channels // groups, window_cells(image, sizes, layout.replace("N", ""))
    down, across = (channels, 1) if layout.endswith("N") else (1, weights.size // channels)
    return (
        Left(image, steps(groups, image.shape[-1] // groups), starts, cells),
        Right(weights, steps(groups, width * across), down, across, width),
        Target(y, steps(groups, width), steps(starts.size, channels)),
    )


def _convolve(
    x: Operand, weights: Operand, y: Operand, sizes: Convolution, finish: Finish
) -> Steps:
    finish = yield from finish.staged()
    if (terms := terms_per_word(x.dtype)) and sizes.inputs // sizes.groups % terms == 0:
        yield from _convolve_words(x, weights, y, sizes, finish)
        return
    image = yield from padded(x, sizes)
    left, right, target = _factors(image, weights, y, sizes, sizes.filter_format)
    if not is_depthwise(sizes, x.dtype):
        yield from contract(left, right, target, finish, channels_per_batch=right.columns)
        return
    order = axis_order(sizes.filter_format, f"{sizes.axes}CN")
    by_tap = yield from rearranged(weights, weights.shape, order)
    yield from depthwise(Windows.of(image, left.rows, left.inner), by_tap, y, target.rows, finish)


@plans("Conv2D", "Conv3D")
def _convolution(
    x: Operand,
    weights: Operand,
    bias: Operand | None,
    offset_w: None,
    y: Operand,
    *,
    offset_x: int,
    **attrs: Any,
) -> Steps:
    sizes = convolution(x.shape, weights.shape, **attrs)
    draft, afterwards = in_order(y, axis_order(sizes.channels_last, sizes.data_format))
    yield from _convolve(x, weights, draft, sizes, Finish(bias=bias))
    yield from afterwards


@plans("fused.Conv2D")
def _fused_conv2d(
    x: Operand,
    weights: Operand,
    bias: Operand | None,
    scale: Operand | None,
    shift: Operand | None,
    residual: Operand | None,
    y: Operand,
    *,
    activation: str | None,
    **attrs: Any,
) -> Steps:
    sizes = convolution(x.shape, weights.shape, **attrs)
    return _convolve(x, weights, y, sizes, Finish(bias, scale, shift, residual, activation))
