"""The operator that graph passes make of two products with a softmax between them."""

import numpy as np

from gelite.core.attributes import Attr, Kind
from gelite.core.dtypes import Array, bool_, float32
from gelite.core.errors import ArgumentError
from gelite.core.operator import Generation, Grade
from gelite.core.registry import operator
from gelite.core.rules import (
    Ints,
    require_broadcasts_to,
    require_shape,
    shapes_agree,
)
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.matmul.fused import _matrices, _perms, _result, _transposed
from gelite.ops.matmul.products import product_shape
from gelite.ops.softmax import softmax


def _attention_infer(
    query: TensorSpec,
    key: TensorSpec,
    value: TensorSpec,
    mask: TensorSpec | None,
    keep: TensorSpec | None,
    *,
    perm_query: Ints,
    perm_key: Ints,
    perm_value: Ints,
    perm_y: Ints,
    **_: float,
) -> TensorSpec:
    q, k = _matrices("query", query, perm_query), _matrices("key", key, perm_key)
    v = _matrices("value", value, perm_value)
    if not (shapes_agree(q[:-2], k[:-2]) and shapes_agree(q[:-2], v[:-2])):
        raise ArgumentError(f"query, key and value must have one batch shape, got {q}, {k}, {v}")
    scores = product_shape(q, k)
    for name, spec in {"mask": mask, "keep": keep}.items():
        if spec is not None:
            require_broadcasts_to(name, spec, scores, "the scores")
            require_shape(name, spec, (*spec.shape[:-1], scores[-1]), "the keys")
    return query.with_shape(_result(product_shape(scores, v), perm_y))


@operator(
    "Attention",
    inputs=[
        *(Input(name, (float32,)) for name in ("query", "key", "value")),
        Input("mask", (float32,), optional=True),
        Input("keep", (bool_,), optional=True),
    ],
    outputs=[Output("y", like="query")],
    attrs=[
        *_perms("query", "key", "value", "y"),
        Attr("scale", Kind.FLOAT, 1.0),
        Attr("fill", Kind.FLOAT, 0.0),
        Attr("nan_as_zero", Kind.BOOL, False),
    ],
    infer=_attention_infer,
    generation=Generation.FUSED,
    grade=Grade.PEER,
)
def _attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    keep: Array | None,
    *,
    perm_query: Ints,
    perm_key: Ints,
    perm_value: Ints,
    perm_y: Ints,
    scale: float,
    fill: float,
    nan_as_zero: bool,
) -> Array:
    """`softmax(query @ key * scale + mask) @ value`, each transposed as in the fused MatMul.

    Before the mask is added, `fill` takes the place of the scores that `keep` does not keep.
    With `nan_as_zero`, a row of weights that are NaN becomes 0.
    """
    scores = _transposed(query, perm_query) @ _transposed(key, perm_key) * scale
    scores = scores if keep is None else np.where(keep, scores, fill)
    weights = softmax(scores if mask is None else scores + mask, axes=(-1,))
    weights = np.nan_to_num(weights) if nan_as_zero else weights
    return _transposed(weights @ _transposed(value, perm_value), perm_y)
