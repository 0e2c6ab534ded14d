"""Dot-product instructions, which multiply the narrow terms in two 32-bit words and add them up.

A word holds a quad of int8 or a pair of bfloat16. Each function that `byte_passes` or
`pair_passes` lists takes a vector of left words, one of right words and one of sums, and returns
the new sums. A step of a product goes through all of them.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd import target
from gelite.backends.cpu.simd.emit.values import (
    I8,
    I16,
    I32,
    IR,
    Emitter,
    Typed,
    VectorType,
    always,
    by_register,
    constant,
    primitive,
)
from gelite.backends.cpu.simd.geometry import LEFT_IS_WIDENED
from gelite.backends.cpu.simd.target import LANES, REGISTER_BITS

Pass: TypeAlias = Callable[[IR, IR, IR], IR]

_WORDS, _SHORTS = ir.VectorType(I32, LANES), ir.VectorType(I16, 2 * LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_PMADDWD = {512: "avx512.pmaddw.d.512", 256: "avx2.pmadd.wd", 128: "sse2.pmadd.wd"}


def _accumulating(e: Emitter, name: str, left: IR, right: IR, total: IR) -> IR:
    return by_register(e, lambda *x: e.call(name, x[0].type, *x), total, left, right)


def _sdot(e: Emitter, left: IR, right: IR, total: IR) -> IR:
    x, y = (e.b.bitcast(words, ir.VectorType(I8, 4 * LANES)) for words in (left, right))
    return _accumulating(e, "llvm.aarch64.neon.sdot.v4i32.v16i8", x, y, total)


def _short_products(e: Emitter, left: IR, right: IR) -> IR:
    b = e.b
    if target.IS_X86:
        name, words = f"llvm.x86.{_PMADDWD[REGISTER_BITS]}", REGISTER_BITS // 32
        return by_register(e, partial(e.call, name, ir.VectorType(I32, words)), left, right)
    products = b.mul(left, right)  # of bytes, so they fit
    sides = (e.shuffle(products, products, range(i, 2 * LANES, 2)) for i in (0, 1))
    return b.add(*(b.sext(side, _WORDS) for side in sides))


def _widening(e: Emitter, unwanted_bits: int, left: IR, right: IR, total: IR) -> IR:
    b = e.b
    raised = b.shl(b.bitcast(right, _SHORTS), constant(_SHORTS, unwanted_bits))
    terms = b.ashr(raised, constant(_SHORTS, 8))
    return b.add(total, _short_products(e, b.bitcast(left, _SHORTS), terms))


def byte_passes(e: Emitter) -> list[Pass]:
    """All are exact, and wrap around."""
    if target.HAS_VNNI:
        return [partial(_accumulating, e, f"llvm.x86.avx512.vpdpbusd.{REGISTER_BITS}")]
    if target.HAS_SDOT:
        return [partial(_sdot, e)]
    return [partial(_widening, e, 8), partial(_widening, e, 0)]


def _two_fmas(e: Emitter, flushes: bool, left: IR, right: IR, total: IR) -> IR:
    """`vdpbf16ps` as Intel's manual defines it, with or without its flushing of subnormals."""
    b = e.b

    def seen(x: IR) -> IR:
        if not flushes:
            return x
        is_subnormal = b.fcmp_ordered("<", e.lanewise("fabs", x), constant(_FLOATS, 2.0**-126))
        return b.select(is_subnormal, _FLOATS(None), x)

    for keep, operand in ((b.and_, -(1 << 16)), (b.shl, 16)):
        x, y = (b.bitcast(keep(w, constant(_WORDS, operand)), _FLOATS) for w in (left, right))
        total = seen(e.lanewise("fmuladd", seen(x), seen(y), total))
    return total


def pair_passes(e: Emitter, *, keep_subnormals: bool) -> list[Pass]:
    """Other processors imitate the instruction, which is of use only to tests."""
    if target.HAS_BFLOAT16_DOT and not keep_subnormals:
        return [partial(_accumulating, e, "llvm.x86.avx512bf16.dpbf16ps.512")]
    return [partial(_two_fmas, e, not keep_subnormals)]


@primitive(always(VectorType(types.int32)))
def add_quads(e: Emitter, total: Typed, left: Typed, right: Typed) -> IR:
    """`total` plus the dot products of the quads in each lane."""
    words = [left.ir]
    if LEFT_IS_WIDENED:
        halves = e.b.bitcast(left.ir, ir.VectorType(I32, 2 * LANES))
        words = [e.shuffle(halves, halves, range(i, 2 * LANES, 2)) for i in (0, 1)]
    sums = total.ir
    for word, add_products in zip(words, byte_passes(e), strict=True):
        sums = add_products(word, right.ir, sums)
    return sums


@primitive(always(VectorType(types.int32)))
def unsigned_excess(e: Emitter, right: Typed) -> IR:
    """What the products with these quads gain when 128 is added to every left byte."""
    return byte_passes(e)[0](constant(_WORDS, 0x80808080 - 2**32), right.ir, _WORDS(None))


@primitive(always(VectorType(types.uint32)))
def as_words(e: Emitter, *terms: Typed) -> IR:
    """Words from four vectors of 8 bits or two of 16, the first in the lowest bits."""
    vectors = [term.ir for term in terms]
    if len(vectors) == 4:
        vectors = [e.shuffle(vectors[i], vectors[i + 1], range(2 * LANES)) for i in (0, 2)]
    order = [term * LANES + lane for lane in range(LANES) for term in range(len(terms))]
    return e.b.bitcast(e.shuffle(vectors[0], vectors[1], order), _WORDS)
