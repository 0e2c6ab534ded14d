"""Cases of the attention that graph passes make."""

import math

from gelite.core.dtypes import bool_
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler
from gelite.verify.samples.matmul import draw_batch, draw_perm_y, matrix_sizes, permuted_factors


def _attention_terms(arguments: Arguments) -> float:
    # A score's absolute error is the relative error of its weight.
    return largest(arguments["value"]) * max(largest(arguments["query"]), 1)


@sampler("fused.Attention", terms=_attention_terms)
def _attention(draw: Draw) -> Arguments:
    batch, (queries, keys, columns), depth = draw_batch(draw), matrix_sizes(draw), draw.size(65)
    shared, divides = draw.choice(batch, batch[:-1]), draw.flag()
    few = queries > 0 and draw.flag()
    queries = draw.integer(1, 3) if few else queries
    factors = permuted_factors(
        draw,
        query=(*batch, queries, depth),
        key=(*shared, depth, keys),
        value=(*shared, keys, columns),
    )
    if few:  # as caches lie, which is what the kernel for few queries takes
        rank = len(shared) + 2
        factors |= {
            "key": draw.tensor((*shared, keys, depth)),
            "perm_key": (*range(rank - 2), rank - 1, rank - 2),
            "value": draw.tensor((*shared, keys, columns)),
            "perm_value": (),
        }
    masks = {
        name: draw.tensor((*draw.broadcastable((*batch, queries)), keys), dtype)
        for name, dtype in {"bias": None, "condition": bool_, "mask": None}.items()
        if draw.flag()
    }
    return {
        **factors,
        **masks,
        "fill": draw.choice(-1024.0, -math.inf),
        "fill_where": draw.flag(),
        "nan_as_zero": draw.flag(),
        "perm_y": draw_perm_y(draw, len(batch) + 2),
        "scale": depth ** (0.5 if divides else -0.5),
        "divides": divides,
    }
