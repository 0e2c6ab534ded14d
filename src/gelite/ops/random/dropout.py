"""Dropout, whole and in its two halves: drawing a mask, and applying one."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, between
from gelite.core.declaration.domains import FRACTION, Situation, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, INDICES, Array, bool_, float32, int64, uint8, uint32
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    require_one_element,
    require_rank,
    require_shape,
    round_up,
    shape_from_value,
)
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet, TensorSpec, element_count
from gelite.ops.operands import index_input
from gelite.ops.random.philox import Origin, first_values, unsigned
from gelite.ops.random.plain import element_total
from gelite.ops.random.stream import BLOCKS_PER_VALUE, SEEDS, Stream, reserved

_MASK_ALIGNMENT = 16  # bytes
_CERTAIN = 2.0**-23  # a probability this near 0 or 1 counts as 0 or 1

_PROB = Input("prob", DEVICE_FLOATS, domain=FRACTION)
_MASK = Output("y", (uint8,))
_X, _Y = Input("x", DEVICE_FLOATS), Output("y", like="x")
_BYTE_MASK = Input("mask", (uint8, bool_))
_OUR_STREAM = (
    "The vendor's kernels have no one stream. This is the rule of Ascend 950's "
    "StatelessDropOutGenMask, on RandomUniform's stream.",
    "Padding is always 0.",
)
_ENDS = (
    "A `keep_prob` of 1 gives `x` and one of 0 gives zeros, whatever the mask, as on Ascend 950."
)


def keeps(words: Array, prob: float) -> Array:
    """Which elements are kept, given a random word for each. Smaller words are kept first."""
    if min(prob, 1 - prob) <= _CERTAIN:
        return np.full(words.shape, prob > 0.5)
    kept: Array = words.astype(float32) * 2.0**-32 + 2.0**-33 < np.float32(prob)
    return kept


@lru_cache(maxsize=64)
def words_kept(prob: float) -> int:
    """How many of the 2**32 words keep an element, which are the smallest ones."""
    return bisect_left(range(2**32), True, key=lambda word: not keeps(np.array(word, uint32), prob))


def _drawn(origin: Origin, count: int, prob: float) -> Array:
    return keeps(first_values(unsigned, origin, count, uint32), prob)


def _padded(mask: Array) -> Array:
    return np.pad(mask.view(uint8), (0, -len(mask) % _MASK_ALIGNMENT))


def _packed(kept: Array) -> Array:
    return _padded(np.packbits(kept, bitorder="little"))


def _mask_length(count: int, per_byte: int) -> int:
    return UNKNOWN if count == UNKNOWN else round_up(count, _MASK_ALIGNMENT * per_byte) // per_byte


def _masked_shape(per_byte: int) -> Input:
    def filling_the_mask(s: Situation) -> Array:
        return np.array([*[1] * (math.prod(s.shape) - 1), per_byte * math.prod(s.output())])

    return index_input("shape", domain=filling_the_mask)


def _mask_spec(shape: TensorSpec, per_byte: int) -> TensorSpec:
    try:
        count = element_count(shape_from_value("shape", shape))
    except NotKnownYet:
        count = UNKNOWN
    return TensorSpec((_mask_length(count, per_byte),), uint8)


def _require_probability(name: str, prob: Array) -> None:
    if not 0 <= prob.item() <= 1:
        raise ArgumentError(f"{name} must lie in [0, 1], got {prob.item()}")


def _check_prob(shape: Array, prob: Array, *others: Any, **seeds: int) -> None:
    _require_probability("prob", prob)


def _mask_generator(name: str, per_byte: int) -> Callable[[Any], Any]:
    def infer(shape: TensorSpec, prob: TensorSpec, **seeds: int) -> TensorSpec:
        require_rank("prob", prob, 0)
        return _mask_spec(shape, per_byte)

    return operator(
        name,
        inputs=[_masked_shape(per_byte), _PROB],
        outputs=[_MASK],
        attrs=SEEDS,
        infer=infer,
        check=_check_prob,
        widen=False,
        new_state=Stream,
        grade=Grade.CONFIRMED,
        choices=_OUR_STREAM,
    )


@_mask_generator("DropOutGenMask", per_byte=8)
def gen_mask(shape: Array, prob: Array, *, state: Stream, **seeds: int) -> Array:
    """A bit for each element of a tensor of `shape`: 1, to keep it, with probability `prob`.

    Element `i` is bit `i % 8` of byte `i // 8`, counted from the least significant. The length is
    padded to a multiple of 16 bytes. DropOutDoMask applies the result.

    >>> ops.DropOutGenMask([20], 0.7, seed=1, seed2=2)[:4]
    array([206, 111,  14,   0], dtype=uint8)
    """
    count = element_total(shape)
    with reserved(state, BLOCKS_PER_VALUE * count) as origin:
        return _packed(_drawn(origin, count, prob.item()))


@_mask_generator("DropOutGenMaskV3", per_byte=1)
def gen_byte_mask(shape: Array, prob: Array, *, state: Stream, **seeds: int) -> Array:
    """DropOutGenMask with a byte, 0 or 1, for each bit. DropOutDoMaskV3 applies the result."""
    count = element_total(shape)
    with reserved(state, BLOCKS_PER_VALUE * count) as origin:
        return _padded(_drawn(origin, count, prob.item()))


def stateless_origin(seed: Array, offset: Array | None) -> Origin:
    entries: list[int] = [] if offset is None else offset.reshape(-1).tolist()
    low, high, *_ = *entries, 0, 0
    return Origin.of(seed.item(), low, high)


def _stateless_infer(
    shape: TensorSpec,
    prob: TensorSpec,
    seed: TensorSpec,
    seed1: TensorSpec,
    offset: TensorSpec | None,
) -> TensorSpec:
    for name, spec in {"prob": prob, "seed": seed, "seed1": seed1}.items():
        require_one_element(name, spec)
    if offset and offset.size not in (1, 2, UNKNOWN):
        raise ArgumentError(f"offset must have one or two elements, got shape {offset.shape}")
    return _mask_spec(shape, per_byte=8)


@operator(
    "StatelessDropOutGenMask",
    inputs=[
        _masked_shape(8),
        _PROB,
        Input("seed", INDICES),
        Input("seed1", INDICES),
        Input("offset", (int64,), optional=True),
    ],
    outputs=[_MASK],
    infer=_stateless_infer,
    check=_check_prob,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        "The bits are those of Ascend 950, which ignores `seed1`. Padding is always 0.",
        "Entries that `offset` lacks are 0.",
    ],
)
def stateless_gen_mask(
    shape: Array, prob: Array, seed: Array, seed1: Array, offset: Array | None
) -> Array:
    """DropOutGenMask with `seed` as the key, and `offset` as the counter, low half first.

    `offset=[position, seed2]` gives what an instance gives at that position.
    """
    return _packed(_drawn(stateless_origin(seed, offset), element_total(shape), prob.item()))


def _applied(x: Array, kept: Array, keep_prob: Array) -> Array:
    prob = keep_prob.astype(float32).reshape(())
    if prob == 1:
        return x
    return np.where(kept.reshape(x.shape) & (prob > 0), x.astype(float32) * (1 / prob), 0)


def _check_keep_prob(x: Array, mask: Array, keep_prob: Array) -> None:
    _require_probability("keep_prob", keep_prob)


def _do_mask_infer(x: TensorSpec, mask: TensorSpec, keep_prob: TensorSpec) -> TensorSpec:
    require_shape("mask", mask, (_mask_length(x.size, per_byte=8),), "a bit for each element of x")
    require_one_element("keep_prob", keep_prob)
    return x.with_shape(x.shape)


@operator(
    "DropOutDoMask",
    inputs=[
        _X,
        Input("mask", (uint8,), domain=whole(0, 255)),
        Input("keep_prob", like="x", domain=FRACTION),
    ],
    outputs=[_Y],
    infer=_do_mask_infer,
    check=_check_keep_prob,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[_ENDS, "The length of `mask` and the range of `keep_prob` are enforced."],
)
def do_mask(x: Array, mask: Array, keep_prob: Array) -> Array:
    """`x * (1 / keep_prob)` where the bit of DropOutGenMask's `mask` is 1, and +0 elsewhere.

    The arithmetic is in float32. A dropped NaN or inf is 0 too.

    >>> ops.DropOutDoMask([1.0, 2.0, 3.0], [0b101] + [0] * 15, 0.5)
    array([2., 0., 6.], dtype=float32)
    """
    return _applied(x, np.unpackbits(mask, bitorder="little")[: x.size] != 0, keep_prob)


def _do_byte_mask_infer(x: TensorSpec, mask: TensorSpec, keep_prob: TensorSpec) -> TensorSpec:
    padded = _mask_length(x.size, per_byte=1)
    if x.size != UNKNOWN and mask.size not in (x.size, padded, UNKNOWN):
        raise ArgumentError(
            f"mask must have the {x.size} elements of x, or {padded} with padding, "
            f"got shape {mask.shape}"
        )
    require_one_element("keep_prob", keep_prob)
    return x.with_shape(x.shape)


@operator(
    "DropOutDoMaskV3",
    inputs=[_X, _BYTE_MASK, Input("keep_prob", like="x", also=DEVICE_FLOATS, domain=FRACTION)],
    outputs=[_Y],
    infer=_do_byte_mask_infer,
    check=_check_keep_prob,
    widen=False,
    grade=Grade.DECIDED,
    choices=[_ENDS, "`mask` may have any shape, with or without DropOutGenMaskV3's padding."],
)
def do_byte_mask(x: Array, mask: Array, keep_prob: Array) -> Array:
    """DropOutDoMask for a mask with a byte for each element, which is kept unless the byte is 0."""
    return _applied(x, mask.ravel()[: x.size] != 0, keep_prob)


@variant(
    "DropOutDoMaskV3D",
    of="DropOutDoMaskV3",
    inputs=[_X, _BYTE_MASK],
    attrs=[Attr("keep_prob", Kind.FLOAT, check=between(0, 1))],
)
def _do_byte_mask_d(x: TensorSpec, mask: TensorSpec, *, keep_prob: float) -> Any:
    """DropOutDoMaskV3, with `keep_prob` given by attribute."""
    return [x, mask, np.array(keep_prob, float32)], {}


def keep_prob_and_scale(dropout_ratio: float, scale_train: bool) -> tuple[float, float]:
    """Dropout's two constants, as float32 holds them."""
    keep_prob = 1 - dropout_ratio
    return float(np.float32(keep_prob)), float(np.float32(1 / keep_prob if scale_train else 1))


def _dropout_infer(
    x: TensorSpec, *, alpha: float, beta: float, training: bool, **others: Any
) -> TensorSpec:
    if training and (alpha, beta) != (1, 0):
        raise ArgumentError(f"alpha and beta must be 1 and 0 in training, got {alpha} and {beta}")
    return x.with_shape(x.shape)


@operator(
    "Dropout",
    inputs=[_X],
    outputs=[_Y],
    attrs=[
        Attr(
            "dropout_ratio",
            Kind.FLOAT,
            0.5,
            Check("lie strictly between 0 and 1", lambda ratio: 0 < ratio < 1),
        ),
        Attr("scale_train", Kind.BOOL, True),
        Attr("alpha", Kind.FLOAT, 1.0),
        Attr("beta", Kind.FLOAT, 0.0),
        Attr("training", Kind.BOOL, False, from_context=True),
        *(replace(seed, from_context=True) for seed in SEEDS),
    ],
    infer=_dropout_infer,
    widen=False,
    new_state=Stream,
    grade=Grade.CONFIRMED,
    choices=[
        "`training` and the seeds are options of the call or of the graph's run. The elements kept "
        "are those of DropOutGenMask for `prob = 1 - dropout_ratio`.",
        "No formula for `alpha` and `beta` is public, so training refuses all but 1 and 0.",
    ],
    unchanged=lambda x, *, training, **_: None if training else 0,
)
def dropout(
    x: Array,
    *,
    dropout_ratio: float,
    scale_train: bool,
    training: bool,
    state: Stream,
    **others: Any,
) -> Array:
    """`x` unchanged, as GE removes this operator from an inference graph; Caffe's in training.

    With `training`, each element is multiplied by 0 with probability `dropout_ratio` (so a NaN
    stays), and with `scale_train` the others by `1 / (1 - dropout_ratio)`.

    >>> ops.Dropout([1.0, 2.0, 3.0, 4.0], training=True, seed=1, seed2=2)
    array([0., 0., 6., 8.], dtype=float32)
    """
    if not training:
        return x
    keep_prob, scale = keep_prob_and_scale(dropout_ratio, scale_train)
    with reserved(state, BLOCKS_PER_VALUE * x.size) as origin:
        kept = _drawn(origin, x.size, keep_prob).reshape(x.shape)
        y: Array = x.astype(float32) * (kept * np.float32(scale))
        return y
