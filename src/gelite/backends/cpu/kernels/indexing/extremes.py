"""The positions of maxima and minima. They are the least keys, and a NaN's is below all others."""

from functools import partial

import numpy as np

from gelite.backends.cpu.kernels.groups import Groups
from gelite.backends.cpu.kernels.indexing.keys import Keys, keys_for
from gelite.backends.cpu.kernels.rows import copy_row
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    cast,
    inline,
    lane_numbers,
    min_lanes,
    offset_of,
    select,
    smaller,
    span,
    spans,
    within,
    zeros,
)
from gelite.core.dtypes import DType, int32
from gelite.core.rules import ceil_div

_STRIP = 512  # columns, whose running results stay in the first-level cache


@inline
def _key(x: Vector, keys: Keys, like: Pointer) -> Vector:
    return select(x != x, ~keys.top, keys.encode(x, like, keys.top) ^ keys.flip)


@kernel
def _best_in_rows(
    start: int, stop: int, x: Pointer, y: Pointer, length: int, keys: Keys, like: Pointer
) -> None:
    for row in range(start, stop):
        best, first = cast(keys.top, like), zeros(np.int32)
        for at in spans(length):
            seen = within(at, _key(x[at + row * length], keys, like), keys.top)
            best, first = smaller(seen, best), select(seen < best, offset_of(at), first)
        y[row] = min_lanes(select(best == min_lanes(best), first + lane_numbers(), length))


@kernel
def _best_in_columns(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    groups: Groups,
    keys: Keys,
    best: Pointer,
    firsts: Pointer,
) -> None:
    """An item is a strip of columns."""
    _, length, inner = groups
    for item in range(start, stop):
        matrix, strip = divmod(item, (inner + _STRIP - 1) // _STRIP)
        source = x + (matrix * length * inner + strip * _STRIP)
        width = min(_STRIP, inner - strip * _STRIP)
        for i in range(0, width, LANES):
            best[span(i)], firsts[span(i)] = keys.top, 0
        for top in range(0, length, 8):
            for i in range(0, width, LANES):
                held, first = best[span(i)], firsts[span(i)]
                for row in range(top, min(top + 8, length)):
                    seen = _key(source[span(row * inner + i, width - i)], keys, best)
                    held, first = smaller(seen, held), select(seen < held, row, first)
                best[span(i)], firsts[span(i)] = held, first
        copy_row(y + (matrix * inner + strip * _STRIP), firsts, width)


def _extreme(largest: bool, x: Operand, dimension: Operand, y: Operand, *, dtype: DType) -> Actions:
    axis = dimension.spec.ints()[0] % x.rank
    groups = Groups.around(x.shape, axis)
    if is_small(x.size) or groups.length >= 2**31 - LANES:
        raise NoKernel
    keys, held = keys_for(x.dtype, largest)
    if groups.inner == 1:
        yield _best_in_rows.over(y.size, cost=groups.length + 4 * LANES)(
            x, y, groups.length, keys, Scratch(held, 0)
        )
    else:
        count = groups.outer * ceil_div(groups.inner, _STRIP)
        yield _best_in_columns.over(count, cost=x.size / count)(
            x, y, groups, keys, Scratch(held, _STRIP), Scratch(int32, _STRIP)
        )


plans("ArgMaxV2")(partial(_extreme, True))
plans("ArgMin")(partial(_extreme, False))
