"""The kernels that choose a method by size, on either side of each choice."""

import numpy as np
import pytest

from gelite.core.dtypes import float32
from tests.cpu.test_graph_kernels import both_backends, normal, worst_ulps
from tests.support import assert_close

ANY_FLOATS = np.random.default_rng(0).integers(2**32, size=30_000, dtype=np.uint32).view(float32)
FLOATS = np.concatenate(
    [ANY_FLOATS[np.isfinite(ANY_FLOATS)], *(normal(20_000) * s for s in (1, 40))]
)


@pytest.mark.parametrize(
    ("name", "ulps"),
    {
        **dict.fromkeys(["Expm1", "Acos", "Atan"], 2),
        **dict.fromkeys(["Tan", "Asin", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Erfinv"], 3),
        "Erfc": 5,
        "Mish": 4,
    }.items(),
)
def test_functions_hold_their_stated_error(name, ulps):
    x = np.concatenate([FLOATS, np.tanh(normal(5000) * 4), 1 + abs(normal(5000)) / 100])
    floor = 1e-30 if name in ("Erfc", "Mish") else 0.0  # whose exponentials become subnormal
    assert worst_ulps(*both_backends(name, x), floor) <= ulps


def test_exact_gelu_errs_little_beside_its_input():
    assert worst_ulps(*both_backends("GeluV2", FLOATS), abs(FLOATS)) <= 2


@pytest.mark.parametrize("name", ["Mod", "FloorMod", "FloorDiv", "TruncateDiv"])
def test_remainders_are_exact_at_any_quotient(name):
    divisors = np.random.default_rng(1).permutation(FLOATS)
    x, y = (
        np.r_[FLOATS, np.rint(normal(len(FLOATS)) * 50) * 0.1],
        np.r_[divisors, divisors * 0 + 0.1],
    )
    actual, expected = both_backends(name, x.astype(float32), y.astype(float32))
    # Beyond 2**24 the reference rounds twice: to a whole number, and then to a float32.
    exact = ~(abs(expected) > 2**24) | (name != "TruncateDiv")
    np.testing.assert_array_equal(actual[exact], expected[exact])
    assert worst_ulps(actual, expected) <= 1


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("length", [17, 384, 385, 4095, 4096])
def test_sorting_by_counting_and_by_radix(length, dtype):
    x = np.rint(normal(70, length) * np.logspace(0, 17, 70)[:, None]).astype(dtype)
    x[:, ::5] = x[:, 1:2]
    if dtype == "float32":
        x[::2, 2:7] = np.nan, -np.inf, -0.0, 0.0, -np.nan
    for descending in (False, True):
        for actual, expected in zip(*both_backends("Sort", x, descending=descending), strict=True):
            assert actual.tobytes() == np.ascontiguousarray(expected).tobytes()


@pytest.mark.parametrize("k", [1, 20, 300, 1000])
def test_top_k_when_every_element_or_none_beats_the_last(k):
    rising = np.arange(5000, dtype=float32)
    x = np.stack([rising, -rising, rising // 7, 0 * rising, normal(5000)])
    for actual, expected in zip(*both_backends("TopKV2", x, np.array(k)), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("width", [1, 7, 8, 70])
def test_index_add_by_elements_and_by_sorted_rows(width):
    indices = np.random.default_rng(0).integers(-50, 50, 5000)
    var, updates = np.rint(normal(2, 50, width)), np.rint(normal(2, 5000, width))
    np.testing.assert_array_equal(*both_backends("InplaceIndexAdd", var, indices, updates, axis=1))


@pytest.mark.parametrize("width", [11, 12, 37])
def test_depthwise_by_planes_and_with_channels_last(width):
    x, weights, grad = normal(2, 3, 9, width), normal(3, 1, 3, 5), normal(2, 3, 6, width, seed=1)
    attrs = {"strides": [1] * 4, "pads": [1, 0, 3, 1], "dilations": [1, 1, 2, 1], "groups": 3}
    for name, *inputs in [
        ("Conv2D", x, weights, normal(3)),
        ("Conv2DBackpropInput", np.array(x.shape), weights, grad),
        ("Conv2DBackpropFilter", x, np.array(weights.shape), grad),
    ]:
        assert_close(*both_backends(name, *inputs, **attrs, data_format="NCHW"))


@pytest.mark.parametrize("length", [1, 2, 64, 360, 1024, 1001, 4096, 2100])
def test_fourier_transforms_of_each_radix(length):
    assert_close(*both_backends("FFT", normal(19, 2 * length).view(np.complex64)))


def test_narrow_rows_are_split_and_joined_across_chunks():
    x, sizes, axis = normal(3, 3001, 18), np.array([1, 7, 8, 2]), np.array(2)
    parts, expected = both_backends("SplitV", x, sizes, axis, num_split=4)
    for actual, wanted in zip(parts, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
    np.testing.assert_array_equal(both_backends("ConcatV2", list(parts), axis, N=4)[0], x)


@pytest.mark.parametrize("width", [1, 15, 17, 32, 33])
def test_short_rows_in_lanes(width):
    x, gamma = normal(17_001 // width, width) + 100, normal(width)
    x[5, 0], x[6, -1] = np.nan, np.inf
    for name in ("SoftmaxV2", "LogSoftmaxV2"):
        assert_close(*both_backends(name, x))
    axes = {"begin_norm_axis": 1, "begin_params_axis": 1}
    for actual, wanted in zip(*both_backends("LayerNorm", x, gamma, -gamma, **axes), strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize("dtype", ["int16", "int32", "uint32", "int64"])
def test_casts_saturate(dtype):
    edges = np.float32([np.nan, np.inf, -np.inf, 2**31, -(2**31), 2**63, -(2**63), -0.9])
    np.testing.assert_array_equal(*both_backends("Cast", np.r_[FLOATS, edges], dst_type=dtype))


@pytest.mark.parametrize("name", ["LeftShift", "RightShift"])
def test_shifts_by_any_count(name):
    x, counts = ANY_FLOATS[:1000, None].view(np.int32), np.arange(-3, 70, dtype=np.int32)
    np.testing.assert_array_equal(*both_backends(name, x, counts))
