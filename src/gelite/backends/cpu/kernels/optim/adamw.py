"""The kernel of ApplyAdamW: one pass that reads and writes each array in place."""

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Steps, plans
from gelite.backends.cpu.simd import Pointer, fma, maximum, span, spans, sqrt, zeros
from gelite.backends.cpu.simd.alignment import lanes_to_boundary


@kernel
def _adamw(
    start: int,
    stop: int,
    var: Pointer,
    m: Pointer,
    v: Pointer,
    beta1_power: Pointer,
    beta2_power: Pointer,
    lr: Pointer,
    weight_decay: Pointer,
    beta1: Pointer,
    beta2: Pointer,
    epsilon: Pointer,
    grad: Pointer,
    max_grad_norm: Pointer,
    new_var: Pointer,
    new_m: Pointer,
    new_v: Pointer,
    sign: float,
) -> None:
    # In float64, because the bias corrections subtract from 1 something that is near it.
    rate, b1, b2 = np.float64(lr[0]), np.float64(beta1[0]), np.float64(beta2[0])
    kept, floor = 1 - rate * weight_decay[0], epsilon[0]
    step, unbiasing = rate / (beta1_power[0] * b1 - 1), 1 / (1 - beta2_power[0] * b2)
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
            new_var[waiting] = fma(numerator / (root + floor), step, var[waiting] * kept)
            new_m[at], new_v[at] = first, second
            waiting, numerator, root = at, first, sqrt(u * unbiasing)
    new_var[waiting] = fma(numerator / (root + floor), step, var[waiting] * kept)


@plans("ApplyAdamW")
def _apply_adamw(*operands: Operand, amsgrad: bool, maximize: bool) -> Steps:
    *inputs, max_grad_norm, var, m, v = operands
    sign = -1.0 if maximize else 1.0
    yield _adamw.over(var.size, cost=3)(
        *inputs, max_grad_norm if amsgrad else None, var, m, v, sign
    )
