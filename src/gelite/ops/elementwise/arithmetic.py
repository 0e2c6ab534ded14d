"""Arithmetic. Integers wrap around on overflow."""

from functools import partial, reduce
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, DIVISOR, POSITIVE, Bounds
from gelite.core.declaration.formula import fma, named
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    BASIC,
    FLOATS,
    INDICES,
    NUMBERS,
    REALS,
    Array,
    bool_,
    complex32,
    complex64,
    float32,
    int32,
    is_integer,
    uint32,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import broadcast_shape, require_min_rank, require_shape
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.elementwise.cast import saturated
from gelite.ops.elementwise.declaration import elementwise, neutral
from gelite.ops.operands import require_count
from gelite.ops.ports import alike

_MIXED = (*FLOATS, *INDICES)
_BETWEEN = Bounds(ANY, (0, 1))
_FRACTIONS = "On integers, a result with a fraction is rounded towards zero."
_BY_ZERO = "Integer division by zero is an error."


def _require_divisor(name: str, divisor: Array) -> None:
    if is_integer(divisor.dtype) and not divisor.all():
        raise ArgumentError(f"{name} must hold no zero in an integer division, got 0")


def _divide(x1: Array, x2: Array, divisor: str = "x2") -> Any:
    _require_divisor(divisor, x2)
    if not (is_integer(x1.dtype) and is_integer(x2.dtype)):
        return x1 / x2
    if max(x1.itemsize, x2.itemsize) <= 4:  # float64 is exact enough, and much faster
        return (x1 / x2).astype(np.int64)
    return (x1 - np.fmod(x1, x2)) // x2


def _floor_divide(x1: Array, x2: Array) -> Any:
    _require_divisor("x2", x2)
    return _rounded_parts(np.floor, x1 / x2) if x1.dtype.kind == "c" else x1 // x2


@named
def truncated_quotient(x1: Array, x2: Array) -> Any:
    quotient = _divide(x1, x2)
    return quotient if is_integer(x1.dtype) else _rounded_parts(np.trunc, quotient)


def _rounded_parts(rounding: np.ufunc, x: Array) -> Any:
    return rounding(x.real) + 1j * rounding(x.imag) if x.dtype.kind == "c" else rounding(x)


def _remainder(ufunc: np.ufunc, x1: Array, x2: Array) -> Any:
    _require_divisor("x2", x2)
    return ufunc(x1, x2)


def _power(x1: Array, x2: Array) -> Any:
    if not (is_integer(x1.dtype) and is_integer(x2.dtype)):
        # NumPy takes a square root for a lone exponent of 0.5, which differs at -inf.
        return np.where(np.isneginf(x1.real) & (x2 == 0.5), np.inf, np.power(x1, x2))
    # Of the negative powers, only those of 1 and -1 keep a whole part.
    whole = np.power(x1, np.where(x2 < 0, x2 & 1, x2))
    return np.where((x2 < 0) & (np.abs(x1) != 1), 0, whole)


def _sign(x: Array) -> Any:
    return np.sign(x) if x.dtype.kind == "c" else np.where(x > 0, 1, np.where(x < 0, -1, 0))


def _subtract(x1: Array, x2: Array) -> Any:
    return x1 != x2 if x1.dtype == x2.dtype == bool_ else x1 - x2


def _squared_difference(x1: Array, x2: Array) -> Any:
    difference = x1 - x2
    return difference * difference.conj() if x1.dtype.kind == "c" else np.square(difference)


def _lerp(start: Array, end: Array, weight: Array) -> Any:
    early = np.abs(weight) < 0.5
    return fma(np.where(early, weight, weight - 1), end - start, np.where(early, start, end))


def _with_number(ufunc: np.ufunc, x: Array, value: float) -> Any:
    if not is_integer(x.dtype):
        return ufunc(x, value)
    if value.is_integer():
        return ufunc(x, np.array(int(value) % 2**64, np.uint64).astype(x.dtype))
    return saturated(ufunc(x, value), x.dtype)


def _times_number(x: Array, value: float) -> Any:
    if is_integer(x.dtype) and x.dtype.itemsize <= 4:
        return saturated(x.astype(float32) * np.float32(value), x.dtype)
    return _with_number(np.multiply, x, value)


elementwise(
    "Add",
    "x1 x2",
    "`x1 + x2`.",
    np.add,
    (*BASIC, complex32),
    mixed=_MIXED,
    unchanged=neutral(-0.0, either_side=True),
    grade=Grade.PEER,
)
elementwise(
    "Sub",
    "x1 x2",
    "`x1 - x2`.",
    _subtract,
    (*BASIC, complex32),
    mixed=_MIXED,
    formula=np.subtract,
    unchanged=neutral(0.0),
    choices=["Bools give true where they differ."],
    grade=Grade.PEER,
)
elementwise(
    "Mul",
    "x1 x2",
    "`x1 * x2`.",
    np.multiply,
    (*BASIC, complex32),
    mixed=_MIXED,
    unchanged=neutral(1.0, either_side=True),
    grade=Grade.PEER,
)
_DIVISOR: dict[str, Any] = {"domains": {"x2": DIVISOR}}
elementwise(
    "Div",
    "x1 x2",
    "`x1 / x2`. On integers it is rounded down, unlike TensorFlow's: -7 / 2 is -4.",
    lambda x1, x2: _floor_divide(x1, x2) if is_integer(x1.dtype) else x1 / x2,
    (*NUMBERS, complex32),
    **_DIVISOR,
    formula=np.divide,
    unchanged=neutral(1.0),
    choices=[_BY_ZERO],
    grade=Grade.CONFIRMED,
)
elementwise(
    "RealDiv",
    "x1 x2",
    "`x1 / x2`.",
    _divide,
    NUMBERS,
    to_float=(bool_,),
    **_DIVISOR,
    formula=np.divide,
    unchanged=neutral(1.0),
    choices=[_FRACTIONS, _BY_ZERO],
    grade=Grade.PEER,
)
_PARTS = "Each part of a complex quotient is rounded."
elementwise(
    "FloorDiv",
    "x1 x2",
    "The exact quotient `x1 / x2`, rounded down, as by Python's `//`.",
    _floor_divide,
    NUMBERS,
    **_DIVISOR,
    formula=np.floor_divide,
    choices=[_BY_ZERO, _PARTS],
    grade=Grade.PEER,
)
elementwise(
    "TruncateDiv",
    "x1 x2",
    "`x1 / x2`, rounded towards zero.",
    truncated_quotient,
    NUMBERS,
    **_DIVISOR,
    choices=[_BY_ZERO, _PARTS],
    grade=Grade.CONFIRMED,
)
for _name, _doc, _kind, _grade in [
    ("FloorMod", "The remainder of FloorDiv, which has the sign of `x2`.", np.mod, Grade.PEER),
    ("Mod", "The remainder of TruncateDiv, which has the sign of `x1`.", np.fmod, Grade.CONFIRMED),
]:
    elementwise(
        _name,
        "x1 x2",
        _doc,
        partial(_remainder, _kind),
        REALS,
        **_DIVISOR,
        formula=_kind,
        choices=[_BY_ZERO],
        grade=_grade,
    )
elementwise(
    "Pow",
    "x1 x2",
    "`x1 ** x2`.",
    _power,
    NUMBERS,
    mixed=_MIXED,
    domains={"x1": POSITIVE},
    formula=np.power,
    unchanged=neutral(1.0),
    choices=[_FRACTIONS],
    grade=Grade.PEER,
)
elementwise(
    "Maximum",
    "x1 x2",
    "The larger of `x1` and `x2`; NaN if either is.",
    np.maximum,
    REALS,
    grade=Grade.PEER,
)
elementwise(
    "Minimum",
    "x1 x2",
    "The lesser of `x1` and `x2`; NaN if either is.",
    np.minimum,
    REALS,
    grade=Grade.PEER,
)
elementwise(
    "SquaredDifference",
    "x1 x2",
    "`|x1 - x2| ** 2`.",
    _squared_difference,
    NUMBERS,
    grade=Grade.PEER,
)
elementwise(
    "Adds",
    "x",
    "`x + value`.",
    partial(_with_number, np.add),
    NUMBERS,
    attrs=[Attr("value", Kind.FLOAT)],
    choices=[_FRACTIONS],
    grade=Grade.PEER,
)
elementwise(
    "Muls",
    "x",
    "`x * value`. Integers of up to 32 bits are multiplied in float32.",
    _times_number,
    (*NUMBERS, complex32),
    attrs=[Attr("value", Kind.FLOAT)],
    unchanged=lambda x, value: 0 if value == 1 and x.dtype not in (int32, uint32) else None,
    choices=[_FRACTIONS],
    grade=Grade.PEER,
)
elementwise(
    "Axpy",
    "x1 x2",
    "`x1 + x2 * alpha`.",
    lambda x1, x2, alpha: x1 + _with_number(np.multiply, x2, alpha),
    REALS,
    attrs=[Attr("alpha", Kind.FLOAT)],
    formula=lambda x1, x2, alpha: fma(x2, alpha, x1),
    choices=[_FRACTIONS],
    grade=Grade.PEER,
)
elementwise(
    "AxpyV2",
    "x1 x2 alpha",
    "`x1 + x2 * alpha`.",
    lambda x1, x2, alpha: fma(x2, alpha, x1),
    (*REALS, bool_),
    mixed=_MIXED,
    grade=Grade.PEER,
)
elementwise(
    "Sxpy",
    [*alike("x1 x2", REALS, _MIXED), Input("alpha", like="x1", also=_MIXED, optional=True)],
    "`x1 - x2 * alpha`, where `alpha` is 1 if absent.",
    lambda x1, x2, alpha: x1 - (x2 if alpha is None else x2 * alpha),
    formula=lambda x1, x2, alpha: x1 - x2 if alpha is None else fma(-x2, alpha, x1),
    mixed=_MIXED,
    grade=Grade.PEER,
)

_SCALAR = Input("value", REALS)
elementwise(
    "Addcmul",
    [*alike("input_data x1 x2", REALS), _SCALAR],
    "`input_data + value * x1 * x2`.",
    lambda input_data, x1, x2, value: fma(value * x1, x2, input_data),
    output=Output("y", like="input_data"),
    grade=Grade.PEER,
)
elementwise(
    "Addcdiv",
    [*alike("input_data x1 x2", _MIXED), _SCALAR],
    "`input_data + value * x1 / x2`.",
    lambda input_data, x1, x2, value: input_data + _divide(value * x1, x2),
    output=Output("y", like="input_data"),
    **_DIVISOR,
    formula=lambda input_data, x1, x2, value: input_data + value * x1 / x2,
    choices=[_FRACTIONS, _BY_ZERO],
    grade=Grade.PEER,
)
elementwise(
    "Lerp",
    [*alike("start end", FLOATS), Input("weight", like="start", also=_MIXED, domain=_BETWEEN)],
    "`start + weight * (end - start)`, which is exactly `end` at a weight of 1.",
    _lerp,
    output=Output("y", like="start"),
    grade=Grade.PEER,
)

elementwise("Neg", "x", "`-x`.", np.negative, NUMBERS, grade=Grade.PEER)
elementwise("Abs", "x", "`|x|`.", np.abs, REALS, to_float=(complex64,), grade=Grade.PEER)
elementwise("Square", "x", "`x * x`.", np.square, NUMBERS, grade=Grade.PEER)
elementwise(
    "Sign",
    "x",
    "1 where `x` is positive, -1 where it is negative, and otherwise 0, even for NaN.\n\n"
    "A complex number is divided by its magnitude.",
    _sign,
    BASIC,
    grade=Grade.PEER,
)
elementwise(
    "Reciprocal",
    "x",
    "`1 / x`.",
    lambda x: _divide(np.ones((), x.dtype), x, "x"),
    NUMBERS,
    domains={"x": POSITIVE},
    formula=np.reciprocal,
    choices=[_FRACTIONS, _BY_ZERO],
    grade=Grade.PEER,
)


@variant("AddV2", of="Add")
def _add_v2(*inputs: TensorSpec) -> Any:
    """Add under TensorFlow's later name."""
    return inputs, {}


def _add_n_infer(x: tuple[TensorSpec, ...], *, N: int | None) -> TensorSpec:
    require_count(x, N)
    return x[0].with_shape(broadcast_shape(**{f"x{i}": spec for i, spec in enumerate(x)}))


@operator(
    "AddN",
    inputs=[Input("x", NUMBERS, dynamic=True)],
    outputs=[Output("y", like="x")],
    attrs=[Attr("N", Kind.INT, None)],
    infer=_add_n_infer,
    broadcasts=True,
    formula=lambda x, N: reduce(np.add, x),
    choices=["The inputs broadcast.", "`N` may be left out."],
    grade=Grade.PEER,
)
def add_n(x: tuple[Array, ...], *, N: int | None) -> Any:
    """The sum of the `N` tensors in `x`."""
    return reduce(np.add, x)


def bias_shape(x: Shape, data_format: str) -> Shape:
    """The shape in which BiasAdd's bias broadcasts against `x`."""
    return (x[-1],) if data_format.endswith("C") else (x[1], *[1] * (len(x) - 2))


def _bias_add_infer(x: TensorSpec, bias: TensorSpec, *, data_format: str) -> TensorSpec:
    require_min_rank("x", x, 2)
    require_shape("bias", bias, bias_shape(x.shape, data_format)[:1], "the channels of x")
    return x.with_shape(x.shape)


@composed(
    "BiasAdd",
    inputs=alike("x bias", NUMBERS),
    outputs=[Output("y", like="x")],
    attrs=[Attr("data_format", Kind.STRING, "NHWC", one_of("NHWC", "NCHW", "NDHWC", "NCDHW"))],
    infer=_bias_add_infer,
    widen=False,
    grade=Grade.PEER,
)
def bias_add(x: Traced, bias: Traced, *, data_format: str) -> Any:
    """`x` plus one `bias` for each channel: the last axis, or axis 1 if `data_format` is NC..."""
    return x + op.Reshape(bias, bias_shape(x.shape, data_format))
