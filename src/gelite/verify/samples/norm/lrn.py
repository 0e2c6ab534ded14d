"""Cases of local response normalisation."""

import numpy as np

from gelite.core.dtypes import float64
from gelite.ops.norm.lrn import lrn
from gelite.verify.samples.draw import Arguments, Draw, largest_of, sampler


@sampler("LRN")
def _lrn(draw: Draw) -> Arguments:
    return {
        "x": draw.tensor(draw.shape(4)),
        "depth_radius": draw.choice(0, 1, 2, 2, 5, 20),
        "bias": draw.choice(1.0, 2.0),
        "alpha": draw.choice(1.0, 0.125, 1e-4),
        "beta": draw.choice(0.5, 0.75, 1.0, 0.625),
        "data_format": draw.choice("NCHW", "NHWC"),
    }


@sampler("LRNGrad", terms=largest_of("grads"))
def _lrn_grad(draw: Draw) -> Arguments:
    attrs = _lrn(draw)
    x = attrs.pop("x")
    with np.errstate(invalid="ignore"):
        y = lrn(x.astype(float64), norm_region="ACROSS_CHANNELS", **attrs)
    return {"grads": draw.tensor(x.shape), "x": x, "y": draw.array(y), **attrs}
