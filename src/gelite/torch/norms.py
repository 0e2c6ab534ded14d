"""Layer normalisation and local response normalisation."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gelite import ops
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.torch.library import gradient_of, like_first, registered, widened


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """LayerNormV3 over the last axes; the backward pass is LayerNormGradV3."""
    shape = tuple(
        normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
    )
    if not shape or input.shape[-len(shape) :] != shape:
        raise ArgumentError(
            f"layer_norm: normalized_shape must match the last axes of input, "
            f"{tuple(input.shape)}, got {shape}"
        )
    for name, given in (("weight", weight), ("bias", bias)):
        if given is not None and given.shape != shape:
            raise ArgumentError(
                f"layer_norm: {name} must have shape {shape}, got {tuple(given.shape)}"
            )
    rows, width = math.prod(input.shape[: -len(shape)]), math.prod(shape)
    # Float32 parameters make the statistics, on which the gradient rests, float32 too.
    gamma = widened(input.new_ones(width) if weight is None else weight.reshape(width))
    beta = widened(input.new_zeros(width) if bias is None else bias.reshape(width))
    y = _layer_norm(input.reshape(rows, width), gamma, beta, eps)[0]
    return y.view(input.shape)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """LRN across axis 1, over an odd number of channels; the backward pass is LRNGrad.

    As in PyTorch, and unlike in `ops.LRN`, `alpha` is divided by `size`.
    """
    if size < 1 or size % 2 == 0:
        raise UnsupportedError(f"local_response_norm: size must be odd and positive, got {size}")
    if input.ndim < 3:
        raise ArgumentError(
            f"local_response_norm: input must have rank 3 or more, got shape {tuple(input.shape)}"
        )
    y = _lrn(input.flatten(2).unsqueeze(3), size // 2, k, alpha / size, beta)
    return y.view(input.shape)


def _layer_norm_outputs(x: Tensor, gamma: Tensor, *others: Any) -> tuple[Tensor, ...]:
    return like_first(x), gamma.new_empty(x.shape[0], 1), gamma.new_empty(x.shape[0], 1)


@registered(_layer_norm_outputs)
def _layer_norm(
    x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    y, mean, rstd = ops.LayerNormV3(
        x, gamma, beta, begin_norm_axis=1, begin_params_axis=1, epsilon=epsilon
    )
    return y, mean, rstd


@registered(lambda dy, x, rstd, mean, gamma: (like_first(x), like_first(gamma), like_first(gamma)))
def _layer_norm_grad(
    dy: Tensor, x: Tensor, rstd: Tensor, mean: Tensor, gamma: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    pd_x, pd_gamma, pd_beta = ops.LayerNormGradV3(dy, x, rstd, mean, gamma)
    return pd_x, pd_gamma, pd_beta


@gradient_of(_layer_norm, saving=lambda x, gamma, beta, eps, y, mean, rstd: (x, rstd, mean, gamma))
def _layer_norm_backward(dy: Tensor, *saved: Tensor) -> Any:
    return _layer_norm_grad(dy, *saved)


@registered()
def _lrn(x: Tensor, radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    return ops.LRN(x, depth_radius=radius, bias=bias, alpha=alpha, beta=beta)


@registered()
def _lrn_grad(
    grad: Tensor, x: Tensor, radius: int, bias: float, alpha: float, beta: float, y: Tensor
) -> Tensor:
    return ops.LRNGrad(grad, x, y, depth_radius=radius, bias=bias, alpha=alpha, beta=beta)


@gradient_of(_lrn, saving=lambda *everything: everything)
def _lrn_backward(*arguments: Any) -> Any:
    return [_lrn_grad(*arguments)]
