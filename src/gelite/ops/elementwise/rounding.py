"""The rounding that a simulated device does to a tensor, which keeps its own dtype."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.formula import NoFormula, applied
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, Array, DType, bfloat16, float16, float32, is_float, round_to

DEVICE_ROUND = "internal.DeviceRound"
_HF32_DIGITS = 12  # with the leading one


class Rounding(NamedTuple):
    """To `dtype`, where float32 stands for HF32. If it `saturates`, a value beyond the range
    becomes the largest one, and NaN becomes 0."""

    dtype: DType
    saturates: bool = False

    @property
    def precision(self) -> str:
        return "hf32" if self.dtype == float32 else self.dtype.name

    @property
    def name(self) -> str:
        return f"saturated_{self.precision}" if self.saturates else self.precision

    @property
    def largest(self) -> float:
        return float(ml_dtypes.finfo(self.dtype).max)

    @np.errstate(all="ignore")
    def apply(self, x: Array) -> Array:
        if not is_float(x.dtype):
            return x
        wide = x if x.itemsize >= 4 else x.astype(float32)
        if self == HF32:
            fraction, exponent = np.frexp(wide)
            exact = np.ldexp(np.rint(fraction * 2**_HF32_DIGITS), exponent - _HF32_DIGITS)
            return round_to(exact, x.dtype)
        if self.saturates:
            wide = np.where(np.isnan(wide), 0, np.clip(wide, -self.largest, self.largest))
        return round_to(round_to(wide, self.dtype).astype(float32), x.dtype)


HF32 = Rounding(float32)
_OF_HALVES = [Rounding(dtype, mode) for dtype in (float16, bfloat16) for mode in (False, True)]
ROUNDINGS = {each.name: each for each in (*_OF_HALVES, HF32)}

# For a fused operator in float32, whose every step is followed by this rounding.
ROUNDING = Attr("rounding", Kind.STRING, None, one_of(*(each.name for each in _OF_HALVES)))


def _formula(x: Any, *, rounding: str) -> Any:
    if not is_float(x.dtype):
        raise NoFormula
    return applied(f"as_{rounding}", [x])


@operator(
    "DeviceRound",
    inputs=[Input("x", ALL)],
    outputs=[Output("y", like="x")],
    attrs=[Attr("rounding", Kind.STRING, check=one_of(*ROUNDINGS))],
    widen=False,
    broadcasts=True,
    formula=_formula,
    unchanged=lambda x, rounding: None if is_float(x.dtype) else 0,
    generation=Generation.INTERNAL,
    grade=Grade.DECIDED,
)
def device_round(x: Array, *, rounding: str) -> Array:
    """Floats rounded to nearest even at a lower precision. Other types pass unchanged."""
    return ROUNDINGS[rounding].apply(x)
