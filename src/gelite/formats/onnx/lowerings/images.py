"""Pooling, resizing, sampling and detection."""

from typing import Any

from gelite.core.dtypes import float32, float64, is_float
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.registry import lookup
from gelite.core.rules import Ints
from gelite.core.tensor_spec import UNKNOWN
from gelite.formats.onnx.lowering import OnnxNode, Tensor, constant, ge, lowering
from gelite.formats.onnx.sizes import axes_from, widened
from gelite.ops.image.onnx_windows import ge_pooling, sweeps

_POOL_MODES = {"MaxPool": "max", "AveragePool": "average", "LpPool": "lp"}


def pooled(
    x: Tensor,
    mode: str,
    *,
    count_include_pad: int = 0,
    ceil_mode: int = 0,
    p: int = 2,
    **window: Any,
) -> Tensor:
    flags = {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
    lookup("internal.OnnxPool").schema.accept_attrs({"mode": mode, **window})
    sizes = x.shape[2:] if x.ranked else (UNKNOWN,) * len(window["kernel_shape"])
    along = sweeps(sizes, ceil_mode=bool(ceil_mode), **window)
    flags["ceil_mode"] &= not window.get("auto_pad", "").startswith("SAME")
    if is_float(x.dtype) and (found := ge_pooling(along, mode, **flags)):
        return ge(found[0], x, **found[1])
    return ge("internal.OnnxPool", x, mode=mode, p=p, **flags, **window)


@lowering(*_POOL_MODES)
def pool(node: OnnxNode, x: Tensor, *, storage_order: int = 0, **attrs: Any) -> list[Tensor]:
    y = pooled(x, _POOL_MODES[node.type], **attrs)
    if not node.wants(1):
        return [y]
    attrs["ceil_mode"] = bool(attrs.get("ceil_mode"))
    return [y, ge("internal.OnnxMaxPoolIndices", x, storage_order=storage_order, **attrs)]


@lowering("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: OnnxNode, x: Tensor) -> Tensor:
    label = "ReduceMax" if node.type == "GlobalMaxPool" else "ReduceMean"
    return ge(label, x, axes_from(x, 2), keep_dims=True)


@lowering("GlobalLpPool")
def global_lp_pool(node: OnnxNode, x: Tensor, *, p: int = 2) -> Tensor:
    if p < 1:
        raise ArgumentError(f"p must be at least 1, got {p}")
    # In units of the largest element, no power overflows.
    sizes, axes = ge.Abs(widened(x)), axes_from(x, 2)
    peak = ge.ReduceMax(sizes, axes, keep_dims=True)
    unit = ge.SelectV2(ge.LogicalAnd(peak > 0, ge.IsFinite(peak)), peak, 1)
    total = ge.ReduceSum(ge.Pow(sizes / unit, p), axes, keep_dims=True)
    return (ge.Pow(total, 1 / p) * unit).astype(x.dtype)


@lowering("MaxUnpool")
def max_unpool(node: OnnxNode, *inputs: Tensor, **window: Any) -> Tensor:
    return ge("internal.OnnxMaxUnpool", *inputs, **window)


@lowering("Resize")
def resize(
    node: OnnxNode,
    x: Tensor,
    *inputs: Tensor | None,
    antialias: int = 0,
    exclude_outside: int = 0,
    **attrs: Any,
) -> Tensor:
    if node.opset < 11:
        return upsample(node, x, *inputs, **attrs)
    flags = {"antialias": bool(antialias), "exclude_outside": bool(exclude_outside)}
    return ge("internal.OnnxResize", x, *inputs, **flags, **attrs)


@lowering("Upsample")
def upsample(
    node: OnnxNode,
    x: Tensor,
    factors: Tensor | None = None,
    *,
    mode: str = "nearest",
    scales: tuple[float, ...] = (),
) -> Tensor:
    return ge(
        "internal.OnnxResize",
        x,
        None,
        factors or constant(scales),
        mode="linear" if mode == "bilinear" else mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="outwards",
    )


@lowering("GridSample")
def grid_sample(
    node: OnnxNode,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    """Over 2 or 3 axes, and `cubic` over 2."""
    rank = x.rank if x.ranked else grid.rank if grid.ranked or node.opset >= 20 else 4
    if rank not in (4, 5):
        raise UnsupportedError(f"gelite samples along 2 or 3 axes, got {rank - 2}")
    wide = float64 if float64 in (x.dtype, grid.dtype) else float32
    common = x.dtype if x.dtype == grid.dtype else wide
    y = ge(
        f"GridSampler{rank - 2}D",
        x.astype(common),
        grid.astype(common),
        interpolation_mode={"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode),
        padding_mode=padding_mode,
        align_corners=bool(align_corners),
    )
    return y.astype(x.dtype)


@lowering("RoiAlign")
def roi_align(node: OnnxNode, *inputs: Tensor, **attrs: Any) -> Tensor:
    if node.opset < 16:
        attrs["coordinate_transformation_mode"] = "output_half_pixel"
    return ge("internal.OnnxRoiAlign", *inputs, **attrs)


@lowering("MaxRoiPool")
def max_roi_pool(
    node: OnnxNode, x: Tensor, rois: Tensor, *, pooled_shape: Ints, spatial_scale: float = 1.0
) -> Tensor:
    return ge(
        "internal.OnnxMaxRoiPool", x, rois, pooled_shape=pooled_shape, spatial_scale=spatial_scale
    )


@lowering("NonMaxSuppression")
def non_max_suppression(
    node: OnnxNode, *inputs: Tensor | None, center_point_box: int = 0
) -> Tensor:
    return ge("internal.OnnxNonMaxSuppression", *inputs, center_point_box=center_point_box)
