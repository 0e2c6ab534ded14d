"""Attributes and dtypes that the vendor's present headers add to older operators."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.dtypes import int4
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("each_backend")
X = np.random.default_rng(0).normal(size=(70, 90)).astype(np.float32)


@pytest.fixture(params=["reference", "cpu"])
def each_backend(request):
    with gelite.use_backend(request.param):
        yield


def test_a_closed_range():
    assert ops.Range(0, 6, 2, is_closed=True).tolist() == [0, 2, 4, 6]
    assert ops.Range(1.0, 0.1, -0.5, is_closed=True).tolist() == [1, 0.5]


def test_indices_in_int64():
    order = X.argsort(1)
    for indices, expected in [
        (ops.Sort(X, y2_dtype="int64").y2, order),
        (ops.TopKV2(X, 3, largest=False, indices_dtype=9).indices, order[:, :3]),
        (ops.ArgMaxWithValue(X, dimension=1, indice_dtype="int64").indice, order[:, -1]),
        (ops.ArgMinWithValue(X, dimension=1, indice_dtype="int64").indice, order[:, 0]),
    ]:
        np.testing.assert_array_equal(indices, expected, strict=True)


def test_log_sum_exp_over_no_axes():
    np.testing.assert_allclose(ops.ReduceLogSumExp(X, np.int32([]), noop_with_empty_axes=True), X)


def test_scales_set_the_step_of_a_resize():
    x = np.float32([[[[0, 10, 20]]]])
    assert ops.ResizeNearestNeighborV2(x, [1, 4], scales=[0, 2]).ravel().tolist() == [0, 0, 10, 10]
    assert ops.ResizeBilinearV2(x, [1, 4], scales=[0, 2]).ravel().tolist() == [0, 5, 10, 15]
    grads = np.float32([[[[1, 2, 3, 4]]]])
    assert ops.ResizeNearestNeighborV2Grad(grads, [1, 3], scales=[0, 2]).ravel().tolist() == [
        3,
        7,
        0,
    ]


def test_bools_as_numbers_and_numbers_as_bools():
    a, b = X > 0, X > 1
    whole = (X * 2).astype(np.int32)
    for actual, expected in [
        (ops.Greater(a, b), a & ~b),
        (ops.LessEqual(a, b), ~a | b),
        (ops.ReduceSum(b, [1]), b.any(1)),
        (ops.ReduceProd(~b, [0]), (~b).all(0)),
        (ops.AxpyV2(b, a, np.array(True)), a),
        (ops.LogicalOr(whole, whole * 0), whole != 0),
        (ops.LogicalOr(X * b, X * 0), b),
        (ops.ReduceAny(X * b, [1]), b.any(1)),
        (ops.ReduceAll(whole + 3, [0]), (whole != -3).all(0)),
    ]:
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_further_dtypes():
    assert_close(ops.Abs(np.complex64([3 - 4j])), np.float32([5]))
    assert_close(ops.LinSpace(np.int8(0), np.int8(2), 3), np.float32([0, 1, 2]))
    assert_close(ops.ForeachAddScalar([np.uint8([1, 2])], np.int32(3))[0], np.uint8([4, 5]))
    assert_close(ops.ForeachExp([np.int16([0])])[0], np.float32([1]))
    assert_close(ops.TanhGrad(np.float16([0.5]), np.float32([2])), np.float32([1.5]))
    assert_close(
        ops.Quantize(X[:1, :1] * 0 + 1, [0.5], np.float32([3]), dtype="torch.qint8"), np.int8([[5]])
    )
    labels = np.arange(70) % 9
    assert_close(ops.NLLLoss(X, labels.astype(np.uint8)).y, ops.NLLLoss(X, labels).y)


@pytest.mark.parametrize("data_format", ["NCDHW", "NDHWC"])
def test_batch_norm_of_volumes(data_format):
    x, axis = X.reshape(7, 10, 3, 3, 10), data_format.index("C")
    others = tuple(each for each in range(5) if each != axis)
    result = ops.BatchNorm(
        x, np.ones(10, np.float32), np.zeros(10, np.float32), epsilon=0, data_format=data_format
    )
    expected = (x - x.mean(others, keepdims=True)) / x.std(others, keepdims=True)
    np.testing.assert_allclose(result.y, expected, atol=1e-5)


def test_narrow_weights_and_caches_mean_what_wider_ones_do():
    codes = np.random.default_rng(0).integers(-4, 4, (64, 32)).astype(np.int8)
    x, scale = X[:8, :64].astype(np.float16), np.float16([0.5])
    for dtype in ("float8_e4m3fn", "hifloat8", "float4_e2m1"):
        narrow = ops.Cast(codes, dst_type=dtype)
        assert_close(
            ops.WeightQuantBatchMatmulV2(x, narrow, scale),
            ops.WeightQuantBatchMatmulV2(x, codes, scale),
        )

    def grouped(x, weights):
        return ops.GroupedMatmul([x.T], [weights], dtype=2)[0]

    def attended(cache):
        cache, factors = [cache.reshape(1, 1, 64, 32)], np.float16([0.25, 0.5])
        return ops.FusedInferAttentionScore(
            x[:1, :32].reshape(1, 1, 1, 32),
            cache,
            cache,
            antiquant_scale=factors,
            num_heads=1,
            input_layout="BNSD",
        )[0]

    nibbles = codes.astype(int4)
    assert_close(grouped(nibbles, nibbles), grouped(codes, codes))
    assert_close(attended(nibbles), attended(codes))


def test_state_that_has_no_output_is_still_updated():
    var, accum = np.float32([1, 2]), np.float32([1, 1])
    assert ops.ApplyMomentum(var, accum, 0.5, [2, 4], 0.5) is var
    assert (var.tolist(), accum.tolist()) == ([-0.25, -0.25], [2.5, 4.5])
    assert [port.name for port in gelite.schema("ApplyMomentum").outputs] == ["var"]
    assert ops.ForeachZeroInplace([var, accum]) is None and not (var.any() or accum.any())
