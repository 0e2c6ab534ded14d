"""Operations across the lanes of a vector."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd.emit.arithmetic import MASK, compare
from gelite.backends.cpu.simd.emit.values import (
    I32,
    I64,
    IR,
    Emitter,
    NumbaType,
    Typed,
    VectorType,
    always,
    by_register,
    constant,
    define,
    primitive,
    vector_ir,
)
from gelite.backends.cpu.simd.target import HAS_AVX2, HAS_AVX512, LANES

_MASK_BITS = ir.IntType(LANES)
LANE_NUMBERS = ir.VectorType(I32, LANES)(list(range(LANES)))


@primitive(always(VectorType(types.int32)))
def lane_numbers(e: Emitter) -> IR:
    """0, 1, 2, ... as int32."""
    return LANE_NUMBERS


define(
    operator.getitem,
    lambda vector, lane: vector.element if isinstance(vector, VectorType) else None,
    lambda e, vector, lane: e.b.extract_element(vector.ir, e.scalar(lane)),
    (VectorType, types.Integer),
)


def _reduction(combine: Callable[[Emitter, NumbaType, IR, IR], IR], doc: str) -> Any:
    def emit(e: Emitter, vector: Typed) -> IR:
        partial = vector.ir
        while (half := partial.type.count // 2) >= 1:
            low = e.shuffle(partial, partial, range(half))
            high = e.shuffle(partial, partial, range(half, 2 * half))
            partial = combine(e, vector.element, low, high)
        return e.b.extract_element(partial, I32(0))

    emit.__doc__ = doc
    return primitive(lambda vector: vector.element)(emit)


sum_lanes = _reduction(
    lambda e, kind, a, b: (e.b.fadd if isinstance(kind, types.Float) else e.b.add)(a, b),
    "The sum of the lanes, as a balanced tree.",
)
max_lanes = _reduction(
    lambda e, kind, a, b: e.b.select(compare(e, ">", kind, a, b), a, b),
    "The largest lane. A NaN may or may not come through.",
)
min_lanes = _reduction(
    lambda e, kind, a, b: e.b.select(compare(e, "<", kind, a, b), a, b),
    "The smallest lane. A NaN may or may not come through.",
)


@primitive(always(types.int64))
def mask_to_bits(e: Emitter, mask: Typed) -> IR:
    """An int whose bit i is lane i; so it is 0 if no lane holds."""
    return e.b.zext(e.b.bitcast(mask.ir, _MASK_BITS), I64)


@primitive(always(MASK))
def bits_to_mask(e: Emitter, bits: Typed) -> IR:
    """The mask whose lane i is bit i."""
    return e.b.bitcast(e.b.trunc(e.scalar(bits), _MASK_BITS), vector_ir(types.boolean))


@primitive(always(types.int64))
def count_lanes(e: Emitter, mask: Typed) -> IR:
    """How many lanes hold."""
    return e.b.zext(e.b.ctpop(e.b.bitcast(mask.ir, _MASK_BITS)), I64)


@primitive(always(types.int64))
def lowest_bit(e: Emitter, bits: Typed) -> IR:
    """The position of the lowest set bit of an int, or 64 if there is none."""
    return e.b.cttz(e.scalar(bits), ir.IntType(1)(0))


@primitive(lambda a, b: types.UniTuple(a, 2))
def interleave(e: Emitter, a: Typed, b: Typed) -> IR:
    """`a0 b0 a1 b1 ...`, as two vectors."""
    order = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
    return e.tuple(e.shuffle(a.ir, b.ir, order[:LANES]), e.shuffle(a.ir, b.ir, order[LANES:]))


@primitive(lambda a, b: types.UniTuple(a, 2))
def deinterleave(e: Emitter, a: Typed, b: Typed) -> IR:
    """The even lanes of `a` then `b`, and the odd ones: the inverse of `interleave`."""
    return e.tuple(*(e.shuffle(a.ir, b.ir, range(first, 2 * LANES, 2)) for first in (0, 1)))


def _zipped(e: Emitter, a: IR, b: IR, run: int) -> list[IR]:
    """Runs of lanes from `a` and `b` in turn, within every four lanes: the front two, the back."""
    front = [(0, LANES, 1, LANES + 1), (0, 1, LANES, LANES + 1)][run - 1]
    fours = range(0, LANES, 4)
    return [e.shuffle(a, b, [i + j + back for i in fours for j in front]) for back in (0, 2)]


def fours_transposed(e: Emitter, rows: list[IR]) -> list[IR]:
    """Four vectors, with each square of four neighbouring lanes transposed where it lies."""
    pairs = zip(_zipped(e, rows[0], rows[1], 1), _zipped(e, rows[2], rows[3], 1), strict=True)
    return [row for first, second in pairs for row in _zipped(e, first, second, 2)]


def _perfectly_shuffled(e: Emitter, rows: list[IR], run: int) -> list[IR]:
    """The transpose of a square whose elements are runs of lanes: a shuffle for each bit."""
    order = [i // 2 * run + i % 2 * LANES + j for i in range(2 * len(rows)) for j in range(run)]
    for _ in range(len(rows).bit_length() - 1):
        pairs = zip(rows[: len(rows) // 2], rows[len(rows) // 2 :], strict=True)
        rows = [e.shuffle(a, b, part) for a, b in pairs for part in (order[:LANES], order[LANES:])]
    return rows


def transposed(e: Emitter, rows: list[IR], bits: int) -> list[IR]:
    """The columns of a square of `LANES` vectors. Crossing a 128-bit boundary costs more, so words
    go within their fours first, and then four at a time."""
    if bits != 32:
        return _perfectly_shuffled(e, rows, 1)
    rows = [row for i in range(0, LANES, 4) for row in fours_transposed(e, rows[i : i + 4])]
    moved = [_perfectly_shuffled(e, rows[i::4], 4) for i in range(4)]
    return [moved[column % 4][column // 4] for column in range(LANES)]


def _permute_words(e: Emitter, floats: IR, chosen: IR) -> IR:
    if HAS_AVX512:
        return e.call("llvm.x86.avx512.permvar.sf.512", floats.type, floats, chosen)
    halves = [e.shuffle(floats, floats, range(i, i + 8)) for i in (0, 8)]

    def of_eight(own: IR) -> IR:
        low, high = (e.call("llvm.x86.avx2.permps", x.type, x, own) for x in halves)
        fourth_bit = e.b.bitcast(e.b.shl(own, constant(own.type, 28)), low.type)
        return e.call("llvm.x86.avx.blendv.ps.256", low.type, low, high, fourth_bit)

    return by_register(e, of_eight, chosen)


@primitive(lambda vector, lanes: vector)
def permute(e: Emitter, vector: Typed, lanes: Typed) -> IR:
    """Lane i is lane `lanes[i] % LANES` of `vector`. Wider lanes than 32 bits go one by one, as do
    all without AVX2."""
    b, chosen, kind = e.b, e.vector(lanes, types.int32), vector.element
    if HAS_AVX2 and kind.bitwidth <= 32:
        words = vector.ir if kind.bitwidth == 32 else e.vector(vector, types.int32)
        moved = _permute_words(e, b.bitcast(words, vector_ir(types.float32)), chosen)
        return b.trunc(b.bitcast(moved, words.type), vector.ir.type)
    result, chosen = vector.ir, b.and_(chosen, e.splat(I32(LANES - 1)))
    for lane in map(I32, range(LANES)):
        picked = b.extract_element(vector.ir, b.extract_element(chosen, lane))
        result = b.insert_element(result, picked, lane)
    return result
