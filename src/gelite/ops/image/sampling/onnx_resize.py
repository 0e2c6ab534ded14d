"""ONNX's Resize: any axes, three filters, and seven rules for where a new cell lies."""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import FRACTION, POSITIVE, whole
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import lookup, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    BASIC,
    FLOATS,
    INDICES,
    REALS,
    Array,
    DType,
    bool_,
    float32,
    float64,
    int32,
    is_float,
)
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.rules import Ints, distinct_axes, require_shape
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet, Shape, TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.ops.image.resampling import SKIPPED, cubic, resampled
from gelite.ops.operands import with_dim

CROP = "tf_crop_and_resize"
TRANSFORMATIONS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", CROP),
)
# Before opset 11 there was no choice: "outwards" rounds down to enlarge, and up to shrink.
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "outwards")
POLICIES = ("stretch", "not_larger", "not_smaller")

_MOST_CELLS = 2**31 - 1


class Axis(NamedTuple):
    """`scale` is about `new / old`. `start` and `end` bound the crop, as fractions."""

    number: int
    old: int
    new: int
    scale: float
    start: float = 0.0
    end: float = 1.0


def _given(spec: TensorSpec | None) -> TensorSpec | None:
    """Opsets 11 and 12 have an empty tensor in place of an absent one."""
    return spec if spec and spec.size != 0 else None


def _data(spec: TensorSpec) -> list[Any]:
    if spec.value is None:
        raise NotKnownYet
    return list(spec.value.astype(float64).tolist() if is_float(spec.dtype) else spec.ints())


def _resized_axes(rank: int, axes: Ints) -> Ints:
    return distinct_axes(axes or range(rank), rank)


@opaque
def _scaled(old: int, scale: float) -> int:
    if not 0 < scale < math.inf:
        raise ArgumentError(f"scales must be positive and finite, got {scale}")
    if old == UNKNOWN:
        return UNKNOWN
    return old * int(scale) if scale % 1 == 0 else int(np.float32(old) * np.float32(scale))


def _new_sizes(
    olds: Shape, scales: TensorSpec | None, sizes: TensorSpec | None, policy: str
) -> tuple[list[int], list[float | None]]:
    """The new sizes, and each one's scale unless that is just new over old."""
    if (scales is None) == (sizes is None):
        if scales and sizes and not (scales.known and sizes.known):
            raise NotKnownYet
        raise ArgumentError("exactly one of scales and sizes must be given")
    if scales is not None:
        require_shape("scales", scales, (len(olds),), to_match="the axes")
        return list(map(_scaled, olds, _data(scales))), _data(scales)
    assert sizes is not None
    require_shape("sizes", sizes, (len(olds),), to_match="the axes")
    news = _data(sizes)
    if any(new < 0 or (old == 0 and new != 0) for old, new in zip(olds, news, strict=True)):
        raise ArgumentError(f"sizes must not be negative, nor fill an empty axis, got {news}")
    if policy == "stretch":
        return news, [None] * len(news)
    if UNKNOWN in olds:
        raise NotKnownYet
    ratios = (new / old if old else 1.0 for old, new in zip(olds, news, strict=True))
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [int(old * scale + 0.5) for old in olds], [scale] * len(news)


def _resize_infer(
    x: TensorSpec,
    roi: TensorSpec | None,
    scales: TensorSpec | None,
    sizes: TensorSpec | None,
    *,
    axes: Ints,
    keep_aspect_ratio_policy: str,
    mode: str,
    coordinate_transformation_mode: str,
    **_: Any,
) -> TensorSpec:
    if mode != "nearest" and x.dtype not in REALS:
        raise ArgumentTypeError(f"x must hold real numbers in mode {mode}, got {x.dtype.name}")
    indices = _resized_axes(x.rank, axes)
    if coordinate_transformation_mode == CROP and (roi := _given(roi)):
        require_shape("roi", roi, (2 * len(indices),), to_match="the axes")
    olds = tuple(x.shape[index] for index in indices)
    try:
        news = _new_sizes(olds, _given(scales), _given(sizes), keep_aspect_ratio_policy)[0]
    except NotKnownYet:
        news = [UNKNOWN] * len(indices)
    if any(new > _MOST_CELLS for new in news):
        raise ArgumentError(f"a new size must be at most {_MOST_CELLS}, got {news}")
    changed = dict(zip(indices, news, strict=True))
    return x.with_shape(changed.get(index, size) for index, size in enumerate(x.shape))


def positions_of(axis: Axis, transformation: str, dtype: DType) -> Array:
    """Where each new cell lies among the old ones."""
    cells, number = np.arange(axis.new, dtype=dtype), dtype.type
    scale, last, gaps = number(axis.scale), number(axis.old - 1), number(max(axis.new - 1, 1))
    start, end = number(axis.start), number(axis.end)
    at: Array
    match transformation:
        case "asymmetric":
            at = cells / scale
        case "tf_half_pixel_for_nn":
            at = (cells + 0.5) / scale
        case "align_corners":
            at = cells * last / gaps
        case "pytorch_half_pixel" if axis.new == 1:
            at = cells
        case "tf_crop_and_resize" if axis.new == 1:
            at = cells + (start + end) / 2 * last
        case "tf_crop_and_resize":
            at = start * last + cells * (end - start) * last / gaps
        case "half_pixel_symmetric":
            at = axis.old / 2 * (1 - axis.new / (scale * axis.old)) + (cells + 0.5) / scale - 0.5
        case _:
            at = (cells + 0.5) / scale - 0.5
    return at


def nearest_cells(axis: Axis, at: Array, rounding: str) -> Any:
    if rounding == "outwards":
        rounding = "ceil" if axis.scale < 1 else "floor"
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0.0)
    whole = np.ceil if rounding in ("ceil", "round_prefer_floor") else np.floor
    return np.clip(whole(at.astype(float64) + shift), 0, axis.old - 1).astype(int32)


class Filter(NamedTuple):
    mode: str = "nearest"
    cubic_coeff_a: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False

    def positions(self, axis: Axis, transformation: str) -> Array:
        dtype = float32 if self.mode == "nearest" else float64
        return np.nan_to_num(positions_of(axis, transformation, dtype))

    def taps(self, axis: Axis, at: Array) -> tuple[Array, Array]:
        """For each new cell, the old ones that it mixes, and their weights."""
        narrowing = min(axis.scale, 1.0) if self.antialias else 1.0
        reach = math.ceil((1 if self.mode == "linear" else 2) / narrowing)
        cells = np.floor(at)[:, None] + np.arange(1 - reach, reach + 1)
        distance = np.abs(cells - at[:, None]) * narrowing
        if self.mode == "linear":
            weights = np.maximum(1 - distance, 0)
        else:
            weights = cubic(distance, self.cubic_coeff_a)
        if self.exclude_outside:
            weights[(cells < 0) | (cells >= axis.old)] = 0
        total = weights.sum(axis=1, keepdims=True)
        cells = np.where(weights == 0, SKIPPED, np.clip(cells, 0, axis.old - 1))
        return cells, weights / np.where(total == 0, 1, total)


@opaque
@np.errstate(all="ignore")
def _picks_like_ge(axis: Axis, transformation: str, rounding: str) -> bool:
    """Whether ResizeNearestNeighborV2 takes the same cells."""
    if (transformation, rounding) == ("asymmetric", "floor") and axis.scale in (2, 4, 8):
        return axis.new == axis.old * axis.scale and axis.new < 2**24  # both are then exact
    picked = nearest_cells(axis, Filter().positions(axis, transformation), rounding)
    ratio = np.float32(axis.old) / np.float32(axis.new)
    return np.array_equal(picked, np.floor(np.arange(axis.new, dtype=float32) * ratio))


def _as_bilinear_image(x: Traced, axes: list[Axis], transformation: str, kind: Filter) -> Any:
    """GE's operator, if it mixes the same cells."""
    centred = transformation in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    corners = transformation == "align_corners"
    plain = all(
        (corners or axis.scale == axis.new / axis.old)
        and axis.new > 1
        and not (kind.antialias and axis.scale < 1)
        for axis in axes
    )
    if not (plain and x.dtype == float32 and kind.mode == "linear"):
        return None
    if not (centred or corners or transformation == "asymmetric"):
        return None
    sizes = [axis.new for axis in axes]
    return op.ResizeBilinearV2(x, sizes, align_corners=corners, half_pixel_centers=centred)


def _picked(x: Traced, axes: list[Axis], cells: list[Array]) -> Traced:
    if is_float(x.dtype):
        pairs = zip(axes, cells, strict=True)
        return resampled(x, {axis.number: (picked[:, None], None) for axis, picked in pairs})
    for axis, picked in zip(axes, cells, strict=True):
        x = op.GatherV2(x, picked, axis.number)
    return x


def _interpolated(x: Traced, axes: list[Axis], positions: list[Array], kind: Filter) -> Traced:
    y = x if is_float(x.dtype) else x.astype(float64)
    y = resampled(y, {a.number: kind.taps(a, at) for a, at in zip(axes, positions, strict=True)})
    return y if is_float(x.dtype) else op.Round(y).astype(x.dtype)


@composed(
    "OnnxResize",
    inputs=[
        Input("x", BASIC),
        Input("roi", FLOATS, optional=True, by_value=True, domain=FRACTION),
        Input("scales", (float32,), optional=True, by_value=True, domain=POSITIVE),
        Input("sizes", INDICES, optional=True, by_value=True, domain=whole(1, 16)),
    ],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("mode", Kind.STRING, "nearest", one_of("nearest", "linear", "cubic")),
        Attr("coordinate_transformation_mode", Kind.STRING, "half_pixel", one_of(*TRANSFORMATIONS)),
        Attr("nearest_mode", Kind.STRING, ROUNDINGS[0], one_of(*ROUNDINGS)),
        Attr("cubic_coeff_a", Kind.FLOAT, -0.75),
        Attr("antialias", Kind.BOOL, False),
        Attr("exclude_outside", Kind.BOOL, False),
        Attr("extrapolation_value", Kind.FLOAT, 0.0),
        Attr("axes", Kind.INTS, ()),
        Attr("keep_aspect_ratio_policy", Kind.STRING, POLICIES[0], one_of(*POLICIES)),
    ],
    infer=_resize_infer,
    choices=[
        "New sizes, and the positions of mode nearest, are computed in float32, as ONNX Runtime's.",
        "Interpolated integers are rounded to nearest, and saturate.",
    ],
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
@np.errstate(all="ignore")
def resize(
    x: Traced,
    roi: Traced | None,
    scales: Traced | None,
    sizes: Traced | None,
    *,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    extrapolation_value: float,
    axes: Ints,
    keep_aspect_ratio_policy: str,
    **filtering: Any,
) -> Traced:
    """`x` with its `axes`, by default all, brought to `sizes` or stretched by `scales`."""
    transformation, kind = coordinate_transformation_mode, Filter(**filtering)
    crop = roi if transformation == CROP else None
    specs = (_given(None if each is None else each.spec) for each in (crop, scales, sizes))
    described = described_axes(
        x.shape, _resized_axes(x.rank, axes), keep_aspect_ratio_policy, *specs
    )
    shape = x.shape
    for axis in described:
        shape = with_dim(shape, axis.number, axis.new)
    if 0 in shape:
        return constant(np.empty(shape), x.dtype)
    changed = [a for a in described if a != Axis(a.number, a.old, a.old, 1.0)]
    is_image = x.rank == 4 and [axis.number for axis in changed] == [2, 3] and is_float(x.dtype)
    if is_image and (y := _as_bilinear_image(x, changed, transformation, kind)):
        return y  # type: ignore[no-any-return]
    may_pick = is_image and kind.mode == "nearest" and transformation != CROP
    if may_pick and all(_picks_like_ge(axis, transformation, nearest_mode) for axis in changed):
        return op.ResizeNearestNeighborV2(x, [axis.new for axis in changed])
    # A pass along the last axis costs most, so it comes where the tensor is smallest.
    order = sorted(changed, key=lambda a: (a.new > a.old, -a.number if a.new > a.old else a.number))
    at = {axis: kind.positions(axis, transformation) for axis in changed}
    if kind.mode == "nearest":
        y = _picked(x, order, [nearest_cells(axis, at[axis], nearest_mode) for axis in order])
    else:
        y = _interpolated(x, order, [at[axis] for axis in order], kind)
    for axis in changed if transformation == CROP else ():
        outside = (at[axis] < 0) | (at[axis] > axis.old - 1)
        if outside.any():
            where = outside.reshape(with_dim((1,) * x.rank, axis.number, axis.new))
            filler = constant(extrapolation_value, float64).astype(x.dtype)
            y = op.SelectV2(constant(where, bool_), filler, y)
    return y if changed else op.Identity(x)


@variant(
    "Resize",
    of="internal.OnnxResize",
    inputs=[Input("x", REALS), *lookup("internal.OnnxResize").schema.inputs[1:]],
    outputs=[Output("y", like="x")],
    attrs=[
        Attr("coordinate_transformation_mode", Kind.STRING, "half_pixel", one_of(*TRANSFORMATIONS)),
        Attr("cubic_coeff_a", Kind.FLOAT, -0.75),
        Attr("exclude_outside", Kind.INT, 0, one_of(0, 1)),
        Attr("extrapolation_value", Kind.FLOAT, 0.0),
        Attr("mode", Kind.STRING, "nearest", one_of("nearest", "linear", "cubic")),
        Attr("nearest_mode", Kind.STRING, ROUNDINGS[0], one_of(*ROUNDINGS[:4])),
    ],
)
def _ge_resize(*inputs: TensorSpec | None, exclude_outside: int, **attrs: Any) -> Any:
    """ONNX's Resize of opset 13: `x` brought to `sizes`, or stretched by `scales`,

    >>> ops.Resize([[0.0, 4.0]], None, None, [1, 4], mode="linear")
    array([[0., 1., 3., 4.]], dtype=float32)
    """
    return inputs, {**attrs, "exclude_outside": bool(exclude_outside)}


def described_axes(
    shape: Shape,
    indices: Ints,
    policy: str,
    roi: TensorSpec | None = None,
    scales: TensorSpec | None = None,
    sizes: TensorSpec | None = None,
) -> list[Axis]:
    olds, count = tuple(shape[index] for index in indices), len(indices)
    news, ratios = _new_sizes(olds, scales, sizes, policy)
    bounds = _data(roi) if roi else [0.0] * count + [1.0] * count
    return sorted(
        Axis(index, old, new, ratio or new / max(old, 1), *bounds[i::count])
        for i, (index, old, new, ratio) in enumerate(zip(indices, olds, news, ratios, strict=True))
    )
