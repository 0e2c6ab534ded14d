"""The AdamW optimiser's step, in one pass."""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.runtime.language import Number, Pointer, Record, load, scalar, span, store
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import launch_flat


class _State(NamedTuple):
    var: Tensor
    m: Tensor
    v: Tensor


class _Rates(NamedTuple):
    """The inputs of one element, in the operator's order."""

    beta1_power: Tensor | float
    beta2_power: Tensor | float
    lr: Tensor | float
    weight_decay: Tensor | float
    beta1: Tensor | float
    beta2: Tensor | float
    epsilon: Tensor | float


@triton.jit
def _one_minus_product(first: Number, second: Number) -> Number:
    """The product can be so near 1 that rounding it to float32 would spoil the difference."""
    return (1.0 - scalar(first).to(tl.float64) * scalar(second)).to(tl.float32)


@triton.jit
def _adamw_kernel(
    size: Number,
    BLOCK: tl.constexpr,
    old: Record,
    new: Record,
    rates: Record,
    grad: Pointer,
    ceiling: Pointer,
    MAXIMIZE: tl.constexpr,
) -> None:
    at, live = span(size, BLOCK)
    b1, b2 = scalar(rates.beta1), scalar(rates.beta2)
    g = -load(grad + at, live) if MAXIMIZE else load(grad + at, live)
    mean = load(old.m + at, live) * b1 + (1.0 - b1) * g
    square = load(old.v + at, live) * b2 + (1.0 - b2) * g * g
    used = square
    if ceiling is not None:
        used = tl.maximum(load(ceiling + at, live), square, propagate_nan=tl.PropagateNan.ALL)
    root = tl.sqrt_rn(tl.div_rn(used, _one_minus_product(rates.beta2_power, b2)))
    denominator = root + scalar(rates.epsilon)
    step = tl.div_rn(scalar(rates.lr), _one_minus_product(rates.beta1_power, b1))
    decayed = load(old.var + at, live) * _one_minus_product(rates.lr, rates.weight_decay)
    store(new.var + at, decayed - tl.div_rn(step * mean, denominator), live)
    store(new.m + at, mean, live)
    store(new.v + at, square, live)


@launches("ApplyAdamW", scalars=_Rates._fields)
def _adamw(*tensors: Any, amsgrad: bool, maximize: bool) -> None:
    old, new = _State(*tensors[:3]), _State(*tensors[-3:])
    *scalars, grad, max_grad_norm = tensors[3:-3]
    ceiling = max_grad_norm if amsgrad else None
    launch_flat(_adamw_kernel, grad.numel(), old, new, _Rates(*scalars), grad, ceiling, maximize)
