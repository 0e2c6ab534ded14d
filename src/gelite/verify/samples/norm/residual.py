"""Cases of the normalisations that begin with a sum, and of the gradient of RmsNorm."""

import math

import numpy as np

from gelite.core.dtypes import float16, float32, float64
from gelite.core.tensor_spec import Shape
from gelite.ops.norm.layer_norm import rms_norm
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler


def _shapes(draw: Draw) -> tuple[Shape, Shape]:
    """Of a tensor, and of one of its groups."""
    shape = draw.shape()
    return shape, shape[draw.choice(-1, -1, draw.axis(len(shape))) :]


@sampler("fused.RmsNorm")
def _fused_rms_norm(draw: Draw) -> Arguments:
    shape, group = _shapes(draw)
    return {"x": draw.tensor(shape), "gamma": draw.tensor(group)}


@sampler("AddRmsNorm")
def _add_rms_norm(draw: Draw) -> Arguments:
    shape, group = _shapes(draw)
    return {
        "x1": draw.tensor(shape),
        "x2": draw.tensor(shape),
        "gamma": draw.tensor(group),
        "epsilon": draw.choice(1e-6, 1e-3),
    }


def _layer_norm_terms(arguments: Arguments) -> float:
    """The sum is rounded to float32 before its mean is taken away, and `rstd` scales that."""
    x = sum(arguments[name].astype(float64) for name in ("x1", "x2", "bias") if name in arguments)
    groups = np.reshape(x, (-1, arguments["gamma"].size)) if np.size(x) else np.zeros((1, 1))
    with np.errstate(all="ignore"):
        rstd = max(largest((groups.var(1) + arguments["epsilon"]) ** -0.5), 1)
    return largest(groups) * (rstd**2 if 1 < groups.shape[1] < 16 else 1)


@sampler("AddLayerNorm", terms=_layer_norm_terms)
def _add_layer_norm(draw: Draw) -> Arguments:
    shape, group = _shapes(draw)
    arguments = {
        "x1": draw.tensor(shape),
        "x2": draw.tensor(
            shape, draw.choice(None, None, float32 if draw.dtype == float16 else None)
        ),
        "gamma": draw.tensor(group),
        "beta": draw.tensor(group),
        "epsilon": draw.choice(1e-5, 1e-1),
        "additional_output": draw.flag(),
    }
    return (
        {**arguments, "bias": draw.tensor(draw.choice(shape, group))} if draw.flag() else arguments
    )


def _gradient_terms(arguments: Arguments) -> float:
    rows, dy = arguments["rstd"].size, largest(arguments["dy"])
    return dy * max(largest(arguments["gamma"]) * largest(arguments["rstd"]), math.sqrt(rows))


@sampler("RmsNormGrad", terms=_gradient_terms)
def _rms_norm_grad(draw: Draw) -> Arguments:
    shape, group = _shapes(draw)
    x, gamma = draw.tensor(shape), draw.tensor(group)
    with np.errstate(all="ignore"):
        _, rstd = rms_norm(x.astype(float64), np.ones(group), epsilon=0.01)
    return {"dy": draw.tensor(shape), "x": x, "rstd": draw.array(rstd, float32), "gamma": gamma}
