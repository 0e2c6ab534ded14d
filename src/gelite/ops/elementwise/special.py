"""Functions of one or two numbers that are rarer than those of `functions` and `arithmetic`."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import DIVISOR, FRACTION, POSITIVE, with_edge
from gelite.core.declaration.formula import fma
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Output
from gelite.core.dtypes import (
    BASIC,
    COMPLEXES,
    DEVICE_FLOATS,
    FLOATS,
    INTEGERS,
    REALS,
    Array,
    bool_,
    complex64,
    float32,
    int8,
    int16,
    int32,
    is_integer,
    uint8,
)
from gelite.core.tracing import Traced, op
from gelite.ops.elementwise.declaration import EXACT, elementwise
from gelite.ops.ports import alike, attributes, choice, outputs_of


def _arctan2(y: Any, x: Any) -> Any:
    rise, run = np.abs(y), np.abs(x)
    angle = np.arctan(np.where(rise == run, np.where(run == 0, 0, 1), rise / run))
    return np.copysign(np.where(np.copysign(1, x) < 0, math.pi - angle, angle), y)


def _log_add_exp(x1: Any, x2: Any, base: float, scale: float, shift: float) -> Any:
    unit = math.log(base) if base > 0 else 1.0
    gap = np.where(x1 == x2, 0, np.abs(x1 - x2))  # two equal infinities have no difference
    return np.maximum(x1, x2) + np.log1p(np.exp(gap * -unit)) / unit


def _logit(x: Any, eps: float) -> Any:
    if eps >= 0:
        x = np.where(x < eps, eps, np.where(x > 1 - eps, 1 - eps, x))
    # The quotient is near 1 in the middle, where its logarithm would lose digits.
    return np.where(np.abs(x - 0.5) < 0.25, np.log1p((2 * x - 1) / (1 - x)), np.log(x / (1 - x)))


def _sinc(x: Any) -> Any:
    pairs = 2 * np.rint(x / 2)  # exact, unlike a large multiple of pi
    return np.where(x == 0, 1, np.sin(math.pi * (x - pairs)) / (math.pi * x))


def _is_close(x1: Any, x2: Any, rtol: float, atol: float, equal_nan: bool) -> Any:
    gap = np.abs(x1 - x2)
    close = (x1 == x2) | (np.isfinite(gap) & (gap <= atol + rtol * np.abs(x2)))
    return close | (np.isnan(x1) & np.isnan(x2)) if equal_nan else close


def _truncated_remainder(x1: Array, x2: Array) -> Any:
    if not is_integer(x1.dtype):
        return np.fmod(x1, x2)
    return np.where(x2 == 0, ~x1.dtype.type(0), np.fmod(x1, x2))


def _clip_by_norm(x: Any, zeros: Any, ones: Any, floor: Any) -> Any:
    return np.maximum(np.where(x <= zeros, x, np.sqrt(np.where(x > zeros, x, ones))), floor)


def _angle(x: Array) -> Any:
    if x.dtype.kind == "c":
        return np.angle(x)
    return np.where(np.isnan(x), x, np.where(x < 0, math.pi, 0))


_TRUTH = Output("y", (bool_,))

elementwise(
    "Atan2",
    "x1 x2",
    "The angle of the point whose coordinates are `x2` and `x1`, from -pi to pi.",
    np.arctan2,
    formula=_arctan2,
    grade=Grade.PEER,
)
elementwise(
    "Xlogy",
    "x1 x2",
    "`x1 * log(x2)`, but 0 where `x1` is 0 and `x2` is not NaN.",
    lambda x1, x2: np.where((x1 == 0) & ~np.isnan(x2), 0, x1 * np.log(x2)),
    (*FLOATS, *COMPLEXES),
    domains={"x2": with_edge(POSITIVE)},
    grade=Grade.PEER,
)
elementwise(
    "LogAddExp",
    "x1 x2",
    "`log(exp(x1) + exp(x2))`, without overflow.",
    _log_add_exp,
    attrs=[
        Attr("base", Kind.FLOAT, -1.0, Check("be -1 or above 1", lambda x: x == -1 or x > 1)),
        choice("scale", 1.0),
        choice("shift", 0.0),
    ],
    choices=["The attributes are unconfirmed. A `base` other than -1 takes the place of e."],
    grade=Grade.PEER,
)
elementwise(
    "Logit",
    "x",
    "`log(x / (1 - x))`. Unless `eps` is negative, `x` is first held to `[eps, 1 - eps]`.",
    _logit,
    attrs=attributes(eps=-1.0),
    domains={"x": with_edge(FRACTION)},
    grade=Grade.PEER,
)
elementwise("Sinc", "x", "`sin(pi * x) / (pi * x)`, and 1 at 0.", _sinc, grade=Grade.PEER)
elementwise(
    "Power",
    "x",
    "`(x * scale + shift) ** power`.",
    lambda x, power, scale, shift: np.power(fma(x, scale, shift), power),
    attrs=attributes(power=1.0, scale=1.0, shift=0.0),
    domains={"x": with_edge(POSITIVE)},
    grade=Grade.CONFIRMED,
)
elementwise(
    "Heaviside",
    "input values",
    "1 where `input` is positive, `values` where it is 0, and 0 elsewhere, also for NaN.",
    lambda x, values: np.where(x == 0, values, np.where(x > 0, 1, 0)),
    output="output",
    grade=Grade.PEER,
)
elementwise(
    "DivNoNan",
    "x1 x2",
    "`x1 / x2`, but 0 where `x2` is 0. Integers are rounded towards zero.",
    lambda x1, x2: np.where(x2 == 0, 0, x1 / x2),
    (*FLOATS, int32, int8, uint8),
    grade=Grade.PEER,
)
elementwise(
    "MulNoNan",
    "x1 x2",
    "`x1 * x2`, but 0 where `x2` is 0.",
    lambda x1, x2: np.where(x2 == 0, 0, x1 * x2),
    (*FLOATS, int32),
    grade=Grade.CONFIRMED,
)
elementwise(
    "FusedMulAddN",
    "x1 x2 x3",
    "`x1 * x3 + x2`. The device takes an `x3` of one element.",
    lambda x1, x2, x3: fma(x1, x3, x2),
    (*DEVICE_FLOATS, int32, int16),
    grade=Grade.CONFIRMED,
)
elementwise(
    "TruncateMod",
    "x1 x2",
    "The remainder with the sign of `x1`. A zero `x2` gives NaN, or for integers all bits set.",
    _truncated_remainder,
    REALS,
    formula=np.fmod,
    domains={"x2": DIVISOR},
    grade=Grade.CONFIRMED,
)
elementwise(
    "ClipByNormNoDivSum",
    "x greater_zeros select_ones maximum_ones",
    "`sqrt(x)` where `x > greater_zeros` and `x` elsewhere, but at least `maximum_ones`. For NaN, "
    "the root is that of `select_ones`.",
    _clip_by_norm,
    grade=Grade.CONFIRMED,
)
elementwise(
    "Gcd",
    "x1 x2",
    "The greatest common divisor.",
    np.gcd,
    INTEGERS,
    formula=None,
    grade=Grade.PEER,
)
elementwise(
    "IsClose",
    "x1 x2",
    "Whether `|x1 - x2| <= atol + rtol * |x2|`. An infinity is close only to itself.",
    lambda x1, x2, **attrs: _is_close(x1 * 1.0, x2 * 1.0, **attrs),
    BASIC,
    formula=_is_close,
    output=_TRUTH,
    attrs=attributes(rtol=1e-5, atol=1e-8, equal_nan=False),
    grade=Grade.PEER,
)
for _name, _doc, _test, _dtypes in [
    ("IsNegInf", "is minus infinity", lambda x: x == -np.inf, FLOATS),
    ("IsPosInf", "is plus infinity", lambda x: x == np.inf, FLOATS),
    ("Signbit", "has a minus sign, as -0.0 has", lambda x: np.copysign(1, x) < 0, REALS),
]:
    elementwise(_name, "x", f"Whether `x` {_doc}.", _test, _dtypes, output=_TRUTH, grade=Grade.PEER)
elementwise(
    "AngleV2",
    "x",
    "The angle of a complex number, in float32. That of a real one is pi or 0.",
    _angle,
    DEVICE_FLOATS,
    to_float=(complex64, *EXACT),
    grade=Grade.PEER,
)


@composed(
    "Polar",
    inputs=alike("abs angle", (float32,)),
    outputs=outputs_of("y", complex64),
    grade=Grade.PEER,
)
def _polar(size: Traced, angle: Traced) -> Traced:
    """The complex number `abs * (cos(angle) + i * sin(angle))`. The inputs broadcast."""
    return op.Complex(size * op.Cos(angle), size * op.Sin(angle))
