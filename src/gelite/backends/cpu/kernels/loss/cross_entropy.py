"""Kernels of softmax cross-entropy."""

import math
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.groups import SUM_BLOCK, rows_in_batch
from gelite.backends.cpu.kernels.loss.pointwise import summed
from gelite.backends.cpu.kernels.softmax import row_peak, row_weights
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, expanded, host, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    active,
    cast,
    exp_nonpositive,
    fma,
    inline,
    larger,
    log,
    max_lanes,
    offset_of,
    prefetch,
    select,
    span,
    spans,
    sum_lanes,
    within,
    zeros,
)
from gelite.core.dtypes import compute_dtype, float32
from gelite.core.rules import ceil_div, round_up
from gelite.ops.loss.cross_entropy import MEAN_MODES, SPARSE_MODES

_SHORT_ROW = 64
_BATCH_ELEMENTS = 512  # of short rows, so that three copies stay in the first-level cache


class Tiles(NamedTuple):
    """A thread's memory for a batch of rows. All but `weights` have an entry a row."""

    weights: Pointer
    peaks: Pointer
    scales: Pointer
    logs: Pointer


class ShortTiles(NamedTuple):
    """The same for short rows. The first three are padded, and the others have an entry a row."""

    shifted: Pointer
    weights: Pointer
    spare: Pointer
    scales: Pointer
    logs: Pointer


@inline
def _class_of(labels: Pointer, row: int, width: int) -> int:
    """The row's label. Another thread may have changed it since the check, so it is bounded."""
    label = labels[row]
    return np.int64(label) if 0 <= label < width else 0  # type: ignore[return-value]


@inline
def _dense_loss(x: Pointer, labels: Pointer, width: int, peak: float, log_total: float) -> float:
    loss = 0.0
    for first in range(0, width, SUM_BLOCK):
        partial_sum = zeros(x)
        for at in spans(first, min(first + SUM_BLOCK, width)):
            partial_sum += within(at, cast(labels[at], x) * (log_total - (x[at] - peak)))
        loss += sum_lanes(partial_sum)
    return loss


@kernel
def _rows(
    start: int,
    stop: int,
    x: Pointer,
    labels: Pointer,
    loss: Pointer,
    backprop: Pointer,
    factor: float,
    width: int,
    batch: int,
    tiles: Tiles,
    sparse: bool,
) -> None:
    weights, peaks, scales, logs = tiles
    for first in range(start, stop, batch):
        count, origin = min(batch, stop - first), first * width
        for i in range(count):
            peaks[i] = row_peak(x + (origin + i * width), width)
        for i in range(count):
            row = origin + i * width
            if backprop is None:
                scales[i] = row_weights(x + row, width, peaks[i], None, x + row)
            if backprop is not None:
                scales[i] = row_weights(
                    x + row, width, peaks[i], weights + i * width, backprop + row
                )
        totals = scales[span(0, count)]
        logs[span(0)], scales[span(0)] = log(totals), 1.0 / totals
        for i in range(count):
            row, own, scale = origin + i * width, weights + i * width, scales[i]
            if sparse:
                label = _class_of(labels, first + i, width)
                if loss is not None:
                    loss[first + i] = logs[i] - (x[row + label] - peaks[i])
                if backprop is not None:
                    for at in spans(width):
                        backprop[at + row] = own[at] * (scale * factor)
                    backprop[row + label] = (own[label] * scale - 1.0) * factor
            else:
                if backprop is not None:
                    for at in spans(width):
                        prefetch(labels, row + width + offset_of(at))
                        backprop[at + row] = (
                            fma(own[at], scale, -cast(labels[at + row], x)) * factor
                        )
                if loss is not None:
                    loss[first + i] = _dense_loss(x + row, labels + row, width, peaks[i], logs[i])


@inline
def _short_peak(row: Pointer, width: int) -> float:
    whole = (width - 1) & -LANES
    peak = select(active(span(0, width - whole)), row[span(whole)], -math.inf)
    for i in range(0, whole, LANES):
        peak = larger(peak, row[span(i)])
    return max_lanes(peak)  # type: ignore[no-any-return]


@inline
def _short_sum(row: Pointer, width: int) -> float:
    whole = (width - 1) & -LANES
    total = select(active(span(0, width - whole)), row[span(whole)], 0.0)
    for i in range(0, whole, LANES):
        total += row[span(i)]
    return sum_lanes(total)  # type: ignore[no-any-return]


@kernel
def _short_rows(
    start: int,
    stop: int,
    x: Pointer,
    labels: Pointer,
    loss: Pointer,
    backprop: Pointer,
    factor: float,
    width: int,
    batch: int,
    tiles: ShortTiles,
    sparse: bool,
) -> None:
    """Passes that can ignore where rows end go over a batch as one stretch, with no idle lane.

    The others move whole vectors in padded scratch, and the next row mends what one spills.
    """
    shifted, weights, spare, scales, logs = tiles
    for first in range(start, stop, batch):
        count = min(batch, stop - first)
        origin, size = first * width, count * width
        for at in spans(size):
            weights[at] = x[at + origin]
        for i in range(count):
            peak = _short_peak(weights + i * width, width)
            for j in range(i * width, (i + 1) * width, LANES):
                shifted[span(j)] = weights[span(j)] - peak
        for j in range(0, size, LANES):
            prefetch(x, origin + size + j)
            weights[span(j)] = exp_nonpositive(shifted[span(j)])
        for i in range(count):
            scales[i] = _short_sum(weights + i * width, width)
        for at in spans(count):
            logs[at], scales[at] = log(scales[at]), 1.0 / scales[at]

        if backprop is not None:
            for i in range(count):
                scale = scales[i]
                for j in range(i * width, (i + 1) * width, LANES):
                    spare[span(j)] = weights[span(j)] * scale
        for i in range(count if sparse else 0):
            place = i * width + _class_of(labels, first + i, width)
            if loss is not None:
                loss[first + i] = logs[i] - shifted[place]
            if backprop is not None:
                spare[place] -= np.float32(1)
        if backprop is not None:
            for at in spans(size):
                gradient = spare[at] if sparse else spare[at] - cast(labels[at + origin], x)
                backprop[at + origin] = gradient * factor
        if sparse:
            continue
        if loss is not None:
            for i in range(count):
                log_total = logs[i]
                for j in range(i * width, (i + 1) * width, LANES):
                    spare[span(j)] = log_total - shifted[span(j)]
            for at in spans(size):
                spare[at] *= cast(labels[at + origin], x)
            for i in range(count):
                loss[first + i] = _short_sum(spare + i * width, width)


@kernel
def _columns(
    start: int,
    stop: int,
    x: Pointer,
    labels: Pointer,
    loss: Pointer,
    backprop: Pointer,
    classes: int,
    inner: int,
    weights: Pointer,
) -> None:
    """An item is one vector of neighbouring pixels."""
    vectors = (inner + LANES - 1) // LANES
    for item in range(start, stop):
        image, column = item // vectors, item % vectors * LANES
        at = span(image * classes * inner + column, inner - column)
        peak = x[at]
        for i in range(1, classes):
            peak = larger(peak, x[at + i * inner])
        total = zeros(np.float64)
        for i in range(classes):
            ahead = offset_of(at) + i * inner + 2 * LANES
            prefetch(x, ahead)
            prefetch(labels, ahead)
            prefetch(backprop, ahead)
            weight = exp_nonpositive(x[at + i * inner] - peak)
            weights[span(i * LANES)] = weight
            total += cast(weight, total)
        log_total, scale = log(cast(total, x)), cast(1.0 / total, x)
        total = zeros(np.float64)
        for i in range(classes):
            here = at + i * inner
            label = labels[here]
            total += cast(label * (log_total - (x[here] - peak)), total)
            backprop[here] = fma(weights[span(i * LANES)], scale, -label)
        loss[span(image * inner + column, inner - column)] = total


def _by_rows(
    x: Operand,
    labels: Operand,
    loss: Operand | None,
    backprop: Operand | None,
    *,
    sparse: bool,
    factor: float = 1.0,
) -> Actions:
    width, compute = x.shape[-1], compute_dtype(x.dtype)
    tiles: Tiles | ShortTiles
    if width <= _SHORT_ROW:
        function, batch = _short_rows, round_up(_BATCH_ELEMENTS // width, LANES)
        padded, by_row = Scratch(compute, batch * width + LANES), Scratch(compute, batch)
        tiles = ShortTiles(padded, padded, padded, by_row, by_row)
    else:
        function, batch, by_row = _rows, rows_in_batch(width), Scratch(compute, LANES)
        tiles = Tiles(Scratch(compute, batch * width), by_row, by_row, by_row)
    launch = function.over(x.size // width, cost=2 * width + 32, multiple=batch)
    yield launch(x, labels, loss, backprop, factor, width, batch, tiles, sparse)


@plans("SoftmaxCrossEntropyWithLogits")
def _dense(features: Operand, labels: Operand, loss: Operand, backprop: Operand) -> Actions:
    x = yield from expanded(features, backprop.shape)
    labels = yield from expanded(labels, backprop.shape)
    images, classes, inner = *x.shape[:2], math.prod(x.shape[2:])
    if inner == 1:
        yield from _by_rows(x.view((images, classes)), labels, loss, backprop, sparse=False)
        return
    weights = Scratch(compute_dtype(x.dtype), classes * LANES)
    launch = _columns.over(images * ceil_div(inner, LANES), cost=3 * classes * LANES)
    yield launch(x, labels, loss, backprop, classes, inner, weights)


@plans("SparseSoftmaxCrossEntropyWithLogits")
def _sparse(features: Operand, labels: Operand, loss: Operand, backprop: Operand) -> Actions:
    return _by_rows(features, labels, loss, backprop, sparse=True)


@plans("SparseSoftmaxCrossEntropyWithLogitsCCE")
def _cce(
    features: Operand,
    labels: Operand,
    out: Operand,
    non: Operand,
    *,
    cross_entropy_is_grad: bool,
    cross_entropy_mode: int,
    softmax_cross_entropy_lossscale_div_batch: float,
) -> Actions:
    sparse, factor = cross_entropy_mode in SPARSE_MODES, softmax_cross_entropy_lossscale_div_batch
    if cross_entropy_is_grad:
        yield from _by_rows(features, labels, None, out, sparse=sparse, factor=factor)
    elif cross_entropy_mode in MEAN_MODES:
        losses = temporary(features.shape[:1], float32)
        yield from _by_rows(features, labels, losses, None, sparse=sparse)
        yield from summed(losses, out, losses.size)
    else:
        yield from _by_rows(features, labels, out, None, sparse=sparse)
    yield host(np.copyto, non, 0)
