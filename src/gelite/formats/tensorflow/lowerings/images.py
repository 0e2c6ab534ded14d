"""Convolutions, pooling, norms and resizing."""

from typing import Any

from gelite.core.dtypes import DType, float32, int64
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints
from gelite.core.tensor_spec import NotKnownYet
from gelite.core.tracing import Traced, constant, op
from gelite.formats.tensorflow.lowering import GE_TYPES, lowering
from gelite.formats.tensorflow.lowerings.arithmetic import with_epilogue
from gelite.graph.frontend.lowerings import apply_lowering
from gelite.graph.frontend.sizes import (
    as_tensor,
    count_to,
    reshaped,
    size_of,
)

_FLAT, _SOLID = (1,) * 4, (1,) * 5
_CUBIC_STEPS = 1024  # TensorFlow takes its weights from a table


def _pads(explicit: Ints, data_format: str) -> Ints:
    first = 2 * data_format.index("H")
    if len(explicit) != 8 or any(explicit[:first] + explicit[first + 4 :]):
        raise ArgumentError(
            f"explicit_paddings must have 4 pairs, and pad only H and W, got {explicit}"
        )
    return explicit[first : first + 4]


def _placement(
    strides: Ints, padding: str, explicit: Ints, data_format: str, dilations: Ints
) -> dict[str, Any]:
    pads: dict[str, Any] = (
        {"pads": _pads(explicit, data_format)} if padding == "EXPLICIT" else {"padding": padding}
    )
    layout = {
        "data_format": data_format,
        "filter_format": "HWCN" if len(data_format) == 4 else "DHWCN",
    }
    return {"strides": strides, "dilations": dilations, **layout, **pads}


def _groups(x: Traced, weights: Traced, data_format: str) -> int:
    if not (x.ranked and weights.ranked):
        return 1
    channels, depth = x.dims[data_format.index("C")], weights.dims[-2]
    return max(channels // depth, 1) if depth > 0 else 1


@lowering("Conv2D")
def convolve(
    x: Traced,
    weights: Traced,
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = _FLAT,
) -> Traced:
    placement = _placement(strides, padding, explicit_paddings, data_format, dilations)
    return op.Conv2D(x, weights, groups=_groups(x, weights, data_format), **placement)


@lowering("_FusedConv2D")
def fused_convolution(
    x: Traced,
    weights: Traced,
    *operands: Traced,
    fused_ops: tuple[str, ...] = (),
    leakyrelu_alpha: float = 0.2,
    num_args: int = 1,
    num_host_args: int = 0,
    epsilon: float = 0.0,
    filter_format: str = "HWIO",
    **window: Any,
) -> Traced:
    """With a bias, and an activation of the Relu family."""
    if filter_format != "HWIO":
        raise UnsupportedError(f"filter_format must be HWIO, got {filter_format!r}")
    y = apply_lowering(convolve, (x, weights), window)
    return with_epilogue(
        y, operands, fused_ops, leakyrelu_alpha, data_format=window.get("data_format", "NHWC")
    )


@lowering("DepthwiseConv2dNative")
def convolve_each_channel(
    x: Traced,
    weights: Traced,
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = _FLAT,
) -> Traced:
    height, width, channels, multiplier = weights.shape
    placement = _placement(strides, padding, explicit_paddings, data_format, dilations)
    return op.Conv2D(
        x,
        reshaped(weights, [height, width, 1, channels * multiplier]),
        groups=channels,
        **placement,
    )


@lowering("Conv3D")
def convolve_volumes(
    x: Traced,
    weights: Traced,
    *,
    strides: Ints,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Ints = _SOLID,
) -> Traced:
    placement = _placement(strides, padding, (), data_format, dilations)
    return op.Conv3D(x, weights, groups=_groups(x, weights, data_format), **placement)


@lowering("Conv2DBackpropInput")
def deconvolve(
    shape: Traced,
    weights: Traced,
    x: Traced,
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = _FLAT,
) -> Traced:
    return op.Conv2DBackpropInput(
        shape, weights, x, **_placement(strides, padding, explicit_paddings, data_format, dilations)
    )


@lowering("Conv3DBackpropInputV2")
def deconvolve_volumes(
    shape: Traced,
    weights: Traced,
    x: Traced,
    *,
    strides: Ints,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Ints = _SOLID,
) -> Traced:
    return op.Conv3DBackpropInput(
        shape, weights, x, **_placement(strides, padding, (), data_format, dilations)
    )


@lowering("MaxPool")
def max_pool(
    x: Traced,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
) -> Traced:
    window = {"ksize": ksize, "strides": strides, "data_format": data_format}
    if padding == "EXPLICIT":
        return op.MaxPoolV3(x, pads=_pads(explicit_paddings, data_format), **window)
    return op.MaxPool(x, padding=padding, **window)


@lowering("MaxPoolWithArgmax")
def max_pool_with_places(x: Traced, *, Targmax: DType = int64, **window: Any) -> Any:
    y, places = op.outputs("MaxPoolWithArgmax", x, **window)
    return y, places.astype(Targmax)


@lowering("MaxPool3D")
def max_pool_volumes(
    x: Traced, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NDHWC"
) -> Traced:
    return op.MaxPool3D(x, ksize=ksize, strides=strides, padding=padding, data_format=data_format)


@lowering("AvgPool3D")
def average_pool_volumes(
    x: Traced, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NDHWC"
) -> Traced:
    """With the padding SAME, the sizes must be known."""
    pads = [0] * 6
    if padding == "SAME":
        for at, axis in enumerate(map(data_format.index, "DHW")):
            if (size := x.dims[axis]) < 0 and strides[axis] > 1:
                raise NotKnownYet("the sizes of its input")
            total = max(ksize[axis] - (size - 1) % strides[axis] - 1, 0)
            pads[2 * at : 2 * at + 2] = total // 2, total - total // 2
    elif padding != "VALID":
        raise ArgumentError(f"padding must be SAME or VALID, got {padding!r}")
    return op.AvgPool3D(
        x, ksize=ksize, strides=strides, pads=pads, count_include_pad=False, data_format=data_format
    )


@lowering("ExtractImagePatches")
def patches(x: Traced, *, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Traced:
    window = {"ksizes": ksizes[1:3], "strides": strides[1:3], "dilations": rates[1:3]}
    by_channel = op.Im2col(x, padding_mode=padding, data_format="NHWC", **window)
    *places, depth = (size_of(by_channel, axis) for axis in range(4))
    split = reshaped(by_channel, [*places, size_of(x, 3), ksizes[1] * ksizes[2]])
    return reshaped(op.Transpose(split, (0, 1, 2, 4, 3)), [*places, depth])


@lowering("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    x: Traced,
    scale: Traced,
    offset: Traced,
    mean: Traced,
    variance: Traced,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> Any:
    running = () if is_training and exponential_avg_factor == 1 else (mean, variance)
    attrs = {"epsilon": epsilon, "data_format": data_format, "is_training": is_training}
    factor = exponential_avg_factor if is_training else 1.0
    return op.outputs(
        "BatchNorm", x, scale, offset, *running, exponential_avg_factor=factor, **attrs
    )


@lowering("LRN")
def local_response(
    x: Traced, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Traced:
    return op.LRN(
        x, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, data_format="NHWC"
    )


def _declare_resizing(name: str) -> None:
    @lowering(name)
    def resize(
        x: Traced, size: Traced, *, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Traced:
        grid = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
        return op(GE_TYPES[name], x, size, data_format="NHWC", **grid)


_declare_resizing("ResizeBilinear")
_declare_resizing("ResizeNearestNeighbor")


def _step(old: Traced, new: Traced, *, aligned: bool) -> Traced:
    spare = (new > 1).astype(int64) if aligned else 0
    return (old - spare).astype(float32) / (new - spare).astype(float32)


def _cubic_taps(old: Traced, new: Traced, *, aligned: bool, centred: bool) -> tuple[Traced, Traced]:
    """The four cells that each new one is made of, and their weights."""
    step = _step(old, new, aligned=aligned)
    places = reshaped(count_to(new), [-1, 1]).astype(float32)
    at = (places + 0.5) * step - 0.5 if centred else places * step
    taps, base = constant([-1, 0, 1, 2], float32), op.Floor(at)
    d, a = (
        op.Abs(op.Round((at - base) * _CUBIC_STEPS) / _CUBIC_STEPS - taps),
        -0.5 if centred else -0.75,
    )
    weights = op.SelectV2(
        d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    )
    cells = (base + taps).astype(int64)
    inside = op.ClipByValue(cells, 0, old - 1)
    if centred:
        weights = op.SelectV2(op.Equal(cells, inside), weights, 0)
        weights /= op.ReduceSum(weights, [1], keep_dims=True)
    return inside, weights


@lowering("ResizeBicubic")
def resize_cubically(
    x: Traced, size: Traced, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Traced:
    y = x.astype(float32)
    for axis in (2, 1):
        old, new = as_tensor(size_of(x, axis)), op.GatherV2(size, axis - 1, 0).astype(int64)
        cells, weights = _cubic_taps(old, new, aligned=align_corners, centred=half_pixel_centers)
        terms = op.GatherV2(y, cells, axis) * reshaped(weights, [-1, 4, *[1] * (3 - axis)])
        y = op.ReduceSum(terms, [axis + 1])
    return y


@lowering("ResizeArea")
def resize_by_means(x: Traced, size: Traced, *, align_corners: bool = False) -> Traced:
    y = x.astype(float32)
    for axis, equation in ((1, "nhwc,oh->nowc"), (2, "nhwc,ow->nhoc")):
        old, new = as_tensor(size_of(x, axis)), op.GatherV2(size, axis - 1, 0).astype(int64)
        step, cells = _step(old, new, aligned=align_corners), count_to(old).astype(float32)
        starts = reshaped(count_to(new), [-1, 1]).astype(float32) * step
        ends = op.SelectV2(count_to(old) < old - 1, cells + 1, float("inf"))  # the last repeats
        shares = op.Maximum(op.Minimum(starts + step, ends) - op.Maximum(starts, cells), 0) / step
        y = op.Einsum([y, shares], equation=equation)
    return y
