"""The random operators against TensorFlow's recorded answers, and mpmath's."""

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.recorded import record_random as recording
from tests.support import RECORDED, assert_close

ANSWERS = np.load(RECORDED / "random.npz")

pytestmark = pytest.mark.usefixtures("backend")


def assert_agrees(name, actual, expected):
    if "Normal" in name or "Gamma" in name:
        assert_close(actual, expected)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("title", recording.cases())
@pytest.mark.answers(*{name for name, _, _ in recording.cases().values()})
def test_first_and_second_calls_are_tensorflows(title):
    name, inputs, attrs = recording.cases()[title]
    for (seed, seed2), calls in zip(recording.SEEDS, ANSWERS[title], strict=True):
        instance = gelite.primitive(name, **attrs, seed=seed, seed2=seed2)
        for expected in calls:
            assert_agrees(name, instance(*inputs.values()).ravel()[-recording.TAIL :], expected)


@pytest.mark.parametrize("title", recording.stateless_cases())
@pytest.mark.answers("StatelessRandomUniformV2", "StatelessRandomNormalV2")
def test_stateless_values_are_tensorflows(title):
    name, inputs, attrs = recording.stateless_cases()[title]
    expected = ANSWERS[title].astype(attrs["dtype"])
    assert_agrees(name, getattr(ops, name)(**inputs, **attrs), expected)


@pytest.mark.parametrize("title", recording.lin_space_cases())
@pytest.mark.answers("LinSpace")
def test_lin_space_is_tensorflows(title):
    start, stop, num = recording.lin_space_cases()[title]
    assert_agrees(title, ops.LinSpace(start, stop, num), ANSWERS[title])
    if start.dtype == np.float32:
        assisted = ops.LinSpaceD(np.arange(num, dtype=np.float32), start, stop, num)
        assert_agrees(title, assisted[:-1], ANSWERS[title][:-1])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2.0**-23), ("float64", 1e-14)])
@pytest.mark.answers("RandomGammaGrad")
def test_gamma_grad_is_the_true_derivative(dtype, tolerance):
    alpha, sample = recording.gamma_grad_points().astype(dtype)
    y = ops.RandomGammaGrad(alpha, sample)
    np.testing.assert_allclose(y, ANSWERS["RandomGammaGrad"], rtol=tolerance, atol=0)
