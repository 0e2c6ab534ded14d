"""The ten rounds of Philox4x32, unrolled.

x86 multiplies only every other 32-bit lane to 64 bits. The high halves of the even and the odd
products come together in one shuffle, if the middle two lanes of every four may change places. A
low half waits a round before it meets a high one, by when that order has changed back.
"""

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd.emit.values import I32, I64, IR, Emitter, Typed, constant, primitive
from gelite.backends.cpu.simd.target import LANES
from gelite.ops.random.philox import KEY_STEPS, MULTIPLIERS, ROUNDS, WORD

_SWAPPED = [first + lane for first in range(0, LANES, 4) for lane in (0, 2, 1, 3)]


def _swapped(e: Emitter, words: IR) -> IR:
    return e.shuffle(words, words, _SWAPPED)


def _swapped_high_products(e: Emitter, words: IR, factor: int) -> IR:
    b, pairs = e.b, e.b.bitcast(words, ir.VectorType(I64, LANES // 2))
    halves = b.and_(pairs, constant(pairs.type, WORD)), b.lshr(pairs, constant(pairs.type, 32))
    even, odd = (b.bitcast(b.mul(x, constant(x.type, factor)), words.type) for x in halves)
    return e.shuffle(even, odd, [(lane | 1) + lane % 2 * LANES for lane in _SWAPPED])


@primitive(lambda key, *counter: types.UniTuple(counter[0], 4))
def philox(e: Emitter, key: Typed, *counter: Typed) -> IR:
    """Four uint32 vectors of words from a 64-bit key and four of the counter, lowest first."""
    b, whole_key = e.b, e.scalar(key, types.uint64)
    keys = [b.trunc(whole_key, I32), b.trunc(b.lshr(whole_key, I64(32)), I32)]
    c0, c1, c2, c3 = (word.ir for word in counter)
    c1, c3 = _swapped(e, c1), _swapped(e, c3)
    for _ in range(ROUNDS):
        c0, c1, c2, c3 = (
            b.xor(_swapped_high_products(e, c2, MULTIPLIERS[1]), b.xor(c1, e.splat(keys[0]))),
            b.mul(c2, constant(c2.type, MULTIPLIERS[1])),
            b.xor(_swapped_high_products(e, c0, MULTIPLIERS[0]), b.xor(c3, e.splat(keys[1]))),
            b.mul(c0, constant(c0.type, MULTIPLIERS[0])),
        )
        keys = [b.add(half, I32(step)) for half, step in zip(keys, KEY_STEPS, strict=True)]
    return e.tuple(c0, _swapped(e, c1), c2, _swapped(e, c3))
