"""Moving lanes about: between widths, by whole 128-bit blocks, and under a mask."""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gelite.backends.cpu.simd.target import HAS_AVX512, LANES
from gelite.backends.cpu.simd.values import (
    I32,
    I64,
    IR,
    Emitter,
    Value,
    VectorType,
    always,
    primitive,
    suffix,
)


@primitive(always(VectorType(types.uint64)))
def joined(e: Emitter, low: Value, high: Value) -> IR:
    """64-bit lanes from two vectors of their 32-bit halves."""
    order = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
    return e.b.bitcast(e.shuffle(low.ir, high.ir, order), ir.VectorType(I64, LANES))


@primitive(lambda a, b: types.UniTuple(a, 2))
def deinterleave_blocks(e: Emitter, a: Value, b: Value) -> IR:
    """The even 128-bit blocks of `a` then `b`, and the odd ones."""
    width = 128 // a.element.bitwidth
    sides = ([i for i in range(2 * LANES) if i // width % 2 == side] for side in (0, 1))
    return e.tuple(*(e.shuffle(a.ir, b.ir, lanes) for lanes in sides))


@primitive(lambda vector, mask: vector)
def packed(e: Emitter, vector: Value, mask: Value) -> IR:
    """The lanes where `mask` holds, moved to the front; the rest are unspecified. Unlike
    `store_selected`, it has no branches on any processor."""
    b, kind = e.b, vector.ir.type
    if HAS_AVX512:
        name = f"llvm.experimental.vector.compress.{suffix(kind)}"
        return e.call(name, kind, vector.ir, mask.ir, kind(ir.Undefined))
    staging = cgutils.alloca_once_value(b, vector.ir)
    first, count = b.bitcast(staging, kind.element.as_pointer()), I64(0)
    for lane in map(I32, range(LANES)):
        b.store(b.extract_element(vector.ir, lane), b.gep(first, [count]))
        count = b.add(count, b.zext(b.extract_element(mask.ir, lane), I64))
    return b.load(staging)


@primitive(always(types.int64))
def highest_bit(e: Emitter, bits: Value) -> IR:
    """The position of the highest set bit of an int, or -1 if there is none."""
    return e.b.sub(I64(63), e.b.ctlz(e.scalar(bits), ir.IntType(1)(0)))
