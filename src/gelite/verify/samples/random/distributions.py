"""Cases of the random operators."""

import math

import numpy as np

from gelite.core.dtypes import (
    BASIC,
    FLOATS,
    INDICES,
    Array,
    bool_,
    float16,
    float32,
    float64,
    int32,
    is_float,
    uint64,
)
from gelite.core.tensor_spec import Shape
from gelite.ops.random.gamma_grad import LARGE_ALPHA
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler

_WIDTHS = (float32, float16, float64)


def seeds(draw: Draw) -> Arguments:
    """Never both 0, which would ask for entropy."""
    return {
        "seed": draw.choice(draw.integer(1, 99), -draw.integer(1, 99), draw.integer(2**32, 2**62)),
        "seed2": draw.choice(0, draw.integer(-(2**62), 2**62)),
    }


def shape_input(draw: Draw, shape: Shape) -> Array:
    return np.array(shape, draw.choice(*INDICES))


def _with_specials(draw: Draw, values: Array, *specials: float) -> Array:
    if draw.special and values.size and is_float(values.dtype):
        values.flat[draw.rng.integers(values.size, size=len(specials))] = specials
    return values


@sampler("RandomUniform", "RandomStandardNormal", "TruncatedNormal", dtypes=FLOATS)
def _plain(draw: Draw) -> Arguments:
    return {"shape": shape_input(draw, draw.shape()), "dtype": draw.dtype, **seeds(draw)}


@sampler("StatelessRandomUniformV2", "StatelessRandomNormalV2", dtypes=FLOATS)
def _stateless(draw: Draw) -> Arguments:
    key, low, high = draw.rng.integers(2**64, size=3, dtype=uint64).tolist()
    return {
        "shape": shape_input(draw, draw.shape()),
        "key": np.array([key], uint64),
        "counter": np.array([draw.choice(low, 2**32 - 3, 2**64 - 3), high], uint64),
        "alg": np.array(1, int32),
        "dtype": draw.dtype,
    }


@sampler("RandomUniformInt", dtypes=INDICES)
def _uniform_int(draw: Draw) -> Arguments:
    limits = np.iinfo(draw.dtype)
    low = draw.choice(0, draw.integer(-100, 100), limits.min)
    high = draw.choice(low + draw.size(), draw.integer(low + 1, limits.max))
    return {
        "shape": shape_input(draw, draw.shape()),
        "min": np.array(low, draw.dtype),
        "max": np.array(high, draw.dtype),
        **seeds(draw),
    }


def _samples_and_parameters(draw: Draw) -> tuple[Array, Shape]:
    shape = draw.shape()
    cut = draw.integer(0, len(shape))
    return shape_input(draw, shape[:cut]), shape[cut:]


def _spread(draw: Draw, shape: Shape, low: float, high: float) -> Array:
    """Values whose logarithms are uniform."""
    return np.asarray(np.exp(draw.rng.uniform(math.log(low), math.log(high), shape)))


@sampler("RandomGamma", dtypes=_WIDTHS)
def _gamma(draw: Draw) -> Arguments:
    shape, each = _samples_and_parameters(draw)
    alpha = draw.array(np.where(draw.rng.random(each) < 0.1, 1, _spread(draw, each, 0.2, 30)))
    alpha = _with_specials(draw, alpha, 0, np.nan, np.inf, -1)
    return {"shape": shape, "alpha": alpha, **seeds(draw)}


@sampler("RandomPoisson", dtypes=(*_WIDTHS, *INDICES))
def _poisson(draw: Draw) -> Arguments:
    shape, each = _samples_and_parameters(draw)
    rate = _with_specials(draw, draw.array(_spread(draw, each, 0.2, 1000)), 0, np.inf, -1, 10)
    return {"shape": shape, "rate": rate, "dtype": draw.choice(*_WIDTHS, *INDICES), **seeds(draw)}


def _gamma_grad_terms(arguments: Arguments) -> float:
    """The series multiply `log(sample) - digamma(alpha)`, whose parts reach log(10) and cancel, by
    a sum of about this size. float32 is computed in float64, where that does not show."""
    alpha = arguments["alpha"][arguments["alpha"] > 0]
    size = largest(math.e / alpha + np.sqrt(2 * np.minimum(alpha, LARGE_ALPHA)))
    return math.log(10) * size if alpha.dtype == float64 else 0.0


@sampler("RandomGammaGrad", terms=_gamma_grad_terms)
def _gamma_grad(draw: Draw) -> Arguments:
    shape = draw.shape()
    alpha = _spread(draw, draw.choice(shape, draw.broadcastable(shape)), 0.1, 300)
    sample = draw.array(draw.rng.gamma(alpha, size=shape))
    return {
        "alpha": _with_specials(draw, draw.array(alpha), np.nan, np.inf, 0),
        "sample": _with_specials(draw, sample, np.nan, np.inf, 0, -1),
    }


@sampler("ParameterizedTruncatedNormal", dtypes=_WIDTHS)
def _bounded_normal(draw: Draw) -> Arguments:
    shape = draw.shape()
    if shape[0] > 2000:  # the reference takes batches one at a time
        shape = (200, math.prod(shape) // 200)
    each = draw.choice((), (1,), shape[:1], shape[:1])
    means, stdevs = draw.rng.uniform(-1, 1, each), draw.rng.uniform(0.5, 2, each)
    low = means + stdevs * draw.rng.uniform(-3, 2, each)
    high = low + stdevs * _spread(draw, each, 0.3, 6)
    bounds = [draw.array(low), draw.array(high)]
    side = draw.integer(0, 1)
    _with_specials(draw, bounds[side], np.inf if side else -np.inf)
    return {
        "shape": shape_input(draw, shape),
        "means": draw.array(means),
        "stdevs": draw.array(stdevs),
        "min": bounds[0],
        "max": bounds[1],
        **seeds(draw),
    }


@sampler("Multinomial")
def _multinomial(draw: Draw) -> Arguments:
    rows, samples = draw.shape(2)
    return {
        "logits": draw.tensor((rows, draw.size(at_most=10**6 // max(rows, 1))), scale=2),
        "num_samples": np.array(samples, int32),
        "dtype": draw.choice(*INDICES),
        **seeds(draw),
    }


@sampler("RandomShuffle", dtypes=BASIC)
def _shuffle(draw: Draw) -> Arguments:
    return {"x": draw.tensor(draw.shape()), **seeds(draw)}


@sampler("RandomChoiceWithMask")
def _choice(draw: Draw) -> Arguments:
    x = draw.rng.random(draw.shape(1, 2, 3, 4, 5)) < draw.choice(0.05, 0.5)
    return {"x": draw.array(x, bool_), "count": draw.choice(0, draw.size()), **seeds(draw)}
