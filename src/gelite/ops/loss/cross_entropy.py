"""Softmax cross-entropy, which gives the loss and its gradient together."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.domains import FRACTION, index_into
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, INDICES, Array, float32
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    broadcast_shape,
    common_shape,
    require_min_rank,
    require_rank,
    require_shape,
)
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.indexing.indices import require_indices
from gelite.ops.softmax import log_softmax, softmax

_CLASSES = index_into("features", -1)
# The values of `cross_entropy_mode` that take class numbers, and those that average the loss.
SPARSE_MODES, MEAN_MODES = (0, 1), (1, 3)

_OUTPUTS = [Output("loss", like="features"), Output("backprop", like="features")]


def _dense_loss_shape(shape: Shape) -> Shape:
    return shape[:1] if len(shape) == 2 else (shape[0], 1, *shape[2:])


def _dense_infer(features: TensorSpec, labels: TensorSpec) -> tuple[TensorSpec, TensorSpec]:
    if (features.rank, labels.rank) not in ((2, 2), (2, 1), (1, 2), (4, 4)):
        raise ArgumentError(
            "features and labels must have ranks 2 and 2, 2 and 1, 1 and 2, or 4 and 4, "
            f"got shapes {features.shape} and {labels.shape}"
        )
    shape = broadcast_shape(features=features, labels=labels)
    return features.with_shape(_dense_loss_shape(shape)), features.with_shape(shape)


@operator(
    "SoftmaxCrossEntropyWithLogits",
    inputs=[Input("features", FLOATS), Input("labels", like="features", domain=FRACTION)],
    outputs=_OUTPUTS,
    infer=_dense_infer,
    grade=Grade.CONFIRMED,
)
def dense_cross_entropy(features: Array, labels: Array) -> tuple[Array, Array]:
    """`loss = -sum(labels * log_softmax(features))` and `backprop = softmax(features) - labels`.

    The inputs broadcast to `[N, C]`, and the loss is `[N]`; or to `[N, C, H, W]`, and it is
    `[N, 1, H, W]`. `backprop` is the loss's gradient where the labels sum to 1. A logit of -inf
    with a label of 0 makes the loss NaN; the sparse operator has no such trap.

    >>> ops.SoftmaxCrossEntropyWithLogits([[0.0, 0.0]], [[0.25, 0.75]]).backprop
    array([[ 0.25, -0.25]], dtype=float32)
    """
    features, labels = np.broadcast_arrays(features, labels)
    loss = (labels * -log_softmax(features, axes=(1,))).sum(1)
    return loss.reshape(_dense_loss_shape(features.shape)), softmax(features, axes=(1,)) - labels


def _sparse_infer(features: TensorSpec, labels: TensorSpec) -> tuple[TensorSpec, TensorSpec]:
    require_min_rank("features", features, 1)
    if features.shape[-1] == 0:
        raise ArgumentError(f"features must have at least one class, got shape {features.shape}")
    require_shape("labels", labels, features.shape[:-1], "the rows of features")
    rows = tuple(map(max, features.shape[:-1], labels.shape))
    return features.with_shape(rows), features.with_shape((*rows, features.shape[-1]))


def _require_classes(features: Any, labels: Any) -> None:
    require_indices("labels", labels, features.shape[-1], from_end=False)


@operator(
    "SparseSoftmaxCrossEntropyWithLogits",
    inputs=[Input("features", FLOATS), Input("labels", INDICES, domain=_CLASSES)],
    outputs=_OUTPUTS,
    infer=_sparse_infer,
    check=_require_classes,
    grade=Grade.CONFIRMED,
)
def sparse_cross_entropy(features: Array, labels: Array) -> tuple[Array, Array]:
    """`loss = -log_softmax(features)[label]` and its gradient, `softmax(features) - onehot(label)`.

    Classes are the last axis, and `labels` has the shape of the others. A label outside `[0, C)`
    is refused. A logit of -inf masks its class; at the label, it makes the loss +inf.

    >>> ops.SparseSoftmaxCrossEntropyWithLogits([[0.0, -np.inf, 0.0]], [2]).backprop
    array([[ 0.5,  0. , -0.5]], dtype=float32)
    """
    index = labels[..., None]
    loss = np.take_along_axis(-log_softmax(features, axes=(-1,)), index, -1)
    return loss[..., 0], softmax(features, axes=(-1,)) - (index == np.arange(features.shape[-1]))


def _cce_infer(
    features: TensorSpec,
    labels: TensorSpec,
    *,
    cross_entropy_is_grad: bool,
    cross_entropy_mode: int,
    **_: float,
) -> tuple[TensorSpec, TensorSpec]:
    require_rank("features", features, 2)
    if cross_entropy_mode in SPARSE_MODES:
        shape = _sparse_infer(features, labels)[1].shape
    else:
        shape = common_shape(features=features, labels=labels)
    if not cross_entropy_is_grad:
        shape = () if cross_entropy_mode in MEAN_MODES else shape[:1]
    return features.with_shape(shape), features.with_shape((1,))


def _cce_check(features: Any, labels: Any, *, cross_entropy_mode: int, **_: float) -> None:
    if cross_entropy_mode in SPARSE_MODES:
        _require_classes(features, labels)
        if len(fractions := labels[labels.round() != labels]):
            raise ArgumentError(f"labels must be whole numbers, got {fractions[0].item():.9g}")


@operator(
    "SparseSoftmaxCrossEntropyWithLogitsCCE",
    inputs=[
        Input("features", (float32,)),
        Input(
            "labels", (float32,), domain=lambda s: FRACTION if len(s.shape) == 2 else _CLASSES(s)
        ),
    ],
    outputs=[Output("out", (float32,)), Output("non", (float32,))],
    attrs=[
        Attr("cross_entropy_is_grad", Kind.BOOL, False),
        Attr("cross_entropy_mode", Kind.INT, 1, one_of(0, 1, 2, 3)),
        Attr("softmax_cross_entropy_lossscale_div_batch", Kind.FLOAT, 1.0),
    ],
    infer=_cce_infer,
    check=_cce_check,
    grade=Grade.DECIDED,
    choices=[
        "The factor scales only the gradient, which nothing else divides by the batch size.",
        "`non` is a placeholder, `[0]`.",
    ],
)
def cce_cross_entropy(
    features: Array,
    labels: Array,
    *,
    cross_entropy_is_grad: bool,
    cross_entropy_mode: int,
    softmax_cross_entropy_lossscale_div_batch: float,
) -> tuple[Any, Array]:
    """Either the softmax cross-entropy of `[N, C]` features, or its gradient.

    In modes 0 and 1, `labels` is `[N]` and holds whole numbers in `[0, C)`; in modes 2 and 3 it is
    `[N, C]`. The loss is `[N]` in modes 0 and 2, and its mean in modes 1 and 3. With
    `cross_entropy_is_grad`, `out` is `backprop * softmax_cross_entropy_lossscale_div_batch`.

    >>> ops.SparseSoftmaxCrossEntropyWithLogitsCCE([[0.0, 0.0]], [1.0]).out
    array(0.6931472, dtype=float32)
    """
    if cross_entropy_mode in SPARSE_MODES:
        loss, backprop = sparse_cross_entropy(features, labels.astype(np.int64))
    else:
        loss, backprop = dense_cross_entropy(features, labels)
    if cross_entropy_is_grad:
        return backprop * softmax_cross_entropy_lossscale_div_batch, np.zeros(1)
    return loss.sum() / loss.size if cross_entropy_mode in MEAN_MODES else loss, np.zeros(1)
