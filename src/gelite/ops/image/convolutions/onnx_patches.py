"""Operators on patches: Col2im and deformable convolution, in GE's and in ONNX's forms."""

import math
from itertools import product
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import POSITIVE
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, REALS, Array, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    Ints,
    dims_agree,
    require_min_rank,
    require_rank,
    require_shape,
    shape_from_value,
)
from gelite.core.tensor_spec import UNKNOWN, TensorSpec, element_count
from gelite.core.tracing import Traced, op
from gelite.ops.image.onnx_windows import DILATIONS, PADS, STRIDES, sweeps
from gelite.ops.image.windows import entries, places_of, tap_slices
from gelite.ops.operands import index_input


def _col2im_infer(
    x: TensorSpec, image_shape: TensorSpec, block_shape: TensorSpec, **placement: Any
) -> TensorSpec:
    require_rank("x", x, 3)
    image = shape_from_value("image_shape", image_shape)
    block = shape_from_value("block_shape", block_shape)
    blocks, taps = element_count(places_of(sweeps(image, block, **placement))), element_count(block)
    channels = UNKNOWN if UNKNOWN in (taps, x.shape[1]) else x.shape[1] // taps
    require_shape("x", x, (x.shape[0], element_count((channels, taps)), blocks), "the blocks")
    return x.with_shape((x.shape[0], channels, *image))


@operator(
    "OnnxCol2Im",
    inputs=[
        Input("x", REALS),
        index_input("image_shape", domain=POSITIVE),
        index_input("block_shape", domain=POSITIVE),
    ],
    outputs=[Output("y", like="x")],
    attrs=[STRIDES, DILATIONS, PADS],
    infer=_col2im_infer,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def col2im(x: Array, image_shape: Array, block_shape: Array, **placement: Any) -> Array:
    """Images that are the sums of the sliding blocks in `x`, which is [N, C * taps, blocks]."""
    image, block = image_shape.tolist(), block_shape.tolist()
    along, lead = sweeps(image, block, **placement), (len(x), x.shape[1] // math.prod(block))
    blocks: Any = x.reshape(*lead, *block, *places_of(along))
    y = np.zeros((*lead, *image), x.dtype)
    for tap, at, cells in tap_slices(along):
        y[:, :, *cells] += blocks[:, :, *tap, *at]
    return y


@composed(
    "Col2im",
    inputs=[Input("grad_out", FLOATS), index_input("output_size", domain=POSITIVE)],
    outputs=[Output("grad_in", like="grad_out")],
    attrs=[
        Attr("kernel_size", Kind.INTS, check=entries(2, least=1)),
        Attr("dilation", Kind.INTS, check=entries(2, least=1)),
        Attr("padding", Kind.INTS, check=entries(2, least=0)),
        Attr("stride", Kind.INTS, check=entries(2, least=1)),
    ],
    grade=Grade.PEER,
)
def fold(
    x: Traced, size: Traced, *, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Traced:
    """PyTorch's `fold`: NCHW images of `output_size` that are the sums of the sliding blocks in
    `grad_out`, which is `[N, C, taps, blocks]`."""
    require_shape(
        "grad_out", x.spec, (UNKNOWN, UNKNOWN, math.prod(kernel_size), UNKNOWN), "kernel_size"
    )
    require_shape("output_size", size.spec, (2,))
    batch, channels, taps, blocks = x.shape
    columns = op.Reshape(x, [batch, channels * taps, blocks])
    window = {"strides": stride, "dilations": dilation, "pads": padding * 2}
    return op("internal.OnnxCol2Im", columns, size, kernel_size, **window)


def _deform_infer(
    x: TensorSpec,
    filter: TensorSpec,
    offset: TensorSpec,
    bias: TensorSpec | None,
    mask: TensorSpec | None,
    *,
    group: int,
    offset_group: int,
    **placement: Any,
) -> TensorSpec:
    require_min_rank("x", x, 3)
    require_rank("filter", filter, x.rank)
    (batch, channels, *sizes), (outputs, depth, *taps) = x.shape, filter.shape
    uneven = max(outputs, 0) % group or max(channels, 0) % offset_group
    if uneven or not dims_agree(element_count((depth, group)), channels):
        raise ArgumentError(
            f"x and filter must fit group={group} and offset_group={offset_group}, "
            f"got shapes {x.shape} and {filter.shape}"
        )
    image = places_of(sweeps(tuple(sizes), tuple(taps), **placement))
    for name, spec, each in (("offset", offset, len(taps)), ("mask", mask, 1)):
        if spec is not None:
            shape = (batch, element_count((offset_group, *taps, each)), *image)
            require_shape(name, spec, shape, "the windows")
    if bias is not None:
        require_shape("bias", bias, (outputs,), "the filter")
    return x.with_shape((batch, outputs, *image))


def _interpolated(x: Array, at: list[Array]) -> Array:
    """`x`, which is [N, groups, C, ...], at positions [N, groups, places] along each axis."""
    sizes, flat = x.shape[3:], x.reshape(*x.shape[:3], math.prod(x.shape[3:]))
    total = np.zeros((*x.shape[:3], at[0].shape[-1]))
    for corner in product((0, 1), repeat=len(at)):
        index: Any = 0
        weight: Any = 1.0
        for position, step, size in zip(at, corner, sizes, strict=True):
            cell = np.floor(position) + step
            inside = (cell >= 0) & (cell < size)
            index = index * size + np.where(inside, cell, 0).astype(int64)
            weight = weight * np.where(inside, 1 - np.abs(position - cell), 0)
        terms = np.take_along_axis(flat, index[:, :, None], 3) * weight[:, :, None]
        total += np.where(weight[:, :, None] == 0, 0, terms)
    return total


@operator(
    "OnnxDeformConv",
    inputs=[
        Input("x", FLOATS),
        *(Input(name, like="x") for name in ("filter", "offset")),
        *(Input(name, like="x", optional=True) for name in ("bias", "mask")),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        *(STRIDES, DILATIONS, PADS),
        *(Attr(name, Kind.INT, 1, at_least(1)) for name in ("group", "offset_group")),
    ],
    infer=_deform_infer,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def deform_conv(
    x: Array,
    filter: Array,
    offset: Array,
    bias: Array | None,
    mask: Array | None,
    *,
    group: int,
    offset_group: int,
    **placement: Any,
) -> Array:
    """A convolution whose every tap is moved by `offset`, interpolated, and weighted by `mask`."""
    (batch, channels, *sizes), (outputs, depth, *taps) = x.shape, filter.shape
    along = sweeps(tuple(sizes), tuple(taps), **placement)
    grid = np.indices(places_of(along)).reshape(len(along), -1)
    by_tap, count = (batch, offset_group, math.prod(taps)), grid.shape[1]
    moves = offset.reshape(*by_tap, len(along), count)
    weights = filter.reshape(group, outputs // group, depth, math.prod(taps))
    groups = x.reshape(batch, offset_group, channels // offset_group, *sizes)
    y = np.zeros((batch, group, outputs // group, count))
    for number, tap in enumerate(np.ndindex(*taps) if x.size else ()):
        at = [
            grid[i] * each.stride + (tap[i] * each.dilation - each.before) + moves[:, :, number, i]
            for i, each in enumerate(along)
        ]
        seen = _interpolated(groups, at)
        if mask is not None:
            seen *= mask.reshape(*by_tap, 1, count)[:, :, number]
        y += weights[..., number] @ seen.reshape(batch, group, depth, count)
    y = y.reshape(batch, outputs, *places_of(along))
    return y if bias is None else y + bias.reshape(outputs, *[1] * len(along))


@composed(
    "DeformableConv2D",
    inputs=[
        Input("x", FLOATS),
        *(Input(name, like="x") for name in ("filter", "offsets")),
        Input("bias", like="x", optional=True),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("strides", Kind.INTS, check=entries(4, least=1)),
        Attr("pads", Kind.INTS, check=entries(4, least=0)),
        Attr("dilations", Kind.INTS, (1, 1, 1, 1), entries(4, least=1)),
        Attr("groups", Kind.INT, 1, at_least(1)),
        Attr("data_format", Kind.STRING, "NHWC", one_of("NCHW")),
        Attr("deformable_groups", Kind.INT, 1, at_least(1)),
        Attr("modulated", Kind.BOOL, True, one_of(True)),
    ],
    choices=["Only NCHW is taken, which is what models use."],
    grade=Grade.CONFIRMED,
)
def deformable_conv2d(
    x: Traced,
    filter: Traced,
    offsets: Traced,
    bias: Traced | None,
    *,
    strides: Ints,
    pads: Ints,
    dilations: Ints,
    groups: int,
    deformable_groups: int,
    **_: Any,
) -> Traced:
    """A convolution whose every tap is moved, read bilinearly, and weighted by a mask.

    The channels of `offsets` are [3, deformable_groups, kh, kw]: all moves along x, all moves along
    y, and then the masks. Beyond the image lie zeros.
    """
    require_rank("filter", filter.spec, 4)
    taps = deformable_groups * math.prod(filter.shape[2:])
    require_shape("offsets", offsets.spec, (UNKNOWN, 3 * taps, UNKNOWN, UNKNOWN), "the filter")
    if max(*strides[:2], *dilations[:2]) > 1:
        raise ArgumentError(
            f"strides and dilations must begin with 1, 1, got {strides} and {dilations}"
        )
    y_then_x = np.arange(2 * taps).reshape(2, taps)[::-1].T.ravel()
    moves, mask = (op.GatherV2(offsets, at, 1) for at in (y_then_x, np.arange(2 * taps, 3 * taps)))
    window = {"strides": strides[2:], "dilations": dilations[2:], "pads": (*pads[::2], *pads[1::2])}
    grouping = {"group": groups, "offset_group": deformable_groups}
    return op("internal.OnnxDeformConv", x, filter, moves, bias, mask, **window, **grouping)
