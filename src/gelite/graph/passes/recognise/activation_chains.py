"""Finds GELU, Swish and HardSwish where an exporter has spelled them out.

Each is `a(x) + b(x) * gate(p(x))` for polynomials a, b and p. Exporters order the sums and products
in many ways, so the pass works out the polynomials, and compares those. Only in float32: a 16-bit
chain rounds and overflows at each step, which is what users come to see.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from gelite.core.dtypes import Array, float32
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.chains import scalar_of
from gelite.graph.passes.patterns import call, variables
from gelite.graph.passes.rules import Pass, Replacement, Site, require, rule

_ARITHMETIC = ("Add", "Adds", "Mul", "Muls", "RealDiv", "Div", "Square", "Pow")
_LONGEST = 6  # the steps before the gate, or after it
_TOLERANCE = 2.0**-22  # a constant is rounded to float32, and perhaps was typed with 8 digits


class _Form(NamedTuple):
    """Polynomials are their coefficients, lowest first."""

    operator: str
    p: tuple[float, ...]
    a: tuple[float, ...]
    b: tuple[float, ...]


_ROOT = math.sqrt(2 / math.pi)
_FORMS = {
    "Erf": _Form("GeluV2", (0, math.sqrt(0.5)), (0, 0.5), (0, 0.5)),
    "Tanh": _Form("Gelu", (0, _ROOT, 0, _ROOT * 0.044715), (0, 0.5), (0, 0.5)),
    "Sigmoid": _Form("Swish", (0, 1), (0,), (0, 1)),
    "Relu6": _Form("HardSwish", (3, 1), (0,), (0, 1 / 6)),
    "HardSigmoid": _Form("HardSwish", (0, 1), (0,), (0, 1)),
}


@rule(call(" ".join(_FORMS), *variables("argument")))
def gated_activation(site: Site, argument: Value) -> Replacement:
    gate = site.step
    require(argument.spec.dtype == float32, "it is not in float32")
    x, end = spelled_activation(gate)
    return Replacement(
        end.output, site._replace(step=end).add(_FORMS[gate.operator.label].operator, x)
    )


def spelled_activation(gate: Step, tolerance: float = _TOLERANCE) -> tuple[Value, Step]:
    """The input and the last step of the activation around `gate`. Misses if there is none."""
    form, argument = _FORMS[gate.operator.label], gate.by_port[0]
    require(_is_usual(gate), "HardSigmoid has other constants")
    sources = _sources(argument, _LONGEST)
    fitting = [x for x in sources if _is_close(_expanded(argument, x, _LONGEST), form.p, tolerance)]
    require(fitting, "the argument of the gate is another polynomial")
    ends = ((x, end) for x in fitting if (end := _end(gate, x, form, tolerance)))
    return require(next(ends, None), "the steps after the gate compute something else")


recognise_activations = Pass(gated_activation)


def _is_usual(gate: Step) -> bool:
    if not gate.matches(["HardSigmoid"]):
        return True
    return _is_close(np.array([gate.attrs["beta"], gate.attrs["alpha"]]), (0.5, 1 / 6), _TOLERANCE)


def _is_close(found: Array | None, wanted: tuple[float, ...], tolerance: float) -> bool:
    if found is None or len(found) != len(wanted):
        return False
    return bool(np.allclose(found, wanted, tolerance, 0))


def _sources(value: Value, depth: int) -> Iterator[Value]:
    """The tensors that `value` may be a polynomial of."""
    yield value
    if depth and (step := value.producer(*_ARITHMETIC)):
        varying = [x for x in step.inputs if x and x.constant is None and x.spec == value.spec]
        yield from _sources(varying[0], depth - 1) if varying else ()


def _expanded(value: Value, x: Value, depth: int) -> Array | None:
    """`value` as a polynomial of `x`."""
    if value is x:
        return np.array([0.0, 1.0])
    if (number := scalar_of(value, x)) is not None:
        return np.array([number]) if math.isfinite(number) else None
    step = value.producer(*_ARITHMETIC)
    if not (step and depth):
        return None
    operands = [_expanded(each, x, depth - 1) for each in step.by_port]
    return None if any(each is None for each in operands) else _applied(step, *operands)  # type: ignore[arg-type]


def _applied(step: Step, first: Array, second: Array | None = None) -> Array | None:
    label = step.operator.label
    if second is None:
        second = first if label == "Square" else np.array([step.attrs["value"]])
    with np.errstate(all="ignore"):
        if label in ("Add", "Adds"):
            return polynomial.polyadd(first, second)
        if label in ("Mul", "Muls", "Square"):
            return polynomial.polymul(first, second)
        if len(second) > 1:
            return None
        if label == "Pow":
            return polynomial.polypow(first, int(second[0])) if second[0] in (2, 3) else None
        return first / second[0]  # type: ignore[no-any-return]


def _end(gate: Step, x: Value, form: _Form, tolerance: float) -> Step | None:
    """The step after the gate at which the sum has become that of `form`."""
    value, a, b = gate.output, np.zeros(1), np.ones(1)
    for _ in range(_LONGEST):
        step = value.only_consumer("Add", "Adds", "Mul", "Muls", "RealDiv", "Div")
        if not step or step.output.spec != x.spec:
            return None
        others = [_expanded(each, x, _LONGEST) for each in step.by_port if each is not value]
        is_divisor = step.matches(["RealDiv", "Div"]) and step.inputs[1] is value
        if is_divisor or any(each is None for each in others):
            return None
        new_a = _applied(step, a, *others)
        new_b = b if step.matches(["Add", "Adds"]) else _applied(step, b, *others)
        if new_a is None or new_b is None:
            return None
        value, a, b = step.output, new_a, new_b
        if _is_close(a, form.a, tolerance) and _is_close(b, form.b, tolerance):
            return step
    return None
