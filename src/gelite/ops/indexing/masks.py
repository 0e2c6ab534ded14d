"""Reading and writing the elements at which a mask holds."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.domains import Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import (
    BASIC,
    Array,
    bool_,
    int64,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    broadcast_shape,
    like_first,
    require_broadcasts_to,
)
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.indexing.scatter_forms import NEW_TENSOR
from gelite.ops.ports import outputs_like


def _masked_infer(x: TensorSpec, mask: TensorSpec, *_: TensorSpec) -> TensorSpec:
    require_broadcasts_to("mask", mask, x.shape, "x")
    return like_first(x)


def _few_enough(s: Situation) -> Any:
    copies = math.prod(s.shapes["x"]) // max(math.prod(s.shape), 1)
    chosen = s.rng.random(math.prod(s.shape)) < 0.5
    return chosen & (chosen.cumsum() * copies <= math.prod(s.shapes["updates"]))


_MASKED = [
    Input("x", BASIC),
    Input("mask", (bool_,), domain=_few_enough),
    Input("updates", like="x"),
]


@operator(
    "MaskedScatter",
    inputs=_MASKED,
    outputs=outputs_like("y", "x"),
    infer=_masked_infer,
    widen=False,
    grade=Grade.PEER,
)
def _masked_scatter(x: Array, mask: Array, updates: Array) -> Array:
    """`x` with the elements of `updates`, in turn, at the places where `mask` holds."""
    places, y = np.flatnonzero(np.broadcast_to(mask, x.shape)), x.copy()
    if len(places) > updates.size:
        raise ArgumentError(f"updates must have {len(places)} elements or more, got {updates.size}")
    y.reshape(-1)[places] = updates.reshape(-1)[: len(places)]
    return y


@variant(
    "MaskedScatterWithPosition",
    of="MaskedScatter",
    inputs=[*_MASKED[:2], Input("position", (int64,), ignored=True), _MASKED[2]],
    outputs=outputs_like("x", "x"),
    choices=[NEW_TENSOR],
)
def _masked_scatter_at(x: TensorSpec, mask: TensorSpec, _: TensorSpec, updates: TensorSpec) -> Any:
    """MaskedScatter. `position`, the running count of `mask`, is not read."""
    return [x, mask, updates], {}


def _select_infer(x: TensorSpec, mask: TensorSpec) -> TensorSpec:
    broadcast_shape(x=x, mask=mask)
    return x.with_shape([UNKNOWN])


@operator(
    "MaskedSelectV3",
    inputs=[Input("x", BASIC), Input("mask", (bool_,))],
    outputs=outputs_like("y", "x"),
    infer=_select_infer,
    widen=False,
    grade=Grade.PEER,
)
def _masked_select(x: Array, mask: Array) -> Array:
    """A vector of the elements of `x` at which `mask` holds. The two broadcast."""
    x, mask = np.broadcast_arrays(x, mask)
    return x.reshape(-1).compress(mask.reshape(-1))
