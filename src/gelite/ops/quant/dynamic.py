"""Quantisation by scales that the data decides."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import dtype_attr
from gelite.core.declaration.domains import POSITIVE, Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOAT8S, HALVES, INDICES, Array, as_dtype, float32, int4, int8
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_min_rank, require_rank, require_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.quant.groups import group_ends, random_ends
from gelite.ops.quant.levels import NARROWING, level_range, narrow


def dynamic_quant_infer(
    x: TensorSpec,
    smooth_scales: TensorSpec | None,
    group_index: TensorSpec | None,
    *,
    dst_type: int,
) -> tuple[TensorSpec, TensorSpec]:
    require_min_rank("x", x, 1)
    if group_index is not None:
        require_rank("group_index", group_index, 1)
        if smooth_scales is None:
            raise ArgumentError("group_index picks rows of smooth_scales, which must be given too")
        shape = (*group_index.shape, x.shape[-1])
        require_shape("smooth_scales", smooth_scales, shape, to_match="group_index and x")
    elif smooth_scales is not None:
        require_shape("smooth_scales", smooth_scales, x.shape[-1:], to_match="the last axis of x")
    return x.with_dtype(as_dtype(dst_type)), TensorSpec(x.shape[:-1], float32)


def check_groups(
    x: Array, smooth_scales: Array | None, group_index: Array | None, **_: Any
) -> None:
    if group_index is not None:
        rows = math.prod(x.shape[:-1])
        if (last := [0, *group_ends("group_index", group_index, rows)][-1]) != rows:
            raise ArgumentError(f"group_index must end at the {rows} rows of x, got {last}")


def _ends(s: Situation) -> Array:
    return random_ends(s.rng, math.prod(s.shape), math.prod(s.shapes["x"][:-1]))


DYNAMIC_QUANT_INPUTS = [
    Input("x", HALVES),
    Input("smooth_scales", like="x", optional=True, domain=POSITIVE),
    Input("group_index", INDICES, optional=True, domain=_ends),
]
_LEVELS = (int8, int4, *FLOAT8S)


@operator(
    "DynamicQuant",
    inputs=DYNAMIC_QUANT_INPUTS,
    outputs=[Output("y", _LEVELS, typed_by="dst_type"), Output("scale", (float32,))],
    attrs=[dtype_attr("dst_type", *_LEVELS)],
    infer=dynamic_quant_infer,
    check=check_groups,
    widen=False,
    choices=[
        NARROWING,
        "A row of zeros gives the scale 0 and zeros.",
        "The groups must cover all the rows.",
    ],
    grade=Grade.CONFIRMED,
)
def dynamic_quant(
    x: Array, smooth_scales: Array | None, group_index: Array | None, *, dst_type: int
) -> tuple[Array, Array]:
    """Each row of `t = x * smooth_scales` as `rint(t / scale)`, where `scale = max(abs(t)) / 127`.

    For another type the divisor is its largest value. With `group_index`, the cumulative row ends
    of some groups, `smooth_scales` has a row for each group.

    >>> [result.tolist() for result in ops.DynamicQuant(np.float16([[63.5, -10.0]]))]
    [[[127, -20]], [0.5]]
    """
    t, dtype = x.astype(float32), as_dtype(dst_type)
    if smooth_scales is not None:
        if group_index is not None:
            counts = np.diff(group_index, prepend=0)
            smooth_scales = np.repeat(smooth_scales, counts, axis=0).reshape(x.shape)
        t *= smooth_scales.astype(float32)
    scale = np.abs(t).max(-1, initial=0) / np.float32(level_range(dtype)[1])
    return narrow(t / scale[..., None], dst_type=dst_type, round_mode="rint"), scale
