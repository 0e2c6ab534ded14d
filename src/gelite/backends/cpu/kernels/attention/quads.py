"""Both products of attention for a quad: four rows, which read each key and value where it lies.

For so few rows, copying or transposing the keys would cost more than the products do.
"""

from typing import TypeAlias

from gelite.backends.cpu.kernels.attention.blocks import read
from gelite.backends.cpu.kernels.attention.records import Cache
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    cast,
    deinterleave,
    fma,
    inline,
    offset_of,
    prefetch,
    span,
    spans,
    zeros,
)

QUAD = 4

Four: TypeAlias = tuple[Vector, Vector, Vector, Vector]


@inline
def no_products(queries: Pointer) -> Four:
    zero = zeros(queries)
    return zero, zero, zero, zero


@inline
def add_products(
    products: Four,
    queries: Pointer,
    depth: int,
    cache: Cache,
    head: int,
    key: Pointer,
    later: Pointer,
) -> Four:
    """Of one key with four queries that lie `depth` apart, lane by lane. `later` is fetched."""
    a, b, c, d = products
    for at in spans(cache.heads.width):
        i = offset_of(at)
        prefetch(later, cache.columns[i])
        k = read(cache, head, key, at)
        a, b = fma(k, queries[span(i)], a), fma(k, queries[span(i + depth)], b)
        c, d = fma(k, queries[span(i + 2 * depth)], c), fma(k, queries[span(i + 3 * depth)], d)
    return a, b, c, d


@inline
def to_rows(scores: Pointer, stride: int, by_key: Pointer) -> None:
    """A vector of scores for each of four rows, from the four scores of one key after another."""
    even, odd = deinterleave(by_key[span(0)], by_key[span(LANES)])
    later_even, later_odd = deinterleave(by_key[span(2 * LANES)], by_key[span(3 * LANES)])
    scores[span(0)], scores[span(2 * stride)] = deinterleave(even, later_even)
    scores[span(stride)], scores[span(3 * stride)] = deinterleave(odd, later_odd)


@inline
def _spread(x: Pointer) -> Four:
    return cast(x[0], x), cast(x[1], x), cast(x[2], x), cast(x[3], x)


@inline
def _add_weighted(sums: Pointer, w: Four, v: Four) -> None:
    sums[span(0)] += fma(w[0], v[0], fma(w[1], v[1], fma(w[2], v[2], w[3] * v[3])))


@inline
def add_four_values(
    sums: Pointer,
    width: int,
    weights: Pointer,
    stride: int,
    cache: Cache,
    head: int,
    values: Four,
    later: Four,
) -> None:
    """To four rows of `sums`, `width` apart, whose `weights` lie `stride` apart."""
    a, b = _spread(weights), _spread(weights + stride)
    c, d = _spread(weights + 2 * stride), _spread(weights + 3 * stride)
    for at in spans(cache.heads.width):
        i = offset_of(at)
        for row in later:
            prefetch(row, cache.columns[i])
        v = (
            read(cache, head, values[0], at),
            read(cache, head, values[1], at),
            read(cache, head, values[2], at),
            read(cache, head, values[3], at),
        )
        _add_weighted(sums + i, a, v)
        _add_weighted(sums + (i + width), b, v)
        _add_weighted(sums + (i + 2 * width), c, v)
        _add_weighted(sums + (i + 3 * width), d, v)


@inline
def add_value(sums: Pointer, weight: float, cache: Cache, head: int, value: Pointer) -> None:
    """One value, to one row."""
    for at in spans(cache.heads.width):
        own = span(offset_of(at))
        sums[own] = fma(read(cache, head, value, at), weight, sums[own])
