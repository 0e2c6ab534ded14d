import math
from functools import partial

import torch

from tests.answers import NoAnswer, answer


def listed(values):
    return torch.as_tensor(values, dtype=torch.int64).flatten().tolist()


def mean(x, axes, keepdim):
    return (
        x.mean(axes, keepdim) if x.is_floating_point() else x.double().mean(axes, keepdim).trunc()
    )


def product(x, axes, keepdim):
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = x.prod(axis, keepdim)
    return x


def reduce(function, x, axes, keep_dims):
    return function(x, listed(axes), keep_dims)


for name, function in {
    "Sum": torch.sum,
    "Mean": mean,
    "Prod": product,
    "Max": torch.amax,
    "Min": torch.amin,
    "All": torch.all,
    "Any": torch.any,
}.items():
    answer(f"Reduce{name}", f"Reduce{name}D")(partial(reduce, function))


@answer("ReduceLogSumExp")
def log_sum_exp(x, axes, keep_dims):
    return x.double().logsumexp(listed(axes), keep_dims)


@answer("ReduceMeanWithCast")
def mean_with_cast(x, axes, keep_dims, dtype):
    x = x if dtype is None else x.to(getattr(torch, dtype.name)).double()
    return mean(x, listed(axes), keep_dims)


@answer("Cumsum", "CumsumD")
def cumsum(x, axis, exclusive, reverse):
    flipped = [int(axis)] * reverse
    sums = x.flip(flipped).cumsum(int(axis)).flip(flipped)
    return sums - x if exclusive else sums


@answer("LpNormV2")
def lp_norm(x, p, axes, keepdim):
    order = p * math.inf if abs(p) > 1e9 else p
    return torch.linalg.vector_norm(x, order, axes or None, keepdim)


def require_freedom(x, dim, correction):
    if math.prod(x.shape[axis] for axis in dim or range(x.ndim)) <= correction:
        raise NoAnswer


@answer("ReduceStdV2")
def std(x, dim, correction, keepdim):
    require_freedom(x, dim, correction)
    return torch.std_mean(x, dim or None, correction=correction, keepdim=keepdim)


@answer("ReduceStdWithMean")
def std_with_mean(x, mean, dim, unbiased, keepdim, invert, epsilon, correction):
    correction = int(unbiased) if correction == 1 else correction
    require_freedom(x, dim, correction)
    norm = torch.linalg.vector_norm(x - mean, 2, dim or None, keepdim)
    std = norm / math.sqrt(x.numel() / norm.numel() - correction)
    return (std * std + epsilon).rsqrt() if invert else std


answer("FFT")(lambda x: torch.fft.fft(x))
answer("FFT2D")(lambda x: torch.fft.fft2(x))
