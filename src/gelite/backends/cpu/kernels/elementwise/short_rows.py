"""Inputs that broadcast over rows too short to fill a vector, laid out for longer rows."""

from collections.abc import Generator, Sequence

import numpy as np

from gelite.backends.cpu.kernels.rows import as_bits
from gelite.backends.cpu.kernels.strides import Axis, gather_near
from gelite.backends.cpu.runtime.direct import FEW_ELEMENTS, is_small
from gelite.backends.cpu.runtime.launch import Launch, Operand, kernel
from gelite.backends.cpu.runtime.planning import temporary
from gelite.backends.cpu.simd import LANES, Pointer, active, cast, lane_numbers, select, spans
from gelite.core.rules import ceil_div

_JOINED = 8 * LANES  # short rows in a long one
_WORTH_JOINING = 4 * FEW_ELEMENTS


@kernel
def _spread(
    start: int, stop: int, x: Pointer, y: Pointer, rows: int, width: int, down: int
) -> None:
    """An item is an element of `y`. `x` has one for each row if `down`, or else for each column."""
    row, column = divmod(start, width)
    own_rows = cast(cast(lane_numbers() + column, np.float32) / width, np.int32)
    own_rows, columns = own_rows + row, lane_numbers() + column - own_rows * width
    more_rows, more_columns = divmod(LANES, width)
    for at in spans(start, stop):
        cells = own_rows if down else columns
        y[at] = gather_near(x, rows if down else width, cells, active(at))
        wraps = columns + more_columns >= width
        columns = select(wraps, columns - width, columns) + more_columns
        own_rows = select(wraps, own_rows + 1, own_rows) + more_rows


def with_long_rows(
    inputs: Sequence[Operand], axes: list[Axis]
) -> Generator[Launch, None, tuple[Sequence[Operand], list[Axis]]]:
    """The inputs and the axes of the same walk, whose last row may be cut short."""
    *planes, rows, columns = axes
    size, width = rows.size * columns.size, columns.size
    if planes or width > LANES // 2 or is_small(size, _WORTH_JOINING) or size >= 2**31 - LANES:
        return inputs, axes
    spread, steps = [], []
    for x, down, across in zip(inputs, rows.strides, columns.strides, strict=True):
        if bool(down) != bool(across):
            copy = temporary((size if down else _JOINED * width,), x.dtype)
            yield _spread.over(copy.size)(as_bits(x), as_bits(copy), rows.size, width, down)
            x = copy
        spread.append(x)
        steps.append((_JOINED * width if down else 0, int(bool(down or across))))
    downs, acrosses = zip(*steps, strict=True)
    return spread, [Axis(ceil_div(rows.size, _JOINED), downs), Axis(_JOINED * width, acrosses)]
