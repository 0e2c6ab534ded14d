"""Cases of convolution and its gradients."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    DType,
    DTypes,
    bfloat16,
    float32,
    int8,
    int32,
    int64,
)
from gelite.core.tensor_spec import Shape
from gelite.ops.image.convolutions.convolution import Convolution, convolution
from gelite.ops.image.windows import reordered
from gelite.ops.operands import with_dim
from gelite.ops.quant.fused import BYTES, Levels
from gelite.verify.samples.draw import Arguments, Draw, Terms, sampler
from gelite.verify.samples.matmul import draw_bias, draw_finishing, sum_terms

_AxesDrawer: TypeAlias = Callable[..., Arguments]
_WINOGRAD_ERROR = {2: 2, 4: 10}  # by the side of a tile, as a multiple of a plain sum's


def _case(
    draw: Draw, axes: str = "HW", *formats: str
) -> tuple[Shape, Shape, Convolution, Arguments]:
    """The shapes of an image and a filter, the sizes that follow, and the attributes."""
    first, last, flat = f"NC{axes}", f"N{axes}C", axes == "HW"
    data_format = draw.choice(*(formats or (first, last)))
    filter_format = draw.choice(first, last, f"{axes}CN")
    groups, depth, width = draw.choice(
        (1, draw.size(33), draw.size(65)),
        (1, draw.size(33), draw.size(65)),
        (draw.integer(2, 3), draw.size(9), draw.size(17)),
        (draw.size(33), 1, draw.choice(1, 1, 2)),
    )
    uneven = tuple(draw.integer(1, 4 if flat else 3) for _ in axes)
    taps = draw.choice((1,) * len(axes), (3,) * len(axes), uneven)
    strides, dilations = ([draw.choice(1, 1, 2, 3) for _ in taps] for _ in range(2))
    sizes = [
        (count - 1) * step + draw.integer(1, 9 if flat else 4) + (24 if flat else 6) * draw.large
        for count, step in zip(taps, dilations, strict=True)
    ]
    batch = 0 if draw.empty else draw.integer(1, 2)
    image = reordered((batch, groups * depth, *sizes), first, data_format)
    weights = reordered((groups * width, depth, *taps), first, filter_format)
    attrs: Arguments = {
        "strides": reordered((1, 1, *strides), first, data_format),
        "pads": draw.choice((0, 0) * len(axes), tuple(draw.integer(0, 2) for _ in axes * 2)),
        "dilations": reordered((1, 1, *dilations), first, data_format),
        "groups": groups,
        "data_format": data_format,
        "filter_format": filter_format,
    }
    if draw.integer(0, 3) == 0:
        attrs |= draw.choice({"padding": "SAME"}, {"padding": "VALID"}, {"auto_pad": "SAME_LOWER"})
    return image, weights, convolution(image, weights, **attrs), attrs


def _images_and_volumes(
    suffix: str, terms: Terms, dtypes: DTypes = ()
) -> Callable[[_AxesDrawer], _AxesDrawer]:
    def register(function: _AxesDrawer) -> _AxesDrawer:
        for axes in ("HW", "DHW"):
            label = f"Conv{len(axes)}D{suffix}"
            sampler(label, dtypes=dtypes, terms=terms)(partial(function, axes=axes))
        return function

    return register


def _filter_terms(arguments: Arguments, other: str, kept: str) -> float:
    """For sums over all of the filter's axes but `kept`."""
    weights = arguments["filter"]
    length = weights.size // weights.shape[arguments["filter_format"].index(kept)]
    return sum_terms(length, weights, arguments[other])


@_images_and_volumes("", lambda arguments: _filter_terms(arguments, "x", "N"))
def _forward(draw: Draw, axes: str) -> Arguments:
    image, weights, sizes, attrs = _case(draw, axes)
    bias = draw_bias(draw, sizes.outputs)
    return {"x": draw.tensor(image), "filter": draw.tensor(weights), "bias": bias, **attrs}


@sampler("fused.Conv2D", terms=lambda arguments: _filter_terms(arguments, "x", "N"))
def _fused_conv2d(draw: Draw) -> Arguments:
    image, weights, sizes, attrs = _case(draw, "HW", "NHWC")
    finishing = draw_finishing(draw, sizes.output_shape)
    return {"x": draw.tensor(image), "filter": draw.tensor(weights), **finishing, **attrs}


def _winograd_terms(arguments: Arguments) -> float:
    return _WINOGRAD_ERROR[arguments["side"]] * _filter_terms(arguments, "x", "N")


@sampler("fused.Winograd", terms=_winograd_terms)
def _winograd(draw: Draw) -> Arguments:
    layout, inputs, outputs = draw.choice("NCHW", "NHWC", "HWCN"), draw.size(257), draw.size(129)
    height, width = (draw.integer(3, 9) + 24 * draw.large for _ in range(2))
    image = (0 if draw.empty else draw.integer(1, 2), height, width, inputs)
    weights = reordered((outputs, inputs, 3, 3), "NCHW", layout)
    attrs: Arguments = {"strides": (1,) * 4, "dilations": (1,) * 4, "groups": 1}
    attrs |= {"pads": [draw.integer(0, 3) for _ in range(4)]}
    attrs |= {"data_format": "NHWC", "filter_format": layout}
    finishing = draw_finishing(draw, convolution(image, weights, **attrs).output_shape)
    attrs["side"] = draw.choice(2, 4)
    return {"x": draw.tensor(image), "filter": draw.tensor(weights), **finishing, **attrs}


@sampler("fused.IntegerConv2D", terms=lambda arguments: 1)
def _integer_conv2d(draw: Draw) -> Arguments:
    image, weights, sizes, attrs = _case(draw, "HW", "NHWC")
    channels, shape = (sizes.outputs,), sizes.output_shape
    dtype, residual = draw.choice(float32, *BYTES), draw.choice(None, float32, *BYTES)

    def levels(of: DType) -> Levels:
        limits, scale = np.iinfo(of), 2.0 ** draw.integer(-6, -4) * draw.choice(1, 1.3)
        return Levels(
            1 / scale, draw.integer(limits.min, limits.max), limits.min, limits.max, scale
        )

    rounds = dtype != float32 or draw.flag()
    size = 1e-4 / math.sqrt(math.prod(weights) // max(sizes.outputs, 1))
    return {
        "x": draw.integers(image, np.iinfo(draw.dtype).min, np.iinfo(draw.dtype).max),
        "filter": draw.integers(weights, -128, 127, int8),
        "bias": draw.choice(None, draw.tensor(channels, int32)),
        "scale": draw.uniform(draw.choice(channels, (1,)), size, 2 * size, float32),
        "shift": draw.choice(None, draw.uniform(channels, -1, 1, float32)),
        "residual": None if residual is None else draw.integers(shape, 0, 100, residual),
        "fill": draw.integer(-128, 127),
        "sum_levels": draw.choice((), levels(int8)),
        "residual_levels": levels(int8) if residual in BYTES else (),
        "y_levels": levels(dtype if dtype in BYTES else int8) if rounds else (),
        "activation": draw.choice(None, "Relu", "Relu6", *["GeluV2"] * (not rounds)),
        "dtype": dtype,
        **attrs,
    }


def _input_terms(arguments: Arguments) -> float:
    return _filter_terms(arguments, "out_backprop", "C")


def _input_gradient(draw: Draw, axes: str = "HW") -> Arguments:
    image, weights, sizes, attrs = _case(draw, axes)
    grad = draw.tensor(sizes.output_shape)
    finite = draw.tensor(weights)
    finite[~np.isfinite(finite)] = 0  # see the operator's page
    return {"input_size": image, "filter": finite, "out_backprop": grad, **attrs}


@_images_and_volumes("BackpropInput", _input_terms, FLOATS)
def _backprop_input(draw: Draw, axes: str) -> Arguments:
    arguments = _input_gradient(draw, axes)
    return {**arguments, "input_size": np.array(arguments["input_size"], draw.choice(int32, int64))}


@_images_and_volumes(
    "Transpose", lambda given: _filter_terms(given, "x", "C"), (*DEVICE_FLOATS, int8)
)
def _transposed(draw: Draw, axes: str) -> Arguments:
    arguments = _backprop_input(draw, axes)
    channels = arguments["input_size"][arguments["data_format"].index("C")]
    return {"x": arguments.pop("out_backprop"), "bias": draw_bias(draw, channels), **arguments}


def _pixel_terms(arguments: Arguments) -> float:
    x, grad = arguments["x"], arguments["out_backprop"]
    pixels = math.prod(with_dim(grad.shape, arguments["data_format"].index("C")))
    widened = x.dtype == bfloat16 or isinstance(arguments["filter_size"], tuple)
    return sum_terms(pixels, x, grad, float32 if widened else x.dtype)


def _filter_gradient(draw: Draw, axes: str = "HW") -> Arguments:
    image, weights, sizes, attrs = _case(draw, axes)
    grad = draw.tensor(sizes.output_shape)
    return {"x": draw.tensor(image), "filter_size": weights, "out_backprop": grad, **attrs}


@_images_and_volumes("BackpropFilter", _pixel_terms)
def _backprop_filter(draw: Draw, axes: str) -> Arguments:
    arguments = _filter_gradient(draw, axes)
    size = np.array(arguments["filter_size"], draw.choice(int32, int64))
    return {**arguments, "filter_size": size}


sampler("Conv2DBackpropInputD", terms=_input_terms)(_input_gradient)
sampler("Conv2DBackpropFilterD", terms=_pixel_terms)(_filter_gradient)
