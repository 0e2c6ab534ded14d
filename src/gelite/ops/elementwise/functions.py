"""The elementary functions, the error function, and rounding."""

import math
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, between
from gelite.core.declaration.domains import NOT_NEGATIVE, POSITIVE, Bounds
from gelite.core.declaration.formula import NoFormula, named
from gelite.core.declaration.operator import Grade
from gelite.core.dtypes import COMPLEXES, FLOATS, NUMBERS, REALS, Array, DTypes, is_integer
from gelite.ops.elementwise.declaration import EXACT, elementwise

_INEXACT = (*FLOATS, *COMPLEXES)
_WITHIN_ONE = Bounds((-1, 1), (-0.95, 0.95))


@named
def erf(x: Array) -> Any:
    return np.vectorize(math.erf, otypes=[float])(x)


@named
def erfc(x: Array) -> Any:
    return np.vectorize(math.erfc, otypes=[float])(x)


@named
def erfinv(x: Array) -> Any:
    return np.vectorize(_inverse_erf, otypes=[float])(x)


def _inverse_erf(x: float) -> float:
    size = abs(x)
    if not size < 1:
        return x * math.inf if size == 1 else math.nan
    y = -NormalDist().inv_cdf((1 - size) / 2) / math.sqrt(2)
    if size < 0.5:  # a step of Newton's method restores the digits that 1 - size has lost
        y -= (math.erf(y) - size) * math.exp(y * y) * math.sqrt(math.pi) / 2
    return math.copysign(y, x)


def _function(
    name: str,
    doc: str,
    function: Callable[..., Any],
    domain: Bounds | None = None,
    dtypes: DTypes = _INEXACT,
    ports: tuple[str, str] = ("x", "y"),
) -> None:
    elementwise(
        name,
        ports[0],
        doc,
        function,
        dtypes,
        to_float=EXACT,
        domains={ports[0]: domain} if domain else None,
        output=ports[1],
        grade=Grade.PEER,
    )


_function("Sqrt", "The square root of `x`.", np.sqrt, NOT_NEGATIVE)
_function("Rsqrt", "`1 / sqrt(x)`.", lambda x: 1 / np.sqrt(x), POSITIVE)
_function("Expm1", "`exp(x) - 1`, accurate near 0.", np.expm1)
_function("Log1p", "`log(1 + x)`, accurate near 0.", np.log1p, Bounds((-1, math.inf), (-0.9, 2)))
_function("Sin", "The sine of `x`, which is in radians.", np.sin)
_function("Cos", "The cosine of `x`, which is in radians.", np.cos)
_function("Tan", "The tangent of `x`, which is in radians.", np.tan)
_function("Asin", "The angle in [-pi/2, pi/2] whose sine is `x`.", np.arcsin, _WITHIN_ONE)
_function("Acos", "The angle in [0, pi] whose cosine is `x`.", np.arccos, _WITHIN_ONE)
_function("Atan", "The angle in [-pi/2, pi/2] whose tangent is `x`.", np.arctan)
_function("Sinh", "The hyperbolic sine of `x`.", np.sinh)
_function("Cosh", "The hyperbolic cosine of `x`.", np.cosh)
_function("Tanh", "The hyperbolic tangent of `x`.", np.tanh)
_function("Asinh", "The inverse of Sinh.", np.arcsinh)
_function("Acosh", "The inverse of Cosh.", np.arccosh, Bounds((1, math.inf), (1, 10)))
_function("Atanh", "The inverse of Tanh.", np.arctanh, _WITHIN_ONE)
_function("Erf", "The error function of `x`.", erf, dtypes=FLOATS)
_function("Erfc", "`1 - Erf(x)`, accurate for large `x`.", erfc, dtypes=FLOATS)
_function("Erfinv", "The inverse of Erf.", erfinv, _WITHIN_ONE, FLOATS, ("input_x", "output_y"))


def _log_of_base(base: float) -> float:
    return 1.0 if base == -1 else math.log(base)


def _affine(x: Array, scale: float, shift: float) -> Array:
    return x if (scale, shift) == (1, 0) else scale * x + shift


@named
def general_exp(x: Array, base: Any, scale: Any, shift: Any) -> Any:
    return np.exp(_affine(x, scale, shift) * _log_of_base(base))


@named
def general_log(x: Array, base: Any, scale: Any, shift: Any) -> Any:
    return np.log(_affine(x, scale, shift)) / _log_of_base(base)


def _plain_or(
    general: Callable[..., Any], ufunc: np.ufunc, x: Array, base: float, scale: float, shift: float
) -> Any:
    return ufunc(x) if (base, scale, shift) == (-1, 1, 0) else general(x, base, scale, shift)


_BASE_SCALE_SHIFT = [
    Attr("base", Kind.FLOAT, -1.0, Check("be above 0, or -1", lambda base: base > 0 or base == -1)),
    Attr("scale", Kind.FLOAT, 1.0),
    Attr("shift", Kind.FLOAT, 0.0),
]
elementwise(
    "Exp",
    "x",
    "`base ** (scale * x + shift)`, where a `base` of -1 stands for e.",
    general_exp,
    _INEXACT,
    to_float=EXACT,
    formula=partial(_plain_or, general_exp, np.exp),
    attrs=_BASE_SCALE_SHIFT,
    grade=Grade.PEER,
)
elementwise(
    "Log",
    "x",
    "The logarithm of `scale * x + shift` to `base`, where -1 stands for e.",
    general_log,
    _INEXACT,
    to_float=EXACT,
    domains={"x": POSITIVE},
    formula=partial(_plain_or, general_log, np.log),
    attrs=_BASE_SCALE_SHIFT,
    grade=Grade.PEER,
)


def _whole(rounding: np.ufunc, x: Array) -> Any:
    return x if is_integer(x.dtype) else rounding(x)


def _nearest_whole(x: Array, decimals: int) -> Any:
    if decimals:
        raise NoFormula  # in float32, the scaling would move values across ties
    return np.rint(x)


for _name, _x, _y, _way, _ufunc in [
    ("Floor", "x", "y", "down", np.floor),
    ("Ceil", "x", "y", "up", np.ceil),
    ("Trunc", "input_x", "output_y", "towards zero", np.trunc),
]:
    _doc = f"`{_x}` rounded {_way} to a whole number."
    elementwise(_name, _x, _doc, partial(_whole, _ufunc), REALS, output=_y, grade=Grade.PEER)
elementwise(
    "Round",
    "x",
    "`x` rounded to `decimals` places. A tie goes to the even neighbour.",
    np.round,
    NUMBERS,
    attrs=[Attr("decimals", Kind.INT, 0, between(-308, 308))],
    formula=_nearest_whole,
    grade=Grade.PEER,
)
