"""Cases of the operators that pick elements."""

import numpy as np

from gelite.core.dtypes import INDICES, float16
from gelite.ops.operands import with_dim
from gelite.verify.samples.draw import Arguments, Draw
from gelite.verify.samples.forms import forms


def _bounds(draw: Draw, dims: list[int]) -> Arguments:
    strides = [draw.choice(1, 1, 2, -1) for _ in dims]
    ends = [(draw.integer(0, dim // 3), draw.integer(dim // 2, dim + 1)) for dim in dims]
    pairs = [pair[:: np.sign(step)] for pair, step in zip(ends, strides, strict=True)]
    return {"begin": [a for a, _ in pairs], "end": [b for _, b in pairs], "strides": strides}


@forms("StridedSlice", "StridedSliceD")
def _strided_slice(draw: Draw) -> Arguments:
    shape = draw.shape()
    masks = {f"{name}_mask": draw.choice(0, 1, 2) for name in ("begin", "end", "new_axis")}
    return {"x": draw.tensor(shape), **_bounds(draw, list(shape)), **masks}


@forms("StridedSliceV2")
def _strided_slice_v2(draw: Draw) -> Arguments:
    shape = draw.shape()
    axes = draw.axes(len(shape))
    return {"x": draw.tensor(shape), **_bounds(draw, [shape[axis] for axis in axes]), "axes": axes}


@forms("Slice", "SliceD")
def _slice(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {
        "x": draw.tensor(shape),
        "offsets": [draw.integer(0, dim // 2) for dim in shape],
        "size": [draw.choice(-1, (dim + 1) // 2) for dim in shape],
    }


@forms("Tril", "Triu")
def _triangle(draw: Draw) -> Arguments:
    return {"x": draw.tensor(draw.shape(2, 3)), "diagonal": draw.integer(-2, 2)}


def _gather_along(draw: Draw, shape: tuple[int, ...], axis: int, *, negative: bool) -> Arguments:
    size = shape[axis]
    picks = draw.choice((), (size,), (2, size // 2)) if size else (0,)
    return {
        "x": draw.tensor(shape),
        "indices": draw.integers(picks, -size * negative, max(size - 1, 0), draw.choice(*INDICES)),
        "axis": axis,
        "negative_index_support": negative,
    }


@forms("GatherV2", "GatherV2D")
def _gather_v2(draw: Draw) -> Arguments:
    shape = draw.shape()
    return _gather_along(draw, shape, draw.axis(len(shape)), negative=False)


@forms("Gather")
def _gather(draw: Draw) -> Arguments:
    return _gather_along(draw, draw.shape(), 0, negative=draw.flag())


@forms("GatherElements")
def _gather_elements(draw: Draw) -> Arguments:
    shape = draw.shape()
    dim = draw.integer(0, len(shape) - 1)
    picks = with_dim(shape, dim, (shape[dim] + 1) // 2)
    index = draw.integers(picks, 0, max(shape[dim] - 1, 0), draw.choice(*INDICES))
    return {"x": draw.tensor(shape), "index": index, "dim": dim}


@forms("ArgMaxV2", "ArgMin", "ArgMaxD")
def _arg(draw: Draw) -> Arguments:
    shape = draw.shape(may_be_empty=False)
    dtype = draw.choice("int32", "int64")
    return {"x": draw.tensor(shape), "dimension": draw.axis(len(shape)), "dtype": dtype}


@forms("TopKV2", "TopK", "TopKD")
def _top_k(draw: Draw) -> Arguments:
    shape = draw.shape()
    dim = draw.axis(len(shape))
    return {
        "x": draw.tensor(shape),
        "k": min(shape[dim], draw.size(16)),
        "assist_seq": np.zeros(8, float16),
        "dim": dim,
        "largest": draw.flag(),
    }
