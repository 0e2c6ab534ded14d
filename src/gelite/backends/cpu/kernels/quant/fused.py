"""The kernel of `fused.IntegerConv2D`: a product of words, with the requantisation as its
ending."""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.image.convolution import (
    factors,
    framed,
    require_modest_padding,
)
from gelite.backends.cpu.kernels.matmul.blocks import (
    RowGroups,
    Target,
    no_stride,
)
from gelite.backends.cpu.kernels.matmul.epilogue import CLAMPS, activated, activation_flag
from gelite.backends.cpu.kernels.matmul.words import in_words, multiply_words
from gelite.backends.cpu.runtime.launch import Operand, fixed
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    TILE_ROWS,
    Pointer,
    Vector,
    cast,
    inline,
    larger,
    reinterpret,
    rint,
    select,
    smaller,
    span,
)
from gelite.core.data.layouts import permutation
from gelite.core.dtypes import Array, DType, float32, int8, int32, uint8
from gelite.ops.image.convolutions.convolution import Convolution, convolution
from gelite.ops.quant.fused import Levels, window_of

_BIAS, _SHIFT, _SUM_LEVELS, _BYTES, _FLOATS, _Y_LEVELS, _ACTIVATION = (1 << at for at in range(7))
_QUANTISED_SUM = _SUM_LEVELS | _BYTES | _Y_LEVELS


class _Residual(NamedTuple):
    """One memory under two types. With the bits of `flip` turned, a byte is unsigned."""

    bytes: Pointer
    floats: Pointer
    flip: int
    zero: float
    scale: float


class _Requantised(NamedTuple):
    """An ending; see the note in `matmul.blocks`. `parts` has a flag for each step that is done.
    The bounds of both levels count from their zero."""

    y: Target
    channels_per_batch: int
    parts: int
    bias: Pointer
    scale: Pointer
    scale_varies: int
    shift: Pointer
    sum_levels: Levels
    residual: _Residual
    activation: int
    y_levels: Levels
    stored: Any
    direct_stride: Any
    finish: Any


@inline
def _steps(x: Vector, levels: Levels) -> Vector:
    return rint(smaller(larger(x * levels.factor, levels.low), levels.high))


@inline
def _as_bytes(x: Vector, levels: Levels, parts: int) -> Vector:
    """Adding 1.5 * 2^23 rounds, and leaves the integer in the lowest bits."""
    held = smaller(larger(x * levels.factor, levels.low), levels.high)
    return reinterpret(held + 1.5 * 2**23, np.int32) + int(levels.zero)


@inline
def _as_floats(x: Vector, levels: Levels, parts: int) -> Vector:
    return (_steps(x, levels) + 0.0) * levels.scale if parts & _Y_LEVELS else x


@inline
def _finish_column(
    e: _Requantised, sums: Pointer, stride: int, rows: Any, channel: int, count: int, parts: int
) -> None:
    y: Pointer = e.y.operand
    origin, offsets, height = rows
    own, residual, nothing = span(channel, count), e.residual, -cast(0, np.float32)
    bias = e.bias[own] if e.parts & _BIAS else cast(0, np.int32)
    scale = e.scale[own] if e.scale_varies else cast(e.scale[0], np.float32)
    shift = e.shift[own] if e.parts & _SHIFT else nothing
    for i in range(height):
        place = span(origin + offsets[i], count)
        x = cast(sums[span(i * stride)] + bias, np.float32) * scale + shift
        if parts & _SUM_LEVELS:
            x = _steps(x, e.sum_levels) * e.sum_levels.scale
        if parts & _BYTES:
            q = cast(residual.bytes[place], np.int32) ^ residual.flip
            x += (cast(q, np.float32) - residual.zero) * residual.scale
        if parts & _FLOATS:
            x += (residual.floats[place] - residual.zero) * residual.scale
        if parts & _ACTIVATION:
            x = activated(x, e.activation)
            x = select(x == x, x, 0.0) if parts & _Y_LEVELS else x
        y[place] = e.stored(x, e.y_levels, parts)


@inline
def _finish(
    e: _Requantised,
    sums: Pointer,
    stride: int,
    batch: int,
    corner: tuple[int, int],
    piece: tuple[int, int],
) -> None:
    (top, first), (height, columns), parts = corner, piece, e.parts & ~(_BIAS | _SHIFT)
    origin, offsets = e.y.batches[batch] + first, e.y.rows + top
    channel, done = batch * e.channels_per_batch + first, 0
    whole = columns - columns % LANES if height == TILE_ROWS else 0
    # The usual cases get loops without masks and branches.
    if parts == _Y_LEVELS:
        for j in range(0, done := whole, LANES):
            rows = origin + j, offsets, TILE_ROWS
            _finish_column(e, sums + j, stride, rows, channel + j, LANES, _Y_LEVELS)
    elif parts == _QUANTISED_SUM:
        for j in range(0, done := whole, LANES):
            rows = origin + j, offsets, TILE_ROWS
            _finish_column(e, sums + j, stride, rows, channel + j, LANES, _QUANTISED_SUM)
    for j in range(done, columns, LANES):
        rows = origin + j, offsets, height
        _finish_column(e, sums + j, stride, rows, channel + j, columns - j, parts)


@np.errstate(all="ignore")
def _centred(levels: tuple[float, ...], low: float = -math.inf, high: float = math.inf) -> Levels:
    """With its bounds counted from its zero, and narrowed as by a clamp before it."""
    own = Levels(*levels)
    ends = own.quantised(np.array([low, high], float32)) - own.zero
    return own._replace(low=float(ends[0]), high=float(ends[1]))


def _in_whole_words(weights: Array, sizes: Convolution) -> tuple[Operand, str]:
    """The filter with zeros for the channels that fill a word, and its layout."""
    layout = "HWCN" if sizes.filter_format == "HWCN" else "NHWC"
    ordered, axis = weights.transpose(permutation(sizes.filter_format, layout)), layout.index("C")
    if lacking := -ordered.shape[axis] % 4:
        ordered = np.pad(ordered, [(0, lacking * (each == axis)) for each in range(4)])
    return fixed(np.ascontiguousarray(ordered)), layout


@plans("fused.IntegerConv2D")
def _plan(
    x: Operand,
    weights: Operand,
    bias: Operand | None,
    scale: Operand,
    shift: Operand | None,
    residual: Operand | None,
    y: Operand,
    **attrs: Any,
) -> Actions:
    sizes = convolution(x.shape, weights.shape, **window_of(attrs))
    depth = sizes.inputs // sizes.groups
    require_modest_padding(sizes)
    if sizes.groups > 1 and depth % 4:
        raise NoKernel
    assert weights.value is not None
    pairs = [(along.before, along.after) for along in sizes.sweeps]
    fill = attrs["fill"] + 128 * (x.dtype == uint8)
    image = yield from framed(x, pairs, narrow=True, fill=fill)
    words, tiny = yield from in_words(image)
    weights, layout = _in_whole_words(weights.value, sizes)
    left, right, target = factors(words, weights, y, sizes, layout)
    ending = _ending(target, right.columns, bias, scale, shift, residual, **attrs)
    yield from multiply_words(left, tiny, right, weights.size // sizes.outputs, ending, RowGroups())


def _ending(
    target: Target,
    channels: int,
    bias: Operand | None,
    scale: Operand,
    shift: Operand | None,
    residual: Operand | None,
    *,
    sum_levels: tuple[float, ...],
    residual_levels: tuple[float, ...],
    y_levels: tuple[float, ...],
    activation: str | None,
    dtype: DType,
    **_: Any,
) -> _Requantised:
    """The result stands in, unread, for what is absent."""
    y, term = target.operand, Levels(*residual_levels)
    clamps = bool(y_levels) and activation in CLAMPS  # which the bounds of the levels then do
    has_floats, flip = bool(residual and residual.dtype == float32), 0
    if residual and residual.dtype == int8:
        flip = 128
    wanted = (bias, shift, sum_levels, residual and not has_floats, has_floats, y_levels)
    flags = (*wanted, activation and not clamps)
    added = residual or y
    return _Requantised(
        target if dtype == float32 else target._replace(operand=y.view(dtype=uint8)),
        channels,
        sum(1 << at for at, part in enumerate(flags) if part),
        bias or y.view(dtype=int32),
        scale,
        int(scale.size > 1),
        shift or y.view(dtype=float32),
        _centred(sum_levels),
        _Residual(
            added.view(dtype=uint8), added.view(dtype=float32), flip, term.zero + flip, term.scale
        ),
        activation_flag(activation),
        _centred(y_levels, *CLAMPS[activation if clamps else None]),
        _as_floats if dtype == float32 else _as_bytes,
        no_stride,
        _finish,
    )
