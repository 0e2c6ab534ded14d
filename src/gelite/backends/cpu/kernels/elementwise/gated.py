"""The kernel of the gated activations, which reads both halves of its input where they lie."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gelite.backends.cpu.kernels.elementwise.functions import exact_gelu, gelu, sigmoid, swish
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    Pointer,
    Vector,
    as_stored,
    exp_nonpositive,
    inline,
    select,
    spans,
)
from gelite.core.dtypes import DEVICE_FLOATS


class Halves(NamedTuple):
    """A row of the input is two halves of `width`: one from `gate` on, and one from `factor` on."""

    width: int
    gate: int
    factor: int


@inline
def _silu(x: Vector) -> Vector:
    return swish(x, 1.0)


@kernel
def _gate(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    activated: Pointer,
    halves: Halves,
    activation: Callable[[Vector], Vector],
) -> None:
    """An item is an element of `y`. If `activated` is kept, it is rounded before the product."""
    for row in range(start // halves.width, (stop - 1) // halves.width + 1):
        first = row * halves.width
        gates, factors = x + (first + halves.gate), x + (first + halves.factor)
        for at in spans(max(start, first), min(stop, first + halves.width)):
            value = activation(gates[at])
            if activated is not None:
                activated[at] = value = as_stored(value, y)
            y[at] = value * factors[at]


def _halves(y: Operand, dim: int, *, left: bool) -> Halves:
    width = math.prod(y.shape[dim:])
    return Halves(width, 0, width) if left else Halves(width, width, 0)


@plans("SwiGlu")
def _swi_glu(x: Operand, y: Operand, *, dim: int) -> Actions:
    yield _gate.over(y.size, cost=3)(x, y, None, _halves(y, dim, left=True), _silu)


@plans("GeGluV2")
def _ge_glu(
    x: Operand, y: Operand, activated: Operand, *, dim: int, approximate: int, activate_left: bool
) -> Actions:
    halves = _halves(y, dim, left=activate_left)
    yield _gate.over(y.size, cost=3)(x, y, activated, halves, gelu if approximate else exact_gelu)


@plans("GLU")
def _glu(x: Operand, y: Operand, *, dim: int) -> Actions:
    if x.dtype not in DEVICE_FLOATS:
        raise NoKernel
    yield _gate.over(y.size, cost=3)(x, y, None, _halves(y, dim, left=False), sigmoid)


@kernel
def _glu_slopes(start: int, stop: int, grad: Pointer, x: Pointer, y: Pointer, width: int) -> None:
    """An item is an element of `grad`."""
    for row in range(start // width, (stop - 1) // width + 1):
        first = row * width
        for at in spans(max(start, first), min(stop, first + width)):
            gate = x[at + (first + width)]
            # The sigmoid and its complement both come from this, so that nothing cancels.
            small = exp_nonpositive(-abs(gate))
            high = 1.0 / (1.0 + small)
            gated = grad[at] * select(gate < 0.0, small * high, high)
            y[at + (first + width)] = gated * x[at + first] * select(gate < 0.0, high, small * high)
            y[at + first] = gated


@plans("GLUGrad")
def _glu_gradient(grad: Operand, x: Operand, y: Operand, *, dim: int) -> Actions:
    yield _glu_slopes.over(grad.size, cost=5)(grad, x, y, math.prod(grad.shape[dim:]))
