"""Kernels of convolution, which work on channel-last images.

They are matrix products (see the note in `matmul.gemm`), but for the depthwise case.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.image.depthwise import (
    MOST_MASKED_TAPS,
    Windows,
    depthwise,
    is_depthwise,
    tap_masks,
)
from gelite.backends.cpu.kernels.image.depthwise_planes import convolve_planes, suits_planes
from gelite.backends.cpu.kernels.matmul.blocks import Left, RowGroups, Target, stored
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.gemm import contract
from gelite.backends.cpu.kernels.matmul.packing import Right
from gelite.backends.cpu.kernels.matmul.staging import (
    Staging,
    in_order,
    sum_dtype,
    transposed,
    widened,
)
from gelite.backends.cpu.kernels.matmul.words import in_words, multiply_words, terms_per_word
from gelite.backends.cpu.kernels.rows import copy_row, fill_row
from gelite.backends.cpu.kernels.strides import offsets, shifted, strides_of
from gelite.backends.cpu.runtime.launch import Operand, fixed, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import Pointer
from gelite.core.data.layouts import permutation
from gelite.core.dtypes import Array, int4
from gelite.core.rules import Ints
from gelite.core.sizes import largest
from gelite.core.tensor_spec import Shape
from gelite.ops.image.convolutions.convolution import Convolution, convolution
from gelite.ops.image.windows import reordered

_SMALL_IMAGE = 1 << 20


def require_modest_padding(sizes: Convolution) -> None:
    dims = [along.before + along.size + along.after for along in sizes.sweeps]
    useful = math.prod(along.size + along.places * along.taps for along in sizes.sweeps)
    if math.prod(dims) > largest(4 * useful, _SMALL_IMAGE):
        raise NoKernel  # nearly all of it would be padding that no window meets


def channels_last(x: Operand, sizes: Convolution) -> Staging:
    return transposed(x, permutation(sizes.data_format, sizes.channels_last))


class _Frame(NamedTuple):
    """Along one axis, `size` cells lie from `before` on among `new`."""

    size: int
    before: int
    new: int


@kernel
def _frame_rows(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    layers: _Frame,
    rows: _Frame,
    columns: _Frame,
    fill: int,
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
        fill_row(target, fill, first)
        fill_row(target + end, fill, columns.new - end)


def framed(
    x: Operand, pairs: Sequence[tuple[int, int]], *, narrow: bool = False, fill: int = 0
) -> Staging:
    """A channel-last image with `fill` around it, unless `narrow` in the type of its sums."""
    if not any(map(any, pairs)):
        return x if narrow else (yield from widened(x))
    batch, *dims, channels = x.shape
    frames = [_Frame(dim, pair[0], dim + sum(pair)) for dim, pair in zip(dims, pairs, strict=True)]
    shape = (batch, *(frame.new for frame in frames), channels)
    image = temporary(shape, x.dtype if narrow else sum_dtype(x.dtype))
    layers, rows, cells = [_Frame(1, 0, 1), *frames][-3:]
    columns = _Frame(*(count * channels for count in cells))
    yield _frame_rows.over(batch * layers.new * rows.new, cost=columns.new)(
        x, image, layers, rows, columns, fill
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


def rearranged(weights: Operand, shape: Shape, order: Ints) -> Staging:
    """The transpose of `weights` under `shape`. That of a constant is made now."""
    if weights.value is None:
        return (yield from transposed(weights.view(shape), order))
    return fixed(np.ascontiguousarray(weights.value.reshape(shape).transpose(order)))


def _convolve_words(
    x: Operand, weights: Operand, y: Operand, sizes: Convolution, finish: Finish
) -> Actions:
    """For groups whose channels fill whole words; see the note in `matmul.words`."""
    image = yield from padded(x, sizes, narrow=True)
    *rows, width, _ = image.shape
    words, tiny = yield from in_words(image.view((math.prod(rows), width * sizes.inputs)))
    image = words.view((*rows, width, sizes.inputs // terms_per_word(x.dtype)))
    by_tap = sizes.filter_format.endswith("N") or x.dtype == int4
    layout = f"{sizes.axes}CN" if by_tap else sizes.channels_last
    weights = yield from rearranged(
        weights, weights.shape, permutation(sizes.filter_format, layout)
    )
    left, right, target = factors(image, weights, y, sizes, layout)
    ending = stored(target, finish, right.columns)
    yield from multiply_words(left, tiny, right, weights.size // sizes.outputs, ending, RowGroups())


def factors(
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


def convolve(
    x: Operand, weights: Operand, y: Operand, sizes: Convolution, finish: Finish
) -> Actions:
    finish = yield from finish.staged()
    if (terms := terms_per_word(x.dtype)) and sizes.inputs // sizes.groups % terms == 0:
        yield from _convolve_words(x, weights, y, sizes, finish)
        return
    if is_depthwise(sizes, x.dtype):
        yield from _convolve_depthwise(x, weights, y, sizes, finish)
        return
    image = yield from padded(x, sizes)
    left, right, target = factors(image, weights, y, sizes, sizes.filter_format)
    yield from contract(left, right, target, finish, channels_per_batch=right.columns)


def _convolve_depthwise(
    x: Operand, weights: Operand, y: Operand, sizes: Convolution, finish: Finish
) -> Actions:
    """With few enough taps, masks stand in for the padding, and the image is not copied."""
    order = permutation(sizes.filter_format, f"{sizes.axes}CN")
    by_tap = yield from rearranged(weights, weights.shape, order)
    masked = math.prod(along.taps for along in sizes.sweeps) <= MOST_MASKED_TAPS
    image = yield from channels_last(x, sizes) if masked else padded(x, sizes, narrow=True)
    cells = window_cells(image, sizes, f"{sizes.axes}C")
    if masked:
        strides = zip(strides_of(image.shape)[1:], sizes.sweeps, strict=False)
        cells = shifted(cells, -sum(stride * along.before for stride, along in strides))
    windows = Windows.of(image, window_starts(image, sizes), cells)
    masks = [tap_masks(sizes.sweeps)] if masked else []
    yield from depthwise(windows, by_tap, y, steps(windows.pixels, sizes.outputs), finish, *masks)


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
) -> Actions:
    sizes = convolution(x.shape, weights.shape, **attrs)
    if suits_planes(sizes, x.dtype):
        yield from convolve_planes(x, weights, bias, y, sizes)
        return
    draft, afterwards = in_order(y, permutation(sizes.channels_last, sizes.data_format))
    yield from convolve(x, weights, draft, sizes, Finish(bias=bias))
    yield from afterwards


@plans("fused.Conv2D", overwrites="residual")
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
    rounding: str | None,
    **attrs: Any,
) -> Actions:
    sizes = convolution(x.shape, weights.shape, **attrs)
    return convolve(
        x, weights, y, sizes, Finish(bias, scale, shift, residual, activation, rounding)
    )
