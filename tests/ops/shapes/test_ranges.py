"""LinSpace and ShuffleChannel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gelite
from gelite import ops

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("count", [8, 4095, 4096, 50_001])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lin_space_rounds_each_operation_and_meets_its_ends(count, dtype):
    start, stop = dtype(-0.3), dtype(0.9)
    expected = start + (stop - start) / dtype(count - 1) * np.arange(count, dtype=dtype)
    expected[-1] = stop
    assert_array_equal(ops.LinSpace(start, stop, count), expected, strict=True)


def test_one_point_is_the_start():
    assert ops.LinSpace(-0.3, 0.9, 1).tolist() == [np.float32(-0.3)]
    assert ops.LinSpaceD([5.0], -0.3, 0.9, 1).tolist() == [np.float32(-0.3)]


@pytest.mark.parametrize("count", [5, 4097])
def test_integer_ends_give_float32(count):
    y = ops.LinSpace(np.int64(-2), np.int64(3), count)
    assert_array_equal(y, np.linspace(-2, 3, count, dtype=np.float32), strict=True)


def test_assist_is_used_as_given():
    assert ops.LinSpaceD([2, 0, 0.5], 1.0, 5.0, 3).tolist() == [5, 1, 2]


@pytest.mark.parametrize("shape", [(2, 6), (700, 6), (3, 6, 5, 7), (40, 6, 5, 7)])
def test_channels_are_dealt_from_the_groups(shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    assert_array_equal(ops.ShuffleChannel(x, group=2), x[:, [0, 3, 1, 4, 2, 5]])
    assert_array_equal(ops.ShuffleChannel(x, group=3), x[:, [0, 2, 4, 1, 3, 5]])


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("LinSpace", (0.0, 1.0, 0), {}, "num must be at least 1, got 0"),
        ("LinSpace", ([0.0, 1.0], 1.0, 2), {}, "start must have one element"),
        ("LinSpace", (0.0, 1.0, 2**60), {}, "too large to allocate"),
        ("LinSpaceD", ([0.0, 1.0], 0.0, 1.0, 3), {}, r"assist must have shape \(3,\)"),
        ("ShuffleChannel", (np.ones((1, 6)),), {"group": 4}, "group must divide the 6 channels"),
        ("ShuffleChannel", (np.ones((1, 6)),), {"group": 0}, "group must be at least 1"),
        ("ShuffleChannel", (np.ones(6),), {}, "x must have rank 2 or more"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*inputs, **attrs)
