"""Cases of the pooling family."""

import numpy as np

from gelite.core.call import resolve
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import FLOATS, float16, float32, float64, int4, int8, int32
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.image.pools.argmax_pooling import max_pool_with_argmax
from gelite.ops.image.windows import reordered
from gelite.verify.samples.draw import Arguments, Draw, largest_of, sampler


def _pair(draw: Draw, low: int, high: int) -> Ints:
    return draw.integer(low, high), draw.integer(low, high)


def _image(draw: Draw, extents: Ints, data_format: str, *, may_be_empty: bool = True) -> Shape:
    batch = 0 if draw.empty and may_be_empty else draw.integer(1, 2)
    height, width = (extent - 1 + draw.size(17) + 40 * draw.large for extent in extents)
    return reordered((batch, draw.size(33) + 16 * draw.large, height, width), "NCHW", data_format)


def _windows(draw: Draw, *, may_be_empty: bool = True) -> Arguments:
    data_format, taps = draw.choice("NCHW", "NHWC"), _pair(draw, 1, 4)
    return {
        "x": draw.tensor(_image(draw, taps, data_format, may_be_empty=may_be_empty)),
        "ksize": reordered((1, 1, *taps), "NCHW", data_format),
        "strides": reordered((1, 1, *_pair(draw, 1, 3)), "NCHW", data_format),
        "data_format": data_format,
    }


def _padded_windows(draw: Draw, *, may_be_empty: bool = True) -> Arguments:
    arguments = _windows(draw, may_be_empty=may_be_empty)
    height, width = reordered(arguments["ksize"], arguments["data_format"], "HW")
    return {
        **arguments,
        "padding_mode": draw.choice("CALCULATED", "CALCULATED", "SAME", "VALID"),
        "pads": (*_pair(draw, 0, height - 1), *_pair(draw, 0, width - 1)),
        "ceil_mode": draw.flag(),
    }


@sampler("MaxPool")
@sampler("AvgPool", terms=largest_of("x"))
def _pool_v1(draw: Draw) -> Arguments:
    return {**_windows(draw), "padding": draw.choice("SAME", "VALID")}


@sampler("MaxPoolV3")
def _max_pool(draw: Draw) -> Arguments:
    return {**_padded_windows(draw), "global_pooling": draw.integer(0, 5) == 0}


@sampler("AvgPoolV2", terms=largest_of("x"))
def _avg_pool(draw: Draw) -> Arguments:
    return {**_max_pool(draw), "exclusive": draw.flag(), "divisor_override": draw.choice(0, 0, 3)}


@sampler("AvgPoolV2Grad", dtypes=FLOATS, terms=largest_of("input_grad"))
def _avg_pool_gradient(draw: Draw) -> Arguments:
    attrs = _avg_pool(draw)
    x = attrs.pop("x")
    pooled = resolve(lookup("AvgPoolV2"), (TensorSpec.of(x),), attrs).outputs[0]
    shape = np.array(x.shape, int32)
    return {"orig_input_shape": shape, "input_grad": draw.tensor(pooled.shape), **attrs}


@sampler("AdaptiveAvgPool2d", terms=largest_of("x"))
def _adaptive(draw: Draw) -> Arguments:
    shape = _image(draw, (1, 1), "NCHW")[draw.choice(0, 0, 1) :]
    return {"x": draw.tensor(shape), "output_size": (draw.size(9), draw.size(33))}


@sampler("AdaptiveAvgPool2dGrad", terms=largest_of("input_grad"))
def _adaptive_gradient(draw: Draw) -> Arguments:
    x, size = _adaptive(draw).values()
    return {"input_grad": draw.tensor((*x.shape[:-2], *size)), "orig_input_shape": x.shape}


@sampler("MaxPool3DWithArgmaxV2")
def _max_pool_3d(draw: Draw) -> Arguments:
    taps, dilation, strides = ([draw.integer(1, most) for _ in "DHW"] for most in (3, 2, 3))
    sizes = [
        a * b + draw.size(9) - 1 + 12 * draw.large for a, b in zip(taps, dilation, strict=True)
    ]
    return {
        "x": draw.tensor((0 if draw.empty else 2, 3, *sizes)[draw.choice(0, 0, 1) :]),
        "ksize": taps,
        "strides": strides,
        "pads": [draw.integer(0, count // 2) for count in taps],
        "dilation": dilation,
        "ceil_mode": draw.flag(),
        "dtype": draw.choice(3, 3, 9),
    }


@sampler("MaxPoolWithArgmaxV1")
def _max_pool_with_argmax(draw: Draw) -> Arguments:
    taps, dilation = _pair(draw, 1, 4), _pair(draw, 1, 2)
    extents = tuple(count * step for count, step in zip(taps, dilation, strict=True))
    return {
        "x": draw.tensor(_image(draw, extents, "NCHW")[draw.choice(0, 0, 1) :]),
        "ksize": (1, *taps, 1),
        "strides": (1, *_pair(draw, 1, 3), 1),
        "pads": (1, *(draw.integer(0, count // 2) for count in taps), 1),
        "dilation": (1, *dilation, 1),
        "ceil_mode": draw.flag(),
    }


@sampler("MaxPoolGradWithArgmaxV1", terms=largest_of("grad"))
def _max_pool_grad_with_argmax(draw: Draw) -> Arguments:
    attrs = _max_pool_with_argmax(draw)
    x = attrs.pop("x")
    _, argmax = max_pool_with_argmax(x.astype(float64), dtype=3, **attrs)
    grad = draw.tensor(argmax.shape)
    return {"x": x, "grad": grad, "argmax": argmax.astype(int32, order="C"), **attrs}


@sampler("AvgPoolUpdate")
def _avg_pool_update(draw: Draw) -> Arguments:
    attrs = _padded_windows(draw, may_be_empty=False)
    sums = attrs.pop("x")
    image = [dim * stride for dim, stride in zip(sums.shape, attrs["strides"], strict=True)]
    attrs["ceil_mode"] |= attrs["padding_mode"] == "VALID"
    return {
        "x1": sums,
        "x2": draw.tensor(image, draw.choice(float32, float16, int8, int4)),
        **attrs,
    }
