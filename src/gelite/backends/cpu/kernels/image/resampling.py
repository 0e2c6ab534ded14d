"""One pass of a separable filter. Its vectors run across the lines that are filtered."""

import math

from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    cast,
    fma,
    inline,
    maximum,
    spans,
    transpose_square,
)
from gelite.core.dtypes import compute_dtype
from gelite.core.rules import ceil_div


@inline
def _mix(
    y: Pointer,
    x: Pointer,
    indices: Pointer,
    weights: Pointer,
    place: int,
    taps: int,
    old: int,
    width: int,
) -> None:
    """One new row of `width` elements, from the `old` rows of `x`."""
    for at in spans(width):
        total = cast(-math.inf if weights is None else 0.0, x)
        for tap in range(place * taps, (place + 1) * taps):
            if 0 <= indices[tap] < old:
                seen = x[at + indices[tap] * width]
                total = maximum(total, seen) if weights is None else fma(seen, weights[tap], total)
        y[at] = total


@kernel
def _resample_rows(
    start: int,
    stop: int,
    x: Pointer,
    indices: Pointer,
    weights: Pointer,
    y: Pointer,
    taps: int,
    old: int,
    new: int,
    width: int,
) -> None:
    """An item is a row of `y`."""
    for row in range(start, stop):
        image, place = divmod(row, new)
        _mix(y + row * width, x + image * old * width, indices, weights, place, taps, old, width)


@kernel
def _resample_last_axis(
    start: int,
    stop: int,
    x: Pointer,
    indices: Pointer,
    weights: Pointer,
    y: Pointer,
    taps: int,
    old: int,
    new: int,
    lines: int,
    before: Pointer,
    after: Pointer,
) -> None:
    """An item is a line for each lane. Transposing them and back costs less than gathering."""
    for line in range(start * LANES, stop * LANES, LANES):
        count = min(LANES, lines - line)
        for j in range(0, old, LANES):
            transpose_square(before + j * LANES, LANES, x + (line * old + j), old, count, old - j)
        for j in range(0, new, LANES):
            done = min(LANES, new - j)
            for k in range(done):
                _mix(after + k * LANES, before, indices, weights, j + k, taps, old, LANES)
            transpose_square(y + (line * new + j), new, after, LANES, done, count)


@plans("internal.OnnxResample")
def _resample(
    x: Operand, indices: Operand, weights: Operand | None, y: Operand, *, axis: int
) -> Actions:
    (new, taps), old = indices.shape, x.shape[axis]
    width = math.prod(x.shape[axis % x.rank + 1 :])
    common = (x, indices, weights, y, taps, old, new)
    if width > 1:
        yield _resample_rows.over(y.size // width, cost=taps * (width + LANES))(*common, width)
        return
    lines, dtype = y.size // new, compute_dtype(x.dtype)
    yield _resample_last_axis.over(ceil_div(lines, LANES), cost=(old + new * taps) * LANES)(
        *common, lines, Scratch(dtype, old * LANES), Scratch(dtype, LANES * LANES)
    )
