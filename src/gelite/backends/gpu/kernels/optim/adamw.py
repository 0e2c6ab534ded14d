"""The AdamW optimiser's step, in one pass."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.runtime.language import Number, Pointer, load, scalar, span, store
from gelite.backends.gpu.runtime.launching import DEVICE
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import launch_flat
from gelite.core.registry import lookup

_SCALARS = [port.name for port in lookup("ApplyAdamW").schema.inputs[3:-2]]


@triton.jit
def _one_minus_product(first: Number, second: Number) -> Number:
    """The product can be so near 1 that rounding it to float32 would spoil the difference."""
    return (1.0 - scalar(first).to(tl.float64) * scalar(second)).to(tl.float32)


@triton.jit
def _adamw_kernel(
    size: Number,
    BLOCK: tl.constexpr,
    var: Pointer,
    m: Pointer,
    v: Pointer,
    beta1_power: Number,
    beta2_power: Number,
    lr: Number,
    weight_decay: Number,
    beta1: Number,
    beta2: Number,
    epsilon: Number,
    grad: Pointer,
    ceiling: Pointer,
    new_var: Pointer,
    new_m: Pointer,
    new_v: Pointer,
    MAXIMIZE: tl.constexpr,
) -> None:
    at, live = span(size, BLOCK)
    b1, b2 = scalar(beta1), scalar(beta2)
    g = -load(grad + at, live) if MAXIMIZE else load(grad + at, live)
    mean = load(m + at, live) * b1 + (1.0 - b1) * g
    square = load(v + at, live) * b2 + (1.0 - b2) * g * g
    used = square
    if ceiling is not None:
        used = tl.maximum(load(ceiling + at, live), square, propagate_nan=tl.PropagateNan.ALL)
    denominator = tl.sqrt_rn(tl.div_rn(used, _one_minus_product(beta2_power, b2))) + scalar(epsilon)
    step = tl.div_rn(scalar(lr), _one_minus_product(beta1_power, b1))
    decayed = load(var + at, live) * _one_minus_product(lr, weight_decay)
    store(new_var + at, decayed - tl.div_rn(step * mean, denominator), live)
    store(new_m + at, mean, live)
    store(new_v + at, square, live)


@launches("ApplyAdamW", as_given=_SCALARS)
def _adamw(var: Tensor, m: Tensor, v: Tensor, *rest: Any, amsgrad: bool, maximize: bool) -> None:
    *scalars, grad, max_grad_norm = rest[:-3]
    # A scalar on the host goes by value, and one on the device is read there: neither waits.
    passed = (x if isinstance(x, Tensor) and x.device.type == DEVICE else x.item() for x in scalars)
    ceiling = max_grad_norm if amsgrad else None
    launch_flat(_adamw_kernel, var.numel(), var, m, v, *passed, grad, ceiling, *rest[-3:], maximize)
