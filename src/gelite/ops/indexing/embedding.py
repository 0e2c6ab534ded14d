"""Pooled look-ups in a table of embeddings, and the gradient of a look-up."""

import reprlib
from itertools import pairwise
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.domains import Situation, index_into, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, INDICES, Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_min_rank, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.indexing.indices import require_indices

_PADDING = Attr("padding_idx", Kind.INT, -1, at_least(-1))
_BY_FREQUENCY = Attr("scale_grad_by_freq", Kind.BOOL, False)


def _gradient_infer(
    grad: TensorSpec, indices: TensorSpec, *, num_weights: int, **_: Any
) -> TensorSpec:
    require_min_rank("grad", grad, 1)
    require_shape("indices", indices, grad.shape[:-1], "the leading axes of grad")
    return grad.with_shape((num_weights, grad.shape[-1]))


@operator(
    "EmbeddingDenseGrad",
    inputs=[
        Input("grad", FLOATS),
        Input("indices", INDICES, domain=lambda s: whole(0, s.integer("num_weights") - 1)),
    ],
    outputs=[Output("y", like="grad")],
    attrs=[Attr("num_weights", Kind.INT, check=at_least(0)), _PADDING, _BY_FREQUENCY],
    infer=_gradient_infer,
    check=lambda _, indices, num_weights, **__: require_indices(
        "indices", indices, num_weights, from_end=False
    ),
    grade=Grade.PEER,
)
def embedding_gradient(
    grad: Array, indices: Array, *, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
) -> Array:
    """The gradient of a table of `num_weights` rows: each row of `grad` goes to its index.

    The row `padding_idx` stays 0, unless that is -1. With `scale_grad_by_freq`, a row is divided by
    the number of times that it was looked up.

    >>> ops.EmbeddingDenseGrad([[1.0], [2.0], [4.0]], [2, 0, 2], num_weights=3).ravel()
    array([2., 0., 5.], dtype=float32)
    """
    rows = indices.ravel()
    y = np.zeros((num_weights, grad.shape[-1]))
    np.add.at(y, rows, grad.reshape(len(rows), grad.shape[-1]))
    if scale_grad_by_freq:
        y /= np.maximum(np.bincount(rows, minlength=num_weights), 1)[:, None]
    y[padding_idx : padding_idx + (padding_idx >= 0)] = 0
    return y


def _bag_infer(
    weight: TensorSpec,
    indices: TensorSpec,
    offsets: TensorSpec | None,
    per_sample_weights: TensorSpec | None,
    *,
    mode: str,
    include_last_offset: bool,
    **_: Any,
) -> tuple[TensorSpec, ...]:
    require_rank("weight", weight, 2)
    require_rank("indices", indices, 1 if offsets else 2)
    bags = indices.shape[0]
    if offsets:
        require_rank("offsets", offsets, 1)
        if include_last_offset and offsets.size == 0:
            raise ArgumentError("offsets must not be empty with include_last_offset")
        bags = UNKNOWN if offsets.size == UNKNOWN else offsets.size - int(include_last_offset)
    if per_sample_weights:
        require_shape("per_sample_weights", per_sample_weights, indices.shape, "indices")
        if mode != "sum":
            raise ArgumentError(f"mode must be 'sum' with per_sample_weights, got {mode!r}")
    pooled = (bags, weight.shape[1])
    counted = [(indices.size,), (bags,), pooled if mode == "max" else (bags,)]
    return weight.with_shape(pooled), *map(indices.with_shape, counted)


def _bag_check(weight: Any, indices: Any, offsets: Any, *_: Any, **attrs: Any) -> None:
    require_indices("indices", indices, weight.shape[0], from_end=False)
    if offsets is None or not len(offsets):
        return
    if offsets[0] != 0 or offsets[-1] > len(indices) or (offsets[1:] < offsets[:-1]).any():
        got = reprlib.repr(offsets.tolist())
        raise ArgumentError(f"offsets must rise from 0 to at most {len(indices)}, got {got}")


def _rising(s: Situation) -> Array:
    cuts: Array = np.sort(s.rng.integers(0, s.dim("indices", 0) + 1, s.shape), axis=None)
    cuts[:1] = 0
    return cuts


def bag_bounds(indices: Array, offsets: Array | None, include_last_offset: bool) -> Array:
    """Where each bag starts among the flattened indices, and where the last one ends."""
    if offsets is None:
        return np.arange(len(indices) + 1) * int(indices.shape[1])
    return offsets if include_last_offset else np.append(offsets, len(indices))


@operator(
    "EmbeddingBag",
    inputs=[
        Input("weight", FLOATS),
        Input("indices", INDICES, domain=index_into("weight", 0)),
        Input("offsets", INDICES, optional=True, domain=_rising),
        Input("per_sample_weights", like="weight", optional=True),
    ],
    outputs=[
        Output("y", like="weight"),
        *(Output(name, like="indices") for name in ("offset2bag", "bag_size", "max_indices")),
    ],
    attrs=[
        Attr("mode", Kind.STRING, "mean", one_of("mean", "sum", "max")),
        _BY_FREQUENCY,
        Attr("sparse", Kind.BOOL, False),
        Attr("include_last_offset", Kind.BOOL, False),
        _PADDING,
    ],
    infer=_bag_infer,
    check=_bag_check,
    choices=[
        "`offset2bag` and `bag_size` are filled in every mode. An index that is in no bag gets 0.",
        "Outside the mode 'max', `max_indices` is a 0 for each bag.",
    ],
    grade=Grade.PEER,
)
def embedding_bag(
    weight: Array,
    indices: Array,
    offsets: Array | None,
    per_sample_weights: Array | None,
    *,
    mode: str,
    include_last_offset: bool,
    padding_idx: int,
    **_: bool,
) -> tuple[Array, ...]:
    """The sum, mean or maximum of the rows of `weight` at each bag of `indices`; 0 for no rows.

    A bag starts at each of `offsets`, the last of which only ends one if `include_last_offset`.
    Without `offsets`, bags are the rows of `indices`. An index of `padding_idx` is passed over.
    The other outputs give each index's bag, each bag's size, and the row behind each maximum.
    `scale_grad_by_freq` and `sparse` concern only the gradient.

    >>> ops.EmbeddingBag([[1.0], [2.0], [4.0]], [0, 2, 1], [0, 2], mode="sum").y.ravel()
    array([5., 2.], dtype=float32)
    """
    bounds, flat = bag_bounds(indices, offsets, include_last_offset), indices.ravel()
    y = np.zeros((len(bounds) - 1, weight.shape[1]))
    owners, sizes = np.zeros(len(flat), int), np.zeros(len(y), int)
    winners = np.zeros(y.shape if mode == "max" else len(y), int)
    for bag, (start, stop) in enumerate(pairwise(bounds)):
        places = start + np.flatnonzero(flat[start:stop] != padding_idx)
        owners[start:stop], sizes[bag], rows = bag, len(places), weight[flat[places]]
        if per_sample_weights is not None:
            rows = rows * per_sample_weights.reshape(-1, 1)[places]
        if mode != "max":
            y[bag] = rows.sum(0) / (max(len(rows), 1) if mode == "mean" else 1)
        elif len(rows):
            y[bag], winners[bag] = rows.max(0), flat[places[rows.argmax(0)]]
    return y, owners, sizes, winners
