"""The reference of the attention operators, sequence by sequence and head by head."""

from itertools import product
from typing import Any

import numpy as np

from gelite.core.dtypes import Array, float64, is_integer
from gelite.ops.attention.layouts import Dims, as_heads, shape_in
from gelite.ops.attention.problem import Problem, antiquant_port
from gelite.ops.attention.sequences import Sequence, check_template, checked_sequences, sequences_of

_ROWS_AT_ONCE = 256  # so that memory is linear in the length


def attend(p: Problem) -> tuple[Array, Array, Array]:
    """The result, and for each query the largest score and the sum of `exp(score - largest)`."""
    if p.has_template:
        check_template(p.mask)
    result = np.zeros(shape_in(p.output_layout, p.y))
    largest, sums = np.full(p.statistics_shape, -np.inf), np.zeros(p.statistics_shape)
    y = as_heads(result, p.output_layout, p.y)
    m, z = (x.T[None] if p.packed else x for x in (largest, sums))
    query = as_heads(p.query, p.layout, p.q)
    if p.query_rope is not None:
        query = np.concatenate([query, as_heads(p.query_rope, p.layout, p.rope_dims)], -1)
    for index, sequence in enumerate(checked_sequences(p)[: p.sequences]):
        key, value = (_cached(p, name, index, sequence) for name in ("key", "value"))
        if p.key_rope is not None:
            key = np.concatenate([key, _cached(p, "key_rope", index, sequence)], -1)
        for head, top in product(range(p.heads), range(0, sequence.queries, _ROWS_AT_ONCE)):
            rows = np.arange(top, min(top + _ROWS_AT_ONCE, sequence.queries))
            at = (0 if p.packed else index, head, sequence.first_query + rows)
            shared = head // (p.heads // p.k.heads)
            scores = query[at].astype(float64) @ key[shared].T
            if p.shift is not None:
                shift = np.broadcast_to(p.shift, (*p.q[:3], p.k.positions))
                scores += shift[index, head, rows, : sequence.keys].astype(float64)
            sink = -np.inf if p.sinks is None else float(p.sinks[head])
            visible = _visible(p, index, head, sequence, rows)
            y[at], m[at], z[at] = _softmax_mean(scores * p.scale, visible, value[shared], sink)
    return result, largest, sums


def _cached(p: Problem, name: str, index: int, sequence: Sequence) -> Array:
    """The keys or values of one sequence, as (N, S, D) in float64."""
    cache, positions = getattr(p, name), sequence.first_key + np.arange(sequence.keys)
    layout, dims = p.cache_layout(cache), p.cache_dims(name, cache)
    if p.paged:
        blocks = p.block_table[index, : -(-sequence.keys // p.block_size)]
        used = as_heads(cache[blocks], layout, dims._replace(batch=len(blocks)))
        rows = used[positions // p.block_size, :, positions % p.block_size]
    else:
        rows = as_heads(cache, layout, dims)[0 if p.packed else index, :, positions]
    wide: Array = rows.astype(float64)
    if is_integer(cache.dtype):
        scale, offset = dequantisers(p, name, dims)
        wide = (wide + offset) * scale
    return wide.swapaxes(0, 1)


def dequantisers(p: Problem, cache: str, dims: Dims) -> Array:
    """The scales and the offsets of an int8 `cache` (key or value), as (2, N, D)."""
    both = np.zeros((2, dims.heads * dims.width))
    for target, kind in zip(both, ("scale", "offset"), strict=True):
        if port := antiquant_port(p, cache, kind):
            given = p.antiquant[port].astype(float64)
            target[:] = (given if port.startswith(cache) else given[int(cache == "value")]).ravel()
    return both.reshape(2, dims.heads, dims.width)


def _visible(p: Problem, index: int, head: int, sequence: Sequence, rows: Array) -> Array:
    distance = np.arange(sequence.keys) - rows[:, None]
    visible: Array = (sequence.lowest <= distance) & (distance <= sequence.highest)
    if shape := p.mask_shape:
        mask = p.mask.reshape(shape)[index % shape[0], head % shape[1], rows]
        visible &= mask[:, sequence.first_column :][:, : sequence.keys] == 0
    return visible


def _softmax_mean(scores: Array, visible: Array, value: Array, sink: float) -> tuple[Any, ...]:
    scores = np.where(visible, scores, -np.inf)
    largest = np.maximum(scores.max(1, initial=-np.inf), sink)
    origin = np.where(largest == -np.inf, 0, largest)
    weights = np.exp(scores - origin[:, None])
    total = weights.sum(1) + np.exp(sink - origin)
    # A hidden value takes no part, not even as 0 * NaN.
    finite = np.isfinite(value).all(1)
    sums = weights[:, finite] @ value[finite]
    for j in np.flatnonzero(~finite & visible.any(0)):
        sums += np.where(visible[:, j, None], weights[:, j, None] * value[j], 0)
    mean = np.where(total[:, None] == 0, 0, sums / total[:, None])
    return mean, np.where(np.isnan(total), np.nan, largest), total


def log_sum_exp(largest: Array, sums: Array) -> Array:
    lse: Array = (largest + np.log(sums))[..., None]
    return lse


def training_statistic(p: Problem, statistic: Array) -> Array:
    """As FlashAttentionScore gives it: 8 times over, and in T layouts with heads first."""
    if p.packed:
        blocks = [statistic[each.first_query :][: each.room].T for each in sequences_of(p)]
        statistic = np.concatenate(blocks, axis=None).reshape(statistic.shape)
    return np.broadcast_to(statistic[..., None], (*statistic.shape, 8))
