"""A scale and an offset in one 64-bit word, as the device's matrix unit takes them."""

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.domains import ANY, Bounds, Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, float32, int64, uint32, uint64
from gelite.core.rules import broadcast_shape
from gelite.core.tensor_spec import TensorSpec

PACKED = (uint64, int64)
SCALE_BITS, OFFSET_SHIFT, MARK = 0xFFFFE000, 37, 1 << 46
LOWEST_OFFSET, HIGHEST_OFFSET = -256, 255

SMALL_SCALES = Bounds(ANY, (0.0005, 0.002))  # which bring sums of bytes back to the size of one
OFFSETS = Bounds(ANY, (-5, 5))


def rounded_offsets(offset: Array) -> Array:
    whole = np.nan_to_num(np.rint(offset.astype(float32)))
    return np.asarray(np.clip(whole, LOWEST_OFFSET, HIGHEST_OFFSET))


def unpack_scales(words: Array) -> tuple[Array, Array]:
    """The scales and the offsets, in float32."""
    bits = words.astype(uint64)
    nine = (bits >> OFFSET_SHIFT & 0x1FF).astype(int64)
    scales = np.asarray(bits & SCALE_BITS).astype(uint32).view(float32)
    return scales, np.asarray((nine ^ 256) - 256, float32)


def scales_or_words(s: Situation) -> Bounds | Array:
    """The domain of an input that may hold packed scales."""
    if s.dtype not in PACKED:
        return SMALL_SCALES
    scales = s.rng.uniform(*SMALL_SCALES.usual, s.shape).astype(float32)
    return pack_scales(scales, None, round_mode=0)


@operator(
    "TransQuantParamV2",
    inputs=[
        Input("scale", (float32,), domain=SMALL_SCALES),
        Input("offset", (float32,), optional=True, domain=OFFSETS),
    ],
    outputs=[Output("y", (uint64,))],
    attrs=[Attr("round_mode", Kind.INT, 0, one_of(0, 1))],
    infer=lambda scale, offset, round_mode: TensorSpec(
        broadcast_shape(scale=scale, offset=offset), uint64
    ),
    widen=False,
    choices=["`round_mode` 1 rounds ties to even and leaves a NaN alone. A NaN offset is 0."],
    grade=Grade.CONFIRMED,
)
def pack_scales(scale: Array, offset: Array | None, *, round_mode: int) -> Array:
    """Scales and offsets, which broadcast, packed for QuantBatchMatmulV3 and its like.

    Bits 13 to 31 are the top of the float32 scale, truncated, or rounded if `round_mode` is 1.
    Bits 37 to 45 are the offset, rounded and held to [-256, 255]. Bit 46 is set.

    >>> hex(ops.TransQuantParamV2([1.0], [-1.0]).item())
    '0x7fe03f800000'
    """
    bits = scale.view(uint32).astype(int64)
    if round_mode:
        bits = np.where(np.isnan(scale), bits, bits + 0xFFF + (bits >> 13 & 1))
    nine = 0 if offset is None else rounded_offsets(offset).astype(int64) & 0x1FF
    return np.asarray(bits & SCALE_BITS | nine << OFFSET_SHIFT | MARK, uint64)
