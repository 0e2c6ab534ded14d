"""The kernel of ApplyAdamW: one pass that reads and writes each array in place."""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    Pointer,
    fma,
    lanes_to_boundary,
    maximum,
    span,
    spans,
    sqrt,
    zeros,
)


class State(NamedTuple):
    var: Pointer
    m: Pointer
    v: Pointer


class Rates(NamedTuple):
    """The inputs of one element, in the operator's order."""

    beta1_power: Pointer
    beta2_power: Pointer
    lr: Pointer
    weight_decay: Pointer
    beta1: Pointer
    beta2: Pointer
    epsilon: Pointer


@kernel
def _adamw(
    start: int,
    stop: int,
    old: State,
    new: State,
    rates: Rates,
    grad: Pointer,
    max_grad_norm: Pointer,
    sign: float,
) -> None:
    var, m, v = old
    # In float64, because the bias corrections subtract from 1 something that is near it.
    rate, b1, b2 = np.float64(rates.lr[0]), np.float64(rates.beta1[0]), np.float64(rates.beta2[0])
    kept, floor = 1 - rate * rates.weight_decay[0], rates.epsilon[0]
    step, unbiasing = rate / (rates.beta1_power[0] * b1 - 1), 1 / (1 - rates.beta2_power[0] * b2)
    aligned = min(start + lanes_to_boundary(var + start), stop)
    # A vector's division waits for the next one's turn, by when its root is ready.
    waiting, numerator, root = span(start, 0), zeros(var), zeros(var)
    for begin, end in ((start, aligned), (aligned, stop)):
        for at in spans(begin, end):
            g = grad[at]
            first = fma(m[at], b1, g * (sign * (1 - b1)))
            second = u = fma(g * (1 - b2), g, v[at] * b2)
            if max_grad_norm is not None:
                u = maximum(max_grad_norm[at], second)
            new.var[waiting] = fma(numerator / (root + floor), step, var[waiting] * kept)
            new.m[at], new.v[at] = first, second
            waiting, numerator, root = at, first, sqrt(u * unbiasing)
    new.var[waiting] = fma(numerator / (root + floor), step, var[waiting] * kept)


@plans("ApplyAdamW")
def _apply_adamw(*operands: Operand, amsgrad: bool, maximize: bool) -> Actions:
    old, new = State(*operands[:3]), State(*operands[-3:])
    *rates, grad, max_grad_norm = operands[3:-3]
    yield _adamw.over(grad.size, cost=3)(
        old, new, Rates(*rates), grad, max_grad_norm if amsgrad else None, -1.0 if maximize else 1.0
    )
