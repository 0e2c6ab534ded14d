"""What the passes that recognise chains of elementwise steps share."""

from typing import Any

import numpy as np

from gelite.core.dtypes import Array, float32, float64
from gelite.core.rules import Ints, normalize_axes
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.views import after_reshapes
from gelite.ops.elementwise.rounding import DEVICE_ROUND, HF32

_LARGEST_FACTOR = 1e30  # so that folding constants cannot overflow where the steps would not


def other_input(step: Step, value: Value) -> Value:
    """The input of a binary step that is not `value`."""
    first, second = step.by_port
    return second if first is value else first  # type: ignore[no-any-return]


def constant_factor(step: Step, value: Value) -> Array | None:
    """The constant that `step` multiplies `value` by, if that is what it does.

    A reciprocal may move the last bit, so only in float32 does a division count.
    """
    label = step.operator.label
    if step.output.spec != value.spec:
        return None
    if label == "Muls":
        return np.array(step.attrs["value"], float64)
    is_dividend = label in ("RealDiv", "Div") and step.inputs[0] is value
    if label != "Mul" and not (is_dividend and value.spec.dtype == float32):
        return None
    constant = other_input(step, value).constant
    if constant is None or constant.dtype != value.spec.dtype:
        return None
    wide = constant.astype(float64)
    if not is_dividend:
        return wide
    with np.errstate(all="ignore"):
        return np.asarray(1 / wide) if is_tame(wide, 1 / wide) else None


def is_tame(*constants: Any) -> bool:
    return all((np.abs(x) < _LARGEST_FACTOR).all() for x in constants)


def scalar_of(value: Value, beside: Value) -> float | None:
    """The number in a constant that leaves the shape and the dtype of `beside` as they are."""
    constant, spec = value.constant, beside.spec
    if constant is None or constant.size != 1 or constant.ndim > spec.rank:
        return None
    return float(constant.item()) if constant.dtype == spec.dtype else None


def constant_term(step: Step, value: Value) -> float | None:
    """The number that `step` adds to `value`, if that is what it does."""
    if step.matches(["Adds"]):
        return float(step.attrs["value"])
    return scalar_of(other_input(step, value), value) if step.matches(["Add"]) else None


def divides(step: Step, divisor: Value) -> bool:
    return step.matches(["RealDiv", "Div"]) and step.inputs[1] is divisor


def kept_axes(reduction: Step) -> Ints:
    """The axes of a reduction, or none unless it keeps them."""
    axes = reduction.input("axes").spec
    if not reduction.attrs["keep_dims"] or not axes.size:
        return ()
    return normalize_axes(axes.ints(), reduction.output.spec.rank)


def rounding_after(value: Value) -> tuple[str | None, Value]:
    """The rounding that a simulated device does to `value` before any other use, and its result."""
    step = after_reshapes(value).only_consumer(DEVICE_ROUND)
    if not step or step.attrs["rounding"] == HF32.name or value.spec.dtype != float32:
        return None, value
    return step.attrs["rounding"], step.output
