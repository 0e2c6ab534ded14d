"""The steps of TensorFlow's optimisers, and their relatives. They update their state in place."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import NOT_NEGATIVE, POSITIVE, Bounds, Domain, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, FLOATS, NUMBERS, DTypes, float32, float64, int64
from gelite.core.errors import ArgumentError
from gelite.core.tracing import Traced, op
from gelite.ops.optim.adamw import DECAY, SMALL
from gelite.ops.parts import UNUSED_OUTPUTS, clipped, require_alike, scalar, unused
from gelite.ops.ports import alike, attributes, each_of, outputs_like

_Step = TypeVar("_Step", bound=Callable[..., Any])

_NUMBERS = {
    **dict.fromkeys(("beta1_power", "beta2_power", "beta1", "beta2", "momentum"), DECAY),
    **dict.fromkeys(("lr", "alpha", "epsilon", "l1", "l2"), SMALL),
    "lr_power": Bounds((-math.inf, 0), (-0.75, -0.25)),
}
_LOCKING = "`use_locking` changes nothing, as nothing else runs while the state is written."


def _optimiser(
    ports: str,
    forms: Mapping[str, str],
    dtypes: DTypes = FLOATS,
    domains: Mapping[str, Domain] | None = None,
    **flags: bool,
) -> Callable[[_Step], _Step]:
    """Declare `forms`, each with the outputs that it names. The step gets the inputs, with rank 0
    for those of `_NUMBERS`, and returns those that are marked as updated."""
    first, *others = alike(ports, dtypes, **_NUMBERS, **(domains or {}))
    inputs = [first, *(replace(x, also=(float32,)) if x.name in _NUMBERS else x for x in others)]
    state = [port.name for port in inputs if port.mutable]

    def declare(step: _Step) -> _Step:
        @wraps(step)
        def decompose(*tensors: Traced, use_locking: bool, **attrs: bool) -> Any:
            given = {port.name: x for port, x in zip(inputs, tensors, strict=True)}
            require_alike(**{name: x for name, x in given.items() if name not in _NUMBERS})
            return step(*(scalar(k, x) if k in _NUMBERS else x for k, x in given.items()), **attrs)

        for name, returned in forms.items():
            composed(
                name,
                inputs=inputs,
                outputs=[
                    Output(x, like=first.name, hidden=x not in returned.split()) for x in state
                ],
                attrs=attributes(**flags or {"use_locking": False}),
                choices=[_LOCKING],
                grade=Grade.PEER,
            )(decompose)
        return step

    return declare


@_optimiser("ref! value", {"AssignAdd": "ref"}, NUMBERS)
def _assign_add(ref: Traced, value: Traced) -> Traced:
    """`ref += value`."""
    return ref + value


@_optimiser("var! value", {"AssignSub": "var"}, NUMBERS)
def _assign_sub(var: Traced, value: Traced) -> Traced:
    """`var -= value`."""
    return var - value


@_optimiser("var! alpha delta", {"ApplyGradientDescent": "var"})
def _descend(var: Traced, alpha: Traced, delta: Traced) -> Traced:
    """`var -= alpha * delta`."""
    return var - alpha * delta


@_optimiser(
    "var! accum! lr grad momentum", {"ApplyMomentum": "var"}, use_nesterov=False, use_locking=False
)
def _momentum(
    var: Traced, accum: Traced, lr: Traced, grad: Traced, momentum: Traced, *, use_nesterov: bool
) -> Any:
    """`accum = accum * momentum + grad`, and `var -= lr * accum`.

    With `use_nesterov`, `var -= lr * (accum * momentum + grad)`, of the new `accum`.
    """
    accum = accum * momentum + grad
    return var - lr * (accum * momentum + grad if use_nesterov else accum), accum


@_optimiser(
    "var! accum! lr grad momentum",
    {"ApplyKerasMomentum": "var", "InplaceApplyKerasMomentum": "var accum"},
    use_locking=False,
    use_nesterov=False,
)
def _keras_momentum(
    var: Traced, accum: Traced, lr: Traced, grad: Traced, momentum: Traced, *, use_nesterov: bool
) -> Any:
    """`accum = accum * momentum - lr * grad`, and `var += accum`.

    With `use_nesterov`, `var += accum * momentum - lr * grad`, of the new `accum`.
    """
    accum = accum * momentum - lr * grad
    return var + (accum * momentum - lr * grad if use_nesterov else accum), accum


@_optimiser(
    "var! accum! lr grad",
    {"ApplyAdagradD": "var accum"},
    domains={"accum": POSITIVE},
    update_slots=True,
    use_locking=False,
)
def _adagrad(var: Traced, accum: Traced, lr: Traced, grad: Traced, *, update_slots: bool) -> Any:
    """`accum += grad ** 2` if `update_slots`, and then `var -= lr * grad / sqrt(accum)`."""
    accum = accum + grad * grad if update_slots else accum
    return var - lr * grad / op.Sqrt(accum), accum


@_optimiser(
    "var! m! v! beta1_power beta2_power lr beta1 beta2 epsilon grad",
    {"ApplyAdam": "var", "ApplyAdamD": "var m v"},
    domains={"v": NOT_NEGATIVE},
    use_locking=False,
    use_nesterov=False,
)
def _adam(var: Traced, m: Traced, v: Traced, *rest: Traced, use_nesterov: bool) -> Any:
    """One step of TensorFlow's Adam, in which `epsilon` comes before the bias correction.

    m   += (1 - beta1) * (grad - m)
    v   += (1 - beta2) * (grad ** 2 - v)
    u    = beta1 * m + (1 - beta1) * grad if use_nesterov else m
    var -= lr * sqrt(1 - beta2_power) / (1 - beta1_power) * u / (sqrt(v) + epsilon)
    """
    beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = rest
    rate = lr * op.Sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = m + (1 - beta1) * (grad - m), v + (1 - beta2) * (grad * grad - v)
    u = beta1 * m + (1 - beta1) * grad if use_nesterov else m
    return var - rate * u / (op.Sqrt(v) + epsilon), m, v


@_optimiser(
    "var! accum! linear! grad lr l1 l2 lr_power", {"ApplyFtrl": "var"}, domains={"accum": POSITIVE}
)
def _ftrl(var: Traced, accum: Traced, linear: Traced, grad: Traced, *numbers: Traced) -> Any:
    """One step of FTRL-proximal. With `p = -lr_power` and `new = accum + grad ** 2`:

    linear += grad - (new ** p - accum ** p) / lr * var
    var     = (clip(linear, -l1, l1) - linear) / (new ** p / lr + 2 * l2)
    accum   = new
    """
    lr, l1, l2, lr_power = numbers
    grown = accum + grad * grad
    power = op.Pow(grown, -lr_power)
    linear = linear + grad - (power - op.Pow(accum, -lr_power)) / lr * var
    return (clipped(linear, -l1, l1) - linear) / (power / lr + 2 * l2), grown, linear


@composed(
    "ApplyAdamWV2",
    inputs=[
        *each_of("var! m! v! grad", DEVICE_FLOATS, v=NOT_NEGATIVE),
        Input("step", (float32, int64), domain=whole(0, 1000)),
        *each_of("max_grad_norm?!", DEVICE_FLOATS, max_grad_norm=NOT_NEGATIVE),
    ],
    outputs=[Output(x, like=x, hidden=True) for x in ("var", "m", "v", "max_grad_norm")],
    attrs=attributes(
        lr=0.1, beta1=0.1, beta2=0.1, weight_decay=0.1, eps=0.1, amsgrad=False, maximize=False
    ),
    choices=[UNUSED_OUTPUTS],
    grade=Grade.PEER,
)
def _adamw(
    var: Traced,
    m: Traced,
    v: Traced,
    grad: Traced,
    step: Traced,
    peak: Traced | None,
    *,
    lr: float,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> Any:
    """Step number `step + 1` of PyTorch's AdamW.

    With `amsgrad`, `max_grad_norm` is the running maximum of `v`, and is updated too.
    """
    require_alike(var=var, m=m, v=v, grad=grad, max_grad_norm=peak)
    if amsgrad and peak is None:
        raise ArgumentError("max_grad_norm is required when amsgrad is true")
    count = scalar("step", step).astype(float64) + 1
    rate = (lr / (1 - op.Pow(beta1, count))).astype(float32)
    correction = op.Sqrt(1 - op.Pow(beta2, count)).astype(float32)
    m = m * beta1 + grad * ((beta1 - 1) if maximize else (1 - beta1))
    v = v * beta2 + grad * grad * (1 - beta2)
    used = op.Maximum(peak, v) if amsgrad else v
    var = var * (1 - lr * weight_decay) - rate * m / (op.Sqrt(used) / correction + eps)
    return var, m, v, used if amsgrad else peak or unused(float32)


def _adam_one(name: str, outputs: str, *, decays: bool) -> None:
    """The fusions of BERT's optimiser, whose ports are named after the nodes that they came
    from."""

    def decompose(g: Traced, v: Traced, m: Traced, var: Traced, lr: Traced, *rest: Traced) -> Any:
        v, m = g * g * rest[3] + v * rest[2], m * rest[0] + g * rest[1]
        update = m / (op.Sqrt(v) + rest[-1])
        return v, m, var - (update + var * rest[4] if decays else update) * lr

    decompose.__doc__ = f"""A step of Adam without bias correction. All inputs broadcast.

    v = input0 ** 2 * mul3_x + input1 * mul2_x
    m = input2 * mul0_x + input0 * mul1_x
    w = input3 - (m / (sqrt(v) + add2_y){" + input3 * mul4_x" * decays}) * input4

The results are `v`, `m` and `w`, as new tensors."""
    factors = [f"mul{index}_x" for index in range(4 + decays)]
    domains = dict.fromkeys(["input1", *factors], NOT_NEGATIVE) | {"add2_y": SMALL}
    ports = " ".join([*(f"input{index}" for index in range(5)), *factors, "add2_y"])
    composed(
        name,
        inputs=alike(ports, DEVICE_FLOATS, **domains),
        outputs=outputs_like(outputs, "input0"),
        grade=Grade.CONFIRMED,
    )(decompose)


_adam_one("AdamApplyOne", "output0 output1 output2", decays=False)
_adam_one("AdamApplyOneWithDecay", "output0 output1 output2", decays=True)
_adam_one("AdamApplyOneWithDecayAssign", "input1 input2 input3", decays=True)
