"""Lane-by-lane operations. A scalar operand takes the type of the vector beside it.

Nothing is reassociated or fused behind a kernel's back: `a * b + c` rounds twice.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd.emit.values import (
    I32,
    IR,
    Emitter,
    NumbaType,
    Typed,
    VectorType,
    constant,
    define,
    element_of,
    like_vectors,
    primitive,
    vector_ir,
)
from gelite.backends.cpu.simd.target import LANES

MASK = VectorType(types.boolean)
_PAIRS = [(VectorType, VectorType)] + [
    pair
    for scalar in (types.Number, types.Boolean)
    for pair in ((VectorType, scalar), (scalar, VectorType))
]

# The instruction for floats, for signed integers, and for unsigned integers and masks.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def _column(element: NumbaType) -> int:
    return 0 if isinstance(element, types.Float) else 1 if getattr(element, "signed", 0) else 2


def _operands(e: Emitter, *values: Typed) -> list[IR]:
    element = like_vectors(*(value.type for value in values)).element
    return [e.vector(value, element) for value in values]


def compare(e: Emitter, symbol: str, element: NumbaType, a: IR, b: IR) -> IR:
    floats = e.b.fcmp_unordered if symbol == "!=" else e.b.fcmp_ordered
    return (floats, e.b.icmp_signed, e.b.icmp_unsigned)[_column(element)](symbol, a, b)


def _define_binary(name: str, instructions: tuple[str | None, ...]) -> None:
    def returns(*arguments: NumbaType) -> NumbaType:
        result = like_vectors(*arguments)
        return result if result is not None and instructions[_column(result.element)] else None

    def emit(e: Emitter, a: Typed, b: Typed) -> IR:
        return getattr(e.b, str(instructions[_column(e.result.element)]))(*_operands(e, a, b))

    for spelling in (f"__{name}__", f"__i{name}__"):
        define(getattr(operator, spelling), returns, emit, *_PAIRS)


def _define_comparison(name: str, symbol: str) -> None:
    def emit(e: Emitter, a: Typed, b: Typed) -> IR:
        return compare(e, symbol, like_vectors(a.type, b.type).element, *_operands(e, a, b))

    def returns(*arguments: NumbaType) -> NumbaType:
        return None if like_vectors(*arguments) is None else MASK

    define(getattr(operator, name), returns, emit, *_PAIRS)


def _negate(e: Emitter, a: Typed) -> IR:
    return e.b.fneg(a.ir) if _column(a.element) == 0 else e.b.sub(a.ir.type(None), a.ir)


def _absolute(e: Emitter, a: Typed) -> IR:
    if _column(a.element) == 0:
        return e.lanewise("fabs", a.ir)
    return e.b.select(compare(e, "<", a.element, a.ir, a.ir.type(None)), _negate(e, a), a.ir)


for _name, _row in _INSTRUCTIONS.items():
    _define_binary(_name, _row)
for _name, _symbol in _COMPARISONS.items():
    _define_comparison(_name, _symbol)
define(operator.neg, like_vectors, _negate, (VectorType,))
define(abs, like_vectors, _absolute, (VectorType,))
define(operator.invert, like_vectors, lambda e, a: e.b.not_(a.ir), (VectorType,))


@primitive(lambda value, like: VectorType(element_of(like)))
def cast(e: Emitter, value: Typed, like: Typed) -> IR:
    """`value`, a vector or a scalar, as a vector of the number type of `like`: a vector, a
    pointer, or a class such as `np.float32`. A float must fit the integer that it becomes."""
    return e.vector(value, like.element)


@primitive(lambda like: VectorType(element_of(like)))
def zeros(e: Emitter, like: Typed) -> IR:
    return vector_ir(like.element)(None)


@primitive(lambda vector, like: VectorType(element_of(like)))
def reinterpret(e: Emitter, vector: Typed, like: Typed) -> IR:
    """The same bits as another number type of the same width."""
    return e.b.bitcast(vector.ir, vector_ir(like.element))


@primitive(lambda mask, a, b: like_vectors(a, b))
def select(e: Emitter, mask: Typed, a: Typed, b: Typed) -> IR:
    """`a` where `mask` holds, else `b`."""
    return e.b.select(mask.ir, *_operands(e, a, b))


@primitive(like_vectors)
def fma(e: Emitter, a: Typed, b: Typed, c: Typed) -> IR:
    """`a * b + c`, rounded once on processors that can."""
    return e.lanewise("fmuladd", *_operands(e, a, b, c))


def _pick(symbol: str, keeps_nan: bool, doc: str) -> Any:
    def emit(e: Emitter, a: Typed, b: Typed) -> IR:
        first, second = _operands(e, a, b)
        picked = e.b.select(compare(e, symbol, e.result.element, first, second), first, second)
        if keeps_nan and _column(e.result.element) == 0:
            return e.b.select(e.b.fcmp_unordered("uno", first, first), first, picked)
        return picked

    emit.__doc__ = doc
    return primitive(like_vectors)(emit)


maximum = _pick(">", True, "The larger of two, or NaN if either is.")
minimum = _pick("<", True, "The smaller of two, or NaN if either is.")
larger = _pick(">", False, "`a if a > b else b`: one instruction, which keeps only b's NaN.")
smaller = _pick("<", False, "`a if a < b else b`: one instruction, which keeps only b's NaN.")


def _lanewise(name: str) -> Any:
    return primitive(like_vectors)(lambda e, *values: e.lanewise(name, *_operands(e, *values)))


sqrt = _lanewise("sqrt")
floor = _lanewise("floor")
rint = _lanewise("rint")
copysign = _lanewise("copysign")


@primitive(lambda x, coefficients: x)
def polynomial(e: Emitter, x: Typed, coefficients: Typed) -> IR:
    """`c[0] + c[1]*x + c[2]*x**2 + ...` for a tuple of floats `c`, by Horner's rule."""
    *lower, total = (
        e.vector(Typed(e.b.extract_value(coefficients.ir, i), kind), x.element)
        for i, kind in enumerate(coefficients.type)
    )
    for coefficient in reversed(lower):
        total = e.lanewise("fmuladd", total, x.ir, coefficient)
    return total


@primitive(lambda like: types.boolean)
def is_double(e: Emitter, like: Typed) -> IR:
    """Whether `like` computes in float64: a constant, so the other branch is compiled away."""
    return ir.IntType(1)(like.element == types.float64)


def _float_layout(element: NumbaType) -> tuple[NumbaType, int, int]:
    """The integer type of the same width, the bits of the fraction, and the exponent's bias."""
    return (types.int32, 23, 127) if element.bitwidth == 32 else (types.int64, 52, 1023)


@primitive(like_vectors)
def ldexp(e: Emitter, x: Typed, n: Typed) -> IR:
    """`x * 2**n`, for `x` near 1 and a whole float `n` within twice the range of exponents."""
    b = e.b
    integer, fraction_bits, bias = _float_layout(x.element)
    ints = vector_ir(integer)
    # Adding 1.5 * 2**fraction_bits leaves a whole number in the low bits, and is safe for NaN.
    shifter = constant(x.ir.type, 1.5 * 2**fraction_bits)
    whole = b.sub(b.bitcast(b.fadd(n.ir, shifter), ints), b.bitcast(shifter, ints))
    half = b.ashr(whole, constant(ints, 1))
    result = x.ir
    for exponent in (half, b.sub(whole, half)):  # two steps reach subnormals and infinity
        power = b.shl(b.add(exponent, constant(ints, bias)), constant(ints, fraction_bits))
        result = b.fmul(result, b.bitcast(power, x.ir.type))
    return result


@primitive(like_vectors)
def low_bits_as_exponent(e: Emitter, x: Typed) -> IR:
    """The power of two whose biased exponent is the lowest bits of `x`."""
    integer, fraction_bits, _ = _float_layout(x.element)
    bits = e.b.bitcast(x.ir, vector_ir(integer))
    return e.b.bitcast(e.b.shl(bits, constant(bits.type, fraction_bits)), x.ir.type)


@primitive(lambda x: types.UniTuple(x, 2))
def frexp(e: Emitter, x: Typed) -> IR:
    """`m` in [sqrt(1/2), sqrt(2)) and a whole float `n` with `x = m * 2**n`, for normal `x > 0`."""
    b = e.b
    integer, fraction_bits, _ = _float_layout(x.element)
    ints = vector_ir(integer)
    bits = b.bitcast(x.ir, ints)
    lowest = b.bitcast(constant(x.ir.type, 0.5**0.5), ints)
    n = b.ashr(b.sub(bits, lowest), constant(ints, fraction_bits))
    m = b.bitcast(b.sub(bits, b.shl(n, constant(ints, fraction_bits))), x.ir.type)
    small = b.trunc(n, ir.VectorType(I32, LANES)) if integer == types.int64 else n
    return e.tuple(m, b.sitofp(small, x.ir.type))
