"""PRelu and its gradient."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Output
from gelite.core.dtypes import FLOATS
from gelite.core.rules import broadcast_shape, common_shape, dims_agree, require_broadcasts_to
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.ports import alike

_FORMAT = Attr("data_format", Kind.STRING, "NCHW", from_context=True)


def _aligned(x: Shape, weight: Shape, data_format: str) -> Shape:
    """The shape with which the weights broadcast against `x`."""
    channels_first = len(x) > 2 and not data_format.endswith("C")
    if len(weight) == 1 and channels_first and dims_agree(weight[0], x[1]):
        return (*weight, *[1] * (len(x) - 2))
    return weight


def _prelu_infer(x: TensorSpec, weight: TensorSpec, *, data_format: str) -> TensorSpec:
    aligned = weight.with_shape(_aligned(x.shape, weight.shape, data_format))
    return x.with_shape(broadcast_shape(x=x, weight=aligned))


def _spread(x: Traced, weight: Traced, data_format: str) -> Traced:
    extra = len(_aligned(x.spec.shape, weight.spec.shape, data_format)) - weight.rank
    return op.Unsqueeze(weight, axes=range(1, 1 + extra)) if extra else weight


@composed(
    "PRelu",
    inputs=alike("x weight", FLOATS),
    outputs=[Output("y", like="x")],
    attrs=[_FORMAT],
    infer=_prelu_infer,
    choices=["A vector that does not fit the channels lies along the last axis."],
    grade=Grade.PEER,
)
def prelu(x: Traced, weight: Traced, *, data_format: str) -> Traced:
    """`x` where it is positive, and `weight * x` elsewhere.

    A vector holds one weight for each channel: along axis 1, or the last axis if `data_format`
    ends in C. Weights of any other rank broadcast.

    >>> ops.PRelu([[[-4.0, 4.0], [-4.0, 4.0]]], [0.5, 0.25])
    array([[[-2.,  4.],
            [-1.,  4.]]], dtype=float32)
    """
    return op.SelectV2(x > 0, x, _spread(x, weight, data_format) * x)


def _gradient_infer(
    grads: TensorSpec, features: TensorSpec, weights: TensorSpec, *, data_format: str
) -> tuple[TensorSpec, TensorSpec]:
    shape = common_shape(grads=grads, features=features)
    aligned = weights.with_shape(_aligned(shape, weights.shape, data_format))
    require_broadcasts_to("weights", aligned, shape, "features")
    return grads.with_shape(shape), grads.with_shape(weights.shape)


@composed(
    "PReluGrad",
    inputs=alike("grads features weights", FLOATS),
    outputs=[Output("dx", like="grads"), Output("da", like="grads")],
    attrs=[_FORMAT],
    infer=_gradient_infer,
    choices=["`da` is summed to the shape of `weights`, which broadcast as in PRelu."],
    grade=Grade.PEER,
)
def prelu_gradient(grads: Traced, features: Traced, weights: Traced, *, data_format: str) -> Any:
    """The gradients of PRelu's input `features` and of its `weights`.

    Where `features` is positive, `dx` is `grads`. Elsewhere it is `weights * grads`, and `da` sums
    `grads * features` over those places.
    """
    spread = _spread(features, weights, data_format)
    aligned = (1,) * (features.rank - spread.rank) + spread.shape
    shared = np.flatnonzero([dim == 1 for dim in aligned])
    terms = op.SelectV2(features > 0, 0, grads * features)
    da = op.Reshape(op.ReduceSum(terms, shared), np.array(weights.shape, int))
    return op.SelectV2(features > 0, grads, spread * grads), da
