import numpy as np
import pytest

import gelite
from gelite import ops
from tests.support import RECORDED, assert_close

PEER = dict(np.load(RECORDED / "norms.npz"))
X, G, GAMMA, BETA = (PEER[name] for name in ("x", "g", "gamma", "beta"))
pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    ("name", "norm_axis"), [("layer_norm", 2), ("layer_norm.wide", -1), ("layer_norm.narrow", 1)]
)
@pytest.mark.answers(
    "LayerNorm",
    "LayerNormV3",
    "LayerNormGrad",
    "LayerNormGradV3",
    "LayerNormXBackprop",
    "LayerNormBetaGammaBackprop",
)
def test_every_generation_and_gradient_matches_pytorch(name, norm_axis):
    attrs = {"begin_norm_axis": norm_axis, "begin_params_axis": 2, "epsilon": 1e-12}
    y, mean, variance = ops.LayerNorm(X, GAMMA, BETA, **attrs)
    later = ops.LayerNormV3(X, GAMMA, BETA, **attrs)
    assert_close(y, PEER[name])
    assert_close(later.y, PEER[name])
    assert_close(later.rstd, variance**-0.5)

    split = (
        ops.LayerNormXBackprop(G, X, variance, mean, GAMMA),
        *ops.LayerNormBetaGammaBackprop(G, X, variance, mean, shape_gamma=GAMMA.shape),
    )
    fused = ops.LayerNormGrad(G, X, variance, mean, GAMMA)
    for gradients in (split, fused, ops.LayerNormGradV3(G, X, later.rstd, mean, GAMMA)):
        for i, gradient in enumerate(gradients):
            assert_close(gradient, PEER[f"{name}.grad{i}"])


@pytest.mark.answers("LayerNormV4", "RmsNorm")
def test_v4_and_rms_norm_match_pytorch():
    assert_close(ops.LayerNormV4(X, [3, 5], GAMMA, BETA, epsilon=1e-12).y, PEER["layer_norm"])
    bare = ops.LayerNormV4(X, [3, 5], epsilon=1e-12).y
    assert_close(bare * GAMMA + BETA, PEER["layer_norm"])
    assert_close(ops.RmsNorm(X, GAMMA, epsilon=2**-10).y, PEER["rms_norm"])


def test_variance_does_not_cancel_under_a_large_mean():
    y, mean, variance = ops.LayerNorm([30000, 30001, 30002, 30005], [1] * 4, [0] * 4)
    assert (mean, variance) == (30002, 3.5)
    np.testing.assert_allclose(y, [-1.069045, -0.534522, 0, 1.603567], atol=1e-6)


def test_row_that_starts_with_outliers():
    x = np.float32([1000] * 16 + [-1, 1] * 5000)
    _, mean, variance = ops.LayerNorm(x, np.ones_like(x), np.zeros_like(x))
    assert_close(variance, np.float32([x.var(dtype=np.float64)]))
    assert_close(mean, np.float32([x.mean(dtype=np.float64)]), terms=x.std())


def test_constant_row_gives_beta():
    y, mean, variance = ops.LayerNorm([0.1] * 37, [1.0] * 37, [2.0] * 37)
    assert (set(y.tolist()), mean, variance) == ({2.0}, np.float32(0.1), 0)


def test_statistics_take_the_dtype_of_gamma():
    result = ops.LayerNorm(X[0, 0].astype(np.float16), GAMMA, BETA)
    assert [array.dtype for array in result] == [np.float16, np.float32, np.float32]


def test_empty_groups_have_nan_statistics():
    none = np.zeros(0, np.float32)
    result = ops.LayerNorm(
        np.zeros((2, 0), "f"), none, none, begin_norm_axis=1, begin_params_axis=1
    )
    assert result.mean.shape == (2, 1)
    assert np.isnan([result.mean, result.variance]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ops.LayerNorm(X, GAMMA, BETA, begin_params_axis=3),
            r"LayerNorm: gamma must have shape \(5,\) to match x\[3:\], got \(3, 5\)",
        ),
        (lambda: ops.LayerNorm(X, GAMMA.astype("e"), BETA), "gamma must have the dtype of x"),
        (lambda: ops.LayerNorm(X, X, X, begin_norm_axis=4), "begin_norm_axis must lie in"),
        (lambda: ops.LayerNormV4(X, [5, 3]), "normalized_shape must match the last axes of x"),
        (lambda: ops.LayerNormGrad(G, X, X[:, :1], X[:, :1], GAMMA), "mean must have shape"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gelite.Error, match=message):
        call()


def test_a_long_sum_that_cancels_keeps_its_digits():
    dy = np.random.default_rng(0).standard_normal((50_000, 1)).astype(np.float32)
    dy = np.concatenate([dy, np.ones((1, 1), np.float32), -dy])
    zeros = np.zeros_like(dy)
    result = ops.LayerNormBetaGammaBackprop(dy, zeros + 2, zeros + 1, zeros, shape_gamma=[1])
    assert_close(np.concatenate(result), np.float32([2, 1]))
