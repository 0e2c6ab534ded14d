"""The steps of a graph between the two products of its attention, on rows of scores.

Each is rounded as the graph would round it. So are the weights, once they are divided by their
total, which is why this attention takes whole rows and is no online softmax.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.attention.weights import weight_of
from gelite.backends.cpu.simd import (
    Pointer,
    Vector,
    cast,
    inline,
    larger,
    max_lanes,
    select,
    spans,
    sum_lanes,
    within,
    zeros,
)


class Stack(NamedTuple):
    """Matrices that begin at `starts`, with two strides. A mask with none `across` is absent."""

    data: Pointer
    starts: Pointer
    down: int
    across: int


class Chain(NamedTuple):
    """The operands and attributes of `fused.Attention`, whose dtype is that of `bias`."""

    bias: Stack
    condition: Stack
    mask: Stack
    scale: float
    divides: int
    fill: float
    fill_where: int
    nan_as_zero: int
    narrow: int
    rounded: Any
    narrowed: Any  # the same, for a value that is known to be in range


@inline
def row_in(x: Stack, head: int, row: int) -> Pointer:
    return x.data + (x.starts[head] + row * x.down)


@inline
def fills(chain: Chain, condition: Vector) -> Vector:
    """The lanes of a vector of the condition whose scores give way."""
    return cast(condition, np.int32) != 0 if chain.fill_where else cast(condition, np.int32) == 0


@inline
def finish_scores(chain: Chain, scores: Pointer, keys: int, head: int, query: int) -> float:
    """From the products of a row to its scores. Returns their peak, which may miss a NaN."""
    bias, mask = row_in(chain.bias, head, query), row_in(chain.mask, head, query)
    condition, peak = row_in(chain.condition, head, query), cast(-np.inf, scores)
    for at in spans(keys):
        score = chain.rounded(scores[at], bias)
        if chain.scale != 1:
            scaled = score / chain.scale if chain.divides else score * chain.scale
            score = chain.rounded(scaled, bias)
        if chain.bias.across:
            score = chain.rounded(score + bias[at], bias)
        if chain.condition.across:
            score = select(fills(chain, condition[at]), chain.fill, score)
        if chain.mask.across:
            score = chain.rounded(score + mask[at], bias)
        scores[at] = score
        peak = larger(peak, within(at, score, -np.inf))
    return max_lanes(peak)  # type: ignore[no-any-return]


@inline
def weigh(chain: Chain, scores: Pointer, keys: int, peak: float) -> float:
    """From the scores of a row to its weights. Returns a factor that they still lack."""
    total = zeros(scores)
    for at in spans(keys):
        scores[at] = weight = weight_of(scores[at] - peak)
        total += within(at, weight)
    factor: float = 1 / sum_lanes(total)
    cleared = chain.nan_as_zero and factor != factor
    if not (cleared or chain.narrow):
        return factor
    for at in spans(keys):
        weight = chain.narrowed(scores[at] * factor, chain.bias.data)
        scores[at] = zeros(scores) if cleared else weight
    return 1.0
