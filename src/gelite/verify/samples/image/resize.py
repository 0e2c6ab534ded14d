"""Cases of the resize operators."""

from gelite.core.dtypes import float16, float32, int32, uint8
from gelite.verify.samples.draw import Arguments, Draw, largest
from gelite.verify.samples.forms import forms


@forms(
    "ResizeBilinearV2",
    "ResizeBilinearV2D",
    "ResizeNearestNeighborV2",
    "ResizeNearestNeighborV2D",
    dtypes=(float32, float16, uint8),
)
def _resize(draw: Draw) -> Arguments:
    data_format = draw.choice("NCHW", "NHWC")
    side = 100 if draw.large else 17
    dims = {
        "N": 0 if draw.empty else 2,
        "C": draw.choice(3, 3, 17),
        "H": draw.size(side),
        "W": draw.size(side),
    }
    return {
        "x": draw.tensor([dims[axis] for axis in data_format]),
        "size": [draw.size(side), draw.size(side)],
        "data_format": data_format,
        **draw.choice({}, {"align_corners": True}, {"half_pixel_centers": True}),
    }


@forms(
    "ResizeNearestNeighborV2Grad",
    dtypes=(float32, float16, int32),
    terms=lambda given: 4 * largest(given["grads"]),
)
def _resize_gradient(draw: Draw) -> Arguments:
    arguments = _resize(draw)
    return {**arguments, "grads": arguments["x"]}
