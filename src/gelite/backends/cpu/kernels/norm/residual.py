"""Kernels of the normalisations that begin with a sum, and of the gradient of RmsNorm."""

import math
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.groups import SUM_BLOCK
from gelite.backends.cpu.kernels.norm.layer_norm import row_moments
from gelite.backends.cpu.kernels.reductions.reduce import sum_over
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    as_stored,
    cast,
    fma,
    inline,
    offset_of,
    prefetch,
    spans,
    sum_lanes,
    zeros,
)
from gelite.core.dtypes import float32, float64
from gelite.core.rules import ceil_div

_ROWS_PER_PARTIAL_SUM = 32


class Norm(NamedTuple):
    """Rows of `width`, and what they are scaled by."""

    width: int
    epsilon: float
    gamma: Pointer


@inline
def _rstd_of_squares(row: Pointer, norm: Norm) -> float:
    return 1 / math.sqrt(row_moments(row, norm.width, 0.0)[1] + norm.epsilon)


@kernel
def _stepwise_rms_norm(start: int, stop: int, x: Pointer, y: Pointer, norm: Norm) -> None:
    for first in range(start * norm.width, stop * norm.width, norm.width):
        rstd = _rstd_of_squares(x + first, norm)
        for at in spans(norm.width):
            y[at + first] = as_stored(x[at + first] * rstd, y) * norm.gamma[at]


@plans("fused.RmsNorm")
def _fused_rms_norm(x: Operand, gamma: Operand, y: Operand, *, epsilon: float) -> Actions:
    launch = _stepwise_rms_norm.over(x.size // gamma.size, cost=gamma.size + 48)
    yield launch(x, y, Norm(gamma.size, epsilon, gamma))


@kernel
def _add_and_scale(
    start: int,
    stop: int,
    x1: Pointer,
    x2: Pointer,
    y: Pointer,
    rstds: Pointer,
    x: Pointer,
    norm: Norm,
) -> None:
    for row in range(start, stop):
        first = row * norm.width
        for at in spans(first, first + norm.width):
            prefetch(y, offset_of(at))
            x[at] = x1[at] + x2[at]
        rstds[row] = rstd = _rstd_of_squares(x + first, norm)
        for at in spans(norm.width):
            prefetch(x1, offset_of(at) + first + norm.width)
            prefetch(x2, offset_of(at) + first + norm.width)
            y[at + first] = x[at + first] * rstd * norm.gamma[at]


@plans("AddRmsNorm")
def _add_rms_norm(
    x1: Operand, x2: Operand, gamma: Operand, *outputs: Operand, epsilon: float
) -> Actions:
    launch = _add_and_scale.over(x1.size // gamma.size, cost=2 * gamma.size + 48)
    yield launch(x1, x2, *outputs, Norm(gamma.size, epsilon, gamma))


class Standardised(NamedTuple):
    y: Pointer
    means: Pointer
    rstds: Pointer
    x: Pointer


@kernel
def _add_and_standardise(
    start: int,
    stop: int,
    x1: Pointer,
    x2: Pointer,
    beta: Pointer,
    bias: Pointer,
    bias_stride: int,
    results: Standardised,
    norm: Norm,
    sums: Pointer,
) -> None:
    for row in range(start, stop):
        first, lanes = row * norm.width, zeros(sums)
        for at in spans(norm.width):
            prefetch(results.y, offset_of(at) + first)
            total = x1[at + first] + x2[at + first]
            if bias is not None:
                total += bias[at + row * bias_stride]
            results.x[at + first] = sums[at] = total
            lanes += total
        # Moments about a point near the mean do not cancel.
        guess = sum_lanes(lanes) * np.float32(1 / norm.width)
        origin = guess if abs(guess) < math.inf else 0.0
        rest, squares = row_moments(sums, norm.width, origin)
        variance = squares - rest * rest
        rstd = 1 / math.sqrt((0.0 if variance < 0 else variance) + norm.epsilon)
        results.means[row], results.rstds[row] = origin + rest, rstd
        for at in spans(norm.width):
            prefetch(x1, offset_of(at) + first + norm.width)
            prefetch(x2, offset_of(at) + first + norm.width)
            normalized = fma(sums[at] - origin, rstd, -rest * rstd)
            results.y[at + first] = fma(normalized, norm.gamma[at], beta[at])


@plans("AddLayerNorm")
def _add_layer_norm(
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    beta: Operand,
    bias: Operand | None,
    *outputs: Operand,
    **attrs: Any,
) -> Actions:
    width, norm = gamma.size, Norm(gamma.size, attrs["epsilon"], gamma)
    stride = width if bias and bias.size > width else 0
    launch = _add_and_standardise.over(x1.size // width, cost=2 * width + 48)
    yield launch(x1, x2, beta, bias, stride, Standardised(*outputs), norm, Scratch(float32, width))


@kernel
def _rms_gradients(
    start: int,
    stop: int,
    dy: Pointer,
    x: Pointer,
    rstds: Pointer,
    gamma: Pointer,
    dx: Pointer,
    partial_sums: Pointer,
    rows: int,
    block: int,
    width: int,
) -> None:
    """An item is a block of rows, with a partial sum of its own for dgamma."""
    for item in range(start, stop):
        sums = partial_sums + item * width
        for at in spans(width):
            sums[at] = 0.0
        for row in range(item * block, min((item + 1) * block, rows)):
            first, rstd, total = row * width, rstds[row], 0.0
            for begin in range(0, width, SUM_BLOCK):
                lanes = zeros(x)
                for at in spans(begin, min(begin + SUM_BLOCK, width)):
                    prefetch(dx, offset_of(at) + first)
                    product = dy[at + first] * (x[at + first] * rstd)
                    sums[at] += cast(product, sums)
                    lanes = fma(product, gamma[at], lanes)
                total += sum_lanes(lanes)
            for at in spans(width):
                prefetch(dy, offset_of(at) + first + width)
                prefetch(x, offset_of(at) + first + width)
                gradient = dy[at + first] * gamma[at]
                dx[at + first] = fma(x[at + first] * rstd, -total / width, gradient) * rstd


@plans("RmsNormGrad")
def _rms_norm_grad(
    dy: Operand, x: Operand, rstd: Operand, gamma: Operand, dx: Operand, dgamma: Operand
) -> Actions:
    rows, width = rstd.size, gamma.size
    block = min(ceil_div(rows, 4), _ROWS_PER_PARTIAL_SUM)
    blocks = ceil_div(rows, block)
    sums = temporary((blocks, width), float64 if width < LANES else float32)
    launch = _rms_gradients.over(blocks, cost=block * (2 * width + 48))
    yield launch(dy, x, rstd, gamma, dx, sums, rows, block, width)
    yield from sum_over(sums, (0,), dgamma)
