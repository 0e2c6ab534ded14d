"""Both products of attention for a quad: four rows, which read each key and value where it lies.

For so few rows, copying or transposing the keys would cost more than the products do.
"""

from typing import TypeAlias

from gelite.backends.cpu.kernels.attention.blocks import cached_row, read
from gelite.backends.cpu.kernels.attention.records import Cache
from gelite.backends.cpu.simd import (
    Pointer,
    Span,
    Vector,
    cast,
    fma,
    inline,
    offset_of,
    prefetch,
    span,
    spans,
    store_four_sums,
    zeros,
)

QUAD = 4

Four: TypeAlias = tuple[Vector, Vector, Vector, Vector]


@inline
def four_rows(cache: Cache, head: int, j: int) -> Four:
    return (
        cached_row(cache, head, j),
        cached_row(cache, head, j + 1),
        cached_row(cache, head, j + 2),
        cached_row(cache, head, j + 3),
    )


@inline
def _read_four(cache: Cache, head: int, rows: Four, later: Four, at: Span) -> Four:
    """Also fetches the same span of the rows `later`."""
    column = cache.columns[offset_of(at)]
    prefetch(later[0], column)
    prefetch(later[1], column)
    prefetch(later[2], column)
    prefetch(later[3], column)
    return (
        read(cache, head, rows[0], at),
        read(cache, head, rows[1], at),
        read(cache, head, rows[2], at),
        read(cache, head, rows[3], at),
    )


@inline
def no_products(like: Pointer) -> Four:
    four = (zeros(like), zeros(like), zeros(like), zeros(like))
    return four, four, four, four


@inline
def _add_times(sums: Four, k: Four, q: Vector) -> Four:
    return (
        fma(k[0], q, sums[0]),
        fma(k[1], q, sums[1]),
        fma(k[2], q, sums[2]),
        fma(k[3], q, sums[3]),
    )


@inline
def add_products(
    products: Four, queries: Pointer, depth: int, cache: Cache, head: int, j: int, ahead: int
) -> Four:
    """Of four queries, `depth` apart, with the four keys from j on, lane by lane."""
    keys, later = four_rows(cache, head, j), four_rows(cache, head, j + ahead)
    a, b, c, d = products
    for at in spans(cache.heads.width):
        k, q = _read_four(cache, head, keys, later, at), queries + offset_of(at)
        a, b = _add_times(a, k, q[span(0)]), _add_times(b, k, q[span(depth)])
        c, d = _add_times(c, k, q[span(2 * depth)]), _add_times(d, k, q[span(3 * depth)])
    return a, b, c, d


@inline
def store_scores(scores: Pointer, stride: int, products: Four, rows: int) -> None:
    """The four scores of each of the first `rows` queries."""
    a, b, c, d = products
    store_four_sums(scores, a[0], a[1], a[2], a[3])
    if rows > 1:
        store_four_sums(scores + stride, b[0], b[1], b[2], b[3])
    if rows > 2:
        store_four_sums(scores + 2 * stride, c[0], c[1], c[2], c[3])
    if rows > 3:
        store_four_sums(scores + 3 * stride, d[0], d[1], d[2], d[3])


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
    rows: int,
    cache: Cache,
    head: int,
    j: int,
    ahead: int,
) -> None:
    """The values from j on, to up to four `rows` of sums, `width` apart, whose `weights` lie
    `stride` apart."""
    values, later = four_rows(cache, head, j), four_rows(cache, head, j + ahead)
    a = _spread(weights)
    if rows == 1:
        for at in spans(cache.heads.width):
            _add_weighted(sums + offset_of(at), a, _read_four(cache, head, values, later, at))
        return
    b, c = _spread(weights + stride), _spread(weights + min(2, rows - 1) * stride)
    d = _spread(weights + min(3, rows - 1) * stride)
    for at in spans(cache.heads.width):
        v, target = _read_four(cache, head, values, later, at), sums + offset_of(at)
        _add_weighted(target, a, v)
        _add_weighted(target + width, b, v)
        if rows > 2:
            _add_weighted(target + 2 * width, c, v)
        if rows > 3:
            _add_weighted(target + 3 * width, d, v)


@inline
def add_value(sums: Pointer, weight: float, cache: Cache, head: int, value: Pointer) -> None:
    """One value, to one row."""
    for at in spans(cache.heads.width):
        own = span(offset_of(at))
        sums[own] = fma(read(cache, head, value, at), weight, sums[own])
