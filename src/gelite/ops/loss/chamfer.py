"""The distances between two sets of points in the plane."""

import numpy as np

from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32, int32
from gelite.core.rules import common_shape, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.ports import alike, outputs_like, outputs_of

_POINTS_AT_ONCE = 256


def _infer(xyz1: TensorSpec, xyz2: TensorSpec) -> list[TensorSpec]:
    require_shape("xyz1", xyz1, (2, UNKNOWN, UNKNOWN))
    distances = xyz1.with_shape(common_shape(xyz1=xyz1, xyz2=xyz2)[1:])
    return [distances] * 2 + [distances.with_dtype(int32)] * 2


@operator(
    "ChamferDistance",
    inputs=alike("xyz1 xyz2", DEVICE_FLOATS),
    outputs=[*outputs_like("dist1 dist2", "xyz1"), *outputs_of("idx1 idx2", int32)],
    infer=_infer,
    widen=False,
    choices=["Each step rounds to float32. The first of equal points wins, and so does a NaN."],
    grade=Grade.CONFIRMED,
)
def _chamfer_distance(xyz1: Array, xyz2: Array) -> list[Array]:
    """For each point of either set, the squared distance to the nearest of the other, and its
    place.

    A set is [2, B, N]: all the x, and then all the y.
    """
    distances, places = np.zeros((2, *xyz1.shape[1:])), np.zeros((2, *xyz1.shape[1:]), int32)
    for side, sample in np.ndindex(2, xyz1.shape[1] * (xyz1.size > 0)):
        own, other = (x[:, sample].astype(float32) for x in (xyz1, xyz2)[:: 1 - 2 * side])
        for start in range(0, own.shape[1], _POINTS_AT_ONCE):
            some = slice(start, start + _POINTS_AT_ONCE)
            squares = np.square(own[:, some, None] - other[:, None]).sum(0)
            distances[side, sample, some] = squares.min(1)
            places[side, sample, some] = squares.argmin(1)
    return [*distances, *places]
