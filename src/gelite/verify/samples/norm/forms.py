"""Cases of the norms that are compositions."""

from typing import Any

from gelite.core.dtypes import float32
from gelite.verify.samples.patterns import patterned, product_of, sum_of

_BY_CHANNEL: dict[str, Any] = {
    "may_be_empty": False,
    "terms": product_of("x", "scale", "gamma", times=2),
}
_BY_PLANE: dict[str, Any] = dict.fromkeys(
    ("gamma", "beta", "mean", "variance"),
    lambda draw, s: draw.uniform((s.n, s.c), 0.1, 2, float32),
)

patterned(
    "BNTrainingUpdateV2 BNTrainingUpdateV3",
    "x: n,c,H,W; sum square_sum scale offset: c",
    epsilon=(1e-5,),
    **_BY_CHANNEL,
)
patterned(
    "INInferV2",
    "x: n,c,H,W",
    **_BY_PLANE,
    **_BY_CHANNEL,
)
patterned("InstanceNorm", "x: n,H,W,c; gamma beta: c", data_format=("NHWC",), **_BY_CHANNEL)
patterned("MVNV2", "x: n,c,H,W", axes=((0, 2, 3), (-1, -2)), **_BY_CHANNEL)
patterned("GroupNormSilu", "x: n,2c,H,W; gamma beta: 2c", num_groups=(1, 2), **_BY_CHANNEL)
patterned(
    "BatchNormGrad",
    "y_backprop x: n,H,W,c; scale reserve_space_1 reserve_space_2: c",
    data_format=("NHWC",),
    may_be_empty=False,
    terms=sum_of("x", "y_backprop"),
)
patterned(
    "SyncBatchNormGatherStats", "total_sum total_square_sum: D,c; sample_count: D; mean variance: c"
)
patterned(
    "InstanceNormGrad",
    "dy x: n,H,W,c; variance mean: n,1,1,c; gamma: c",
    may_be_empty=False,
    terms=sum_of("x", "dy"),
)
patterned(
    "INTrainingUpdateGrad",
    "dy x: n,2,c,H,W,16; variance mean: n,1,c,1,1,16",
    terms=sum_of("x", "dy"),
)
patterned("L2NormalizeGrad", "x y dy: n,C", dim=((1,), (-1, 0)), terms=product_of("y", "y", "dy"))

_ROWS = "x x1 x2 gx dy: b,s,8H; gamma beta weight bias: 8H; scale shift: b,8H; mean rstd: b,s,1"
patterned("GemmaRmsNorm AddRmsNormCast", _ROWS)
patterned("InplaceAddRmsNorm", _ROWS, dtypes=(float32,))
patterned("DeepNorm AdaLayerNorm", _ROWS, terms=product_of("x"))
patterned("DeepNormGrad", _ROWS, terms=sum_of("x", "dy"))
