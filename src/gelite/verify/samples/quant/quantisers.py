"""Cases of Bitcast and the quantisers."""

import math

from gelite.core.data.nibbles import bit_width
from gelite.core.dtypes import (
    Array,
    DType,
    bfloat16,
    float16,
    float32,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint64,
)
from gelite.core.tensor_spec import Shape
from gelite.ops.quant.groups import random_ends
from gelite.verify.samples.draw import Arguments, Draw, sampler

_INT8, _INT4 = 2, 29


@sampler("Bitcast", dtypes=(int4, int32, uint8, int64))
def _bitcast(draw: Draw) -> Arguments:
    """The results are integers, as other bits would often be NaN."""
    to, keep_dim = draw.choice(int4, int4, int8, int16, int32, uint64), draw.flag()
    *outer, last = draw.shape(1, 2, 3)
    ratio = max(bit_width(to) // bit_width(draw.dtype), 1)
    shape = (*outer, last * ratio) if keep_dim or ratio == 1 else (*outer, last, ratio)
    return {"x": draw.tensor(shape), "type": to, "keep_dim": keep_dim}


def _per_channel(
    draw: Draw, label: str, port: str, shape: Shape, axis: int, dtype: DType = float32
) -> Array:
    own = draw.choice((1,), (shape[axis],), (shape[axis],), tuple(draw.choice(1, x) for x in shape))
    return draw.valid(label, port, own, dtype)


def _one_of(draw: Draw, *options: Arguments) -> Arguments:
    return draw.choice(*options)


def _numbers(draw: Draw) -> Arguments:
    scale, offset = draw.choice(0.25, 1.5, 7.3), draw.choice(0.0, -3.0, 2.5)
    return {"scale": scale, "offset": offset, "sqrt_mode": draw.flag()}


@sampler("AscendQuant")
def _quant(draw: Draw) -> Arguments:
    return {
        "x": draw.tensor(draw.shape(), scale=4),
        "round_mode": draw.choice("Round", "Round", "Floor", "Ceil", "Trunc"),
        "dst_type": draw.choice(_INT8, _INT8, _INT4),
    } | _numbers(draw)


@sampler("AscendQuantV2")
def _quant_v2(draw: Draw) -> Arguments:
    shape, axis = draw.shape(2, 3), draw.choice(-1, -1, -2)
    scale, offset = (
        _per_channel(draw, "AscendQuantV2", port, shape, axis, draw.dtype)
        for port in ("scale", "offset")
    )
    usual = {"x": draw.tensor(shape, scale=4), "scale": scale, "offset": offset, "axis": axis}
    return usual | _one_of(
        draw,
        {},
        {"offset": None},
        {"dst_type": _INT4, "round_mode": "floor"},
        {"sqrt_mode": True, "round_mode": draw.choice("ceil", "trunc")},
    )


@sampler("Quantize")
def _quantize(draw: Draw) -> Arguments:
    shape = draw.shape(2, 3, 4)
    axis = draw.axis(len(shape))
    dtype, zero = draw.choice(("qint8", int8), ("quint8", uint8), ("qint32", int32))
    points = _per_channel(draw, "Quantize", "zero_points", shape, axis, zero)
    return {
        "x": draw.tensor(shape, scale=4),
        "scales": _per_channel(draw, "Quantize", "scales", shape, axis),
        "zero_points": None if dtype == "qint8" and draw.flag() else points,
        "dtype": f"torch.{dtype}",
        "axis": axis,
    }


@sampler("AscendAntiQuant")
def _anti_quant(draw: Draw) -> Arguments:
    return {"x": draw.tensor(draw.shape()), "dtype": draw.choice(0, 1)} | _numbers(draw)


@sampler("AscendAntiQuantV2")
def _anti_quant_v2(draw: Draw) -> Arguments:
    shape, (dst_type, dtype) = draw.shape(), draw.choice((1, float32), (27, bfloat16))
    scale, offset = (
        _per_channel(draw, "AscendAntiQuantV2", port, shape, -1, dtype)
        for port in ("scale", "offset")
    )
    usual = {"x": draw.tensor(shape), "scale": scale, "offset": offset, "dst_type": dst_type}
    return usual | _one_of(draw, {}, {"offset": None}, {"sqrt_mode": True})


@sampler("AscendDequant")
def _dequant(draw: Draw) -> Arguments:
    shape, layout = draw.shape(2, 4), draw.choice("ND", "NCHW", "NHWC")
    channels = draw.choice(1, shape[1 if layout == "NCHW" and len(shape) == 4 else -1])
    dtype = draw.choice(float16, uint64)
    return {
        "x": draw.integers(shape, -(10**6), 10**6),
        "deq_scale": draw.valid("AscendDequant", "deq_scale", (channels,), dtype),
        "data_format": layout,
    } | _one_of(draw, {}, {"dtype": 1, "relu_flag": True}, {"sqrt_mode": True})


@sampler("DynamicQuant")
def _dynamic_quant(draw: Draw) -> Arguments:
    shape, groups = draw.shape(2, 3), draw.integer(1, 4)
    smooth = draw.valid("DynamicQuant", "smooth_scales", (groups, shape[-1]))
    ends = random_ends(draw.rng, groups, math.prod(shape[:-1])).astype(int32)
    options = draw.choice(
        {}, {"smooth_scales": smooth[0]}, {"smooth_scales": smooth, "group_index": ends}
    )
    return {"x": draw.tensor(shape), "dst_type": draw.choice(_INT8, _INT8, _INT4)} | options


@sampler("TransQuantParamV2")
def _trans_quant_param(draw: Draw) -> Arguments:
    shape = draw.shape(1)
    return {
        "scale": draw.tensor(draw.choice(shape, shape, (1,))),
        "offset": draw.choice(None, draw.tensor(shape, scale=150), draw.tensor((1,), scale=9)),
        "round_mode": draw.choice(0, 1),
    }
