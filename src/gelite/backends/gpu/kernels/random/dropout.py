"""Drawing dropout masks, applying them, and both at once."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.kernels.random.philox import key_and_counter, random_kernel, words
from gelite.backends.gpu.runtime.language import Number, Pointer, Values, load, span, store
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import launch_flat
from gelite.core.dtypes import Array, uint8
from gelite.ops.random.dropout import keep_prob_and_scale, stateless_origin, words_kept
from gelite.ops.random.philox import Origin
from gelite.ops.random.plain import element_total
from gelite.ops.random.stream import BLOCKS_PER_VALUE, Stream, reserved


@triton.jit
def _kept(drawn: Values, first_dropped: Number) -> Values:
    return drawn.to(tl.uint64) < tl.cast(first_dropped, tl.uint64)


@random_kernel
def _gen_mask_kernel(
    padded: Number,
    BLOCK: tl.constexpr,
    key: tl.uint64,
    low: tl.uint64,
    high: tl.uint64,
    first_dropped: tl.uint64,
    size: Number,
    mask: Pointer,
    PER_BYTE: tl.constexpr,
) -> None:
    _at, live = span(size, BLOCK)
    kept = (_kept(words(key, low, high, BLOCK), first_dropped) & live).to(tl.int32)
    bits = tl.reshape(kept, (BLOCK // PER_BYTE, PER_BYTE)) << tl.arange(0, PER_BYTE)[None, :]
    byte, exists = span(padded // PER_BYTE, BLOCK // PER_BYTE)
    tl.store(mask + byte, tl.sum(bits, 1).to(tl.uint8), exists)


def _gen_mask(origin: Origin, shape: Array, prob: Any, mask: Tensor, per_byte: int) -> None:
    stream, size = key_and_counter(origin), element_total(shape)
    threshold = words_kept(prob.item())
    launch_flat(_gen_mask_kernel, len(mask) * per_byte, *stream, threshold, size, mask, per_byte)


@launches("DropOutGenMask", dtypes=(uint8,), as_given=["prob"])
def _gen_bit_mask(shape: Array, prob: Any, mask: Tensor, *, state: Stream, **seeds: int) -> None:
    with reserved(state, BLOCKS_PER_VALUE * element_total(shape)) as origin:
        _gen_mask(origin, shape, prob, mask, per_byte=8)


@launches("DropOutGenMaskV3", dtypes=(uint8,), as_given=["prob"])
def _gen_byte_mask(shape: Array, prob: Any, mask: Tensor, *, state: Stream, **seeds: int) -> None:
    with reserved(state, BLOCKS_PER_VALUE * element_total(shape)) as origin:
        _gen_mask(origin, shape, prob, mask, per_byte=1)


@launches("StatelessDropOutGenMask", dtypes=(uint8,), as_given=["prob", "seed", "seed1", "offset"])
def _stateless_gen_mask(
    shape: Array, prob: Any, seed: Any, seed1: Any, offset: Any, mask: Tensor
) -> None:
    _gen_mask(stateless_origin(seed, offset), shape, prob, mask, per_byte=8)


@triton.jit
def _do_mask_kernel(
    size: Number,
    BLOCK: tl.constexpr,
    x: Pointer,
    mask: Pointer,
    scale: Number,
    y: Pointer,
    PACKED: tl.constexpr,
) -> None:
    at, live = span(size, BLOCK)
    if PACKED:
        byte, _exists = span(size, BLOCK // 8)
        bits = tl.load(mask + byte, byte * 8 < size, 0).to(tl.int32)[:, None] >> tl.arange(0, 8)
        kept = tl.reshape(bits & 1, (BLOCK,))
    else:
        kept = tl.load(mask + at, live, 0)
    store(y + at, tl.where(kept != 0, load(x + at, live) * scale, 0.0), live)


def _do_mask(x: Tensor, mask: Tensor, keep_prob: float, y: Tensor, *, packed: bool) -> None:
    if keep_prob == 0:
        y.zero_()
    elif keep_prob == 1:
        y.copy_(x)
    else:
        launch_flat(_do_mask_kernel, x.numel(), x, mask.view(torch.uint8), 1 / keep_prob, y, packed)


@launches("DropOutDoMask", as_given=["keep_prob"])
def _do_bit_mask(x: Tensor, mask: Tensor, keep_prob: Any, y: Tensor) -> None:
    _do_mask(x, mask, keep_prob.item(), y, packed=True)


@launches("DropOutDoMaskV3", as_given=["keep_prob"])
def _do_byte_mask(x: Tensor, mask: Tensor, keep_prob: Any, y: Tensor) -> None:
    _do_mask(x, mask, keep_prob.item(), y, packed=False)


@random_kernel
def _dropout_kernel(
    size: Number,
    BLOCK: tl.constexpr,
    key: tl.uint64,
    low: tl.uint64,
    high: tl.uint64,
    first_dropped: tl.uint64,
    x: Pointer,
    scale: Number,
    y: Pointer,
) -> None:
    at, live = span(size, BLOCK)
    kept = _kept(words(key, low, high, BLOCK), first_dropped)
    store(y + at, load(x + at, live) * tl.where(kept, scale, 0.0), live)


@launches("Dropout")
def _dropout(x: Tensor, y: Tensor, *, training: bool, state: Stream, **attrs: Any) -> None:
    if not training:
        y.copy_(x)
        return
    keep_prob, scale = keep_prob_and_scale(attrs["dropout_ratio"], attrs["scale_train"])
    with reserved(state, BLOCKS_PER_VALUE * x.numel()) as origin:
        stream = key_and_counter(origin)
        launch_flat(_dropout_kernel, x.numel(), *stream, words_kept(keep_prob), x, scale, y)
