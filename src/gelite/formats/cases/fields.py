"""The values in a case file, checked: names, shapes, dtypes, formats and numbers."""

import math
import reprlib
from typing import Any

import numpy as np

from gelite.core.data.layouts import FORMAT_NUMBERS
from gelite.core.dtypes import Array, DType, as_dtype, uint8
from gelite.core.errors import FormatError
from gelite.core.rules import MAX_RANK, ceil_div
from gelite.core.tensor_spec import Shape
from gelite.formats.cases.case import Range

_FORMATS = {name.upper(): name for name in FORMAT_NUMBERS}


def wrong(key: str, wanted: str, value: Any) -> FormatError:
    return FormatError(f"{key} must be {wanted}, got {reprlib.repr(value)}")


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def as_text(key: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise wrong(key, "a name", value)
    return value.strip()


def as_shape(key: str, value: Any) -> Shape:
    if not is_list(value) or len(value) > MAX_RANK:
        raise wrong(key, f"a list of at most {MAX_RANK} sizes", value)
    if not all(type(dim) is int and -2 <= dim < 2**63 for dim in value):
        raise wrong(key, "a list of whole numbers from -1 up", value)
    return tuple(value)


def as_format(key: str, value: Any) -> str:
    name = as_text(key, value).upper().removeprefix("FORMAT_")
    if name not in _FORMATS:
        raise wrong(key, "a format such as ND, NCHW or NC1HWC0", value)
    return _FORMATS[name]


def as_type(key: str, value: Any) -> DType:
    return as_dtype(as_text(key, value))


def as_number(key: str, value: Any) -> float:
    """A float. Text may spell one too, as JSON has no other way to write inf."""
    try:
        if not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise wrong(key, "a number", value)


def as_range(key: str, value: Any) -> Range:
    if not is_list(value) or len(value) != 2:
        raise wrong(key, "a pair of numbers", value)
    return as_number(key, value[0]), as_number(key, value[1])


def as_limit(key: str, value: Any) -> float:
    if not 0 <= (number := as_number(key, value)) < math.inf:
        raise wrong(key, "a number from 0 up", value)
    return number


def as_values(key: str, value: Any) -> Array:
    try:
        array = np.array(value)
    except (ValueError, OverflowError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise wrong(key, "a number or an even list of numbers", value)
    return array


def as_flag(key: str, value: Any) -> bool:
    spelled = str(value).strip().lower() if isinstance(value, str | int) else ""
    if spelled not in ("true", "1", "yes", "y", "false", "0", "no", "n"):
        raise wrong(key, "true or false", value)
    return spelled in ("true", "1", "yes", "y")


def as_key(text: str) -> str:
    """A key or a column heading, however its writer spaced and capitalised it."""
    return "_".join(text.lower().replace("-", " ").split())


def as_typed_shape(key: str, value: Any, shape: Shape) -> tuple[DType, Shape]:
    """A uint1 becomes the bytes that hold it, eight elements of the last axis to each."""
    if as_text(key, value).lower().removeprefix("dt_") != "uint1":
        return as_type(key, value), shape
    return uint8, (*shape[:-1], *(ceil_div(x, 8) if x > 0 else x for x in shape[-1:]))
