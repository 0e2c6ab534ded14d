"""Philox4x32-10 on a 128-bit counter. Triton's block function is the same as the reference's."""

from typing import Any

import triton
import triton.language as tl

from gelite.backends.gpu.runtime.language import Number, Values
from gelite.ops.random.philox import Origin


def random_kernel(function: Any) -> Any:
    """`triton.jit` for a kernel with the parameters `key`, `low` and `high`, of type `tl.uint64`.

    They change with every call, so Triton must not compile for their values.
    """
    return triton.jit(function, do_not_specialize=["key", "low", "high"])


def key_and_counter(origin: Origin) -> tuple[int, int, int]:
    """The arguments `key`, `low` and `high`."""
    return origin.key, origin.counter % 2**64, origin.counter >> 64


@triton.jit
def blocks(
    key: Number, low: Number, high: Number, offsets: Values
) -> tuple[Values, Values, Values, Values]:
    """The four words of the block at each offset from the origin."""
    lows = low.to(tl.uint64) + offsets.to(tl.uint64)
    highs = high.to(tl.uint64) + (lows < low.to(tl.uint64)).to(tl.uint64)
    c0, c1 = lows.to(tl.uint32), (lows >> 32).to(tl.uint32)
    w0, w1, w2, w3 = tl.philox(key, c0, c1, highs.to(tl.uint32), (highs >> 32).to(tl.uint32))
    return w0, w1, w2, w3


@triton.jit
def own_blocks(
    key: Number, low: Number, high: Number, COUNT: tl.constexpr
) -> tuple[Values, Values, Values, Values]:
    """This program's blocks, where each program takes `COUNT` consecutive ones."""
    w0, w1, w2, w3 = blocks(
        key, low, high, tl.program_id(0).to(tl.int64) * COUNT + tl.arange(0, COUNT)
    )
    return w0, w1, w2, w3


@triton.jit
def in_order(first: Values, second: Values, third: Values, fourth: Values) -> Values:
    """The values of consecutive blocks as one sequence."""
    return tl.interleave(tl.interleave(first, third), tl.interleave(second, fourth))


@triton.jit
def words(key: Number, low: Number, high: Number, BLOCK: tl.constexpr) -> Values:
    """A word for each element of `language.span`."""
    w0, w1, w2, w3 = own_blocks(key, low, high, BLOCK // 4)
    return in_order(w0, w1, w2, w3)
