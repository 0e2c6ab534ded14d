import ml_dtypes
import numpy as np
import pytest

import gelite
from gelite import ops
from tests.support import RECORDED, assert_close

PEER = dict(np.load(RECORDED / "norms.npz"))
X, G = PEER["x"], PEER["g"]
each_axis = pytest.mark.parametrize(
    ("name", "axis"), [("last", [-1]), ("last", []), ("middle", 1), ("joint", [3, 1, -1])]
)
pytestmark = pytest.mark.usefixtures("backend")


@each_axis
def test_softmax_and_its_gradients_match_pytorch(name, axis):
    y, gradient = PEER[f"softmax.{name}"], PEER[f"softmax.{name}.grad0"]
    assert_close(ops.Softmax(X, axis=axis), y)
    assert_close(ops.SoftmaxV2(X, axes=axis), y)
    assert_close(ops.SoftmaxGrad(y, G, axes=axis), gradient)
    assert_close(ops.SoftmaxGradExt(G, y, [2.0], axis=axis), 2 * gradient)


@each_axis
def test_log_softmax_and_its_gradient_match_pytorch(name, axis):
    y = PEER[f"log_softmax.{name}"]
    assert_close(ops.LogSoftmax(X, axis=axis), y)
    assert_close(ops.LogSoftmaxV2(X, axes=axis), y)
    assert_close(ops.LogSoftmaxGrad(G, y, axis=axis), PEER[f"log_softmax.{name}.grad0"])


def test_confusion_gradient_lacks_only_the_last_product():
    y = PEER["softmax.last"]
    assert_close(ops.ConfusionSoftmaxGrad(G, y) * y, PEER["softmax.last.grad0"])


def test_later_softmax_grad_ext_defaults_to_axis_1():
    result = ops.later.SoftmaxGradExt(G, PEER["softmax.middle"], 1.0)
    assert_close(result, PEER["softmax.middle.grad0"])


def test_integer_gradient_wraps():
    # g*p = [200, 30], whose sum is 230: [200 - 230*2, 30 - 230*3] = [-260, -660], modulo 256.
    assert ops.SoftmaxGrad(np.int8([2, 3]), np.int8([100, 10])).tolist() == [-4, 108]


@pytest.mark.parametrize("axis", [0, 1])
def test_masked_and_poisoned_groups(axis):
    inf, nan = np.inf, np.nan
    x = np.float32([[-inf, -inf], [-inf, 2], [inf, 0], [nan, 0], [0, nan]])
    turn = (lambda a: a) if axis else np.transpose
    np.testing.assert_array_equal(
        turn(ops.Softmax(turn(x), axis=axis)), [[nan, nan], [0, 1]] + [[nan, nan]] * 3
    )
    np.testing.assert_array_equal(
        turn(ops.LogSoftmax(turn(x), axis=axis)), [[nan, nan], [-inf, 0]] + [[nan, nan]] * 3
    )


def test_half_precision_sums_are_kept_wide():
    zeros = np.zeros(70_000, np.float16)
    assert set(ops.Softmax(zeros).tolist()) == {float(np.float16(1.4305e-5))}
    assert set(ops.LogSoftmax(zeros).tolist()) == {-11.15625}


def test_error_does_not_grow_with_the_row():
    x = np.random.default_rng(0).uniform(0, 1, (2, 1_000_003)).astype(np.float32)
    weights = np.exp(x.astype(np.float64))
    assert_close(ops.Softmax(x), np.float32(weights / weights.sum(1, keepdims=True)))


def test_scalar_is_a_group_of_one():
    assert ops.Softmax(np.float32(3)) == 1
    assert ops.LogSoftmax(np.float32(3)) == 0


def test_half_to_float():
    y = ops.SoftmaxV2(np.float16([0, 0, 0]), half_to_float=True)
    assert_close(y, np.full(3, 1 / 3, np.float32))
    with pytest.raises(TypeError, match="x must be float16 with half_to_float, got bfloat16"):
        ops.SoftmaxV2(np.zeros(3, ml_dtypes.bfloat16), half_to_float=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.Softmax(X, axis=4), r"Softmax: axis must lie in \[-4, 4\) for rank 4, got 4"),
        (lambda: ops.Softmax(np.int32([1])), "Softmax: x must be float32, .* got int32"),
        (lambda: ops.LogSoftmaxGrad(G, X[0]), r"LogSoftmaxGrad: x must have shape \(2, 7, 3, 5\)"),
        (lambda: ops.SoftmaxGrad(X, G[..., :2]), "softmax and grad_softmax must broadcast"),
        (lambda: ops.SoftmaxGradExt(G[0], X[0], X), "x2 must broadcast to the shape"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gelite.Error, match=message):
        call()


@pytest.mark.slow
def test_offsets_beyond_32_bits(backend):
    if backend == "reference":
        pytest.skip("the float64 copies would take over 50 GB")
    y = ops.Softmax(np.zeros((524_289, 4096), np.float16)).view(np.uint16)
    assert y.min() == y.max() == np.float16(1 / 4096).view(np.uint16)
