"""Kernels of transposed convolution, and of the gradients of convolution.

Note: phases
------------
With a stride of s, the cells of a transposed convolution's result fall into s phases along each
axis, and each phase meets only every s-th tap. So a phase is an ordinary convolution of stride 1
with those taps, written to every s-th cell: no product is wasted, and nothing is summed in memory.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.image.convolution import (
    channels_last,
    framed,
    padded,
    rearranged,
    require_modest_padding,
    steps,
    window_cells,
    window_starts,
)
from gelite.backends.cpu.kernels.image.depthwise import Windows, depthwise, is_depthwise
from gelite.backends.cpu.kernels.image.depthwise_planes import (
    spread_planes,
    suits_planes,
    sum_planes,
)
from gelite.backends.cpu.kernels.matmul.blocks import Left, Target
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.gemm import contract
from gelite.backends.cpu.kernels.matmul.packing import Right
from gelite.backends.cpu.kernels.matmul.staging import Staging, in_order
from gelite.backends.cpu.kernels.reductions.reduce import sum_over
from gelite.backends.cpu.kernels.shapes.copying import constant, fill
from gelite.backends.cpu.kernels.shapes.padding import pick
from gelite.backends.cpu.kernels.strides import offsets, outer_sums, shifted, strides_of
from gelite.backends.cpu.runtime.launch import Operand, fixed, kernel
from gelite.backends.cpu.runtime.planning import Actions, host, plans, temporary
from gelite.backends.cpu.simd import LANES, Pointer, fma, spans, zeros
from gelite.core.data.layouts import permutation
from gelite.core.dtypes import Array, float32, is_float, round_to
from gelite.core.plan import widened
from gelite.core.rules import ceil_div
from gelite.core.sizes import largest, opaque
from gelite.core.tensor_spec import Shape
from gelite.ops.image.convolutions.convolution import Convolution, convolution
from gelite.ops.image.convolutions.convolution_gradients import (
    spread_reference,
    transposed_convolution,
)
from gelite.ops.image.windows import Sweep
from gelite.ops.operands import with_dim

_FEW_CHANNELS = LANES // 2
_PIECE = 128  # pixels, whose sums float32 holds well, and whose rows stay in the cache


class _Phase(NamedTuple):
    """The `size` cells `first + q * stride`. Tap `taps[i]` reads place `q + shifts[i]`."""

    first: int
    size: int
    taps: Array
    shifts: Array


def _phases(along: Sweep) -> Iterator[_Phase]:
    for first in range(min(along.stride, along.size)):
        shifts, left = np.divmod(
            first + along.before - np.arange(along.taps) * along.dilation, along.stride
        )
        taps = np.flatnonzero(left == 0)
        yield _Phase(first, ceil_div(along.size - first, along.stride), taps, shifts[taps])


def _margins(along: Sweep, phases: Sequence[_Phase]) -> tuple[int, int]:
    """How far the phases read before the first place, and after the last."""
    before = (-int(phase.shifts.min(initial=0)) for phase in phases)
    after = (
        phase.size + int(phase.shifts.max()) - along.places for phase in phases if len(phase.taps)
    )
    return max(before), largest(0, *after)


@opaque
def _table(entries: tuple[Array, ...], strides: Shape) -> Array:
    """Every sum of one entry for each axis, times its stride, in row-major order."""
    table = np.zeros(1, np.int64)
    for along, stride in zip(entries, strides, strict=False):
        table = np.add.outer(table, along * stride).ravel()
    return table


@opaque
def _with_multiples(table: Array, other: Array, factor: int) -> Array:
    return np.asarray(table + other * factor)


def _by_group_and_tap(weights: Operand, sizes: Convolution) -> Staging:
    """The filter as [group, tap, N, C], or a depthwise one as [1, tap, group, 1]."""
    layout = sizes.filter_format
    groups, place = 1 if is_depthwise(sizes, weights.dtype) else sizes.groups, layout.index("N")
    shape = with_dim(weights.shape, place, groups, sizes.outputs // groups)
    order = permutation(layout.replace("N", "GN"), f"G{sizes.axes}NC")
    return rearranged(weights, shape, order)


def _with_taps(weights: Operand, phase: Sequence[_Phase]) -> Staging:
    taps = {axis: along.taps for axis, along in enumerate(phase, 1)}
    shape = (weights.shape[0], *map(len, taps.values()), *weights.shape[-2:])
    if shape == weights.shape:
        return weights
    if weights.value is not None:
        return fixed(weights.value[np.ix_(np.arange(shape[0]), *taps.values())].copy())
    chosen = temporary(shape, weights.dtype)
    yield from pick(weights, chosen, taps)
    return chosen


def _phase_windows(
    phase: Sequence[_Phase],
    margins: Sequence[tuple[int, int]],
    image: Operand,
    y: Operand,
    sizes: Convolution,
) -> tuple[Windows, Array]:
    """A phase's windows in the framed image, and where in `y` the result of each goes."""
    shape = (sizes.batch, *(along.size for along in phase))
    shifts = (along.shifts + margin[0] for along, margin in zip(phase, margins, strict=True))
    strides, (y_batch, *y_strides, _) = strides_of(image.shape)[:-1], strides_of(y.shape)
    windows = Windows.of(image, offsets(shape, strides), _table(tuple(shifts), strides[1:]))
    first = sum(along.first * stride for along, stride in zip(phase, y_strides, strict=True))
    apart = (sweep.stride * stride for sweep, stride in zip(sizes.sweeps, y_strides, strict=True))
    return windows, shifted(offsets(shape, (y_batch, *apart)), first)


def _products(image: Operand, weights: Operand, sizes: Convolution) -> Staging:
    """What each pixel gives to each tap and channel. A result with few channels is summed from
    these, as a product with only those for its columns would leave most lanes idle."""
    order = permutation(sizes.filter_format, sizes.channels_last)
    weights = yield from rearranged(weights, weights.shape, order)
    pixels, width = image.size // sizes.outputs, weights.size // sizes.outputs
    products, origin = temporary((*image.shape[:-1], width), float32), steps(1, 0)
    yield from contract(
        Left(image, origin, steps(pixels, sizes.outputs), steps(sizes.outputs, 1)),
        Right(weights, origin, width, 1, width),
        Target(products, origin, steps(pixels, width)),
        Finish(),
    )
    return products


def _spread(
    x: Operand, weights: Operand, bias: Operand | None, y: Operand, sizes: Convolution
) -> Actions:
    """A transposed convolution. `sizes` are those of the convolution from `y` to `x`."""
    spread = spread_planes if suits_planes(sizes, x.dtype) else _spread_by_phases
    yield from spread(x, weights, bias, y, sizes)
    if is_float(x.dtype) and (weights.value is None or not np.isfinite(weights.value).all()):
        yield host(partial(_mend_border, sizes), x, weights, bias, y)


def _mend_border(
    sizes: Convolution, x: Array, weights: Array, bias: Array | None, y: Array
) -> None:
    """Compute `y` again if a weight that is not finite has met the zeros that frame the image.

    Such a weight leaves no cell of its phase finite, so one cell of each phase tells.
    """
    image = np.moveaxis(y, sizes.data_format.index("C"), -1)[0]
    corner = image[tuple(slice(along.stride) for along in sizes.sweeps)]
    if not (np.isfinite(corner).all() or np.isfinite(weights).all()):
        wide_bias = None if bias is None else widened(bias)
        y[...] = round_to(spread_reference(widened(weights), widened(x), sizes, wide_bias), y.dtype)


def _tiles_rows(sizes: Convolution, weights: Operand, bias: Operand | None) -> bool:
    """Whether the windows lie side by side along W, as where an image is doubled by 2x2."""
    along = sizes.sweeps[-1]
    are_constant = weights.value is not None and (not bias or bias.value is not None)
    abut = along.taps == along.stride > 1 and along.dilation == 1 and along.before == 0
    is_plain = sizes.groups == 1 and sizes.data_format == sizes.channels_last
    return are_constant and abut and is_plain and along.size == along.places * along.stride


def _spread_in_rows(
    x: Operand, weights: Operand, bias: Operand | None, y: Operand, sizes: Convolution
) -> Actions:
    """The cells of a window's row count as the channels of one cell, so that one product has
    them."""
    *outer, along = sizes.sweeps
    layout, channels = sizes.channels_last, along.taps * sizes.inputs
    by_tap = np.transpose(weights.value, permutation(sizes.filter_format, layout))  # type: ignore[arg-type]
    merged = np.ascontiguousarray(by_tap).reshape(*by_tap.shape[:-2], 1, channels)
    row = Sweep(along.places, 1, 1, 1, 0, 0, along.places)
    return _spread_by_phases(
        x,
        fixed(merged),
        bias and fixed(np.tile(np.asarray(bias.value), along.taps)),
        y.view((*y.shape[:-2], along.places, channels)),
        sizes._replace(inputs=channels, sweeps=(*outer, row), filter_format=layout),
    )


def _spread_by_phases(
    x: Operand, weights: Operand, bias: Operand | None, y: Operand, sizes: Convolution
) -> Actions:
    require_modest_padding(sizes)
    if _tiles_rows(sizes, weights, bias):
        yield from _spread_in_rows(x, weights, bias, y, sizes)
        return
    phases = [list(_phases(along)) for along in sizes.sweeps]
    margins = list(map(_margins, sizes.sweeps, phases))
    image = yield from framed((yield from channels_last(x, sizes)), margins)
    by_products = sizes.groups == 1 and sizes.inputs <= _FEW_CHANNELS and is_float(x.dtype)
    by_products &= sizes.outputs > LANES  # a shallower product saves less than its sums cost
    by_products &= any(along.taps > along.stride for along in sizes.sweeps)
    if by_products:
        image = yield from _products(image, weights, sizes)
    else:
        weights = yield from _by_group_and_tap(weights, sizes)
    finish = yield from Finish(bias=bias).staged()
    draft, afterwards = in_order(y, permutation(sizes.channels_last, sizes.data_format))
    if not all(len(along.taps) for axis in phases for along in axis):
        yield from fill(bias or constant(0, y.dtype), draft)
    for phase in product(*([along for along in axis if len(along.taps)] for axis in phases)):
        windows, y_rows = _phase_windows(phase, margins, image, draft, sizes)
        if by_products:
            taps = _table(
                tuple(along.taps for along in phase),
                strides_of(tuple(x.taps for x in sizes.sweeps)),
            )
            windows = windows._replace(
                cells=_with_multiples(windows.cells, taps, sizes.inputs), channels=sizes.inputs
            )
            ones = fixed(np.ones((len(taps), sizes.inputs), float32))
            yield from depthwise(windows, ones, draft, y_rows, finish)
        else:
            apply = depthwise if is_depthwise(sizes, x.dtype) else _multiply
            yield from apply(
                windows, (yield from _with_taps(weights, phase)), draft, y_rows, finish
            )
    yield from afterwards


def _multiply(
    windows: Windows, weights: Operand, y: Operand, y_rows: Array, finish: Finish
) -> Actions:
    groups, *_, depth, width = weights.shape
    inner = outer_sums(windows.cells, steps(depth, 1))
    return contract(
        Left(windows.image, steps(groups, depth), windows.starts, inner),
        Right(weights, steps(groups, weights.size // groups), width, 1, width),
        Target(y, steps(groups, width), y_rows),
        finish,
        channels_per_batch=width,
    )


@plans("Conv2DBackpropInputD")
def _input_gradient(
    weights: Operand, grad: Operand, y: Operand, *, input_size: Shape = (), **attrs: Any
) -> Actions:
    return _spread(grad, weights, None, y, convolution(y.shape, weights.shape, **attrs))


@plans("Conv2DBackpropInput", "Conv3DBackpropInput")
def _backprop_input(size: Operand, *operands: Operand, **attrs: Any) -> Actions:
    return _input_gradient(*operands, **attrs)


@plans("Conv2DTranspose", "Conv3DTranspose")
def _transposed(
    size: Operand,
    x: Operand,
    weights: Operand,
    bias: Operand | None,
    offset_w: None,
    y: Operand,
    **attrs: Any,
) -> Actions:
    return _spread(
        x, weights, bias, y, transposed_convolution(y.shape, x.shape, weights.shape, **attrs)
    )


@kernel
def _depthwise_sums(start: int, stop: int, windows: Windows, grad: Pointer, sums: Pointer) -> None:
    """An item is a piece of the pixels, which gives its own sum for each tap and channel."""
    x, starts, cells, pixels, taps, channels = windows
    for piece in range(start, stop):
        first, end = piece * _PIECE, min((piece + 1) * _PIECE, pixels)
        for at in spans(channels):
            for tap in range(0, taps, 3):  # which share their loads of the gradient
                second, third = min(tap + 1, taps - 1), min(tap + 2, taps - 1)
                x0, x1, x2 = x + cells[tap], x + cells[second], x + cells[third]
                s0 = s1 = s2 = zeros(x)
                for pixel in range(first, end):
                    g, cell = grad[at + pixel * channels], at + starts[pixel]
                    s0, s1, s2 = fma(x0[cell], g, s0), fma(x1[cell], g, s1), fma(x2[cell], g, s2)
                own = sums + piece * taps * channels
                own[at + tap * channels], own[at + second * channels] = s0, s1
                own[at + third * channels] = s2


@plans("Conv2DBackpropFilterD")
def _filter_gradient(
    x: Operand, grad: Operand, y: Operand, *, filter_size: Shape = (), **attrs: Any
) -> Actions:
    """The forward product's left factor, transposed, times the gradient."""
    sizes = convolution(x.shape, y.shape, **attrs)
    if suits_planes(sizes, x.dtype):
        yield from sum_planes(x, grad, y, sizes)
        return
    image = yield from padded(x, sizes)
    grad = yield from channels_last(grad, sizes)
    draft, afterwards = in_order(y, permutation(f"{sizes.axes}CN", sizes.filter_format))
    groups, width = sizes.groups, sizes.outputs // sizes.groups
    starts, cells = window_starts(image, sizes), window_cells(image, sizes, f"{sizes.axes}C")
    if is_depthwise(sizes, x.dtype):
        sums = temporary((ceil_div(len(starts), _PIECE), y.size), float32)
        yield _depthwise_sums.over(sums.shape[0], cost=_PIECE * y.size / 4)(
            Windows.of(image, starts, cells), grad, sums
        )
        yield from sum_over(sums, (0,), draft)
    else:
        yield from contract(
            Left(image, steps(groups, sizes.inputs // groups), cells, starts),
            Right(grad, steps(groups, width), sizes.outputs, 1, width),
            Target(draft, steps(groups, width), steps(len(cells), sizes.outputs)),
            Finish(),
        )
    yield from afterwards


@plans("Conv2DBackpropFilter", "Conv3DBackpropFilter")
def _backprop_filter(x: Operand, size: Operand, grad: Operand, y: Operand, **attrs: Any) -> Actions:
    return _filter_gradient(x, grad, y, **attrs)
