"""ParameterizedTruncatedNormal.

Where a batch starts in the stream depends on all before it. So the threads fill a window of the
stream with uniform and normal values, and one thread then picks from it, a vector at a time.
"""

from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.random.bounded_samplers import choose_samplers
from gelite.backends.cpu.kernels.random.plain import fill_floats
from gelite.backends.cpu.runtime.launch import kernel
from gelite.backends.cpu.runtime.planning import computes
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    as_stored,
    bits_to_mask,
    cast,
    count_lanes,
    deinterleave,
    deinterleave_blocks,
    exp,
    highest_bit,
    inline,
    is_double,
    log,
    lowest_bit,
    mask_to_bits,
    select,
    span,
    store_packed,
)
from gelite.core.data import memory
from gelite.core.dtypes import Array, int64
from gelite.core.rules import round_up
from gelite.ops.random.bounded_normal import (
    EXPONENTIAL,
    MOST_REJECTIONS,
    NORMAL,
    UNIFORM,
    Batches,
    Samplers,
    hopeless_batch,
)
from gelite.ops.random.philox import values_per_block
from gelite.ops.random.plain import element_total
from gelite.ops.random.stream import Stream, reserved

_WINDOW = 1 << 17  # values

# What one window leaves for the next: outputs made, rejections in a row, and values consumed.
_MADE, _REJECTIONS, _CONSUMED = range(3)


@inline
def _uniform_candidates(values: Pointer, a: Vector, b: Vector) -> Any:
    r, u = deinterleave_blocks(values[span(0)], values[span(LANES)])
    z = as_stored(as_stored(r * as_stored(b - a, values), values) + a, values)
    peak = select(a < 0.0, 0.0, as_stored(a * a, values))
    exponent = as_stored(as_stored(peak - as_stored(z * z, values), values) * 0.5, values)
    return z, u <= as_stored(exp(exponent), values)


@inline
def _exponential_candidates(values: Pointer, a: Vector, b: Vector, rate: Vector) -> Any:
    r, u = deinterleave(values[span(0)], values[span(LANES)])
    z = as_stored(as_stored(-as_stored(log(r), values) / rate, values) + a, values)
    x = as_stored(select(a < rate, rate - z, a - rate), values)
    exponent = as_stored(as_stored(-x * x, values) * 0.5, values)
    return z, (u <= as_stored(exp(exponent), values)) & (z < b)


@inline
def _completing_lane(bits: int, wanted: int) -> int:
    """The lane at which `wanted` of the `bits` have been met, by bisection without branches."""
    lane, step = 0, LANES // 2
    while step:
        lane += step * (count_lanes(bits_to_mask(bits & (1 << lane + step) - 1)) < wanted)
        step //= 2
    return lane


@inline
def _values_read(method: int, lane: int, width: int) -> int:
    """How many values the candidates up to `lane` take, in whole blocks of `width`."""
    if method == EXPONENTIAL:
        return (2 * lane | width - 1) + 1
    return ((lane | width - 1) + 1) * (2 if method == UNIFORM else 1)


@kernel
def _pick(
    start: int,
    stop: int,
    y: Pointer,
    total: int,
    length: int,
    uniforms: Pointer,
    normals: Pointer,
    window: int,
    progress: Pointer,
    stride: int,
    samplers: Samplers,
) -> None:
    """Use up a window; after too many rejections, nothing counts as consumed. `y` has a vector
    to spare."""
    made, rejections, cursor = progress[_MADE], progress[_REJECTIONS], 0
    batch, last = made // length, window - 2 * LANES
    while made < total and cursor <= last:
        i, end = batch * stride, min((batch + 1) * length, total)
        method, a, b = samplers.method[i], cast(samplers.a[i], y), cast(samplers.b[i], y)
        mean, scale, rate = samplers.mean[i], samplers.scale[i], cast(samplers.rate[i], y)
        while made < end and cursor <= last:
            if method == NORMAL:
                z = normals[span(cursor)]
                accepted = (a <= z) & (z <= b)
            elif method == UNIFORM:
                z, accepted = _uniform_candidates(uniforms + cursor, a, b)
            else:
                z, accepted = _exponential_candidates(uniforms + cursor, a, b, rate)
            bits, found = mask_to_bits(accepted), count_lanes(accepted)
            rejections += lowest_bit(bits | 1 << LANES)
            if rejections >= MOST_REJECTIONS + (method == NORMAL):
                progress[_MADE], progress[_CONSUMED] = made, 0
                return
            store_packed(y + made, as_stored(z * scale, y) + mean, accepted)
            if made + found < end:
                made, cursor = made + found, cursor + (LANES if method == NORMAL else 2 * LANES)
                rejections = LANES - 1 - highest_bit(bits) if found else rejections
            else:
                lane = _completing_lane(bits, end - made)
                cursor += _values_read(method, lane, 2 if is_double(y) else 4)
                made, rejections = end, 0
        batch += 1
    progress[_MADE], progress[_REJECTIONS], progress[_CONSUMED] = made, rejections, cursor


@computes("ParameterizedTruncatedNormal")
def _bounded_normal(shape: Array, *parameters: Array, state: Stream, **_: int) -> Array:
    batches, samplers = Batches.of(shape, *parameters), choose_samplers(*parameters)
    y = memory.empty((element_total(shape) + LANES,), parameters[0].dtype)[:-LANES]
    window = min(_WINDOW, round_up(4 * y.size, 4 * LANES))
    uniforms, normals = (memory.empty((window,), y.dtype) for _ in range(2))
    key, counter, progress = np.empty(1, np.uint64), np.empty(2, np.uint64), np.zeros(3, int64)
    launches = []
    if (samplers.method != NORMAL).any():
        launches.append(fill_floats(uniforms, key, counter, normal=False))
    if (samplers.method == NORMAL).any():
        launches.append(fill_floats(normals, key, counter, normal=True))
    stride = int(len(samplers.method) > 1)
    launches.append(
        _pick.over(1)(
            y, y.size, batches.length, uniforms, normals, window, progress, stride, samplers
        )
    )
    jobs = [launch.bind({}) for launch in launches]
    with reserved(state, batches.reservation) as origin:
        while progress[_MADE] < y.size:
            key[:], counter[:] = origin.as_arrays()
            for job in jobs:
                job.run(())
            if not progress[_CONSUMED]:
                raise hopeless_batch(progress[_MADE] // batches.length, *parameters)
            origin = origin.advanced(int(progress[_CONSUMED]) // values_per_block(y.dtype))
    return y.reshape(shape.tolist())
