"""Kernels of the dropout family."""

from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.random.philox import blocks_from, start_of, word_values
from gelite.backends.cpu.kernels.random.stream_plans import draws
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, host, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    active,
    cast,
    inline,
    lane_numbers,
    mask_to_bits,
    offset_of,
    select,
    span,
    spans,
)
from gelite.core.call import Call, flatten
from gelite.core.dtypes import Array, int64, uint8, uint64
from gelite.ops.random.dropout import keep_prob_and_scale, stateless_origin, words_kept
from gelite.ops.random.plain import element_total
from gelite.ops.random.stream import BLOCKS_PER_VALUE

_LANE_BITS = np.dtype(f"u{LANES // 8}")  # the bits of one vector's elements
_STEP = 4 * LANES


def _store_words_kept(prob: Array, limit: Array) -> None:
    limit[0] = words_kept(float(prob.item()))


@inline
def _as_bits(y: Pointer, at: Span, kept: Vector, x: None, scale: float) -> None:
    y[offset_of(at) // LANES] = mask_to_bits(kept)


@inline
def _as_bytes(y: Pointer, at: Span, kept: Vector, x: None, scale: float) -> None:
    y[at] = kept


@inline
def _as_products(y: Pointer, at: Span, kept: Vector, x: Pointer, scale: float) -> None:
    y[at] = x[at] * select(kept, cast(scale, x), 0.0)


@kernel
def _draw_kept(
    start: int,
    stop: int,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    limit: Pointer,
    count: int,
    store: Any,
    x: Pointer,
    scale: float,
) -> None:
    """Items beyond the `count` elements are padding."""
    origin, last_kept, any_kept = start_of(key, counter), limit[0] - 1, limit[0] > 0
    for first in range(start, stop, _STEP):
        words, i = word_values(blocks_from(origin, first // 4, 1)), first
        if any_kept and first + _STEP <= count:
            for word in words:
                store(y, span(i), word <= last_kept, x, scale)
                i += LANES
        else:
            for word in words:
                kept = (word <= last_kept) & active(span(i, count - i)) & any_kept
                store(y, span(i, stop - i), kept, x, scale)
                i += LANES


def _mask_steps(
    shape: Operand, prob: Operand, key: Operand, counter: Operand, y: Operand, *, bits: bool
) -> Actions:
    assert shape.value is not None
    limit = temporary((1,), int64)
    yield host(_store_words_kept, prob, limit)
    items, y, store = (
        (8 * y.size, y.view(dtype=_LANE_BITS), _as_bits) if bits else (y.size, y, _as_bytes)
    )
    yield _draw_kept.over(items, multiple=_STEP)(
        y, key, counter, limit, element_total(shape.value), store, None, 0.0
    )


def _mask_reservation(call: Call) -> int:
    return BLOCKS_PER_VALUE * element_total(flatten(call.inputs)[0].value)


@draws("DropOutGenMask", _mask_reservation)
def _gen_mask(*operands: Operand, **_: int) -> Actions:
    return _mask_steps(*operands, bits=True)


@draws("DropOutGenMaskV3", _mask_reservation)
def _gen_byte_mask(*operands: Operand, **_: int) -> Actions:
    return _mask_steps(*operands, bits=False)


def _store_origin(seed: Array, offset: Array | None, key: Array, counter: Array) -> None:
    key[:], counter[:] = stateless_origin(seed, offset).as_arrays()


@plans("StatelessDropOutGenMask")
def _stateless_gen_mask(
    shape: Operand, prob: Operand, seed: Operand, seed1: Operand, offset: Operand | None, y: Operand
) -> Actions:
    key, counter = temporary((1,), uint64), temporary((2,), uint64)
    yield host(_store_origin, seed, offset, key, counter)
    yield from _mask_steps(shape, prob, key, counter, y, bits=True)


@draws("Dropout")
def _dropout(
    x: Operand,
    key: Operand,
    counter: Operand,
    y: Operand,
    *,
    dropout_ratio: float,
    scale_train: bool,
    training: bool,
    **_: Any,
) -> Actions:
    if not training:
        raise NoKernel  # the reference returns x itself
    keep_prob, scale = keep_prob_and_scale(dropout_ratio, scale_train)
    limit = np.array([words_kept(keep_prob)], int64)
    yield _draw_kept.over(y.size, multiple=_STEP)(
        y, key, counter, limit, y.size, _as_products, x, scale
    )


@kernel
def _apply_mask(
    start: int, stop: int, x: Pointer, mask: Pointer, keep_prob: Pointer, y: Pointer, bits: bool
) -> None:
    prob = np.float32(keep_prob[0])
    scale, forced, allowed = np.float32(1) / prob, -np.int32(prob == 1), np.int32(prob > 0)
    tested = cast(allowed, np.int32) << lane_numbers() if bits else cast(255 * allowed, np.int32)
    for at in spans(start, stop):
        flags = cast(mask[offset_of(at) // LANES], tested) if bits else cast(mask[at], tested)
        y[at] = select((flags | forced) & tested != 0, x[at] * scale, 0.0)


@plans("DropOutDoMask")
def _do_mask(x: Operand, mask: Operand, keep_prob: Operand, y: Operand) -> Actions:
    yield _apply_mask.over(y.size, multiple=LANES)(
        x, mask.view(dtype=_LANE_BITS), keep_prob, y, True
    )


@plans("DropOutDoMaskV3")
def _do_byte_mask(x: Operand, mask: Operand, keep_prob: Operand, y: Operand) -> Actions:
    yield _apply_mask.over(y.size)(x, mask.view(dtype=uint8), keep_prob, y, False)
