"""Evenly spaced values, and the fixed interleaving of channels."""

import numpy as np

from gelite.core.attributes import Attr, Kind, at_least
from gelite.core.domains import counting
from gelite.core.dtypes import (
    BASIC,
    HALVES,
    INDICES,
    Array,
    DType,
    compute_dtype,
    float32,
    float64,
    is_integer,
)
from gelite.core.errors import ArgumentError
from gelite.core.operator import Grade
from gelite.core.registry import operator
from gelite.core.rules import require_min_rank, require_one_element, require_rank, require_shape
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.operands import index_input


def _point_count(start: TensorSpec, stop: TensorSpec, num: TensorSpec) -> int:
    for name, spec in {"start": start, "stop": stop, "num": num}.items():
        require_rank(name, spec, 0, 1)
        require_one_element(name, spec)
    if num.value is None:
        return UNKNOWN
    if (count := num.ints()[0]) < 1:
        raise ArgumentError(f"num must be at least 1, got {count}")
    return count


def _spacing_dtype(dtype: DType) -> DType:
    return float32 if is_integer(dtype) else dtype


def _spaced(indices: Array, start: Array, stop: Array) -> Array:
    first, last = (end.reshape(()).astype(indices.dtype) for end in (start, stop))
    intervals = indices.dtype.type(len(indices) - 1)
    points: Array = indices * ((last - first) / intervals if intervals else intervals) + first
    return points


def _lin_space_infer(start: TensorSpec, stop: TensorSpec, num: TensorSpec) -> TensorSpec:
    return TensorSpec((_point_count(start, stop, num),), _spacing_dtype(start.dtype))


@operator(
    "LinSpace",
    inputs=[
        Input("start", (float32, float64, *INDICES, *HALVES)),
        Input("stop", like="start"),
        index_input("num", domain=lambda s: np.prod(s.output(), keepdims=True)),
    ],
    outputs=[Output("output", (float32, float64, *HALVES))],
    infer=_lin_space_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        "Values follow the AI CPU kernel. The AI Core kernel of Ascend 950 counts the second half "
        "back from `stop`, so its last bits can differ.",
        "Integer ends, which exported graphs hold, give float32.",
        "16-bit ends, which the vendor's test cases hold, are spaced in float32 and rounded once.",
    ],
)
def lin_space(start: Array, stop: Array, num: Array) -> Array:
    """`num` evenly spaced values: `start + i * (stop - start) / (num - 1)`.

    Each operation rounds to the output's dtype, as in TensorFlow. The first value is exactly
    `start`, and the last of several is exactly `stop`.

    >>> ops.LinSpace(0.0, 1.0, 5)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    """
    wide = compute_dtype(_spacing_dtype(start.dtype))
    points = _spaced(np.arange(num.item()).astype(wide), start, stop)
    points[-1:] = stop
    points[:1] = start
    return points


def _lin_space_d_infer(
    assist: TensorSpec, start: TensorSpec, stop: TensorSpec, num: TensorSpec
) -> TensorSpec:
    count = _point_count(start, stop, num)
    require_shape("assist", assist, (count,), "num")
    return assist.with_shape((max(count, assist.size),))


@operator(
    "LinSpaceD",
    inputs=[
        Input("assist", (float32,), domain=counting),
        Input("start", like="assist"),
        Input("stop", like="assist"),
        index_input("num", domain=lambda s: np.array(s.dim("assist", 0))),
    ],
    outputs=[Output("output", like="assist")],
    infer=_lin_space_d_infer,
    widen=False,
    choices=["`assist` must have `num` elements.", "With `num` = 1 the step is 0."],
    grade=Grade.PEER,
)
def lin_space_d(assist: Array, start: Array, stop: Array, num: Array) -> Array:
    """`assist * (stop - start) / (num - 1) + start`, where `assist` normally holds 0, 1, 2...

    Unlike LinSpace, it does not force the last value to `stop`.
    """
    return _spaced(assist, start, stop)


def _shuffle_channel_infer(x: TensorSpec, *, group: int) -> TensorSpec:
    require_min_rank("x", x, 2)
    if x.shape[1] != UNKNOWN and x.shape[1] % group:
        raise ArgumentError(f"group must divide the {x.shape[1]} channels of x, got {group}")
    return x.with_shape(x.shape)


@operator(
    "ShuffleChannel",
    inputs=[Input("x", BASIC)],
    outputs=[Output("y", like="x")],
    attrs=[Attr("group", Kind.INT, 1, at_least(1))],
    infer=_shuffle_channel_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=["`x` may have any rank from 2, with its channels on axis 1."],
)
def shuffle_channel(x: Array, *, group: int) -> Array:
    """Cut the channels into `group` runs, and take one channel from each run in turn.

    >>> ops.ShuffleChannel([[0, 1, 2, 3, 4, 5]], group=2)
    array([[0, 3, 1, 4, 2, 5]], dtype=int32)
    """
    if x.size == 0:
        return x
    return x[:, np.arange(x.shape[1]).reshape(group, -1).T.ravel()]
