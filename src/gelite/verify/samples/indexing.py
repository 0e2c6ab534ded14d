"""Cases of the operators that pick elements."""

import math

import numpy as np

from gelite.core.dtypes import DEVICE_FLOATS, INDICES, Array, bool_, float16, float32, int32, int64
from gelite.core.tensor_spec import Shape
from gelite.ops.operands import with_dim
from gelite.verify.samples.draw import Arguments, Draw, largest, largest_of, sampler
from gelite.verify.samples.forms import COMPUTED, MOVED, forms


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


@forms("ArgMaxV2", "ArgMin", "ArgMaxD", "ArgMaxWithValue", "ArgMinWithValue")
def _arg(draw: Draw) -> Arguments:
    shape = draw.shape(may_be_empty=False)
    dtype = draw.choice("int32", "int64")
    return {
        "x": draw.tensor(shape),
        "dimension": draw.axis(len(shape)),
        "dtype": dtype,
        "keep_dims": draw.flag(),
    }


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


@forms("Sort")
def _sort(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"x": draw.tensor(shape), "axis": draw.axis(len(shape)), "descending": draw.flag()}


@forms("SearchSorted")
def _search_sorted(draw: Draw) -> Arguments:
    shape = draw.shape()
    rows, values = draw.tensor(draw.choice(shape[-1:], shape)), draw.tensor((*shape[:-1], 20))
    values[..., :1] = rows[..., :1] if shape[-1] else 0  # a tie
    order = rows.astype(float).argsort()
    sorted_rows = np.take_along_axis(rows, order, -1)
    return {
        **draw.choice({"sorted_sequence": sorted_rows}, {"sorted_sequence": rows, "sorter": order}),
        "values": values,
        "right": draw.flag(),
        "dtype": draw.choice("int32", "int64"),
    }


@forms("NonZero", dtypes=(*MOVED, bool_))
def _nonzero(draw: Draw) -> Arguments:
    x = draw.tensor(draw.shape())
    x[draw.tensor(x.shape, bool_)] = 0
    return {"x": x, "transpose": draw.flag(), "dtype": draw.choice("int32", "int64")}


def _indices(draw: Draw, shape: Shape, size: int) -> Array:
    return draw.integers(shape, 0, max(size - 1, 0), draw.choice(*INDICES))


def _points(draw: Draw, shape: Shape) -> Array:
    """Coordinates of some leading axes of `shape`, about as many as there are such points."""
    sizes = shape[: draw.integer(1, len(shape))]
    count = math.prod(sizes)
    picks = draw.choice((count,), (2, count // 2), ()) if count else (0,)
    return np.stack(
        [_indices(draw, picks, size) for size in sizes], -1, dtype=draw.choice(*INDICES)
    )


@forms("GatherNd")
def _gather_nd(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"x": draw.tensor(shape), "indices": _points(draw, shape)}


@forms("IndexByTensor", dtypes=(*MOVED, bool_))
def _index_by_tensor(draw: Draw) -> Arguments:
    shape = draw.shape(may_be_empty=False)
    axes = sorted(axis % len(shape) for axis in draw.axes(len(shape)))
    sizes = [shape[axis] for axis in axes]
    picks = (0 if draw.empty else 2, max(math.prod(sizes) // 2, 1))
    shapes = [picks, *(draw.choice(picks, draw.broadcastable(picks)) for _ in axes[1:])]
    return {
        "x": draw.tensor(shape),
        "indices": [_indices(draw, each, min(sizes)).astype(int64) for each in shapes],
        "indices_mask": [int(axis in axes) for axis in range(axes[-1] + 1)],
    }


def _reduction(draw: Draw) -> str:
    return draw.choice("none", "none", "add", "add", "mul", "max", "min")


def _update_terms(arguments: Arguments) -> float:
    return 4 * largest(arguments["updates"])


@sampler("ScatterElements", dtypes=COMPUTED, terms=_update_terms)
def _scatter_elements(draw: Draw) -> Arguments:
    shape = draw.shape()
    axis = draw.axis(len(shape))
    picks = tuple(draw.choice(dim, dim, (dim + 1) // 2) for dim in shape)
    return {
        "data": draw.tensor(shape),
        "indices": _indices(draw, picks, shape[axis]),
        "updates": draw.tensor(draw.choice(picks, shape)),
        "axis": axis,
        "reduction": _reduction(draw),
    }


@sampler("internal.ScatterSlices", dtypes=COMPUTED, terms=_update_terms)
def _scatter_slices(draw: Draw) -> Arguments:
    shape = draw.shape()
    points = _points(draw, shape)
    updates = draw.tensor((*points.shape[:-1], *shape[points.shape[-1] :]))
    return {
        "data": draw.tensor(shape),
        "indices": points,
        "updates": updates,
        "reduction": _reduction(draw),
    }


@sampler("InplaceIndexAdd", dtypes=COMPUTED, terms=_update_terms)
def _index_add(draw: Draw) -> Arguments:
    shape = draw.shape()
    axis = draw.integer(0, len(shape) - 1)
    count = draw.integer(min(shape[axis], 1), shape[axis])
    return {
        "var": draw.tensor(shape),
        "indices": _indices(draw, (count,), shape[axis]),
        "updates": draw.tensor(with_dim(shape, axis, count)),
        "alpha": draw.choice(None, draw.array(-2)),
        "axis": axis - draw.choice(0, len(shape)),
    }


@sampler("EmbeddingDenseGrad", dtypes=DEVICE_FLOATS, terms=largest_of("grad"))
def _embedding_gradient(draw: Draw) -> Arguments:
    shape = draw.shape(2, 3)
    rows = draw.integer(1, 2) * math.prod(shape[:-1]) // 2 + 1
    return {
        "grad": draw.tensor(shape),
        "indices": _indices(draw, shape[:-1], rows),
        "num_weights": rows,
        "padding_idx": draw.choice(-1, 0),
        "scale_grad_by_freq": draw.flag(),
    }


@sampler("EmbeddingBag", dtypes=DEVICE_FLOATS, terms=largest_of("weight"))
def _embedding_bag(draw: Draw) -> Arguments:
    rows, width = draw.size(), draw.size(100)
    bags, mode = (
        0 if draw.empty else draw.size(17) + 500 * draw.large,
        draw.choice("sum", "mean", "max"),
    )
    indices = _indices(draw, (bags, 3), rows)
    arguments: Arguments = {"weight": draw.tensor((rows, width)), "mode": mode}
    if draw.integer(0, 2):
        indices, closed = indices.ravel(), draw.flag()
        cuts = np.sort(np.r_[0, draw.integers((max(bags - 1, 0),), 0, indices.size, int64)])
        offsets = np.r_[cuts, indices.size] if closed else cuts
        arguments |= {"offsets": offsets.astype(indices.dtype), "include_last_offset": closed}
    if mode == "sum" and draw.flag():
        arguments["per_sample_weights"] = draw.tensor(indices.shape)
    return {**arguments, "indices": indices, "padding_idx": draw.choice(-1, 0)}


def _view(draw: Draw, shape: Shape, prefix: str = "") -> tuple[Shape, Arguments]:
    """A tensor, and the description of a view of it that has `shape` and does not overlap."""
    order = draw.rng.permutation(len(shape))
    outer = tuple(shape[axis] + draw.integer(0, 1) for axis in order)
    strides = [math.prod(outer[place + 1 :]) for place in order.argsort()]
    offset = outer[-1] - shape[order[-1]] if 0 not in shape else 0
    view = {"size": list(shape), "stride": strides, "storage_offset": offset}
    return outer, {prefix + name: value for name, value in view.items()}


@forms("AsStrided")
def _as_strided(draw: Draw) -> Arguments:
    outer, view = _view(draw, draw.shape())
    view["stride"][0] //= draw.choice(1, 2, 1000)
    return {"x": draw.tensor(outer), **view}


@forms("ViewCopy")
def _view_copy(draw: Draw) -> Arguments:
    shape = draw.shape()
    (dst, target), (src, source) = _view(draw, shape, "dst_"), _view(draw, shape, "src_")
    return {"dst": draw.tensor(dst), **target, "src": draw.tensor(src), **source}


@sampler("Unique", dtypes=(float32, int32))
def _distinct(draw: Draw) -> Arguments:
    count = 0 if draw.empty else draw.size(65)
    return {
        "x": draw.array(draw.integers((count,), -5, 5, int32)),
        "out_idx": draw.choice(*INDICES),
    }
