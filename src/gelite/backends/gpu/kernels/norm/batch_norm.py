"""Batch normalisation. In every layout, group `g` belongs to channel `g % channels`."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.kernels.sums import columns_of, sum_of
from gelite.backends.gpu.runtime.language import (
    INFINITY,
    Number,
    Pointer,
    Record,
    Sizes,
    block_at,
    groups_of,
    load,
    program,
    scalar,
    share,
    store,
    sum_along,
)
from gelite.backends.gpu.runtime.launching import temporary, temporary_pair
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import Groups, holding, streaming
from gelite.core.rules import Ints
from gelite.ops.norm.batch_norm import channel_axes, fused_channel_axes


class _Running(NamedTuple):
    """The running statistics: the old ones if they count, and where the new ones go, if at all."""

    factor: float = 1.0
    old_means: Tensor | None = None
    old_variances: Tensor | None = None
    new_means: Tensor | None = None
    new_variances: Tensor | None = None


@triton.jit
def _moments_kernel(
    groups: Sizes,
    TILE: tl.constexpr,
    x: Pointer,
    channels: Number,
    origins: Pointer,
    sums: Pointer,
    squares: Pointer,
) -> None:
    """In float64, and about one of the channel's values, one pass gives both moments."""
    group = groups_of(program(), TILE)
    exists, channel = group < groups.total, group % channels
    leading = channel // groups.inner * groups.length * groups.inner + channel % groups.inner
    origin = load(x + leading, exists & (leading < tl.cast(groups.total, tl.int64) * groups.length))
    origin = tl.where(tl.abs(origin) < INFINITY, origin, 0.0).to(tl.float64)
    at, live, _along = block_at(0, group, groups, TILE)
    lanes, square_lanes = tl.zeros(at.shape, tl.float64), tl.zeros(at.shape, tl.float64)
    first, end, step = share(groups, TILE)
    for start in range(first, end, step):
        at, live, _along = block_at(start, group, groups, TILE)
        d = tl.where(live, load(x + at, live).to(tl.float64) - origin, 0.0)
        lanes += d
        square_lanes += d * d
    place = program(1) * groups.total + group
    tl.store(sums + place, sum_along(lanes, TILE), exists)
    tl.store(squares + place, sum_along(square_lanes, TILE), exists)
    tl.store(origins + group, origin, place < channels)


@triton.jit
def _statistics_kernel(
    partials: Sizes,
    TILE: tl.constexpr,
    origins: Pointer,
    sums: Pointer,
    squares: Pointer,
    count: Number,
    means: Pointer,
    rests: Pointer,
    variances: Pointer,
    running: Record,
) -> None:
    """`rests` gets what the means lose in float32."""
    channel = groups_of(program(), TILE)
    exists, n = channel < partials.total, tl.zeros(channel.shape, tl.float64) + count
    shift = sum_of(sums, channel, partials, TILE) / n
    mean = tl.load(origins + channel, exists & (n > 0), 0.0) + shift
    variance = sum_of(squares, channel, partials, TILE) / n - shift * shift
    variance = tl.where(variance < 0, 0.0, variance)
    store(means + channel, tl.where(n > 0, mean, 0.0), exists)
    store(rests + channel, mean - mean.to(tl.float32), exists)
    store(variances + channel, tl.where(n > 0, variance, 0.0), exists)
    variance = variance * n / tl.maximum(n - 1.0, 1.0)
    if running.old_means is not None:
        f = scalar(running.factor).to(tl.float64)
        mean = (1.0 - f) * load(running.old_means + channel, exists) + f * mean
        variance = (1.0 - f) * load(running.old_variances + channel, exists) + f * variance
    if running.new_means is not None:
        store(running.new_means + channel, mean, exists)
        store(running.new_variances + channel, variance, exists)


@triton.jit
def _normalize_kernel(
    groups: Sizes,
    TILE: tl.constexpr,
    x: Pointer,
    channels: Number,
    scales: Pointer,
    offsets: Pointer,
    means: Pointer,
    rests: Pointer,
    variances: Pointer,
    epsilon: Number,
    alpha: Number,
    y: Pointer,
) -> None:
    # The last tiles come first, as the pass for the moments has left them in the cache.
    group = groups_of(tl.num_programs(0) - 1 - program(), TILE)
    exists, channel = group < groups.total, group % channels
    mean, offset = load(means + channel, exists), load(offsets + channel, exists) * alpha
    rest = 0.0 if rests is None else load(rests + channel, exists)
    deviation = tl.sqrt_rn(load(variances + channel, exists) + epsilon)
    scale = tl.div_rn(load(scales + channel, exists) * alpha, deviation)
    first, end, step = share(groups, TILE)
    for start in range(first, end, step):
        at, live, _along = block_at(start, group, groups, TILE)
        store(y + at, (load(x + at, live) - mean - rest) * scale + offset, live)


def _groups(x: Tensor, channels: Ints) -> Groups:
    if len(channels) == 2:
        return Groups.along(x.shape, 2, 4)
    planes = Groups.along(x.shape, channels[0] + 1, x.ndim)
    return Groups.along(x.shape, 0, channels[0]) if planes.length == 1 else planes


def _normalize(x: Tensor, axes: Ints, scale: Tensor, *arguments: Tensor | float | None) -> None:
    streaming(_groups(x, axes)).launch(_normalize_kernel, x, scale.numel(), scale, *arguments)


def _measure(x: Tensor, axes: Ints, mean: Tensor, variance: Tensor, running: _Running) -> Tensor:
    """Fill `mean` and `variance`, and return what `mean` has lost to rounding."""
    channels, tiling = mean.numel(), streaming(_groups(x, axes))
    origins, rests = temporary(x, channels, dtype=torch.float64), temporary(x, channels)
    moments = temporary_pair(x, tiling.parts, tiling.groups.total, dtype=torch.float64)
    tiling.launch(_moments_kernel, x, channels, origins, *moments)
    count = x.numel() // max(channels, 1)
    holding(columns_of(moments[0], channels), crowded=True).launch(
        _statistics_kernel, origins, *moments, count, mean, rests, variance, running
    )
    return rests


@launches("BNInfer")
def _bn_infer(x: Tensor, *tensors: Tensor, epsilon: float, data_format: str) -> None:
    scale, offset, mean, variance, y = tensors
    axes = channel_axes(x.ndim, data_format)
    _normalize(x, axes, scale, offset, mean, None, variance, epsilon, 1.0, y)


@launches("FusedBatchNormV2")
def _fused(
    x: Tensor,
    *tensors: Any,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
) -> None:
    scale, offset, mean, variance, y, batch_mean, batch_variance, mu, v = tensors
    axes, rests = fused_channel_axes(x.ndim, data_format), None
    if is_training:
        running = _Running(exponential_avg_factor, mean, variance, batch_mean, batch_variance)
        if exponential_avg_factor == 1:
            running = running._replace(old_means=None, old_variances=None)
        rests = _measure(x, axes, mu, v, running)
    else:
        for copy, source in zip(tensors[-4:], (mean, variance) * 2, strict=True):
            copy.copy_(source)
    _normalize(x, axes, scale, offset, mu, rests, v, epsilon, 1.0, y)


@launches("BatchNorm")
def _batch_norm(*tensors: Any, **attrs: Any) -> None:
    _fused(*tensors[:-1], **attrs)
    tensors[-1].zero_()


@launches("legacy.FusedBatchNormV2")
def _legacy(
    x: Tensor, *tensors: Any, epsilon: float, use_global_stats: bool, alpha: float, **unused: float
) -> None:
    scale, offset, mean, variance, y = tensors
    rests = None
    if not use_global_stats:
        mean, variance = temporary_pair(x, x.shape[1])
        rests = _measure(x, (1,), mean, variance, _Running())
    _normalize(x, (1,), scale, offset, mean, rests, variance, epsilon, alpha, y)
