"""Numbers of any dtype as integers in the same order, which is what ranking compares."""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.planning import NoKernel
from gelite.backends.cpu.simd import Pointer, Vector, cast, inline, reinterpret, select
from gelite.core.dtypes import DType, int32, int64, is_float, uint32, uint64


class Keys(NamedTuple):
    """`encode(x, like, top)` gives keys of the type of `like`, in which `top` is the largest."""

    encode: Any
    top: int
    flip: int  # all ones where the largest is to come first


@inline
def _float_keys(x: Vector, like: Pointer, top: int) -> Vector:
    bits = reinterpret(x + 0.0, like)  # the sum makes the two zeros one
    return select(x != x, top, select(bits < 0, bits ^ top, bits))


@inline
def _integer_keys(x: Vector, like: Pointer, top: int) -> Vector:
    return cast(x, like)


def keys_for(dtype: DType, descending: bool) -> tuple[Keys, DType]:
    if dtype == uint64 or dtype.kind == "c":
        raise NoKernel
    held = int64 if dtype.itemsize == 8 or dtype == uint32 else int32
    encode = _float_keys if is_float(dtype) else _integer_keys
    return Keys(encode, np.iinfo(held).max, -int(descending)), held
