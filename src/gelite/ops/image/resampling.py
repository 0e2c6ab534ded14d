"""Separable filters, of which resizing, several poolings and their gradients are made."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, Array, float64, int32, is_integer
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, distinct_axes, require_rank, require_shape
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.ops.operands import with_dim

SKIPPED = -1


class InterpolationMatrix(NamedTuple):
    """A sparse map from `old` cells to `new` ones: `y[targets[i]] += weights[i] * x[sources[i]]`.

    Without `weights`, each new cell is the largest of its sources.
    """

    old: int
    new: int
    targets: Array
    sources: Array
    weights: Array | None

    @staticmethod
    def copying(old: int, sources: Array) -> "InterpolationMatrix":
        """New cell `i` is the old `sources[i]`, or 0 if that is -1."""
        targets = np.flatnonzero(sources >= 0)
        return InterpolationMatrix(
            old, len(sources), targets, sources[targets], np.ones(len(targets))
        )

    @staticmethod
    def of_windows(old: int, starts: Array, ends: Array, scales: Array) -> "InterpolationMatrix":
        """New cell `i` is `scales[i]` times the sum of the old ones in `[starts[i], ends[i])`."""
        targets = np.repeat(np.arange(len(starts)), np.maximum(ends - starts, 0))
        return InterpolationMatrix(
            old, len(starts), targets, starts[targets] + _ranks(targets), scales[targets]
        )

    def transposed(self) -> "InterpolationMatrix":
        """The map that takes a gradient back."""
        return InterpolationMatrix(self.new, self.old, self.sources, self.targets, self.weights)

    def by_tap(self) -> tuple[Array, Array]:
        """Sources and weights as [taps, new]. A cell with fewer terms ends in sources of -1."""
        order = self.targets.argsort(kind="stable")
        places = _ranks(self.targets[order]), self.targets[order]
        shape = (int(places[0].max(initial=0)) + 1, self.new)
        sources, weights = np.full(shape, -1), np.zeros(shape)
        sources[places] = self.sources[order]
        weights[places] = 1 if self.weights is None else self.weights[order]
        return sources, weights

    def applied(self, x: Array, axis: int) -> Array:
        """`x` mapped along `axis`. For integers, the weights must be whole."""
        lines = np.moveaxis(x, axis, -1)
        y = np.full((*lines.shape[:-1], self.new), -np.inf if self.weights is None else 0, x.dtype)
        for sources, weights in zip(*self.by_tap(), strict=True):
            used = np.flatnonzero(sources >= 0)
            factors = weights[used].astype(x.dtype) if is_integer(x.dtype) else weights[used]
            if self.weights is None:
                y[..., used] = np.maximum(y[..., used], lines[..., sources[used]])
            else:
                y[..., used] += lines[..., sources[used]] * factors
        return np.moveaxis(y, -1, axis)


def _ranks(ascending: Array) -> Array:
    """For each entry, how many equal ones come before it."""
    ranks: Array = np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
    return ranks


def resample_plane(x: Array, first_axis: int, matrices: list[InterpolationMatrix]) -> Array:
    """`matrices` applied along neighbouring axes."""
    for axis, matrix in enumerate(matrices, first_axis):
        x = matrix.applied(x, axis)
    return x


def _resample_infer(
    x: TensorSpec, indices: tuple[TensorSpec, ...], weights: tuple[TensorSpec, ...], *, axes: Ints
) -> TensorSpec:
    if len(indices) != len(axes) or len(weights) not in (0, len(axes)):
        raise ArgumentError(f"there must be a table for each of {len(axes)} axes")
    shape = x.shape
    for axis, table in zip(distinct_axes(axes, x.rank), indices, strict=True):
        require_rank("indices", table, 2)
        shape = with_dim(shape, axis, table.shape[0])
    for table, factors in zip(indices, weights, strict=False):
        require_shape("weights", factors, table.shape, to_match="indices")
    return x.with_shape(shape)


def matrices_of(
    shape: Shape, indices: Sequence[Array], weights: Sequence[Array], axes: Ints
) -> dict[int, InterpolationMatrix]:
    """The arguments of `resample` as a matrix for each axis."""
    matrices = {}
    for axis, table, factors in zip_longest(axes, indices, weights):
        targets, taps = np.nonzero((table >= 0) & (table < shape[axis]))
        chosen = None if factors is None else factors[targets, taps]
        matrix = InterpolationMatrix(shape[axis], len(table), targets, table[targets, taps], chosen)
        matrices[axis % len(shape)] = matrix
    return matrices


@operator(
    "Resample",
    inputs=[
        Input("x", FLOATS),
        Input("indices", (int32,), dynamic=True, by_value=True),
        Input("weights", (float64,), dynamic=True, by_value=True),
    ],
    outputs=[Output("y", like="x")],
    attrs=[Attr("axes", Kind.INTS)],
    infer=_resample_infer,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def resample(x: Array, indices: Any, weights: Any, *, axes: Ints) -> Array:
    """A separable filter. Along each axis, `y[i]` is the sum of `x[indices[i, t]] * weights[i, t]`,
    or without `weights` the largest such `x`. An index outside the axis is skipped."""
    for axis, matrix in matrices_of(x.shape, indices, weights, axes).items():
        x = matrix.applied(x, axis)
    return x


def resampled(x: Traced, taps: Mapping[int, tuple[Array, Array | None]]) -> Traced:
    """`x` through the indices and the weights that `taps` has for each axis."""
    indices = [constant(np.clip(table, SKIPPED, 2**31 - 1), int32) for table, _ in taps.values()]
    weights = [constant(factors, float64) for _, factors in taps.values() if factors is not None]
    return op("internal.Resample", x, indices, weights, axes=tuple(taps)) if taps else x


def through(
    x: Traced, matrices: Mapping[int, InterpolationMatrix], *, back: bool = False
) -> Traced:
    """`x` through a matrix for each axis, or with `back` a gradient through their transposes."""
    tables = {
        axis: (each.transposed() if back else each).by_tap() for axis, each in matrices.items()
    }
    return resampled(x, {axis: (cells.T, weights.T) for axis, (cells, weights) in tables.items()})


def cubic(distance: Array, slope: float) -> Array:
    """Keys's convolution kernel."""
    x = np.abs(distance)
    near, far = ((slope + 2) * x - (slope + 3)) * x**2 + 1, slope * (x - 1) * (x - 2) ** 2
    return np.asarray(np.select([x < 1, x < 2], [near, far]))
