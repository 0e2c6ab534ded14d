"""The operator that graph passes make of two products with a softmax between them."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, HALVES, Array, bool_, float64, round_to
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_broadcasts_to, require_shape
from gelite.core.tensor_spec import Shape, TensorSpec, element_count
from gelite.ops.elementwise.rounding import ROUNDING, ROUNDINGS
from gelite.ops.matmul.fused import matrices_shape, perm_attrs, require_rounding, result_shape
from gelite.ops.matmul.products import product_shape, transposed
from gelite.ops.softmax import softmax


def _as_shared(name: str, shape: Shape, batch: Shape) -> Shape:
    """The shape of the keys or the values once every query head has its own."""
    count, heads = element_count(shape[:-2]), element_count(batch)
    if count >= 0 and heads >= 0 and count != heads and (count == 0 or heads % count):
        raise ArgumentError(f"the {count} matrices of {name} must divide the {heads} of query")
    return (*batch, *shape[-2:])


def _attention_infer(
    query: TensorSpec,
    key: TensorSpec,
    value: TensorSpec,
    *masks: TensorSpec | None,
    perm_query: Ints,
    perm_key: Ints,
    perm_value: Ints,
    perm_y: Ints,
    rounding: str | None,
    **_: float,
) -> TensorSpec:
    require_rounding(query.dtype, rounding)
    q = matrices_shape("query", query, perm_query)
    k = _as_shared("key", matrices_shape("key", key, perm_key), q[:-2])
    v = _as_shared("value", matrices_shape("value", value, perm_value), q[:-2])
    scores = product_shape(q, k)
    for name, spec in zip(("bias", "condition", "mask"), masks, strict=True):
        if spec is not None:
            require_broadcasts_to(name, spec, scores, "the scores")
            require_shape(name, spec, (*spec.shape[:-1], scores[-1]), "the keys")
    return query.with_shape(result_shape(product_shape(scores, v), perm_y))


@operator(
    "Attention",
    inputs=[
        Input("query", DEVICE_FLOATS),
        *(Input(name, like="query") for name in ("key", "value")),
        Input("bias", like="query", optional=True),
        Input("condition", (bool_,), optional=True),
        Input("mask", like="query", optional=True),
    ],
    outputs=[Output("y", like="query")],
    attrs=[
        *perm_attrs("query", "key", "value", "y"),
        Attr("scale", Kind.FLOAT, 1.0),
        Attr("divides", Kind.BOOL, False),
        Attr("fill", Kind.FLOAT, 0.0),
        Attr("fill_where", Kind.BOOL, True),
        Attr("nan_as_zero", Kind.BOOL, False),
        ROUNDING,
    ],
    infer=_attention_infer,
    widen=False,
    generation=Generation.FUSED,
    grade=Grade.PEER,
)
def _attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None,
    condition: Array | None,
    mask: Array | None,
    **attrs: Any,
) -> Array:
    """`softmax(query @ key * scale + bias + mask) @ value`, each transposed as in the fused MatMul.

    `key` and `value` may hold fewer matrices, each of which then serves a run of those of `query`.
    It may be that `scale` `divides`. Between `bias` and `mask`, `fill` takes the place of the
    scores whose `condition` is `fill_where`. With `nan_as_zero`, weights that are NaN become 0.
    In 16 bits, or with a `rounding`, every one of these steps is rounded.
    """
    q = transposed(query, attrs["perm_query"]).astype(float64)
    batch = q.shape[:-2]

    def rounded(x: Array) -> Array:
        if attrs["rounding"]:
            return ROUNDINGS[attrs["rounding"]].apply(x)
        return round_to(x, query.dtype).astype(float64) if query.dtype in HALVES else x

    def shared(x: Array, perm: Ints) -> Array:
        *own, rows, columns = (x := transposed(x, perm).astype(float64)).shape
        group = math.prod(batch) // max(math.prod(own), 1)
        return np.repeat(x.reshape(math.prod(own), rows, columns), group, 0).reshape(
            *batch, rows, columns
        )

    scores = rounded(q @ shared(key, attrs["perm_key"]))
    scores = rounded(scores / attrs["scale"] if attrs["divides"] else scores * attrs["scale"])
    if bias is not None:
        scores = rounded(scores + bias.astype(float64))
    if condition is not None:
        scores = np.where(condition == attrs["fill_where"], attrs["fill"], scores)
    if mask is not None:
        scores = rounded(scores + mask.astype(float64))
    weights = rounded(softmax(scores, axes=(-1,)))
    weights = np.nan_to_num(weights) if attrs["nan_as_zero"] else weights
    return transposed(rounded(weights @ shared(value, attrs["perm_value"])), attrs["perm_y"])
