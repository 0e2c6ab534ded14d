"""Moving lanes about: between widths, by whole 128-bit blocks, and under a mask."""

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd.emit.access import address, encode
from gelite.backends.cpu.simd.emit.lanes import fours_transposed
from gelite.backends.cpu.simd.emit.values import (
    I8,
    I32,
    I64,
    IR,
    Emitter,
    Typed,
    VectorType,
    always,
    primitive,
)
from gelite.backends.cpu.simd.target import HAS_AVX2, LANES


@primitive(always(VectorType(types.uint64)))
def joined(e: Emitter, low: Typed, high: Typed) -> IR:
    """64-bit lanes from two vectors of their 32-bit halves."""
    order = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
    return e.b.bitcast(e.shuffle(low.ir, high.ir, order), ir.VectorType(I64, LANES))


@primitive(lambda *vectors: types.UniTuple(vectors[0], 4))
def interleave_four(e: Emitter, a: Typed, b: Typed, c: Typed, d: Typed) -> IR:
    """`a0 b0 c0 d0 a1 ...`, as four vectors. Few of its shuffles cross a 128-bit boundary."""
    rows = fours_transposed(e, [a.ir, b.ir, c.ir, d.ir])
    halves = []
    for i in range(0, LANES, 4):
        lanes = [*range(i, i + 4), *range(LANES + i, LANES + i + 4)]
        halves += [e.shuffle(rows[0], rows[1], lanes), e.shuffle(rows[2], rows[3], lanes)]
    if LANES == 8:
        return e.tuple(*halves)
    return e.tuple(*(e.shuffle(halves[i], halves[i + 1], range(LANES)) for i in range(0, 8, 2)))


@primitive(lambda a, b: types.UniTuple(a, 2))
def deinterleave_blocks(e: Emitter, a: Typed, b: Typed) -> IR:
    """The even 128-bit blocks of `a` then `b`, and the odd ones."""
    width = 128 // a.element.bitwidth
    sides = ([i for i in range(2 * LANES) if i // width % 2 == side] for side in (0, 1))
    return e.tuple(*(e.shuffle(a.ir, b.ir, lanes) for lanes in sides))


_HALF = LANES // 2

# For each mask of 8 lanes, the numbers of the lanes that hold.
_CHOSEN_LANES = b"".join(
    bytes(lane for lane in range(8) if mask >> lane & 1).ljust(8, b"\0") for mask in range(256)
)


def _store_packed_halves(e: Emitter, pointer: Typed, vector: Typed, mask: IR) -> None:
    """AVX2 can permute 8 lanes of 32 bits by a table."""
    b, words = e.b, ir.VectorType(I32, _HALF)
    table = e.context.insert_const_bytes(b.module, _CHOSEN_LANES, "chosen_lanes")
    table = b.bitcast(table, ir.VectorType(I8, _HALF).as_pointer())
    ranges = range(_HALF), range(_HALF, LANES)
    masks = [b.zext(b.bitcast(e.shuffle(mask, mask, lanes), I8), I64) for lanes in ranges]
    halves = [
        e.call(
            "llvm.x86.avx2.permd",
            words,
            b.bitcast(e.shuffle(vector.ir, vector.ir, lanes), words),
            b.zext(b.load(b.gep(table, [bits]), align=1), words),
        )
        for lanes, bits in zip(ranges, masks, strict=True)
    ]
    whole = b.bitcast(e.shuffle(halves[0], halves[1], range(LANES)), vector.ir.type)
    raw = encode(e, pointer.type, Typed(whole, vector.type), as_vector=True)
    for lanes, offset in zip(ranges, (I64(0), b.ctpop(masks[0])), strict=True):
        half = e.shuffle(raw, raw, lanes)
        b.store(half, address(e, pointer, offset, half.type), align=1)


@primitive(always(types.none))
def store_packed(e: Emitter, pointer: Typed, vector: Typed, mask: Typed) -> None:
    """`store_selected` without branches. It may overwrite all of `LANES` elements."""
    if HAS_AVX2 and _HALF * vector.element.bitwidth == 256:
        _store_packed_halves(e, pointer, vector, mask.ir)
        return
    b, raw, count = e.b, encode(e, pointer.type, vector, as_vector=True), I64(0)
    for lane in map(I32, range(LANES)):
        b.store(b.extract_element(raw, lane), address(e, pointer, count), align=1)
        count = b.add(count, b.zext(b.extract_element(mask.ir, lane), I64))


@primitive(always(types.int64))
def highest_bit(e: Emitter, bits: Typed) -> IR:
    """The position of the highest set bit of an int, or -1 if there is none."""
    return e.b.sub(I64(63), e.b.ctlz(e.scalar(bits), ir.IntType(1)(0)))


@primitive(lambda pointer: VectorType(pointer.element))
def repeated_pair(e: Emitter, pointer: Typed) -> IR:
    """`pointer[0]` in the even lanes and `pointer[1]` in the odd ones, for 32-bit elements."""
    both = e.splat(e.b.load(address(e, pointer, I64(0), I64), align=1))
    return e.b.bitcast(e.shuffle(both, both, range(LANES // 2)), ir.VectorType(I32, LANES))
