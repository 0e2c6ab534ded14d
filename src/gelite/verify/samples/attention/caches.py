"""Cases of the writes to a cache."""

import numpy as np

from gelite.core.dtypes import INDICES
from gelite.ops.operands import with_dim
from gelite.verify.samples.draw import Arguments, Draw, sampler
from gelite.verify.samples.forms import MOVED


@sampler("Scatter", dtypes=MOVED)
def _scatter(draw: Draw) -> Arguments:
    shape = draw.shape(2, 3, 4, 4)
    axis = draw.integer(1, len(shape) - 1)
    length = draw.choice(min(shape[axis], 1), draw.integer(0, shape[axis]))
    return {
        "var": draw.tensor(shape),
        "indices": draw.integers(shape[:1], 0, shape[axis] - length, draw.choice(*INDICES)),
        "updates": draw.tensor(with_dim(shape, axis, length)),
        "reduce": "update",
        "axis": axis - draw.choice(0, len(shape)),
    }


@sampler("ScatterNdUpdate", dtypes=MOVED)
def _scatter_nd_update(draw: Draw) -> Arguments:
    shape = draw.shape()
    depth = draw.integer(1, len(shape))
    points = draw.choice((), (draw.size(17),), (2, draw.size(5)))
    columns = [draw.rng.integers(-1, dim, points) for dim in shape[:depth]]
    return {
        "var": draw.tensor(shape),
        "indices": draw.array(np.stack(columns, -1), draw.choice(*INDICES)),
        "updates": draw.tensor((*points, *shape[depth:])),
    }
