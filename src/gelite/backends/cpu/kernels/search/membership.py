"""The kernel of InTopKV2."""

from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    count_lanes,
    inline,
    load,
    mask_to_bits,
    prefetch,
    span,
    spans,
)

_AHEAD = 512  # elements to prefetch


@inline
def _is_in_top(row: Pointer, classes: int, own: float, k: int) -> bool:
    better = broken = 0
    whole = classes - classes % (2 * LANES)
    for i in range(0, whole, 2 * LANES):
        prefetch(row, i + _AHEAD)
        first, second = row[span(i)], row[span(i + LANES)]
        better += count_lanes(first > own) + count_lanes(second > own)
        broken |= mask_to_bits(first * 0 != second * 0)  # NaN unless both are finite
        if better >= k:
            return False
    for at in spans(whole, classes):
        rest = load(row, at, own)
        better += count_lanes(rest > own)
        broken |= mask_to_bits(rest * 0 != 0)
    return (better < k) & (broken == 0)


@kernel
def _in_top_k(
    start: int, stop: int, x: Pointer, targets: Pointer, k: Pointer, y: Pointer, classes: int
) -> None:
    limit = k[0]
    for i in range(start, stop):
        row, target = x + i * classes, targets[i]
        y[i] = 0 <= target < classes and _is_in_top(row, classes, row[target], limit)


@plans("InTopKV2")
def _plan_in_top_k(predictions: Operand, targets: Operand, k: Operand, y: Operand) -> Actions:
    rows, classes = predictions.shape
    yield _in_top_k.over(rows, cost=classes / 2 + 16)(predictions, targets, k, y, classes)
