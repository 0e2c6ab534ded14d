"""Cases of the softmax family."""

import numpy as np

from gelite.core.dtypes import Array, float16, is_float
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape
from gelite.ops.softmax import log_softmax, softmax
from gelite.verify.samples.draw import Arguments, Draw, largest, largest_of, sampler


def _shape_and_axes(draw: Draw) -> tuple[Shape, Ints]:
    shape = draw.shape()
    return shape, tuple(draw.choice([-1], draw.axes(len(shape))))


def _probabilities(draw: Draw, shape: Shape, axes: Ints) -> Array:
    if not is_float(draw.dtype):
        return draw.tensor(shape)
    return draw.array(softmax(draw.rng.standard_normal(shape), axes=axes))


@sampler("Softmax")
def _softmax(draw: Draw) -> Arguments:
    shape, axes = _shape_and_axes(draw)
    return {"x": draw.tensor(shape, scale=3), "axis": axes}


@sampler("SoftmaxV2")
def _softmax_v2(draw: Draw) -> Arguments:
    shape, axes = _shape_and_axes(draw)
    widen = draw.dtype == float16 and draw.flag()
    return {"x": draw.tensor(shape, scale=3), "axes": axes, "half_to_float": widen}


@sampler("LogSoftmax")
def _log_softmax(draw: Draw) -> Arguments:
    shape, axes = _shape_and_axes(draw)
    return {"logits": draw.tensor(shape, scale=3), "axis": axes}


@sampler("LogSoftmaxV2")
def _log_softmax_v2(draw: Draw) -> Arguments:
    shape, axes = _shape_and_axes(draw)
    return {"logits": draw.tensor(shape, scale=3), "axes": axes}


@sampler("SoftmaxGrad", terms=lambda a: largest(a["softmax"]) * largest(a["grad_softmax"]))
def _softmax_grad(draw: Draw) -> Arguments:
    shape, axes = _shape_and_axes(draw)
    grad = draw.tensor(draw.choice(shape, shape, draw.broadcastable(shape)))
    return {"softmax": _probabilities(draw, shape, axes), "grad_softmax": grad, "axes": axes}


@sampler("LogSoftmaxGrad", terms=largest_of("grad"))
def _log_softmax_grad(draw: Draw) -> Arguments:
    shape, axes = _shape_and_axes(draw)
    with np.errstate(divide="ignore"):
        x = log_softmax(draw.rng.standard_normal(shape), axes=axes)
    return {"grad": draw.tensor(shape), "x": draw.array(x), "axis": axes}


@sampler("ConfusionSoftmaxGrad", terms=largest_of("grad"))
def _confusion_softmax_grad(draw: Draw) -> Arguments:
    shape = draw.shape()
    grad = draw.tensor(draw.choice(shape, shape, draw.broadcastable(shape)))
    return {"grad": grad, "x": _probabilities(draw, shape, (-1,))}


def _ext_inputs(draw: Draw, shape: Shape, axes: Ints) -> Arguments:
    return {
        "grad": draw.tensor(shape),
        "x1": _probabilities(draw, shape, axes),
        "x2": draw.tensor(draw.choice((1,), shape, draw.broadcastable(shape))),
        "keep_dims": draw.flag(),
    }


def _ext_terms(arguments: Arguments) -> float:
    return largest(arguments["grad"]) * largest(arguments["x1"]) * largest(arguments["x2"])


@sampler("SoftmaxGradExt", terms=_ext_terms)
def _softmax_grad_ext(draw: Draw) -> Arguments:
    shape, axes = _shape_and_axes(draw)
    return {**_ext_inputs(draw, shape, axes), "axis": axes}


@sampler("later.SoftmaxGradExt", terms=_ext_terms)
def _softmax_grad_ext_later(draw: Draw) -> Arguments:
    shape = draw.shape()
    axis = draw.axis(len(shape))
    return {**_ext_inputs(draw, shape, (axis,)), "axes": axis}
