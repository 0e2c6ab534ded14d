"""The kernel of connectionist temporal classification, which keeps its sums in float64."""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.rows import fill_row
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, host, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    exp,
    gather,
    inline,
    log,
    maximum,
    select,
    spans,
)
from gelite.core.dtypes import Array, float64, int32
from gelite.ops.loss.ctc import extended_labels


class _Samples(NamedTuple):
    """A row of `labels` has two blanks before its `states` labels."""

    labels: Pointer
    steps: Pointer
    lengths: Pointer
    batch: int
    most_steps: int
    states: int
    classes: int


@inline
def _log_of_sum(a: Vector, b: Vector, c: Vector) -> Vector:
    peak = maximum(maximum(a, b), c)
    return (
        select(abs(peak) < math.inf, log(exp(a - peak) + exp(b - peak) + exp(c - peak)), 0.0) + peak
    )


@kernel
def _forward(
    start: int,
    stop: int,
    x: Pointer,
    losses: Pointer,
    alpha: Pointer,
    samples: _Samples,
    rows: Pointer,
) -> None:
    """An item is a sample. `rows` holds the last step and the next, each after two spare states."""
    states = samples.states
    for sample in range(start, stop):
        labels, used = samples.labels + sample * (states + 2), 2 * samples.lengths[sample] + 1
        last, new = rows + 0, rows + (states + 2)
        fill_row(rows, -math.inf, 2 * states + 4)
        last[2] = 0.0
        target = alpha + sample * samples.most_steps * states
        fill_row(target, -math.inf, samples.most_steps * states)
        for t in range(samples.steps[sample]):
            scores = x + (t * samples.batch + sample) * samples.classes
            for at in spans(used):
                skipping = select(labels[at + 2] != labels[at], last[at], -math.inf)
                seen = cast(gather(scores, labels[at + 2], active(at)), np.float64)
                reached = _log_of_sum(last[at + 2], last[at + 1], skipping) + seen
                new[at + 2], target[at + t * states] = reached, reached
            last, new = new, last
        none = cast(-math.inf, rows)
        losses[sample] = -_log_of_sum(cast(last[used], rows), cast(last[used + 1], rows), none)[0]


@plans("CTCLossV2")
def _ctc(
    x: Operand,
    targets: Operand,
    steps: Operand,
    lengths: Operand,
    losses: Operand,
    alpha: Operand,
    *,
    blank: int,
    **_: Any,
) -> Actions:
    (batch, most_steps, states), classes = alpha.shape, x.shape[2]

    def extend(given: Array, counts: Array, rows: Array) -> None:
        rows[:, :2], rows[:, 2:] = blank, extended_labels(given, counts, blank, classes)

    labels = temporary((batch, states + 2), int32)
    yield host(extend, targets, lengths, labels)
    samples = _Samples(labels, steps, lengths, batch, most_steps, states, classes)
    yield _forward.over(batch, cost=32 * most_steps * (states + LANES))(
        x, losses, alpha, samples, Scratch(float64, 2 * states + 4)
    )
