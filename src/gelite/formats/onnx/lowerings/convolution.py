"""Convolutions. One over a single axis runs as an image of one row."""

from collections.abc import Sequence
from typing import Any

from gelite.core.dtypes import int64
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints, shapes_agree
from gelite.core.tensor_spec import UNKNOWN
from gelite.core.tracing import Traced, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.sizes import (
    Dim,
    as_tensor,
    per_channel,
    quotient,
    size_of,
    vector,
    widened,
)
from gelite.ops.image.onnx_windows import accept_window, ge_convolution, per_axis, sweeps


def _kernel(weights: Traced, kernel_shape: Ints) -> Ints:
    taps = weights.dims[2:] if weights.ranked or not kernel_shape else kernel_shape
    if kernel_shape and not shapes_agree(taps, kernel_shape):
        raise ArgumentError(
            f"kernel_shape must be that of W, {list(taps)}, got {list(kernel_shape)}"
        )
    if not 1 <= len(taps) <= 3:
        raise UnsupportedError(f"gelite convolves along 1 to 3 axes, got {len(taps)}")
    return kernel_shape or taps


def _as_image(x: Traced, rank: int) -> Traced:
    return op.Unsqueeze(x, axes=[2]) if rank == 1 else x


def _from_image(y: Traced, rank: int) -> Traced:
    return op.Squeeze(y, axis=[2]) if rank == 1 else y


def _padded(x: Traced, sides: Sequence[tuple[Dim, Dim]], fill: Traced | None = None) -> Traced:
    amounts = vector([0, 0, 0, 0, *(side for pair in sides for side in pair)])
    return op.PadV3(x, amounts, fill)


def _shared_out(total: Dim, auto_pad: str) -> tuple[Dim, Dim]:
    half = quotient(total, 2)
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def convolved(
    x: Traced,
    weights: Traced,
    bias: Traced | None = None,
    fill: Traced | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    **placement: Any,
) -> Traced:
    """ONNX's Conv, also of int8. The image is padded with `fill`, by default 0."""
    taps, placement = _kernel(weights, kernel_shape), accept_window(placement)
    rank = len(taps)
    along = sweeps(x.dims[2:] if x.ranked else (UNKNOWN,) * rank, taps, **placement)
    if any(each.before == UNKNOWN or (fill and each.before + each.after) for each in along):
        sides: list[tuple[Dim, Dim]] = [(each.before, each.after) for each in along]
        for axis, each in enumerate(along):
            if each.before == UNKNOWN:  # SAME, on a size that only the run will tell
                last = op.FloorMod(as_tensor(size_of(x, axis + 2)) - 1, each.stride)
                extent = (size_of(weights, axis + 2) - 1) * each.dilation
                sides[axis] = _shared_out(op.Maximum(extent - last, 0), placement["auto_pad"])
        x, along = _padded(x, sides, fill), [each._replace(before=0, after=0) for each in along]
    label, attrs = ge_convolution([*sweeps((1,), (1,)) * (rank == 1), *along], group)
    return _from_image(op(label, _as_image(x, rank), _as_image(weights, rank), bias, **attrs), rank)


@lowering("Conv")
def conv(
    node: OnnxNode, x: Traced, weights: Traced, bias: Traced | None = None, **attrs: Any
) -> Traced:
    """Over 1 to 3 axes."""
    return convolved(x, weights, bias, **attrs)


@lowering("ConvTranspose")
def conv_transpose(
    node: OnnxNode,
    x: Traced,
    weights: Traced,
    bias: Traced | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    **placement: Any,
) -> Traced:
    """Over 1 to 3 axes."""
    rank, placement = len(_kernel(weights, kernel_shape)), accept_window(placement)
    strides, dilations = (per_axis(x, placement[x], rank, 1) for x in ("strides", "dilations"))
    pads, auto_pad = per_axis("pads", placement["pads"], 2 * rank, 0), placement["auto_pad"]
    extras = per_axis("output_padding", output_padding, rank, 0)
    wanted = per_axis("output_shape", output_shape[-rank:], rank, UNKNOWN)
    fulls: list[Dim] = []
    crops: list[tuple[Dim, Dim]] = []
    for axis in range(rank):
        extent = (size_of(weights, axis + 2) - 1) * dilations[axis] + 1
        fulls.append((size_of(x, axis + 2) - 1) * strides[axis] + extent)
        if wanted[axis] != UNKNOWN:
            total = fulls[-1] + extras[axis] - wanted[axis]
        else:
            total = extent + extras[axis] - strides[axis]
        before: Dim = pads[axis]
        after: Dim = pads[axis + rank]
        if wanted[axis] != UNKNOWN or auto_pad.startswith("SAME"):
            # What is asked for beyond the full result is added at the end.
            cut = max(total, 0) if isinstance(total, int) else op.Maximum(total, 0)
            before = _shared_out(cut, auto_pad)[0]
            after = total - before
        crops.append((before, after - extras[axis]))
    # GE's pads are those of the convolution that is undone, which leaves less than a stride unread.
    direct = all(
        isinstance(before, int) and isinstance(after, int) and after > -stride
        for (before, after), stride in zip(crops, strides, strict=True)
    )
    kept: Any = crops if direct else [(0, 0)] * rank
    sizes = [full - before - after for full, (before, after) in zip(fulls, kept, strict=True)]
    row = (1,) * (rank == 1)
    layout = "NCDHW" if rank == 3 else "NCHW"
    dtype = x.dtype
    if not direct and bias:  # which is then added in a step of its own
        x, weights, bias = widened(x), widened(weights), widened(bias)
    y = op(
        "Conv3DTranspose" if rank == 3 else "Conv2DTranspose",
        vector([size_of(x, 0), size_of(weights, 1) * group, *row, *sizes]).astype(int64),
        _as_image(x, rank),
        _as_image(weights, rank),
        bias if direct else None,
        strides=(1, 1, *row, *strides),
        pads=(*[0, 0] * len(row), *(max(side, 0) for pair in kept for side in pair)),
        dilations=(1, 1, *row, *dilations),
        groups=group,
        data_format=layout,
        filter_format=layout,
    )
    y = _from_image(y, rank)
    if direct:
        return y
    y = _padded(y, [(-before, -after) for before, after in crops])
    return y if bias is None else (y + per_channel(bias, rank + 2)).astype(dtype)


@lowering("DeformConv")
def deform_conv(
    node: OnnxNode,
    x: Traced,
    weights: Traced,
    *others: Traced | None,
    kernel_shape: Ints = (),
    **attrs: Any,
) -> Traced:
    _kernel(weights, kernel_shape)
    return op("internal.OnnxDeformConv", x, weights, *others, **attrs)


@lowering("Col2Im")
def col2im(node: OnnxNode, x: Traced, image: Traced, block: Traced, **placement: Any) -> Traced:
    return op("internal.OnnxCol2Im", x, image, block, **placement)
