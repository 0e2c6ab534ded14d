"""Cases of the quantisers that come with a layer, write to a cache, or scale by blocks."""

from collections.abc import Callable
from typing import Any

from gelite.core.dtypes import Array, float8_e4m3fn, float16, float32, int4, int8
from gelite.verify.samples.draw import Draw
from gelite.verify.samples.patterns import Sizes, patterned, product_of

_TIES: dict[str, Any] = {"near_ties": True, "may_be_empty": False}
_ROWS = (
    "x1 x2: n,8H; gamma beta bias scales1 scales2 zero_points1 zero_points2 "
    "smooth_scale1 smooth_scale2: 8H"
)


def _rounding(draw: Draw, s: Sizes) -> str:
    """A row's peak lands on the highest level or just under it, which "floor" would tell apart."""
    return draw.choice("rint", "round", "floor" if s.quant_mode == "static" else "rint")


def _always(port: str, label: str, length: str) -> Callable[[Draw, Sizes], Array]:
    return lambda draw, s: draw.valid(label, port, s.shape(length), float32)


patterned("AddRmsNormQuant AddRmsNormDynamicQuant", _ROWS, **_TIES)
patterned(
    "AddLayerNormQuant", _ROWS, scales1=_always("scales1", "AddLayerNormQuant", "8H"), **_TIES
)
patterned("GeluQuant", "x: n,8H; input_scale input_offset: 8H", round_mode=_rounding, **_TIES)
patterned(
    "DequantSwigluQuant",
    "x: n,8H; activation_scale: n; bias: 8H; quant_scale quant_offset: 4H",
    weight_scale=_always("weight_scale", "DequantSwigluQuant", "8H"),
    round_mode=_rounding,
    **_TIES,
)
patterned(
    "DequantBias", "x: n,m; weight_scale bias: m; activate_scale: n", terms=product_of("bias")
)
patterned(
    "SwigluGroupQuant", "x: n,64H; weight: n", block_size=(0,), clamp_limit=(-1.0, 1.0), **_TIES
)
patterned("DynamicQuantV2", "x: N,8m; smooth_scales: 8m", **_TIES)
patterned("QuantMax", "x: n,m; scale: 1")
patterned(
    "internal.Narrow",
    "x: n,m",
    x=lambda draw, s: draw.tensor((s.n, s.m), scale=draw.choice(2, 200)),
)
patterned(
    "FakeQuantAffineCachemask",
    "x: n,c; scale zero_point: c",
    axis=(1, -1),
    quant_min=(0,),
    quant_max=(15,),
    **_TIES,
)

_CACHE = (
    "var: B,n,8,32; var_scale: B,n,8,1; updates: B,n,2,32; indices: B; "
    "quant_scales quant_zero_points smooth_scales: 32"
)
patterned(
    "QuantUpdateScatter",
    _CACHE,
    dtypes=(int8, float8_e4m3fn),
    reduce=("update",),
    axis=(-2,),
    **_TIES,
)
patterned("DynamicQuantUpdateScatter", _CACHE, reduce=("update",), axis=(-2,), **_TIES)
patterned(
    "DynamicQuantUpdateScatterV2",
    "x: b,1,8H; indices: b; var: b,S,1,8H; var_scale var_offset: b,S",
    **_TIES,
)

patterned("DynamicMxQuant", "x: n,3m", axis=(-1, 0), blocksize=(32, 64))
patterned("DynamicMxQuantWithDualAxis DynamicBlockMxQuant internal.RowBlockQuant", "x: n,3m")
patterned("GroupedDynamicMxQuant", "x: 3n,m; group_index: 3")
patterned(
    "DynamicBlockQuant GroupedDynamicBlockQuant",
    "x: n,3m; group_list: 2",
    row_block_size=(1, 4),
    min_scale=(0.0, 200.0),
)
patterned(
    "QuantBatchMatmulV4",
    "x1: m,512; x2: 512,2N; x1_scale: m,1",
    dtypes=(int4,),
    x2_scale=lambda draw, s: draw.uniform((2, 2 * s.N), 0.01, 0.1, float32),
    x2_offset=lambda draw, s: draw.choice(None, draw.integers((2, 2 * s.N), -2, 2, float16)),
    transpose_x1=(False,),
    transpose_x2=(False,),
)
