"""The error of a model's output, judged by its parts.

One output often joins quantities of different sizes, such as boxes in pixels and scores below 1.
In one norm, the large would drown any error in the small. So the slices along each axis are sorted
by size and cut at every wide gap, and each part is measured against itself.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gelite.core.dtypes import Array, computable, float64, is_float
from gelite.formats.tensors.placement import squeezed

_GAP = 8  # between the root mean squares of neighbouring slices
_FEWEST_ELEMENTS = 4  # in a slice; fewer can be small by chance
_RUNS = 64  # an output may also be flat, with one part after another
# Relative to the whole or to 1, a part below this is noise, as improbable classes are.
_FLOOR = 2.0**-8


class Deviation(NamedTuple):
    """The relative `distance` of the worst part, and how much of a `total` of discrete results,
    such as labels or detections, has `changed`."""

    distance: float = 0.0
    changed: float = 0.0
    total: float = 0.0
    remark: str = ""

    @property
    def error(self) -> float:
        return max(self.distance, self.changed / self.total if self.total else 0.0)

    def joined(self, other: "Deviation") -> "Deviation":
        """Over more samples: the worst distance, and the share of all their results."""
        worse = max(self, other, key=lambda each: (each.error, bool(each.remark)))
        counts = self.changed + other.changed, self.total + other.total
        return Deviation(max(self.distance, other.distance), *counts, worse.remark)


def deviation(actual: Array, expected: Array) -> Deviation:
    if squeezed(actual.shape) != squeezed(expected.shape):
        shapes = f"its shape is {list(actual.shape)}, and not {list(expected.shape)}"
        return Deviation(math.inf, remark=shapes)
    actual, expected = computable(actual.reshape(expected.shape)), computable(expected)
    if expected.dtype.kind == "c":
        actual, expected = (np.stack([x.real, x.imag]) for x in (actual, expected))
    if not is_float(expected.dtype):
        return Deviation(0.0, float(np.count_nonzero(actual != expected)), expected.size)
    got, wanted = actual.astype(float64), expected.astype(float64)
    with np.errstate(all="ignore"):
        if not math.isfinite(got.sum() + wanted.sum()):
            finite = np.isfinite(got) & np.isfinite(wanted)
            if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
                return Deviation(math.inf, remark="only one side has NaN or inf")
            got, wanted = np.where(finite, got, 0), np.where(finite, wanted, 0)
        unit = float(np.abs(wanted).max(initial=1)) if expected.itemsize == 8 else 1.0
        errors, squares = np.square((got - wanted) / unit), np.square(wanted / unit)
        if not (error := errors.sum()):
            return Deviation()
        whole = Deviation(float(np.sqrt(error / squares.sum())))
        floor = _FLOOR**2 * min(unit**-2, float(squares.mean()))
        return max([whole, *_of_parts(errors, squares, floor)], key=lambda each: each.distance)


def _of_parts(errors: Array, squares: Array, floor: float) -> Iterator[Deviation]:
    for axis, length in enumerate(squares.shape):
        if 1 < length <= squares.size // _FEWEST_ELEMENTS:
            others = tuple(each for each in range(squares.ndim) if each != axis)
            for distance, slices in _cut(errors.mean(others), squares.mean(others), floor):
                where = f"{len(slices)} of the {length} slices along axis {axis}"
                yield Deviation(distance, remark=f"in {where}, from index {slices.min()} on")
    if (run := squares.size // _RUNS) >= _FEWEST_ELEMENTS and len(squeezed(squares.shape)) == 1:
        starts = np.arange(0, squares.size, run)
        lengths = np.diff(starts, append=squares.size)
        means = [np.add.reduceat(x.ravel(), starts) / lengths for x in (errors, squares)]
        for distance, runs in _cut(means[0], means[1], floor):
            yield Deviation(distance, remark=f"in the part from element {starts[runs.min()]} on")


def _cut(errors: Array, squares: Array, floor: float) -> Iterator[tuple[float, Array]]:
    """The distance and the slices of each part, from the mean squares of all slices."""
    order = np.argsort(squares)
    sizes = np.maximum(squares[order], floor)
    gaps = np.flatnonzero(sizes[1:] > _GAP**2 * sizes[:-1]) + 1
    for part in np.split(order, gaps) if gaps.size else ():
        yield math.sqrt(errors[part].mean() / max(squares[part].mean(), floor)), part
