"""Two-dimensional convolution and its gradients."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gelite.core.attributes import Attr, Check, Kind, at_least, one_of
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    HALVES,
    Array,
    bfloat16,
    float32,
    int8,
    int32,
    int64,
    is_integer,
)
from gelite.core.errors import ArgumentError
from gelite.core.operator import Generation, Grade
from gelite.core.plan import widened
from gelite.core.registry import operator
from gelite.core.rules import Ints, dims_agree, require_rank, require_shape, shape_from_value
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.image.windows import (
    FOUR_PADS,
    FOUR_STEPS,
    IMAGE_FORMAT,
    Sweep,
    axis_order,
    reordered,
    spatial,
    sweep,
)
from gelite.ops.matmul.fused import ACTIVATION, finished, finishing_inputs, require_finishing
from gelite.ops.matmul.products import OFFSET_W, product_dtype
from gelite.ops.operands import index_input

WINDOW_ATTRS = [
    Attr("strides", Kind.INTS, check=FOUR_STEPS),
    Attr("pads", Kind.INTS, check=FOUR_PADS),
    Attr("dilations", Kind.INTS, (1, 1, 1, 1), FOUR_STEPS),
    Attr("groups", Kind.INT, 1, at_least(1)),
    Attr("data_format", Kind.STRING, "NHWC", IMAGE_FORMAT, from_context=True),
]
FILTER_FORMAT = Attr(
    "filter_format", Kind.STRING, None, one_of("NCHW", "NHWC", "HWCN"), from_context=True
)
_SIZE = Check("have 4 entries, none negative", lambda dims: len(dims) == 4 and min(dims) >= 0)


class Convolution(NamedTuple):
    """The sizes of a convolution. `inputs` and `outputs` count the channels of all groups."""

    batch: int
    inputs: int
    outputs: int
    groups: int
    rows: Sweep
    columns: Sweep
    data_format: str
    filter_format: str

    @property
    def output_shape(self) -> Shape:
        dims = (self.batch, self.outputs, self.rows.places, self.columns.places)
        return reordered(dims, "NCHW", self.data_format)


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
) -> Convolution:
    """The checked sizes, from the shapes of the image and of the filter."""
    filter_format = filter_format or ("HWCN" if data_format == "NHWC" else "NCHW")
    batch, inputs, *sizes = reordered(image, data_format, "NCHW")
    outputs, depth, *taps = reordered(weights, filter_format, "NCHW")
    described = f"got shape {weights} as {filter_format}"
    if depth != UNKNOWN and not dims_agree(depth * groups, inputs):
        raise ArgumentError(
            f"the filter's C times groups={groups} must be the {inputs} channels, {described}"
        )
    if outputs != UNKNOWN and outputs % groups:
        raise ArgumentError(f"the filter's N must be a multiple of groups={groups}, {described}")
    if 0 in taps:
        raise ArgumentError(f"the filter's H and W must be at least 1, {described}")
    rows, columns = map(
        sweep,
        sizes,
        taps,
        spatial("strides", strides, data_format),
        spatial("dilations", dilations, data_format),
        (pads[:2], pads[2:]),
    )
    return Convolution(batch, inputs, outputs, groups, rows, columns, data_format, filter_format)


# The references work tap by tap, on images as [group, N, H, W, C] and filters as
# [H, W, group, C, N], so that a tap is one matrix product a group.


def _split_image(image: Array, sizes: Convolution) -> Array:
    last = image.transpose(axis_order(sizes.data_format, "NHWC"))
    split = last.reshape(*last.shape[:3], sizes.groups, last.shape[3] // sizes.groups)
    return np.moveaxis(split.astype(int64) if is_integer(image.dtype) else split, 3, 0)


def _join_image(split: Array, sizes: Convolution) -> Array:
    last = np.moveaxis(split, 0, 3).reshape(*split.shape[1:4], sizes.groups * split.shape[4])
    return last.transpose(axis_order("NHWC", sizes.data_format))


def _split_filter(weights: Array, sizes: Convolution) -> Array:
    hwcn = weights.transpose(axis_order(sizes.filter_format, "HWCN"))
    split = hwcn.reshape(*hwcn.shape[:3], sizes.groups, sizes.outputs // sizes.groups)
    return np.ascontiguousarray(split.swapaxes(2, 3))


def _pixels(split: Array) -> Array:
    groups, batch, height, width, channels = split.shape
    return split.reshape(groups, batch * height * width, channels)


def _taps(sizes: Convolution) -> Iterator[tuple[Ints, Any, Any]]:
    """Each tap, with the indices of the output pixels and the image pixels that it joins."""
    for i, j in product(range(sizes.rows.taps), range(sizes.columns.taps)):
        (rows, row_cells), (columns, column_cells) = sizes.rows.reach(i), sizes.columns.reach(j)
        yield (i, j), np.s_[:, :, rows, columns], np.s_[:, :, row_cells, column_cells]


def _patches(image: Array, sizes: Convolution) -> Iterator[tuple[Ints, Array]]:
    """Each tap, with what it sees from every output pixel."""
    shape = (*image.shape[:2], sizes.rows.places, sizes.columns.places, image.shape[4])
    for tap, places, cells in _taps(sizes):
        seen = np.zeros(shape, image.dtype)
        seen[places] = image[cells]
        yield tap, _pixels(seen)


def conv2d_infer(
    x: TensorSpec,
    filter: TensorSpec,
    bias: TensorSpec | None,
    offset_w: TensorSpec | None = None,
    *,
    offset_x: int = 0,
    **attrs: Any,
) -> TensorSpec:
    require_rank("x", x, 4)
    require_rank("filter", filter, 4)
    sizes = convolution(x.shape, filter.shape, **attrs)
    if bias is not None:
        require_shape("bias", bias, (sizes.outputs,), to_match="the filter's N")
    return TensorSpec(sizes.output_shape, product_dtype(x, bias, offset_w))


@operator(
    "Conv2D",
    inputs=[
        Input("x", (*DEVICE_FLOATS, int8)),
        Input("filter", like="x"),
        Input("bias", (*DEVICE_FLOATS, int32), like="x", also=(float32, int32), optional=True),
        OFFSET_W,
    ],
    outputs=[Output("y", (*DEVICE_FLOATS, int32), like="x")],
    attrs=[*WINDOW_ATTRS, Attr("offset_x", Kind.INT, 0, one_of(0)), FILTER_FORMAT],
    infer=conv2d_infer,
    choices=["int8 gives int32. `offset_w`, and an `offset_x` other than 0, are refused."],
    grade=Grade.PEER,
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
    `groups`; the default is HWCN for NHWC images, and NCHW for NCHW images.

    >>> x, ones = np.float32([[[[1, 2, 3]]]]), np.ones((1, 1, 1, 2), np.float32)
    >>> ops.Conv2D(x, ones, strides=[1, 1, 1, 1], pads=[0, 0, 1, 0], data_format="NCHW")
    array([[[[1., 3., 5.]]]], dtype=float32)
    """
    sizes = convolution(x.shape, filter.shape, **attrs)
    weights = _split_filter(filter, sizes)
    total: Any = sum(seen @ weights[tap] for tap, seen in _patches(_split_image(x, sizes), sizes))
    if bias is not None:
        total += bias.reshape(sizes.groups, 1, total.shape[2])
    places = (sizes.batch, sizes.rows.places, sizes.columns.places)
    return _join_image(total.reshape(sizes.groups, *places, total.shape[2]), sizes)


def _fused_infer(
    x: TensorSpec, filter: TensorSpec, *finishing: Any, activation: str | None, **attrs: Any
) -> TensorSpec:
    y = conv2d_infer(x, filter, None, **attrs)
    require_finishing(y.shape, *finishing)
    return y


@operator(
    "Conv2D",
    inputs=[Input("x", DEVICE_FLOATS), Input("filter", like="x"), *finishing_inputs("x")],
    outputs=[Output("y", like="x")],
    attrs=[
        *WINDOW_ATTRS[:-1],
        Attr("data_format", Kind.STRING, "NHWC", one_of("NHWC")),
        FILTER_FORMAT,
        ACTIVATION,
    ],
    infer=_fused_infer,
    widen=False,
    generation=Generation.FUSED,
    grade=Grade.PEER,
)
def _fused_conv2d(
    x: Array, filter: Array, *finishing: Array | None, activation: str | None, **attrs: Any
) -> Array:
    """`activation((Conv2D(x, filter) + bias) * scale + shift + residual)`, for NHWC images."""
    sums = conv2d(widened(x), widened(filter), None, **attrs)
    return finished(sums, x.dtype, finishing, activation)


def _input_gradient_infer(
    filter: TensorSpec, out_backprop: TensorSpec, *, input_size: Shape, **attrs: Any
) -> TensorSpec:
    require_rank("filter", filter, 4)
    expected = convolution(input_size, filter.shape, **attrs).output_shape
    require_shape("out_backprop", out_backprop, expected, to_match="the convolution's output")
    return TensorSpec(input_size, product_dtype(filter, None, None))


@operator(
    "Conv2DBackpropInputD",
    inputs=[Input("filter", (*HALVES, float32, int8)), Input("out_backprop", like="filter")],
    outputs=[Output("y", (*DEVICE_FLOATS, int32), like="filter")],
    attrs=[Attr("input_size", Kind.INTS, check=_SIZE), *WINDOW_ATTRS, FILTER_FORMAT],
    infer=_input_gradient_infer,
    grade=Grade.PEER,
)
def input_gradient(filter: Array, out_backprop: Array, *, input_size: Shape, **attrs: Any) -> Array:
    """Conv2DBackpropInput, with `input_size` given by attribute. int8 gives int32."""
    sizes = convolution(input_size, filter.shape, **attrs)
    weights, grad = _split_filter(filter, sizes), _split_image(out_backprop, sizes)
    depth, pixels = weights.shape[3], _pixels(grad)
    total = np.zeros((*grad.shape[:2], sizes.rows.size, sizes.columns.size, depth), grad.dtype)
    for tap, places, cells in _taps(sizes):
        total[cells] += (pixels @ weights[tap].mT).reshape(*grad.shape[:4], depth)[places]
    return _join_image(total, sizes)


def _four_sizes(name: str, spec: TensorSpec) -> Shape:
    require_shape(name, spec, (4,))
    return (UNKNOWN,) * 4 if spec.value is None else shape_from_value(name, spec)


@operator(
    "Conv2DBackpropInput",
    inputs=[
        index_input("input_size"),
        Input("filter", FLOATS),
        Input("out_backprop", like="filter"),
    ],
    outputs=[Output("y", like="filter")],
    attrs=[*WINDOW_ATTRS, FILTER_FORMAT],
    infer=lambda size, *others, **attrs: _input_gradient_infer(
        *others, input_size=_four_sizes("input_size", size), **attrs
    ),
    grade=Grade.PEER,
)
def _backprop_input(input_size: Array, filter: Array, out_backprop: Array, **attrs: Any) -> Array:
    """The gradient of Conv2D's `x`, of shape `input_size`, from that of its output.

    It is also the transposed convolution of `out_backprop`. The attributes are Conv2D's.
    """
    return input_gradient(filter, out_backprop, input_size=tuple(input_size.tolist()), **attrs)


def _filter_gradient_infer(
    x: TensorSpec, out_backprop: TensorSpec, *, filter_size: Shape, **attrs: Any
) -> TensorSpec:
    require_rank("x", x, 4)
    expected = convolution(x.shape, filter_size, **attrs).output_shape
    require_shape("out_backprop", out_backprop, expected, to_match="the convolution's output")
    return TensorSpec(filter_size, float32)


@operator(
    "Conv2DBackpropFilterD",
    inputs=[Input("x", (*HALVES, float32)), Input("out_backprop", like="x")],
    outputs=[Output("y", (float32,))],
    attrs=[Attr("filter_size", Kind.INTS, check=_SIZE), *WINDOW_ATTRS, FILTER_FORMAT],
    infer=_filter_gradient_infer,
    grade=Grade.PEER,
)
def filter_gradient(x: Array, out_backprop: Array, *, filter_size: Shape, **attrs: Any) -> Array:
    """Conv2DBackpropFilter, with `filter_size` given by attribute and a float32 result."""
    sizes = convolution(x.shape, filter_size, **attrs)
    grad = _pixels(_split_image(out_backprop, sizes))
    by_tap = np.stack([seen.mT @ grad for _, seen in _patches(_split_image(x, sizes), sizes)])
    hwcn = by_tap.swapaxes(1, 2).reshape(reordered(filter_size, sizes.filter_format, "HWCN"))
    return hwcn.transpose(axis_order("HWCN", sizes.filter_format))


def _backprop_filter_infer(
    x: TensorSpec, filter_size: TensorSpec, out_backprop: TensorSpec, **attrs: Any
) -> TensorSpec:
    shape = _four_sizes("filter_size", filter_size)
    y = _filter_gradient_infer(x, out_backprop, filter_size=shape, **attrs)
    return y if x.dtype == bfloat16 else y.with_dtype(x.dtype)


@operator(
    "Conv2DBackpropFilter",
    inputs=[Input("x", FLOATS), index_input("filter_size"), Input("out_backprop", like="x")],
    outputs=[Output("y", tuple(dtype for dtype in FLOATS if dtype != bfloat16), like="x")],
    attrs=[*WINDOW_ATTRS, FILTER_FORMAT],
    infer=_backprop_filter_infer,
    grade=Grade.PEER,
)
def _backprop_filter(x: Array, filter_size: Array, out_backprop: Array, **attrs: Any) -> Array:
    """The gradient of Conv2D's `filter`, of shape `filter_size`, from that of its output.

    The attributes are Conv2D's. bfloat16 gives float32.
    """
    return filter_gradient(x, out_backprop, filter_size=tuple(filter_size.tolist()), **attrs)
