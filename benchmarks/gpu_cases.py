"""The cases of `python -m benchmarks.gpu`: the same work, for gelite and for PyTorch."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gelite import ops

aten = torch.ops.aten
SEEDS = {"seed": 1, "seed2": 2}


class Case(NamedTuple):
    """One piece of work. Each function gets the inputs.

    A `random` result cannot be compared with PyTorch's. `torch.compile` gets `formula`, if there
    is one, in place of `theirs`.
    """

    name: str
    inputs: tuple[Tensor, ...]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    random: bool = False
    formula: Callable[..., Any] | None = None


def cases(elements: int, dtype: torch.dtype, device: str) -> Iterator[Case]:
    """At 2**26 elements, the usual matrix is 16384 x 4096."""
    torch.manual_seed(0)
    width = 2 ** int(math.log2(elements) / 2 - 1)
    x, g = (torch.randn(elements // width, width, device=device).to(dtype) for _ in range(2))
    for family in (_softmax, _losses, _norms, _adamw, _random):
        yield from family(x, g)


def _softmax(x: Tensor, g: Tensor) -> Iterator[Case]:
    short, wide = x.view(-1, min(64, x.shape[1])), x.view(-1, 16 * x.shape[1])
    middle = x.view(-1, 64, x.shape[1])
    for note, data in {"": x, " short rows": short, " wide rows": wide, " columns": middle}.items():
        yield Case(f"Softmax{note}", (data,), partial(ops.Softmax, axis=1), lambda x: x.softmax(1))
    yield Case("LogSoftmax", (x,), ops.LogSoftmax, lambda x: x.log_softmax(1))
    yield Case(
        "SoftmaxGrad",
        (x.softmax(1), g),
        ops.SoftmaxGrad,
        lambda p, g: aten._softmax_backward_data(g, p, 1, g.dtype),
    )
    yield Case(
        "LogSoftmaxGrad",
        (g, x.log_softmax(1)),
        ops.LogSoftmaxGrad,
        lambda g, y: aten._log_softmax_backward_data(g, y, 1, g.dtype),
    )


def _sparse_cross_entropy(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    log_p, index = x.log_softmax(1), labels[:, None]
    loss = -log_p.gather(1, index)
    return loss, log_p.exp_().scatter_add_(1, index, torch.full_like(loss, -1))


def _dense_cross_entropy(x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    log_p = x.log_softmax(1)
    return -(labels * log_p).sum(1), log_p.exp_().sub_(labels)


def _losses(x: Tensor, g: Tensor) -> Iterator[Case]:
    labels, p, t = g.argmax(1), x.sigmoid() * 0.9 + 0.05, g.sigmoid()
    pairs = {
        "SparseSoftmaxCrossEntropyWithLogits": ((x, labels), _sparse_cross_entropy),
        "SoftmaxCrossEntropyWithLogits": ((x, g.softmax(1)), _dense_cross_entropy),
        "SigmoidCrossEntropyWithLogits": (
            (x, t),
            partial(functional.binary_cross_entropy_with_logits, reduction="none"),
        ),
        "SigmoidCrossEntropyWithLogitsGrad": ((x, t, g), lambda x, t, g: (x.sigmoid() - t) * g),
        "SmoothL1Loss": ((x, t), partial(functional.smooth_l1_loss, reduction="none")),
        "SmoothL1LossGrad": (
            (x, t, g),
            lambda x, t, g: aten.smooth_l1_loss_backward(g, x, t, 0, 1),
        ),
        "BinaryCrossEntropy": ((p, t), functional.binary_cross_entropy),
        "MseLoss": ((x, t), functional.mse_loss),
    }
    for name, (inputs, theirs) in pairs.items():
        yield Case(name, inputs, getattr(ops, name), theirs)
    yield Case(
        "BinaryCrossEntropyGrad",
        (p, t, g),
        partial(ops.BinaryCrossEntropyGrad, reduction="none"),
        lambda p, t, g: aten.binary_cross_entropy_backward(g, p, t, None, 0),
    )


def _norms(x: Tensor, g: Tensor) -> Iterator[Case]:
    shape, gamma, beta = x.shape[1:], g[0].clone(), g[1].clone()
    yield Case(
        "LayerNorm",
        (x, gamma, beta),
        partial(ops.LayerNorm, begin_norm_axis=1, begin_params_axis=1, epsilon=1e-5),
        lambda x, gamma, beta: aten.native_layer_norm(x, shape, gamma, beta, 1e-5),
    )
    _, mean, rstd = aten.native_layer_norm(x, shape, gamma, beta, 1e-5)
    yield Case(
        "LayerNormGradV3",
        (g, x, rstd, mean, gamma),
        ops.LayerNormGradV3,
        lambda g, x, rstd, mean, gamma: aten.native_layer_norm_backward(
            g, x, shape, mean, rstd, gamma, gamma, [True] * 3
        ),
    )
    side = math.isqrt(x.shape[1])
    images = x.view(-1, 64, side, x.shape[1] // side)
    scale, offset = g.flatten()[:128].float().view(2, 64)
    yield Case(
        "FusedBatchNormV2 NCHW",
        (images, scale, offset),
        partial(ops.FusedBatchNormV2, data_format="NCHW", epsilon=1e-5),
        lambda x, *affine: functional.batch_norm(x, None, None, *affine, training=True),
    )
    yield Case(
        "FusedBatchNormV2 NHWC",
        (images.movedim(1, 3).contiguous(), scale, offset),
        partial(ops.FusedBatchNormV2, epsilon=1e-5),
        lambda x, *affine: functional.batch_norm(
            x.movedim(3, 1), None, None, *affine, training=True
        ).movedim(1, 3),
    )
    yield Case(
        "LRN",
        (images,),
        partial(ops.LRN, depth_radius=2, alpha=0.1, beta=0.75),
        # On the CPU, PyTorch has no 16-bit kernel for this.
        lambda x: functional.local_response_norm(x.float() if x.is_cpu else x, 5, alpha=0.5),
    )


def _adamw(x: Tensor, g: Tensor) -> Iterator[Case]:
    first_step = torch.ones((), device=x.device)

    def fused(var: Tensor, m: Tensor, v: Tensor, grad: Tensor) -> Tensor:
        rates = {"lr": 0.125, "beta1": 0.875, "beta2": 0.96875, "weight_decay": 0.0625, "eps": 1e-3}
        lists = [var], [grad], [m], [v], [], [first_step]
        torch._fused_adamw_(*lists, **rates, amsgrad=False, maximize=False)
        return var

    def formula(var: Tensor, m: Tensor, v: Tensor, grad: Tensor) -> Tensor:
        m.lerp_(grad, 0.125)
        v.lerp_(grad * grad, 0.03125)
        return var.mul_(1 - 0.125 * 0.0625).sub_(m / ((v * 32).sqrt() + 1e-3))

    yield Case(
        "ApplyAdamW",
        (x.clone(), g / 2, x.abs(), g),
        lambda var, m, v, grad: ops.ApplyAdamW(
            var, m, v, 1, 1, 0.125, 0.0625, 0.875, 0.96875, 1e-3, grad
        ),
        fused,
        formula=formula,
    )


def _random(x: Tensor, g: Tensor) -> Iterator[Case]:
    shape = torch.tensor(x.shape)  # a tensor, so that the cpu backend returns one
    draws = {
        "RandomUniform": lambda: torch.rand_like(x),
        "RandomStandardNormal": lambda: torch.randn_like(x),
    }
    for operator, theirs in draws.items():
        ours = partial(getattr(ops, operator), shape, dtype=x.dtype, **SEEDS)
        yield Case(operator, (), ours, theirs, random=True)
    ours = partial(ops.Dropout, training=True, **SEEDS)
    yield Case("Dropout", (x,), ours, functional.dropout, random=True)
