"""The cases that the `onnx` package defines: each passes, or is refused by name."""

import warnings
from collections import Counter

import numpy as np
import onnx.backend.test
import pytest

import gelite
from gelite import onnx_backend
from tools.onnx_cases import draws_at_random, is_ordinary, node_cases, operator_of, outcome

ANSWERED = ["Col2Im", "DeformConv", "DFT", "MaxPoolIndices", "MaxUnpool", "NonMaxSuppression"]
ANSWERED += ["Reshape", "Unique"]


@pytest.mark.answers("Einsum", "MatrixDeterminant", "Cumprod", "SqueezeV3", "UnsqueezeV3")
@pytest.mark.answers(*(f"internal.Onnx{x}" for x in ANSWERED))
def test_every_case_on_the_reference():
    verdicts = Counter()
    with gelite.use_backend("reference"):
        for case in node_cases():
            verdict, reason = outcome(case)
            assert verdict in ("passed", "refused") or draws_at_random(case), (case.name, reason)
            assert verdict != "refused" or "node" in reason or "output" in reason, case.name
            verdicts[verdict] += is_ordinary(case)
    assert verdicts["passed"] >= 0.97 * verdicts.total()


def test_a_sample_on_the_cpu():
    last = {operator_of(x): x for x in node_cases() if is_ordinary(x) and "expanded" not in x.name}
    for case in list(last.values())[::4]:
        verdict, reason = outcome(case)
        assert verdict in ("passed", "refused") or draws_at_random(case), (case.name, reason)


def test_the_runner_of_onnx_accepts_the_backend():
    """Its simple models include those with sequences inside."""
    with warnings.catch_warnings(action="ignore"), gelite.use_backend("reference"):
        suite = onnx.backend.test.BackendTest(onnx_backend).test_cases["OnnxBackendSimpleModelTest"]
        for name in ("expand_shape_model1", "shrink", *(f"sequence_model{i}" for i in range(1, 9))):
            suite(f"test_{name}_cpu").debug()


def test_one_node_alone():
    node = onnx.helper.make_node("Mod", ["a", "b"], ["y"])
    assert onnx_backend.run_node(node, [np.int32([-7]), np.int32([3])])["y"].tolist() == [2]
    assert not onnx_backend.supports_device("CUDA")
