"""Each batch's sampler for ParameterizedTruncatedNormal. With short batches this is much of the
work, above all in float16, which NumPy computes one value at a time."""

import math

import numpy as np

from gelite.backends.cpu.runtime.launch import kernel
from gelite.backends.cpu.simd import (
    Pointer,
    Vector,
    as_stored,
    cast,
    exp,
    inline,
    select,
    spans,
    sqrt,
)
from gelite.core.data import memory
from gelite.core.dtypes import Array, int32
from gelite.ops.random.bounded_normal import EXPONENTIAL, NORMAL, UNIFORM, WIDE_BOUND, Samplers

_INVALID = -1
_MANY_BATCHES = 1024


@inline
def _method(a: Vector, b: Vector, root: Vector, like: Pointer) -> Vector:
    exponent = as_stored(as_stored(a * as_stored(a - root, like), like) * 0.25, like) + 0.5
    height = as_stored(exp(cast(as_stored(exponent, like), np.float64)), like) * 2.0
    cutoff = as_stored(height / as_stored(a + root, like), like)
    bound = as_stored(cast(WIDE_BOUND, np.float64), like)
    wide = (a < -bound) & (b >= 0.0) | (b > bound) & (a <= 0.0)
    narrow = as_stored(b - a, like) < cutoff
    return select(wide, NORMAL, select(narrow, cast(UNIFORM, np.int32), EXPONENTIAL))


@kernel
def _standardise(
    start: int,
    stop: int,
    methods: Pointer,
    means: Pointer,
    scales: Pointer,
    lows: Pointer,
    highs: Pointer,
    rates: Pointer,
) -> None:
    """Turn the parameters into the fields of `Samplers`, in place."""
    for at in spans(start, stop):
        mean, stdev, low, high = means[at], scales[at], lows[at], highs[at]
        valid = (stdev > 0.0) & (low < high) & ((low > -math.inf) | (high < math.inf))
        mirrored = (low == -math.inf) | (high < mean)
        scale = select(mirrored, -stdev, stdev)
        a = as_stored(as_stored(select(mirrored, high, low) - mean, means) / scale, means)
        b = as_stored(as_stored(select(mirrored, low, high) - mean, means) / scale, means)
        root = as_stored(sqrt(as_stored(as_stored(a * a, means) + 4.0, means)), means)
        methods[at] = select(valid, _method(a, b, root, means), _INVALID)
        scales[at], lows[at], highs[at] = scale, a, b
        rates[at] = as_stored(a + root, means) * 0.5


def choose_samplers(*parameters: Array) -> Samplers:
    count = max(each.size for each in parameters)
    if count < _MANY_BATCHES:
        return Samplers.of(*parameters)
    fields = memory.empty((5, count), parameters[0].dtype)
    for field, parameter in zip(fields, parameters, strict=False):
        field[:] = parameter
    samplers = Samplers(memory.empty((count,), int32), *fields)
    _standardise.over(count, cost=8)(*samplers).run()
    valid = samplers.method.min() != _INVALID
    return samplers if valid else Samplers.of(*parameters)  # which says what is wrong
