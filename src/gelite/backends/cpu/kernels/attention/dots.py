"""The scores of a few queries, as dot products: transposing the keys would cost more."""

from gelite.backends.cpu.simd import LANES, Pointer, fma, inline, span, zeros
from gelite.backends.cpu.simd.sums import store_four_sums

FEW_ROWS = 8


@inline
def dot_keys(scores: Pointer, query: Pointer, keys: Pointer, count: int, stride: int) -> None:
    """`scores[j]` for `count` keys, rounded up to 4. The query and each key are `stride` long,
    which is a whole number of vectors."""
    for j in range(0, count, 4):
        key = keys + j * stride
        a = b = c = d = zeros(query)
        for i in range(0, stride, LANES):
            q = query[span(i)]
            a, b = fma(q, key[span(i)], a), fma(q, key[span(stride + i)], b)
            c, d = fma(q, key[span(2 * stride + i)], c), fma(q, key[span(3 * stride + i)], d)
        store_four_sums(scores + j, a, b, c, d)
