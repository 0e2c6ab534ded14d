"""The kernel of the multilabel margin loss."""

import numpy as np

from gelite.backends.cpu.kernels.reductions.reduce import sum_over
from gelite.backends.cpu.kernels.rows import fill_row
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans, temporary
from gelite.backends.cpu.simd import LANES, Pointer, active, cast, select, spans, sum_lanes
from gelite.core.dtypes import float64


@kernel
def _margins(
    start: int,
    stop: int,
    x: Pointer,
    target: Pointer,
    losses: Pointer,
    is_target: Pointer,
    width: int,
    divisor: float,
) -> None:
    for row in range(start, stop):
        scores, labels, marks = x + row * width, target + row * width, is_target + row * width
        fill_row(marks, 0, width)
        count = 0
        while count < width and labels[count] >= 0:
            marks[labels[count]] = 1
            count += 1
        total = cast(0.0, np.float64)
        for at in spans(width):
            others, seen = active(at) & (marks[at] == 0), cast(scores[at], np.float64)
            for i in range(count):
                margins = seen + (1.0 - np.float64(scores[labels[i]]))
                total += select(others & (margins > 0.0), margins, 0.0)
        losses[row] = sum_lanes(total) / divisor


@plans("MultilabelMarginLoss")
def _multilabel(
    x: Operand, target: Operand, y: Operand, is_target: Operand, *, reduction: str
) -> Actions:
    width = x.shape[-1]
    rows = x.size // width
    losses = y if reduction == "none" else temporary((rows,), float64)
    yield _margins.over(rows, cost=8 * (width + LANES))(
        x, target, losses, is_target, width, float(x.size if reduction == "mean" else width)
    )
    if reduction != "none":
        yield from sum_over(losses, (0,), y)
