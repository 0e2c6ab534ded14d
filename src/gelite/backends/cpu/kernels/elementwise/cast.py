"""Casts that no formula in float32 can do: those with wide integers, or with float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.elementwise.planners import plan_formula
from gelite.backends.cpu.runtime.direct import IMPLEMENTATIONS, directly, is_small, quietly
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plan_steps
from gelite.backends.cpu.simd import Pointer, cast, larger, select, spans
from gelite.core.call import Call, flatten
from gelite.core.dtypes import (
    HALVES,
    INDICES,
    REALS,
    Array,
    bool_,
    float32,
    float64,
    is_float,
    is_integer,
    uint64,
)


@kernel
def _convert(start: int, stop: int, x: Pointer, y: Pointer, by_way_of: Pointer) -> None:
    for at in spans(start, stop):
        y[at] = cast(x[at], by_way_of)


@kernel
def _saturate(
    start: int, stop: int, x: Pointer, y: Pointer, low: float, high: float, top: int
) -> None:
    """`high` is the first number beyond `top`, as that may have no float."""
    for at in spans(start, stop):
        value = x[at]
        inside = select(value < high, larger(value, low), 0.0)
        y[at] = select(value >= high, top, cast(inside, y))


def _cast(x: Operand, y: Operand, **_: Any) -> Actions:
    if is_small(y.size) or not {x.dtype, y.dtype} <= {*REALS, bool_} - {uint64}:
        raise NoKernel
    if is_float(x.dtype) and is_integer(y.dtype):
        limits = np.iinfo(y.dtype)
        yield _saturate.over(y.size)(x, y, float(limits.min), float(limits.max + 1), limits.max)
    else:
        yield _convert.over(y.size)(x, y, y.view(dtype=float64) if y.dtype in HALVES else y)


IMPLEMENTATIONS["Cast"] = lambda call: plan_formula(call) or plan_steps(call, _cast)


@directly("Cast")
def _as_type(call: Call) -> Callable[[Array], Array] | None:
    """The casts between NumPy's own types in which NumPy's rules are ours."""
    source, target = flatten(call.inputs)[0].dtype, call.outputs[0].dtype
    if source == target or not {source, target} <= {float32, float64, bool_, *INDICES}:
        return None
    if is_float(source) and is_integer(target):
        return None
    return lambda x: quietly(x.astype, target, "C")
