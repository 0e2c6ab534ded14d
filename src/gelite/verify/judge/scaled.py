"""The default rule: the vendor's `mixed`, and limits that shrink with the tensor.

`mixed` takes every tensor to be of size 1, so zeros pass for a softmax over 4,096 classes, and it
lets 1% of the elements be wrong, which is more than a kernel's last block holds.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gelite.core.dtypes import Array, DType, float_info, is_float
from gelite.verify.judge.criterion import Criterion, not_below, too_many
from gelite.verify.judge.metrics import Measurement, Piece, Tensor, reals
from gelite.verify.judge.vendor_rules import mixed, tolerance_of

# What float32 leaves of terms near 1 that cancel. A gradient that should be 0 holds nothing else.
NOISE = 2.0**-21

_SHORTEST_TAIL = 4  # fewer zeros may come of cancellation


def scaled(dtype: DType, noise: float = NOISE) -> Criterion:
    vendors, tolerance = mixed(dtype), 2 * tolerance_of(dtype)
    floor = max(noise, float(float_info(dtype).smallest_subnormal) if is_float(dtype) else 0)

    def off_scale(piece: Piece) -> Array:
        size = min(4 * piece.extent.root_mean_square, piece.extent.peak)
        return piece.error > tolerance * piece.magnitude + (tolerance * size + floor)

    def objections(found: Measurement) -> Iterator[str]:
        if faults := list(vendors.objections(found)):
            yield from faults
            return
        if found.metrics["RootMeanSquareError"] > floor:
            yield from not_below(found, "RelativeEuclideanDistance", tolerance)
        yield from too_many(found, "off_scale", 0, "are far off for values of this size")

    tests = {**vendors.tests, "off_scale": off_scale}
    return Criterion(objections, tests, partial(_unwritten_tail, tolerance))


def _unwritten_tail(tolerance: float, actual: Tensor, expected: Tensor) -> Iterator[str]:
    """Zeros at the end, in place of values however small. A sound kernel gives those too, where it
    flushes or cancels; but then it has got nothing smaller right elsewhere."""
    length = lost = 0
    largest_lost, smallest_right = 0.0, np.inf
    with np.errstate(all="ignore"):
        for got, wanted in zip(reals(actual), reals(expected), strict=True):
            a, g = got.astype(np.float64), wanted.astype(np.float64)
            size, written = np.abs(g), np.flatnonzero(a)
            if written.size:
                length, lost, largest_lost = 0, 0, 0.0
                right = np.abs(a - g) < tolerance * size
                smallest_right = size.min(initial=smallest_right, where=right)
            tail = size[written[-1] + 1 :] if written.size else size
            length, lost = length + tail.size, lost + int(np.count_nonzero(tail))
            largest_lost = tail.max(initial=largest_lost)
    if lost >= _SHORTEST_TAIL and largest_lost > 16 * smallest_right:
        yield f"the last {length} elements are 0, as if the kernel had not written them"
