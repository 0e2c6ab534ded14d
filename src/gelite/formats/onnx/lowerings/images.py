"""Pooling, resizing, sampling and detection."""

from collections.abc import Mapping
from typing import Any

from gelite.core.dtypes import REALS, float32, float64, int32, int64, is_float
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints, require_shape
from gelite.core.tensor_spec import UNKNOWN
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.sizes import axes_from, count_to, widened
from gelite.ops.image.onnx_windows import KERNEL_SHAPE, accept_window, ge_pooling, sweeps
from gelite.ops.image.pools.volume_pooling import ge_volume_pooling

_POOL_MODES = {"MaxPool": "max", "AveragePool": "average", "LpPool": "lp"}


def pooled(
    x: Traced,
    mode: str,
    window: Mapping[str, Any],
    *,
    count_include_pad: int = 0,
    ceil_mode: int = 0,
    p: int = 2,
) -> Traced:
    flags = {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
    window = accept_window(window, KERNEL_SHAPE)
    sizes = x.dims[2:] if x.ranked else (UNKNOWN,) * len(window["kernel_shape"])
    along = sweeps(sizes, ceil_mode=bool(ceil_mode), **window)
    flags["ceil_mode"] &= not window["auto_pad"].startswith("SAME")
    if is_float(x.dtype) and (found := ge_pooling(along, mode, **flags)):
        return op(found[0], x, **found[1])
    if is_float(x.dtype) and (found := ge_volume_pooling(along, mode, **flags)):
        return op(found[0], x, **found[1])
    return op("internal.OnnxPool", x, mode=mode, p=p, **flags, **window)


@lowering(*_POOL_MODES)
def pool(
    node: OnnxNode,
    x: Traced,
    *,
    storage_order: int = 0,
    count_include_pad: int = 0,
    ceil_mode: int = 0,
    p: int = 2,
    **window: Any,
) -> list[Traced]:
    mode = _POOL_MODES[node.type]
    y = pooled(x, mode, window, count_include_pad=count_include_pad, ceil_mode=ceil_mode, p=p)
    if not node.wants(1):
        return [y]
    window |= {"ceil_mode": bool(ceil_mode), "storage_order": storage_order}
    return [y, op("internal.OnnxMaxPoolIndices", x, **window)]


@lowering("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: OnnxNode, x: Traced) -> Traced:
    label = "ReduceMax" if node.type == "GlobalMaxPool" else "ReduceMean"
    return op(label, x, axes_from(x, 2), keep_dims=True)


@lowering("GlobalLpPool")
def global_lp_pool(node: OnnxNode, x: Traced, *, p: int = 2) -> Traced:
    if p < 1:
        raise ArgumentError(f"p must be at least 1, got {p}")
    # In units of the largest element, no power overflows.
    sizes, axes = op.Abs(widened(x)), axes_from(x, 2)
    peak = op.ReduceMax(sizes, axes, keep_dims=True)
    unit = op.SelectV2(op.LogicalAnd(peak > 0, op.IsFinite(peak)), peak, 1)
    total = op.ReduceSum(op.Pow(sizes / unit, p), axes, keep_dims=True)
    return (op.Pow(total, 1 / p) * unit).astype(x.dtype)


@lowering("MaxUnpool")
def max_unpool(node: OnnxNode, *inputs: Traced, **window: Any) -> Traced:
    return op("internal.OnnxMaxUnpool", *inputs, **window)


@lowering("Resize")
def resize(
    node: OnnxNode,
    x: Traced,
    *inputs: Traced | None,
    antialias: int = 0,
    exclude_outside: int = 0,
    **attrs: Any,
) -> Traced:
    if node.opset < 11:
        return upsample(node, x, *inputs, **attrs)
    if not (antialias or attrs.keys() & {"axes", "keep_aspect_ratio_policy"}) and x.dtype in REALS:
        return op.Resize(x, *inputs, exclude_outside=exclude_outside, **attrs)
    flags = {"antialias": bool(antialias), "exclude_outside": bool(exclude_outside)}
    return op("internal.OnnxResize", x, *inputs, **flags, **attrs)


@lowering("Upsample")
def upsample(
    node: OnnxNode,
    x: Traced,
    factors: Traced | None = None,
    *,
    mode: str = "nearest",
    scales: tuple[float, ...] = (),
) -> Traced:
    return op(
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
    x: Traced,
    grid: Traced,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Traced:
    """Over 2 or 3 axes, and `cubic` over 2."""
    rank = x.rank if x.ranked else grid.rank if grid.ranked or node.opset >= 20 else 4
    if rank not in (4, 5):
        raise UnsupportedError(f"gelite samples along 2 or 3 axes, got {rank - 2}")
    wide = float64 if float64 in (x.dtype, grid.dtype) else float32
    common = x.dtype if x.dtype == grid.dtype else wide
    y = op(
        f"GridSampler{rank - 2}D",
        x.astype(common),
        grid.astype(common),
        interpolation_mode={"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode),
        padding_mode=padding_mode,
        align_corners=bool(align_corners),
    )
    return y.astype(x.dtype)


@lowering("AffineGrid")
def affine_grid(node: OnnxNode, theta: Traced, size: Traced, *, align_corners: int = 0) -> Traced:
    rank = size.spec.size - 2 if size.spec.known else theta.dims[1]
    if rank not in (2, 3):
        raise ArgumentError(f"size must have 4 or 5 entries, got {rank + 2}")
    require_shape("theta", theta.spec, (UNKNOWN, rank, rank + 1), to_match="size")
    columns = op.outputs("Unpack", widened(theta), num=rank + 1, axis=2)
    *factors, grid = (op.Unsqueeze(column, axes=range(1, rank + 1)) for column in columns)
    for axis, factor in enumerate(reversed(factors)):  # x comes first, and runs along the last axis
        count = op.GatherV2(size, axis + 2, 0)
        cells, span = count_to(count).astype(grid.dtype), count.astype(grid.dtype)
        at = 2 * cells / op.Maximum(span - 1, 1) if align_corners else (2 * cells + 1) / span
        grid += factor * op.Unsqueeze(at - 1, axes=range(1, rank - axis + 1))
    return grid.astype(theta.dtype)


@lowering("RoiAlign")
def roi_align(
    node: OnnxNode,
    x: Traced,
    rois: Traced,
    images: Traced,
    *,
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    mode: str = "avg",
    coordinate_transformation_mode: str = "half_pixel",
) -> Traced:
    if coordinate_transformation_mode not in ("half_pixel", "output_half_pixel"):
        raise ArgumentError(f"there is no transformation {coordinate_transformation_mode!r}")
    is_aligned = node.opset >= 16 and coordinate_transformation_mode == "half_pixel"
    return op.ROIAlign(
        x,
        rois,
        images.astype(int32),
        spatial_scale=spatial_scale,
        pooled_height=output_height,
        pooled_width=output_width,
        sample_num=sampling_ratio,
        roi_end_mode=2 if is_aligned else 0,
        pool_mode=mode,
    )


@lowering("MaxRoiPool")
def max_roi_pool(
    node: OnnxNode, x: Traced, rois: Traced, *, pooled_shape: Ints, spatial_scale: float = 1.0
) -> Traced:
    return op(
        "internal.OnnxMaxRoiPool", x, rois, pooled_shape=pooled_shape, spatial_scale=spatial_scale
    )


@lowering("NonMaxSuppression")
def non_max_suppression(
    node: OnnxNode, *inputs: Traced | None, center_point_box: int = 0
) -> Traced:
    return op.NonMaxSuppressionV6(*inputs, center_point_box=center_point_box).astype(int64)
