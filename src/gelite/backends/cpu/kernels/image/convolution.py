"""Kernels of convolution and its gradients, which work on channel-last images.

They are matrix products (see the note in `matmul.gemm`), but for the depthwise case.
"""

import math
from typing import Any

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
from gelite.backends.cpu.runtime.planning import NoKernel, Steps, host, plans, temporary
from gelite.backends.cpu.simd import LANES, Pointer, fma, inline, spans, zeros
from gelite.core.dtypes import Array, int4, is_float
from gelite.core.rules import ceil_div, round_up
from gelite.core.tensor_spec import Shape
from gelite.ops.image.convolution import Convolution, convolution
from gelite.ops.image.windows import axis_order, reordered

_PIXELS = 4  # that the depthwise kernel sums at once
_MOST_DEPTHWISE_TAPS = 256  # its sums are not cut into blocks
_SMALL_IMAGE = 1 << 20


@inline
def _clear(y: Pointer, first: int, end: int) -> None:
    for at in spans(first, end):
        y[at] = 0


@kernel
def _reframe_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    x_height: int,
    x_width: int,
    y_height: int,
    y_width: int,
    top: int,
    left: int,
) -> None:
    """An item is a row of `y`. Widths count elements."""
    for row in range(start, stop):
        image, h = divmod(row, y_height)
        target, first, end = y + row * y_width, 0, 0
        if top <= h < top + x_height:
            first, end = max(left, 0), min(left + x_width, y_width)
            source = x + ((image * x_height + h - top) * x_width + first - left)
            copy_row(target + first, source, end - first)
        _clear(target, 0, first)
        _clear(target, end, y_width)


def _reframe(x: Operand, y: Operand, top: int, left: int) -> Steps:
    """Pad or crop: `x` goes into `y` with its corner at (top, left), and zeros around it."""
    batch, height, width, channels = y.shape
    yield _reframe_rows.over(batch * height, cost=width * channels)(
        x, y, x.shape[1], x.shape[2] * channels, height, width * channels, top, left * channels
    )


def _padded_shape(sizes: Convolution) -> Shape:
    height, width = (x.before + x.size + x.after for x in (sizes.sweeps[0], sizes.sweeps[1]))
    useful = math.prod(x.size + x.places * x.taps for x in (sizes.sweeps[0], sizes.sweeps[1]))
    if height * width > max(4 * useful, _SMALL_IMAGE):
        raise NoKernel  # nearly all of it would be padding that no window meets
    return sizes.batch, height, width, sizes.inputs


def _channels_last(x: Operand, sizes: Convolution) -> Staging:
    return transposed(x, axis_order(sizes.data_format, "NHWC"))


def _padded(x: Operand, sizes: Convolution, *, narrow: bool = False) -> Staging:
    """The image with channels last, padded, and unless `narrow` in the type of its sums."""
    x = yield from _channels_last(x, sizes)
    if x.shape == _padded_shape(sizes):
        return x if narrow else (yield from widened(x))
    image = temporary(_padded_shape(sizes), x.dtype if narrow else sum_dtype(x.dtype))
    yield from _reframe(x, image, sizes.sweeps[0].before, sizes.sweeps[1].before)
    return image


def _windows(image: Operand, sizes: Convolution) -> Array:
    """Where the window of each output pixel starts in the padded image."""
    batch, down, across, _ = strides_of(image.shape)
    shape = (sizes.batch, sizes.sweeps[0].places, sizes.sweeps[1].places)
    return offsets(shape, (batch, down * sizes.sweeps[0].stride, across * sizes.sweeps[1].stride))


def _window_cells(image: Operand, sizes: Convolution, axes: str) -> Array:
    """Where each cell of a group's window lies from its start, with `axes` of H, W and C."""
    _, down, across, _ = strides_of(image.shape)
    shape = (sizes.sweeps[0].taps, sizes.sweeps[1].taps, image.shape[-1] // sizes.groups)
    strides = (down * sizes.sweeps[0].dilation, across * sizes.sweeps[1].dilation, 1)
    return offsets(reordered(shape, "HWC", axes), reordered(strides, "HWC", axes))


def _steps(count: int, stride: int) -> Array:
    return offsets((count,), (stride,))


@kernel
def _depthwise(
    start: int,
    stop: int,
    x: Pointer,
    weights: Pointer,
    y: Pointer,
    windows: Pointer,
    cells: Pointer,
    y_rows: Pointer,
    pixels: int,
    taps: int,
    channels: int,
    sums: Pointer,
    epilogue: Epilogue,
) -> None:
    """An item is four output pixels, which share their loads of the weights."""
    stride = in_vectors(channels)
    for first in range(start * _PIXELS, stop * _PIXELS, _PIXELS):
        own, count = windows + first, min(_PIXELS, pixels - first)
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
        finish_rows(y, first * channels, y_rows, sums, stride, count, channels, 0, epilogue)


def _filter_in(weights: Operand, sizes: Convolution, layout: str) -> Staging:
    order, known = axis_order(sizes.filter_format, layout), weights.value
    if known is None:
        return (yield from transposed(weights, order))
    return fixed(np.ascontiguousarray(known.transpose(order)))


def _convolve_words(
    x: Operand, weights: Operand, y: Operand, sizes: Convolution, finish: Finish
) -> Steps:
    """For groups whose channels fill whole words; see the note in `matmul.words`."""
    image = yield from _padded(x, sizes, narrow=True)
    batch, height, width, _ = image.shape
    words, tiny = yield from in_words(image.view((batch * height, width * sizes.inputs)))
    image = words.view((batch, height, width, sizes.inputs // terms_per_word(x.dtype)))
    layout = "HWCN" if sizes.filter_format == "HWCN" or x.dtype == int4 else "NHWC"
    weights = yield from _filter_in(weights, sizes, layout)
    left, right, target = _factors(image, weights, y, sizes, layout)
    ending = stored(target, finish, right.columns)
    yield from multiply_words(left, tiny, right, weights.size // sizes.outputs, ending, Groups())


def _factors(
    image: Operand, weights: Operand, y: Operand, sizes: Convolution, layout: str
) -> tuple[Left, Right, Target]:
    """A product for each group."""
    groups, channels, windows = sizes.groups, sizes.outputs, _windows(image, sizes)
    width, cells = channels // groups, _window_cells(image, sizes, layout.replace("N", ""))
    down, across = (channels, 1) if layout == "HWCN" else (1, weights.size // channels)
    return (
        Left(image, _steps(groups, image.shape[-1] // groups), windows, cells),
        Right(weights, _steps(groups, width * across), down, across, width),
        Target(y, _steps(groups, width), _steps(windows.size, channels)),
    )


def _convolve(
    x: Operand, weights: Operand, y: Operand, sizes: Convolution, finish: Finish
) -> Steps:
    finish = yield from finish.staged()
    if (terms := terms_per_word(x.dtype)) and sizes.inputs // sizes.groups % terms == 0:
        yield from _convolve_words(x, weights, y, sizes, finish)
        return
    image = yield from _padded(x, sizes)
    left, right, target = _factors(image, weights, y, sizes, sizes.filter_format)
    windows, cells = left.rows, left.inner
    pixels, depth, channels = windows.size, cells.size, sizes.outputs
    depthwise = sizes.inputs == sizes.groups == channels > 1
    if not (depthwise and is_float(x.dtype) and depth <= _MOST_DEPTHWISE_TAPS):
        yield from contract(left, right, target, finish, channels_per_batch=right.columns)
        return
    by_tap, room = (yield from _filter_in(weights, sizes, "HWCN")), round_up(channels, LANES)
    yield _depthwise.over(ceil_div(pixels, _PIXELS), cost=depth * room)(
        *(image, by_tap, y, windows, cells, _steps(_PIXELS, channels), pixels, depth, channels),
        Scratch(image.dtype, _PIXELS * room),
        finish.epilogue(y),
    )


@plans("Conv2D")
def _conv2d(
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
    draft, afterwards = in_order(y, axis_order("NHWC", sizes.data_format))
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


@plans("Conv2DBackpropInputD")
def _input_gradient(
    weights: Operand, grad: Operand, y: Operand, *, input_size: Shape = (), **attrs: Any
) -> Steps:
    """One product a tap, each added to the cells that the tap reads."""
    sizes = convolution(y.shape, weights.shape, **attrs)
    total = temporary(_padded_shape(sizes), sum_dtype(grad.dtype))
    grad = yield from widened((yield from _channels_last(grad, sizes)))
    weights = yield from transposed(weights, axis_order(sizes.filter_format, "NHWC"))
    groups, windows = sizes.groups, _windows(total, sizes)
    width, depth = sizes.outputs // groups, sizes.inputs // groups
    left = Left(grad, _steps(groups, width), _steps(len(windows), sizes.outputs), _steps(width, 1))
    down = weights.size // sizes.outputs
    yield host(np.ndarray.fill, total, 0)
    for tap, cell in enumerate(_window_cells(total, sizes, "HW")):
        right = Right(weights, _steps(groups, width * down) + tap * depth, down, 1, depth)
        target = Target(total, _steps(groups, depth) + cell, windows)
        yield from contract(left, right, target, Finish(residual=total), channels_per_batch=depth)
    draft, afterwards = in_order(y, axis_order("NHWC", sizes.data_format))
    yield from _reframe(total, draft, -sizes.sweeps[0].before, -sizes.sweeps[1].before)
    yield from afterwards


@plans("Conv2DBackpropInput")
def _backprop_input(size: Operand, *operands: Operand, **attrs: Any) -> Steps:
    return _input_gradient(*operands, **attrs)


@plans("Conv2DBackpropFilterD")
def _filter_gradient(
    x: Operand, grad: Operand, y: Operand, *, filter_size: Shape = (), **attrs: Any
) -> Steps:
    """The forward product's left factor, transposed, times the gradient."""
    sizes = convolution(x.shape, y.shape, **attrs)
    image = yield from _padded(x, sizes)
    grad = yield from _channels_last(grad, sizes)
    draft, afterwards = in_order(y, axis_order("HWCN", sizes.filter_format))
    groups, width = sizes.groups, sizes.outputs // sizes.groups
    cells = _window_cells(image, sizes, "HWC")
    yield from contract(
        Left(image, _steps(groups, sizes.inputs // groups), cells, _windows(image, sizes)),
        Right(grad, _steps(groups, width), sizes.outputs, 1, width),
        Target(draft, _steps(groups, width), _steps(len(cells), sizes.outputs)),
        Finish(),
    )
    yield from afterwards


@plans("Conv2DBackpropFilter")
def _backprop_filter(x: Operand, size: Operand, grad: Operand, y: Operand, **attrs: Any) -> Steps:
    return _filter_gradient(x, grad, y, **attrs)
