"""Whether a class is among the best predictions."""

import numpy as np

from gelite.core.declaration.domains import index_into, whole, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import INDICES, Array, bool_, float32
from gelite.core.rules import require_one_element, require_rank, require_shape
from gelite.core.tensor_spec import TensorSpec


def _in_top_k_infer(predictions: TensorSpec, targets: TensorSpec, k: TensorSpec) -> TensorSpec:
    require_rank("predictions", predictions, 2)
    require_shape("targets", targets, predictions.shape[:1], to_match="the rows of predictions")
    require_rank("k", k, 0, 1)
    require_one_element("k", k)
    return TensorSpec([max(predictions.shape[0], targets.shape[0])], bool_)


@operator(
    "InTopKV2",
    inputs=[
        Input("predictions", (float32,)),
        Input("targets", INDICES, domain=with_edge(index_into("predictions", -1))),
        Input("k", like="targets", domain=with_edge(lambda s: whole(1, s.dim("predictions", -1)))),
    ],
    outputs=[Output("precision", (bool_,))],
    infer=_in_top_k_infer,
    widen=False,
    choices=["`k` may be a scalar, or a vector of one element."],
    grade=Grade.PEER,
)
def in_top_k(predictions: Array, targets: Array, k: Array) -> Array:
    """For each row of `predictions`, whether fewer than `k` classes beat the row's target.

    A tie does not beat it. A target that is not a class, or NaN or an infinity anywhere in the
    row, gives false.

    >>> ops.InTopKV2([[7.0, 7.0, 1.0], [7.0, 7.0, 1.0]], [1, 2], 1)
    array([ True, False])
    """
    is_target = np.arange(predictions.shape[1]) == targets[:, None]
    own = np.where(is_target, predictions, 0).sum(1, keepdims=True)
    ranked = is_target.any(1) & np.isfinite(predictions).all(1)
    precision: Array = ranked & ((predictions > own).sum(1) < k.item())
    return precision
