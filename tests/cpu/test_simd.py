"""The vector layer: conversions, short spans, and the stated errors of its functions."""

import ml_dtypes
import mpmath
import numpy as np
import pytest

from gelite.backends.cpu import simd
from gelite.backends.cpu.runtime.launch import kernel
from gelite.backends.cpu.simd import LANES, span, spans
from gelite.core.dtypes import round_to

HALVES = [np.float16, ml_dtypes.bfloat16]


@kernel
def _copy(start, stop, x, y):
    for at in spans(start, stop):
        y[at] = x[at]


@kernel
def _apply(start, stop, function, x, y):
    for at in spans(start, stop):
        y[at] = function(x[at])


def converted(x, dtype):
    y = np.empty(x.shape, dtype)
    _copy.over(x.size)(x, y).run()
    return y


def applied(function, x):
    y = np.empty_like(x)
    _apply.over(x.size)(function, x, y).run()
    return y


def assert_same_floats(actual, expected):
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_widens_exactly(dtype):
    assert_same_floats(converted(every_value(dtype), np.float32), every_value(dtype))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", HALVES)
def test_narrowing_rounds_once_to_even_around_every_tie(dtype, wide):
    with np.errstate(all="ignore"):
        values = every_value(dtype).astype(np.float64)
        ties = np.append((values[1:] + values[:-1]) / 2, [65520, 1e38, -1e-44]).astype(wide)
        x = np.concatenate([ties, np.nextafter(ties, wide(np.inf)), np.nextafter(ties, wide(0))])
    assert_same_floats(converted(x, dtype), round_to(x, np.dtype(dtype)))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_short_spans_move_their_own_elements_only(dtype):
    x = np.arange(1, 3 * LANES, dtype=dtype)
    for count in range(1, 2 * LANES + 2):
        y = np.zeros_like(x)
        _copy.over(count)(x[1:], y[1:]).run()
        assert y.tolist() == [0, *x[1 : count + 1].tolist(), *[0] * (len(x) - count - 1)]


def _floats_of_every_size(dtype, count):
    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")
    rng = np.random.default_rng(0)
    anywhere = rng.integers(0, np.iinfo(bits).max, count, bits).view(dtype)
    limit = np.log(np.finfo(dtype).max)
    near = [rng.uniform(-bound, bound, count).astype(dtype) for bound in (2, 1.2 * limit)]
    return np.concatenate([anywhere[np.isfinite(anywhere)], *near])


FUNCTIONS = [("exp", 1.5), ("exp_nonpositive", 1.5), ("log", 1.5), ("log1p", 2), ("tanh", 3)]


def _domain(name, x):
    return {"exp_nonpositive": -np.abs(x), "log": np.abs(x), "log1p": x[x > -1]}.get(name, x)


@pytest.mark.parametrize(("name", "ulps"), FUNCTIONS)
def test_float32_function_holds_its_error(name, ulps):
    x = _domain(name, _floats_of_every_size(np.float32, 500_000))
    y = applied(getattr(simd, name), x)
    with np.errstate(all="ignore"):
        exact = getattr(np, name.partition("_")[0])(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(y[~finite], rounded[~finite])
    error = np.abs(y[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert error.max() <= ulps


@pytest.mark.parametrize(("name", "ulps"), FUNCTIONS)
def test_float64_function_holds_its_error(name, ulps):
    x = _domain(name, _floats_of_every_size(np.float64, 1000))
    x = x[np.abs(x) < 1e4] if name.startswith("exp") else x
    with mpmath.workprec(100):
        for argument, result in zip(x.tolist(), applied(getattr(simd, name), x), strict=True):
            exact = getattr(mpmath, name.partition("_")[0])(argument)
            if result != float(exact):
                assert abs(result - exact) / np.spacing(abs(float(exact))) <= ulps, argument


def test_exp_of_a_difference_errs_no_more_than_its_argument():
    x = -np.random.default_rng(0).uniform(0, 104, 500_000).astype(np.float32)
    exact = np.exp(x.astype(np.float64))
    allowed = 1.5 * np.spacing(exact.astype(np.float32)).astype(float) + exact * np.spacing(-x)
    assert (np.abs(applied(simd.exp_difference, x) - exact) <= allowed).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh"])
def test_special_arguments_follow_c(name, dtype):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1e30] + [-1] * name.startswith("log"), dtype)
    with np.errstate(all="ignore"):
        assert_same_floats(applied(getattr(simd, name), x), getattr(np, name)(x))


@kernel
def _across_lanes(start, stop, x, y):
    v = simd.load(x, span(0, 5), -1.0)
    y[0], y[1], y[2] = simd.sum_lanes(v), simd.max_lanes(v), simd.min_lanes(v)
    y[3], y[4] = simd.mask_to_bits(v > 2.0), simd.count_lanes(simd.bits_to_mask(0b1011))
    simd.store_selected(y + 5, v, v > 3.0)
    y[span(7, 3)] = simd.gather(x, simd.lane_numbers() * 2, simd.active(span(0, 2)))


def test_operations_across_lanes():
    y = np.full(11, 99, np.float32)
    _across_lanes.over(1)(np.float32([3, 1, 4, 1, 5]), y).run()
    assert y.tolist() == [14 - (LANES - 5), 5, -1, 0b10101, 3, 4, 5, 3, 4, 0, 99]


@kernel
def _pick(start, stop, x, places, y):
    chosen = places[span(0)]
    y[span(0)] = simd.gather(x + LANES, chosen, abs(chosen) <= LANES)
    y[span(LANES)] = simd.permute(x[span(0)], chosen)


@pytest.mark.parametrize(
    ("dtype", "index"), [("f4", "i4"), ("f4", "i8"), ("f2", "i4"), ("u1", "i4"), ("i8", "i4")]
)
def test_gather_and_permute(dtype, index):
    x, y = np.arange(100, 101 + 2 * LANES).astype(dtype), np.empty((2, LANES), dtype)
    places = np.random.default_rng(0).integers(-LANES, LANES, LANES, index)
    places[2] = 2**30 + 1  # masked off, and far outside
    _pick.over(1)(x, places, y).run()
    gathered = np.where(places <= LANES, x.take(places + LANES, mode="clip"), 0)
    np.testing.assert_array_equal(y, [gathered, x[places % LANES]])


@kernel
def _transpose(start, stop, x, y, rows, columns):
    simd.transpose_square(y, rows, x, columns, rows, columns)


@pytest.mark.parametrize("shape", [(LANES, LANES), (5, 7), (1, LANES)])
def test_transpose_square(shape):
    x, y = np.random.default_rng(0).random(shape, np.float32), np.zeros(shape[::-1], np.float32)
    _transpose.over(1)(x, y, *shape).run()
    np.testing.assert_array_equal(y, x.T)
