"""The vendor's operators in ONNX files, against values worked by hand."""

import numpy as np
import pytest

import gelite
from tests.verify.onnx_models import onnx_file


def run(folder, signature, body, feeds, **weights):
    graph = gelite.load(onnx_file(folder, signature, body, 11, **weights))
    return [array.tolist() for array in graph.run(feeds).values()]


def test_suppression_of_all_classes(tmp_path, backend):
    signature = """(float16[1, N, 1, 4] b, float16[1, N, 2] s)
        => (float[1] merits, float[] labels, float[] n)"""
    body = """boxes, merits, labels, n = BatchMultiClassNMS<score_threshold = 0.25,
        iou_threshold = 0.5, max_size_per_class = 9, max_total_size = 3>(b, s)"""
    feeds = {"b": [[[[0, 0, 400, 400]], [[0, 0, 400, 500]]]], "s": [[[0.5, 0.75], [0.625, 0.25]]]}
    assert run(tmp_path, signature, body, feeds) == [[[0.75, 0.625, 0]], [[1, 0, 0]], [2]]


def test_a_region_is_pooled_on_the_level_of_its_size(tmp_path, backend):
    body = """y = RoiExtractor<finest_scale = 4, spatial_scale = [0.25, 0.125], aligned = 1,
        pooled_height = 1, pooled_width = 1>(fine, coarse, rois)"""
    levels = {"fine": np.full((1, 1, 4, 4), 1, "f4"), "coarse": np.full((1, 1, 2, 2), 2, "f4")}
    feeds = {"rois": [[0, 0, 0, 7.9, 8], [0, 0, 0, 8, 8], [0, 0, 0, 16, 16]]}
    (y,) = run(tmp_path, "(float[R, 5] rois) => (float[] y)", body, feeds, **levels)
    assert np.ravel(y).tolist() == [1, 2, 2]


def test_deformable_offsets_are_x_then_y_then_masks(tmp_path, backend):
    signature, image = "(float[1, 1, 2, 2] x) => (float[] y)", {"x": [[[[1, 2], [4, 8]]]]}
    weights = {"w": np.ones((1, 1, 1, 1), "f4"), "o": np.float32([0.5, 1, 10]).reshape(1, 3, 1, 1)}
    body = 'y = DeformableConv2D<strides = [2], pads = {}, data_format = "NHWC">(x, w, o)'
    assert run(tmp_path, signature, body.format([0, 0]), image, **weights) == [[[[[60]]]]]
    with pytest.raises(gelite.Error, match="pads must have 1 or 2 values"):
        run(tmp_path, signature, body.format([0] * 4), image, **weights)


def test_rotated_boxes_come_back_in_degrees(tmp_path, backend):
    signature = "(float[3, 5] b, float[3] s) => (float[] kept, int32[] at)"
    body = "kept, at = NMSRotated<iou_threshold = 0.5>(b, s)"
    boxes = [[9, 9, 8, 2, 0], [9, 9, 8, 2, np.pi / 2], [9, 9, 2, 8, np.pi / 2]]
    kept, at = run(tmp_path, signature, body, {"b": boxes, "s": [0.75, 0.5, 0.25]})
    assert at == [0, 1]
    assert kept[1] == pytest.approx([9, 9, 8, 2, 90])


def test_a_region_turned_by_a_quarter(tmp_path, backend):
    signature = "(float[1, 1, 2, 2] x, float[1, 6] r) => (float[] y)"
    body = "y = RoiAlignRotated<output_height = 2, output_width = 2, spatial_scale = 1.0>(x, r)"
    feeds = {"x": [[[[1, 2], [3, 4]]]], "r": [[0, 1, 1, 2, 2, np.pi / 2]]}
    np.testing.assert_allclose(run(tmp_path, signature, body, feeds), [[[[[3, 1], [4, 2]]]]], 1e-6)


@pytest.mark.parametrize("domain", ["", "npu"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = NPUFormatCast<acl_format = 29>(x)", [3, -4, 0, 0]),
        ("y = NPUSlice<offsetss = [0, 0, 0, 1], sizes = [1, 1, 1, 2]>(x)", [-4, 0]),
        ("y, rstd = NPURmsNorm<epsilon = 0.0>(x, twos)", [2.4, -3.2, 0, 0]),
        ("y, rstd, total = NPUAddRmsNorm<epsilon = 0.0>(x, x, twos)", [2.4, -3.2, 0, 0]),
        ("y = NPURotaryMul(x, x, x)", [9, 16, 0, 0]),
        ("y = NPUFastGelu(x)", [2.981929, -0.004415, 0, 0]),
        ('y = NPUGeluV2<approximate = "tanh">(x)', [2.996363, -0.00007, 0, 0]),
        (
            "c = Concat<axis = 3>(x, x) y, g = NPUGeglu<approximate = 1>(c)",
            [8.989088, 0.000281, 0, 0],
        ),
        (
            "y = NPURoiAlign<spatial_scale = 1.0, pooled_height = 1, pooled_width = 2>(x, roi)",
            [-1.25, 0],
        ),
        ("f = Flatten(x) y, g = NPUSoftmaxCrossEntropyWithLogits(f, third)", [3.095752]),
        ("y = NPUDtypeCast<dst_type = 3>(x)", [3, -4, 0, 0]),
        (
            "f = Flatten(x) y = NPUIndexing<begins = [0, 1], ends = [1, 4], strides = [1, 2]>(f)",
            [-4, 0],
        ),
        (
            "i = Cast<to = 7>(third) y = NPUOneHot<depth = 2, on_value = 5>(i)",
            [5, 0, 5, 0, 0, 5, 5, 0],
        ),
        ("y = NPUAscendQuantV2(x, twos)", [6, -8, 0, 0]),
        ("q = NPUAscendQuantV2(x, twos) y = NPUAntiQuant(q, twos)", [12, -16, 0, 0]),
        ('y = NPUQuantize<dtype = "torch.qint8", axis = 3>(x, twos)', [2, -2, 0, 0]),
        ("h = Cast<to = 10>(x) y, s = NPUDynamicQuant(h)", [95, -127, 0, 0]),
        (
            "h = Cast<to = 10>(third) q = Cast<to = 3>(third)"
            " s = ReduceMax<axes = [1], keepdims = 0>(h)"
            " y = NPUWeightQuantBatchMatmulV2<transpose_weight = 1>(h, q, s)",
            [1],
        ),
        ("y = NPUMish(x)", [2.986535, -0.072592, 0, 0]),
        (
            "y = NPUDeformableConv2d<strides = [1, 1, 1, 1], paddings = [0, 0, 0, 0]>(x, w, moves)",
            [-8, 0, 0, 0],
        ),
    ],
)
def test_the_nodes_of_torch_npu(tmp_path, domain, body, expected):
    moves = np.float32([1, 0, 1]).repeat(4).reshape(1, 3, 1, 4)  # one to the right
    weights = {"twos": np.full(4, 2, "f4"), "w": np.full((1, 1, 1, 1), 2, "f4"), "moves": moves}
    weights |= {"roi": np.float32([[0, 0, 0, 3, 0]]), "third": np.float32([[0, 0, 1, 0]])}
    body = body.replace("NPU", f"{domain}.NPU") if domain else body
    feeds = {"x": [[[[3, -4, 0, 0]]]]}
    y = run(tmp_path, "(float[1, 1, 1, 4] x) => (float[] y)", body, feeds, **weights)
    np.testing.assert_allclose(np.ravel(y), expected, atol=1e-5)
