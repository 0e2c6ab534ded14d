"""Sparse linear maps along one axis. Resizing and adaptive pooling are two each."""

from typing import NamedTuple

import numpy as np

from gelite.core.dtypes import Array, is_integer


class Mixing(NamedTuple):
    """From `old` cells to `new` ones: `y[targets[i]] += weights[i] * x[sources[i]]`."""

    old: int
    new: int
    targets: Array
    sources: Array
    weights: Array

    @staticmethod
    def copying(old: int, sources: Array) -> "Mixing":
        """New cell `i` is the old `sources[i]`, or 0 if that is -1."""
        targets = np.flatnonzero(sources >= 0)
        return Mixing(old, len(sources), targets, sources[targets], np.ones(len(targets)))

    @staticmethod
    def of_windows(old: int, starts: Array, ends: Array, scales: Array) -> "Mixing":
        """New cell `i` is `scales[i]` times the sum of the old ones in `[starts[i], ends[i])`."""
        targets = np.repeat(np.arange(len(starts)), np.maximum(ends - starts, 0))
        return Mixing(old, len(starts), targets, starts[targets] + _ranks(targets), scales[targets])

    def transposed(self) -> "Mixing":
        """The map that takes a gradient back."""
        return Mixing(self.new, self.old, self.sources, self.targets, self.weights)

    def by_tap(self) -> tuple[Array, Array]:
        """Sources and weights as [taps, new]. A cell with fewer terms ends in sources of -1."""
        order = self.targets.argsort(kind="stable")
        places = _ranks(self.targets[order]), self.targets[order]
        shape = (int(places[0].max(initial=0)) + 1, self.new)
        sources, weights = np.full(shape, -1), np.zeros(shape)
        sources[places], weights[places] = self.sources[order], self.weights[order]
        return sources, weights

    def applied(self, x: Array, axis: int) -> Array:
        """For integers, the weights must be whole."""
        lines = np.moveaxis(x, axis, -1)
        y = np.zeros((*lines.shape[:-1], self.new), x.dtype)
        for sources, weights in zip(*self.by_tap(), strict=True):
            used = np.flatnonzero(sources >= 0)
            factors = weights[used].astype(x.dtype) if is_integer(x.dtype) else weights[used]
            y[..., used] += lines[..., sources[used]] * factors
        return np.moveaxis(y, -1, axis)


def _ranks(ascending: Array) -> Array:
    """For each entry, how many equal ones come before it."""
    ranks: Array = np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
    return ranks


def mixed(x: Array, first_axis: int, mixings: list[Mixing]) -> Array:
    """`mixings` applied along neighbouring axes."""
    for axis, mixing in enumerate(mixings, first_axis):
        x = mixing.applied(x, axis)
    return x
