"""Operators that reshape, join, cut or repeat tensors."""

from typing import Any

import numpy as np

from gelite.core.dtypes import int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_permutation
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.sizes import (
    END,
    concatenated,
    count_to,
    flat,
    input_or_attribute,
    quotient,
    reshaped,
    scalar,
    shape_of,
    size_of,
    sizes_of,
    sliced,
    vector,
)


@lowering("Identity")
def identity(node: OnnxNode, x: Any) -> Any:
    return x


@lowering("Shape")
def shape(node: OnnxNode, x: Traced, *, start: int = 0, end: int = END) -> Traced:
    return shape_of(x) if (start, end) == (0, END) else sliced(shape_of(x), start, end)


@lowering("Size")
def size(node: OnnxNode, x: Traced) -> Traced:
    return op.ReduceProd(shape_of(x), [0])


@lowering("Reshape")
def reshape(node: OnnxNode, x: Traced, shape: Traced, *, allowzero: int = 0) -> Traced:
    if allowzero or (shape.value is not None and shape.value.all()):
        return op.Reshape(x, shape)
    return op("internal.OnnxReshape", x, shape)


@lowering("Flatten")
def flatten(node: OnnxNode, x: Traced, *, axis: int = 1) -> Traced:
    return op.Flatten(x, axis=axis)


@lowering("Squeeze")
def squeeze(
    node: OnnxNode, x: Traced, over: Traced | None = None, *, axes: Ints | None = None
) -> Traced:
    if over is not None and over.value is None:
        return op.SqueezeV3(x, over)
    return op.Squeeze(x, axis=over.ints() if over else axes or ())


@lowering("Unsqueeze")
def unsqueeze(node: OnnxNode, x: Traced, over: Traced | None = None, *, axes: Ints = ()) -> Traced:
    if over is not None and over.value is None:
        return op.UnsqueezeV3(x, over)
    return op.Unsqueeze(x, axes=over.ints() if over else axes)


@lowering("Transpose")
def transpose(node: OnnxNode, x: Traced, *, perm: Ints | None = None) -> Traced:
    if perm is None and not x.ranked:
        return op.Transpose(x, op.ReverseV2(count_to(size_of(shape_of(x), 0)), [0]))
    order = range(x.rank)[::-1] if perm is None else perm
    require_permutation("perm", order, len(order))
    return op.Transpose(x, constant(order, int64))


@lowering("Expand")
def expand(node: OnnxNode, x: Traced, shape: Traced) -> Traced:
    return op.Expand(x, shape)


@lowering("Tile")
def tile(node: OnnxNode, x: Traced, repeats: Traced) -> Traced:
    return op.Tile(x, repeats)


@lowering("Concat")
def concat(node: OnnxNode, *parts: Traced, axis: int) -> Traced:
    return concatenated(parts, axis)


@lowering("Split")
def split_up(
    node: OnnxNode,
    x: Traced,
    lengths: Traced | None = None,
    *,
    axis: int = 0,
    split: Ints | None = None,
    num_outputs: int | None = None,
) -> tuple[Traced, ...]:
    count, lengths = len(node.outputs), input_or_attribute(lengths, split or None)
    if num_outputs not in (None, count):
        raise ArgumentError(
            f"num_outputs must be the number of outputs, {count}, got {num_outputs}"
        )
    if lengths is not None and lengths.spec.size != 0:
        return op.outputs("SplitV", x, lengths, axis, num_split=count)
    if num_outputs is None:
        return op.outputs("Split", axis, x, num_split=count)
    each = quotient(size_of(x, axis) + (count - 1), count)
    return op.outputs("SplitV", x, vector([each] * (count - 1) + [-1]), axis, num_split=count)


@lowering("Slice")
def slice_(
    node: OnnxNode,
    x: Traced,
    begin: Traced | None = None,
    end: Traced | None = None,
    over: Traced | None = None,
    steps: Traced | None = None,
    *,
    starts: Ints | None = None,
    ends: Ints | None = None,
    axes: Ints | None = None,
) -> Traced:
    begin, end, over = map(input_or_attribute, (begin, end, over), (starts, ends, axes))
    if over is None and begin is not None and begin.spec.known:
        over = constant(range(begin.spec.size), int64)  # by which the rank stays known
    assert begin is not None
    backwards = steps is not None and (steps.value is None or (steps.value < 0).any())
    if backwards and over is not None and (begin.value is None or (begin.value < -1).any()):
        # A start before the first element is moved up to it, where Python's slice would be empty.
        sizes = op.GatherV2(shape_of(x), over, 0, negative_index_support=True)
        begin = op.Maximum(begin.astype(int64), -sizes)
    return op.StridedSliceV2(x, begin, end, over, steps)


@lowering("Pad")
def pad(
    node: OnnxNode,
    x: Traced,
    amounts: Traced | None = None,
    fill: Traced | None = None,
    axes: Traced | None = None,
    *,
    mode: str = "constant",
    pads: Ints | None = None,
    value: float = 0.0,
) -> Traced:
    amounts = input_or_attribute(amounts, pads)
    assert amounts is not None
    if axes is not None:
        spread = op.ScatterElements(
            np.zeros((2, x.rank), int64), op.Pack([axes, axes]), reshaped(amounts, [2, -1]), axis=1
        )
        amounts = flat(spread)
    if mode == "wrap":
        return _wrapped(x, amounts)
    filler = value if fill is None or fill.spec.size == 0 else scalar(fill)
    return op.PadV3(x, amounts, filler, mode=mode, paddings_contiguous=False)


def _wrapped(x: Traced, amounts: Traced) -> Traced:
    for axis, length in enumerate(sizes_of(x)):
        before, after = (op.GatherV2(amounts, at, 0) for at in (axis, axis + x.rank))
        if before.value is None or after.value is None or before.value or after.value:
            skipped = op.Maximum(-before, 0)  # a negative amount crops first
            kept = length - skipped + op.Minimum(after, 0)
            places = op.Range(-before - skipped, after + length - skipped, 1)
            x = op.GatherV2(x, op.FloorMod(places, kept) + skipped, axis)
    return x


def _block_order(mode: str, blocksize: int) -> bool:
    """Whether the position within a block is the slower part of the channel."""
    if blocksize < 1:
        raise ArgumentError(f"blocksize must be at least 1, got {blocksize}")
    if mode not in ("DCR", "CRD"):
        raise ArgumentError(f"mode must be 'DCR' or 'CRD', got {mode!r}")
    return mode == "DCR"


@lowering("DepthToSpace")
def depth_to_space(node: OnnxNode, x: Traced, *, blocksize: int, mode: str = "DCR") -> Traced:
    block_first = _block_order(mode, blocksize)
    batch, channels, height, width = (size_of(x, axis) for axis in range(4))
    depth, block = quotient(channels, blocksize**2), [blocksize, blocksize]
    cells, order = (
        ([*block, depth], (0, 3, 4, 1, 5, 2))
        if block_first
        else ([depth, *block], (0, 1, 4, 2, 5, 3))
    )
    blocks = op.Transpose(reshaped(x, [batch, *cells, height, width]), order)
    return reshaped(blocks, [batch, depth, height * blocksize, width * blocksize])


@lowering("SpaceToDepth")
def space_to_depth(node: OnnxNode, x: Traced, *, blocksize: int, mode: str = "DCR") -> Traced:
    block_first = _block_order(mode, blocksize)
    batch, channels, height, width = (size_of(x, axis) for axis in range(4))
    rows, columns = quotient(height, blocksize), quotient(width, blocksize)
    blocks = reshaped(x, [batch, channels, rows, blocksize, columns, blocksize])
    order = (0, 3, 5, 1, 2, 4) if block_first else (0, 1, 3, 5, 2, 4)
    return reshaped(op.Transpose(blocks, order), [batch, channels * blocksize**2, rows, columns])
