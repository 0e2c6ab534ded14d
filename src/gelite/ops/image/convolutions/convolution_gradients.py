"""The gradients of convolution, and the transposed convolutions, which are those of its input."""

from typing import Any

import numpy as np

from gelite.core.data.layouts import permutation
from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, FLOATS, HALVES, Array, bfloat16, float32, int8, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, ceil_div, require_rank, require_shape, shape_from_value
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.image.convolutions.convolution import (
    NO_OFFSETS,
    OFFSET_X,
    PRODUCT_INPUTS,
    PRODUCT_OUTPUT,
    Convolution,
    convolution,
    extra_attrs,
    filter_layout,
    join_image,
    padding_rule,
    patches_of,
    pixels_of,
    split_filter,
    split_image,
    window_attrs,
)
from gelite.ops.image.windows import entries, reordered, spatial, spatial_axes, tap_slices
from gelite.ops.matmul.products import product_dtype
from gelite.ops.operands import index_input

_SIZE = entries(4, least=0)
_IMAGE_ATTRS = [*window_attrs("HW"), *extra_attrs("HW")]
_INPUT_SIZE = index_input("input_size", domain=output_dims())


def _listed_sizes(name: str, spec: TensorSpec, data_format: str) -> Shape:
    require_shape(name, spec, (len(data_format),))
    return (UNKNOWN,) * len(data_format) if spec.value is None else shape_from_value(name, spec)


def spread_reference(
    filter: Array, grad: Array, sizes: Convolution, bias: Array | None = None
) -> Array:
    weights, grad = split_filter(filter, sizes), split_image(grad, sizes)
    depth, pixels = weights.shape[-2], pixels_of(grad)
    total = np.zeros((*grad.shape[:2], *(along.size for along in sizes.sweeps), depth), grad.dtype)
    for tap, places, cells in tap_slices(sizes.sweeps):
        terms = (pixels @ weights[tap].mT).reshape(*grad.shape[:-1], depth)
        total[:, :, *cells] += terms[:, :, *places]
    return join_image(total, sizes, bias)


def _input_gradient_infer(
    filter: TensorSpec, out_backprop: TensorSpec, *, input_size: Shape, **attrs: Any
) -> TensorSpec:
    require_rank("filter", filter, len(input_size))
    expected = convolution(input_size, filter.shape, **attrs).output_shape
    require_shape("out_backprop", out_backprop, expected, to_match="the convolution's output")
    return TensorSpec(input_size, product_dtype(filter, None, None))


@operator(
    "Conv2DBackpropInputD",
    inputs=[Input("filter", (*HALVES, float32, int8)), Input("out_backprop", like="filter")],
    outputs=[Output("y", (*DEVICE_FLOATS, int32), like="filter")],
    attrs=[Attr("input_size", Kind.INTS, check=_SIZE), *_IMAGE_ATTRS],
    infer=_input_gradient_infer,
    grade=Grade.PEER,
)
def input_gradient(filter: Array, out_backprop: Array, *, input_size: Shape, **attrs: Any) -> Array:
    """Conv2DBackpropInput, with `input_size` given by attribute. int8 gives int32."""
    return spread_reference(filter, out_backprop, convolution(input_size, filter.shape, **attrs))


def _filter_gradient_infer(
    x: TensorSpec, out_backprop: TensorSpec, *, filter_size: Shape, **attrs: Any
) -> TensorSpec:
    require_rank("x", x, len(filter_size))
    expected = convolution(x.shape, filter_size, **attrs).output_shape
    require_shape("out_backprop", out_backprop, expected, to_match="the convolution's output")
    return TensorSpec(filter_size, float32)


@operator(
    "Conv2DBackpropFilterD",
    inputs=[Input("x", (*HALVES, float32)), Input("out_backprop", like="x")],
    outputs=[Output("y", (float32,))],
    attrs=[Attr("filter_size", Kind.INTS, check=_SIZE), *_IMAGE_ATTRS],
    infer=_filter_gradient_infer,
    grade=Grade.PEER,
)
def filter_gradient(x: Array, out_backprop: Array, *, filter_size: Shape, **attrs: Any) -> Array:
    """Conv2DBackpropFilter, with `filter_size` given by attribute and a float32 result."""
    sizes = convolution(x.shape, filter_size, **attrs)
    grad, by_tap = pixels_of(split_image(out_backprop, sizes)), f"{sizes.axes}CN"
    sums = np.stack([seen.mT @ grad for _, seen in patches_of(split_image(x, sizes), sizes)])
    y = sums.swapaxes(1, 2).reshape(reordered(filter_size, sizes.filter_format, by_tap))
    return y.transpose(permutation(by_tap, sizes.filter_format))


def _backprop_input_infer(input_size: TensorSpec, *others: TensorSpec, **attrs: Any) -> TensorSpec:
    shape = _listed_sizes("input_size", input_size, attrs["data_format"])
    return _input_gradient_infer(*others, input_size=shape, **attrs)


def _backprop_filter_infer(
    x: TensorSpec, filter_size: TensorSpec, out_backprop: TensorSpec, **attrs: Any
) -> TensorSpec:
    shape = _listed_sizes("filter_size", filter_size, attrs["data_format"])
    y = _filter_gradient_infer(x, out_backprop, filter_size=shape, **attrs)
    return y if x.dtype == bfloat16 else y.with_dtype(x.dtype)


def _implied_size(x: Shape, weights: Shape, added: Ints, attrs: dict[str, Any]) -> Shape:
    """The shape of a transposed convolution's result, where `input_size` does not give it."""
    data_format, pads = attrs["data_format"], attrs["pads"]
    axes, rule = spatial_axes(data_format), padding_rule(attrs["padding"], attrs["auto_pad"])
    batch, *places = reordered(x, data_format, f"N{axes}")
    depth, *taps = reordered(
        weights, filter_layout(data_format, attrs["filter_format"]), f"C{axes}"
    )
    steps = (spatial(name, attrs[name], data_format) for name in ("strides", "dilations"))
    sizes = []
    for axis, (stride, dilation) in enumerate(zip(*steps, strict=True)):
        full = (places[axis] - 1) * stride + (taps[axis] - 1) * dilation + 1 + added[axis]
        size = full if rule else full - pads[2 * axis] - pads[2 * axis + 1]
        if UNKNOWN in (places[axis], taps[axis]):
            size = UNKNOWN
        elif size < 1:
            raise ArgumentError(f"pads must leave some of the {full} cells, got {list(pads)}")
        elif rule and rule != "VALID":
            size = places[axis] * stride
        sizes.append(size)
    channels = UNKNOWN if depth == UNKNOWN else depth * attrs["groups"]
    return reordered((batch, channels, *sizes), f"NC{axes}", data_format)


def transposed_convolution(
    input_size: Shape,
    x: Shape,
    weights: Shape,
    *,
    output_padding: Ints,
    offset_x: int,
    **attrs: Any,
) -> Convolution:
    """The checked sizes of the convolution that goes from the result back to `x`."""
    data_format = attrs["data_format"]
    axes = spatial_axes(data_format)
    if any(reordered(output_padding, data_format, "NC")):
        raise ArgumentError(f"output_padding must be 0 at N and C, got {list(output_padding)}")
    added = reordered(output_padding, data_format, axes)
    if not any(input_size):
        input_size = _implied_size(x, weights, added, attrs)
    sizes = convolution(input_size, weights, **attrs)
    sweeps = []
    for along, extra, places in zip(
        sizes.sweeps, added, reordered(x, data_format, axes), strict=True
    ):
        # With dilation, the added cells can be enough for further places, which x lacks.
        spare = UNKNOWN not in (along.places, places) and along.places - places > 0
        fits = spare and along.places - places <= ceil_div(extra, along.stride)
        sweeps.append(along._replace(places=places) if fits else along)
    return sizes._replace(sweeps=tuple(sweeps))


def _transposed_infer(
    input_size: TensorSpec,
    x: TensorSpec,
    filter: TensorSpec,
    bias: TensorSpec | None,
    offset_w: TensorSpec | None,
    **attrs: Any,
) -> TensorSpec:
    shape = _listed_sizes("input_size", input_size, attrs["data_format"])
    require_rank("x", x, len(shape))
    require_rank("filter", filter, len(shape))
    sizes = transposed_convolution(shape, x.shape, filter.shape, **attrs)
    require_shape("x", x, sizes.output_shape, to_match="input_size and the filter")
    if bias is not None:
        require_shape("bias", bias, (sizes.inputs,), to_match="the channels of the result")
    dims = (sizes.batch, *(along.size for along in sizes.sweeps), sizes.inputs)
    shape = reordered(dims, sizes.channels_last, sizes.data_format)
    return TensorSpec(shape, product_dtype(x, bias, offset_w))


_OF_INPUT = """The gradient of {0}'s `x`, of shape `input_size`, from that of its output.

It is also the transposed convolution of `out_backprop`. The attributes are {0}'s."""
_OF_FILTER = """The gradient of {0}'s `filter`, of shape `filter_size`, from that of its output.

The attributes are {0}'s. bfloat16 gives float32."""
_TRANSPOSED = """{0}BackpropInput of `x`, plus a `bias` for each channel of the result.

`input_size` is the shape of the result, `output_padding` included; if it is all zeros, it is
worked out. In `filter_format`, N counts the channels of `x`, and C a group's of the result."""


def _declare_for(axes: str) -> None:
    name, rank = f"Conv{len(axes)}D", len(axes) + 2
    attrs = [*window_attrs(axes), *extra_attrs(axes)]

    def of_input(input_size: Array, filter: Array, out_backprop: Array, **attrs: Any) -> Array:
        return input_gradient(filter, out_backprop, input_size=tuple(input_size.tolist()), **attrs)

    def of_filter(x: Array, filter_size: Array, out_backprop: Array, **attrs: Any) -> Array:
        return filter_gradient(x, out_backprop, filter_size=tuple(filter_size.tolist()), **attrs)

    def transposed(
        input_size: Array, x: Array, filter: Array, bias: Array | None, _: None, **attrs: Any
    ) -> Array:
        sizes = transposed_convolution(tuple(input_size.tolist()), x.shape, filter.shape, **attrs)
        return spread_reference(filter, x, sizes, bias)

    of_input.__doc__ = _OF_INPUT.format(name)
    of_filter.__doc__ = _OF_FILTER.format(name)
    transposed.__doc__ = _TRANSPOSED.format(name)
    operator(
        f"{name}BackpropInput",
        inputs=[_INPUT_SIZE, Input("filter", FLOATS), Input("out_backprop", like="filter")],
        outputs=[Output("y", like="filter")],
        attrs=attrs,
        infer=_backprop_input_infer,
        grade=Grade.PEER,
    )(of_input)
    operator(
        f"{name}BackpropFilter",
        inputs=[
            Input("x", FLOATS),
            index_input("filter_size", domain=output_dims()),
            Input("out_backprop", like="x"),
        ],
        outputs=[Output("y", tuple(dtype for dtype in FLOATS if dtype != bfloat16), like="x")],
        attrs=attrs,
        infer=_backprop_filter_infer,
        grade=Grade.PEER,
    )(of_filter)
    operator(
        f"{name}Transpose",
        inputs=[_INPUT_SIZE, *PRODUCT_INPUTS],
        outputs=[PRODUCT_OUTPUT],
        attrs=[
            *window_attrs(axes),
            Attr("output_padding", Kind.INTS, (0,) * rank, entries(rank, least=0)),
            OFFSET_X,
            *extra_attrs(axes),
        ],
        infer=_transposed_infer,
        choices=[NO_OFFSETS],
        grade=Grade.PEER,
    )(transposed)


_declare_for("HW")
_declare_for("DHW")
