import copy
import doctest
import pickle
import sys

import numpy as np
import pytest

import gelite
from gelite import TensorSpec, ops


def test_attributes_are_checked_when_set_and_a_refusal_changes_nothing():
    lrn = gelite.primitive("LRN", depth_radius=2)
    with pytest.raises(gelite.Error, match="LRN: depth_radius must be at least 0, got -1"):
        lrn.depth_radius = -1
    with pytest.raises(gelite.Error, match="there is no attribute 'radius'"):
        lrn.radius = 1
    assert (lrn.depth_radius, lrn.beta) == (2, 0.5)


def test_call_uses_the_current_attributes_also_after_pickling():
    x = np.arange(8, dtype=np.float32).reshape(1, 4, 2, 1)
    lrn = gelite.primitive("LRN")
    lrn.depth_radius = 1
    for instance in (lrn, pickle.loads(pickle.dumps(lrn))):
        np.testing.assert_array_equal(instance(x=x), ops.LRN(x, depth_radius=1))


def test_a_copy_has_a_state_of_its_own():
    original = gelite.primitive("RandomUniform", dtype="float32", seed=1)
    original([4])
    twin = copy.copy(original)
    np.testing.assert_array_equal(twin([4]), original([4]))


def test_infer_with_unknown_dimensions_and_rank():
    norm = gelite.primitive("LayerNorm", begin_norm_axis=-1, begin_params_axis=-1)
    gamma = TensorSpec((768,), "float32")
    y, mean, _ = norm.infer(TensorSpec((-1, 5, -1), "float16"), gamma, gamma)
    assert (y, mean) == (TensorSpec((-1, 5, -1), "float16"), TensorSpec((-1, 5, 1), "float32"))
    assert norm.infer(TensorSpec((-2,), "float16"), gamma, gamma).y == TensorSpec((-2,), "float16")


def test_infer_refuses_as_a_call_would():
    with pytest.raises(gelite.Error, match="LRN: x must have rank 4"):
        gelite.primitive("LRN").infer(TensorSpec((-1, 3), "float32"))
    with pytest.raises(gelite.Error, match="LRN: x must be float32"):
        gelite.primitive("LRN").infer(TensorSpec((1, 1, 1, 1), "int32"))


def test_schema():
    schema = gelite.schema("LayerNorm")
    assert [port.name for port in schema.inputs] == ["x", "gamma", "beta"]
    assert schema.attrs["epsilon"].default == 1e-7


def test_unknown_names():
    with pytest.raises(gelite.Error, match="unknown operator 'softmax'; did you mean Softmax"):
        gelite.schema("softmax")
    with pytest.raises(gelite.Error, match="LRN has no legacy twin"):
        gelite.primitive("LRN", legacy=True)


@pytest.mark.parametrize(("shape", "dtype"), [((-3,), "float32"), ((1.5,), "float32"), ((), "f9")])
def test_bad_specs(shape, dtype):
    with pytest.raises(gelite.Error):
        TensorSpec(shape, dtype)


def test_docstring_examples():
    failed, attempted = doctest.testmod(sys.modules["gelite.eager.primitive"])
    assert attempted
    assert not failed
