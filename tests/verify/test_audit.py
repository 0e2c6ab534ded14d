import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.verify import audit
from tests.support import ROOT

BERT = ROOT / "examples" / "bert"
X = np.random.default_rng(0).standard_normal((8, 64), np.float32)


@pytest.fixture(autouse=True)
def without_compiling():
    with gelite.use_backend("reference"):
        yield


def graph_of(function):
    builder = gelite.GraphBuilder()
    return builder.build(function(builder.input("x", X.shape, "float32")))


def rms_norm(x):
    x = ops.Mul(ops.Tanh(x), 400.0)
    scale = ops.Rsqrt(ops.ReduceMean(ops.Square(x), [1], keep_dims=True))
    return ops.Sigmoid(ops.Mul(x, scale))


def statuses(result):
    return {node.node: node.status for node in result.nodes if node.status != "ok"}


def test_bert_survives_both_half_precisions():
    half, brain = (audit(BERT / "model.air", BERT / "inputs.npz", x) for x in ("fp16", "bfloat16"))
    assert half.passed
    assert brain.passed
    assert half.keep == []
    assert 1e-4 < half.error < 2e-3
    assert 4 < brain.error / half.error < 16  # three bits fewer


def test_the_error_is_that_of_rounding_inputs_weights_and_outputs():
    weight = np.random.default_rng(1).standard_normal((64, 16), np.float32)
    result = audit(graph_of(lambda x: ops.MatMul(x, weight)), {"x": X})
    x, w = (each.astype(np.float16).astype(np.float64) for each in (X, weight))
    exact = X.astype(np.float64) @ weight
    expected = np.linalg.norm((x @ w).astype(np.float16) - exact) / np.linalg.norm(exact)
    assert result.error == pytest.approx(expected, rel=1e-2)


def test_a_sum_may_pass_beyond_the_range_inside_an_operator():
    result = audit(graph_of(lambda x: ops.ReduceMean(ops.Add(x, 60000.0), [1])), {"x": X})
    assert result.passed
    assert statuses(result) == {"Add": "near limit", "ReduceMean": "near limit"}


def test_an_overflow_is_named_first_and_the_remedy_is_small_and_works():
    graph = graph_of(rms_norm)
    result = audit(graph, {"x": X})
    assert not result.passed
    assert result.out_of_range == ["Square"]
    assert set(statuses(result).values()) == {"OVERFLOW", "inherited"}
    assert result.lossiest[0] == "Square"
    assert {"Square", "ReduceMean"} <= set(result.keep) <= {"Square", "ReduceMean", "Rsqrt"}
    again = audit(graph, {"x": X}, keep=result.keep)
    assert again.passed
    assert again.error == result.error_with_keep
    for node in result.keep:
        assert not audit(graph, {"x": X}, keep=set(result.keep) - {node}).passed
    assert audit(graph, {"x": X}, "bfloat16").passed


def test_an_underflow_is_found():
    graph = graph_of(lambda x: ops.Mul(ops.Mul(ops.Mul(ops.Mul(x, 1e-4), 1e-4), 1e4), 1e4))
    result = audit(graph, {"x": X})
    assert statuses(result) == {"Mul_1": "UNDERFLOW", "Mul_2": "inherited"}
    assert result.keep == ["Mul_1", "Mul_2"]


def test_a_constant_out_of_range_is_blamed_on_its_reader():
    result = audit(graph_of(lambda x: ops.Tanh(ops.RealDiv(ops.Mul(x, 1e4), 1e5))), {"x": X})
    assert result.out_of_range == ["RealDiv"]
    assert result.keep == ["Mul", "RealDiv"]  # 1e4 * x comes near the limit


def test_cancellation_is_cured_by_keeping_the_producer_too():
    graph = graph_of(lambda x: ops.Tanh(ops.Sub(ops.Add(ops.Relu(x), 1000.0), 1000.0)))
    result = audit(graph, {"x": X})
    assert statuses(result) == {"Sub": "LOSSY"}
    assert result.lossiest[0] == "Sub"
    assert result.keep == ["Add", "Sub"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "float32"}, "float16 or bfloat16"),
        ({"tolerance": float("nan")}, "tolerance must be"),
        ({"keep": ["Nowhere"]}, "no node 'Nowhere'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(gelite.Error, match=message):
        audit(graph_of(ops.Tanh), {"x": X}, **options)
