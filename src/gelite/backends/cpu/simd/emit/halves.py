"""Conversion between the bits of 16-bit floats and float32, for IR scalars and vectors alike."""

from llvmlite import ir

from gelite.backends.cpu.simd.emit.values import I16, I32, IR, Emitter, constant
from gelite.backends.cpu.simd.target import CONVERTS_FLOAT16
from gelite.core.dtypes import DType, bfloat16

_FLOAT = ir.FloatType()
_SIGN, _MAGNITUDE, _INFINITY = -(2**31), 0x7FFFFFFF, 0x7F800000
_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL_HALF, _FIRST_BEYOND_HALF = (127 - 14) << 23, (127 + 16) << 23


def shaped(like: IR, element: IR) -> IR:
    """The type `element`, as a vector if the value `like` is one."""
    return ir.VectorType(element, like.type.count) if hasattr(like.type, "count") else element


def widen(e: Emitter, bits: IR, storage: DType) -> IR:
    b, floats, words = e.b, shaped(bits, _FLOAT), shaped(bits, I32)
    if storage != bfloat16 and CONVERTS_FLOAT16:
        return b.fpext(b.bitcast(bits, shaped(bits, ir.HalfType())), floats)
    high = b.shl(b.zext(bits, words), constant(words, 16))
    if storage == bfloat16:
        return b.bitcast(high, floats)
    # Without the instruction, LLVM would call a library function that this process lacks.
    fields = b.lshr(b.and_(high, constant(words, _MAGNITUDE)), constant(words, 3))
    finite = b.bitcast(b.fmul(b.bitcast(fields, floats), constant(floats, 2.0**112)), words)
    is_special = b.icmp_signed(">=", fields, constant(words, 0x1F << 23))
    magnitude = b.select(is_special, b.or_(fields, constant(words, _INFINITY)), finite)
    return b.bitcast(b.or_(magnitude, b.and_(high, constant(words, _SIGN))), floats)


def narrow(e: Emitter, value: IR, storage: DType) -> IR:
    """The bits of a float32 or float64 value, rounded once, to nearest even."""
    b, shorts, words = e.b, shaped(value, I16), shaped(value, I32)
    if value.type != shaped(value, _FLOAT):
        value = _round_to_odd(e, value)
    if storage != bfloat16 and CONVERTS_FLOAT16:
        return b.bitcast(b.fptrunc(value, shaped(value, ir.HalfType())), shorts)
    bits, is_nan = b.bitcast(value, words), b.fcmp_unordered("uno", value, value)
    if storage == bfloat16:
        return b.trunc(b.select(is_nan, constant(words, 0x7FC0), _shift_even(e, bits, 16)), shorts)
    magnitude = b.and_(bits, constant(words, _MAGNITUDE))
    normal = _shift_even(e, b.sub(magnitude, constant(words, _REBIAS)), 13)
    # Beside 0.5, float32 has exactly the spacing of subnormal float16, so the sum rounds.
    half = constant(value.type, 0.5)
    sum_bits = b.bitcast(b.fadd(b.bitcast(magnitude, value.type), half), words)
    subnormal = b.sub(sum_bits, b.bitcast(half, words))
    is_tiny = b.icmp_signed("<", magnitude, constant(words, _SMALLEST_NORMAL_HALF))
    is_huge = b.icmp_signed(">=", magnitude, constant(words, _FIRST_BEYOND_HALF))
    special = b.select(is_nan, constant(words, 0x7E00), constant(words, 0x7C00))
    result = b.select(is_huge, special, b.select(is_tiny, subnormal, normal))
    sign = b.lshr(b.and_(bits, constant(words, _SIGN)), constant(words, 16))
    return b.trunc(b.or_(result, sign), shorts)


def _shift_even(e: Emitter, bits: IR, places: int) -> IR:
    """`bits >> places`, rounded to nearest even."""
    b, shift = e.b, constant(bits.type, places)
    odd = b.and_(b.lshr(bits, shift), constant(bits.type, 1))
    return b.lshr(b.add(b.add(bits, constant(bits.type, 2 ** (places - 1) - 1)), odd), shift)


def _round_to_odd(e: Emitter, double: IR) -> IR:
    """float32 with a sticky last bit, from which a second rounding is as good as the first."""
    b, longs = e.b, shaped(double, ir.IntType(64))
    # 14 bits of fraction are enough for that, and fit float32 even where bfloat16 is subnormal.
    bits, dropped = b.bitcast(double, longs), constant(longs, 2 ** (52 - 14) - 1)
    sticky = b.add(b.and_(bits, dropped), dropped)
    kept = b.and_(b.or_(bits, sticky), b.not_(dropped))
    return b.fptrunc(b.bitcast(kept, double.type), shaped(double, _FLOAT))
