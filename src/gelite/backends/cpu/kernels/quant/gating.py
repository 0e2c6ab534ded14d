"""Choosing experts. There are few, so each choice is one more pass over a row's keys."""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.staging import widened
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    cast,
    exp,
    inline,
    larger,
    load,
    lowest_bit,
    mask_to_bits,
    max_lanes,
    offset_of,
    spans,
    sum_lanes,
    within,
    zeros,
)
from gelite.core.dtypes import bool_, float32, float64


@inline
def _ranked(keys: Vector) -> Vector:
    return larger(keys, -np.inf)


@inline
def _largest(keys: Pointer, count: int) -> float:
    """NaN marks a key that is out of the running."""
    peak = cast(-np.inf, keys)
    for at in spans(count):
        peak = larger(load(keys, at, np.nan), peak)
    return max_lanes(peak)  # type: ignore[no-any-return]


@inline
def _take_best(keys: Pointer, count: int) -> int:
    """The position of the first of the largest keys, which is then struck out."""
    peak = _largest(keys, count)
    for at in spans(count):
        found = mask_to_bits(load(keys, at, np.nan) == peak)
        if found:
            best: int = offset_of(at) + lowest_bit(found)
            keys[best] = np.nan
            return best
    return 0


@inline
def _softmax(x: Pointer, p: Pointer, keys: Pointer, count: int) -> None:
    """It leaves `x` ranked in `keys`."""
    for at in spans(count):
        keys[at] = _ranked(cast(x[at], keys))
    peak, total = _largest(keys, count), zeros(p)
    for at in spans(count):
        weights = exp(cast(x[at], p) - peak)
        p[at] = weights
        total += within(at, weights)
    whole = sum_lanes(total)
    for at in spans(count):
        p[at] = p[at] / whole


class Chosen(NamedTuple):
    """The outputs, with `k` elements in each row of the first two."""

    y: Pointer
    experts: Pointer
    third: Pointer
    k: int


@kernel
def _top_k_softmax(
    start: int,
    stop: int,
    x: Pointer,
    finished: Pointer,
    may_finish: int,
    chosen: Chosen,
    rows: int,
    count: int,
    p: Pointer,
    keys: Pointer,
) -> None:
    y, experts, places, k = chosen
    for row in range(start, stop):
        _softmax(x + row * count, p, keys, count)
        for choice in range(k):
            best, at = _take_best(keys, count), row * k + choice
            y[at], places[at] = p[best], choice * rows + row
            experts[at] = count if may_finish and finished[row] else best


@plans("MoeGatingTopKSoftmax")
def _plan_top_k_softmax(x: Operand, finished: Operand | None, *outputs: Operand, k: int) -> Actions:
    count = x.shape[-1]
    rows, (y, experts, places) = x.size // count, outputs
    flags, may_finish = finished or x.view(dtype=bool_), int(finished is not None)
    chosen, row = Chosen(y, experts, places, k), Scratch(float32, count)
    launch = _top_k_softmax.over(rows, cost=(count + 2 * LANES) * (k + 4))
    yield launch(x, flags, may_finish, chosen, rows, count, row, row)


class Gate(NamedTuple):
    groups: int
    kept: int
    sums_two: int
    is_sigmoid: int
    factor: float
    eps: float


@inline
def _strike_groups(keys: Pointer, scores: Pointer, size: int, gate: Gate) -> None:
    for group in range(gate.groups):
        own = keys + group * size
        score = _largest(own, size)
        if gate.sums_two:
            best = _take_best(own, size)
            own[best], score = score, score + _largest(own, size)
        scores[group] = score if score == score else -np.inf
    for _ in range(gate.kept):
        _take_best(scores, gate.groups)
    for group in range(gate.groups):
        if scores[group] == scores[group]:
            for at in spans(group * size, (group + 1) * size):
                keys[at] = np.nan


@kernel
def _top_k(
    start: int,
    stop: int,
    x: Pointer,
    bias: Pointer,
    chosen: Chosen,
    count: int,
    gate: Gate,
    p: Pointer,
    keys: Pointer,
    scores: Pointer,
) -> None:
    """It ranks in float64, as a choice unlike the reference's would be no small error."""
    y, experts, y2, k = chosen
    for row in range(start, stop):
        logits, own = x + row * count, experts + row * k
        if not gate.is_sigmoid:
            _softmax(logits, p, keys, count)
        for at in spans(count):
            value = 1.0 / (exp(-cast(logits[at], p)) + 1.0) if gate.is_sigmoid else p[at]
            p[at], y2[at + row * count] = value, value
            keys[at] = _ranked(value + cast(bias[at], p))
        if gate.kept < gate.groups:
            _strike_groups(keys, scores, count // gate.groups, gate)
        total = 0.0
        for choice in range(k):
            own[choice] = _take_best(keys, count)
            total += p[own[choice]]
        divisor = total + gate.eps if gate.is_sigmoid else 1.0
        for choice in range(k):
            y[row * k + choice] = p[own[choice]] / divisor * gate.factor


@plans("MoeGatingTopK")
def _plan_top_k(
    x: Operand,
    bias: Operand | None,
    y: Operand,
    experts: Operand,
    y2: Operand,
    *,
    k: int,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    norm_type: int,
    routed_scaling_factor: float,
    eps: float,
    **_: int,
) -> Actions:
    rows, count = x.shape
    biases = (yield from widened(bias)) if bias else np.zeros(count, float32)
    gate = Gate(group_count, k_group, group_select_mode, norm_type, routed_scaling_factor, eps)
    yield _top_k.over(rows, cost=(count + 2 * LANES) * (2 * k + 16))(
        *(x, biases, Chosen(y, experts, y2, k), count, gate),
        *(Scratch(float64, count), Scratch(float64, count), Scratch(float64, group_count)),
    )
