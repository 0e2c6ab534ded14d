"""The product of quantised factors whose scales change along the sum."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import dtype_attr
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import POSITIVE
from gelite.core.declaration.operator import Grade
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    HALVES,
    float8_e8m0,
    float16,
    float32,
    int4,
    int8,
    uint64,
)
from gelite.core.errors import UnsupportedError
from gelite.core.rules import ceil_div, require_rank
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.matmul.products import factor_shape, product_shape
from gelite.ops.parts import along, moved, require_alike, require_dims, reshaped
from gelite.ops.ports import attributes, choice, each_of, outputs_of
from gelite.ops.quant.levels import LEVELS

_GROUP = 256


def _infer(
    x1: TensorSpec,
    x2: TensorSpec,
    bias: Any,
    rows: Any,
    scale: Any,
    y_scale: Any,
    x1_offset: Any,
    offset: Any,
    y_offset: Any,
    table: Any,
    *,
    dtype: int,
    transpose_x1: bool,
    transpose_x2: bool,
    **_: int,
) -> TensorSpec:
    if scale is None or y_scale or x1_offset or y_offset or table:
        raise UnsupportedError(
            "x2_scale is required, and of the inputs after it only x2_offset is taken"
        )
    shape = product_shape(
        factor_shape("x1", x1, transpose_x1), factor_shape("x2", x2, transpose_x2), bias
    )
    return TensorSpec(shape, dtype)


@composed(
    "QuantBatchMatmulV4",
    inputs=[
        *each_of("x1 x2", LEVELS),
        *each_of("bias?", DEVICE_FLOATS),
        *each_of(
            "x1_scale? x2_scale?",
            (*DEVICE_FLOATS, float8_e8m0, uint64),
            x1_scale=POSITIVE,
            x2_scale=POSITIVE,
        ),
        *each_of("y_scale?", (uint64,)),
        *each_of("x1_offset? x2_offset? y_offset?", DEVICE_FLOATS),
        *each_of("x2_table?", (int8,)),
    ],
    outputs=outputs_of("y", *HALVES, typed_by="dtype"),
    attrs=[
        dtype_attr("dtype", *HALVES, required=True),
        choice("compute_type", -1),
        *attributes(transpose_x1=False, transpose_x2=False, group_size=-1),
    ],
    infer=_infer,
    widen=False,
    choices=["The other modes are not published, and are refused."],
    grade=Grade.CONFIRMED,
)
def _product(
    x1: Traced,
    x2: Traced,
    bias: Any,
    rows: Any,
    scale: Traced,
    *rest: Any,
    dtype: int,
    compute_type: int,
    group_size: int,
    **transposes: bool,
) -> Traced:
    """`x1 @ ((x2 - x2_offset) * x2_scale) * x1_scale + bias`.

    For int4 factors, `x2_scale` and `x2_offset` are [groups, N], with a row for every 256 terms of
    the sum, and `x1_scale` has a value for each row. With other scales it is QuantBatchMatmulV3.
    """
    offset = rest[2]
    if scale.rank != 2 or (scale.shape[0] == 1 and offset is None):
        if offset:
            raise UnsupportedError("x2_offset needs an x2_scale of rank 2")
        if scale.dtype != float8_e8m0:
            scale = scale.astype(float32) if scale.dtype == float16 else scale
            rows = rows and reshaped(rows, -1).astype(float32)
        return op.QuantBatchMatmulV3(x1, x2, scale, None, bias, rows, dtype=dtype, **transposes)
    if (
        {x1.dtype, x2.dtype} != {int4}
        or scale.dtype not in DEVICE_FLOATS
        or group_size not in (-1, 0, _GROUP)
    ):
        raise UnsupportedError(
            f"scales of rank 2 must be floats, for int4 factors in groups of {_GROUP}"
        )
    require_rank("x2", x2.spec, 2)
    weights = moved(x2, 0, 1 if transposes["transpose_x2"] else 0).astype(float32)
    depth, columns = weights.shape
    require_dims("x2_scale", scale, ceil_div(depth, _GROUP), columns)
    require_alike(x2_scale=scale, x2_offset=offset)
    groups = np.arange(depth) // _GROUP
    weights = weights - op.GatherV2(offset.astype(float32), groups, 0) if offset else weights
    weights = weights * op.GatherV2(scale.astype(float32), groups, 0)
    y = op.BatchMatMulV2(x1.astype(float32), weights, adj_x1=transposes["transpose_x1"])
    y = y * along("x1_scale", rows, y, -2).astype(float32) if rows else y
    return y + bias.astype(float32) if bias else y
