"""RandomPoisson."""

import math
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels import kernel
from gelite.backends.cpu.planning import computes
from gelite.backends.cpu.random.parameters import TILE, TILE_SCRATCH, stage
from gelite.backends.cpu.random.philox import Start, blocks_at, start_of, uniform_pair
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    active,
    cast,
    exp,
    floor,
    inline,
    log,
    lowest_bit,
    mask_to_bits,
    offset_of,
    polynomial,
    select,
    spans,
    sqrt,
    zeros,
)
from gelite.core import memory
from gelite.core.dtypes import Array, DType
from gelite.ops.random.poisson import (
    MOST_ATTEMPTS,
    SMALLEST_REJECTION_RATE,
    hopeless_rate,
    infinite_count,
    largest_count,
)
from gelite.ops.random.stream import BLOCKS_PER_VALUE, Stream, reserved

# Stirling's series for log(gamma(z)), in 1 / z**2. From z = 9 on it is good to 3e-15.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_SHIFT = 8
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@inline
def _by_products(origin: Start, rate: Vector, going: Vector, offsets: Vector) -> Vector:
    least, product, count = exp(-rate), cast(1.0, rate), zeros(rate)
    while mask_to_bits(going):
        first, second = uniform_pair(blocks_at(origin, offsets))
        for u in (second, first):
            product *= u
            going &= product > least
            count = select(going, count + 1.0, count)
        offsets += 1
    return count


@inline
def _under_density(height: Vector, k: Vector, rate: Vector, log_rate: Vector) -> Vector:
    """Whether `height` is at most the probability of the count `k`."""
    small, skipped = k < _SHIFT, k + 1.0
    z = select(small, skipped + _SHIFT, skipped)
    for step in range(2, _SHIFT + 1):
        skipped *= k + step
    inverse = 1.0 / z
    rest = inverse * polynomial(inverse * inverse, _STIRLING) + _LOG_ROOT_TWO_PI
    log_gamma = (z - 0.5) * log(z) - z + rest
    return log(height / select(small, skipped, 1.0)) <= -rate + k * log_rate - log_gamma


@inline
def _by_rejection(
    origin: Start, rate: Vector, pending: Vector, offsets: Vector, largest: float
) -> Any:
    """The counts, and the lanes that found none."""
    b = 0.931 + 2.53 * sqrt(rate)
    a = -0.059 + 0.02483 * b
    sure, hat, log_rate = 0.9277 - 3.6224 / (b - 2.0), 1.1239 + 1.1328 / (b - 3.4), log(rate)
    count, attempt = zeros(rate), 0
    while mask_to_bits(pending) and attempt < MOST_ATTEMPTS:
        v, u = uniform_pair(blocks_at(origin, offsets + attempt))
        u -= 0.5
        s = 0.5 - abs(u)
        k = floor((2.0 * a / s + b) * u + rate + 0.43)
        trying = pending & (k <= largest) & (k >= 0.0)
        accepted = (s >= 0.07) & (v <= sure)
        undecided = trying & ~accepted & ~((s < 0.013) & (v > s))
        if mask_to_bits(undecided):
            accepted |= undecided & _under_density(v * hat / (a / (s * s) + b), k, rate, log_rate)
        accepted &= trying
        count, pending, attempt = select(accepted, k, count), pending & ~accepted, attempt + 1
    return count, pending


@kernel
def _fill_poisson(
    start: int,
    stop: int,
    parameter: Pointer,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    size: int,
    samples: int,
    largest: float,
    infinite: float,
    hopeless: Pointer,
    rates: Pointer,
    first_blocks: Pointer,
) -> None:
    """On failure, `hopeless` gets the rate, which is never 0, and every thread gives up."""
    origin = start_of(key, counter)
    for tile in range(start, stop, TILE):
        if hopeless[0] != 0:
            return
        length = min(TILE, stop - tile)
        stage(tile, length, parameter, size, samples, rates, first_blocks)
        for at in spans(length):
            rate, count = rates[at], cast(infinite, rates)
            small = active(at) & (rate < SMALLEST_REJECTION_RATE)
            large = active(at) & ~small & (rate != math.inf)
            if mask_to_bits(small):
                count = select(small, _by_products(origin, rate, small, first_blocks[at]), count)
            if mask_to_bits(large):
                found, failed = _by_rejection(origin, rate, large, first_blocks[at], largest)
                if mask_to_bits(failed):
                    hopeless[0] = rates[offset_of(at) + lowest_bit(mask_to_bits(failed))]
                    return
                count = select(large, found, count)
            y[at + tile] = count


@computes("RandomPoisson")  # it can fail half-way, so it must not write into the caller's array
def _poisson(shape: Array, rate: Array, *, dtype: DType, state: Stream, **_: int) -> Array:
    y, hopeless = memory.empty((*shape.tolist(), *rate.shape), dtype), np.zeros(1)
    layout, limits = (rate.size, y.size // rate.size), (largest_count(dtype), infinite_count(dtype))
    with reserved(state, BLOCKS_PER_VALUE * y.size) as origin:
        _fill_poisson.over(y.size, cost=16, multiple=LANES)(
            rate, y, *origin.as_arrays(), *layout, *limits, hopeless, *TILE_SCRATCH
        ).run()
        if hopeless[0] != 0:
            raise hopeless_rate(hopeless[0], dtype)
    return y
