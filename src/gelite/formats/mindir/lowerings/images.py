"""Convolutions, pooling and resizing."""

from typing import Any

from gelite.core.dtypes import int32
from gelite.core.errors import UnsupportedError
from gelite.core.rules import Ints
from gelite.core.tracing import Traced, op
from gelite.formats.mindir.lowering import Choice, Sizes, chosen, layout_of, lowering, sizes

_PAD_MODES = ("pad", "same", "valid")


def _spread(values: Ints | int, layout: str) -> Ints:
    """An entry for each axis of `layout`, from those of the last axes in MindSpore's own order."""
    count = len(layout) - 2
    own = (values,) * count if isinstance(values, int) else values[-count:]
    return (1, 1, *own) if layout[1] == "C" else (1, *own, 1)


def _placement(
    layout: str, stride: Ints | int, dilation: Ints | int, pad_mode: Choice, pads: Ints | int
) -> dict[str, Any]:
    mode, count = chosen("pad_mode", pad_mode, _PAD_MODES), 2 * (len(layout) - 2)
    given = (pads,) * count if isinstance(pads, int) else pads
    padding: dict[str, Any] = {"pads": given} if mode == "pad" else {"padding": mode.upper()}
    steps = {"strides": _spread(stride, layout), "dilations": _spread(dilation, layout)}
    return {"data_format": layout, "filter_format": layout, **steps, **padding}


def _channels_first(format: Choice) -> str:
    if layout_of(format) != "NCHW":
        raise UnsupportedError("format must be NCHW")
    return "NCHW"


@lowering("Conv2D")
def convolve(
    x: Traced,
    weights: Traced,
    stride: Ints | int = 1,
    dilation: Ints | int = 1,
    pad_mode: Choice = "valid",
    pad: Ints | int = 0,
    group: int = 1,
    format: Choice = "NCHW",
) -> Traced:
    """In NCHW."""
    return op.Conv2D(
        x,
        weights,
        groups=group,
        **_placement(_channels_first(format), stride, dilation, pad_mode, pad),
    )


@lowering("Conv2DTranspose", "Conv2DBackpropInput")
def deconvolve(
    x: Traced,
    weights: Traced,
    shape: Sizes,
    stride: Ints | int = 1,
    dilation: Ints | int = 1,
    pad_mode: Choice = "valid",
    pad: Ints | int = 0,
    group: int = 1,
    format: Choice = "NCHW",
) -> Traced:
    """In NCHW."""
    placement = _placement(_channels_first(format), stride, dilation, pad_mode, pad)
    return op.Conv2DBackpropInput(sizes(shape).astype(int32), weights, x, groups=group, **placement)


@lowering("Conv3D")
def convolve_volumes(
    x: Traced,
    weights: Traced,
    strides: Ints | int = 1,
    dilations: Ints | int = 1,
    pad_mode: Choice = "valid",
    pad: Ints | int = 0,
    group: int = 1,
) -> Traced:
    return op.Conv3D(
        x, weights, groups=group, **_placement("NCDHW", strides, dilations, pad_mode, pad)
    )


@lowering("Conv3DTranspose")
def deconvolve_volumes(
    x: Traced,
    weights: Traced,
    input_size: Ints,
    pad_list: Ints,
    strides: Ints | int = 1,
    dilations: Ints | int = 1,
    group: int = 1,
) -> Traced:
    """Of sizes that are known."""
    placement = _placement("NCDHW", strides, dilations, "pad", pad_list)
    return op.Conv3DBackpropInput(input_size, weights, x, groups=group, **placement)


def _declare_pooling(name: str) -> None:
    @lowering(name)
    def pool(
        x: Traced,
        kernel_size: Ints | int = 1,
        strides: Ints | int = 1,
        pad_mode: Choice = "valid",
        format: Choice = "NCHW",
    ) -> Traced:
        """In NCHW."""
        layout, padding = _channels_first(format), chosen("pad_mode", pad_mode, _PAD_MODES).upper()
        window = {"ksize": _spread(kernel_size, layout), "strides": _spread(strides, layout)}
        return op(name, x, padding=padding, data_format=layout, **window)


_declare_pooling("MaxPool")
_declare_pooling("AvgPool")


@lowering("MaxPool3D")
def max_pool_volumes(
    x: Traced,
    kernel_size: Ints,
    strides: Ints,
    pad_mode: str,
    pad_list: Ints,
    ceil_mode: int | None = 0,
) -> Traced:
    padding = "CALCULATED" if pad_mode.upper() == "PAD" else pad_mode.upper()
    pads = {"pads": pad_list, "ceil_mode": int(ceil_mode or 0)} if padding == "CALCULATED" else {}
    return op.MaxPool3D(
        x, ksize=kernel_size, strides=strides, padding=padding, data_format="NCDHW", **pads
    )


@lowering("MaxPool3DWithArgmax")
def max_pool_with_places(
    x: Traced,
    ksize: Ints,
    strides: Ints,
    pads: Ints,
    dilation: Ints = (1, 1, 1),
    ceil_mode: bool = False,
) -> Any:
    window = {
        "ksize": ksize[-3:],
        "strides": strides[-3:],
        "pads": pads[-3:],
        "dilation": dilation[-3:],
    }
    return op.outputs("MaxPool3DWithArgmaxV2", x, ceil_mode=ceil_mode, **window)


@lowering("AvgPool3D")
def average_pool_volumes(
    x: Traced,
    kernel_size: Ints,
    strides: Ints,
    pad_list: Ints,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Traced:
    """With the padding that the export has worked out."""
    counting = {
        "ceil_mode": ceil_mode,
        "count_include_pad": count_include_pad,
        "divisor_override": divisor_override,
    }
    return op.AvgPool3D(
        x, ksize=kernel_size, strides=strides, pads=pad_list, data_format="NCDHW", **counting
    )


@lowering("AdaptiveAvgPool2D", "AdaptiveAvgPool2DExt")
def adaptive_average(x: Traced, output_size: tuple[int | None, ...] | int) -> Traced:
    given = (output_size,) * 2 if isinstance(output_size, int) else output_size
    pooled = [x.shape[axis] if size in (None, -1) else size for axis, size in enumerate(given, -2)]
    return op.AdaptiveAvgPool2d(x, output_size=pooled)


def _declare_resizing(label: str, *names: str) -> None:
    @lowering(*names)
    def resize(
        x: Traced,
        size: Sizes,
        align_corners: bool = False,
        half_pixel_centers: bool = False,
        format: Choice = "NCHW",
    ) -> Traced:
        sampling = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
        return op(label, x, sizes(size).astype(int32), data_format=layout_of(format), **sampling)


_declare_resizing("ResizeBilinearV2", "ResizeBilinearV2", "ResizeBilinear")
_declare_resizing("ResizeNearestNeighborV2", "ResizeNearestNeighborV2", "ResizeNearestNeighbor")


@lowering("GridSampler2D")
def sample(
    x: Traced,
    grid: Traced,
    interpolation_mode: Choice = 0,
    padding_mode: Choice = 0,
    align_corners: bool = False,
) -> Traced:
    return op.GridSampler2D(
        x,
        grid,
        interpolation_mode=chosen(
            "interpolation_mode", interpolation_mode, ("bilinear", "nearest")
        ),
        padding_mode=chosen("padding_mode", padding_mode, ("zeros", "border", "reflection")),
        align_corners=align_corners,
    )
