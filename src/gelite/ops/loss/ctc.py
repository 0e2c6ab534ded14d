"""The loss of connectionist temporal classification."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.domains import ANY, Bounds, Situation, whole, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import FLOATS, INDICES, Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.indexing.indices import require_indices
from gelite.ops.loss.reduction import REDUCTION
from gelite.ops.operands import index_input
from gelite.ops.ports import attributes, outputs_like


def _infer(
    log_probs: TensorSpec,
    targets: TensorSpec,
    input_lengths: TensorSpec,
    target_lengths: TensorSpec,
    *,
    blank: int,
    **_: Any,
) -> tuple[TensorSpec, TensorSpec]:
    require_rank("log_probs", log_probs, 3)
    steps, batch, classes = log_probs.shape
    if targets.rank != 1:
        require_shape("targets", targets, (batch, UNKNOWN), "log_probs")
    require_shape("input_lengths", input_lengths, (batch,), "log_probs")
    require_shape("target_lengths", target_lengths, (batch,), "log_probs")
    if classes != UNKNOWN and blank >= classes:
        raise ArgumentError(f"blank must be one of the {classes} classes, got {blank}")
    states = UNKNOWN
    if target_lengths.value is not None:
        lengths = target_lengths.ints()
        needed = (sum if targets.rank == 1 else max)((0, *lengths))
        if min((0, *lengths)) < 0 or needed > targets.shape[-1] != UNKNOWN:
            raise ArgumentError(f"target_lengths must fit targets, {targets.shape}, got {lengths}")
        states = 2 * max((0, *lengths)) + 1
    return log_probs.with_shape((batch,)), log_probs.with_shape((batch, steps, states))


def extended_labels(targets: Array, lengths: Array, blank: int, classes: int) -> Array:
    """A row for each sample: its labels with a blank around each, and then more blanks."""
    used = np.arange(lengths.max(initial=0)) < lengths[:, None]
    labels = targets[: used.sum()] if targets.ndim == 1 else targets[:, : used.shape[1]][used]
    require_indices("targets", labels, classes, from_end=False)
    extended = np.full((len(used), 2 * used.shape[1] + 1), blank)
    extended[:, 1::2][used] = labels
    return extended


def _target_lengths(s: Situation) -> Bounds:
    room = s.dim("targets", -1) // (max(s.shape[0], 1) if len(s.shapes["targets"]) == 1 else 1)
    return replace(whole(min(room, 1), room), edge=ANY)


def _input_lengths(s: Situation) -> Bounds:
    steps = s.dim("log_probs", 0)
    return Bounds((0, steps), (steps, steps), whole=True)


@operator(
    "CTCLossV2",
    inputs=[
        Input("log_probs", FLOATS, domain=Bounds((-math.inf, 0), (-5, -0.1))),
        Input("targets", INDICES, domain=with_edge(lambda s: whole(1, s.dim("log_probs", 2) - 1))),
        Input("input_lengths", INDICES, domain=_input_lengths),
        index_input("target_lengths", domain=_target_lengths),
    ],
    outputs=outputs_like("neg_log_likelihood log_alpha", "log_probs"),
    attrs=[Attr("blank", Kind.INT, 0, at_least(0)), REDUCTION, *attributes(zero_infinity=False)],
    infer=_infer,
    check=lambda x, _, lengths, *__, **___: require_indices(
        "input_lengths", lengths, len(x) + 1, from_end=False
    ),
    choices=[
        "As in PyTorch's `_ctc_loss`, the caller applies `reduction` and `zero_infinity`.",
        "`log_alpha` is minus infinity beyond a sample's lengths.",
    ],
    grade=Grade.PEER,
)
def _ctc_loss(
    log_probs: Array, targets: Array, steps: Array, lengths: Array, *, blank: int, **_: Any
) -> tuple[Array, Array]:
    """Each sample's loss, from `log_probs` [T, N, C], and the forward variables [N, T, 2 * S + 1].

    `targets` is [N, S], or a vector with each sample's labels after those of the one before.
    """
    labels = extended_labels(targets, lengths, blank, log_probs.shape[2])
    batch, states = labels.shape
    may_skip = np.zeros(labels.shape, bool)
    may_skip[:, 2:] = labels[:, 2:] != labels[:, :-2]
    # Row 0 comes before the first step, and the first two columns before the first state.
    alpha = np.full((batch, len(log_probs) + 1, states + 2), -np.inf)
    alpha[:, 0, 2] = 0
    for t, scores in enumerate(log_probs):
        last = alpha[:, t]
        reached = np.logaddexp(last[:, 2:], last[:, 1:-1])
        reached = np.logaddexp(reached, np.where(may_skip, last[:, :-2], -np.inf))
        live = (t < steps[:, None]) & (np.arange(states) <= 2 * lengths[:, None])
        alpha[:, t + 1, 2:] = np.where(
            live, reached + np.take_along_axis(scores, labels, 1), -np.inf
        )
    ends = (alpha[np.arange(batch), steps, 2 * lengths + shift] for shift in (1, 2))
    return -np.logaddexp(*ends), alpha[:, 1:, 2:]
