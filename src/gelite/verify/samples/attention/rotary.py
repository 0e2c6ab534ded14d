"""Cases of the rotary embeddings."""

import numpy as np

from gelite.core.tensor_spec import Shape
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler
from gelite.verify.samples.matmul import stored, sum_terms


def _shape(draw: Draw) -> Shape:
    *rows, half = draw.shape(1, 3, 4, 4)
    return (*rows, 2 * half)


def _tables(draw: Draw, shape: Shape, names: str = "cos sin") -> Arguments:
    table = (*draw.broadcastable(shape[:-1]), shape[-1])
    return {name: draw.uniform(table, -1, 1) for name in names.split()}


def _terms(arguments: Arguments) -> float:
    x, rotate = arguments["x" if "x" in arguments else "query"], arguments.get("rotate")
    return max(largest(x), 0 if rotate is None else sum_terms(len(rotate), x, rotate))


@sampler("RotaryMul", terms=_terms)
def _rotary_mul(draw: Draw) -> Arguments:
    shape = _shape(draw)
    return {"x": draw.tensor(shape), **_tables(draw, shape, "r1 r2")}


@sampler("InterleaveRope", terms=_terms)
def _interleave_rope(draw: Draw) -> Arguments:
    shape = _shape(draw)
    return {"x": draw.tensor(shape), **_tables(draw, shape)}


@sampler("RotaryPositionEmbedding", terms=_terms)
def _rotary_position_embedding(draw: Draw) -> Arguments:
    arguments = {**_interleave_rope(draw), "mode": draw.integer(0, 1)}
    width = arguments["x"].shape[-1]
    if width <= 64 and draw.flag():
        arguments["rotate"] = draw.tensor((width, width))
    return arguments


@sampler("ApplyRotaryPosEmb", terms=_terms)
def _apply_rotary_pos_emb(draw: Draw) -> Arguments:
    layout = draw.integer(1, 4)
    *shape, half = draw.shape(3 if layout == 4 else 4)
    axis = 1 if layout == 3 else len(shape) - 1

    def with_heads(heads: int) -> Shape:
        return (*shape[:axis], heads, *shape[axis + 1 :], 2 * half)

    return {
        "query": draw.tensor(with_heads(shape[axis])),
        "key": draw.tensor(with_heads(draw.integer(1, 2))),
        **{name: draw.uniform(with_heads(1), -1, 1) for name in ("cos", "sin")},
        "layout": layout,
        "rotary_mode": draw.choice("half", "interleave"),
    }


@sampler("fused.Rotary", terms=_terms)
def _fused_rotary(draw: Draw) -> Arguments:
    shape = _shape(draw)
    perm = (*np.argsort(draw.rng.random(len(shape) - 1)).tolist(), len(shape) - 1)
    return {"x": stored(draw, shape, perm), **_tables(draw, shape), "perm": perm}
