"""What the passes that recognise chains of elementwise steps share."""

from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.epilogue import other_input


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
