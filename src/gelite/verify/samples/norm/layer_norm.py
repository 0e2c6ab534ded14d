"""Cases of the layer normalisations and their gradients."""

import numpy as np

from gelite.core.dtypes import Array, DType, float32, float64, int32, int64
from gelite.core.tensor_spec import Shape
from gelite.ops.norm.layer_norm import layer_norm
from gelite.verify.samples.draw import Arguments, Draw, largest, largest_of, sampler


def _parameter_dtype(draw: Draw) -> DType:
    return draw.choice(draw.dtype, draw.dtype, float32)


def _axes(draw: Draw, shape: Shape) -> tuple[int, int]:
    norm_axis = draw.choice(-1, draw.axis(len(shape)))
    return norm_axis, draw.choice(norm_axis, norm_axis, draw.axis(len(shape)))


@sampler("LayerNorm", "LayerNormV3", terms=largest_of("x"))
def _layer_norm(draw: Draw) -> Arguments:
    shape, dtype = draw.shape(), _parameter_dtype(draw)
    norm_axis, params_axis = _axes(draw, shape)
    return {
        "x": draw.tensor(shape),
        "gamma": draw.tensor(shape[params_axis:], dtype),
        "beta": draw.tensor(shape[params_axis:], dtype),
        "begin_norm_axis": norm_axis,
        "begin_params_axis": params_axis,
        "epsilon": draw.choice(1e-5, 1e-3),
    }


@sampler("LayerNormV4", terms=largest_of("x"))
def _layer_norm_v4(draw: Draw) -> Arguments:
    shape = draw.shape()
    group = shape[_axes(draw, shape)[0] :]
    names = draw.choice(("gamma", "beta"), ("gamma", "beta"), ("gamma",), ())
    return {
        "x": draw.tensor(shape),
        "normalized_shape": draw.array(group, draw.choice(int32, int64)),
        **{name: draw.tensor(group) for name in names},
    }


@sampler("RmsNorm")
def _rms_norm(draw: Draw) -> Arguments:
    shape = draw.shape()
    gamma = draw.tensor(shape[_axes(draw, shape)[0] :], _parameter_dtype(draw))
    return {"x": draw.tensor(shape), "gamma": gamma}


def _gradient(draw: Draw, spread_name: str) -> Arguments:
    shape, dtype = draw.shape(), _parameter_dtype(draw)
    norm_axis, params_axis = _axes(draw, shape)
    x, one = draw.tensor(shape), np.ones(())
    with np.errstate(all="ignore"):
        _, mean, variance = layer_norm(
            x.astype(float64), one, one, begin_norm_axis=norm_axis, begin_params_axis=0, epsilon=0
        )
    variance = variance + 0.01  # groups of one or two values can have next to none
    return {
        "dy": draw.tensor(shape),
        "x": x,
        spread_name: draw.array(variance if spread_name == "variance" else variance**-0.5, dtype),
        "mean": draw.array(mean, dtype),
        "gamma": draw.tensor(shape[params_axis:], dtype),
    }


def _gradient_terms(arguments: Arguments) -> float:
    rstd: Array = arguments["rstd"] if "rstd" in arguments else arguments["variance"] ** -0.5
    gamma = largest(arguments["gamma"]) if "gamma" in arguments else 1
    return largest(arguments["dy"]) * max(gamma * largest(rstd), 1)


@sampler("LayerNormGrad", "LayerNormXBackprop", terms=_gradient_terms)
def _layer_norm_grad(draw: Draw) -> Arguments:
    return _gradient(draw, "variance")


@sampler("LayerNormGradV3", terms=_gradient_terms)
def _layer_norm_grad_v3(draw: Draw) -> Arguments:
    return _gradient(draw, "rstd")


@sampler("LayerNormBetaGammaBackprop", terms=_gradient_terms)
def _beta_gamma_backprop(draw: Draw) -> Arguments:
    arguments = _gradient(draw, "variance")
    arguments["shape_gamma"] = arguments.pop("gamma").shape
    return arguments
