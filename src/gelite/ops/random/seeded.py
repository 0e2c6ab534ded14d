"""PyTorch's draws, as exports make them: from a seed and an offset, with no state."""

from typing import Any

import ml_dtypes
import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import FRACTION, POSITIVE, output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    BASIC,
    FLOATS,
    REALS,
    Array,
    DType,
    float32,
    float64,
    int32,
    int64,
    is_float,
    uint64,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    require_broadcasts_to,
    require_one_element,
    require_rank,
    shape_from_value,
)
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.ops.operands import index_input, one_int
from gelite.ops.random.choosing import shuffled_range
from gelite.ops.random.dropout import stateless_origin

_SEEDS = [Input("seed", (int64, int32)), Input("offset", (int64, int32))]
_OTHERS = "A device and PyTorch draw other values from the same distribution."
_BITS = (
    "The draws are those of StatelessRandomUniformV2 with `key=[seed]` and `counter=[offset, 0]`. "
    + _OTHERS
)


def _require_seeds(seed: TensorSpec, offset: TensorSpec) -> None:
    require_one_element("seed", seed)
    require_one_element("offset", offset)


def _uniform(shape: Shape, seed: Traced, offset: Traced, dtype: DType) -> Any:
    key, position = (op.Reshape(each.astype(int64).astype(uint64), [1]) for each in (seed, offset))
    counter = op.ConcatV2([position, np.zeros(1, uint64)], 0)
    return op.StatelessRandomUniformV2(constant(shape, int64), key, counter, 1, dtype=dtype)


def _bernoulli_infer(
    shape: TensorSpec, prob: TensorSpec, *seeds: TensorSpec, dtype: DType
) -> TensorSpec:
    _require_seeds(*seeds)
    dims = shape_from_value("shape", shape)
    if prob.size not in (1, UNKNOWN):
        require_broadcasts_to("prob", prob, dims, "y")
    return TensorSpec(dims, dtype)


def _require_probabilities(shape: Any, prob: Any, *_: Any, **__: Any) -> None:
    if not (valid := (prob >= 0) & (prob <= 1)).all():
        raise ArgumentError(f"prob must lie in [0, 1], got {prob[~valid][0]}")


@composed(
    "StatelessBernoulli",
    inputs=[
        index_input("shape", domain=output_dims()),
        Input("prob", FLOATS, domain=FRACTION),
        *_SEEDS,
    ],
    outputs=[Output("y", BASIC)],
    attrs=[Attr("dtype", Kind.TYPE, float32, one_of(*BASIC))],
    infer=_bernoulli_infer,
    check=_require_probabilities,
    choices=[_BITS],
    grade=Grade.DECIDED,
)
def bernoulli(shape: Traced, prob: Traced, seed: Traced, offset: Traced, *, dtype: DType) -> Any:
    """A tensor of `shape` that is 1 with probability `prob`, which broadcasts, and otherwise 0."""
    prob = op.Reshape(prob, []) if prob.spec.size == 1 else prob
    return _uniform(shape.ints(), seed, offset, prob.dtype) < prob


def _permutation_infer(n: TensorSpec, *seeds: TensorSpec, layout: int, dtype: DType) -> TensorSpec:
    _require_seeds(*seeds)
    if n.value is None:
        return TensorSpec((UNKNOWN,), dtype)
    most = 2 ** (ml_dtypes.finfo(dtype).nmant + 1) if is_float(dtype) else np.iinfo(dtype).max
    most = min(int(most) + 1, 2**31)
    if not 0 <= (count := one_int("n", n)) <= most:
        raise ArgumentError(f"n must lie in [0, {most}] for {dtype.name}, got {count}")
    return TensorSpec((count,), dtype)


@operator(
    "StatelessRandperm",
    inputs=[index_input("n", domain=output_dims()), *_SEEDS],
    outputs=[Output("y", REALS)],
    attrs=[Attr("layout", Kind.INT, 0, one_of(0)), Attr("dtype", Kind.TYPE, int64, one_of(*REALS))],
    infer=_permutation_infer,
    choices=["The order is RandomShuffle's at `key=[seed]` and `counter=[offset, 0]`. " + _OTHERS],
    grade=Grade.DECIDED,
)
def permutation(n: Array, seed: Array, offset: Array, **_: Any) -> Array:
    """The numbers from 0 up to `n`, in a random order."""
    return shuffled_range(stateless_origin(seed, offset), n.item())


def _multinomial_infer(
    x: TensorSpec, *seeds: TensorSpec, numsamples: int, replacement: bool
) -> TensorSpec:
    _require_seeds(*seeds)
    require_rank("x", x, 1, 2)
    least = 1 if replacement else numsamples
    if 0 <= x.shape[-1] < least:
        raise ArgumentError(f"x must have {least} or more classes, got shape {x.shape}")
    return TensorSpec((*x.shape[:-1], numsamples), int64)


def _require_weights(x: Any, *_: Any, numsamples: int, replacement: bool) -> None:
    with np.errstate(invalid="ignore"):
        if not (valid := (x >= 0) & (x < np.inf)).all():
            raise ArgumentError(f"x must be finite and not negative, got {x[~valid][0]}")
    least = 1 if replacement else numsamples
    if ((x > 0).sum(-1) < least).any():
        raise ArgumentError(f"x must have {least} or more positive weights in every row")


@composed(
    "MultinomialWithReplacement",
    inputs=[Input("x", FLOATS, domain=POSITIVE), *_SEEDS],
    outputs=[Output("y", (int64,))],
    attrs=[Attr("numsamples", Kind.INT, check=at_least(1)), Attr("replacement", Kind.BOOL, False)],
    infer=_multinomial_infer,
    check=_require_weights,
    choices=[_BITS, "A class of weight 0 is never drawn; a row that would need one is an error."],
    grade=Grade.DECIDED,
)
def multinomial(
    x: Traced, seed: Traced, offset: Traced, *, numsamples: int, replacement: bool
) -> Any:
    """`numsamples` classes for each row of `x`, drawn in proportion to its weights.

    These are not logits, and need not add up to 1. Without `replacement`, no class comes twice.
    """
    weights = x.astype(float64)
    if not replacement:  # each class waits an exponential time, and the first to come are taken
        waits = -op.Log1p(-_uniform(x.shape, seed, offset, float64))
        times = op.SelectV2(weights > 0, waits / weights, np.inf)
        return op.outputs("TopKV2", times, numsamples, largest=False)[1]
    sums = op.Cumsum(weights, -1)
    shares = 1 - _uniform((*x.shape[:-1], numsamples), seed, offset, float64)
    return op.SearchSorted(sums, shares * op.ReduceMax(sums, -1, keep_dims=True))
