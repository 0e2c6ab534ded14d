"""The batch norms and Scale."""

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.ops.data import normal
from tests.support import assert_close, assert_matches_reference, run_sample

Fused, Legacy = ops.FusedBatchNormV2, ops.legacy.FusedBatchNormV2


def test_one_value_a_channel_has_no_variance(backend):
    result = Fused([[[[3.0, -8.0]]]], [1, 1], [0.5, 2])
    assert result.y.ravel().tolist() == [0.5, 2]
    assert result.batch_mean.tolist() == [3, -8]
    assert result.batch_variance.tolist() == [0, 0]


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("centre", [30_000, 16_000_000])
def test_variance_survives_a_mean_that_dwarfs_it(centre, data_format, backend):
    spread = np.broadcast_to(np.float32([0, 1, 2, 6])[:, None], (50, 2, 4, 2))
    result = Fused(spread + centre, [1, 1], [0, 0], epsilon=0, data_format=data_format)
    assert result.reserve_space_2.tolist() == [5.1875, 5.1875]
    assert_close(result.y, (spread - 2.25) / np.sqrt(np.float32(5.1875)))


def in_layout(nchw, data_format):
    return nchw.transpose(["NCHW".index(axis) for axis in data_format])


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_variance_is_accurate_wherever_an_outlier_lies(data_format):
    x = normal(1, 272, 16, 17) + 1000
    np.fill_diagonal(x.reshape(272, 272), 0)
    result = Fused(in_layout(x, data_format), *normal(2, 272), data_format=data_format)
    assert_close(result.reserve_space_2, x.var((0, 2, 3), dtype=float).astype(np.float32))


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("side", [2, 64])
def test_infinite_first_values_spoil_only_their_channel(side, data_format, backend):
    x = np.full((1, 2, side, side), 3, np.float32)
    x[0, 0, : side // 2] = np.inf
    result = Fused(in_layout(x, data_format), [1, 1], [0, 0], data_format=data_format)
    np.testing.assert_array_equal(result.batch_mean, [np.inf, 3])
    np.testing.assert_array_equal(result.batch_variance, [np.nan, 0])


def test_an_empty_batch_has_nan_statistics_and_zero_reserves(backend):
    small = Fused(normal(0, 2, 2, 1), [1], [0])[1:]
    np.testing.assert_array_equal(np.concatenate(small), [np.nan, np.nan, 0, 0])


def test_empty_statistics_count_as_absent(backend):
    inputs = normal(2, 3, 3, 2), [1, 2], [0, 1]
    assert_close(Fused(*inputs, [], []).y, Fused(*inputs).y)


def test_blocked_channels_match_plain_ones(backend):
    x, (scale, offset) = normal(3, 32, 5, 4), normal(2, 32)

    def blocked(nchw):
        return nchw.reshape(len(nchw), 2, 16, *nchw.shape[2:]).transpose(0, 1, 3, 4, 2)

    plain = Fused(x, scale, offset, data_format="NCHW")
    result = Fused(blocked(x), scale.reshape(1, 2, 1, 1, 16), offset.reshape(1, 2, 1, 1, 16))
    assert_close(result.y, blocked(plain.y))
    assert_close(result.batch_variance, plain.batch_variance.reshape(1, 2, 1, 1, 16))


def test_bn_infer_takes_the_channel_axis_from_the_layout(backend):
    x, parameters = normal(2, 3, 4, 5), np.abs(normal(4, 3))
    last = ops.BNInfer(x.transpose(0, 2, 3, 1), *parameters, epsilon=0.1, data_format="NHWC")
    assert_close(last.transpose(0, 3, 1, 2), ops.BNInfer(x, *parameters, epsilon=0.1))


@pytest.mark.parametrize(
    ("shape", "data_format"),
    [
        pytest.param((9, 5, 1, 31), "NCHW", id="short planes, spread"),
        pytest.param((7, 5, 1, 31), "NCHW", id="short planes, too few to spread"),
        pytest.param((9, 5, 1, 32), "NCHW", id="the shortest plane that stands alone"),
        pytest.param((9, 11, 1, 255), "NCHW", id="the longest plane that spills"),
        pytest.param((9, 11, 1, 256), "NCHW", id="the shortest plane with a burst"),
        pytest.param((301, 3, 1, 2), "NCHW", id="short planes, spread and repeated"),
        pytest.param((9, 70, 1, 17), "NCHW", id="short planes in several strips"),
        pytest.param((3, 2, 150, 151), "NCHW", id="pieces that cut planes"),
        pytest.param((3, 1, 150, 151), "NCHW", id="one channel"),
        pytest.param((1, 151, 150, 3), "NHWC", id="a short last row"),
        pytest.param((1, 3, 700, 65), "NHWC", id="a short last row in several strips"),
        pytest.param((1, 3, 100, 255), "NHWC", id="the longest short row"),
        pytest.param((1, 1, 300, 1025), "NHWC", id="pieces and strips"),
        pytest.param((3, 2, 41, 41, 16), "NHWC", id="blocks whose pieces cut planes"),
        pytest.param((4, 3, 2, 2, 5), "NHWC", id="small blocks"),
    ],
)
def test_training_in_every_arrangement_of_channels(shape, data_format):
    channels = shape[data_format.index("C")]
    scale, offset = normal(2, *((1, shape[1], 1, 1, shape[4]) if shape[4:] else [channels]))
    arguments = {"x": normal(*shape) + 1, "scale": scale, "offset": offset}
    arguments["data_format"] = data_format
    assert_matches_reference("BatchNorm", arguments, run_sample("BatchNorm", arguments, "cpu"))


def test_scale_lines_up_at_its_axis(backend):
    x = np.arange(8, dtype=np.float32).reshape(2, 2, 2)

    def scaled(*factors, **attrs):
        return ops.Scale(x, *factors, **attrs).ravel().tolist()

    assert scaled([1, 10]) == [0, 1, 20, 30, 4, 5, 60, 70]
    assert scaled([1, 10], axis=-1) == [0, 10, 2, 30, 4, 50, 6, 70]
    assert scaled([[1, 2], [3, 4]], num_axis=-1) == [0, 2, 6, 12, 4, 10, 18, 28]
    assert scaled([2], 1, num_axis=0, bias_term=True, alpha=-1) == list(range(-1, -17, -2))
    assert scaled(None, [10, 20], axis=0, bias_term=True) == [10, 11, 12, 13, 24, 25, 26, 27]
    assert scaled(alpha=2) == list(range(0, 16, 2))


def test_later_scale_can_take_its_axes_from_its_factors(backend):
    x, w, b = normal(2, 3, 4), *normal(2, 2, 3)
    y = ops.later.Scale(x, w, b, axis=0, scale_from_blob=False)
    assert_close(y, x * w[..., None] + b[..., None])
    assert_close(ops.later.Scale(x, [[2]], scale_from_blob=False), 2 * x)


X, C = normal(2, 3, 4, 3), normal(3)


@pytest.mark.parametrize(
    ("operator", "inputs", "attrs", "message"),
    [
        (Fused, [X[0], C, C], {}, "x must have rank 4 or 5"),
        (Fused, [X, C[:2], C], {}, r"scale must have shape \(3,\)"),
        (Fused, [X[None], C, C], {}, r"scale must have shape \(1, 2, 1, 1, 3\)"),
        (Fused, [X, C, C, C, C], {}, "mean must be absent or empty"),
        (Fused, [X, C, C, C], {"is_training": False}, "variance is required"),
        (Fused, [X, C, C, [], []], {"is_training": False}, "mean must have shape"),
        (Fused, [X, C, C], {"exponential_avg_factor": 0.1}, "mean is required"),
        (Fused, [X, C, C], {"data_format": "NC1HWC0"}, "data_format must be"),
        (Legacy, [X, C, C], {}, "mean is required when use_global_stats"),
        (Legacy, [X, C, C[:1], C, C], {}, r"b must have shape \(3,\)"),
        (Legacy, [X, C, C, C, C], {"beta": 1}, "beta must be 0"),
        (Legacy, [X, C, C, C, C], {"mode": 0}, "mode must be 1"),
        (ops.BNInfer, [C] * 5, {"epsilon": 0}, "x must have rank 2 or more"),
        (ops.BNInfer, [X, C, C, C, C[:1]], {"epsilon": 0}, "variance must have shape"),
        (ops.Scale, [X, C], {"axis": 2}, r"w must have shape \(4,\)"),
        (ops.Scale, [X, C], {"num_axis": 4}, "num_axis must be at most 3"),
        (ops.Scale, [X, C], {"num_axis": -2}, "num_axis must be at least -1"),
        (ops.Scale, [X, C], {"num_axis": 0}, "w must have one element"),
        (ops.Scale, [X, C], {"bias_term": True}, "b is required"),
        (ops.Scale, [X, C, C], {}, "b must be absent"),
        (ops.later.Scale, [X, C, C[:1]], {}, r"bias must have shape \(3,\)"),
    ],
)
def test_refusals(operator, inputs, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{operator.__name__}: {message}"):
        operator(*inputs, **attrs)


def test_group_norm_refuses_channels_last_unless_that_is_the_default():
    statistics = normal(2, 1)
    with pytest.raises(gelite.Error, match=r"^GroupNorm: data_format must .* got 'NDHWC'"):
        ops.GroupNorm(X, C, C, num_groups=1, data_format="NDHWC")
    with pytest.raises(gelite.Error, match=r"^GroupNormGrad: data_format must .* got 'NHWC'"):
        ops.GroupNormGrad(X, statistics, statistics, X, C, num_groups=1, data_format="NHWC")


def test_group_norm_of_channels_without_cells():
    x, gamma, beta = normal(90, 3 * 37) + 1000, normal(3 * 37), normal(3 * 37)
    groups = x.astype(np.float64).reshape(90, 3, 37)
    centred = groups - groups.mean(-1, keepdims=True)
    expected = (centred / np.sqrt(groups.var(-1, keepdims=True) + 1e-5)).reshape(x.shape)
    y = ops.GroupNormV2(x, gamma, beta, num_groups=3, eps=1e-5)[0]
    np.testing.assert_allclose(y, expected * gamma + beta, rtol=0, atol=4e-6)
