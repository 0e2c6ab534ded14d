"""Softmax cross-entropy, and the element-by-element losses."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, NORM, Case, label_of, normal, uniform
from gelite import ops

SQUARES = [(1024, 1024), (4096, 4096)]
ROWS = [*SQUARES, (100_000, 10), (36_000, 29), (20, 50_000)]
SEGMENTATION = (16, 21, 56, 56)


def _class_numbers(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(1).integers(shape[1], size=shape[0])


def _torch_sparse(torch: Any, x: Any, labels: Any) -> Any:
    index, log_p = labels[:, None], torch.log_softmax(x, 1)
    loss = log_p.gather(1, index).neg_()
    return loss, log_p.exp_().scatter_add_(1, index, torch.full_like(loss, -1))


def _torch_dense(torch: Any, x: Any, labels: Any) -> Any:
    log_p = torch.log_softmax(x, 1)
    return (labels * log_p).sum(1).neg_(), log_p.exp_().sub_(labels)


def _sparse(shape: tuple[int, ...], dtype: str) -> Case:
    return Case(
        NORM,
        "SparseSoftmaxCrossEntropyWithLogits",
        label_of(shape),
        dtype,
        lambda: (normal(shape, dtype), _class_numbers(shape)),
        ops.SparseSoftmaxCrossEntropyWithLogits,
        {
            "torch": _torch_sparse,
            "tensorflow": lambda tf, x, labels: tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(
                features=x, labels=labels
            ),
        },
        memory_bound=shape == SQUARES[1],
    )


def _dense(shape: tuple[int, ...], dtype: str) -> Case:
    peers: dict[str, Any] = {"torch": _torch_dense}
    if len(shape) == 2:
        peers["tensorflow"] = lambda tf, x, labels: tf.raw_ops.SoftmaxCrossEntropyWithLogits(
            features=x, labels=labels
        )
    return Case(
        NORM,
        "SoftmaxCrossEntropyWithLogits",
        label_of(shape),
        dtype,
        lambda: (normal(shape, dtype), ops.Softmax(normal(shape, dtype, 1), axis=1)),
        ops.SoftmaxCrossEntropyWithLogits,
        peers,
        memory_bound=shape == SQUARES[1],
    )


def _mean_of_sparse(shape: tuple[int, ...]) -> Case:
    return Case(
        NORM,
        "SparseSoftmaxCrossEntropyWithLogitsCCE",
        label_of(shape, "mean"),
        "float32",
        lambda: (normal(shape, "float32"), *(_class_numbers(shape).astype(t) for t in "fq")),
        lambda x, floats, ints: ops.SparseSoftmaxCrossEntropyWithLogitsCCE(x, floats),
        {"torch": lambda torch, x, floats, ints: torch.nn.functional.cross_entropy(x, ints)},
    )


def _elementwise(shape: tuple[int, ...], dtype: str) -> Iterator[Case]:
    def case(name: str, inputs: Callable[[], Any], reduction: str = "", **peers: Any) -> Case:
        attrs = {"reduction": reduction} if reduction else {}
        bound = shape == SQUARES[1] and name != "BinaryCrossEntropy"
        ours = partial(getattr(ops, name), **attrs)
        label = label_of(shape, reduction)
        return Case(NORM, name, label, dtype, inputs, ours, peers, memory_bound=bound)

    def pair() -> tuple[np.ndarray, ...]:
        return normal(shape, dtype), uniform(shape, dtype, 0, 1)

    def triple() -> tuple[np.ndarray, ...]:
        return *pair(), normal(shape, dtype, 2)

    def probabilities() -> tuple[np.ndarray, ...]:
        return uniform(shape, dtype, 0.01, 0.99), (normal(shape, dtype) > 0).astype(dtype)

    yield case(
        "SigmoidCrossEntropyWithLogits",
        pair,
        torch=lambda torch, p, t: torch.nn.functional.binary_cross_entropy_with_logits(
            p, t, reduction="none"
        ),
        tensorflow=lambda tf, p, t: tf.nn.sigmoid_cross_entropy_with_logits(t, p),
    )
    yield case(
        "SigmoidCrossEntropyWithLogitsGrad",
        triple,
        torch=lambda torch, p, t, dout: torch.sigmoid(p).sub_(t).mul_(dout),
    )
    yield case(
        "SmoothL1Loss",
        pair,
        torch=lambda torch, p, t: torch.nn.functional.smooth_l1_loss(p, t, reduction="none"),
    )
    yield case(
        "SmoothL1LossGrad",
        triple,
        torch=lambda torch, p, t, dout: torch.ops.aten.smooth_l1_loss_backward(dout, p, t, 0, 1.0),
    )
    yield case(
        "MseLoss", pair, "mean", torch=lambda torch, p, t: torch.nn.functional.mse_loss(p, t)
    )
    for reduction in ("none", "mean"):
        yield case(
            "BinaryCrossEntropy",
            probabilities,
            reduction,
            torch=lambda torch, x, y, r=reduction: torch.nn.functional.binary_cross_entropy(
                x, y, reduction=r
            ),
        )
    yield case(
        "BinaryCrossEntropyGrad",
        lambda: (*probabilities(), normal(shape, dtype, 2)),
        "none",
        torch=lambda torch, x, y, g: torch.ops.aten.binary_cross_entropy_backward(g, x, y, None, 0),
    )


def cases() -> Iterator[Case]:
    for dtype, shape in product(DTYPES, ROWS):
        yield _sparse(shape, dtype)
    for dtype, shape in product(DTYPES, [*ROWS, SEGMENTATION]):
        yield _dense(shape, dtype)
    yield from map(_mean_of_sparse, ROWS[:4])
    for dtype, shape in product(DTYPES, SQUARES):
        yield from _elementwise(shape, dtype)
