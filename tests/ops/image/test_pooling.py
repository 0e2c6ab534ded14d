"""Pooling. The peers' recorded answers are in test_matmul."""

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.support import assert_close

RNG = np.random.default_rng(0)
IMAGE = RNG.permutation(2 * 5 * 6).reshape(1, 2, 5, 6).astype(np.float32)
ARGMAX = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 1, 1], "pads": [1, 1, 1, 1]}


def row(*values):
    return np.float32(values).reshape(1, 1, 1, -1)


def along_w(taps, stride):
    return {"ksize": [1, 1, 1, taps], "strides": [1, 1, 1, stride], "data_format": "NCHW"}


@pytest.mark.parametrize("exclusive", [False, True])
def test_an_overhanging_window_averages_only_what_exists(exclusive, backend):
    x = row(2, 4, 6, 8, 10, 12, 14)
    y = ops.AvgPoolV2(x, **along_w(2, 2), ceil_mode=True, exclusive=exclusive)
    assert y.ravel().tolist() == [3, 7, 11, 14]


@pytest.mark.answers("AvgPoolUpdate")
def test_update_divides_an_overhanging_window_by_its_real_cells(backend):
    y = ops.AvgPoolUpdate(row(6, 14, 22, 14), row(*range(7)), **along_w(2, 2), ceil_mode=True)
    assert y.ravel().tolist() == [3, 7, 11, 14]
    valid = {"padding_mode": "VALID", "ceil_mode": True}
    y = ops.AvgPoolUpdate(row(6, 6, 6), row(*range(4)), **along_w(3, 2), **valid)
    assert y.ravel().tolist() == [2, 3, 6]  # the last window misses the image


@pytest.mark.parametrize("channels", [1, 15, 16, 40])
def test_update_is_a_true_division(channels):
    sums = RNG.standard_normal((3, 2, 500, channels), np.float32)
    image = np.zeros((1, 2, 502, 1), np.int8)
    y = ops.AvgPoolUpdate(sums, image, ksize=[1, 1, 3, 1], strides=[1, 1, 1, 1])
    np.testing.assert_array_equal(y, sums / np.float32(3))


def test_padding_never_wins_a_maximum_and_nan_always_does(backend):
    y = ops.MaxPoolV3(row(-5, -7, np.nan, -1), **along_w(2, 1), pads=[0, 0, 1, 1])
    np.testing.assert_array_equal(y.ravel(), [-5, -5, np.nan, np.nan, -1])


@pytest.mark.parametrize("taps", [256, 257, 10**9])
def test_long_windows(taps):
    x = row(*RNG.standard_normal(300))
    for pool in (ops.AvgPool, ops.MaxPool):
        with gelite.use_backend("reference"):
            expected = pool(x, **along_w(taps, 1), padding="SAME")
        assert_close(pool(x, **along_w(taps, 1), padding="SAME"), expected, terms=1)


def test_gradient_equals_finite_differences(backend):
    y, argmax = ops.MaxPoolWithArgmaxV1(IMAGE, **ARGMAX)
    grad = RNG.integers(1, 9, y.shape).astype(np.float32)
    steps = np.eye(IMAGE.size, dtype=np.float32).reshape(-1, *IMAGE.shape) / 2
    slopes = [2 * np.vdot(ops.MaxPoolWithArgmaxV1(IMAGE + x, **ARGMAX).y - y, grad) for x in steps]
    assert ops.MaxPoolGradWithArgmaxV1(IMAGE, grad, argmax, **ARGMAX).ravel().tolist() == slopes


@pytest.mark.parametrize("index", [-1, 30])
def test_an_argmax_outside_the_image_is_refused(index, backend):
    y, argmax = ops.MaxPoolWithArgmaxV1(IMAGE, **ARGMAX)
    argmax[0, 1, 2, 3] = index
    with pytest.raises(gelite.Error, match=rf"argmax must lie in \[0, 30\), got {index}"):
        ops.MaxPoolGradWithArgmaxV1(IMAGE, y, argmax, **ARGMAX)


@pytest.mark.parametrize(
    ("name", "message", "changes"),
    [
        ("MaxPoolV3", "window of 7 cells must fit", {"ksize": [1, 1, 1, 7]}),
        ("MaxPoolV3", "ksize must be 1 at N and C", {"data_format": "NHWC"}),
        ("MaxPoolV3", "pads must leave a real cell", {"pads": [0, 0, 2, 0]}),
        ("AvgPoolV2", "padding_mode must be", {"padding_mode": "same"}),
        ("AvgPoolV2", "divisor_override must be at least 0", {"divisor_override": -1}),
        ("AvgPoolUpdate", "exclusive must be True", {"exclusive": False}),
        ("AvgPoolUpdate", "ceil_mode must be True with VALID", {"padding_mode": "VALID"}),
        ("AvgPoolUpdate", "pads must have 4 entries from 0", {"pads": [0, -1, 0, 0]}),
        ("AvgPoolUpdate", "strides must have 4 entries", {"strides": [1, 1]}),
        ("AvgPoolUpdate", "x2 must not be empty", {"x2": IMAGE[:0]}),
        ("AvgPoolUpdate", "x1 must have rank 4", {"x1": IMAGE[0]}),
        ("MaxPoolWithArgmaxV1", "dtype must be 3", {"dtype": 9}),
        ("MaxPoolWithArgmaxV1", "pads must have the form", {"pads": [2, 1, 1, 1]}),
    ],
)
def test_refusals(name, message, changes):
    inputs = {"x1": IMAGE, "x2": IMAGE} if name == "AvgPoolUpdate" else {"x": IMAGE}
    attrs = ARGMAX if "Argmax" in name else along_w(2, 1)
    with pytest.raises(gelite.Error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(**inputs | attrs | changes)
