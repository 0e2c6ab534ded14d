"""Maxima and means over windows."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, at_least, one_of
from gelite.core.declaration.domains import output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    FLOATS,
    Array,
    float16,
    float32,
    int4,
    int8,
    int16,
    int32,
    int64,
    round_to,
    uint8,
    uint16,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, ceil_div, require_rank, require_shape, shape_from_value
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.image.resampling import InterpolationMatrix, resample_plane
from gelite.ops.image.windows import (
    FOUR_PADS,
    FOUR_STEPS,
    IMAGE_FORMAT,
    Sweep,
    places_of,
    reordered,
    require_cells,
    same_pads,
    spatial,
    sweep,
)
from gelite.ops.operands import index_input

_WINDOW = [Attr(name, Kind.INTS, check=FOUR_STEPS) for name in ("ksize", "strides")]
_PADDING_MODE = Attr(
    "padding_mode", Kind.STRING, "CALCULATED", one_of("CALCULATED", "SAME", "VALID")
)
_PADS = Attr("pads", Kind.INTS, (0, 0, 0, 0), Check("have 4 entries", lambda pads: len(pads) == 4))
_CHANNELS_LAST = Attr("data_format", Kind.STRING, "NHWC", IMAGE_FORMAT)
_CEIL_MODE = Attr("ceil_mode", Kind.BOOL, False)
_EXCLUSIVE = Attr("exclusive", Kind.BOOL, True)
TENSORFLOW_WINDOW = [
    *_WINDOW,
    Attr("padding", Kind.STRING, check=one_of("SAME", "VALID")),
    _CHANNELS_LAST,
]
_ATTRS = [
    *_WINDOW,
    _PADDING_MODE,
    _PADS,
    Attr("data_format", Kind.STRING, "NCHW", IMAGE_FORMAT),
    Attr("global_pooling", Kind.BOOL, False),
    _CEIL_MODE,
]
_AVERAGE_ATTRS = [*_ATTRS, _EXCLUSIVE, Attr("divisor_override", Kind.INT, 0, at_least(0))]


def _pad_pairs(padding_mode: str, pads: Ints) -> tuple[Ints, Ints]:
    if padding_mode != "CALCULATED":
        return (0, 0), (0, 0)
    if not FOUR_PADS.holds(pads):
        raise ArgumentError(f"pads must {FOUR_PADS.text}, got {list(pads)}")
    return pads[:2], pads[2:]


def pool_sweep(size: int, taps: int, stride: int, step: int, pads: Ints, ceil_mode: bool) -> Sweep:
    if max(pads) > (taps - 1) * step or (pads[0] and 0 < size < step):
        raise ArgumentError(f"pads must leave a real cell in every window, got {list(pads)}")
    return sweep(size, taps, stride, step, pads, ceil_mode=ceil_mode)


def pool_sweeps(
    shape: Shape,
    *,
    ksize: Ints,
    strides: Ints,
    padding_mode: str,
    pads: Ints,
    data_format: str,
    global_pooling: bool,
    ceil_mode: bool,
) -> list[Sweep]:
    """The sweeps along H and W of MaxPoolV3 and AvgPoolV2."""
    sizes = reordered(shape, data_format, "HW")
    require_cells("x", shape, sizes)
    if global_pooling:
        return [Sweep(size, size, 1, 1, 0, 0, 1) for size in sizes]
    windows, steps = spatial("ksize", ksize, data_format), spatial("strides", strides, data_format)
    sweeps = []
    for size, taps, stride, pair in zip(
        sizes, windows, steps, _pad_pairs(padding_mode, pads), strict=True
    ):
        same = padding_mode == "SAME" and size != UNKNOWN
        padding = same_pads(size, taps, stride, ceil_div(size, stride)) if same else pair
        sweeps.append(pool_sweep(size, taps, stride, 1, padding, ceil_mode and not same))
    return sweeps


def _pooled_spec(x: TensorSpec, sweeps: list[Sweep], data_format: str) -> TensorSpec:
    dims = (*reordered(x.shape, data_format, "NC"), *places_of(sweeps))
    return x.with_shape(reordered(dims, "NCHW", data_format))


def _pool_infer(
    x: TensorSpec, *, exclusive: bool = True, divisor_override: int = 0, **attrs: Any
) -> TensorSpec:
    require_rank("x", x, 4)
    return _pooled_spec(x, pool_sweeps(x.shape, **attrs), attrs["data_format"])


def _pooled(x: Array, sweeps: list[Sweep], data_format: str, combine: Any, start: Any) -> Array:
    for axis, along in enumerate(sweeps, data_format.index("H")):
        lines = np.moveaxis(x, axis, 0)
        result = np.full((along.places, *lines.shape[1:]), start, x.dtype)
        for places, cells in along.reaches():
            result[places] = combine(result[places], lines[cells])
        x = np.moveaxis(result, 0, axis)
    return x


def _per_pixel(table: Array, data_format: str) -> Array:
    return table[..., None] if data_format == "NHWC" else table


@operator(
    "MaxPoolV3",
    inputs=[Input("x", (*FLOATS, int32, int64, int8, int16, uint8, uint16))],
    outputs=[Output("y", like="x")],
    attrs=_ATTRS,
    infer=_pool_infer,
    grade=Grade.PEER,
)
def max_pool(x: Array, **attrs: Any) -> Array:
    """The largest real cell of each window, or NaN if one is.

    `ksize` and `strides` follow `data_format`. The padding is `pads` (top, bottom, left, right)
    in the mode CALCULATED, none in VALID, and TensorFlow's in SAME. With `ceil_mode` a last window
    may overhang, if it starts on a real cell. `global_pooling` makes the whole image one window.
    """
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return _pooled(x, pool_sweeps(x.shape, **attrs), attrs["data_format"], np.maximum, lowest)


@variant("MaxPool", of="MaxPoolV3", attrs=TENSORFLOW_WINDOW)
def _max_pool_v1(x: TensorSpec, *, padding: str, **attrs: Any) -> Any:
    """TensorFlow's `max_pool2d`: MaxPoolV3 with SAME or VALID `padding`."""
    return [x], {"padding_mode": padding, **attrs}


def divisors(sweeps: list[Sweep], *, exclusive: bool = True, divisor_override: int = 0) -> Array:
    """What the sum of each window is divided by, as [H, W]."""
    table = np.outer(*(along.counts(with_padding=not exclusive) for along in sweeps))
    return np.full(table.shape, float(divisor_override)) if divisor_override else table


@operator(
    "AvgPoolV2",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("y", like="x")],
    attrs=_AVERAGE_ATTRS,
    infer=_pool_infer,
    grade=Grade.PEER,
)
def avg_pool(x: Array, *, exclusive: bool, divisor_override: int, **attrs: Any) -> Array:
    """The mean of each window, for windows as in MaxPoolV3.

    Padding counts as zeros unless `exclusive`, and what overhangs the padding never counts.
    A `divisor_override` other than 0 divides every sum in place of its count.

    >>> x = np.float32([[[[2, 4, 6, 8, 10]]]])
    >>> ops.AvgPoolV2(x, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], ceil_mode=True)
    array([[[[ 3.,  7., 10.]]]], dtype=float32)
    """
    sweeps, data_format = pool_sweeps(x.shape, **attrs), attrs["data_format"]
    table = divisors(sweeps, exclusive=exclusive, divisor_override=divisor_override)
    y: Array = _pooled(x, sweeps, data_format, np.add, 0) / _per_pixel(table, data_format)
    return y


@variant("AvgPool", of="AvgPoolV2", attrs=TENSORFLOW_WINDOW)
def _avg_pool_v1(x: TensorSpec, *, padding: str, **attrs: Any) -> Any:
    """TensorFlow's `avg_pool2d`: the mean of the real cells, with SAME or VALID `padding`."""
    return [x], {"padding_mode": padding, **attrs}


def window_shares(
    sweeps: list[Sweep], exclusive: bool, divisor_override: int
) -> list[InterpolationMatrix]:
    """From AvgPoolV2's windows back to their cells, along H and along W."""
    matrices = []
    for along, divisor in zip(sweeps, (divisor_override, 1), strict=True):
        starts = np.arange(along.places) * along.stride - along.before
        counts = along.counts(with_padding=not exclusive)
        scales = np.full(along.places, 1 / divisor) if divisor_override else 1 / counts
        bounds = np.maximum(starts, 0), np.minimum(starts + along.taps, along.size)
        matrices.append(InterpolationMatrix.of_windows(along.size, *bounds, scales).transposed())
    return matrices


def _average_gradient_infer(
    orig_input_shape: TensorSpec, input_grad: TensorSpec, **attrs: Any
) -> TensorSpec:
    require_shape("orig_input_shape", orig_input_shape, (4,))
    x = input_grad.with_shape(shape_from_value("orig_input_shape", orig_input_shape))
    require_shape("input_grad", input_grad, _pool_infer(x, **attrs).shape, "the pooled image")
    return x


@operator(
    "AvgPoolV2Grad",
    inputs=[index_input("orig_input_shape", domain=output_dims()), Input("input_grad", FLOATS)],
    outputs=[Output("out_grad", like="input_grad")],
    attrs=_AVERAGE_ATTRS,
    infer=_average_gradient_infer,
    grade=Grade.PEER,
)
def avg_pool_gradient(
    orig_input_shape: Array,
    input_grad: Array,
    *,
    exclusive: bool,
    divisor_override: int,
    **attrs: Any,
) -> Array:
    """The gradient of AvgPoolV2's `x`, of shape `orig_input_shape`, from that of its output."""
    sweeps = pool_sweeps(tuple(orig_input_shape.tolist()), **attrs)
    shares = window_shares(sweeps, exclusive, divisor_override)
    return resample_plane(input_grad, attrs["data_format"].index("H"), shares)


def update_sweeps(
    sums: Shape,
    image: Shape,
    *,
    ksize: Ints,
    strides: Ints,
    padding_mode: str,
    pads: Ints,
    data_format: str,
    ceil_mode: bool,
    exclusive: bool,
) -> list[Sweep]:
    """The sweeps along H and W of AvgPoolUpdate, whose places are simply those of the sums."""
    if not exclusive:
        raise ArgumentError("exclusive must be True, as the divisor is constant otherwise")
    if padding_mode == "VALID" and not ceil_mode:
        raise ArgumentError(
            "ceil_mode must be True with VALID, as the divisor is constant otherwise"
        )
    sweeps = []
    for size, places, taps, stride, pair in zip(
        reordered(image, data_format, "HW"),
        reordered(sums, data_format, "HW"),
        spatial("ksize", ksize, data_format),
        spatial("strides", strides, data_format),
        _pad_pairs(padding_mode, pads),
        strict=True,
    ):
        before, after = same_pads(size, taps, stride, places) if padding_mode == "SAME" else pair
        sweeps.append(Sweep(size, taps, stride, 1, before, after, places))
    return sweeps


def _update_infer(x1: TensorSpec, x2: TensorSpec, **attrs: Any) -> TensorSpec:
    for name, spec in {"x1": x1, "x2": x2}.items():
        require_rank(name, spec, 4)
        if spec.size == 0:
            raise ArgumentError(f"{name} must not be empty, got shape {spec.shape}")
    update_sweeps(x1.shape, x2.shape, **attrs)
    return x1.with_shape(x1.shape)


@operator(
    "AvgPoolUpdate",
    inputs=[Input("x1", (float32, float16)), Input("x2", (float32, float16, int8, int4))],
    outputs=[Output("y", like="x1")],
    attrs=[*_WINDOW, _PADDING_MODE, _PADS, _CHANNELS_LAST, _CEIL_MODE, _EXCLUSIVE],
    infer=_update_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        "The lists have 4 entries, and no pad is negative in the mode CALCULATED.",
        "Windows and strides have no cap, and the size of `x1` need not follow from that of `x2`.",
    ],
)
def avg_pool_update(x1: Array, x2: Array, **attrs: Any) -> Array:
    """The window sums `x1`, each divided by the number of real cells under its window.

    Only the height and width of the pooled image `x2` are used. The count is at least 1, and is
    rounded to the dtype of `x1`. The cases with a constant divisor are refused: `exclusive=False`,
    and VALID without `ceil_mode`.

    >>> sums, image = np.full((1, 1, 3, 1), 6, np.float32), np.zeros((1, 1, 5, 1), np.float32)
    >>> window = {"ksize": [1, 1, 3, 1], "strides": [1, 1, 2, 1], "pads": [0, 0, 1, 1]}
    >>> ops.AvgPoolUpdate(sums, image, **window).ravel()
    array([3., 2., 3.], dtype=float32)
    """
    table = round_to(divisors(update_sweeps(x1.shape, x2.shape, **attrs)), x1.dtype)
    y: Array = x1.astype(np.float64) / _per_pixel(table, attrs["data_format"])
    return y
