"""Cases of the operators that rearrange, join, split and create tensors."""

import math

import numpy as np

from gelite.core.dtypes import float16, float32, int32
from gelite.ops.operands import with_dim
from gelite.verify.samples.draw import Arguments, Draw, largest_of
from gelite.verify.samples.forms import forms


@forms("Identity", "TensorMove", "Shape", "ZerosLike", "OnesLike")
def _any_tensor(draw: Draw) -> Arguments:
    return {"x": draw.tensor(draw.shape(0, 1, 2, 3, 4))}


@forms("Reshape")
def _reshape(draw: Draw) -> Arguments:
    shape = draw.shape()
    first = draw.choice(shape[-1], -1) if math.prod(shape) else shape[-1]
    return {"x": draw.tensor(shape), "shape": [first, math.prod(shape[:-1])]}


@forms("Flatten", "FlattenV2", "ExpandDims", "Unsqueeze")
def _at_an_axis(draw: Draw) -> Arguments:
    shape = draw.shape()
    start = draw.choice(0, -len(shape))  # counted from one end, they stay distinct at any rank
    axes = [start + axis % len(shape) for axis in draw.axes(len(shape))]
    return {"x": draw.tensor(shape), "axis": draw.axis(len(shape)), "axes": axes}


@forms("Squeeze")
def _squeeze(draw: Draw) -> Arguments:
    shape = draw.shape()
    axis = draw.integer(0, len(shape))
    return {"x": np.expand_dims(draw.tensor(shape), axis), "axis": draw.choice([], [axis])}


@forms("Transpose", "TransposeD", "Permute")
def _transpose(draw: Draw) -> Arguments:
    shape = draw.shape(2, 3, 4, 5)
    perm = draw.rng.permutation(len(shape)).tolist()
    return {"x": draw.tensor(shape), "perm": perm, "order": perm[: draw.choice(1, None)]}


@forms("ReverseV2")
def _reverse(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"x": draw.tensor(shape), "axis": draw.axes(len(shape))}


@forms("Expand")
def _expand(draw: Draw) -> Arguments:
    shape = draw.shape()
    dims = [draw.choice(dim, dim, 1) for dim in shape]
    return {"x": draw.tensor(draw.broadcastable(shape)), "shape": dims}


@forms("BroadcastTo", "BroadcastToD")
def _broadcast_to(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"x": draw.tensor(draw.broadcastable(shape)), "shape": list(shape)}


@forms("Tile", "TileD")
def _tile(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"x": draw.tensor(shape), "multiples": [draw.integer(1, 2) for _ in shape]}


@forms("ConcatV2", "Concat", "ConcatD", "ConcatV2D")
def _concat(draw: Draw) -> Arguments:
    shape, count = draw.shape(), draw.integer(1, 3)
    axis = draw.integer(0, len(shape) - 1)
    lengths = [shape[axis] // part for part in range(1, count + 1)]
    parts = [draw.tensor(with_dim(shape, axis, length)) for length in lengths]
    return {"x": parts, "concat_dim": axis - draw.choice(0, len(shape)), "N": count}


@forms("Pack")
def _pack(draw: Draw) -> Arguments:
    shape, count = draw.shape(0, 1, 2, 3), draw.integer(1, 3)
    parts = [draw.tensor(shape) for _ in range(count)]
    return {"x": parts, "axis": draw.axis(len(shape) + 1), "N": count}


@forms("Unpack")
def _unpack(draw: Draw) -> Arguments:
    shape, count = draw.shape(0, 1, 2, 3), draw.integer(1, 3)
    axis = draw.integer(0, len(shape))
    return {"x": draw.tensor((*shape[:axis], count, *shape[axis:])), "num": count, "axis": axis}


@forms("SplitV", "SplitVD", "Split", "SplitD")
def _split(draw: Draw) -> Arguments:
    shape, count = draw.shape(), draw.integer(1, 3)
    axis = draw.integer(0, len(shape) - 1)
    sizes = [draw.integer(0, shape[axis]) for _ in range(count - 1)]
    return {
        "x": draw.tensor(with_dim(shape, axis, count * shape[axis])),
        "size_splits": [*sizes, draw.choice(-1, count * shape[axis] - sum(sizes))],
        "split_dim": axis,
        "num_split": count,
    }


@forms("PadV3D", "Pad", "PadD")
def _pad(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {
        "x": draw.tensor(shape),
        "paddings": [[draw.integer(0, min(max(dim - 1, 0), 2)) for _ in "ab"] for dim in shape],
        "constant_values": draw.integer(-3, 3),
        "mode": draw.choice("constant", "reflect", "symmetric", "edge"),
    }


@forms("PadV3")
def _pad_v3(draw: Draw) -> Arguments:
    return {**_pad(draw), "constant_values": draw.choice(None, draw.tensor(()))}


@forms("MirrorPad")
def _mirror_pad(draw: Draw) -> Arguments:
    return {**_pad(draw), "mode": draw.choice("REFLECT", "SYMMETRIC")}


@forms("PadV3Grad", dtypes=(float32, float16, int32), terms=largest_of("x"))
def _pad_gradient(draw: Draw) -> Arguments:
    arguments = _pad(draw)
    pairs = zip(arguments["x"].shape, arguments["paddings"], strict=True)
    return {**arguments, "x": draw.tensor([dim + sum(pair) for dim, pair in pairs])}


@forms("Empty")
def _empty(draw: Draw) -> Arguments:
    return {"shape": list(draw.shape()), "dtype": draw.dtype}


@forms("Fill", "FillD")
def _fill(draw: Draw) -> Arguments:
    return {"dims": list(draw.shape()), "value": draw.tensor(())}


@forms("Range", dtypes=(float32, int32))
def _range(draw: Draw) -> Arguments:
    start, delta = draw.integer(-9, 9), draw.choice(1, 3, -2)
    bounds = {"start": start, "limit": start + delta * draw.shape(1)[0], "delta": delta}
    return {name: draw.array(bound) for name, bound in bounds.items()}


@forms("RangeD", dtypes=(float32, int32))
def _range_d(draw: Draw) -> Arguments:
    bounds = {name: float(bound) for name, bound in _range(draw).items()}
    length = round((bounds["limit"] - bounds["start"]) / bounds["delta"])
    return {"x": draw.array(np.arange(length)), **bounds}


@forms("OneHot", "OneHotD")
def _one_hot(draw: Draw) -> Arguments:
    shape, depth = draw.shape(0, 1, 2), draw.integer(1, 5)
    return {
        "x": draw.integers(shape, -1, depth, int32),
        "depth": depth,
        "on_value": draw.tensor(()),
        "off_value": draw.tensor(()),
        "axis": draw.axis(len(shape) + 1),
    }
