"""Cases of the operators on shapes and sequences that ONNX's models need."""

import numpy as np

from gelite.core.dtypes import int64
from gelite.verify.samples.draw import Arguments, Draw
from gelite.verify.samples.forms import forms


@forms("internal.OnnxReshape")
def _reshape(draw: Draw) -> Arguments:
    return {"x": draw.tensor(draw.shape(2, 3, 4, may_be_empty=False)), "shape": [0, -1]}


@forms("SqueezeV3", "UnsqueezeV3")
def _axes_of_size_one(draw: Draw) -> Arguments:
    shape = draw.shape()
    axis = draw.integer(0, len(shape))
    return {"x": np.expand_dims(draw.tensor(shape), axis), "axes": [axis]}


@forms("internal.OnnxSequenceEdit", "internal.OnnxSequenceAt", "internal.OnnxSequenceJoin")
def _sequence(draw: Draw) -> Arguments:
    count, width = draw.integer(1, 4), 0 if draw.empty else draw.size(9)
    shapes = np.array([(draw.size(5), width) for _ in range(count)], int64)
    return {
        "data": draw.tensor((int(shapes.prod(1).sum()),)),
        "shapes": shapes,
        "position": draw.axis(count),
        "item": draw.choice(None, draw.tensor((2, width))),
        "axis": 0,
    }


@forms("internal.OnnxSequenceSplit")
def _split(draw: Draw) -> Arguments:
    shape = draw.shape()
    axis = draw.axis(len(shape))
    return {"x": draw.tensor(shape), "split": shape[axis] // 3 + 1, "axis": axis}


@forms("internal.ListWrite", "internal.ListRead")
def _tensor_list(draw: Draw) -> Arguments:
    count, width = draw.integer(1, 4), 0 if draw.empty else draw.size(9)
    starts = np.arange(count) * width
    places = np.array([draw.integer(0, count - 1) for _ in range(draw.integer(1, 3))])
    return {
        "data": draw.tensor((count * width,)),
        "table": np.stack([starts, starts + width, np.full(count, width)], 1),
        "places": places,
        "items": draw.tensor((len(places), width)),
        "joined": draw.choice(False, True),
    }
