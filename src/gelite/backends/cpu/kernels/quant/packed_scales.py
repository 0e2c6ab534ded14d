"""Packing scales with their offsets, and taking them apart again."""

from collections.abc import Generator

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, fixed, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions, expanded, plans, temporary
from gelite.backends.cpu.simd import (
    Pointer,
    Vector,
    cast,
    inline,
    larger,
    reinterpret,
    rint,
    select,
    smaller,
    spans,
)
from gelite.core.dtypes import float32, uint64
from gelite.ops.quant.packed_scales import (
    HIGHEST_OFFSET,
    LOWEST_OFFSET,
    MARK,
    OFFSET_SHIFT,
    SCALE_BITS,
    unpack_scales,
)


@inline
def clamped(x: Vector, low: float, high: float) -> Vector:
    """Whole floats as int32 from `low` to `high`, with 0 for NaN."""
    return cast(smaller(larger(select(x == x, x, 0), low), high), np.int32)


@inline
def whole_offsets(offsets: Vector) -> Vector:
    return clamped(rint(offsets), LOWEST_OFFSET, HIGHEST_OFFSET)


@kernel
def _pack(
    start: int, stop: int, scale: Pointer, offset: Pointer, y: Pointer, shifted: int, rounds: int
) -> None:
    for at in spans(start, stop):
        x = scale[at]
        bits = reinterpret(x, np.uint32)
        if rounds:
            bits = select(x == x, bits + 0xFFF + (bits >> 13 & 1), bits)
        words = cast(bits & SCALE_BITS, y) | MARK
        y[at] = (
            words | cast(whole_offsets(offset[at]) & 0x1FF, y) << OFFSET_SHIFT if shifted else words
        )


@plans("TransQuantParamV2")
def _pack_scales(scale: Operand, offset: Operand | None, y: Operand, *, round_mode: int) -> Actions:
    scale = yield from expanded(scale, y.shape)
    offsets = (yield from expanded(offset, y.shape)) if offset else scale
    yield _pack.over(y.size)(scale, offsets, y, int(offset is not None), round_mode)


@kernel
def _unpack(start: int, stop: int, words: Pointer, scale: Pointer, offset: Pointer) -> None:
    for at in spans(start, stop):
        scale[at] = reinterpret(cast(words[at] & SCALE_BITS, np.uint32), scale)
        offset[at] = cast(words[at] >> OFFSET_SHIFT, np.int32) << 23 >> 23


def unpacked(words: Operand) -> Generator[Action, None, tuple[Operand, Operand]]:
    """The scales and the offsets, in float32."""
    if words.value is not None:
        known = unpack_scales(np.asarray(words.value, order="C"))
        return fixed(known[0]), fixed(known[1])
    scale, offset = temporary(words.shape, float32), temporary(words.shape, float32)
    yield _unpack.over(words.size)(words.view(dtype=uint64), scale, offset)
    return scale, offset
