"""The AdamW optimiser's step."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import NOT_NEGATIVE, Bounds
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import common_shape, require_one_element
from gelite.core.tensor_spec import TensorSpec

DECAY = Bounds((0.0, 1 - 1e-7), (0.8, 0.99), edge=(0, 1))
SMALL = Bounds((0.0, np.inf), (1e-4, 1e-2))
_SCALARS = {
    "beta1_power": DECAY,
    "beta2_power": DECAY,
    "lr": SMALL,
    "weight_decay": SMALL,
    "beta1": DECAY,
    "beta2": DECAY,
    "epsilon": SMALL,
}


def _adamw_infer(
    var: TensorSpec, m: TensorSpec, v: TensorSpec, *rest: Any, amsgrad: bool, maximize: bool
) -> list[TensorSpec]:
    *scalars, grad, max_grad_norm = rest
    for name, spec in zip(_SCALARS, scalars, strict=True):
        require_one_element(name, spec)
    if amsgrad and max_grad_norm is None:
        raise ArgumentError("max_grad_norm is required when amsgrad is true")
    shape = common_shape(var=var, m=m, v=v, grad=grad, max_grad_norm=max_grad_norm)
    return [var.with_shape(shape)] * 3


@operator(
    "ApplyAdamW",
    inputs=[
        Input("var", FLOATS, mutable=True),
        Input("m", like="var", mutable=True),
        Input("v", like="var", mutable=True, domain=NOT_NEGATIVE),
        *(Input(name, like="var", domain=domain) for name, domain in _SCALARS.items()),
        Input("grad", like="var"),
        Input("max_grad_norm", like="var", optional=True, domain=NOT_NEGATIVE),
    ],
    outputs=[Output(name, like="var") for name in ("var", "m", "v")],
    attrs=[Attr("amsgrad", Kind.BOOL, False), Attr("maximize", Kind.BOOL, False)],
    infer=_adamw_infer,
    grade=Grade.CONFIRMED,
    choices=[
        "float64 runs too; integer and complex types, which have no device kernel, are refused.",
        "Division by zero and the roots of negative numbers follow IEEE arithmetic.",
    ],
)
def apply_adamw(
    var: Array, m: Array, v: Array, *rest: Any, amsgrad: bool, maximize: bool
) -> tuple[Array, Array, Array]:
    """One step of AdamW, which updates `var`, `m` and `v` in place.

        g   = -grad if maximize else grad
        m   = beta1 * m + (1 - beta1) * g
        v   = beta2 * v + (1 - beta2) * g * g
        u   = max(max_grad_norm, v) if amsgrad else v
        var = var * (1 - lr * weight_decay)
              - lr / (1 - beta1_power * beta1) * m / (sqrt(u / (1 - beta2_power * beta2)) + epsilon)

    At step `t` the powers are `beta ** (t - 1)`, so 1 at first; the caller advances them.
    `max_grad_norm` is only read, so the caller also keeps AMSGrad's running maximum.

    >>> var, m, v = np.ones(1), np.zeros(1), np.zeros(1)
    >>> _ = ops.ApplyAdamW(var, m, v, 1, 1, 0.1, 0.01, 0.9, 0.999, 1e-8, [0.5])
    >>> var, m, v
    (array([0.899]), array([0.05]), array([0.00025]))
    """
    *scalars, grad, max_grad_norm = rest
    beta1_power, beta2_power, lr, decay, beta1, beta2, epsilon = (x.reshape(()) for x in scalars)
    g = -grad if maximize else grad
    m = m * beta1 - (beta1 - 1) * g
    v = v * beta2 - (beta2 - 1) * g * g
    u = np.maximum(max_grad_norm, v) if amsgrad else v
    denominator = np.sqrt(u / (1 - beta2_power * beta2)) + epsilon
    return var * (1 - lr * decay) + lr / (beta1_power * beta1 - 1) * m / denominator, m, v
