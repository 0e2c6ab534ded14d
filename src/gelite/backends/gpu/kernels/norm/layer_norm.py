"""Layer and RMS normalisation, and the gradients of the first.

A parameter covers `period` rows and then repeats; one that is shorter than a row is expanded first.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.kernels.sums import add_up
from gelite.backends.gpu.runtime.language import (
    Number,
    Pointer,
    Sizes,
    Values,
    average,
    block_at,
    extent,
    groups_of,
    inverse_root,
    load,
    load_factor,
    program,
    share,
    store,
    sum_along,
)
from gelite.backends.gpu.runtime.launching import expanded, temporary_pair
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import Groups, holding, persistent, streaming
from gelite.core.dtypes import Array
from gelite.core.rules import Ints
from gelite.ops.norm.layer_norm import GRADIENT_EPSILON, first_normalized_axis

_GRADIENT_EPSILON = tl.constexpr(GRADIENT_EPSILON)


@triton.jit
def _forward_kernel(
    rows: Sizes,
    TILE: tl.constexpr,
    x: Pointer,
    gamma: Pointer,
    beta: Pointer,
    period: Number,
    y: Pointer,
    means: Pointer,
    spreads: Pointer,
    epsilon: Number,
    RSTD: tl.constexpr,
) -> None:
    """Without `means` this is RMS normalisation. `rest` is what the rounded mean missed."""
    row = groups_of(program(), TILE)
    zeros = tl.zeros(row.shape, tl.float64)
    total, deviations, squares = zeros, zeros, zeros
    if means is not None:
        for start in range(0, extent(rows, TILE), TILE.block):
            at, live, along = block_at(start, row, rows, TILE)
            total += sum_along(load(x + at, live), TILE)
    mean = 0.0 if means is None else average(total, rows.length)
    for start in range(0, extent(rows, TILE), TILE.block):
        at, live, along = block_at(start, row, rows, TILE)
        d = tl.where(live, load(x + at, live) - mean, 0.0)
        deviations += sum_along(d, TILE)
        squares += sum_along(d * d, TILE)
    rest = 0.0 if means is None else average(deviations, rows.length)
    variance = average(squares, rows.length) - rest * rest
    variance = tl.where(variance < 0, 0.0, variance)
    rstd = inverse_root(variance + epsilon)
    for start in range(0, extent(rows, TILE), TILE.block):
        at, live, along = block_at(start, row, rows, TILE)
        place = row % period * rows.length + along
        values = (load(x + at, live) - mean - rest) * rstd * load_factor(gamma, place, live, False)
        if beta is not None:
            values += load(beta + place, live)
        store(y + at, values, live)
    store(spreads + row, rstd if RSTD else variance, row < rows.total)
    if means is not None:
        # Beside a small mean, `rest` is only the rounding of the deviations.
        store(means + row, tl.where(mean * mean > variance, mean + rest, mean), row < rows.total)


def _over_rows(parameter: Tensor | None, x: Tensor, first_axis: int) -> Tensor | None:
    if parameter is None or parameter.ndim >= x.ndim - first_axis:
        return parameter
    return expanded(parameter, x.shape[first_axis:])


def _period(parameter: Tensor | None, rows: Groups) -> int:
    return 1 if parameter is None else max(parameter.numel() // max(rows.length, 1), 1)


def _forward(
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    outputs: tuple[Tensor | None, ...],
    first_axis: int,
    epsilon: float,
    *,
    rstd: bool,
) -> None:
    first_axis %= x.ndim
    rows = Groups.along(x.shape, first_axis, x.ndim)
    gamma, beta = _over_rows(gamma, x, first_axis), _over_rows(beta, x, first_axis)
    period = _period(gamma, rows)
    holding(rows).launch(_forward_kernel, x, gamma, beta, period, *outputs, epsilon, rstd)


@launches("LayerNorm")
def _layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, *outputs: Tensor, **attrs: Any) -> None:
    _forward(x, gamma, beta, outputs, attrs["begin_norm_axis"], attrs["epsilon"], rstd=False)


@launches("LayerNormV3")
def _layer_norm_v3(x: Tensor, gamma: Tensor, beta: Tensor, *outputs: Tensor, **attrs: Any) -> None:
    _forward(x, gamma, beta, outputs, attrs["begin_norm_axis"], attrs["epsilon"], rstd=True)


@launches("LayerNormV4")
def _layer_norm_v4(
    x: Tensor,
    normalized_shape: Array,
    gamma: Tensor | None,
    beta: Tensor | None,
    *outputs: Tensor,
    epsilon: float,
) -> None:
    _forward(x, gamma, beta, outputs, -normalized_shape.size, epsilon, rstd=True)


@launches("RmsNorm")
def _rms_norm(x: Tensor, gamma: Tensor, y: Tensor, rstd: Tensor, *, epsilon: float) -> None:
    _forward(x, gamma, None, (y, None, rstd), -gamma.ndim, epsilon, rstd=True)


@triton.jit
def _load_rstd(spread: Pointer, live: Values, RSTD: tl.constexpr) -> Values:
    values = load(spread, live)
    return values if RSTD else inverse_root(values + _GRADIENT_EPSILON)


@triton.jit
def _input_gradient_kernel(
    rows: Sizes,
    TILE: tl.constexpr,
    dy: Pointer,
    x: Pointer,
    spreads: Pointer,
    means: Pointer,
    RSTD: tl.constexpr,
    gamma: Pointer,
    period: Number,
    pd_x: Pointer,
    gamma_sums: Pointer,
    beta_sums: Pointer,
) -> None:
    """With `gamma_sums`, rows fit a block, and each program also sums the columns of its rows."""
    for_gamma = tl.full((TILE.groups, TILE.block), 0.0, tl.float32)
    for_beta = tl.full((TILE.groups, TILE.block), 0.0, tl.float32)
    tiles = (tl.cast(rows.total, tl.int64) + TILE.groups - 1) // TILE.groups
    for tile in tl.range(program(), tiles, tl.num_programs(0), num_stages=1):
        row = groups_of(tl.cast(tile, tl.int64), TILE)
        mean = load(means + row, row < rows.total)
        rstd = _load_rstd(spreads + row, row < rows.total, RSTD)
        zeros = tl.zeros(row.shape, tl.float64)
        sum_g, sum_gd, sum_x = zeros, zeros, zeros
        for start in range(0, extent(rows, TILE), TILE.block):
            at, live, along = block_at(start, row, rows, TILE)
            incoming, values = load(dy + at, live), load(x + at, live)
            d = tl.where(live, values - mean, 0.0)
            g = incoming * load(gamma + row % period * rows.length + along, live)
            sum_g += sum_along(g, TILE)
            sum_gd += sum_along(g * d, TILE)
            sum_x += sum_along(values.to(tl.float64), TILE)
            if gamma_sums is not None:
                for_gamma += incoming * d * rstd
                for_beta += incoming
        # In float32 this would be all rounding, whose sign decides between inf and NaN.
        sum_d = sum_x - mean.to(tl.float64) * rows.length
        # Scaling by rstd comes last, as its cube alone can leave the range of float32.
        slope = -rstd * rstd * average(sum_gd, rows.length)
        intercept = -average(sum_g + slope * sum_d, rows.length)
        for start in range(0, extent(rows, TILE), TILE.block):
            at, live, along = block_at(start, row, rows, TILE)
            g = load(dy + at, live) * load(gamma + row % period * rows.length + along, live)
            store(pd_x + at, ((load(x + at, live) - mean) * slope + (g + intercept)) * rstd, live)
    if gamma_sums is not None:
        column = tl.arange(0, TILE.block)
        place = program() * rows.length + column
        store(gamma_sums + place, tl.sum(for_gamma.to(tl.float64), 0), column < rows.length)
        store(beta_sums + place, tl.sum(for_beta.to(tl.float64), 0), column < rows.length)


@triton.jit
def _parameter_gradient_kernel(
    columns: Sizes,
    TILE: tl.constexpr,
    dy: Pointer,
    x: Pointer,
    spreads: Pointer,
    means: Pointer,
    RSTD: tl.constexpr,
    width: Number,
    ONE_ROW: tl.constexpr,
    gamma_sums: Pointer,
    beta_sums: Pointer,
) -> None:
    """A column is all that one element of gamma multiplied. With `ONE_ROW`, gamma spans a row."""
    column = groups_of(program(), TILE)
    at, live, along = block_at(0, column, columns, TILE)
    for_gamma, for_beta = tl.zeros(at.shape, tl.float32), tl.zeros(at.shape, tl.float32)
    first, end, step = share(columns, TILE)
    for start in range(first, end, step):
        at, live, along = block_at(start, column, columns, TILE)
        row = along if ONE_ROW else at // width
        exists = along < columns.length if ONE_ROW else live
        d, incoming = load(x + at, live) - load(means + row, exists), load(dy + at, live)
        for_gamma += incoming * d * _load_rstd(spreads + row, exists, RSTD)
        for_beta += incoming
    place = program(1) * columns.total + column
    store(gamma_sums + place, sum_along(for_gamma, TILE), column < columns.total)
    store(beta_sums + place, sum_along(for_beta, TILE), column < columns.total)


def _backward(
    saved: list[Tensor],
    gamma: Tensor | None,
    pd_x: Tensor | None,
    pd_parameters: tuple[Tensor, ...],
    *,
    rstd: bool,
) -> None:
    _, x, _, mean = saved
    first_axis = first_normalized_axis(x.shape, mean.shape)
    rows = Groups.along(x.shape, first_axis, x.ndim)
    count = pd_parameters[0].numel() if pd_parameters else 0
    sums = None
    if pd_x is not None:
        tiling, gamma = holding(rows, crowded=True), _over_rows(gamma, x, first_axis)
        programs = tiling.tiles
        if tiling.tile.whole and count == rows.length > 0:
            tiling, programs = persistent(tiling)
            sums = temporary_pair(x, programs, count)
        arguments = gamma, _period(gamma, rows), pd_x, *((None, None) if sums is None else sums)
        tiling.launch(_input_gradient_kernel, *saved, rstd, *arguments, programs=programs)
    if not count:
        return
    if sums is None:
        tiling = streaming(Groups(count, x.numel() // count, count))
        sums = temporary_pair(x, tiling.parts, count)
        one_row = count == rows.length
        tiling.launch(_parameter_gradient_kernel, *saved, rstd, rows.length, one_row, *sums)
    for partials, gradient in zip(sums, pd_parameters, strict=True):
        add_up(partials, gradient)


@launches("LayerNormGrad")
def _layer_norm_grad(*tensors: Tensor) -> None:
    *saved, gamma, pd_x, pd_gamma, pd_beta = tensors
    _backward(saved, gamma, pd_x, (pd_gamma, pd_beta), rstd=False)


@launches("LayerNormGradV3")
def _layer_norm_grad_v3(*tensors: Tensor, output_mask: object) -> None:
    *saved, gamma, pd_x, pd_gamma, pd_beta = tensors
    _backward(saved, gamma, pd_x, (pd_gamma, pd_beta), rstd=True)


@launches("LayerNormXBackprop")
def _layer_norm_x_backprop(*tensors: Tensor) -> None:
    *saved, gamma, pd_x = tensors
    _backward(saved, gamma, pd_x, (), rstd=False)


@launches("LayerNormBetaGammaBackprop")
def _layer_norm_beta_gamma_backprop(*tensors: Tensor, shape_gamma: Ints) -> None:
    *saved, pd_gamma, pd_beta = tensors
    _backward(saved, None, None, (pd_gamma, pd_beta), rstd=False)
