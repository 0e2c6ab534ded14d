"""The cases that the `onnx` package defines: each passes, or is refused by name."""

import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx.backend.test
import pytest

import gelite
from gelite import onnx_backend
from tools.onnx_cases import (
    is_ordinary,
    node_cases,
    operator_of,
    outcome,
    rounds_at_each_node,
)

REFUSED = set(Path(__file__).with_name("refused_cases.txt").read_text().split())
ANSWERED = ["Col2Im", "DeformConv", "DFT", "MaxPoolIndices", "MaxUnpool", "NonMaxSuppression"]
ANSWERED += ["Reshape", "Unique"]


@pytest.mark.answers("Einsum", "MatrixDeterminant", "Cumprod", "SqueezeV3", "UnsqueezeV3")
@pytest.mark.answers(*(f"internal.Onnx{x}" for x in ANSWERED))
def test_every_case_on_the_reference():
    with gelite.use_backend("reference"):
        for case in node_cases():
            assert_expected_outcome(case)


def assert_expected_outcome(case):
    verdict, reason = outcome(case)
    if case.name in REFUSED:
        assert verdict == "refused" and ("node" in reason or "output" in reason), case.name
    else:
        assert verdict in ("passed", "random", "rounded"), (case.name, reason)


def test_cases_that_round_at_each_node_give_what_the_nodes_give():
    with gelite.use_backend("reference"):
        cases = [x for x in node_cases() if rounds_at_each_node(x) and outcome(x)[0] == "rounded"]
    assert len(cases) == 19
    for case in cases:
        ((inputs, (whole,)),) = case.data_sets
        with gelite.use_backend("reference"):
            (result,) = onnx_backend.prepare(case.model).run(list(inputs))
        if "attention" in case.name:
            np.testing.assert_array_max_ulp(result, whole, 2)
        else:
            axis = int(re.search(r"axis_(-?\d)", case.name)[1])
            shifted = inputs[0] - inputs[0].max(axis, keepdims=True)
            total = rounded(partial(np.sum, axis=axis, keepdims=True), rounded(np.exp, shifted))
            np.testing.assert_array_equal(result, shifted - rounded(np.log, total))


def rounded(function, x):
    return function(x.astype(np.float64)).astype(x.dtype)


def test_a_sample_on_the_cpu():
    last = {operator_of(x): x for x in node_cases() if is_ordinary(x) and "expanded" not in x.name}
    for case in list(last.values())[::4]:
        assert_expected_outcome(case)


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
