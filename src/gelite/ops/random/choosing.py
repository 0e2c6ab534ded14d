"""Random choices among classes, rows and coordinates."""

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.domains import output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    ALL,
    FLOATS,
    INDICES,
    Array,
    DType,
    bool_,
    float64,
    int32,
    int64,
    uint32,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import ceil_div, require_rank
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.indexing.indices import require_indexable
from gelite.ops.operands import one_count
from gelite.ops.random.philox import Origin, first_values, uniforms, unsigned
from gelite.ops.random.stream import SEEDS, Stream, reserved


def multinomial_reservation(rows: int, samples: int) -> int:
    return 2048 * rows * ceil_div(samples, 4)


def shuffle_reservation(rows: int) -> int:
    return ceil_div(max(rows - 1, 0), 4)


def _multinomial_infer(
    logits: TensorSpec, num_samples: TensorSpec, *, dtype: DType, **seeds: int
) -> TensorSpec:
    require_rank("logits", logits, 2)
    require_rank("num_samples", num_samples, 0)
    if logits.shape[1] == 0:
        raise ArgumentError(f"logits must have a class, got shape {logits.shape}")
    require_indexable("logits", logits.shape[1:], dtype)
    return TensorSpec((logits.shape[0], one_count("num_samples", num_samples)), dtype)


@operator(
    "Multinomial",
    inputs=[
        Input("logits", FLOATS),
        Input("num_samples", (int32,), by_value=True, domain=lambda s: output_dims()(s)[-1:]),
    ],
    outputs=[Output("y", INDICES)],
    attrs=[Attr("dtype", Kind.TYPE, int64, one_of(*INDICES)), *SEEDS],
    infer=_multinomial_infer,
    new_state=Stream,
    choices=["The result is TensorFlow's on one thread, whatever the number of threads."],
    grade=Grade.PEER,
)
def multinomial(
    logits: Array, num_samples: Array, *, dtype: DType, state: Stream, **seeds: int
) -> Array:
    """For each row of `logits`, `num_samples` classes drawn from its softmax, with replacement.

    A class whose logit is NaN, -inf or +inf is never drawn. As in TensorFlow, a row with no finite
    logit gives the number of classes, which is out of range.

    >>> ops.Multinomial([[0, 1, 2], [2, 1, 0]], 4, dtype="int32", seed=1, seed2=2)
    array([[1, 2, 1, 1],
           [2, 1, 0, 0]], dtype=int32)
    """
    y = np.empty((len(logits), num_samples.item()), dtype)
    finite = np.isfinite(logits)
    peaks = logits.max(axis=1, keepdims=True, where=finite, initial=-np.inf)
    totals = np.where(finite, np.exp(logits - peaks), 0).cumsum(axis=1)
    with reserved(state, multinomial_reservation(*y.shape)) as origin:
        draws = first_values(uniforms, origin, y.size, float64).reshape(y.shape)
        for row, (running, u) in enumerate(zip(totals, draws, strict=True)):
            y[row] = running.searchsorted(u * running[-1], side="right")
    return y


def shuffled_range(origin: Origin, count: int) -> Array:
    """Fisher and Yates' shuffle of `range(count)`, from the front."""
    order = list(range(count))
    for i, word in enumerate(first_values(unsigned, origin, max(count - 1, 0), uint32).tolist()):
        j = i + word % (count - i)
        order[i], order[j] = order[j], order[i]
    return np.array(order, int64)


@operator(
    "RandomShuffle",
    inputs=[Input("x", ALL)],
    outputs=[Output("y", like="x")],
    attrs=SEEDS,
    widen=False,
    new_state=Stream,
    grade=Grade.PEER,
)
def random_shuffle(x: Array, *, state: Stream, **seeds: int) -> Array:
    """`x` with its first axis in a random order, the same as TensorFlow's.

    >>> ops.RandomShuffle(range(8), seed=1, seed2=2)
    array([7, 4, 2, 0, 3, 6, 1, 5], dtype=int32)
    """
    if x.size <= 1:
        return x
    with reserved(state, shuffle_reservation(len(x))) as origin:
        y: Array = x[shuffled_range(origin, len(x))]
        return y


def _choice_infer(x: TensorSpec, *, count: int, **seeds: int) -> tuple[TensorSpec, TensorSpec]:
    require_rank("x", x, 1, 2, 3, 4, 5)
    require_indexable("x", x.shape, int32)
    length = count or UNKNOWN
    return TensorSpec((length, x.rank), int32), TensorSpec((length,), bool_)


@operator(
    "RandomChoiceWithMask",
    inputs=[Input("x", (bool_,))],
    outputs=[Output("y", (int32,)), Output("mask", (bool_,))],
    attrs=[Attr("count", Kind.INT, 0, at_least(0)), *SEEDS],
    infer=_choice_infer,
    widen=False,
    new_state=Stream,
    grade=Grade.CONFIRMED,
    choices=[
        "The rows are the first of RandomShuffle's order of all the true coordinates. Some of the "
        "vendor's kernels only reorder the first `count` of them.",
        "With `count` = 0 and no true element, the outputs are empty.",
    ],
)
def random_choice_with_mask(
    x: Array, *, count: int, state: Stream, **seeds: int
) -> tuple[Array, Array]:
    """The coordinates of `count` distinct true elements of `x`, or of all if `count` is 0.

    If there are too few, the remaining rows of `y` are zeros, and `mask` is false there.

    >>> y, mask = ops.RandomChoiceWithMask([True, False, True], count=3, seed=1, seed2=2)
    >>> y.tolist(), mask.tolist()
    ([[2], [0], [0]], [True, True, False])
    """
    found = np.argwhere(x)
    y = np.zeros((count or len(found), x.ndim), int32)
    with reserved(state, shuffle_reservation(len(found))) as origin:
        y[: len(found)] = found[shuffled_range(origin, len(found))[: len(y)]]
        return y, np.arange(len(y)) < len(found)
