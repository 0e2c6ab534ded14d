"""RandomPoisson. A tile's outputs are listed by method, and each list is worked off by vectors."""

import math
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.random.parameters import (
    COLUMN,
    LIST,
    PLACE,
    TILE,
    Layout,
    Outputs,
    list_tile,
    relist,
    uniforms_of,
)
from gelite.backends.cpu.kernels.random.philox import Start, start_of
from gelite.backends.cpu.runtime.launch import Scratch, kernel
from gelite.backends.cpu.runtime.planning import computes
from gelite.backends.cpu.simd import (
    Pointer,
    Span,
    Vector,
    active,
    cast,
    count_lanes,
    exp,
    floor,
    inline,
    length_of,
    log,
    mask_to_bits,
    offset_of,
    polynomial,
    select,
    span,
    spans,
    sqrt,
    within,
    zeros,
)
from gelite.core.data import memory
from gelite.core.dtypes import Array, DType, float64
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


class Limits(NamedTuple):
    """The output's largest count, and what it holds for an infinite rate."""

    largest: float
    infinite: float


@inline
def _record(outputs: Outputs, at: Span, found: Vector, counts: Pointer) -> None:
    """Store a vector of counts in their places, by way of the spare lanes after the tile."""
    counts[span(TILE)] = found
    for lane in range(length_of(at)):
        counts[outputs.words[PLACE + offset_of(at) + lane]] = counts[TILE + lane]


@inline
def _by_products(origin: Start, outputs: Outputs, length: int, counts: Pointer) -> None:
    for at in spans(length):
        least = exp(-outputs.parameters[at])
        product, count, read = within(at, cast(1.0, least)), zeros(least), 0
        while read == 0 or mask_to_bits(product > least):
            first, second = uniforms_of(origin, outputs, at, read)
            halfway = product * second
            product = halfway * first
            count += select(halfway > least, cast(1.0, least), 0.0)
            count += select(product > least, cast(1.0, least), 0.0)
            read += 1
        _record(outputs, at, count, counts)


@inline
def _under_density(height: Vector, k: Vector, rate: Vector) -> Vector:
    """Whether `height` is at most the probability of the count `k`."""
    z = k + 1.0
    if mask_to_bits(k < _SHIFT):
        skipped = z
        for step in range(2, _SHIFT + 1):
            skipped *= k + step
        z, height = select(k < _SHIFT, z + _SHIFT, z), select(k < _SHIFT, height / skipped, height)
    inverse = 1.0 / z
    rest = inverse * polynomial(inverse * inverse, _STIRLING) + _LOG_ROOT_TWO_PI
    return log(height) <= -rate + k * log(rate) - ((z - 0.5) * log(z) - z + rest)


@inline
def _attempt(
    origin: Start, outputs: Outputs, length: int, attempt: int, largest: float, counts: Pointer
) -> int:
    """One attempt for every output. Returns how many are left, at the front of the list."""
    left = 0
    for at in spans(length):
        v, u = uniforms_of(origin, outputs, at, attempt)
        rate, u = outputs.parameters[at], u - 0.5
        b = 0.931 + 2.53 * sqrt(rate)
        a, s = -0.059 + 0.02483 * b, 0.5 - abs(u)
        k = floor((2.0 * a / s + b) * u + rate + 0.43)
        _record(outputs, at, k, counts)
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (s * s) + b)
        under = _under_density(height, k, rate) & (k >= 0.0) & ~((s < 0.013) & (v > s))
        accepted = (under | (s >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2.0))) & (k <= largest)
        left = relist(outputs, at, active(at) & ~accepted, outputs, left)
    return left


@inline
def _split(outputs: Outputs, length: int, large: Outputs) -> tuple[int, int]:
    """Keep the small rates in `outputs`, move the others but inf to `large`, and count both."""
    smalls = larges = 0
    for at in spans(length):
        rate = outputs.parameters[at]
        small = active(at) & (rate < SMALLEST_REJECTION_RATE)
        larges = relist(outputs, at, active(at) & ~small & (rate != math.inf), large, larges)
        in_place = smalls == offset_of(at) and count_lanes(small) == length_of(at)
        smalls = smalls + length_of(at) if in_place else relist(outputs, at, small, outputs, smalls)
    return smalls, larges


@kernel
def _fill_poisson(
    start: int,
    stop: int,
    rate: Pointer,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    layout: Layout,
    limits: Limits,
    hopeless: Pointer,
    counts: Pointer,
    outputs: Outputs,
    large: Outputs,
) -> None:
    """On failure, `hopeless` gets the rate, which is never 0, and every thread gives up."""
    origin, (largest, infinite) = start_of(key, counter), limits
    for tile in range(start, stop, TILE):
        length, attempt = min(TILE, stop - tile), 0
        list_tile(tile, length, rate, layout, outputs)
        for at in spans(length):
            counts[at] = infinite
        smalls, larges = _split(outputs, length, large)
        _by_products(origin, outputs, smalls, counts)
        while larges and attempt < MOST_ATTEMPTS:
            larges, attempt = _attempt(origin, large, larges, attempt, largest, counts), attempt + 1
        if larges:
            hopeless[0] = large.parameters[0]
        if hopeless[0] != 0:
            return
        for at in spans(length):
            y[at + tile] = counts[at]


@computes("RandomPoisson")  # it can fail half-way, so it must not write into the caller's array
def _poisson(shape: Array, rate: Array, *, dtype: DType, state: Stream, **_: int) -> Array:
    y, hopeless = memory.empty((*shape.tolist(), *rate.shape), dtype), np.zeros(1)
    layout = Layout(rate.size, y.size // rate.size)
    limits, counts = Limits(largest_count(dtype), infinite_count(dtype)), Scratch(float64, COLUMN)
    with reserved(state, BLOCKS_PER_VALUE * y.size) as origin:
        _fill_poisson.over(y.size, cost=16, multiple=TILE)(
            rate, y, *origin.as_arrays(), layout, limits, hopeless, counts, LIST, LIST
        ).run()
        if hopeless[0] != 0:
            raise hopeless_rate(hopeless[0], dtype)
    return y
