"""The negative log-likelihood loss, and its gradient."""

from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import Bounds, Situation, index_into
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, INDICES, Array, uint8
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    require_one_element,
    require_rank,
    require_shape,
)
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.loss.reduction import REDUCTION

_IGNORE_INDEX = Attr("ignore_index", Kind.INT, -100)


def _sample_shape(x: TensorSpec, target: TensorSpec, weight: TensorSpec | None) -> Shape:
    require_rank("x", x, 1, 2)
    if x.rank == 1:
        require_one_element("target", target)
    else:
        require_shape("target", target, x.shape[:1], "the rows of x")
    if weight:
        require_shape("weight", weight, x.shape[-1:], "the classes of x")
    return x.shape[:-1]


def _targets(s: Situation) -> Bounds:
    ignored = s.integer("ignore_index", _IGNORE_INDEX.default)
    return replace(index_into("x", -1)(s), also=(ignored,))


def _require_classes(x: Any, target: Any, ignore_index: int) -> None:
    classes = x.shape[-1]
    if 0 not in target.shape and int(target.min()) >= 0 and int(target.max()) < classes:
        return
    wrong = target[(target != ignore_index) & ((target < 0) | (target >= classes))]
    if len(wrong):
        raise ArgumentError(
            f"target must lie in [0, {classes}) or be ignore_index, got {int(wrong[0])}"
        )


def _counted(target: Array, weight: Array | None, ignore_index: int) -> tuple[Array, Array, Array]:
    """The row, class and weight of each sample that is not ignored."""
    rows = np.flatnonzero(target != ignore_index)
    classes = target.ravel()[rows]
    return rows, classes, np.ones(len(rows)) if weight is None else weight[classes]


def _nll_infer(
    x: TensorSpec, target: TensorSpec, weight: TensorSpec | None, *, reduction: str, **_: int
) -> tuple[TensorSpec, TensorSpec]:
    samples = _sample_shape(x, target, weight)
    return x.with_shape(samples if reduction == "none" else ()), x.with_shape(())


@operator(
    "NLLLoss",
    inputs=[
        Input("x", FLOATS),
        Input("target", (*INDICES, uint8), domain=_targets),
        Input("weight", like="x", optional=True),
    ],
    outputs=[Output("y", like="x"), Output("total_weight", like="x")],
    attrs=[REDUCTION, _IGNORE_INDEX],
    infer=_nll_infer,
    check=lambda x, target, *_, ignore_index, **__: _require_classes(x, target, ignore_index),
    choices=["`total_weight` is the same for every `reduction`."],
    grade=Grade.PEER,
)
def nll_loss(
    x: Array, target: Array, weight: Array | None, *, reduction: str, ignore_index: int
) -> tuple[Any, Any]:
    """`-weight[target] * x[target]` for each row of log-probabilities, or their mean or sum.

    Rows whose target is `ignore_index` give 0. The mean divides by `total_weight`, the sum of the
    other rows' weights, and is NaN if there are none. Any other target outside `[0, C)` is refused.

    >>> ops.NLLLoss([[-1.0, -2.0], [-3.0, -4.0]], [1, 0]).y
    array(2.5, dtype=float32)
    """
    rows, classes, weights = _counted(target, weight, ignore_index)
    losses = np.zeros(target.size)
    losses[rows] = -weights * np.atleast_2d(x)[rows, classes]
    total_weight = weights.sum()
    if reduction == "none":
        return losses.reshape(x.shape[:-1]), total_weight
    return losses.sum() / (total_weight if reduction == "mean" else 1), total_weight


def _nll_grad_infer(
    x: TensorSpec,
    y_grad: TensorSpec,
    target: TensorSpec,
    weight: TensorSpec,
    total_weight: TensorSpec,
    *,
    reduction: str,
    ignore_index: int,
) -> TensorSpec:
    samples = _sample_shape(x, target, weight)
    if reduction == "none" and samples:
        require_shape("y_grad", y_grad, samples, "the rows of x")
    else:
        require_one_element("y_grad", y_grad)
    require_one_element("total_weight", total_weight)
    return x.with_shape(x.shape)


@operator(
    "NLLLossGrad",
    inputs=[
        Input("x", FLOATS),
        Input("y_grad", like="x"),
        Input("target", (*INDICES, uint8), domain=_targets),
        Input("weight", like="x"),
        Input("total_weight", like="x"),
    ],
    outputs=[Output("x_grad", like="x")],
    attrs=[REDUCTION, _IGNORE_INDEX],
    infer=_nll_grad_infer,
    check=lambda x, _, target, *__, **attrs: _require_classes(x, target, attrs["ignore_index"]),
    grade=Grade.PEER,
)
def nll_loss_grad(
    x: Array,
    y_grad: Array,
    target: Array,
    weight: Array,
    total_weight: Array,
    *,
    reduction: str,
    ignore_index: int,
) -> Array:
    """The gradient of NLLLoss: `-weight[target] * y_grad` at each row's target, and 0 elsewhere.

    For the mean, it is divided by `total_weight`. Only the shape of `x` matters.
    """
    rows, classes, weights = _counted(target, weight, ignore_index)
    scale = y_grad.ravel() / (total_weight.reshape(()) if reduction == "mean" else 1)
    x_grad = np.zeros(x.shape)
    np.atleast_2d(x_grad)[rows, classes] = -weights * np.broadcast_to(scale, target.size)[rows]
    return x_grad
