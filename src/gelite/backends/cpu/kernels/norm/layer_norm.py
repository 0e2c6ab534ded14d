"""Kernels of the layer normalisations and their gradients.

A group is a row. Parameters are laid over whole rows: those that span less than a row are tiled
first, and those that span more repeat every `period` rows.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.groups import (
    SUM_BLOCK,
    are_short_rows,
    lanes_room,
    lanes_to_rows,
    rows_in_batch,
    rows_to_lanes,
)
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Action, Actions, expanded, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    cast,
    fma,
    inline,
    length_of,
    maximum,
    offset_of,
    prefetch,
    select,
    span,
    spans,
    sqrt,
    sum_lanes,
    within,
    zeros,
)
from gelite.core.dtypes import float32, float64
from gelite.core.rules import Ints, ceil_div, round_up
from gelite.core.tensor_spec import Shape
from gelite.ops.norm.layer_norm import GRADIENT_EPSILON, first_normalized_axis

_ROWS_PER_PARTIAL_SUM = 32
_FETCH_AHEAD = 256  # elements; a whole row ahead would evict a wide one


@inline
def row_moments(x: Pointer, width: int, origin: float) -> tuple[float, float]:
    """The means of `x - origin` and of its square."""
    total = squares = 0.0
    for first in range(0, width, SUM_BLOCK):
        stop = min(first + SUM_BLOCK, width)
        sum_a = sum_b = squares_a = squares_b = zeros(x)
        paired = stop - (stop - first) % (2 * LANES)
        for i in range(first, paired, 2 * LANES):
            prefetch(x, i + _FETCH_AHEAD)
            prefetch(x, i + _FETCH_AHEAD + LANES)
            a, b = x[span(i)] - origin, x[span(i + LANES)] - origin
            sum_a, squares_a = sum_a + a, fma(a, a, squares_a)
            sum_b, squares_b = sum_b + b, fma(b, b, squares_b)
        for at in spans(paired, stop):
            a = within(at, x[at] - origin)
            sum_a, squares_a = sum_a + a, fma(a, a, squares_a)
        total += sum_lanes(sum_a + sum_b)
        squares += sum_lanes(squares_a + squares_b)
    return total * (1 / width), squares * (1 / width)


class _Rows(NamedTuple):
    """Rows of `width`, taken `batch` at a time. The parameters repeat after `period` of them."""

    total: int
    width: int
    period: int
    batch: int
    spread_is_rstd: int


@kernel
def _normalize(
    start: int,
    stop: int,
    x: Pointer,
    gamma: Pointer,
    beta: Pointer,
    y: Pointer,
    means: Pointer,
    spreads: Pointer,
    layout: _Rows,
    epsilon: float,
    scratch: Pointer,
) -> None:
    """Without `means` this is RMS normalisation.

    Moments about a point near the mean do not cancel, and one pass gives both. The mean of the
    row's first vector is nearly always near enough; if it was not, the pass is repeated.
    """
    _, width, period, batch, spread_is_rstd = layout
    origins, rests, scales = scratch, scratch + LANES, scratch + 2 * LANES
    per_sample = np.float32(1 / min(width, LANES))
    for first in range(start, stop, batch):
        count = min(batch, stop - first)
        for i in range(count):
            guess = 0.0 if means is None else sum_lanes(x[span((first + i) * width, width)])
            origins[i] = guess * per_sample if abs(guess) < math.inf else 0.0
        for i in range(count):
            row = (first + i) * width
            rest, variance = row_moments(x + row, width, origins[i])
            if means is not None and 4 * rest * rest > variance:
                origins[i] += rest
                rest, variance = row_moments(x + row, width, origins[i])
            rests[i] = rest = 0.0 if means is None else rest
            scales[i] = variance - rest * rest
        rows = span(0, count)
        variances = maximum(scales[rows], 0.0)
        scales[span(0)] = rstds = 1.0 / sqrt(variances + epsilon)
        spreads[rows + first] = rstds if spread_is_rstd else variances
        if means is not None:
            means[rows + first] = origins[rows] + rests[rows]
        for i in range(count):
            row, origin, scale = (first + i) * width, origins[i], scales[i]
            shift = -rests[i] * scale
            parameters = (first + i) % period * width if period > 1 else 0
            for at in spans(width):
                value = fma(x[at + row] - origin, scale, shift)
                factor = cast(1.0, value) if gamma is None else gamma[at + parameters]
                y[at + row] = (
                    value * factor if beta is None else fma(value, factor, beta[at + parameters])
                )


@kernel
def _normalize_short(
    start: int,
    stop: int,
    x: Pointer,
    gamma: Pointer,
    beta: Pointer,
    y: Pointer,
    means: Pointer,
    spreads: Pointer,
    layout: _Rows,
    epsilon: float,
    columns: Pointer,
    staging: Pointer,
) -> None:
    """The same, with a lane for each row."""
    width = layout.width
    for rows in spans(start, stop):
        first, count = offset_of(rows) * width, length_of(rows)
        rows_to_lanes(columns, x + first, count, width, staging)
        origin = rest = squares = zeros(columns)
        for j in range(0 if means is None else width):
            origin = fma(columns[span(j * LANES)], 1 / width, origin)
        origin = select(abs(origin) < math.inf, origin, 0.0)
        for j in range(width):
            distance = columns[span(j * LANES)] - origin
            rest, squares = rest + distance, fma(distance, distance, squares)
        rest = zeros(columns) if means is None else rest / width
        variance = maximum(squares / width - rest * rest, 0.0)
        rstd = 1.0 / sqrt(variance + epsilon)
        spreads[rows] = rstd if layout.spread_is_rstd else variance
        if means is not None:
            means[rows] = origin + rest
        for j in range(width):
            value = fma(columns[span(j * LANES)] - origin, rstd, -rest * rstd)
            factor = 1.0 if gamma is None else gamma[j]
            columns[span(j * LANES)] = (
                value * factor if beta is None else fma(value, factor, beta[j])
            )
        lanes_to_rows(y + first, columns, count, width, staging)


def _over_rows(
    parameter: Operand | None, shape: Shape, first_axis: int
) -> Generator[Action, None, Operand | None]:
    if parameter is None or parameter.rank >= len(shape) - first_axis:
        return parameter
    return (yield from expanded(parameter, shape[first_axis:]))


def _forward(
    x: Operand,
    gamma: Operand | None,
    beta: Operand | None,
    outputs: tuple[Operand | None, ...],
    first_axis: int,
    epsilon: float,
    *,
    rstd: bool,
) -> Actions:
    first_axis %= x.rank
    width = math.prod(x.shape[first_axis:])
    gamma = yield from _over_rows(gamma, x.shape, first_axis)
    beta = yield from _over_rows(beta, x.shape, first_axis)
    period = gamma.size // width if gamma else 1
    batch, scratch = rows_in_batch(width), Scratch(float32, 3 * LANES)
    rows = _Rows(x.size // width, width, period, batch, int(rstd))
    if period == 1 and are_short_rows(rows.total, width):
        room = lanes_room(width, float32)
        launch = _normalize_short.over(rows.total, cost=2 * width, multiple=LANES)
        yield launch(x, gamma, beta, *outputs, rows, epsilon, room, room)
        return
    launch = _normalize.over(rows.total, cost=width + 48, multiple=batch)
    yield launch(x, gamma, beta, *outputs, rows, epsilon, scratch)


@plans("LayerNorm")
def _layer_norm(x: Operand, gamma: Operand, beta: Operand, *outputs: Operand, **a: Any) -> Actions:
    return _forward(x, gamma, beta, outputs, a["begin_norm_axis"], a["epsilon"], rstd=False)


@plans("LayerNormV3")
def _layer_norm_v3(
    x: Operand, gamma: Operand, beta: Operand, *outputs: Operand, **a: Any
) -> Actions:
    return _forward(x, gamma, beta, outputs, a["begin_norm_axis"], a["epsilon"], rstd=True)


@plans("LayerNormV4")
def _layer_norm_v4(
    x: Operand,
    normalized_shape: Operand,
    gamma: Operand | None,
    beta: Operand | None,
    *outputs: Operand,
    epsilon: float,
) -> Actions:
    return _forward(x, gamma, beta, outputs, -normalized_shape.size, epsilon, rstd=True)


@plans("RmsNorm")
def _rms_norm(x: Operand, gamma: Operand, y: Operand, rstd: Operand, *, epsilon: float) -> Actions:
    return _forward(x, gamma, None, (y, None, rstd), -gamma.rank, epsilon, rstd=True)


@inline
def _input_gradient(
    dy: Pointer, x: Pointer, gamma: Pointer, pd_x: Pointer, width: int, mean: float, rstd: float
) -> None:
    sum_g = sum_gd = sum_d = 0.0
    for first in range(0, width, SUM_BLOCK):
        lanes_g = lanes_gd = lanes_d = zeros(x)
        for at in spans(first, min(first + SUM_BLOCK, width)):
            prefetch(pd_x, offset_of(at))
            g, d = dy[at] * gamma[at], within(at, x[at] - mean)
            lanes_g, lanes_gd, lanes_d = lanes_g + g, fma(g, d, lanes_gd), lanes_d + d
        sum_g += sum_lanes(lanes_g)
        sum_gd += sum_lanes(lanes_gd)
        sum_d += sum_lanes(lanes_d)
    # Scaling by rstd comes last, as its cube alone can leave the range of float32.
    slope = -rstd * rstd * sum_gd * (1 / width)
    if abs(slope) == math.inf:  # the sign of sum_d, next to 0, then decides between inf and NaN
        sum_d = 0.0
        for i in range(width):
            sum_d += np.float64(x[i]) - mean
    intercept = -(sum_g + slope * sum_d) * (1 / width)
    for at in spans(width):
        prefetch(dy, offset_of(at) + width)
        prefetch(x, offset_of(at) + width)
        pd_x[at] = fma(x[at] - mean, slope, fma(dy[at], gamma[at], intercept)) * rstd


@kernel
def _gradients(
    start: int,
    stop: int,
    dy: Pointer,
    x: Pointer,
    spreads: Pointer,
    means: Pointer,
    gamma: Pointer,
    pd_x: Pointer,
    partial_sums: Pointer,
    layout: _Rows,
) -> None:
    """An item is a block of rows, with partial sums of its own for pd_gamma and then pd_beta."""
    rows, width, period, block, spread_is_rstd = layout
    blocks, span_of_sums = (rows + block - 1) // block, period * width
    for item in range(start, stop):
        if partial_sums is not None:
            for at in spans(item * span_of_sums, (item + 1) * span_of_sums):
                partial_sums[at] = partial_sums[at + blocks * span_of_sums] = 0.0
        for row in range(item * block, min((item + 1) * block, rows)):
            spread, mean, first = np.float64(spreads[row]), means[row], row * width
            rstd = spread if spread_is_rstd else 1 / math.sqrt(spread + GRADIENT_EPSILON)
            parameters = row % period * width if period > 1 else 0
            if pd_x is not None:
                _input_gradient(
                    dy + first, x + first, gamma + parameters, pd_x + first, width, mean, rstd
                )
            if partial_sums is not None:
                for_gamma = partial_sums + (item * span_of_sums + parameters)
                for_beta = for_gamma + blocks * span_of_sums
                for at in spans(width):
                    gradient = cast(dy[at + first], for_gamma)
                    normalized = cast(x[at + first] - mean, for_gamma) * rstd
                    # Both loads go first: one would wait for a store that is whole pages away.
                    sums = fma(gradient, normalized, for_gamma[at]), for_beta[at] + gradient
                    for_gamma[at], for_beta[at] = sums


@kernel
def _add_up(
    start: int, stop: int, sums: Pointer, pd_gamma: Pointer, pd_beta: Pointer, rows: int, width: int
) -> None:
    for at in spans(start, stop):
        for_gamma = for_beta = zeros(np.float64)
        for row in range(rows):
            for_gamma += cast(sums[at + row * width], np.float64)
            for_beta += cast(sums[at + (rows + row) * width], np.float64)
        pd_gamma[at], pd_beta[at] = for_gamma, for_beta


def _backward(
    inputs: tuple[Operand, ...],
    gamma: Operand | None,
    pd_x: Operand | None,
    pd_parameters: tuple[Operand, ...],
    *,
    rstd: bool = False,
) -> Actions:
    _, x, _, mean = inputs
    first_axis = first_normalized_axis(x.shape, mean.shape)
    rows, width = mean.size, x.size // mean.size
    parameter_count = (gamma or pd_parameters[0]).size
    period = max(parameter_count // width, 1)
    gamma = yield from _over_rows(gamma, x.shape, first_axis)
    block = round_up(min(ceil_div(rows, 4), _ROWS_PER_PARTIAL_SUM * period), period)
    blocks = ceil_div(rows, block)
    # Among a few long sums all may cancel, which would leave float32's rounding in plain sight.
    summed_as = float64 if parameter_count < LANES else float32
    sums = temporary((2, blocks, period * width), summed_as) if pd_parameters else None
    launch = _gradients.over(blocks, cost=block * (2 * width + 48))
    yield launch(*inputs, gamma, pd_x, sums, _Rows(rows, width, period, block, int(rstd)))
    if sums:
        terms = sums.size // 2 // parameter_count
        launch = _add_up.over(parameter_count, cost=2 * terms, multiple=LANES)
        yield launch(sums, *pd_parameters, terms, parameter_count)


@plans("LayerNormGrad")
def _layer_norm_grad(*operands: Operand) -> Actions:
    return _backward(operands[:4], operands[4], operands[5], operands[6:])


@plans("LayerNormGradV3")
def _layer_norm_grad_v3(*operands: Operand, output_mask: object) -> Actions:
    return _backward(operands[:4], operands[4], operands[5], operands[6:], rstd=True)


@plans("LayerNormXBackprop")
def _layer_norm_x_backprop(*operands: Operand) -> Actions:
    return _backward(operands[:4], operands[4], operands[5], ())


@plans("LayerNormBetaGammaBackprop")
def _layer_norm_beta_gamma_backprop(*operands: Operand, shape_gamma: Ints) -> Actions:
    return _backward(operands[:4], None, None, operands[4:])
