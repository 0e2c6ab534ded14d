"""Cases of Scale."""

from gelite.core.tensor_spec import Shape
from gelite.ops.norm.scale import scaled_axes
from gelite.verify.samples.draw import Arguments, Draw, sampler


def _layout(draw: Draw) -> tuple[Shape, int, int, Shape]:
    """The shape of x, an axis, a count of axes, and the shape of the factors."""
    shape = draw.shape()
    axis = draw.axis(len(shape))
    count = draw.choice(1, draw.integer(-1, len(shape) - axis % len(shape)))
    return shape, axis, count, shape[slice(*scaled_axes(len(shape), axis, count))]


@sampler("Scale")
def _scale(draw: Draw) -> Arguments:
    shape, axis, count, factors = _layout(draw)
    names = draw.choice(["w"], ["w", "b"], ["w", "b"], ["b"])
    return {
        "x": draw.tensor(shape),
        **{name: draw.tensor(factors) for name in names},
        "bias_term": "b" in names,
        "axis": axis,
        "num_axis": count,
        "alpha": draw.choice(1.0, 0.3),
    }


@sampler("later.Scale")
def _scale_later(draw: Draw) -> Arguments:
    shape, axis, count, factors = _layout(draw)
    return {
        "x": draw.tensor(shape),
        **{name: draw.tensor(factors) for name in draw.choice(["scale"], ["scale", "bias"])},
        "axis": axis,
        "num_axes": count,
        "scale_from_blob": draw.flag(),
    }
