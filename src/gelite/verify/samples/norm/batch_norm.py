"""Cases of batch normalisation."""

from gelite.core.dtypes import float32
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape
from gelite.ops.norm.batch_norm import channel_axes, fused_channel_axes
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler


def _parameter_shape(shape: Shape, channels: Ints) -> Shape:
    return (shape[channels[0]],) if len(channels) == 1 else (1, shape[1], 1, 1, shape[4])


def _inputs(draw: Draw, x: Shape, parameter: Shape, *, statistics: bool) -> Arguments:
    arguments = {
        "x": draw.tensor(x, scale=2),
        "scale": draw.uniform(parameter, -2, 2, float32),
        "offset": draw.uniform(parameter, -1, 1, float32),
        "epsilon": draw.choice(1e-5, 1e-3),
    }
    if statistics:
        arguments["mean"] = draw.uniform(parameter, -1, 1, float32)
        arguments["variance"] = draw.uniform(parameter, 0.5, 2, float32)
    return arguments


def _terms(arguments: Arguments) -> float:
    # A mean is far smaller than the values that it sums, and an offset can cancel a product.
    return max(largest(arguments["x"]), 1.0)


@sampler("BNInfer", terms=_terms)
def _bn_infer(draw: Draw) -> Arguments:
    data_format = draw.choice("NCHW", "NCHW", "NHWC", "NC1HWC0")
    shape = draw.shape(5) if data_format == "NC1HWC0" else draw.shape(2, 3, 4, 4)
    parameter = _parameter_shape(shape, channel_axes(len(shape), data_format))
    return {**_inputs(draw, shape, parameter, statistics=True), "data_format": data_format}


@sampler("FusedBatchNormV2", "BatchNorm", terms=_terms)
def _fused(draw: Draw) -> Arguments:
    shape, data_format = draw.shape(4, 4, 5), draw.choice("NHWC", "NCHW")
    is_training, factor = draw.choice((True, 1.0), (True, 1.0), (True, 0.1), (False, 1.0))
    parameter = _parameter_shape(shape, fused_channel_axes(len(shape), data_format))
    return {
        **_inputs(draw, shape, parameter, statistics=not is_training or factor != 1),
        "data_format": data_format,
        "is_training": is_training,
        "exponential_avg_factor": factor,
    }


@sampler("legacy.FusedBatchNormV2", terms=_terms)
def _legacy(draw: Draw) -> Arguments:
    shape, use_global_stats = draw.shape(2, 3, 4), draw.flag()
    parameter = draw.choice(shape[1:2], (1, shape[1], *[1] * (len(shape) - 2)))
    arguments = _inputs(draw, shape, parameter, statistics=use_global_stats)
    arguments["b"] = arguments.pop("offset")
    return {**arguments, "use_global_stats": use_global_stats, "alpha": draw.choice(1.0, -0.75)}
