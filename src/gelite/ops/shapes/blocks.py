"""Moving blocks of cells between the image's axes and its channels or its batch."""

import math
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, between
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import STORED
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, normalize_axis, require_min_rank, require_rank
from gelite.core.tracing import Traced, op
from gelite.ops.image.windows import reordered
from gelite.ops.operands import as_input, index_input
from gelite.ops.parts import reshaped
from gelite.ops.ports import attributes, choice, outputs_like

_X, _Y = Input("x", STORED), outputs_like("y", "x")
_BLOCK_SIZE = Attr("block_size", Kind.INT, check=between(1, 2**15))
_FORMAT = choice("data_format", "NHWC", "NCHW")


def _regrouped(x: Traced, source: str, target: str, sizes: Mapping[str, int]) -> Traced:
    """Each word is an axis, and its letters are the factors of it, from the outside in."""
    before, after = source.replace(" ", ""), target.replace(" ", "")
    split = reshaped(x, *map(sizes.__getitem__, before))
    y = op.Transpose(split, list(map(before.index, after)))
    return reshaped(y, *(math.prod(map(sizes.__getitem__, word)) for word in target.split()))


def _layouts(data_format: str, channels: str) -> tuple[str, str]:
    """With the blocks in the channels, and with them in the image."""
    pattern = "n {0} {1} {2}" if data_format == "NCHW" else "n {1} {2} {0}"
    return pattern.format(channels, "h", "w"), pattern.format("c", "hi", "wj")


def _quotient(size: int, divisor: int, what: str) -> int:
    if size % divisor:
        raise ArgumentError(f"{what} must be a multiple of {divisor}, got {size}")
    return size // divisor


@composed(
    "DepthToSpace",
    inputs=[_X],
    outputs=_Y,
    attrs=[_BLOCK_SIZE, choice("mode", "DCR", "CRD"), _FORMAT],
    widen=False,
    grade=Grade.CONFIRMED,
)
def _depth_to_space(x: Traced, *, block_size: int, mode: str, data_format: str) -> Traced:
    """Each pixel's channels spread over a square block of pixels.

    In mode DCR the channels run over (row, column, channel), and in CRD over (channel, row,
    column).
    """
    require_rank("x", x.spec, 4)
    n, c, h, w = reordered(x.shape, data_format, "NCHW")
    c = _quotient(c, block_size**2, "the number of channels")
    sizes = {"n": n, "c": c, "h": h, "w": w, "i": block_size, "j": block_size}
    return _regrouped(x, *_layouts(data_format, "ijc" if mode == "DCR" else "cij"), sizes)


@composed(
    "SpaceToDepth",
    inputs=[_X],
    outputs=_Y,
    attrs=[_BLOCK_SIZE, _FORMAT],
    widen=False,
    grade=Grade.PEER,
)
def _space_to_depth(x: Traced, *, block_size: int, data_format: str) -> Traced:
    """The inverse of DepthToSpace in mode DCR."""
    require_rank("x", x.spec, 4)
    n, c, *image = reordered(x.shape, data_format, "NCHW")
    h, w = (_quotient(size, block_size, "the height and the width") for size in image)
    sizes = {"n": n, "c": c, "h": h, "w": w, "i": block_size, "j": block_size}
    deep, wide = _layouts(data_format, "ijc")
    return _regrouped(x, wide, deep, sizes)


def _blocks_and_margins(x: Traced, block_shape: Traced, margins: Traced, name: str) -> Any:
    """The block's sizes, and the margins for every axis of `x`."""
    require_rank("block_shape", block_shape.spec, 1)
    blocks, amounts = block_shape.ints(), margins.ints()
    require_min_rank("x", x.spec, 1 + len(blocks))
    if min(blocks, default=1) < 1 or min(amounts, default=0) < 0 or len(amounts) != 2 * len(blocks):
        raise ArgumentError(
            f"block_shape must be positive, and {name} a pair of counts for each of its entries, "
            f"got {list(blocks)} and {list(amounts)}"
        )
    return blocks, [0, 0, *amounts, *[0, 0] * (x.rank - 1 - len(blocks))]


def _to_batch_order(count: int, rank: int) -> list[int]:
    """From the axes (batch, place, cell, place, cell, ...) to (cell, cell, batch, place, place)."""
    return [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, rank)]


@composed(
    "SpaceToBatchND",
    inputs=[_X, index_input("block_shape"), index_input("paddings")],
    outputs=_Y,
    widen=False,
    grade=Grade.PEER,
)
def _space_to_batch(x: Traced, block_shape: Traced, paddings: Traced) -> Traced:
    """The axes after the batch are padded with zeros and cut into blocks. Each cell of a block gets
    a batch of its own."""
    blocks, pads = _blocks_and_margins(x, block_shape, paddings, "paddings")
    x = op.PadV3(x, pads) if any(pads) else x
    places = [_quotient(*each, "a padded size") for each in zip(x.shape[1:], blocks, strict=False)]
    batch, rest = x.shape[0], x.shape[1 + len(blocks) :]
    split = reshaped(x, batch, *chain(*zip(places, blocks, strict=True)), *rest)
    y = op.Transpose(split, _to_batch_order(len(blocks), split.rank))
    return reshaped(y, batch * math.prod(blocks), *places, *rest)


@composed(
    "BatchToSpaceND",
    inputs=[_X, index_input("block_shape"), index_input("crops")],
    outputs=_Y,
    widen=False,
    grade=Grade.PEER,
)
def _batch_to_space(x: Traced, block_shape: Traced, crops: Traced) -> Traced:
    """The inverse of SpaceToBatchND, whose paddings are the `crops`."""
    blocks, cuts = _blocks_and_margins(x, block_shape, crops, "crops")
    batch = _quotient(x.shape[0], math.prod(blocks), "the batch")
    split = reshaped(x, *blocks, batch, *x.shape[1:])
    y = op.Transpose(split, np.argsort(_to_batch_order(len(blocks), split.rank)))
    sizes = (size * block for size, block in zip(x.shape[1:], blocks, strict=False))
    y = reshaped(y, batch, *sizes, *x.shape[1 + len(blocks) :])
    return op.PadV3(y, [-cut for cut in cuts]) if any(cuts) else y


@composed(
    "ConfusionTransposeD",
    inputs=[_X],
    outputs=_Y,
    attrs=attributes(perm=tuple, shape=tuple, transpose_first=bool),
    widen=False,
    grade=Grade.CONFIRMED,
)
def _transpose_and_reshape(x: Traced, *, perm: Ints, shape: Ints, transpose_first: bool) -> Traced:
    """Transpose and then Reshape, or without `transpose_first` the other way round."""
    if transpose_first:
        return op.Reshape(op.TransposeD(x, perm=perm), as_input("shape", shape))
    return op.TransposeD(op.Reshape(x, as_input("shape", shape)), perm=perm)


@composed(
    "Roll",
    inputs=[_X],
    outputs=_Y,
    attrs=attributes(shifts=tuple, dims=()),
    widen=False,
    grade=Grade.PEER,
)
def _roll(x: Traced, *, shifts: Ints, dims: Ints) -> Traced:
    """`x` shifted along each of `dims`, with what leaves at one end coming in at the other.

    Without `dims`, the flattened `x` is shifted.
    """
    if len(shifts) != max(len(dims), 1):
        raise ArgumentError(f"shifts must have an entry for each of dims, {dims}, got {shifts}")
    y = x if dims and x.rank else reshaped(x, -1)
    for shift, dim in zip(shifts, dims or (0,), strict=True):
        size = y.shape[normalize_axis(dim, y.rank, "dims")]
        if size and (tail := shift % size):
            y = op.ConcatV2(
                op.outputs("SplitV", y, [size - tail, tail], dim, num_split=2)[::-1], dim
            )
    return reshaped(y, *x.shape)
