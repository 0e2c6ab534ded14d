"""Element types, the sets of them that operators accept, and rounding between them."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gelite.core.data import coded_floats
from gelite.core.errors import ArgumentTypeError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
DTypes: TypeAlias = tuple[DType, ...]

float16: DType = np.dtype(np.float16)
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
float8_e4m3fn: DType = np.dtype(ml_dtypes.float8_e4m3fn)
float8_e5m2: DType = np.dtype(ml_dtypes.float8_e5m2)
float8_e8m0: DType = np.dtype(ml_dtypes.float8_e8m0fnu)
float4_e2m1: DType = np.dtype(ml_dtypes.float4_e2m1fn)
hifloat8: DType = coded_floats.HIFLOAT8
float4_e1m2: DType = coded_floats.FLOAT4_E1M2
int4: DType = np.dtype(ml_dtypes.int4)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
uint8: DType = np.dtype(np.uint8)
uint16: DType = np.dtype(np.uint16)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
bool_: DType = np.dtype(np.bool_)
complex32: DType = np.dtype(ml_dtypes.complex32)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)
string: DType = np.dtype(np.str_)  # stands for text and bytes of every length

# Within a set, a Python number takes the first dtype of its kind that holds it.
HALVES = (float16, bfloat16)
DEVICE_FLOATS = (float32, *HALVES)
FLOATS = (*DEVICE_FLOATS, float64)
INDICES = (int32, int64)
INTEGERS = (*INDICES, int8, int16, uint8, uint16, uint32, uint64)
REALS = (*FLOATS, *INTEGERS)
COMPLEXES = (complex64, complex128)
NUMBERS = (*REALS, *COMPLEXES)
BASIC = (*NUMBERS, bool_)
FLOAT8S = (float8_e4m3fn, float8_e5m2, hifloat8)
FLOAT4S = (float4_e2m1, float4_e1m2)
NARROW_FLOATS = (*FLOAT8S, *FLOAT4S, float8_e8m0)
CODED = (hifloat8, float4_e1m2)  # NumPy can only move these; see `gelite.core.data.coded_floats`
STORED = (*BASIC, int4, *NARROW_FLOATS, complex32)
ALL = (*STORED, string)

_BY_NAME = {dtype.name: dtype for dtype in ALL} | {
    "float": float32,  # as in GE, and unlike NumPy
    "fp32": float32,
    "half": float16,
    "fp16": float16,
    "bf16": bfloat16,
    "double": float64,
    "string": string,
    "fp8_e4m3fn": float8_e4m3fn,
    "fp8_e5m2": float8_e5m2,
    "float8_e8m0": float8_e8m0,
    "float4_e2m1": float4_e2m1,
    "fp4x2_e2m1": float4_e2m1,
    "float4_e1m2": float4_e1m2,
    "fp4x2_e1m2": float4_e1m2,
}

_BY_GE_NUMBER = {
    0: float32, 1: float16, 2: int8, 3: int32, 4: uint8, 6: int16, 7: uint16, 8: uint32, 9: int64,
    10: uint64, 11: float64, 12: bool_, 13: string, 16: complex64, 17: complex128, 27: bfloat16,
    29: int4, 33: complex32, 34: hifloat8, 35: float8_e5m2, 36: float8_e4m3fn, 37: float8_e8m0,
    40: float4_e2m1, 41: float4_e1m2,
}  # fmt: skip
_OWN = frozenset(map(id, ALL))
_VENDORS_NAMES = {
    float8_e8m0: "float8_e8m0",
    float4_e2m1: "float4_e2m1",
    float4_e1m2: "float4_e1m2",
}
_ANY_FLOAT = frozenset({*FLOATS, *NARROW_FLOATS})
_GE_NUMBERS = {dtype: number for number, dtype in _BY_GE_NUMBER.items()}


def as_dtype(value: Any) -> DType:
    """The dtype meant by a name (`"float16"`, `"DT_FLOAT"`), a type, or a `ge::DataType` number."""
    if id(value) in _OWN:
        return value  # type: ignore[no-any-return]
    found: DType | None = None
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        found = _BY_GE_NUMBER.get(int(value))
    elif isinstance(value, np.dtype | type):
        found = canonical(np.dtype(value))
    elif isinstance(value, str) or type(value).__module__ == "torch":
        found = _BY_NAME.get(str(value).lower().removeprefix("dt_").removeprefix("torch."))
    if found is None or found not in ALL:
        raise ArgumentTypeError(f"{value!r} is not a dtype that gelite supports")
    return found


def canonical(dtype: DType) -> DType:
    """`dtype` as it appears in the sets above: native byte order, and one type for all strings."""
    if dtype.kind in "SUT":
        return string
    return dtype if dtype.isnative else dtype.newbyteorder()


def ge_number(dtype: DType) -> int:
    """The `ge::DataType` number, by which attributes name a type."""
    return _GE_NUMBERS[dtype]


def is_float(dtype: DType) -> bool:
    return dtype in _ANY_FLOAT


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c" or dtype == complex32


def name_of(dtype: DType) -> str:
    """The vendor's name for it, which for a few narrow floats is not NumPy's."""
    return _VENDORS_NAMES.get(dtype) or dtype.name


def float_info(dtype: DType) -> Any:
    """`finfo`, for every float, and for the parts of a complex type."""
    dtype = float16 if dtype == complex32 else dtype
    return coded_floats.INFO[dtype] if dtype in CODED else ml_dtypes.finfo(dtype)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype == int4


def compute_dtype(dtype: DType) -> DType:
    """The type in which kernels do arithmetic on `dtype`."""
    return float32 if dtype in HALVES else dtype


def promoted(*dtypes: DType) -> DType:
    """The dtype for a result of all these: any float outranks any integer."""
    return reduce(_promoted_pair, dtypes)


def _promoted_pair(first: DType, second: DType) -> DType:
    if first == second:
        return first
    inexact = [dtype for dtype in (first, second) if is_float(dtype) or dtype.kind == "c"]
    if len(inexact) == 1:
        return inexact[0]
    return np.promote_types(compute_dtype(first), compute_dtype(second))


def listed(dtypes: Iterable[DType]) -> str:
    """`float32, float16 or bfloat16`, for messages."""
    *rest, last = dict.fromkeys(map(name_of, dtypes))
    return f"{', '.join(rest)} or {last}" if rest else last


def computable(array: Array) -> Array:
    """The same numbers in a type that NumPy computes with and converts from, if theirs is none."""
    if array.dtype.kind not in "VW" or array.dtype == bfloat16:
        return array
    if array.dtype in CODED:
        return coded_floats.decoded(array)
    return array.astype({complex32: complex64, int4: int8}.get(array.dtype, float32))


def round_to(values: Any, dtype: DType) -> Array:
    """`values` as an array of `dtype`, rounded once, to nearest even."""
    array = np.asarray(values)
    if canonical(array.dtype) == dtype:
        return array
    array = computable(array)
    with np.errstate(all="ignore"):
        if dtype in CODED:
            return coded_floats.encoded(array.astype(float64), dtype)
        if dtype == float8_e8m0:
            return coded_floats.power_below(array.astype(float64)).view(dtype)
        if dtype == complex32:
            parts = np.stack([array.real, array.imag], axis=-1)
            return parts.astype(float16).view(dtype)[..., 0]
        if dtype == float4_e2m1:  # ml_dtypes makes -0 of NaN
            array = np.where(np.isnan(array), array.dtype.type(0), array)
        if array.dtype == float64 and is_float(dtype) and dtype not in (float32, float16):
            array = _round_to_odd(array)
        return array.astype(dtype)


def _round_to_odd(wide: Array) -> Array:
    # ml_dtypes narrows by way of float32. A sticky last bit keeps that from rounding twice.
    nearest = wide.astype(float32)
    inexact = np.isfinite(nearest) & (nearest != wide)
    towards_zero = nearest.view(uint32) - (np.abs(nearest) > np.abs(wide))
    return np.where(inexact, towards_zero | 1, nearest.view(uint32)).view(float32)
