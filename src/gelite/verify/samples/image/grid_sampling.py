"""Cases of grid sampling."""

import numpy as np

from gelite.verify.samples.draw import Arguments, Draw, largest, largest_of, sampler


def _case(draw: Draw, axes: int, *modes: str) -> Arguments:
    most = 17 if axes == 2 else 5
    batch, channels = 0 if draw.empty else draw.integer(1, 2), draw.size(33)
    points = [draw.size(most) + 2 * most * draw.large for _ in range(axes)]
    return {
        "x": draw.tensor((batch, channels, *(draw.size(most) for _ in range(axes)))),
        "grid": draw.tensor((batch, *points, axes)),
        "interpolation_mode": draw.choice("bilinear", *modes),
        "padding_mode": draw.choice("zeros", "border", "reflection"),
        "align_corners": draw.flag(),
    }


@sampler("GridSampler2D", terms=largest_of("x"))
def _images(draw: Draw) -> Arguments:
    return _case(draw, 2, "bilinear", "nearest", "bicubic")


@sampler("GridSampler3D", terms=largest_of("x"))
def _volumes(draw: Draw) -> Arguments:
    arguments = _case(draw, 3, "nearest")
    last = {"x": np.moveaxis(arguments["x"], 1, -1).copy(), "data_format": "NDHWC"}
    return arguments | draw.choice({}, {}, last)


@sampler("GridSampler2DGrad", terms=lambda given: largest(given["x"]) * largest(given["grad"]))
def _gradient(draw: Draw) -> Arguments:
    arguments = _images(draw)
    shape = (*arguments["x"].shape[:2], *arguments["grid"].shape[1:3])
    return {"grad": draw.tensor(shape), **arguments}
