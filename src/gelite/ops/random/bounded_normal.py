"""Normal values between given bounds, by Robert's three rejection samplers.

Batches read one after another from one place in the stream, so each starts where the one before
it happened to end. Every operation rounds to the parameters' dtype, as in TensorFlow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gelite.core.declaration.domains import ANY, POSITIVE, Bounds, beyond, output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, DType, float16, float32, float64, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import ceil_div, dims_agree, require_rank, shape_from_value
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.operands import index_input
from gelite.ops.random.philox import Origin, blocks, normals, rounded, uniforms, values_per_block
from gelite.ops.random.plain import element_total
from gelite.ops.random.stream import SEEDS, Stream, reserved

NORMAL, UNIFORM, EXPONENTIAL = range(3)
MOST_REJECTIONS = 1000  # in a row; the normal sampler allows one more
WIDE_BOUND = 1.3  # standard deviations beyond which plain normal values are accepted often enough

_NAMES = ("means", "stdevs", "min", "max")
_REGROUPED_LENGTH = 100
_WINDOW_BLOCKS = 4096


class Batches(NamedTuple):
    """How the flat output is cut. The last batch may be short."""

    number: int
    length: int

    @staticmethod
    def of(shape: Array, mean: Array, stdev: Array, low: Array, high: Array) -> "Batches":
        if mean.size == stdev.size == 1 and low.ndim == high.ndim == 0:
            return Batches(ceil_div(element_total(shape), _REGROUPED_LENGTH), _REGROUPED_LENGTH)
        return Batches(int(shape[0]), element_total(shape[1:]))

    @property
    def reservation(self) -> int:
        return MOST_REJECTIONS // 2 * self.number * (self.length + 3)


class Samplers(NamedTuple):
    """Vectors with an entry for each batch, or one for all. An accepted `z` in [a, b] gives
    `z * scale + mean`; `rate` is that of the exponential proposal."""

    method: Array
    mean: Array
    scale: Array
    a: Array
    b: Array
    rate: Array

    @staticmethod
    def of(*parameters: Array) -> "Samplers":
        mean, stdev, low, high = np.broadcast_arrays(*(each.ravel() for each in parameters))
        _require_intervals(stdev, low, high)
        mirrored = (low == -np.inf) | (high < mean)
        scale = np.where(mirrored, -stdev, stdev)
        a = (np.where(mirrored, high, low) - mean) / scale
        b = (np.where(mirrored, low, high) - mean) / scale
        root = np.sqrt(a * a + 4)
        cutoff = 2 * rounded(np.exp, 0.5 + a * (a - root) / 4) / (a + root)
        wide = (a < -WIDE_BOUND) & (b >= 0) | (b > WIDE_BOUND) & (a <= 0)
        method = np.where(wide, NORMAL, np.where(b - a < cutoff, UNIFORM, EXPONENTIAL))
        return Samplers(method.astype(int32), mean.copy(), scale, a, b, (a + root) / 2)


def _require_intervals(stdev: Array, low: Array, high: Array) -> None:
    if not (valid := stdev > 0).all():
        raise ArgumentError(f"stdevs must be above 0, got {stdev[~valid][0]}")
    if not (valid := (low < high) & (np.isfinite(low) | np.isfinite(high))).all():
        raise ArgumentError(
            "min must be below max, and one of them finite, "
            f"got {low[~valid][0]} and {high[~valid][0]}"
        )


def hopeless_batch(batch: int, *parameters: Array) -> ArgumentError:
    got = ", ".join(
        f"{name} {each.flat[batch % each.size]}"
        for name, each in zip(_NAMES, parameters, strict=True)
    )
    return ArgumentError(
        f"the parameters must let one of {MOST_REJECTIONS} candidates be accepted, got {got}"
    )


class _BlockReader:
    """The values of consecutive blocks, computed a window at a time."""

    def __init__(self, read: Callable[[Array, DType], Array], origin: Origin, dtype: DType) -> None:
        self._read, self._origin, self._dtype = read, origin, dtype
        self._first, self._window = 0, np.empty((0, 0), dtype)

    def rows(self, first: int, count: int) -> Array:
        if first + count > self._first + len(self._window):
            words = blocks(self._origin, first + np.arange(max(count, _WINDOW_BLOCKS)))
            self._first, self._window = first, self._read(words, self._dtype).astype(self._dtype)
        return self._window[first - self._first :][:count]


def _candidates(sampler: Samplers, rows: Array) -> tuple[Array, Array]:
    """Candidates, and which of them are accepted. A row of them takes one block, but two for the
    uniform sampler."""
    a, b, rate = sampler.a, sampler.b, sampler.rate
    if sampler.method == NORMAL:
        return rows, (a <= rows) & (rows <= b)
    if sampler.method == UNIFORM:
        z = rows[::2] * (b - a) + a
        return z, rows[1::2] <= rounded(np.exp, ((0 if a < 0 else a * a) - z * z) / 2)
    z = -rounded(np.log, rows[:, ::2]) / rate + a
    x = rate - z if a < rate else a - rate
    return z, (rows[:, 1::2] <= rounded(np.exp, -x * x / 2)) & (z < b)


def _fill_batch(y: Array, sampler: Samplers, reader: _BlockReader, cursor: int) -> int | None:
    """Returns the next unread block, or None after too many rejections."""
    blocks_per_row = 2 if sampler.method == UNIFORM else 1
    limit = MOST_REJECTIONS + (sampler.method == NORMAL)
    rejections = 0
    while y.size:
        count = 2 * (min(y.size, _WINDOW_BLOCKS) // values_per_block(y.dtype) + 8)
        z, accepted = _candidates(sampler, reader.rows(cursor, count))
        places = np.flatnonzero(accepted)[: y.size]
        full = len(places) == y.size
        ends = np.concatenate([[-1 - rejections], places, places[-1:] + 1 if full else [z.size]])
        gaps = np.diff(ends) - 1
        if gaps.max() >= limit:
            return None
        y[: len(places)] = z.ravel()[places] * sampler.scale + sampler.mean
        y, rejections = y[len(places) :], gaps[-1]
        cursor += int(places[-1] // z.shape[1] + 1) * blocks_per_row if full else count
    return cursor


def _infer(shape: TensorSpec, *parameters: TensorSpec, **seeds: int) -> TensorSpec:
    dims = shape_from_value("shape", shape)
    if not dims:
        raise ArgumentError("shape must have an entry, got none")
    for name, spec in zip(_NAMES, parameters, strict=True):
        require_rank(name, spec, 0, 1)
        if spec.size != 1 and not dims_agree(spec.size, dims[0]):
            raise ArgumentError(
                f"{name} must have 1 element or shape[0] = {dims[0]}, got {spec.size}"
            )
    return parameters[0].with_shape(dims)


@operator(
    "ParameterizedTruncatedNormal",
    inputs=[
        index_input("shape", domain=output_dims()),
        Input("means", (float32, float16, float64)),
        Input("stdevs", like="means", domain=POSITIVE),
        Input("min", like="means", domain=Bounds(ANY, (-2, -1))),
        Input("max", like="means", domain=beyond("min", 1, 4)),
    ],
    outputs=[Output("y", like="means")],
    attrs=SEEDS,
    infer=_infer,
    widen=False,
    new_state=Stream,
    choices=["The result is TensorFlow's on one thread, whatever the number of threads."],
    grade=Grade.PEER,
)
def parameterized_truncated_normal(
    shape: Array, *parameters: Array, state: Stream, **seeds: int
) -> Array:
    """Normal values of the given `means` and `stdevs`, limited to [`min`, `max`].

    Each parameter has one element, or one for each index of the first axis. `stdevs` must be above
    0, `min` below `max`, and one of the two finite. 1000 rejections in a row, as a NaN mean causes,
    are an error.

    Below float64, about one candidate in 10^7 is so near its acceptance threshold that backends
    may disagree on it. The values after it can then differ too, with the same distribution.

    >>> ops.ParameterizedTruncatedNormal([2], 0.0, 1.0, [0, 3], [1, 9], seed=1, seed2=2).round(3)
    array([0.406, 3.042], dtype=float32)
    """
    batches, dtype = Batches.of(shape, *parameters), parameters[0].dtype
    y = np.empty(element_total(shape), dtype)
    samplers = Samplers.of(*parameters)
    with reserved(state, batches.reservation) as origin:
        normal, uniform = (
            _BlockReader(normals, origin, dtype),
            _BlockReader(uniforms, origin, dtype),
        )
        cursor = 0
        for batch in range(batches.number if y.size else 0):
            sampler = Samplers(*(each[batch % len(each)] for each in samplers))
            part = y[batch * batches.length :][: batches.length]
            end = _fill_batch(
                part, sampler, normal if sampler.method == NORMAL else uniform, cursor
            )
            if end is None:
                raise hopeless_batch(batch, *parameters)
            cursor = end
    return y.reshape(shape.tolist())
