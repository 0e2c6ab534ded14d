"""Cases of LinSpace and ShuffleChannel."""

import numpy as np

from gelite.core.dtypes import INDICES
from gelite.verify.samples.draw import Arguments, Draw, sampler


@sampler("LinSpace")
def _lin_space(draw: Draw) -> Arguments:
    (count,) = draw.shape(1, may_be_empty=False)
    shape = draw.choice((), (1,))
    return {
        "start": draw.tensor(shape, scale=10),
        "stop": draw.tensor(shape, scale=10),
        "num": draw.array(np.full(shape, count), draw.choice(*INDICES)),
    }


@sampler("LinSpaceD")
def _lin_space_d(draw: Draw) -> Arguments:
    arguments = _lin_space(draw)
    return {"assist": draw.array(np.arange(arguments["num"].item())), **arguments}


@sampler("ShuffleChannel")
def _shuffle_channel(draw: Draw) -> Arguments:
    batch, channels, *rest = draw.shape(2, 3, 4, 4)
    group = draw.integer(1, 4)
    return {"x": draw.tensor((batch, channels * group, *rest)), "group": group}
