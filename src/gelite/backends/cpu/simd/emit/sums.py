"""Summing several vectors at once, which shares the shuffles between them."""

from numba import types

from gelite.backends.cpu.simd.emit.access import address
from gelite.backends.cpu.simd.emit.values import I64, IR, Emitter, Typed, always, primitive


def _add_halves(e: Emitter, vector: IR) -> IR:
    half = vector.type.count // 2
    return e.b.fadd(*(e.shuffle(vector, vector, range(i, i + half)) for i in (0, half)))


def _add_pairs(e: Emitter, first: IR, second: IR) -> IR:
    """Neighbours' sums from two vectors of eight. No lane leaves its four, as that is slow."""
    evens = (0, 2, 8, 10, 4, 6, 12, 14)
    return e.b.fadd(*(e.shuffle(first, second, [lane + odd for lane in evens]) for odd in (0, 1)))


@primitive(always(types.none))
def store_four_sums(e: Emitter, pointer: Typed, *vectors: Typed) -> None:
    """Store the sum of each of four float32 vectors, in `pointer[0]` to `pointer[3]`."""
    a, b, c, d = (v.ir if v.ir.type.count == 8 else _add_halves(e, v.ir) for v in vectors)
    sums = _add_halves(e, _add_pairs(e, _add_pairs(e, a, b), _add_pairs(e, c, d)))
    e.b.store(sums, address(e, pointer, I64(0), sums.type), align=1)
