"""The operators of ordinary graphs: peers' answers, our own choices, inference and refusals."""

from itertools import permutations

import numpy as np
import pytest

import gelite
from gelite import TensorSpec, ops
from gelite.core.call import resolve
from gelite.core.data import layouts
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import ALL, bfloat16, float8_e8m0, int4, round_to, string
from tests.graph.support import data, load, net_output, op
from tests.recorded.record_graph_operators import CASES, PATH
from tests.support import as_tuple, assert_close

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
IMAGE = X[None]


@pytest.fixture(scope="module")
def answers():
    return dict(np.load(PATH))


@pytest.mark.parametrize("key", CASES)
def test_agrees_with_pytorch_or_tensorflow(key, answers, backend):
    expected = [answer for name, answer in answers.items() if name.startswith(f"{key}.")]
    for result, answer in zip(as_tuple(CASES[key][0]()), expected, strict=True):
        assert_close(result, answer)


def test_the_place_of_a_nan_does_not_change_the_top_k():
    for row in permutations([5, np.nan, 8, 6]):
        np.testing.assert_array_equal(ops.TopKV2(np.float32(row), 2).values, [np.nan, 8])
        smallest = ops.TopKV2(np.array(row, bfloat16), 3, largest=False).values
        assert smallest.tolist() == [5, 6, 8]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_cast_saturates_floats(dtype):
    limits = np.iinfo(dtype)
    result = ops.Cast(np.float32([np.nan, np.inf, -np.inf, 1e30, 2.9]), dst_type=dtype)
    assert result.tolist() == [0, limits.max, limits.min, limits.max, 2]


def test_cast_connects_every_pair_of_dtypes():
    dtypes = [dtype for dtype in ALL if dtype != string]
    for source in dtypes:
        for target in dtypes:
            least = int(float8_e8m0 in (source, target))  # which has no zero
            result = ops.Cast(round_to(np.array([least, 1]), source), dst_type=target)
            assert result.dtype == target
            assert ops.Cast(result, dst_type="int32").tolist() == [least, 1]
    assert ops.Cast(np.array([-3], int4), dst_type="bfloat16").tolist() == [-3]


@pytest.mark.parametrize(
    ("tensor", "scalar", "result"),
    [("f2", "f4", "f4"), ("i4", "f2", "f2"), ("f2", "i8", "f2"), ("i4", "i8", "i4")],
)
def test_only_an_integer_scalar_leaves_a_tensor_narrow(tensor, scalar, result):
    assert ops.Mul(np.ones(3, tensor), np.array(2, scalar)).dtype == result


def test_cast_rounds_once():
    just_above_a_tie = np.int32(2**30 + 2**22 + 1)
    assert float(ops.Cast(just_above_a_tie, dst_type="bfloat16")) == 2**30 + 2**23


def test_the_mean_of_narrow_integers_does_not_overflow():
    assert ops.ReduceMean(np.int8([100, 100, 101]), 0) == 100


def test_scalars_stand_for_lists_of_one_entry():
    assert ops.Fill(np.int64(3), 2.0).tolist() == [2, 2, 2]
    assert ops.Fill([0], 2.0).shape == (0,)
    assert ops.Pack([np.int64(2), np.int64(5)]).tolist() == [2, 5]
    assert ops.ReduceSum(np.float32(3), [0]) == 3
    assert ops.Reshape(np.float32([3]), []).shape == ()


def test_strings_are_moved_and_compared():
    words = np.array(["a", "bcd"])
    assert ops.GatherV2(ops.ConcatV2([words, words[:1]], 0), [2, 1], 0).tolist() == ["a", "bcd"]
    assert ops.Equal(words, "a").tolist() == [True, False]


def test_trans_data_converts_in_both_directions():
    filters = np.arange(6 * 5 * 4, dtype=np.float16).reshape(6, 5, 2, 2)
    blocked = ops.TransData(filters, src_format="NCHW", dst_format="FRACTAL_Z", groups=3)
    np.testing.assert_array_equal(
        blocked, layouts.to_device(filters, "NCHW", "FRACTAL_Z", groups=3)
    )
    back = ops.TransData(
        blocked, src_format="FRACTAL_Z", dst_format="HWCN", src_subformat=3, dst_shape=[2, 2, 5, 6]
    )
    np.testing.assert_array_equal(back, filters.transpose(2, 3, 1, 0))
    plain = ops.TransData(filters, src_format="NCHW", dst_format="HWCN")
    np.testing.assert_array_equal(plain, back)
    narrow = ops.TransData(
        IMAGE, src_format="NCHW", dst_format="NC1HWC0", dst_shape=[1, 1, 3, 4, 8]
    )
    assert narrow.shape == (1, 1, 3, 4, 8)


def test_trans_data_in_a_graph_crops_to_its_output_descriptor(tmp_path):
    blocked = layouts.to_device(IMAGE, "NCHW", "NC1HWC0")
    node = op("plain", "TransData", "x:0", src_format="NC1HWC0", dst_format="NCHW")
    node.output_desc.add(layout="NCHW").shape.dim[:] = IMAGE.shape
    graph = load(tmp_path, data("x", blocked.shape), node, net_output("plain:0"))
    np.testing.assert_array_equal(graph.run({"x": blocked})["output0"], IMAGE, strict=True)


def known(value):
    return TensorSpec.of(np.array(value), keep_value=True)


def floats(*shape):
    return TensorSpec(shape, "float32")


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "shape"),
    [
        ("Add", (floats(-1, 1, 8), floats(5, -1)), {}, (-1, 5, 8)),
        ("Reshape", (floats(-1, 6), known([-1, 2, 3])), {}, (-1, 2, 3)),
        ("Reshape", (floats(4, 6), TensorSpec((3,), "int64")), {}, (-1, -1, -1)),
        ("ConcatV2", ((floats(-1, 2), floats(3, 4)), known(1)), {}, (3, 6)),
        ("SplitV", (floats(2, -1), known([3, -1]), known(1)), {"num_split": 2}, (2, 3)),
        ("GatherV2", (floats(9, 4), TensorSpec((-1, 2), "int32"), known([0])), {}, (-1, 2, 4)),
        (
            "StridedSliceV2",
            (floats(4, 6), known(0), TensorSpec((), "int64"), known(1)),
            {},
            (4, -1),
        ),
        ("ReduceSum", (floats(-1, -1, 3), known([1])), {"keep_dims": True}, (-1, 1, 3)),
        ("Squeeze", (floats(-1, 1),), {}, (-2,)),
        ("TopKV2", (floats(2, -1), known(3)), {}, (2, 3)),
    ],
)
def test_inference_keeps_what_is_known(name, inputs, attrs, shape):
    assert resolve(lookup(name), inputs, attrs).outputs[0].shape == shape


NZ = {"src_format": "FRACTAL_NZ", "dst_format": "ND"}
REFUSALS = [
    ("Add", (X, X[0, :, 0]), {}, "x1 and x2 must broadcast together"),
    ("Add", (X, X.astype(np.int8)), {}, "x2 must have the dtype of x1"),
    ("Div", ([1, 2], [1, 0]), {}, "x2 must hold no zero"),
    ("FloorMod", ([1, 2], 0), {}, "x2 must hold no zero"),
    ("Reciprocal", ([0],), {}, "x must hold no zero"),
    ("Exp", (X,), {"base": 0}, "base must be above 0, or -1"),
    ("AddN", ([X, X],), {"N": 3}, "N must be the number of tensors in x, 2, got 3"),
    ("BiasAdd", (X, X[0, 0]), {"data_format": "NCHW"}, r"bias must have shape \(3,\)"),
    ("Select", (X[0, 0] > 1, X, X), {}, "condition must have shape"),
    ("Cast", (X,), {"dst_type": 1, "truncate": True}, "truncate must be False"),
    ("Cast", (X,), {"dst_type": 99}, "dst_type must be a supported dtype"),
    ("Reshape", (X, [5, -1]), {}, "shape must hold the 24 elements"),
    ("Reshape", (X, [-1, -1]), {}, "shape may have one -1"),
    ("Reshape", (X[:0], [0, -1]), {}, "shape must hold the 0 elements"),
    ("Reshape", (X, [4]), {"axis": 2, "num_axes": 2}, "num_axes must be at most 1"),
    ("FlattenV2", (X,), {"axis": 2, "end_axis": 1}, "end_axis must not come before"),
    ("Squeeze", (X,), {"axis": 0}, "axis must name axes of size 1"),
    ("Unsqueeze", (X,), {"axes": [0, -5]}, "axes must name each axis once"),
    ("Transpose", (X, [0, 1, 1]), {}, "perm must be a permutation"),
    ("TransposeD", (X,), {"perm": [0, 1, 2**63]}, "perm must be an even list of int64"),
    ("BroadcastTo", (X, [2, 3, 5]), {}, "x must broadcast to the shape"),
    ("BroadcastTo", (X, [-1, 2, 3, 4]), {}, "shape must be one that x"),
    ("Tile", (X, [1, -1, 1]), {}, "multiples must have no negative entry"),
    ("Tile", (X, [10**6] * 3), {}, "a float32 tensor of shape .* is too large"),
    ("ConcatV2", ([X, X[:, :2]], 0), {}, "x1 must have the shape of x0"),
    ("ConcatV2", ([X, X.astype(int)], 0), {}, "x1 must have the dtype of x0"),
    ("ConcatV2", ([], 0), {}, "x must hold a tensor"),
    ("Pack", ([X, X[0]],), {}, "x1 must have shape"),
    ("Unpack", (X,), {"num": 3}, "num must be the size 2 of axis 0"),
    ("SplitV", (X, [1, 2], 2), {"num_split": 2}, "size_splits must add up to 4"),
    ("SplitV", (X, [2, 2], 2), {"num_split": 3}, "size_splits must have num_split"),
    ("Split", (1, X), {"num_split": 2}, "num_split must divide"),
    ("PadV3", (X, [1, 1]), {}, "paddings must have two entries for each of 3 axes"),
    ("PadV3", (X, [2, 0, 0, 0, 0, 0]), {"mode": "reflect"}, "paddings must be at most 1"),
    ("PadV3", (X, [-2, -1, 0, 0, 0, 0]), {}, "paddings must crop at most"),
    ("PadD", (X,), {"paddings": [[1], [1, 2]]}, "paddings must be an even list"),
    ("Fill", ([2, -1], 1.0), {}, "dims must have no negative entry"),
    ("Fill", ([2], [1.0, 2.0]), {}, "value must have one element"),
    ("Range", (0, 5, 0), {}, "the bounds must be finite, and delta finite and not 0"),
    ("Range", (0, 5, -1), {}, "delta must lead from start towards limit"),
    ("Range", (0.0, 1e30, 1e-30), {}, "the range is too long"),
    ("OneHot", ([1], -1, 1.0, 0.0), {}, "depth must be at least 0"),
    ("StridedSlice", (X, [0], [1], [0]), {}, "strides must hold no 0"),
    ("StridedSlice", (X, [0], [1, 1], [1]), {}, "end must have as many entries as begin"),
    ("StridedSlice", (X, [2], [3], [1]), {"shrink_axis_mask": 1}, r"begin must lie in \[-2, 2\)"),
    ("StridedSlice", (X, [0] * 4, [1] * 4, [1] * 4), {}, "begin must index at most the 3 axes"),
    ("StridedSliceV2", (X, 0, 1, 0), {"end_mask": 1}, "end_mask must be 0 when axes is given"),
    ("Slice", (X, [0, 2, 0], [1, 2, 1]), {}, "offsets and size must stay inside"),
    ("Triu", ([1.0],), {}, "x must have rank 2 or more"),
    ("GatherV2", (X, [0, 3], 1), {}, r"indices must lie in \[0, 3\), got 3"),
    ("GatherV2", (X, -1, 1), {}, "indices .* got -1; negative_index_support is off"),
    ("Gather", (X, -3), {"negative_index_support": True}, r"indices must lie in \[-2, 2\)"),
    ("GatherV2", (X, [[0]], 1), {"batch_dims": 1}, "indices must share its first 1 dimensions"),
    ("GatherV2", (X, 0, 1), {"is_preprocessed": True}, "is_preprocessed must be False"),
    ("GatherElements", (X, [[[2]]]), {}, r"index must lie in \[-2, 2\), got 2"),
    ("GatherElements", (X, [[[0] * 5]]), {}, "index must be no larger than x"),
    ("ArgMaxV2", (X[:0], 0), {}, "x must not be empty along axis 0"),
    ("TopKV2", (X, 5), {}, "k must lie between 0 and the size of axis 2, 4, got 5"),
    ("ReduceSum", (X, [3]), {}, r"axes must lie in \[-3, 3\)"),
    ("Cumsum", (X, [0, 1]), {}, "axis must have one element"),
    ("NLLLoss", (X[0], [0, 4, 1]), {}, r"target must lie in \[0, 4\) or be ignore_index, got 4"),
    ("NLLLoss", (X[0, 0], -1), {}, "target must lie in"),
    ("MseLoss", (X, X), {"reduction": "max"}, "reduction must be 'none' or 'mean' or 'sum'"),
    ("ResizeBilinearV2", (IMAGE, [0, 2]), {}, "size must hold a height and a width of at least 1"),
    (
        "ResizeNearestNeighborV2",
        (IMAGE, [2, 2]),
        {"align_corners": True, "half_pixel_centers": True},
        "align_corners and half_pixel_centers must not both be true",
    ),
    ("TransData", (IMAGE,), NZ, "dst_shape must give every dimension"),
    ("TransData", (IMAGE,), {**NZ, "dst_shape": [3, 4]}, "a tensor of ND shape"),
    ("TransData", (IMAGE,), {**NZ, "dst_format": "NC1HWC0"}, "there is no conversion"),
]


@pytest.mark.parametrize(("name", "inputs", "attrs", "message"), REFUSALS)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{name}: {message}"):
        getattr(ops, name)(*inputs, **attrs)
