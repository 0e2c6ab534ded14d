"""Kernels of batch normalisation."""

import math
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.norm.channels import Segments, transform
from gelite.backends.cpu.kernels.norm.moments import moments, wide
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, host, plans, temporary
from gelite.backends.cpu.simd import Pointer, select, spans, sqrt
from gelite.core.dtypes import float32
from gelite.ops.norm.batch_norm import channel_axes, fused_channel_axes


@kernel
def _coefficients(
    start: int,
    stop: int,
    scale: Pointer,
    offset: Pointer,
    mean: Pointer,
    variance: Pointer,
    epsilon: float,
    shifts: Pointer,
    factors: Pointer,
    offsets: Pointer,
) -> None:
    for at in spans(start, stop):
        factor = wide(scale, at) / sqrt(wide(variance, at) + epsilon)
        shifts[at], factors[at] = mean[at], factor
        # The offset makes up for what the mean loses in float32.
        lost = (wide(shifts, at) - wide(mean, at)) * factor
        offsets[at] = wide(offset, at) + select(abs(lost) < math.inf, lost, 0.0)


def _normalize(
    segments: Segments,
    x: Operand,
    y: Operand,
    *parameters: Operand,
    epsilon: float,
    alpha: float = 1.0,
) -> Actions:
    """`parameters` are the scale, offset, mean and variance."""
    channels = parameters[0].size
    shift, factor, offset = (temporary((channels,), float32) for _ in range(3))
    yield _coefficients.over(channels, cost=4)(*parameters, epsilon, shift, factor, offset)
    yield from transform(segments, x, y, shift, factor, offset, alpha)


@kernel
def _report(
    start: int,
    stop: int,
    statistic: Pointer,
    reserve: Pointer,
    batch: Pointer,
    weight: float,
    running: Pointer,
    running_weight: float,
) -> None:
    for at in spans(start, stop):
        reserve[at] = statistic[at]
        blend = wide(statistic, at) * weight
        if running is not None:
            blend += wide(running, at) * running_weight
        batch[at] = blend


@plans("BNInfer")
def _bn_infer(x: Operand, *operands: Operand, epsilon: float, data_format: str) -> Actions:
    *parameters, y = operands
    segments = Segments.of(x.shape, channel_axes(x.rank, data_format))
    return _normalize(segments, x, y, *parameters, epsilon=epsilon)


@plans("FusedBatchNormV2", "BatchNorm")
def _fused(
    x: Operand,
    scale: Operand,
    offset: Operand,
    mean: Operand,
    variance: Operand,
    y: Operand,
    *small: Operand,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
) -> Actions:
    segments = Segments.of(x.shape, fused_channel_axes(x.rank, data_format))
    statistics, f, unbiasing = (mean, variance), 1.0, 1.0
    if is_training:
        statistics = yield from moments(segments, x)
        count = x.size // scale.size
        f, unbiasing = exponential_avg_factor, count / max(count - 1, 1)
    yield from _normalize(segments, x, y, scale, offset, *statistics, epsilon=epsilon)
    for i, (running, weight) in enumerate([(mean, f), (variance, f * unbiasing)]):
        blend = weight, None if f == 1 else running, 1 - f
        yield _report.over(scale.size)(statistics[i], small[i + 2], small[i], *blend)
    for placeholder in small[4:]:
        yield host(np.copyto, placeholder, 0)


@plans("legacy.FusedBatchNormV2")
def _legacy(
    x: Operand,
    scale: Operand,
    b: Operand,
    mean: Operand,
    variance: Operand,
    y: Operand,
    *,
    epsilon: float,
    use_global_stats: bool,
    alpha: float,
    **_: Any,
) -> Actions:
    segments = Segments.of(x.shape, (1,))
    if not use_global_stats:
        mean, variance = yield from moments(segments, x)
    yield from _normalize(segments, x, y, scale, b, mean, variance, epsilon=epsilon, alpha=alpha)
