"""Cases of convolution and its gradients."""

import math

import numpy as np

from gelite.core.dtypes import FLOATS, bfloat16, float32, int32, int64
from gelite.core.tensor_spec import Shape
from gelite.ops.image.convolution import Convolution, convolution
from gelite.ops.image.windows import reordered
from gelite.verify.samples.draw import Arguments, Draw, sampler
from gelite.verify.samples.matmul import draw_bias, draw_finishing, sum_terms


def _case(draw: Draw, *formats: str) -> tuple[Shape, Shape, Convolution, Arguments]:
    """The shapes of an image and a filter, the sizes that follow, and the attributes."""
    data_format = draw.choice(*(formats or ("NCHW", "NHWC")))
    filter_format = draw.choice("NCHW", "NHWC", "HWCN")
    groups, depth, width = draw.choice(
        (1, draw.size(33), draw.size(65)),
        (1, draw.size(33), draw.size(65)),
        (draw.integer(2, 3), draw.size(9), draw.size(17)),
        (draw.size(33), 1, draw.choice(1, 1, 2)),
    )
    taps = draw.choice((1, 1), (3, 3), (draw.integer(1, 4), draw.integer(1, 4)))
    strides, dilations = ([draw.choice(1, 1, 2, 3) for _ in taps] for _ in range(2))
    sizes = [
        (count - 1) * step + draw.integer(1, 9) + (24 if draw.large else 0)
        for count, step in zip(taps, dilations, strict=True)
    ]
    batch = 0 if draw.empty else draw.integer(1, 2)
    image = reordered((batch, groups * depth, *sizes), "NCHW", data_format)
    weights = reordered((groups * width, depth, *taps), "NCHW", filter_format)
    attrs: Arguments = {
        "strides": reordered((1, 1, *strides), "NCHW", data_format),
        "pads": draw.choice((0, 0, 0, 0), tuple(draw.integer(0, 2) for _ in range(4))),
        "dilations": reordered((1, 1, *dilations), "NCHW", data_format),
        "groups": groups,
        "data_format": data_format,
        "filter_format": filter_format,
    }
    return image, weights, convolution(image, weights, **attrs), attrs


def _filter_terms(arguments: Arguments, other: str, kept: str) -> float:
    """For sums over all of the filter's axes but `kept`."""
    weights = arguments["filter"]
    length = weights.size // weights.shape[arguments["filter_format"].index(kept)]
    return sum_terms(length, weights, arguments[other])


@sampler("Conv2D", terms=lambda arguments: _filter_terms(arguments, "x", "N"))
def _conv2d(draw: Draw) -> Arguments:
    image, weights, sizes, attrs = _case(draw)
    bias = draw_bias(draw, sizes.outputs)
    return {"x": draw.tensor(image), "filter": draw.tensor(weights), "bias": bias, **attrs}


@sampler("fused.Conv2D", terms=lambda arguments: _filter_terms(arguments, "x", "N"))
def _fused_conv2d(draw: Draw) -> Arguments:
    image, weights, sizes, attrs = _case(draw, "NHWC")
    finishing = draw_finishing(draw, sizes.output_shape)
    return {"x": draw.tensor(image), "filter": draw.tensor(weights), **finishing, **attrs}


def _input_terms(arguments: Arguments) -> float:
    return _filter_terms(arguments, "out_backprop", "C")


@sampler("Conv2DBackpropInputD", terms=_input_terms)
def _input_gradient(draw: Draw) -> Arguments:
    image, weights, sizes, attrs = _case(draw)
    grad = draw.tensor(sizes.output_shape)
    return {"input_size": image, "filter": draw.tensor(weights), "out_backprop": grad, **attrs}


@sampler("Conv2DBackpropInput", dtypes=FLOATS, terms=_input_terms)
def _backprop_input(draw: Draw) -> Arguments:
    arguments = _input_gradient(draw)
    return {**arguments, "input_size": np.array(arguments["input_size"], draw.choice(int32, int64))}


def _pixel_terms(arguments: Arguments) -> float:
    x, grad = arguments["x"], arguments["out_backprop"]
    pixels = math.prod(reordered(grad.shape, arguments["data_format"], "NHW"))
    widened = x.dtype == bfloat16 or isinstance(arguments["filter_size"], tuple)
    return sum_terms(pixels, x, grad, float32 if widened else x.dtype)


@sampler("Conv2DBackpropFilterD", terms=_pixel_terms)
def _filter_gradient(draw: Draw) -> Arguments:
    image, weights, sizes, attrs = _case(draw)
    grad = draw.tensor(sizes.output_shape)
    return {"x": draw.tensor(image), "filter_size": weights, "out_backprop": grad, **attrs}


@sampler("Conv2DBackpropFilter", terms=_pixel_terms)
def _backprop_filter(draw: Draw) -> Arguments:
    arguments = _filter_gradient(draw)
    size = np.array(arguments["filter_size"], draw.choice(int32, int64))
    return {**arguments, "filter_size": size}
