"""Convolutions. One over a single axis runs as an image of one row."""

from collections.abc import Sequence
from typing import Any

from gelite.core.dtypes import int64
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints, shapes_agree
from gelite.core.tensor_spec import UNKNOWN
from gelite.formats.onnx.lowering import OnnxNode, Tensor, ge, lowering
from gelite.formats.onnx.sizes import Dim, as_tensor, per_channel, quotient, size_of, vector
from gelite.ops.image.onnx_windows import PLACEMENT, ge_convolution, per_axis, sweeps


def _kernel(weights: Tensor, kernel_shape: Ints) -> Ints:
    taps = weights.shape[2:] if weights.ranked or not kernel_shape else kernel_shape
    if kernel_shape and not shapes_agree(taps, kernel_shape):
        raise ArgumentError(
            f"kernel_shape must be that of W, {list(taps)}, got {list(kernel_shape)}"
        )
    if not 1 <= len(taps) <= 3:
        raise UnsupportedError(f"gelite convolves along 1 to 3 axes, got {len(taps)}")
    return kernel_shape or taps


def _checked(placement: dict[str, Any]) -> dict[str, Any]:
    known = {attr.name: attr for attr in PLACEMENT}
    if strangers := placement.keys() - known.keys():
        raise UnsupportedError(f"gelite does not support the attribute {min(strangers)}")
    return {name: attr.accept(placement.get(name, attr.default)) for name, attr in known.items()}


def _as_image(x: Tensor, rank: int) -> Tensor:
    return ge.Unsqueeze(x, axes=[2]) if rank == 1 else x


def _from_image(y: Tensor, rank: int) -> Tensor:
    return ge.Squeeze(y, axis=[2]) if rank == 1 else y


def _padded(x: Tensor, sides: Sequence[tuple[Dim, Dim]], fill: Tensor | None = None) -> Tensor:
    amounts = vector([0, 0, 0, 0, *(side for pair in sides for side in pair)])
    return ge.PadV3(x, amounts, fill)


def _shared_out(total: Dim, auto_pad: str) -> tuple[Dim, Dim]:
    half = quotient(total, 2)
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def convolved(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    fill: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    **placement: Any,
) -> Tensor:
    """ONNX's Conv, also of int8. The image is padded with `fill`, by default 0."""
    taps, placement = _kernel(weights, kernel_shape), _checked(placement)
    rank = len(taps)
    along = sweeps(x.shape[2:] if x.ranked else (UNKNOWN,) * rank, taps, **placement)
    if any(each.before == UNKNOWN or (fill and each.before + each.after) for each in along):
        sides: list[tuple[Dim, Dim]] = [(each.before, each.after) for each in along]
        for axis, each in enumerate(along):
            if each.before == UNKNOWN:  # SAME, on a size that only the run will tell
                last = ge.FloorMod(as_tensor(size_of(x, axis + 2)) - 1, each.stride)
                extent = (size_of(weights, axis + 2) - 1) * each.dilation
                sides[axis] = _shared_out(ge.Maximum(extent - last, 0), placement["auto_pad"])
        x, along = _padded(x, sides, fill), [each._replace(before=0, after=0) for each in along]
    label, attrs = ge_convolution([*sweeps((1,), (1,)) * (rank == 1), *along], group)
    return _from_image(ge(label, _as_image(x, rank), _as_image(weights, rank), bias, **attrs), rank)


@lowering("Conv")
def conv(
    node: OnnxNode, x: Tensor, weights: Tensor, bias: Tensor | None = None, **attrs: Any
) -> Tensor:
    """Over 1 to 3 axes."""
    return convolved(x, weights, bias, **attrs)


@lowering("ConvTranspose")
def conv_transpose(
    node: OnnxNode,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    **placement: Any,
) -> Tensor:
    """Over 1 to 3 axes."""
    rank, placement = len(_kernel(weights, kernel_shape)), _checked(placement)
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
            cut = max(total, 0) if isinstance(total, int) else ge.Maximum(total, 0)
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
    y = ge(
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
    return y if bias is None else y + per_channel(bias, rank + 2)


@lowering("DeformConv")
def deform_conv(
    node: OnnxNode, *inputs: Tensor | None, kernel_shape: Ints = (), **attrs: Any
) -> Tensor:
    assert inputs[1] is not None
    _kernel(inputs[1], kernel_shape)
    return ge("internal.OnnxDeformConv", *inputs, **attrs)


@lowering("Col2Im")
def col2im(node: OnnxNode, x: Tensor, image: Tensor, block: Tensor, **placement: Any) -> Tensor:
    return ge("internal.OnnxCol2Im", x, image, block, **placement)
