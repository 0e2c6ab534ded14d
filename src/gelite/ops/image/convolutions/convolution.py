"""Convolution of images and volumes."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gelite.core.data.layouts import permutation
from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    Array,
    float32,
    float64,
    int8,
    int32,
    int64,
    is_integer,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, ceil_div, dims_agree, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.image.windows import (
    Sweep,
    entries,
    places_of,
    reordered,
    same_pads,
    spatial,
    spatial_axes,
    sweep,
    tap_slices,
)
from gelite.ops.matmul.products import OFFSET_W, product_dtype

_EXPLICIT = (None, "", "NOTSET", "EXPLICIT", "CALCULATED")
_RULES = ("SAME", "SAME_UPPER", "SAME_LOWER", "VALID")
_RULE = one_of(*_RULES, *_EXPLICIT[1:])
OFFSET_X = Attr("offset_x", Kind.INT, 0, one_of(0))
NO_OFFSETS = "int8 gives int32. `offset_w`, and an `offset_x` other than 0, are refused."


def window_attrs(axes: str) -> list[Attr]:
    """The attributes that all convolutions along `axes`, "HW" or "DHW", have."""
    steps, last, first = entries(len(axes) + 2, least=1), f"N{axes}C", f"NC{axes}"
    return [
        Attr("strides", Kind.INTS, check=steps),
        Attr("pads", Kind.INTS, (0, 0) * len(axes), entries(2 * len(axes), least=-1)),
        Attr("dilations", Kind.INTS, (1,) * len(last), steps),
        Attr("groups", Kind.INT, 1, at_least(1)),
        Attr("data_format", Kind.STRING, last, one_of(last, first), from_context=True),
    ]


def extra_attrs(axes: str) -> list[Attr]:
    """Those that the prototypes lack."""
    layouts = one_of(f"NC{axes}", f"N{axes}C", f"{axes}CN")
    return [
        Attr("filter_format", Kind.STRING, None, layouts, from_context=True),
        Attr("padding", Kind.STRING, None, _RULE),
        Attr("auto_pad", Kind.STRING, None, _RULE),
    ]


class Convolution(NamedTuple):
    """The sizes of a convolution. `inputs` and `outputs` count the channels of all groups, and
    `sweeps` go along `axes`."""

    batch: int
    inputs: int
    outputs: int
    groups: int
    sweeps: tuple[Sweep, ...]
    data_format: str
    filter_format: str

    @property
    def axes(self) -> str:
        return spatial_axes(self.data_format)

    @property
    def channels_last(self) -> str:
        return f"N{self.axes}C"

    @property
    def places(self) -> Shape:
        return places_of(self.sweeps)

    @property
    def output_shape(self) -> Shape:
        dims = (self.batch, *self.places, self.outputs)
        return reordered(dims, self.channels_last, self.data_format)


def filter_layout(data_format: str, filter_format: str | None) -> str:
    last = data_format.endswith("C")
    return filter_format or (f"{spatial_axes(data_format)}CN" if last else data_format)


def padding_rule(padding: str | None, auto_pad: str | None) -> str | None:
    """SAME_UPPER, SAME_LOWER or VALID, or None if `pads` counts."""
    rules = {"SAME_UPPER" if x == "SAME" else x for x in (padding, auto_pad) if x in _RULES}
    if len(rules) > 1:
        raise ArgumentError(f"padding and auto_pad must agree, got {padding!r} and {auto_pad!r}")
    return rules.pop() if rules else None


def _sweep(size: int, taps: int, stride: int, dilation: int, pads: Ints, rule: str | None) -> Sweep:
    if rule is None and min(pads) < 0:
        raise ArgumentError(
            f"pads must not be negative without padding or auto_pad, got {min(pads)}"
        )
    if rule == "VALID" or (rule and UNKNOWN in (size, taps)):
        pads = (0, 0)
    elif rule:
        pads = same_pads(size, (taps - 1) * dilation + 1, stride, ceil_div(size, stride))
    return sweep(size, taps, stride, dilation, pads[::-1] if rule == "SAME_LOWER" else pads)


def convolution(
    image: Shape,
    weights: Shape,
    *,
    strides: Ints,
    pads: Ints,
    dilations: Ints,
    groups: int,
    data_format: str,
    filter_format: str | None,
    padding: str | None = None,
    auto_pad: str | None = None,
) -> Convolution:
    """The checked sizes, from the shapes of the image and of the filter."""
    axes, layout = spatial_axes(data_format), filter_layout(data_format, filter_format)
    batch, inputs, *sizes = reordered(image, data_format, f"NC{axes}")
    outputs, depth, *taps = reordered(weights, layout, f"NC{axes}")
    if groups == 1 and 0 < depth < inputs and inputs % depth == 0:
        groups = inputs // depth
    broken = ""
    if depth != UNKNOWN and not dims_agree(depth * groups, inputs):
        broken = f"C times groups={groups} must be the {inputs} channels"
    elif outputs != UNKNOWN and outputs % groups:
        broken = f"N must be a multiple of groups={groups}"
    elif 0 in taps:
        broken = f"{' and '.join(axes)} must be at least 1"
    if broken:
        raise ArgumentError(f"the filter's {broken}, got shape {weights} as {layout}")
    sweeps = map(
        partial(_sweep, rule=padding_rule(padding, auto_pad)),
        sizes,
        taps,
        spatial("strides", strides, data_format),
        spatial("dilations", dilations, data_format),
        zip(pads[::2], pads[1::2], strict=True),
    )
    return Convolution(batch, inputs, outputs, groups, tuple(sweeps), data_format, layout)


# The references work tap by tap, on images as [group, N, H, W, C] and filters as
# [H, W, group, C, N], so that a tap is one matrix product a group. Volumes have a D before H.


def split_image(image: Array, sizes: Convolution) -> Array:
    last = image.transpose(permutation(sizes.data_format, sizes.channels_last))
    split = last.reshape(*last.shape[:-1], sizes.groups, last.shape[-1] // sizes.groups)
    return np.moveaxis(split.astype(int64) if is_integer(image.dtype) else split, -2, 0)


def join_image(split: Array, sizes: Convolution, bias: Array | None) -> Array:
    last = np.moveaxis(split, 0, -2).reshape(*split.shape[1:-1], sizes.groups * split.shape[-1])
    last = last if bias is None else last + bias
    return last.transpose(permutation(sizes.channels_last, sizes.data_format))


def split_filter(weights: Array, sizes: Convolution) -> Array:
    by_tap = weights.transpose(permutation(sizes.filter_format, f"{sizes.axes}CN"))
    split = by_tap.reshape(*by_tap.shape[:-1], sizes.groups, sizes.outputs // sizes.groups)
    return np.ascontiguousarray(split.swapaxes(-3, -2))


def pixels_of(split: Array) -> Array:
    return split.reshape(len(split), math.prod(split.shape[1:-1]), split.shape[-1])


def patches_of(image: Array, sizes: Convolution) -> Iterator[tuple[Ints, Array]]:
    """Each tap, with what it sees from every output pixel."""
    for tap, places, cells in tap_slices(sizes.sweeps):
        seen = np.zeros((*image.shape[:2], *sizes.places, image.shape[-1]), image.dtype)
        seen[:, :, *places] = image[:, :, *cells]
        yield tap, pixels_of(seen)


PRODUCT_INPUTS = [
    Input("x", (*DEVICE_FLOATS, int8, float64)),
    Input("filter", like="x"),
    Input("bias", (*FLOATS, int32), like="x", also=(float32, int32), optional=True),
    OFFSET_W,
]
PRODUCT_OUTPUT = Output("y", (*FLOATS, int32), like="x")


def convolution_infer(
    x: TensorSpec,
    filter: TensorSpec,
    bias: TensorSpec | None,
    offset_w: TensorSpec | None = None,
    *,
    offset_x: int = 0,
    **attrs: Any,
) -> TensorSpec:
    require_rank("x", x, len(attrs["data_format"]))
    require_rank("filter", filter, x.rank)
    sizes = convolution(x.shape, filter.shape, **attrs)
    if bias is not None:
        require_shape("bias", bias, (sizes.outputs,), to_match="the filter's N")
    return TensorSpec(sizes.output_shape, product_dtype(x, bias, offset_w))


@operator(
    "Conv2D",
    inputs=PRODUCT_INPUTS,
    outputs=[PRODUCT_OUTPUT],
    attrs=[*window_attrs("HW"), OFFSET_X, *extra_attrs("HW")],
    infer=convolution_infer,
    choices=[NO_OFFSETS],
    grade=Grade.CONFIRMED,
)
def conv2d(
    x: Array,
    filter: Array,
    bias: Array | None,
    offset_w: None = None,
    *,
    offset_x: int = 0,
    **attrs: Any,
) -> Array:
    """The cross-correlation of the images `x`, padded with zeros, with `filter`, plus `bias`.

    `strides` and `dilations` follow `data_format`, and `pads` is (top, bottom, left, right).
    In `filter_format`, N counts the output channels and C the input channels of one of the
    `groups`; the default is HWCN for NHWC images, and NCHW for NCHW images. With `groups` at 1,
    a filter of fewer channels than `x` makes it their quotient.

    TensorFlow's `padding` and ONNX's `auto_pad` override `pads`: VALID is none, and SAME or
    SAME_UPPER gives `ceil(size / stride)` places, with an odd cell last; SAME_LOWER puts it first.

    >>> x, ones = np.float32([[[[1, 2, 3]]]]), np.ones((1, 1, 1, 2), np.float32)
    >>> ops.Conv2D(x, ones, strides=[1, 1, 1, 1], pads=[0, 0, 1, 0], data_format="NCHW")
    array([[[[1., 3., 5.]]]], dtype=float32)
    """
    sizes = convolution(x.shape, filter.shape, **attrs)
    weights = split_filter(filter, sizes)
    total: Any = sum(seen @ weights[tap] for tap, seen in patches_of(split_image(x, sizes), sizes))
    shape = (sizes.groups, sizes.batch, *sizes.places, total.shape[2])
    return join_image(total.reshape(shape), sizes, bias)


@operator(
    "Conv3D",
    inputs=PRODUCT_INPUTS,
    outputs=[PRODUCT_OUTPUT],
    attrs=[*window_attrs("DHW"), OFFSET_X, *extra_attrs("DHW")],
    infer=convolution_infer,
    choices=[NO_OFFSETS],
    grade=Grade.PEER,
)
def _conv3d(*inputs: Any, **attrs: Any) -> Array:
    """Conv2D for volumes, with an axis D before H. `pads` begins with its front and back."""
    return conv2d(*inputs, **attrs)
