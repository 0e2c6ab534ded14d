"""The narrow floats that `ml_dtypes` lacks or rounds otherwise than the vendor does.

NumPy has no type for hifloat8 and float4_e1m2. An element is therefore a record of one opaque byte,
its code. NumPy moves such records, and refuses to take them for numbers: that needs Cast.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


# NumPy names a record type by its class and its bits.
class hifloat(np.void): ...  # type: ignore[misc]


class float4_e1m2_in(np.void): ...  # type: ignore[misc]


HIFLOAT8 = np.dtype((hifloat, [("hifloat8", "V1")]))
FLOAT4_E1M2 = np.dtype((float4_e1m2_in, [("float4_e1m2", "V1")]))

_HIFLOAT_NAN = 0x80
# By the lowest code of a range: the bits of its exponent, and those of its mantissa.
_HIFLOAT_RANGES = {0x60: (4, 1), 0x40: (3, 2), 0x20: (2, 3), 0x10: (1, 3), 0x08: (0, 3)}


class Info(NamedTuple):
    """What gelite asks of `finfo`. hifloat8's `eps` is that near 1, where it is finest."""

    dtype: np.dtype[Any]
    max: float
    eps: float
    smallest_normal: float
    smallest_subnormal: float
    nmant: int


INFO = {
    HIFLOAT8: Info(HIFLOAT8, 32768.0, 2.0**-3, 2.0**-15, 2.0**-22, 3),
    FLOAT4_E1M2: Info(FLOAT4_E1M2, 1.75, 0.25, 1.0, 0.25, 2),
}


def _hifloat_magnitude(code: int) -> float:
    """The code of infinity gets the value that it would have as a number."""
    for first, (exponent_bits, mantissa_bits) in _HIFLOAT_RANGES.items():
        if code >= first:
            field, mantissa = divmod(code - first, 2**mantissa_bits)
            negative, rest = divmod(field, 2 ** max(exponent_bits - 1, 0))
            exponent = (2**exponent_bits // 2 + rest) * (-1 if negative else 1)
            return float(2.0**exponent * (1 + mantissa / 2**mantissa_bits))
    return 2.0 ** (code - 23) if code else 0.0


@cache
def _hifloat_magnitudes() -> NDArray[np.float32]:
    return np.array([_hifloat_magnitude(code) for code in range(128)], np.float32)


@cache
def _values(dtype: np.dtype[Any]) -> NDArray[np.float32]:
    """By byte."""
    if dtype == FLOAT4_E1M2:
        quarters = np.arange(8, dtype=np.float32) / 4
        return np.tile(np.concatenate([quarters, -quarters]), 16)
    sizes = np.where(_hifloat_magnitudes() > INFO[dtype].max, np.inf, _hifloat_magnitudes())
    return np.concatenate([sizes, [np.nan], -sizes[1:]]).astype(np.float32)


def decoded(array: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(_values(array.dtype)[array.view(np.uint8)])


def encoded(values: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
    """hifloat8 takes ties away from zero. float4 takes them to even, and saturates."""
    sizes, is_nan = np.abs(values), np.isnan(values)
    if dtype == FLOAT4_E1M2:
        codes = np.where(is_nan, 0, np.minimum(np.rint(4 * sizes), 7) + 8 * np.signbit(values))
    else:
        order = _hifloat_magnitudes().argsort()
        ladder = _hifloat_magnitudes()[order]
        codes = order[np.searchsorted((ladder[:-1] + ladder[1:]) / 2, sizes, side="right")]
        codes = np.where(is_nan, _HIFLOAT_NAN, codes + 0x80 * ((values < 0) & (codes > 0)))
    return codes.astype(np.uint8).view(dtype)


def power_below(values: NDArray[np.float64]) -> NDArray[np.uint8]:
    """The float8_e8m0 code of the power of two at or below each value, or that of NaN."""
    exponents = np.frexp(values)[1] - 1
    valid = (values > 0) & (values < 2.0**128)
    return np.where(valid, np.maximum(exponents + 127, 0), 255).astype(np.uint8)
