"""The roundings of `gelite.ops.elementwise.rounding`, on vectors of float32."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from gelite.backends.cpu.simd import (
    Pointer,
    Vector,
    as_bfloat16,
    as_float16,
    as_stored,
    inline,
    larger,
    reinterpret,
    select,
    smaller,
)
from gelite.ops.elementwise.rounding import ROUNDINGS

_LARGEST_FLOAT16, _LARGEST_BFLOAT16 = (ROUNDINGS[x].largest for x in ("float16", "bfloat16"))
_HF32_DROPPED = 12  # bits of float32's fraction

# Rounds one step of a fused kernel, given a pointer of the result's dtype.
StepRounding: TypeAlias = Callable[[Vector, Pointer], Vector]


@inline
def _held(x: Vector, largest: float) -> Vector:
    return smaller(largest, larger(-largest, select(x == x, x, 0.0)))


@inline
def as_saturated_float16(x: Vector) -> Vector:
    return as_float16(_held(x, _LARGEST_FLOAT16))


@inline
def as_saturated_bfloat16(x: Vector) -> Vector:
    return as_bfloat16(_held(x, _LARGEST_BFLOAT16))


@inline
def as_hf32(x: Vector) -> Vector:
    bits = reinterpret(x, np.int32)
    raised = bits + ((1 << _HF32_DROPPED - 1) - 1) + ((bits >> _HF32_DROPPED) & 1)
    return select(x == x, reinterpret(raised & -(1 << _HF32_DROPPED), x), x)


_FUNCTIONS: dict[str, Any] = {
    "float16": as_float16,
    "bfloat16": as_bfloat16,
    "saturated_float16": as_saturated_float16,
    "saturated_bfloat16": as_saturated_bfloat16,
}


@inline
def _as_result(x: Vector, y: Pointer) -> Vector:
    return as_stored(x, y)


@cache
def step_rounding(rounding: str | None, *, in_range: bool = False) -> StepRounding:
    """The function for a `rounding` attribute. Values that are `in_range` need no saturation."""
    if rounding is None:
        return _as_result
    function = _FUNCTIONS[ROUNDINGS[rounding].precision if in_range else rounding]

    @inline
    def rounded(x: Vector, y: Pointer) -> Vector:
        return function(x)

    return rounded
