"""Poisson counts: Knuth's products for small rates, and Hörmann's rejection for the others."""

import math
from functools import partial

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.domains import NOT_NEGATIVE, output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import INDICES, Array, DType, float16, float32, float64, int64, is_float
from gelite.core.errors import ArgumentError
from gelite.ops.operands import index_input
from gelite.ops.random.parameters import Buffer, Readers, sample_each, samples_spec
from gelite.ops.random.philox import uniforms
from gelite.ops.random.stream import BLOCKS_PER_VALUE, SEEDS, Stream

SMALLEST_REJECTION_RATE = 10.0
MOST_ATTEMPTS = BLOCKS_PER_VALUE  # one more would read the next output's blocks

_DTYPES = (float32, float16, float64, *INDICES)


def largest_count(dtype: DType) -> float:
    """The largest float64 that `dtype` holds."""
    if dtype == int64:
        return math.nextafter(2.0**63, 0)
    return float(np.finfo(dtype).max if is_float(dtype) else np.iinfo(dtype).max)


def infinite_count(dtype: DType) -> float:
    """What an infinite rate gives."""
    return math.inf if is_float(dtype) else 0.0


def hopeless_rate(rate: float, dtype: DType) -> ArgumentError:
    return ArgumentError(f"rate must be a number whose samples fit in {dtype.name}, got {rate}")


def _by_products(rate: Array, outputs: Array, uniform: Buffer, y: Array) -> None:
    product, floor = np.ones(len(outputs)), np.exp(-rate[outputs])
    count = 0
    while outputs.size:
        y[outputs] = count
        product *= uniform.take(outputs)
        going = product > floor
        outputs, product, floor, count = outputs[going], product[going], floor[going], count + 1


def _attempt(rate: Array, u: Array, v: Array, largest: float) -> tuple[Array, Array]:
    """Candidates, and which of them are accepted."""
    b = 0.931 + 2.53 * np.sqrt(rate)
    a = -0.059 + 0.02483 * b
    s = 0.5 - np.abs(u)
    k = np.floor((2 * a / s + b) * u + rate + 0.43)
    accepted = (s >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    undecided = ~accepted & (k >= 0) & (k <= largest) & ~((s < 0.013) & (v > s))
    log_factorial = np.zeros_like(k)
    log_factorial[undecided] = [_log_gamma(each + 1) for each in k[undecided].tolist()]
    height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (s * s) + b)
    accepted |= undecided & (np.log(height) <= -rate + k * np.log(rate) - log_factorial)
    return k, accepted & (k <= largest)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except OverflowError:
        return math.inf


def _counts(rate: Array, readers: Readers, dtype: DType) -> Array:
    if np.isnan(rate).any():
        raise hopeless_rate(math.nan, dtype)
    uniform = Buffer(readers, uniforms)
    y = np.full_like(rate, infinite_count(dtype))
    _by_products(rate, np.flatnonzero(rate < SMALLEST_REJECTION_RATE), uniform, y)
    pending = np.flatnonzero((rate >= SMALLEST_REJECTION_RATE) & (rate < np.inf))
    for _ in range(MOST_ATTEMPTS):
        u, v = uniform.take(pending) - 0.5, uniform.take(pending)
        y[pending], accepted = _attempt(rate[pending], u, v, largest_count(dtype))
        if not (pending := pending[~accepted]).size:
            return y
    raise hopeless_rate(rate[pending[0]], dtype)


@operator(
    "RandomPoisson",
    inputs=[
        index_input("shape", domain=output_dims("rate")),
        Input("rate", _DTYPES, domain=NOT_NEGATIVE),
    ],
    outputs=[Output("y", _DTYPES)],
    attrs=[Attr("dtype", Kind.TYPE, int64, one_of(*_DTYPES)), *SEEDS],
    infer=lambda shape, rate, *, dtype, **seeds: samples_spec(shape, rate, dtype),
    widen=False,
    new_state=Stream,
    choices=[
        "A NaN rate is an error, and so is a rate of which 256 attempts give no count that fits "
        "in `dtype`. TensorFlow loops for ever on these."
    ],
    grade=Grade.PEER,
)
def random_poisson(
    shape: Array, rate: Array, *, dtype: DType, state: Stream, **seeds: int
) -> Array:
    """TensorFlow's Poisson counts, with the shape `shape + rate.shape`.

    A rate of 0 or less gives 0. An infinite one gives inf, or 0 in an integer `dtype`.

    The rejection test subtracts terms as large as `rate * log(rate)`, so their last bits can make
    it differ between backends: for about one value in `10^15 / rate`.

    >>> ops.RandomPoisson([3], [3, 50], dtype="int32", seed=1, seed2=2)
    array([[ 2, 45],
           [ 2, 44],
           [ 5, 52]], dtype=int32)
    """
    return sample_each(partial(_counts, dtype=dtype), shape, rate, state)
