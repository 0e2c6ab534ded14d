"""Uniform, normal and truncated normal values of a given shape."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, dtype_attr, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, Bounds, beyond, output_dims, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    FLOATS,
    INDICES,
    Array,
    DType,
    compute_dtype,
    float32,
    int32,
    int64,
    uint64,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import ceil_div, require_one_element, require_rank, shape_from_value
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.operands import index_input
from gelite.ops.parts import reshaped, scalar
from gelite.ops.ports import outputs_of
from gelite.ops.random.philox import (
    Origin,
    blocks,
    first_values,
    normals,
    uniforms,
    unsigned,
    values_per_block,
)
from gelite.ops.random.stream import BLOCKS_PER_VALUE, SEEDS, Stream, reserved

TRUNCATION = 2.0
BLOCKS_PER_TRUNCATED_VALUE = 64  # between the places where neighbouring groups start to read

_SHAPE = index_input("shape", domain=output_dims())
_Y = Output("y", FLOATS)
_REQUIRED_DTYPE = Attr("dtype", Kind.TYPE, check=one_of(*FLOATS))
_DTYPE = Attr("dtype", Kind.TYPE, float32, one_of(*FLOATS))
_PHILOX, _AUTO_SELECT = 1, 3  # TensorFlow's numbers for algorithms


def _infer(shape: TensorSpec, *, dtype: DType, **seeds: int) -> TensorSpec:
    return TensorSpec(shape_from_value("shape", shape), dtype)


def _filled(
    read: Callable[[Array, DType], Array], origin: Origin, shape: Array, dtype: DType
) -> Array:
    return first_values(read, origin, element_total(shape), dtype).reshape(shape.tolist())


def element_total(shape: Array) -> int:
    """The number of elements in the shape that an input lists."""
    return int(math.prod(shape.tolist()))


@operator(
    "RandomUniform",
    inputs=[_SHAPE],
    outputs=[_Y],
    attrs=[_REQUIRED_DTYPE, *SEEDS],
    infer=_infer,
    widen=False,
    new_state=Stream,
    grade=Grade.PEER,
)
def random_uniform(shape: Array, *, dtype: DType, state: Stream, **seeds: int) -> Array:
    """Uniform values in [0, 1), the same as TensorFlow's bit for bit.

    With both seeds 0, the stream comes from the system's entropy.

    >>> ops.RandomUniform([3], dtype="float32", seed=1, seed2=2)
    array([0.40639675, 0.8575996 , 0.05539584], dtype=float32)
    """
    with reserved(state, BLOCKS_PER_VALUE * element_total(shape)) as origin:
        return _filled(uniforms, origin, shape, dtype)


@operator(
    "RandomStandardNormal",
    inputs=[_SHAPE],
    outputs=[_Y],
    attrs=[_REQUIRED_DTYPE, *SEEDS],
    infer=_infer,
    widen=False,
    new_state=Stream,
    grade=Grade.PEER,
)
def random_standard_normal(shape: Array, *, dtype: DType, state: Stream, **seeds: int) -> Array:
    """Normal values of mean 0 and variance 1: TensorFlow's, but for the last bits.

    They come from the Box-Muller transform, which here never exceeds 5.68 in magnitude.

    >>> ops.RandomStandardNormal([3], dtype="float16", seed=1, seed2=2)
    array([-1.047,  0.84 ,  1.235], dtype=float16)
    """
    with reserved(state, BLOCKS_PER_VALUE * element_total(shape)) as origin:
        return _filled(normals, origin, shape, dtype)


def _uniform_int_infer(
    shape: TensorSpec, low: TensorSpec, high: TensorSpec, **seeds: int
) -> TensorSpec:
    require_rank("min", low, 0)
    require_rank("max", high, 0)
    return low.with_shape(shape_from_value("shape", shape))


def _require_range(shape: Array, low: Array, high: Array, **seeds: int) -> None:
    if low.item() >= high.item() and element_total(shape):
        raise ArgumentError(f"min must be below max, got {low.item()} and {high.item()}")


@operator(
    "RandomUniformInt",
    inputs=[
        _SHAPE,
        Input("min", INDICES, domain=Bounds(ANY, (-50, 0))),
        Input("max", like="min", domain=beyond("min", 1, 50)),
    ],
    outputs=[Output("y", like="min")],
    attrs=SEEDS,
    infer=_uniform_int_infer,
    check=_require_range,
    widen=False,
    new_state=Stream,
    grade=Grade.PEER,
)
def random_uniform_int(
    shape: Array, low: Array, high: Array, *, state: Stream, **seeds: int
) -> Array:
    """Integers in [`min`, `max`), the same as TensorFlow's.

    Each is `min` plus random bits modulo the range, which slightly favours the low end of a range
    that is no power of two.

    >>> ops.RandomUniformInt([6], 0, 100, seed=1, seed2=2)
    array([99, 15,  2,  9, 31, 86], dtype=int32)
    """
    with reserved(state, BLOCKS_PER_VALUE * element_total(shape)) as origin:
        bits = _filled(unsigned, origin, shape, low.dtype)
        first, end = low.astype(bits.dtype), high.astype(bits.dtype)
        return np.asarray(first + bits % (end - first)).astype(low.dtype)


@operator(
    "TruncatedNormal",
    inputs=[_SHAPE],
    outputs=[_Y],
    attrs=[*SEEDS, _DTYPE],
    infer=_infer,
    widen=False,
    new_state=Stream,
    choices=["`dtype` is accepted, as in later releases."],
    grade=Grade.PEER,
)
def truncated_normal(shape: Array, *, dtype: DType, state: Stream, **seeds: int) -> Array:
    """Standard normal values, drawn again where the magnitude is 2 or more, as in TensorFlow.

    Half precision rounds after the test, so -2 and 2 can occur. A float32 candidate within an ulp
    or two of the bound (about one in 10^8) may be kept by one backend and not by another, which
    changes up to four neighbouring values.
    """
    count, width = element_total(shape), values_per_block(dtype)
    groups = np.empty((ceil_div(count, width), width), compute_dtype(dtype))
    filled = np.zeros(len(groups), int)
    pending, attempt = np.arange(len(groups)), 0
    with reserved(state, BLOCKS_PER_VALUE * count) as origin:
        while pending.size:
            offsets = BLOCKS_PER_TRUNCATED_VALUE * width * pending + attempt
            for z in normals(blocks(origin, offsets), dtype).T:
                keep = (np.abs(z) < TRUNCATION) & (filled[pending] < width)
                takers = pending[keep]
                groups[takers, filled[takers]] = z[keep]
                filled[takers] += 1
            pending, attempt = pending[filled[pending] < width], attempt + 1
    return groups.ravel()[:count].reshape(shape.tolist())


def _stateless_infer(
    shape: TensorSpec, key: TensorSpec, counter: TensorSpec, alg: TensorSpec, *, dtype: DType
) -> TensorSpec:
    require_one_element("key", key)
    require_one_element("alg", alg)
    require_rank("counter", counter, 1)
    if 0 <= counter.size < 2:
        raise ArgumentError(f"counter must have two elements or more, got shape {counter.shape}")
    if alg.value is not None and alg.ints()[0] not in (_PHILOX, _AUTO_SELECT):
        raise ArgumentError(f"alg must be 1 (Philox) or 3 (automatic), got {alg.ints()[0]}")
    return _infer(shape, dtype=dtype)


def _stateless(name: str) -> Callable[[Any], Any]:
    return operator(
        name,
        inputs=[
            _SHAPE,
            Input("key", (uint64,)),
            Input("counter", (uint64,)),
            Input("alg", (int32,), by_value=True),
        ],
        outputs=[_Y],
        attrs=[_DTYPE],
        infer=_stateless_infer,
        widen=False,
        grade=Grade.PEER,
    )


@_stateless("StatelessRandomUniformV2")
def stateless_uniform(
    shape: Array, key: Array, counter: Array, alg: Array, *, dtype: DType
) -> Array:
    """RandomUniform at a given `key` and `counter`, whose low half comes first.

    `key=[seed]` and `counter=[position, seed2]` give what an instance gives at that position.
    `alg` is 1 for Philox, or 3, which selects it.

    >>> ops.StatelessRandomUniformV2([3], [1], [0, 2], 1)
    array([0.40639675, 0.8575996 , 0.05539584], dtype=float32)
    """
    return _filled(uniforms, Origin.of(key.item(), *counter[:2].tolist()), shape, dtype)


@_stateless("StatelessRandomNormalV2")
def stateless_normal(
    shape: Array, key: Array, counter: Array, alg: Array, *, dtype: DType
) -> Array:
    """RandomStandardNormal at a given `key` and `counter`; see StatelessRandomUniformV2."""
    return _filled(normals, Origin.of(key.item(), *counter[:2].tolist()), shape, dtype)


@composed(
    "RandomStandardNormalV2",
    inputs=[_SHAPE, Input("offset", (int64,), domain=whole(0, 2**20))],
    outputs=[*outputs_of("y", *FLOATS, typed_by="dtype"), Output("offset", (int64,))],
    attrs=[dtype_attr("dtype", *FLOATS, required=True), *SEEDS],
    widen=False,
    choices=["Seeds of 0 are seeds like any others: nothing comes from the system's entropy."],
    grade=Grade.CONFIRMED,
)
def _normal_at_offset(shape: Traced, offset: Traced, *, dtype: int, seed: int, seed2: int) -> Any:
    """RandomStandardNormal at the position `offset` of its stream, and the position after it."""
    key, high = (np.array([each % 2**64], uint64) for each in (seed, seed2))
    counter = op.ConcatV2([reshaped(scalar("offset", offset), 1).astype(uint64), high], 0)
    y = op.StatelessRandomNormalV2(shape, key, counter, _PHILOX, dtype=dtype)
    return y, offset + min(BLOCKS_PER_VALUE * math.prod(y.shape), 2**62)
