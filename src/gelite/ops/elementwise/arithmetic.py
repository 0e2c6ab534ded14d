"""Arithmetic and the elementary functions. Integers wrap around on overflow."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gelite.core.attributes import Attr, Check, Kind, one_of
from gelite.core.composition import Traced, composed, op
from gelite.core.domains import DIVISOR, NOT_NEGATIVE, POSITIVE
from gelite.core.dtypes import (
    BASIC,
    COMPLEXES,
    FLOATS,
    INDICES,
    NUMBERS,
    REALS,
    Array,
    is_integer,
)
from gelite.core.errors import ArgumentError
from gelite.core.formula import NoFormula, fma, named
from gelite.core.operator import Grade
from gelite.core.registry import operator, variant
from gelite.core.rules import broadcast_shape, require_min_rank, require_shape
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.elementwise.cast import saturated
from gelite.ops.elementwise.declaration import alike, elementwise, neutral
from gelite.ops.operands import require_count

_INEXACT = (*FLOATS, *COMPLEXES)
_MIXED = (*FLOATS, *INDICES)
_FRACTIONS = "On integers, a result with a fraction is rounded towards zero."
_BY_ZERO = "Integer division by zero is an error."


def _require_divisor(name: str, divisor: Array) -> None:
    if is_integer(divisor.dtype) and not divisor.all():
        raise ArgumentError(f"{name} must hold no zero in an integer division, got 0")


def _divide(x1: Array, x2: Array, divisor: str = "x2") -> Any:
    _require_divisor(divisor, x2)
    return (x1 - np.fmod(x1, x2)) // x2 if is_integer(x1.dtype) else x1 / x2


def _floored(ufunc: np.ufunc) -> Callable[[Array, Array], Any]:
    def formula(x1: Array, x2: Array) -> Any:
        _require_divisor("x2", x2)
        return ufunc(x1, x2)

    return formula


def _power(x1: Array, x2: Array) -> Any:
    if not (is_integer(x1.dtype) and is_integer(x2.dtype)):
        # NumPy takes a square root for a lone exponent of 0.5, which differs at -inf.
        return np.where(np.isneginf(x1.real) & (x2 == 0.5), np.inf, np.power(x1, x2))
    # Of the negative powers, only those of 1 and -1 keep a whole part.
    whole = np.power(x1, np.where(x2 < 0, x2 & 1, x2))
    return np.where((x2 < 0) & (np.abs(x1) != 1), 0, whole)


@named
def erf(x: Array) -> Any:
    return np.vectorize(math.erf, otypes=[float])(x)


def _with_number(ufunc: np.ufunc, x: Array, value: float) -> Any:
    if not is_integer(x.dtype):
        return ufunc(x, value)
    if value.is_integer():
        return ufunc(x, np.array(int(value) % 2**64, np.uint64).astype(x.dtype))
    return saturated(ufunc(x, value), x.dtype)


elementwise(
    "Add",
    "x1 x2",
    "`x1 + x2`.",
    np.add,
    BASIC,
    unchanged=neutral(-0.0, either_side=True),
    grade=Grade.PEER,
)
elementwise(
    "Sub", "x1 x2", "`x1 - x2`.", np.subtract, NUMBERS, unchanged=neutral(0.0), grade=Grade.PEER
)
elementwise(
    "Mul",
    "x1 x2",
    "`x1 * x2`.",
    np.multiply,
    BASIC,
    mixed=_MIXED,
    unchanged=neutral(1.0, either_side=True),
    grade=Grade.PEER,
)
for _name in ("Div", "RealDiv"):
    elementwise(
        _name,
        "x1 x2",
        "`x1 / x2`.",
        _divide,
        NUMBERS,
        domains={"x2": DIVISOR},
        unchanged=neutral(1.0),
        choices=[_FRACTIONS, _BY_ZERO],
        grade=Grade.PEER,
    )
elementwise(
    "FloorDiv",
    "x1 x2",
    "The exact quotient `x1 / x2`, rounded down, as by Python's `//`.",
    _floored(np.floor_divide),
    REALS,
    domains={"x2": DIVISOR},
    formula=None,
    choices=[_BY_ZERO],
    grade=Grade.PEER,
)
elementwise(
    "FloorMod",
    "x1 x2",
    "The remainder of FloorDiv, which has the sign of `x2`.",
    _floored(np.mod),
    REALS,
    domains={"x2": DIVISOR},
    formula=None,
    choices=[_BY_ZERO],
    grade=Grade.PEER,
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
    "`(x1 - x2) ** 2`.",
    lambda a, b: np.square(a - b),
    REALS,
    grade=Grade.PEER,
)
for _name, _symbol, _ufunc in [("Adds", "+", np.add), ("Muls", "*", np.multiply)]:
    elementwise(
        _name,
        "x",
        f"`x {_symbol} value`.",
        partial(_with_number, _ufunc),
        NUMBERS,
        attrs=[Attr("value", Kind.FLOAT)],
        unchanged=(lambda x, value: 0 if value == 1 else None) if _name == "Muls" else None,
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
    REALS,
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

elementwise("Neg", "x", "`-x`.", np.negative, NUMBERS, grade=Grade.PEER)
elementwise("Abs", "x", "`|x|`.", np.abs, REALS, grade=Grade.PEER)
elementwise("Square", "x", "`x * x`.", np.square, NUMBERS, grade=Grade.PEER)
elementwise("Floor", "x", "`x` rounded down to a whole number.", np.floor, grade=Grade.PEER)
elementwise("Ceil", "x", "`x` rounded up to a whole number.", np.ceil, grade=Grade.PEER)
elementwise(
    "Sqrt",
    "x",
    "The square root of `x`.",
    np.sqrt,
    _INEXACT,
    domains={"x": NOT_NEGATIVE},
    grade=Grade.PEER,
)
elementwise(
    "Rsqrt",
    "x",
    "`1 / sqrt(x)`.",
    lambda x: 1 / np.sqrt(x),
    _INEXACT,
    domains={"x": POSITIVE},
    grade=Grade.PEER,
)
elementwise("Sin", "x", "The sine of `x`, which is in radians.", np.sin, _INEXACT, grade=Grade.PEER)
elementwise(
    "Cos", "x", "The cosine of `x`, which is in radians.", np.cos, _INEXACT, grade=Grade.PEER
)
elementwise("Erf", "x", "The error function of `x`.", erf, grade=Grade.PEER)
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


def _log_of_base(base: float) -> float:
    return 1.0 if base == -1 else math.log(base)


def _affine(x: Array, scale: float, shift: float) -> Array:
    return x if (scale, shift) == (1, 0) else scale * x + shift


def _without_attributes(ufunc: np.ufunc, x: Array, base: float, scale: float, shift: float) -> Any:
    if (base, scale, shift) != (-1, 1, 0):
        raise NoFormula  # the function would magnify the float32 rounding of its argument
    return ufunc(x)


_BASE_SCALE_SHIFT = [
    Attr("base", Kind.FLOAT, -1.0, Check("be above 0, or -1", lambda base: base > 0 or base == -1)),
    Attr("scale", Kind.FLOAT, 1.0),
    Attr("shift", Kind.FLOAT, 0.0),
]
elementwise(
    "Exp",
    "x",
    "`base ** (scale * x + shift)`, where a `base` of -1 stands for e.",
    lambda x, base, scale, shift: np.exp(_affine(x, scale, shift) * _log_of_base(base)),
    _INEXACT,
    formula=partial(_without_attributes, np.exp),
    attrs=_BASE_SCALE_SHIFT,
    grade=Grade.PEER,
)
elementwise(
    "Log",
    "x",
    "The logarithm of `scale * x + shift` to `base`, where -1 stands for e.",
    lambda x, base, scale, shift: np.log(_affine(x, scale, shift)) / _log_of_base(base),
    _INEXACT,
    domains={"x": POSITIVE},
    formula=partial(_without_attributes, np.log),
    attrs=_BASE_SCALE_SHIFT,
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
