"""Losses that are an elementwise formula and a reduction, and their gradients."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import FRACTION, POSITIVE, Domain, Situation, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import DEVICE_FLOATS, FLOATS, Array
from gelite.core.rules import broadcast_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.loss.reduction import REDUCTION
from gelite.ops.parts import clipped, summed
from gelite.ops.ports import alike, attributes, choice, outputs_like

_WITH_BATCH_MEAN = choice("reduction", "mean", "none", "sum", "batchmean")
_SIGMA = Attr("sigma", Kind.FLOAT, 1.0, at_least(0))


def _signs(s: Situation) -> Array:
    return s.rng.choice([-1, 1], s.shape)


def _divisor(x: Traced, reduction: str) -> int:
    return math.prod(x.shape[: {"mean": x.rank, "batchmean": 1}.get(reduction, 0)])


def reduced_as(reduction: str, losses: Traced) -> Traced:
    if reduction == "none":
        return losses
    return summed(losses) if reduction == "sum" else summed(losses) / _divisor(losses, reduction)


def _declared(
    name: str, ports: str, output: str, attrs: Sequence[Attr], gradient: bool, **domains: Domain
) -> Callable[[Callable[..., Traced]], None]:
    """The function gives the terms, before the reduction. The inputs broadcast."""
    inputs = alike(ports, DEVICE_FLOATS, **domains)

    def declare(terms_of: Callable[..., Traced]) -> None:
        def decompose(*tensors: Traced | None, reduction: str, **others: Any) -> Traced:
            given = {p.name: x.spec for p, x in zip(inputs, tensors, strict=True) if x}
            shape, terms = broadcast_shape(**given), terms_of(*tensors, **others)
            if terms.dims != shape:
                terms = op.BroadcastTo(terms, op.Shape(reduce(op.Add, filter(None, tensors))))
            if not gradient:
                return reduced_as(reduction, terms)
            return terms / _divisor(terms, reduction) if reduction.endswith("mean") else terms

        ending = (
            "A mean divides it by the number of terms."
            if gradient
            else "`reduction` combines the terms."
        )
        decompose.__doc__ = f"{inspect.getdoc(terms_of)}\n\nThe inputs broadcast. {ending}"
        outputs = outputs_like(output, inputs[0].name)
        composed(name, inputs=inputs, outputs=outputs, attrs=attrs, grade=Grade.PEER)(decompose)

    return declare


_loss, _gradient = partial(_declared, gradient=False), partial(_declared, gradient=True)


@_loss("LpLoss", "predict label", "y", [Attr("p", Kind.INT, check=one_of(1)), REDUCTION])
def _l1(predict: Traced, label: Traced, *, p: int) -> Traced:
    """`|predict - label|`."""
    return op.Abs(predict - label)


@_gradient("L1LossGrad", "grads predict label", "y", [REDUCTION])
def _l1_gradient(grads: Traced, predict: Traced, label: Traced) -> Traced:
    """`grads` with the sign of `predict - label`, and 0 where neither is larger."""
    return op.SelectV2(predict > label, grads, op.SelectV2(predict < label, -grads, 0))


@_loss("SmoothL1LossV2", "predict label", "loss", [_SIGMA, REDUCTION])
def _smooth_l1(predict: Traced, label: Traced, *, sigma: float) -> Traced:
    """With `d = |predict - label|`: `d ** 2 / (2 * sigma)` below `sigma`, else `d - sigma / 2`."""
    gap = op.Abs(predict - label)
    return op.SelectV2(gap < sigma, gap * gap / (2 * sigma), gap - sigma / 2)


@_gradient("SmoothL1LossGradV2", "predict label dout", "gradient", [_SIGMA, REDUCTION])
def _smooth_l1_gradient(predict: Traced, label: Traced, dout: Traced, *, sigma: float) -> Traced:
    """`dout * clip((predict - label) / sigma, -1, 1)`."""
    gap = predict - label
    return dout * (clipped(gap / sigma, -1, 1) if sigma else op.Sign(gap))


_DIVERGENCE = [_WITH_BATCH_MEAN, *attributes(log_target=False)]


@_loss("KLDivV2", "x target", "y", _DIVERGENCE, target=with_edge(FRACTION))
def _divergence(x: Traced, target: Traced, *, log_target: bool) -> Traced:
    """`target * (log(target) - x)`, which is 0 for a `target` of 0.

    With `log_target`, `target` holds logarithms. "batchmean" divides by the size of the first axis.
    """
    return op.Exp(target) * (target - x) if log_target else op.Xlogy(target, target) - target * x


@_gradient("KlDivLossGrad", "grad input target", "y", _DIVERGENCE, target=with_edge(FRACTION))
def _divergence_gradient(grad: Traced, x: Traced, target: Traced, *, log_target: bool) -> Traced:
    """`-grad * target`: the gradient of KLDivV2's `x`, with its attributes."""
    return -grad * (op.Exp(target) if log_target else target)


@_loss("SoftMarginLoss", "self target", "loss", [REDUCTION], target=_signs)
def _soft_margin(x: Traced, target: Traced) -> Traced:
    """`log(1 + exp(-target * self))`."""
    return op.Softplus(-target * x)


@_gradient("SoftMarginLossGrad", "predict label dout", "gradient", [REDUCTION], label=_signs)
def _soft_margin_gradient(predict: Traced, label: Traced, dout: Traced) -> Traced:
    """`-dout * label * sigmoid(-label * predict)`."""
    return -dout * label * op.Sigmoid(-label * predict)


_WEIGHTS: dict[str, Any] = {
    "target": with_edge(FRACTION),
    "weight": POSITIVE,
    "pos_weight": POSITIVE,
}


@_loss(
    "SigmoidCrossEntropyWithLogitsV2",
    "predict target weight? pos_weight?",
    "loss",
    [REDUCTION],
    **_WEIGHTS,
)
def _logistic(x: Traced, target: Traced, weight: Traced | None, boost: Traced | None) -> Traced:
    """`-weight * (pos_weight * target * log(s) + (1 - target) * log(1 - s))`, where `s` is
    `sigmoid(predict)`. An absent weight is 1."""
    positive = target * boost if boost else target
    terms = positive * op.Softplus(-x) + (1 - target) * op.Softplus(x)
    return terms * weight if weight else terms


@_gradient(
    "SigmoidCrossEntropyWithLogitsGradV2",
    "predict target dout weight? pos_weight?",
    "gradient",
    [REDUCTION],
    **_WEIGHTS,
)
def _logistic_gradient(
    x: Traced, target: Traced, dout: Traced, weight: Traced | None, boost: Traced | None
) -> Traced:
    """The gradient of SigmoidCrossEntropyWithLogitsV2's `predict`."""
    positive = target * boost if boost else target
    slopes = dout * ((1 - target) * op.Sigmoid(x) - positive * op.Sigmoid(-x))
    return slopes * weight if weight else slopes


@variant(
    "MSELossV2",
    of="MseLoss",
    inputs=alike("input target", DEVICE_FLOATS),
    outputs=outputs_like("output", "input"),
    attrs=[REDUCTION],
)
def _mse(*inputs: TensorSpec, **attrs: str) -> Any:
    """MseLoss, with other names for its ports."""
    return inputs, attrs


@composed("L2Loss", inputs=[Input("x", FLOATS)], outputs=outputs_like("y", "x"), grade=Grade.PEER)
def _l2(x: Traced) -> Traced:
    """`sum(x ** 2) / 2`."""
    return summed(x * x) * 0.5
