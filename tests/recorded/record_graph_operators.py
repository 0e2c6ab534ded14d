"""Record what PyTorch and TensorFlow answer for the operators of ordinary graphs.

    python -m tests.recorded.record_graph_operators

Each case pairs our call with a peer's. The tests import the table and run only our side.
"""

from functools import cache, partial

import numpy as np

from gelite import ops
from tests.support import RECORDED, as_tuple

PATH = RECORDED / "graph_operators.npz"

_random = np.random.RandomState(0)  # whose stream NumPy never changes
A, B, C = (3 * _random.standard_normal((3, 2, 5))).astype(np.float32)
ROW, POSITIVE, MASK = B[0], np.abs(A), C > 0
CUBE = _random.standard_normal((2, 3, 4)).astype(np.float32)
IMAGE = _random.standard_normal((1, 3, 5, 2)).astype(np.float32)
INTS = np.int32([[7, -7, 8, -9, 1], [-1, 0, 3, 3, -4]])
DIVISORS = np.int32([2, 2, -3, -2, -1])
PICKS = np.int64([[2, 0], [1, 1]])
TARGET, ONE = np.int64([4, 1]), np.float32(1.5)
ODD = np.float32([np.nan, np.inf, -np.inf, 0, -1, 1, 0.5, -2, 3])

CASES = {}


@cache
def _torch():
    import torch

    return torch


def _tensors(value):
    if isinstance(value, list) and isinstance(value[0], np.ndarray):
        return list(map(_tensors, value))
    return _torch().tensor(value) if isinstance(value, np.ndarray | np.generic) else value


def _add(name, inputs, attrs, peer):
    number = sum(key.startswith(f"{name}-") for key in CASES)
    CASES[f"{name}-{number}"] = (partial(getattr(ops, name), *inputs, **attrs), peer)


def like_torch(name, function, *inputs, **attrs):
    """`function` gets the module and the inputs, or is the name of an ATen operator."""

    def peer():
        torch, tensors = _torch(), map(_tensors, inputs)
        if isinstance(function, str):
            return getattr(torch.ops.aten, function)(*tensors)
        return function(torch, *tensors)

    _add(name, inputs, attrs, peer)


def like_tf(name, function, *inputs, **attrs):
    """`function` gets the module and the inputs."""

    def peer():
        import tensorflow

        return function(tensorflow, *inputs)

    _add(name, inputs, attrs, peer)


def like_raw(name, raw_name, ports, *inputs, **attrs):
    """A raw TensorFlow operator with the same attributes, whose inputs are called `ports`."""

    def function(tf, *arrays):
        named = dict(zip(ports.split(), arrays, strict=True))
        return getattr(tf.raw_ops, raw_name)(**named, **attrs)

    like_tf(name, function, *inputs, **attrs)


def _elementwise():
    unary = "Neg Abs Square Floor Ceil Sqrt Rsqrt Sin Cos Erf Reciprocal Exp Log Relu Relu6 Sigmoid"
    for name in [*unary.split(), "Tanh", "HardSigmoid"]:
        like_torch(name, name.lower(), np.append(A, ODD))
    for name in ("Add", "Sub", "Mul", "Div", "Maximum", "Minimum", "Pow"):
        like_torch(name, name.lower(), np.append(A, ODD), np.append(B, ODD[::-1]))
    for name in ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"):
        like_raw(name, name, "x y", ODD[:5, None], ODD[:5])
    for name in ("AddV2", "RealDiv", "SquaredDifference", "FloorDiv", "FloorMod"):
        like_raw(name, name, "x y", A, ROW)
    for name in ("FloorDiv", "FloorMod"):
        like_raw(name, name, "x y", INTS, DIVISORS)
    for name in ("LogicalAnd", "LogicalOr"):
        like_raw(name, name, "x y", MASK, A > 0)
    like_raw("LogicalNot", "LogicalNot", "x", MASK)
    like_tf("Pow", lambda tf, x, y: tf.pow(x, y), ODD[:, None], ODD[[0, 1, 2, 3, 4, 7, 8]])
    like_torch("Pow", "pow", INTS, DIVISORS)
    like_torch("Mul", "mul", A.astype(np.float16), B)
    like_torch("Mul", "mul", INTS, B.astype(np.float16))
    like_torch("Adds", lambda t, x: x + 0.5, A, value=0.5)
    like_torch("Muls", lambda t, x: x * -3, INTS.astype(np.int64) + 2**60, value=-3)
    like_torch("Axpy", lambda t, x, y: x.add(y, alpha=0.5), A, B, alpha=0.5)
    like_torch("AxpyV2", lambda t, x, y, a: x.add(y, alpha=a), A, B, ONE)
    like_torch("Sxpy", lambda t, x, y, a: x.sub(y, alpha=a), A, B, ONE)
    like_torch("Sxpy", "sub", A, B)
    like_torch("Exp", lambda t, x: t.exp2(x / 2 + 1), A, base=2, scale=0.5, shift=1)
    like_torch("Log", lambda t, x: t.log10(x * 2 + 1), POSITIVE, base=10, scale=2, shift=1)
    like_raw("AddN", "AddN", "inputs", [A, B, C])
    like_raw("BiasAdd", "BiasAdd", "value bias", CUBE, ROW[:4])
    like_raw("BiasAdd", "BiasAdd", "value bias", IMAGE, ROW[:3], data_format="NCHW")
    like_raw("Select", "Select", "condition x y", np.array([False, True]), A, B)
    like_raw("SelectV2", "SelectV2", "condition t e", MASK[0], A, ONE)
    like_torch("MaskedFill", "masked_fill", A, MASK[0], ONE)
    for dtype in ("float16", "int32", "bool"):
        like_torch("Cast", lambda t, x, to=dtype: x.to(getattr(t, to)), A, dst_type=dtype)
    like_torch("Cast", lambda t, x: x.to(t.uint8), INTS * 100, dst_type=4)


def _activations():
    like_torch("Gelu", lambda t, x: t.nn.functional.gelu(x, approximate="tanh"), A)
    like_torch("Swish", "silu", np.append(A, ODD))
    like_torch("Swish", lambda t, x: x * t.sigmoid(1.5 * x), A, scale=1.5)
    like_torch("HardSwish", "hardswish", A)
    like_torch("LeakyRelu", lambda t, x: t.ops.aten.leaky_relu(x, 0.2), A, negative_slope=0.2)
    like_torch("Relu6D", lambda t, x: x.clamp(0, 3), A, scale=0.5)
    like_raw("ClipByValue", "ClipByValue", "t clip_value_min clip_value_max", A, B, C)
    like_torch("ClipByValueV2", "clamp", A, B, C)
    like_raw("ReluGrad", "ReluGrad", "gradients features", A, B)
    for name in ("SigmoidGrad", "TanhGrad"):
        like_raw(name, name, "y dy", A, B)

    def gelu_backward(t, dy, x, y):
        return t.ops.aten.gelu_backward(dy.double(), x.double(), approximate="tanh").float()

    like_torch("GeluGrad", gelu_backward, A, B, C)


def _shapes():
    for name in ("ZerosLike", "OnesLike"):
        like_raw(name, name, "x", INTS)
    for name in ("Identity", "Shape"):
        like_raw(name, name, "input", A)
    like_torch("TensorMove", "clone", A)
    like_raw("Reshape", "Reshape", "tensor shape", CUBE, [4, -1])
    like_torch("Reshape", lambda t, x, s: x.unflatten(1, s), CUBE, [1, 3], axis=1, num_axes=1)
    like_torch("Flatten", lambda t, x: x.flatten(0, 1), CUBE, axis=-1)
    like_torch("FlattenV2", lambda t, x: x.flatten(1, -2), IMAGE, axis=1, end_axis=-2)
    like_raw("Squeeze", "Squeeze", "input", A[None, :, None])
    like_raw("Squeeze", "Squeeze", "input", A[None, :, None], axis=[-2])
    like_torch("Unsqueeze", lambda t, x: x[:, None, :, None], A, axes=[-1, 1])
    like_raw("ExpandDims", "ExpandDims", "input axis", A, -1)
    like_raw("Transpose", "Transpose", "x perm", CUBE, [2, 0, 1])
    like_torch("TransposeD", lambda t, x: x.permute(1, -1, 0), CUBE, perm=[1, -1, 0])
    like_torch("BroadcastTo", "expand", A[:, :1], [2, -1, 3])
    like_raw("Tile", "Tile", "input multiples", INTS, [2, 2])
    like_torch("TileD", lambda t, x: x.repeat(2, 1), ROW, multiples=[2, 1])
    like_raw("ConcatV2", "ConcatV2", "values axis", [A, B[:, :2]], -1)
    like_torch("ConcatV2", "cat", [ROW[:0], A], 1)
    like_raw("Concat", "Concat", "concat_dim values", 0, [A, B])
    like_torch("ConcatD", lambda t, x: t.cat(x, 1), [A, B], concat_dim=1, N=2)
    like_raw("Pack", "Pack", "values", [A, B], axis=-2)
    like_raw("Unpack", "Unpack", "value", A, num=2)
    like_raw("SplitV", "SplitV", "value size_splits axis", A, [1, -1, 2], 1, num_split=3)
    like_raw("Split", "Split", "axis value", -1, CUBE, num_split=2)
    like_raw("Fill", "Fill", "dims value", [2, 3], ONE)
    like_raw("Range", "Range", "start limit delta", *np.float32([0, 0.3, 0.1]))
    like_raw("Range", "Range", "start limit delta", 7, -3, -4)
    like_torch(
        "Range",
        lambda t, *bounds: t.arange(*map(int, bounds)),
        np.int32(0),
        np.int64(4),
        np.int32(1),
    )
    like_tf(
        "RangeD", lambda tf, x: tf.range(1, 8, 3), np.int32([0, 1, 2]), start=1, limit=8, delta=3
    )
    like_raw("OneHot", "OneHot", "indices depth on_value off_value", INTS[1], 4, ONE, -ONE, axis=0)
    like_raw("Pad", "Pad", "input paddings", A, [[1, 0], [0, 2]])

    def pad(amounts, *options):
        return lambda t, x, *_: t.nn.functional.pad(x, amounts, *options)

    like_torch("PadV3", pad((2, -1, 0, 1), "constant", 1.5), A, [0, 1, 2, -1], ONE)
    like_torch(
        "PadV3", pad((2, 1), "reflect"), A, [0, 2, 0, 1], mode="reflect", paddings_contiguous=False
    )
    like_torch("PadV3", pad((3, -1), "replicate"), A, [[0, 0], [3, -1]], mode="edge")
    like_torch(
        "PadV3D", pad((1, 0), "constant", 7), A, paddings=[[0, 0], [1, 0]], constant_values=7
    )
    like_tf(
        "PadV3", lambda tf, x, p: tf.pad(x, p, "SYMMETRIC"), A, [[2, 0], [0, 1]], mode="symmetric"
    )


def _indexing():
    sliced = partial(like_raw, "StridedSlice", "StridedSlice", "input begin end strides", CUBE)
    sliced([1, -1], [9, -9], [1, -2])
    sliced([1, 1, 1], [0, 2, 3], [1, 1, -1], begin_mask=4, end_mask=1, shrink_axis_mask=2)
    sliced([0, 0, -1], [0, 0, 0], [1, 1, 1], ellipsis_mask=2, new_axis_mask=1, shrink_axis_mask=4)
    sliced([0, 0, 1], [0, 0, 3], [1, 1, 1], ellipsis_mask=1, new_axis_mask=3)
    like_torch("StridedSliceV2", lambda t, x, *_: x[:, 1::2], CUBE, 1, 2**31 - 1, -2, 2)
    like_torch("StridedSliceV2", lambda t, x, *_: x[1:, :, :-1], CUBE, [0, 1], [-1, 2], [2, 0])
    like_raw("Slice", "Slice", "input begin size", CUBE, [1, 0, 1], [1, -1, 2])
    like_torch("Tril", lambda t, x: x.tril(-1), CUBE, diagonal=-1)
    like_torch("Triu", lambda t, x: x.triu(1), CUBE, diagonal=1)
    gathered = partial(like_raw, "GatherV2", "GatherV2", "params indices axis", CUBE)
    gathered(PICKS, 1)
    gathered(2, -1)
    gathered(PICKS, 2, batch_dims=1)
    gathered(PICKS[:, 0], 1, batch_dims=1)
    like_torch("GatherV2", lambda t, x, *_: x[:, -1], CUBE, -1, [1], negative_index_support=True)
    like_raw("Gather", "Gather", "params indices", ROW, PICKS)
    like_tf("Gather", lambda tf, x, i: tf.gather(x, i, batch_dims=1), CUBE, PICKS, batch_dims=1)
    like_torch("GatherElements", lambda t, x, i: x.gather(0, i), CUBE[0], PICKS)
    like_torch("ArgMaxV2", "argmax", INTS, -1)
    like_torch("ArgMaxV2", "argmax", ODD[::-1].copy(), 0)
    like_torch("ArgMin", "argmin", CUBE, 1)
    like_tf("ArgMaxD", lambda tf, x: tf.argmax(x, 1, tf.int32), A, dimension=1)
    like_raw("TopKV2", "TopKV2", "input k", INTS, 3)

    def smallest(t, x, k):
        values, indices = x.topk(k, 1, largest=False)
        return values, indices.int()

    like_torch("TopK", smallest, CUBE, 2, dim=1, largest=False)


def _reductions():
    for name in ("Sum", "Mean", "Prod", "Max", "Min"):
        reduced = partial(like_raw, f"Reduce{name}", name, "input axis")
        reduced(CUBE, [-1, 0], keep_dims=True)
        reduced(INTS, 0)
        reduced(A[:0], [0])
    for name in ("All", "Any"):
        like_raw(f"Reduce{name}", name, "input axis", MASK, [0])
    like_raw("ReduceSum", "Sum", "input axis", A, np.int32([]))
    like_torch("ReduceMeanD", "mean", A, axes=[])
    like_raw("Cumsum", "Cumsum", "x axis", A, 1)
    like_raw("Cumsum", "Cumsum", "x axis", INTS, -1, exclusive=True, reverse=True)


def _resizing():
    for name in ("ResizeBilinear", "ResizeNearestNeighbor"):
        for grid in ({}, {"align_corners": True}, {"half_pixel_centers": True}):

            def raw(tf, x, size, name=name, grid=grid):
                return getattr(tf.raw_ops, name)(images=x, size=size, **grid)

            like_tf(f"{name}V2", raw, IMAGE, [5, 3], data_format="NHWC", **grid)

    def interpolate(mode):
        return lambda t, x: t.nn.functional.interpolate(x, (2, 3), mode=mode)

    like_torch(
        "ResizeBilinearV2D", interpolate("bilinear"), IMAGE, size=[2, 3], half_pixel_centers=True
    )
    like_torch("ResizeNearestNeighborV2D", interpolate("nearest"), IMAGE, size=[2, 3])


def _criteria(code, reduction, ignored):
    def mse(t, x, y):
        return t.ops.aten.mse_loss(x, y, code)

    def mse_grad(t, x, y, dout):
        return t.ops.aten.mse_loss_backward(dout, x, y, code)

    def nll(t, x, target, weight):
        total_weight = t.ops.aten.nll_loss_forward(x, target, weight, 2, ignored)[1]
        return t.ops.aten.nll_loss(x, target, weight, code, ignored), total_weight

    def nll_grad(t, x, dy, target, weight, total):
        return t.ops.aten.nll_loss_backward(dy, x, target, weight, code, ignored, total)

    attrs = {"reduction": reduction, "ignore_index": ignored}
    like_torch("MseLoss", mse, A, B, reduction=reduction)
    like_torch("MseLossGrad", mse_grad, A, B, ONE if code else C, reduction=reduction)
    like_torch("NLLLoss", nll, A, TARGET, POSITIVE[0], **attrs)
    like_torch("NLLLossGrad", nll_grad, A, ONE if code else ROW[:2], TARGET, ROW, ONE, **attrs)


for _declare in (_elementwise, _activations, _shapes, _indexing, _reductions, _resizing):
    _declare()
for _arguments in [(0, "none", 1), (1, "mean", -100), (2, "sum", 4)]:
    _criteria(*_arguments)


def main():
    answers = {}
    for key, (_, peer) in CASES.items():
        results = peer()
        for index, result in enumerate(results if isinstance(results, list) else as_tuple(results)):
            answers[f"{key}.{index}"] = result.numpy()
    np.savez_compressed(PATH, **answers)


if __name__ == "__main__":
    main()
