import numpy as np
import pytest

import gelite
from gelite import ops
from tests.support import RECORDED, assert_close

PEER = dict(np.load(RECORDED / "norms.npz"))
X, G = PEER["x"], PEER["g"]
pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.answers("LRN", "LRNGrad")
def test_matches_pytorch_and_tensorflow(layout):
    attrs = {"depth_radius": 2, "bias": 2, "alpha": 0.25, "beta": 0.75, "data_format": layout}
    y = PEER[f"lrn.{layout}"]
    assert_close(ops.LRN(X, **attrs), y)
    assert_close(ops.LRNGrad(G, X, y, **attrs), PEER[f"lrn.{layout}.grad0"])


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_huge_value_or_nan_reaches_only_its_window(layout):
    shape = (1, 8, 1, 1) if layout == "NCHW" else (1, 1, 1, 8)
    x = np.float32([1e15, 0, 3, 4, 0, 0, 0, np.nan]).reshape(shape)
    y = ops.LRN(x, depth_radius=1, bias=1e-20, data_format=layout).ravel()
    assert_close(y, np.float32([1, 0, 0.6, 0.8, 0, 0, np.nan, np.nan]))


def test_negative_base_follows_pow():
    x = np.ones((1, 1, 1, 1), np.float32)
    assert ops.LRN(x, bias=-3, beta=2) == 0.25
    assert np.isnan(ops.LRN(x, bias=-3))


def test_empty_channels_and_a_radius_beyond_them():
    assert ops.LRN(np.zeros((2, 0, 3, 3), np.float32)).shape == (2, 0, 3, 3)
    assert_close(ops.LRN(X, depth_radius=2**62), ops.LRN(X, depth_radius=6))


def test_refusals():
    x = np.zeros((1, 2, 2, 3), np.float32)
    with pytest.raises(gelite.Error, match=r"LRNGrad: y must have shape \(1, 2, 2, 3\).*\(12,\)"):
        ops.LRNGrad(x, x, x.ravel())
    with pytest.raises(gelite.Error, match="LRN: x must have rank 4"):
        ops.LRN(x[0])
    with pytest.raises(gelite.Error, match="norm_region must be 'ACROSS_CHANNELS'"):
        ops.LRN(x, norm_region="WITHIN_CHANNEL")
