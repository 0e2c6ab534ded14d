"""The kernel of `fused.Winograd`: 3x3 convolution as Winograd's F(2x2, 3x3) or F(4x4, 3x3).

A tile of 4x4 output pixels reads 6x6 input pixels. Weighted sums turn those, and the filter, into
36 points a channel. There are then 36 matrix products over the channels, where the plain form has
the work of 144, and more sums give the output. A tile of 2x2 has 16 products for 36.

A thread takes a block of tiles through all three stages, so nothing in between leaves its cache.
Differences turn an infinity into NaN, and carry either to pixels that do not see it. So a tile
that does not come out finite is summed again in the plain way.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.image.winograd_forms import FORMS, Form, filter_transform
from gelite.backends.cpu.kernels.matmul.blocks import Extent
from gelite.backends.cpu.kernels.matmul.epilogue import Epilogue, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.gemm import BLOCK_DEPTH
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, shared
from gelite.backends.cpu.kernels.strides import offsets
from gelite.backends.cpu.runtime.launch import Launch, Operand, Scratch, fixed, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Pointer,
    Span,
    cast,
    fma,
    inline,
    mask_to_bits,
    multiply_tile,
    offset_of,
    prefetch_far,
    span,
    zeros,
)
from gelite.core.data.layouts import permutation
from gelite.core.dtypes import Array, float32, float64, int64
from gelite.core.rules import ceil_div, round_up
from gelite.core.settings import get_num_threads
from gelite.core.sizes import opaque
from gelite.ops.image.convolutions.convolution import convolution

_CACHED = 96 << 10  # elements of a block's transformed tiles; the second-level cache holds them
_FEWEST_ROWS = 8 * TILE_ROWS  # over which the fetching of the filter is spread
_MOST_FETCHED = 64 * LANES  # elements at a time; more would stall the products


class _Image(NamedTuple):
    """Channel-last. Pixel (0, 0) of the padded image is its pixel (-top, -left)."""

    data: Pointer
    height: int
    width: int
    channels: int
    top: int = 0
    left: int = 0


class _Filter(NamedTuple):
    """`panels` has a packed matrix for each point; `plain` is the filter as it was given."""

    panels: Pointer
    plain: Pointer
    down: int
    across: int
    per_input: int
    per_output: int


class _Blocks(NamedTuple):
    """A block has at most `rows` of the `tiles`, and `TILE_COLUMNS` of the output channels."""

    tiles: int
    rows: int
    tile_offsets: Pointer
    channel_offsets: Pointer


class _Room(NamedTuple):
    inputs: Pointer
    products: Pointer
    pixels: Pointer
    halfway: Pointer
    places: Pointer


@inline
def _tile_corner(tile: int, y: _Image, side: int) -> tuple[int, int, int]:
    rest, column = divmod(tile, (y.width + side - 1) // side)
    image, row = divmod(rest, (y.height + side - 1) // side)
    return image, side * row, side * column


@inline
def _inside(first: int, count: int, size: int) -> int:
    """A bit for each of `count` cells from `first` on that is no padding."""
    return (1 << min(max(size - first, 0), count)) - 1 & -1 << min(max(-first, 0), count)


@inline
def _forward(
    form: Form,
    target: Pointer,
    apart: int,
    source: Pointer,
    steps: Any,
    at: Span,
    inside: Any,
    halfway: Pointer,
) -> None:
    count = form.side() + 2
    for i in range(count):
        rows = inside[0] if inside[1] >> i & 1 else 0
        form.forward(halfway + i * LANES, count * LANES, source + i * steps[1], steps[0], at, rows)
    for i in range(count):
        line = halfway + i * count * LANES
        form.forward(target + (i * count * apart + offset_of(at)), apart, line, LANES, span(0), -1)


@inline
def _transform_input(
    form: Form, target: Pointer, apart: int, x: _Image, corner: Any, halfway: Pointer
) -> None:
    image, top, left, count = corner[0], corner[1] - x.top, corner[2] - x.left, form.side() + 2
    inside = _inside(top, count, x.height), _inside(left, count, x.width)
    steps = x.width * x.channels, x.channels
    source = x.data + ((image * x.height + top) * steps[0] + left * x.channels)
    whole = x.channels - x.channels % LANES if inside[0] & inside[1] == (1 << count) - 1 else 0
    for channel in range(0, whole, LANES):
        _forward(form, target, apart, source, steps, span(channel), (-1, -1), halfway)
    for channel in range(whole, x.channels, LANES):
        at = span(channel, x.channels - channel)
        _forward(form, target, apart, source, steps, at, inside, halfway)


@inline
def _transform_output(form: Form, room: _Room, products: Pointer, apart: int, width: int) -> bool:
    """Writes the pixels of a tile, `TILE_COLUMNS` apart. Returns whether all are finite."""
    check, side, count = zeros(products), form.side(), form.side() + 2
    for j in range(0, width, LANES):
        for i in range(count):
            column = products + (i * apart + j)
            form.backward(room.halfway + i * LANES, count * LANES, column, count * apart)
        for i in range(side):
            row, line = (
                room.pixels + (i * side * TILE_COLUMNS + j),
                room.halfway + i * count * LANES,
            )
            check += form.backward(row, TILE_COLUMNS, line, LANES) * 0.0
    return mask_to_bits(check != check) == 0  # type: ignore[no-any-return]


@inline
def _plain_sum(x: _Image, weights: _Filter, image: int, top: int, left: int, output: int) -> float:
    total: float = 0.0
    for tap in range(9):
        row, column = top + tap // 3, left + tap % 3
        real = 0 <= row < x.height and 0 <= column < x.width
        cell = x.data + ((image * x.height + row) * x.width + column) * x.channels
        own = weights.plain + (tap // 3 * weights.down + tap % 3 * weights.across)
        for channel in range(x.channels):
            weight = own[channel * weights.per_input + output * weights.per_output]
            total += float(cell[channel] if real else 0.0) * float(weight)
            if total != total:
                return total
    return total


@inline
def _multiply(
    products: Pointer, inputs: Pointer, panel: Pointer, blocks: _Blocks, size: Extent, apart: int
) -> None:
    """One point's product. The next point's panel, `apart` further on, is fetched meanwhile."""
    rows, depth, width = size
    pace = min(width * TILE_ROWS // rows + 1, LANES)
    for k in range(0, depth, BLOCK_DEPTH):
        count, piece = min(BLOCK_DEPTH, depth - k), panel + k * width
        for i in range(0, rows, TILE_ROWS):
            multiply_tile(
                products + i * width, width, k > 0,
                inputs, blocks.tile_offsets + i, blocks.channel_offsets + k, piece,
                (min(TILE_ROWS, rows - i), count, width),
                piece + (apart + i // TILE_ROWS * pace * count), pace,
            )  # fmt: skip


@inline
def _fetch_share(x: _Image, corner: Any, below: int, tiles: int, side: int, point: int) -> None:
    """One point's share of the pixels of some tiles, while the products leave memory idle."""
    share = in_vectors(tiles * side * side * x.channels // (side + 2) ** 2)
    row = corner[0] * x.height + corner[1] + below - x.top + point % side
    origin = (row * x.width + corner[2]) * x.channels + point // side * share
    for at in range(0, share if share <= _MOST_FETCHED else 0, LANES):
        prefetch_far(x.data, origin + at)


@inline
def _store_tile(
    side: int, y: _Image, corner: Any, channel: int, width: int, room: _Room, epilogue: Epilogue
) -> None:
    """A pixel beyond the image is left out, and the later ones move up."""
    image, top, left = corner
    rows, columns = min(side, y.height - top), min(side, y.width - left)
    for row in range(rows):
        for column in range(columns):
            room.places[row * columns + column] = (row * y.width + column) * y.channels
            for j in range(0, width if columns < side else 0, LANES):
                pixel = room.pixels[span((row * side + column) * TILE_COLUMNS + j)]
                room.pixels[span((row * columns + column) * TILE_COLUMNS + j)] = pixel
    origin = ((image * y.height + top) * y.width + left) * y.channels + channel
    finish_rows(
        y.data, origin, room.places, room.pixels, TILE_COLUMNS,
        rows * columns, width, channel, epilogue,
    )  # fmt: skip


@kernel
def _winograd(
    start: int,
    stop: int,
    x: _Image,
    weights: _Filter,
    y: _Image,
    form: Form,
    blocks: _Blocks,
    room: _Room,
    epilogue: Epilogue,
) -> None:
    """An item is a block. Neighbours in a chunk share the transform of their input."""
    side, depth = form.side(), in_vectors(x.channels)
    inputs_apart = blocks.rows * depth + LANES  # so that the points fall into other sets
    panels_apart = x.channels * in_vectors(y.channels)
    for item in range(start, stop):
        band, part = divmod(item, (y.channels + TILE_COLUMNS - 1) // TILE_COLUMNS)
        first, channel = band * blocks.rows, part * TILE_COLUMNS
        rows = min(blocks.rows, blocks.tiles - first)
        width = min(TILE_COLUMNS, y.channels - channel)
        size = Extent(rows, x.channels, in_vectors(width))
        apart = blocks.rows * size.columns + LANES
        for i in range(rows if item == start or part == 0 else 0):
            corner = _tile_corner(first + i, y, side)
            _transform_input(form, room.inputs + i * depth, inputs_apart, x, corner, room.halfway)
        coming, own = _tile_corner(first + rows, y, side), _tile_corner(first, y, side)
        for point in range((side + 2) ** 2):
            if part == 0:
                _fetch_share(x, coming, 2, rows, side, point)
                _fetch_share(y, own, 0, rows, side, point)
            panel = weights.panels + (point * panels_apart + channel * x.channels)
            inputs = room.inputs + point * inputs_apart
            _multiply(room.products + point * apart, inputs, panel, blocks, size, panels_apart)
        for i in range(rows):
            image, top, left = corner = _tile_corner(first + i, y, side)
            if not _transform_output(form, room, room.products + i * size.columns, apart, width):
                for cell in range(side * side * width):
                    pixel, j = divmod(cell, width)
                    row, column = top + pixel // side - x.top, left + pixel % side - x.left
                    total = _plain_sum(x, weights, image, row, column, channel + j)
                    room.pixels[pixel * TILE_COLUMNS + j] = total
            _store_tile(side, y, corner, channel, width, room, epilogue)


@kernel
def _transform_filter(
    start: int,
    stop: int,
    weights: _Filter,
    size: Extent,
    factors: Pointer,
    taps: Pointer,
) -> None:
    """An item is a vector of columns. `factors` has nine for each of `size.rows` points. The sums
    are in float64, and rounded once."""
    points, depth, columns = size
    for j in range(start * LANES, stop * LANES, LANES):
        first = j - j % TILE_COLUMNS
        width = in_vectors(min(TILE_COLUMNS, columns - first))
        for k in range(depth):
            for tap in range(9):
                own = weights.plain + (tap // 3 * weights.down + tap % 3 * weights.across)
                taps[span(tap * LANES)] = 0
                for i in range(min(LANES, columns - j)):
                    taps[tap * LANES + i] = own[
                        k * weights.per_input + (j + i) * weights.per_output
                    ]
            panel = weights.panels + (first * depth + k * width + j - first)
            for point in range(points):
                total = zeros(taps)
                for tap in range(9):
                    total = fma(taps[span(tap * LANES)], factors[point * 9 + tap], total)
                panel[span(point * depth * in_vectors(columns))] = cast(total, panel)


def _filter(weights: Array, layout: str, side: int) -> _Filter:
    stored = np.argsort(np.negative(weights.strides), kind="stable")
    plain = np.ascontiguousarray(weights.transpose(stored))
    by_tap = plain.transpose(np.argsort(stored)).transpose(permutation(layout, "HWCN"))
    strides = [step // plain.itemsize for step in by_tap.strides]
    points, depth, columns = size = Extent((side + 2) ** 2, *by_tap.shape[2:])

    def packing(panels: Operand, _: Right) -> Launch:
        factors = np.kron(filter_transform(side), filter_transform(side))
        launch = _transform_filter.over(ceil_div(columns, LANES), cost=points * depth * LANES)
        taps = Scratch(float64, 9 * LANES)
        return launch(_Filter(panels, fixed(plain), *strides), size, factors, taps)

    right = Right(fixed(plain), offsets((points,), (1,)), strides[2], strides[3], columns)
    panels = shared(right, depth, points * depth * round_up(columns, LANES), float32, packing)
    return _Filter(fixed(panels), fixed(plain), *strides)


@opaque
def _sharing(tiles: int, most_rows: int, parts: int, threads: int) -> tuple[int, int]:
    """The rows of a block, and how many parts of the columns a thread takes at once."""
    bands = ceil_div(tiles, most_rows)
    if tiles >= threads * _FEWEST_ROWS or parts < threads:
        return round_up(ceil_div(tiles, round_up(bands, threads)), 2), parts
    return ceil_div(tiles, bands), ceil_div(parts, threads)


@plans("fused.Winograd", overwrites="residual")
def _plan(
    x: Operand,
    weights: Operand,
    *others: Any,
    side: int,
    activation: str | None,
    rounding: str | None,
    **attrs: Any,
) -> Actions:
    bias, scale, shift, residual, y = others
    assert weights.value is not None
    sizes = convolution(x.shape, weights.shape, **attrs)
    finish = yield from Finish(bias, scale, shift, residual, activation, rounding).staged()
    tiles = sizes.batch * ceil_div(y.shape[1], side) * ceil_div(y.shape[2], side)
    points, depth = (side + 2) ** 2, round_up(sizes.inputs, LANES)
    parts, width = ceil_div(sizes.outputs, TILE_COLUMNS), min(sizes.outputs, TILE_COLUMNS)
    fitting = _CACHED // (points * (depth + width)) // TILE_ROWS * TILE_ROWS
    rows, together = _sharing(tiles, max(fitting, _FEWEST_ROWS), parts, get_num_threads())
    blocks = _Blocks(tiles, rows, offsets((rows,), (depth,)), offsets((sizes.inputs,), (1,)))
    room = _Room(
        Scratch(float32, points * (rows * depth + LANES)),
        Scratch(float32, (points * rows + TILE_ROWS) * TILE_COLUMNS + points * LANES),
        Scratch(float32, side * side * TILE_COLUMNS),
        Scratch(float32, points * LANES),
        Scratch(int64, side * side),
    )
    cost = rows * depth * TILE_COLUMNS
    yield _winograd.over(ceil_div(tiles, rows) * parts, cost=cost, multiple=together)(
        _Image(x, *x.shape[1:], *(along.before for along in sizes.sweeps)),
        _filter(weights.value, sizes.filter_format, side),
        _Image(y, *y.shape[1:]),
        *(FORMS[side], blocks, room, finish.epilogue(y)),
    )
