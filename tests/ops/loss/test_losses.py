"""Softmax cross-entropy and the element-by-element losses."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.declaration.registry import lookup
from tests.support import assert_close, assert_matches_reference, run_sample

INF, NAN = np.inf, np.nan
Dense, Sparse = ops.SoftmaxCrossEntropyWithLogits, ops.SparseSoftmaxCrossEntropyWithLogits
CCE = ops.SparseSoftmaxCrossEntropyWithLogitsCCE


def floats(values):
    return np.array(values, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def test_a_masked_class_does_not_poison_the_sparse_loss(backend):
    loss, backprop = Sparse([[1, -INF, 3]] * 2, [2, 1])
    np.testing.assert_allclose(loss, [0.126928, INF], atol=1e-6)
    np.testing.assert_allclose(backprop[0], [0.119203, 0, -0.119203], atol=1e-6)
    np.testing.assert_allclose(backprop[1], [0.119203, -1, 0.880797], atol=1e-6)


def test_a_masked_class_makes_the_dense_loss_nan_but_not_its_gradient(backend):
    loss, backprop = Dense([[1, -INF, 3]], [[0, 0, 1]])
    assert np.isnan(loss).all()
    np.testing.assert_allclose(backprop, [[0.119203, 0, -0.119203]], atol=1e-6)


@pytest.mark.parametrize("label", [3, -1, 2**32])
def test_a_label_outside_its_row_is_refused(label, backend):
    out = ones(2), ones(2, 3)
    with pytest.raises(gelite.Error, match=rf"Logits: labels must lie in \[0, 3\), got {label}$"):
        Sparse(ones(2, 3), [1, label], out=out)
    assert all((array == 1).all() for array in out)


@pytest.mark.parametrize(
    ("label", "message"),
    [(3, r"in \[0, 3\), got 3"), (NAN, "got nan"), (-INF, "got -inf"), (1.5, "whole.*got 1.5")],
)
def test_float_labels_must_name_a_class(label, message, backend):
    with pytest.raises(gelite.Error, match=message):
        CCE(ones(2, 3), [0.0, label])


def test_labels_are_checked_in_pytorch_tensors_too():
    torch = pytest.importorskip("torch")
    with pytest.raises(gelite.Error, match=r"\[0, 3\), got 3"):
        lookup(Sparse.__name__).check(torch.ones(2, 3), torch.tensor([0, 3]))
    with pytest.raises(gelite.Error, match=r"whole numbers, got 0\.5"):
        lookup(CCE.__name__).check(torch.ones(2, 3), torch.tensor([0, 0.5]), cross_entropy_mode=0)


def test_sparse_labels_have_any_rank(backend):
    assert_close(Sparse([0.0, 0.0], 1).loss, floats(np.log(2)))
    assert_close(Sparse(ones(2, 3, 4), np.ones((2, 3), int)).loss, ones(2, 3) * floats(np.log(4)))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("rows", [1, 15, 16, 35])
@pytest.mark.parametrize("classes", [1, 2, 10, 16, 17, 29, 63, 64, 65, 513, 1025])
def test_cross_entropy_at_every_kind_of_row(rows, classes, dtype):
    rng = np.random.default_rng(classes)
    features = rng.normal(0, 3, (rows, classes)).astype(dtype)
    sparse = rng.integers(classes, size=rows)
    dense = rng.dirichlet(np.ones(classes), rows).astype(dtype)
    for label, labels in ((Sparse.__name__, sparse), (Dense.__name__, dense)):
        arguments = {"features": features, "labels": labels}
        assert_matches_reference(label, arguments, run_sample(label, arguments, "cpu"))


def test_sums_of_half_precision_terms_do_not_stall(backend):
    assert Sparse(np.zeros((1, 70_000), np.float16), [5]).loss == np.float16(np.log(70_000))
    half = np.full(70_000, 0.5, np.float16)
    assert ops.BinaryCrossEntropy(half, half) == np.float16(np.log(2))


def test_probabilities_at_the_ends_stay_finite(backend):
    x, y = floats([0, 1, 0, 1]), floats([0, 1, 1, 0])
    assert ops.BinaryCrossEntropy(x, y, reduction="none").tolist() == [0, 0, 100, 100]
    gradient = ops.BinaryCrossEntropyGrad(x, y, 1, reduction="none")
    assert_close(gradient, floats([0, 0, -1e12, 1e12]))


def test_a_probability_outside_its_range_gives_nan(backend):
    assert np.isnan(ops.BinaryCrossEntropy([-0.1, 1.1, NAN], [0, 1, 0], reduction="none")).all()


def test_small_losses_keep_their_digits(backend):
    binary = ops.BinaryCrossEntropy([1e-10, 1e-4], [0, 0], reduction="none")
    np.testing.assert_allclose(binary, [1e-10, 1.00005e-4], rtol=1e-6)
    sigmoid = ops.SigmoidCrossEntropyWithLogits([-20.0, 20.0], [0, 1])
    np.testing.assert_allclose(sigmoid, [2.0611536e-9] * 2, rtol=1e-6)


def test_reductions_of_nothing(backend):
    assert np.isnan(ops.BinaryCrossEntropy(ones(0), ones(0)))
    assert ops.BinaryCrossEntropy(ones(0), ones(0), reduction="sum") == 0
    assert np.isnan(CCE(ones(0, 3), ones(0)).out)


def test_large_logits_do_not_overflow(backend):
    predict, target = floats([-120, -120, 120]), floats([0, 1, 0])
    assert ops.SigmoidCrossEntropyWithLogits(predict, target).tolist() == [0, 120, 120]
    assert ops.SigmoidCrossEntropyWithLogitsGrad(predict, target, ones(3)).tolist() == [0, -1, 1]


def test_infinite_logits(backend):
    loss = ops.SigmoidCrossEntropyWithLogits([INF, INF, -INF, -INF], [0, 1, 0, 0.5])
    np.testing.assert_array_equal(loss, [NAN, NAN, NAN, INF])


@pytest.mark.parametrize("sigma", [2.0**-140, 2.0**100])
def test_smooth_l1_at_an_extreme_sigma(sigma, backend):
    predict, label = floats([0, sigma / 2, sigma * 2]), floats([0, 0, 0])
    assert (ops.SmoothL1Loss(predict, label, sigma=sigma) / sigma).tolist() == [0, 0.125, 1.5]
    assert ops.SmoothL1LossGrad(predict, label, ones(3), sigma=sigma).tolist() == [0, 0.5, 1]


def assert_is_gradient(gradient, loss, x):
    """Against central differences of the sum of `loss(x)`, with a step that suits float32."""
    steps = np.eye(x.size, dtype=x.dtype).reshape(-1, *x.shape) / 512
    slopes = [np.sum(loss(x + step) - loss(x - step), dtype=float) * 256 for step in steps]
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-3 * np.abs(slopes).max())


def test_gradients_match_finite_differences(backend):
    rng = np.random.default_rng(0)
    p, dout = floats(rng.normal(size=(2, 3, 5)))
    x, t, weight = floats(rng.uniform(0.2, 0.8, (3, 3, 5)))
    soft, classes = t / t.sum(1, keepdims=True), floats([4, 0, 2])

    assert_is_gradient(Dense(p, soft).backprop, lambda p: Dense(p, soft).loss, p)
    assert_is_gradient(Sparse(p, [4, 0, 2]).backprop, lambda p: Sparse(p, [4, 0, 2]).loss, p)
    of_mean = CCE(
        p, classes, cross_entropy_is_grad=True, softmax_cross_entropy_lossscale_div_batch=1 / 3
    )
    assert_is_gradient(of_mean.out, lambda p: CCE(p, classes).out, p)
    assert_is_gradient(
        ops.SigmoidCrossEntropyWithLogitsGrad(p, t, dout),
        lambda p: ops.SigmoidCrossEntropyWithLogits(p, t) * dout,
        p,
    )
    assert_is_gradient(
        ops.SmoothL1LossGrad(p, t, dout, sigma=0.7),
        lambda p: ops.SmoothL1Loss(p, t, sigma=0.7) * dout,
        p,
    )
    for reduction, g in (("none", dout), ("mean", floats(3)), ("sum", floats(-2))):
        assert_is_gradient(
            ops.BinaryCrossEntropyGrad(x, t, g, weight, reduction=reduction),
            lambda x, r=reduction, g=g: ops.BinaryCrossEntropy(x, t, weight, reduction=r) * g,
            x,
        )


@pytest.mark.parametrize(
    ("operator", "inputs", "attrs", "message"),
    [
        (Dense, [ones(2, 3, 4)] * 2, {}, r"must have ranks .* \(2, 3, 4\)"),
        (Dense, [ones(2, 3), ones(2, 4)], {}, "features and labels must broadcast"),
        (Sparse, [ones(2, 3), [0, 1, 2]], {}, r"labels must have shape \(2,\)"),
        (Sparse, [ones(2, 0), [0, 0]], {}, "at least one class"),
        (CCE, [ones(2, 3), ones(2)], {"cross_entropy_mode": 2}, r"labels must have shape \(2, 3\)"),
        (CCE, [ones(2, 3), ones(2)], {"cross_entropy_mode": 4}, "cross_entropy_mode must be 0 or"),
        (ops.SigmoidCrossEntropyWithLogits, [ones(2), ones(1)], {}, "target must have shape"),
        (ops.SmoothL1Loss, [ones(2)] * 2, {"sigma": -1}, "sigma must be at least 0, got -1"),
        (ops.SmoothL1LossGrad, [ones(2)] * 3, {"sigma": 0}, "sigma must be above 0, got 0"),
        (ops.BinaryCrossEntropy, [ones(2), ones(2), ones(1)], {}, "weight must have shape"),
        (ops.BinaryCrossEntropy, [ones(2)] * 2, {"reduction": "max"}, "reduction must be"),
        (ops.BinaryCrossEntropyGrad, [ones(2), ones(2), ones(3)], {}, "grad_output must broadcast"),
    ],
)
def test_refusals(operator, inputs, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{operator.__name__}: .*{message}"):
        operator(*inputs, **attrs)
