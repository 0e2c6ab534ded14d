"""The kernel of `fused.Winograd`: 3x3 convolution as Winograd's F(2x2, 3x3).

A tile of 2x2 output pixels reads 4x4 input pixels. Sums and differences turn those, and the filter,
into 16 numbers a channel. There are then 16 matrix products over the channels, where the plain form
has the work of 36, and more sums and differences give the output.

A thread takes a block of tiles through all three stages, so nothing in between leaves its cache.
Differences turn an infinity into NaN, and carry either to pixels that do not see it. So a tile
that does not come out finite is summed again in the plain way.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.blocks import even_block
from gelite.backends.cpu.kernels.matmul.epilogue import Epilogue, Finish, finish_rows
from gelite.backends.cpu.kernels.matmul.gemm import BLOCK_DEPTH
from gelite.backends.cpu.kernels.matmul.packing import Right, in_vectors, panel_packing, shared
from gelite.backends.cpu.kernels.strides import offsets
from gelite.backends.cpu.runtime.launch import Launch, Operand, Scratch, fixed, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Pointer,
    Span,
    Vector,
    inline,
    mask_to_bits,
    multiply_tile,
    spans,
    zeros,
)
from gelite.core.dtypes import Array, float32
from gelite.core.layouts import permutation
from gelite.core.rules import ceil_div, round_up
from gelite.core.settings import get_num_threads
from gelite.ops.image.convolution import convolution

_FILTER_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
_POINTS = 16
_CACHED = 96 << 10  # elements of a block's transformed tiles; the second-level cache holds them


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
    """A block has at most `rows` of the `tiles`, and `columns` of the output channels."""

    tiles: int
    rows: int
    columns: int
    tile_offsets: Pointer
    channel_offsets: Pointer


class _Room(NamedTuple):
    inputs: Pointer
    products: Pointer
    pixels: Pointer
    places: Pointer


@inline
def _tile_corner(tile: int, y: _Image) -> tuple[int, int, int]:
    rest, column = divmod(tile, (y.width + 1) // 2)
    image, row = divmod(rest, (y.height + 1) // 2)
    return image, 2 * row, 2 * column


@inline
def _transformed_row(x: _Image, row: Pointer, inside: int, at: Span) -> Any:
    """Four pixels, of which `inside` has a bit for each that is no padding."""
    d0 = row[at] if inside & 1 else zeros(row)
    d1 = row[at + x.channels] if inside & 2 else zeros(row)
    d2 = row[at + 2 * x.channels] if inside & 4 else zeros(row)
    d3 = row[at + 3 * x.channels] if inside & 8 else zeros(row)
    return d0 - d2, d1 + d2, d2 - d1, d1 - d3


@inline
def _store_column(
    target: Pointer, apart: int, at: Span, d0: Vector, d1: Vector, d2: Vector, d3: Vector
) -> None:
    target[at], target[at + 4 * apart] = d0 - d2, d1 + d2
    target[at + 8 * apart], target[at + 12 * apart] = d2 - d1, d1 - d3


@inline
def _transform_input(target: Pointer, apart: int, x: _Image, corner: Any) -> None:
    image, top, left = corner[0], corner[1] - x.top, corner[2] - x.left
    inside, down = 0, x.width * x.channels
    for cell in range(_POINTS):
        inside |= (0 <= top + cell // 4 < x.height and 0 <= left + cell % 4 < x.width) << cell
    source = x.data + ((image * x.height + top) * down + left * x.channels)
    for at in spans(x.channels):
        a = _transformed_row(x, source, inside, at)
        b = _transformed_row(x, source + down, inside >> 4, at)
        c = _transformed_row(x, source + 2 * down, inside >> 8, at)
        d = _transformed_row(x, source + 3 * down, inside >> 12, at)
        _store_column(target, apart, at, a[0], b[0], c[0], d[0])
        _store_column(target + apart, apart, at, a[1], b[1], c[1], d[1])
        _store_column(target + 2 * apart, apart, at, a[2], b[2], c[2], d[2])
        _store_column(target + 3 * apart, apart, at, a[3], b[3], c[3], d[3])


@inline
def _reduced_row(row: Pointer, apart: int, at: Span) -> tuple[Vector, Vector]:
    m1, m2 = row[at + apart], row[at + 2 * apart]
    return row[at] + m1 + m2, m1 - m2 - row[at + 3 * apart]


@inline
def _transform_output(pixels: Pointer, products: Pointer, apart: int, width: int) -> bool:
    """Writes four rows of `width` channels. Returns whether all are finite."""
    check = zeros(products)
    for at in spans(width):
        a0, a1 = _reduced_row(products, apart, at)
        b0, b1 = _reduced_row(products + 4 * apart, apart, at)
        c0, c1 = _reduced_row(products + 8 * apart, apart, at)
        d0, d1 = _reduced_row(products + 12 * apart, apart, at)
        p0, p1, p2, p3 = a0 + b0 + c0, a1 + b1 + c1, b0 - c0 - d0, b1 - c1 - d1
        pixels[at], pixels[at + width] = p0, p1
        pixels[at + 2 * width], pixels[at + 3 * width] = p2, p3
        check += (p0 + p1 + p2 + p3) * 0.0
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
    room: _Room, panels: Pointer, blocks: _Blocks, size: tuple[int, int, int], apart: int
) -> None:
    """One point's product. The next point's panels, `apart` further on, are fetched meanwhile."""
    rows, depth, columns = size
    for j in range(0, columns, TILE_COLUMNS):
        width = in_vectors(min(TILE_COLUMNS, columns - j))
        pace = min(width * TILE_ROWS // rows + 1, LANES)
        for k in range(0, depth, BLOCK_DEPTH):
            count, panel = min(BLOCK_DEPTH, depth - k), panels + (j * depth + k * width)
            for i in range(0, rows, TILE_ROWS):
                multiply_tile(
                    room.products + (i * blocks.columns + j), blocks.columns, k > 0,
                    room.inputs, blocks.tile_offsets + i, blocks.channel_offsets + k, panel,
                    (min(TILE_ROWS, rows - i), count, width),
                    panel + (apart + i // TILE_ROWS * pace * count), pace,
                )  # fmt: skip


@kernel
def _winograd(
    start: int,
    stop: int,
    x: _Image,
    weights: _Filter,
    y: _Image,
    blocks: _Blocks,
    room: _Room,
    epilogue: Epilogue,
) -> None:
    """An item is a block. Neighbours in a chunk share the transform of their input."""
    inputs_apart = blocks.rows * x.channels + LANES  # so that the points fall into other sets
    products_apart = blocks.rows * blocks.columns + LANES
    panels_apart = x.channels * in_vectors(y.channels)
    for item in range(start, stop):
        band, part = divmod(item, (y.channels + blocks.columns - 1) // blocks.columns)
        first, channel = band * blocks.rows, part * blocks.columns
        rows = min(blocks.rows, blocks.tiles - first)
        width = min(blocks.columns, y.channels - channel)
        for i in range(rows if item == start or part == 0 else 0):
            target = room.inputs + i * x.channels
            _transform_input(target, inputs_apart, x, _tile_corner(first + i, y))
        for point in range(_POINTS):
            inputs = room.inputs + point * inputs_apart
            products = room.products + point * products_apart
            panels = weights.panels + (point * panels_apart + channel * x.channels)
            own = _Room(inputs, products, room.pixels, room.places)
            _multiply(own, panels, blocks, (rows, x.channels, width), panels_apart)
        for i in range(rows):
            image, top, left = _tile_corner(first + i, y)
            products = room.products + i * blocks.columns
            if not _transform_output(room.pixels, products, products_apart, width):
                for cell in range(4 * width):
                    pixel, j = divmod(cell, width)
                    row, column = top + pixel // 2 - x.top, left + pixel % 2 - x.left
                    room.pixels[cell] = _plain_sum(x, weights, image, row, column, channel + j)
            room.places[0], room.places[1] = 0, y.channels
            for row in range(top, min(top + 2, y.height)):
                origin = ((image * y.height + row) * y.width + left) * y.channels + channel
                pixels, count = room.pixels + 2 * (row - top) * width, min(2, y.width - left)
                finish_rows(
                    y.data, origin, room.places, pixels, width, count, width, channel, epilogue
                )


@np.errstate(all="ignore")
def _transformed_filter(by_tap: Array) -> Array:
    """From [3, 3, C, N] to [4, 4, C, N], rounded once."""
    both = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM)
    return (both @ by_tap.reshape(9, -1).astype(np.float64)).astype(float32)


def _filter(weights: Array, layout: str) -> _Filter:
    stored = np.argsort(np.negative(weights.strides), kind="stable")
    plain = np.ascontiguousarray(weights.transpose(stored))
    by_tap = plain.transpose(np.argsort(stored)).transpose(permutation(layout, "HWCN"))
    depth, columns = by_tap.shape[2:]
    right = Right(fixed(plain), offsets((_POINTS,), (depth * columns,)), columns, 1, columns)

    def packing(panels: Operand, _: Right) -> Launch:
        transformed = right._replace(operand=fixed(_transformed_filter(by_tap)))
        return panel_packing(panels, transformed, depth)

    panels = shared(right, depth, _POINTS * depth * round_up(columns, LANES), float32, packing)
    return _Filter(fixed(panels), fixed(plain), *(step // 4 for step in by_tap.strides))


@plans("fused.Winograd", overwrites="residual")
def _plan(
    x: Operand,
    weights: Operand,
    *others: Any,
    activation: str | None,
    rounding: str | None,
    **attrs: Any,
) -> Actions:
    bias, scale, shift, residual, y = others
    assert weights.value is not None
    sizes = convolution(x.shape, weights.shape, **attrs)
    finish = yield from Finish(bias, scale, shift, residual, activation, rounding).staged()
    tiles = sizes.batch * ceil_div(y.shape[1], 2) * ceil_div(y.shape[2], 2)
    rows = even_block(tiles, max(_CACHED // (_POINTS * sizes.inputs), 9 * TILE_ROWS), TILE_ROWS)
    bands, columns = ceil_div(tiles, rows), TILE_COLUMNS
    parts = ceil_div(sizes.outputs, columns)
    together = parts if bands >= 4 * get_num_threads() else ceil_div(parts, get_num_threads())
    blocks = _Blocks(
        tiles, rows, columns, offsets((rows,), (sizes.inputs,)), offsets((sizes.inputs,), (1,))
    )
    room = _Room(
        Scratch(float32, _POINTS * (rows * sizes.inputs + LANES)),
        Scratch(float32, _POINTS * (rows * columns + LANES)),
        Scratch(float32, 4 * round_up(columns, LANES)),
        Scratch(np.dtype(np.int64), 2),
    )
    yield _winograd.over(bands * parts, cost=rows * sizes.inputs * columns, multiple=together)(
        _Image(x, *x.shape[1:], *(along.before for along in sizes.sweeps)),
        _filter(weights.value, sizes.filter_format),
        _Image(y, *y.shape[1:]),
        blocks,
        room,
        finish.epilogue(y),
    )
