"""Cases of the elementwise operators that are compositions, or work on bits."""

from gelite.core.dtypes import int8, int32, int64, uint8, uint64
from gelite.verify.samples.patterns import patterned, product_of

patterned("AdaCast", "x: *,n", pixel=(65535, 255, 0, 1))
patterned("MaskedScale", "x mask: *,n", value=(1.25,))
patterned("Modulate", "x: b,l,d; scale shift: b,d")
patterned(
    "Eltwise",
    "x: *,n",
    count=(1, 2, 3),
    coeff=lambda draw, s: draw.choice((), (0.5, -1.0, 2.0)[: s.count]),
)
patterned("FusedMulAddNL2loss", "x1 x2: *,n; x3: 1", terms=product_of("x1", "x3"))
patterned("Cross", "x1 x2: n,3,m", dim=(1, -2), terms=product_of("x1", "x2"))
patterned("BucketizeV2", "x: *,n; boundaries: k")
patterned("Polar", "abs angle: *,n")
patterned("Gcd", "x1 x2: *,n", dtypes=(int32, int64, uint8))
patterned("PopulationCount", "x: *,n", dtypes=(int32, int8, uint64))
patterned("ReluV2", "x: n,8m")
patterned("ReluGradV2", "gradients: n,8m; mask: n,m")
patterned("SignBitsPack", "x: 16n", size=(1, 2))
patterned("BernoulliMask", "mask: n", output_shape=lambda draw, s: (s.n, draw.integer(1, 8)))
patterned("SwiGluGrad", "x: n,2h; y_grad: n,h")
patterned("GeGluGradV2", "x: n,2h; dy gelu: n,h")
patterned("GeluMul FatreluMul", "x: *,2h; threshold: 1")
patterned("ClippedSwiglu", "x: n,2h; group_index: 2", limit=(7.0, 1.0))
patterned("SwigluGroup", "x: n,2h; weight: n,1; group_index: 2", clamp_limit=(-1.0, 1.0))
