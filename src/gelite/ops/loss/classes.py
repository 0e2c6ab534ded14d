"""PyTorch's losses over classes, and Megatron's pieces for a vocabulary that is split over
ranks."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, between
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import POSITIVE, Bounds, Situation, whole, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, INDICES, Array, float32, int32, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import common_shape, require_min_rank, require_rank
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.indexing.indices import require_indices
from gelite.ops.loss.reduction import REDUCTION, reduced_loss
from gelite.ops.parts import (
    UNUSED_OUTPUTS,
    along,
    require_alike,
    require_dims,
    reshaped,
    scalar,
    summed,
    unused,
)
from gelite.ops.ports import attributes, each_of, outputs_like, outputs_of

_SMOOTHING = Attr("label_smoothing", Kind.FLOAT, 0.0, between(0, 1))
_ATTRS = [
    REDUCTION,
    Attr("ignore_index", Kind.INT, -100, between(-(2**63), 2**63 - 1)),
    _SMOOTHING,
    Attr("lse_square_scale_for_zloss", Kind.FLOAT, 0.0),
]
_WEIGHT = Input("weight", (float32,), optional=True, domain=POSITIVE)


def _target(scores: str) -> Input:
    def labels(s: Situation) -> Bounds:
        return replace(whole(0, s.dim(scores, 1) - 1), also=(s.integer("ignore_index", -100),))

    return Input("target", (int64, int32), domain=labels)


def _check_labels(scores: Any, target: Any, ignore_index: int) -> None:
    require_indices("target", target[target != ignore_index], scores.shape[1], from_end=False)


def _weighted_labels(
    scores: Traced, target: Traced, weight: Traced | None, ignore_index: int
) -> tuple[Traced, Traced, Traced]:
    """As columns: whether a row counts, its label or else 0, and that label's weight or else 0."""
    require_rank("the scores", scores.spec, 2)
    require_dims("target", target, scores.dims[0])
    require_dims("weight", weight, scores.dims[1])
    target = op.ExpandDims(target.astype(int64), 1)
    counts = op.NotEqual(target, ignore_index)
    labels = op.SelectV2(counts, target, 0)
    return (
        counts,
        labels,
        op.SelectV2(counts, op.GatherV2(weight, labels, 0) if weight else 1.0, 0.0),
    )


@composed(
    "CrossEntropyLoss",
    inputs=[Input("input", DEVICE_FLOATS), _target("input"), _WEIGHT],
    outputs=outputs_like("loss log_prob zloss lse_for_zloss", "input"),
    attrs=[*_ATTRS, *attributes(return_zloss=False)],
    check=lambda x, target, *_, ignore_index, **__: _check_labels(x, target, ignore_index),
    choices=[UNUSED_OUTPUTS],
    grade=Grade.PEER,
)
def _cross_entropy(
    x: Traced,
    target: Traced,
    weight: Traced | None,
    *,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    lse_square_scale_for_zloss: float,
    return_zloss: bool,
) -> Any:
    """PyTorch's `cross_entropy` of logits [N, C], and their `log_softmax`. A reduced loss has the
    shape [1].

    With `return_zloss`, `lse_for_zloss` is each row's `logsumexp`, and `zloss` its square times
    `lse_square_scale_for_zloss`.
    """
    counts, labels, weights = _weighted_labels(x, target, weight, ignore_index)
    log_prob = op.LogSoftmaxV2(x, axes=[1])
    losses = op.GatherElements(log_prob, labels, dim=1) * weights * (label_smoothing - 1)
    if label_smoothing:
        everywhere = summed(log_prob * weight if weight else log_prob, [1], keep=True)
        losses = losses - everywhere * label_smoothing / x.shape[1]
    loss = reshaped(op.SelectV2(counts, losses, 0), -1)
    if reduction != "none":
        loss = summed(loss, keep=True)
        loss = loss / summed(weights) if reduction == "mean" else loss
    if not return_zloss:
        return loss, log_prob, unused(float32), unused(float32)
    lse = op.ReduceLogSumExp(x, [1])
    return loss, log_prob, lse * lse * lse_square_scale_for_zloss, lse


@composed(
    "CrossEntropyLossGrad",
    inputs=[
        Input("grad_loss", DEVICE_FLOATS),
        Input("log_prob", DEVICE_FLOATS, domain=Bounds((-math.inf, 0), (-5, -0.1))),
        _target("log_prob"),
        _WEIGHT,
        *each_of("grad_zloss? lse_gor_zloss?", DEVICE_FLOATS),
    ],
    outputs=outputs_like("x_grad", "log_prob"),
    attrs=_ATTRS,
    check=lambda _, x, target, *__, ignore_index, **___: _check_labels(x, target, ignore_index),
    choices=["As in the vendor's script, the z-loss adds nothing to the gradient."],
    grade=Grade.CONFIRMED,
)
def _cross_entropy_gradient(
    grad: Traced,
    log_prob: Traced,
    target: Traced,
    weight: Traced | None,
    *_: Any,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    lse_square_scale_for_zloss: float,
) -> Traced:
    """The gradient of CrossEntropyLoss's logits, from its `log_prob`."""
    counts, labels, weights = _weighted_labels(log_prob, target, weight, ignore_index)
    classes = log_prob.shape[1]
    grad = (
        along("grad_loss", grad, log_prob, 0) if reduction == "none" else scalar("grad_loss", grad)
    )
    grad = op.SelectV2(counts, grad / summed(weights) if reduction == "mean" else grad, 0)
    own = grad * weights * (1 - label_smoothing)
    if not label_smoothing:
        slopes = op.Exp(log_prob) * own
    else:
        spread = grad * label_smoothing / classes
        total = own + spread * (summed(weight) if weight else classes)
        slopes = op.Exp(log_prob) * total - (spread * weight if weight else spread)
    return op.ScatterElements(slopes, labels, -own, axis=1, reduction="add")


@composed(
    "CrossEntropySumExpAndIndexLogit",
    inputs=[
        Input("vocab_parallel_logits", DEVICE_FLOATS),
        Input(
            "target",
            (int32,),
            domain=with_edge(lambda s: whole(0, 2 * s.dim("vocab_parallel_logits", -1))),
        ),
        Input("global_logits_max", DEVICE_FLOATS),
    ],
    outputs=[
        *outputs_of("predicted_logits sum_exp_logits exp_logits", float32),
        *outputs_of("target_offset target_mask", int32),
    ],
    attrs=[
        Attr(f"vocab_{x}_index", Kind.INT, check=between(0, 2**31 - 1)) for x in ("start", "end")
    ],
    grade=Grade.CONFIRMED,
)
def _vocabulary_share(
    logits: Traced, target: Traced, peak: Traced, *, vocab_start_index: int, vocab_end_index: int
) -> Any:
    """One rank's share of a cross entropy, from `z = vocab_parallel_logits - global_logits_max`.

    It gives the target's `z`, `sum(exp(z))`, `exp(z)`, the target's place in this share, and 1 for
    a target outside it. The first and fourth are then 0. An end of 0 means the size of the last
    axis.
    """
    require_min_rank("vocab_parallel_logits", logits.spec, 1)
    *rows, width = logits.shape
    require_dims("target", target, *rows)
    require_dims("global_logits_max", peak, *rows)
    end = vocab_end_index or width
    if end - vocab_start_index > width:
        raise ArgumentError(
            f"the share must have at most {width} words, got {end - vocab_start_index}"
        )
    outside = op.LogicalOr(target < vocab_start_index, target >= end)
    offset = op.SelectV2(outside, 0, target - vocab_start_index)
    picked = reshaped(op.GatherElements(logits, op.ExpandDims(offset, -1), dim=-1), *rows)
    powers = op.Exp(logits - op.ExpandDims(peak, -1))
    predicted = op.SelectV2(outside, 0, picked - peak)
    return predicted, summed(powers, [-1]), powers, offset, outside.astype(int32)


@composed(
    "FusedCrossEntropyLossWithMaxSum",
    inputs=[
        *each_of(
            "logits_max sum_exp_logits predicted_logits input? weight?",
            (float32,),
            sum_exp_logits=POSITIVE,
        ),
        *each_of("vocab_parallel_logits?", DEVICE_FLOATS),
    ],
    outputs=outputs_of("loss softmax_logits", float32),
    attrs=[_SMOOTHING],
    choices=[UNUSED_OUTPUTS, "As on the device, `input`, `weight` and the attribute do nothing."],
    grade=Grade.CONFIRMED,
)
def _joined_shares(peak: Traced, total: Traced, predicted: Traced, *rest: Any, **_: float) -> Any:
    """`log(sum_exp_logits) - predicted_logits`, and the softmax of `vocab_parallel_logits` [N, V],
    which is `exp(vocab_parallel_logits - logits_max) / sum_exp_logits`."""
    shape = require_alike(logits_max=peak, sum_exp_logits=total, predicted_logits=predicted)
    loss, logits = op.Log(total) - predicted, rest[-1]
    if logits is None:
        return loss, unused(float32)
    require_dims("vocab_parallel_logits", logits, *shape, UNKNOWN)
    return loss, op.Exp(logits - op.ExpandDims(peak, -1)) / op.ExpandDims(total, -1)


def _margin_infer(x: TensorSpec, target: TensorSpec, *, reduction: str) -> Any:
    require_rank("x", x, 1, 2)
    shape = common_shape(x=x, target=target)
    return x.with_shape(shape[:-1] if reduction == "none" else ()), target.with_shape(shape)


def _check_margin(x: Any, target: Any, **_: str) -> None:
    require_indices("target", target[target != -1], x.shape[-1], from_end=False)


@operator(
    "MultilabelMarginLoss",
    inputs=[
        Input("x", DEVICE_FLOATS),
        Input("target", INDICES, domain=lambda s: whole(-1, s.dim("x", -1) - 1)),
    ],
    outputs=[Output("y", like="x"), Output("is_target", like="target")],
    attrs=[REDUCTION],
    infer=_margin_infer,
    check=_check_margin,
    grade=Grade.PEER,
)
def _multilabel_margin(x: Array, target: Array, *, reduction: str) -> tuple[Array, Array]:
    """For each row, the sum of `max(0, 1 - x[label] + x[other]) / C` over its labels and the other
    classes; and which classes are labels. A row of `target` lists labels up to its first -1."""
    losses, is_target = np.zeros(x.shape[:-1]), np.zeros(x.shape, bool)
    for row in np.ndindex(losses.shape):
        labels = target[row][np.logical_and.accumulate(target[row] >= 0)]
        is_target[row][labels] = True
        margins = 1 - x[row][labels, None] + x[row][~is_target[row]]
        losses[row] = margins.sum(where=margins > 0) / x.shape[-1]
    return reduced_loss(losses, reduction), is_target
