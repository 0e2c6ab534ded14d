"""Cases of the attention that graph passes make."""

import math

from gelite.core.dtypes import bool_
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler
from gelite.verify.samples.matmul import _draw_perm_y, _permuted_factors, draw_batch, matrix_sizes


def _attention_terms(arguments: Arguments) -> float:
    # A score's absolute error is the relative error of its weight.
    return largest(arguments["value"]) * max(largest(arguments["query"]), 1)


@sampler("fused.Attention", terms=_attention_terms)
def _attention(draw: Draw) -> Arguments:
    batch, (queries, keys, columns), depth = draw_batch(draw), matrix_sizes(draw), draw.size(65)
    shapes = {"query": (queries, depth), "key": (depth, keys), "value": (keys, columns)}
    mask = draw.tensor((*draw.broadcastable((*batch, queries)), keys))
    return {
        **_permuted_factors(draw, **{name: (*batch, *shape) for name, shape in shapes.items()}),
        "mask": draw.choice(None, mask),
        "keep": draw.choice(None, draw.tensor(mask.shape, bool_)),
        "fill": draw.choice(-1e4, -math.inf),
        "nan_as_zero": draw.flag(),
        "perm_y": _draw_perm_y(draw, len(batch) + 2),
        "scale": depth**-0.5,
    }
