"""The random operators: distributions, edge cases and refusals."""

import math
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gelite
from gelite import ops
from tests.support import assert_matches_reference, run_sample

SEEDS = {"seed": 1, "seed2": 2}
INF, NAN = math.inf, math.nan
N = 40_000


def assert_follows(samples, cdf):
    """Kolmogorov's test, at a level of about 1e-4."""
    ordered = np.sort(samples.astype(np.float64).ravel())
    gap = np.abs(np.vectorize(cdf)(ordered) - (np.arange(ordered.size) + 0.5) / ordered.size)
    assert gap.max() < 2.2 / math.sqrt(ordered.size)


def normal_between(low, high):
    above_low, above_high = math.erfc(low / 2**0.5), math.erfc(high / 2**0.5)
    return lambda z: (above_low - math.erfc(z / 2**0.5)) / (above_low - above_high)


def test_continuous_distributions():
    assert_follows(ops.RandomUniform([N], dtype="float32", **SEEDS), lambda u: u)
    assert_follows(ops.RandomStandardNormal([N], dtype="float32", **SEEDS), normal_between(-9, 9))
    assert_follows(ops.TruncatedNormal([N], **SEEDS), normal_between(-2, 2))
    assert_follows(ops.RandomGamma([N], 0.5, **SEEDS), lambda x: math.erf(x**0.5))
    assert_follows(ops.RandomGamma([N], 2.0, **SEEDS), lambda x: 1 - math.exp(-x) * (1 + x))


@pytest.mark.parametrize(("low", "high"), [(-2, 1), (0.5, 1), (3, INF), (-INF, -1)])
def test_bounded_normal_distribution(low, high):
    y = ops.ParameterizedTruncatedNormal([N], 3.0, 2.0, 3 + 2 * low, 3 + 2 * high, **SEEDS)
    assert_follows((y - 3) / 2, normal_between(low, high))


@pytest.mark.parametrize("rate", [0.1, 9.99, 10, 1e6])
def test_poisson_mean_and_variance_are_the_rate(rate):
    y = ops.RandomPoisson([N], float(rate), **SEEDS)
    assert abs(y.mean() - rate) < 4 * math.sqrt(rate / N)
    assert y.var() == pytest.approx(rate, rel=0.06)


def test_float16_uniforms_stay_below_one():
    y = ops.RandomUniform([2_000_000], dtype="float16", **SEEDS).astype(np.float32)
    assert (y.min(), y.max()) == (0, 1 - 2**-10)


@pytest.mark.parametrize("level", [700, -700])
def test_a_masked_class_is_never_drawn(backend, level):
    y = ops.Multinomial([[-INF, level, -INF, level, -INF]], 4000, **SEEDS)
    assert set(y.flat) == {1, 3}
    assert abs((y == 1).mean() - 0.5) < 0.03


def test_a_row_without_a_finite_logit_gives_the_number_of_classes(backend):
    assert ops.Multinomial([[-INF, NAN, INF]], 2, **SEEDS).tolist() == [[3, 3]]


@pytest.mark.parametrize(
    ("label", "arguments"),
    [
        # Either side of the change from comparing to bisecting, and rows cut between chunks.
        *(
            ("Multinomial", {"logits": np.cos(np.arange(3.0 * c)).reshape(3, c), "num_samples": s})
            for c, s in [(64, 8), (65, 8), (64, 7), (700, 4001)]
        ),
        # Either side of the largest range that is reduced in 32-bit lanes, and the extremes.
        *(
            ("RandomUniformInt", {"shape": [999], "min": np.int64(low), "max": np.int64(high)})
            for low, high in [
                (0, 1),
                (0, 2**30),
                (0, 2**30 - 1),
                (-1, 2**30),
                (-(2**63), 2**63 - 1),
            ]
        ),
        ("RandomUniformInt", {"shape": [999], "min": -(2**31), "max": 2**31 - 1}),
        ("RandomUniformInt", {"shape": [999], "min": 4, "max": 5}),
        # Rows that are swapped whole, and rows either side of a vector's length.
        *(
            ("RandomShuffle", {"x": np.arange(99 * width).astype(np.uint8).reshape(99, width)})
            for width in (1, 3, 8, 9, 63, 64, 65)
        ),
        # Counts near the top of the dtype are drawn again.
        ("RandomPoisson", {"shape": [300], "rate": 65500.0, "dtype": "float16"}),
        ("RandomPoisson", {"shape": [300], "rate": 2**31 - 1, "dtype": "int32"}),
    ],
)
def test_kernels_agree_with_the_reference_at_their_thresholds(label, arguments):
    arguments = arguments | SEEDS
    assert_matches_reference(label, arguments, run_sample(label, arguments, "cpu"))


def test_extreme_parameters(backend):
    assert_array_equal(ops.RandomGamma([], [0, INF, NAN, -1], **SEEDS), [0, INF, NAN, NAN])
    assert ops.RandomPoisson([], [0, -5, -INF, INF], **SEEDS).tolist() == [0, 0, 0, 0]
    assert ops.RandomPoisson([], [INF], dtype="float32", **SEEDS).tolist() == [INF]
    assert ops.RandomPoisson([], np.float64(1e300), dtype="float64", **SEEDS) == 1e300
    alpha, sample = [NAN, -1, 0, 1, 1, 1, INF, INF], [0, 1, 1, -1, NAN, INF, 1, INF]
    assert_array_equal(ops.RandomGammaGrad(alpha, sample), [0, NAN, NAN, NAN, NAN, INF, 0, NAN])


def test_gamma_grad_ends_on_the_whole_range_of_float64(backend):
    values = np.array([5e-324, 1e-300, 1e-9, 1, 19.9, 20, 1e9, 1e300, 1.7e308])
    y = ops.RandomGammaGrad(values[:, None], values)
    assert (y >= 0).all()
    assert_allclose(np.diag(y)[-3:], 1, rtol=1e-9)


def test_gamma_grad_is_the_slope_of_the_quantile(backend):
    special = pytest.importorskip("scipy.special")
    alpha, quantile = np.meshgrid([0.3, 2, 15, 80], [0.01, 0.5, 0.99])
    ahead, behind = (special.gammaincinv(alpha + step, quantile) for step in (1e-5, -1e-5))
    y = ops.RandomGammaGrad(alpha, special.gammaincinv(alpha, quantile))
    assert_allclose(y, (ahead - behind) / 2e-5, rtol=1e-6)


def test_scalars_and_empty_outputs(backend):
    assert ops.RandomUniform([], dtype="float32", **SEEDS) == np.float32(0.40639675)
    assert ops.RandomUniformInt([0], 5, 5).shape == (0,)
    assert ops.RandomGamma([2**40], np.ones(0)).shape == (2**40, 0)
    assert ops.Multinomial([[1.0]], 0).shape == (1, 0)
    assert ops.ParameterizedTruncatedNormal([2**40, 0], [0.0], 1.0, [0.0], 1.0).size == 0


@pytest.mark.parametrize("x", [np.int32(3), np.ones((1, 4)), np.ones((9, 0))])
def test_nothing_to_shuffle_reserves_nothing(backend, x):
    shuffle = gelite.primitive("RandomShuffle", **SEEDS)
    assert_array_equal(shuffle(x), x, strict=True)
    assert shuffle.position == 0


def test_strings_are_shuffled(backend):
    assert "".join(ops.RandomShuffle(list("01234567"), **SEEDS)) == "74203615"


@pytest.mark.parametrize("count", [0, 5, 99])
@pytest.mark.answers("RandomChoiceWithMask")
def test_choice_is_the_front_of_the_shuffled_coordinates(backend, count):
    x = np.arange(60).reshape(3, 4, 5) % 7 < 2
    expected = ops.RandomShuffle(np.argwhere(x), **SEEDS)[: count or None]
    y, mask = ops.RandomChoiceWithMask(x, count=count, **SEEDS)
    assert mask.tolist() == [row < 18 for row in range(count or 18)]
    assert_array_equal(y[mask], expected)
    assert not y[~mask].any()


def test_choice_among_nothing(backend):
    assert ops.RandomChoiceWithMask([[False]]).y.shape == (0, 2)
    assert ops.RandomChoiceWithMask([[False]], count=1).mask.tolist() == [False]


def test_choice_favours_no_pair():
    choose = gelite.primitive("RandomChoiceWithMask", count=2, **SEEDS)
    x = np.array([True, False, True, True])
    tally = Counter(tuple(choose(x).y.flat) for _ in range(1200))
    assert len(tally) == 6
    assert all(150 < times < 250 for times in tally.values())


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("TruncatedNormal", ([2, -1],), {}, "shape must have no negative entry"),
        ("TruncatedNormal", (3,), {}, "shape must have rank 1"),
        ("TruncatedNormal", ([2**40, 2**40],), {}, "too large to allocate"),
        ("TruncatedNormal", ([2],), {"dtype": "int32"}, "dtype must be"),
        ("RandomUniform", ([2],), {}, "dtype"),
        ("RandomUniformInt", ([2], 3, 2), {}, "min must be below max, got 3 and 2"),
        ("RandomUniformInt", ([2], [0], 2), {}, "min must have rank 0"),
        ("StatelessRandomUniformV2", ([2], [1], [0], 1), {}, "counter must have two"),
        ("StatelessRandomNormalV2", ([2], [1], [0, 0], 2), {}, "alg must be 1"),
        ("RandomPoisson", ([10**6], NAN), {}, "rate must be a number .* got nan"),
        ("RandomPoisson", ([99], 1e10), {"dtype": "int32"}, "fit in int32, got 10000000000"),
        ("Multinomial", (np.ones((2, 0)), 1), {}, "logits must have a class"),
        ("Multinomial", ([1.0], 1), {}, "logits must have rank 2"),
        ("Multinomial", ([[1.0]], -1), {}, "num_samples must be at least 0"),
        ("RandomChoiceWithMask", (True,), {}, "x must have rank"),
        ("RandomChoiceWithMask", ([True],), {"count": -1}, "count must be at least 0"),
        ("RandomChoiceWithMask", ([True],), {"count": 2**60}, "too large to allocate"),
        ("RandomGammaGrad", ([1.0, 2], [1.0, 2, 3]), {}, "must broadcast"),
        ("ParameterizedTruncatedNormal", ([], 0.0, 1, -1, 1), {}, "shape must have an entry"),
        ("ParameterizedTruncatedNormal", ([3], [0.0, 1], 1, -1, 1), {}, "means must have 1 el"),
        ("ParameterizedTruncatedNormal", ([3], 0.0, 0, -1, 1), {}, "stdevs must be above 0"),
        ("ParameterizedTruncatedNormal", ([3], 0.0, 1, 1, 1), {}, "min must be below max"),
        ("ParameterizedTruncatedNormal", ([3], 0.0, 1, -INF, INF), {}, "one of them finite"),
        ("ParameterizedTruncatedNormal", ([3], NAN, 1, -1, 1), {}, "1000 candidates .* means nan"),
    ],
)
def test_refusals(backend, name, inputs, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*inputs, **attrs)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("batches", [1023, 1500])
def test_many_batches_choose_their_samplers_like_a_few(batches, dtype):
    name, rng = "ParameterizedTruncatedNormal", np.random.default_rng(0)
    low = rng.uniform(-4, 4, batches)
    high = low + rng.uniform(0.1, 3, batches)
    low[::9], high[1::9] = -INF, INF
    parameters = {"means": rng.uniform(-1, 1, batches), "stdevs": 1.5, "min": low, "max": high}
    arguments = {key: np.array(value, dtype) for key, value in parameters.items()}
    arguments |= {"shape": [batches, 2], **SEEDS}
    assert_matches_reference(name, arguments, run_sample(name, arguments, "cpu"))
    arguments["max"][-1] = -9
    with pytest.raises(gelite.Error, match=r"min must be below max.* and -9"):
        run_sample(name, arguments, "cpu")
