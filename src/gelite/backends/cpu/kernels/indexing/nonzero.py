"""NonZero: each strip is counted, and then lists its points from where those before it end."""

from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Scratch, kernel
from gelite.backends.cpu.runtime.planning import computes
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    count_lanes,
    lane_numbers,
    offset_of,
    spans,
    store_packed,
)
from gelite.core.data import memory
from gelite.core.dtypes import Array, DType, int32, int64
from gelite.core.rules import ceil_div
from gelite.ops.indexing.nonzero import nonzero

_STRIP = 4096


class _Points(NamedTuple):
    """Coordinate `axis` of point `i` goes to `y[i * apart + axis * across]`."""

    y: Pointer
    apart: int
    across: int
    dims: Pointer
    rank: int


@kernel
def _count(start: int, stop: int, x: Pointer, size: int, counts: Pointer) -> None:
    for strip in range(start, stop):
        found = 0
        for at in spans(strip * _STRIP, min((strip + 1) * _STRIP, size)):
            found += count_lanes(x[at] != 0)
        counts[strip + 1] = found


@kernel
def _list(
    start: int,
    stop: int,
    x: Pointer,
    size: int,
    firsts: Pointer,
    points: _Points,
    places: Pointer,
    row: Pointer,
) -> None:
    last, width = points.rank - 1, points.dims[points.rank - 1]
    for strip in range(start, stop):
        origin, found, row_start = strip * _STRIP, 0, -width
        for at in spans(min(_STRIP, size - origin)):
            kept = x[at + origin] != 0
            store_packed(places + found, lane_numbers() + offset_of(at), kept)
            found += count_lanes(kept)
        for i in range(found):
            place, target = origin + places[i], points.y + (firsts[strip] + i) * points.apart
            if place >= row_start + width:
                rest = place // width
                row_start = rest * width
                for axis in range(last - 1, -1, -1):
                    rest, row[axis] = divmod(rest, points.dims[axis])
            for axis in range(last):
                target[axis * points.across] = row[axis]
            target[last * points.across] = place - row_start


@computes("NonZero")
def _nonzero(x: Array, *, transpose: bool, dtype: DType) -> Array:
    if is_small(x.size) or not x.ndim or x.dtype.kind == "c":
        return nonzero(x, transpose=transpose, dtype=dtype)
    counts = np.zeros(ceil_div(x.size, _STRIP) + 1, int64)
    _count.over(len(counts) - 1, cost=_STRIP)(x, x.size, counts).run()
    firsts = counts.cumsum()
    total = int(firsts[-1])
    y = memory.empty((x.ndim, total) if transpose else (total, x.ndim), dtype)
    points = _Points(
        y, 1 if transpose else x.ndim, total if transpose else 1, np.array(x.shape), x.ndim
    )
    scratch = Scratch(int32, _STRIP + LANES), Scratch(int64, x.ndim)
    _list.over(len(counts) - 1, cost=2 * _STRIP)(x, x.size, firsts, points, *scratch).run()
    return y
