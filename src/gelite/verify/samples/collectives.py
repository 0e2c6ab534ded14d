"""Cases of the collectives, on one rank."""

import numpy as np

from gelite.core.dtypes import int64
from gelite.verify.samples.draw import Arguments, Draw, sampler
from gelite.verify.samples.forms import MOVED, forms

_GROUP = "hccl_world_group"


@forms("HcomAllReduce", "HcomAllGather", "HcomReduceScatter", "HcomAllToAll")
def _copying(draw: Draw) -> Arguments:
    reduction = draw.choice("sum", "prod", "max", "min")
    return {"x": draw.tensor(draw.shape()), "reduction": reduction, "group": _GROUP, "rank_size": 1}


@sampler("HcomBroadcast", dtypes=MOVED)
def _broadcast(draw: Draw) -> Arguments:
    tensors = [draw.tensor(draw.shape()) for _ in range(draw.integer(1, 3))]
    return {"x": tensors, "root_rank": 0, "group": _GROUP, "rank_size": 1}


@sampler("HcomAllToAllV", dtypes=MOVED)
def _all_to_all_v(draw: Draw) -> Arguments:
    data = draw.tensor(draw.shape())
    count = draw.integer(0, data.size)
    return {
        "send_data": data,
        "send_counts": np.array([count], int64),
        "send_displacements": draw.integers((1,), 0, data.size - count, int64),
        "recv_counts": np.array([count], int64),
        "recv_displacements": draw.integers((1,), 0, 3, int64),
        "group": _GROUP,
    }
