"""Products of quantised activations and quantised weights."""

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, dtype_attr, one_of
from gelite.core.declaration.domains import POSITIVE
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    HALVES,
    Array,
    DType,
    as_dtype,
    bfloat16,
    float8_e8m0,
    float32,
    float64,
    int8,
    int32,
    int64,
    is_float,
)
from gelite.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from gelite.core.plan import widened
from gelite.core.rules import require_shape, shapes_agree
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.elementwise.cast import saturated
from gelite.ops.matmul.products import factor_shape, product_shape
from gelite.ops.quant.block_scaled import MX_BLOCK, from_mx, mx_spec
from gelite.ops.quant.levels import LEVELS
from gelite.ops.quant.packed_scales import (
    OFFSETS,
    PACKED,
    rounded_offsets,
    scales_or_words,
    unpack_scales,
)

SCALE_DTYPES = (float32, bfloat16, *PACKED)
# `group_size` packs the sizes along M, N and K into 16 bits each, where 0 means 1.
_MX_GROUPS = (MX_BLOCK, 1 << 32 | 1 << 16 | MX_BLOCK)
RESULT_DTYPES = (*HALVES, int8, int32, float32)


def is_per_column(shape: Shape, columns: int) -> bool:
    """Whether it is that of one element, `[N]` or `[1, N]`."""
    return any(shapes_agree(shape, x) for x in ((), (1,), (1, 1), (columns,), (1, columns)))


def require_per_column(name: str, spec: TensorSpec, columns: int) -> None:
    if spec.rank > 1 and spec.shape[-2] not in (1, UNKNOWN):
        raise UnsupportedError(
            f"{name} must have shape (1,) or ({columns},), as gelite has no scales grouped along K "
            f"for integer x, got {spec.shape}"
        )
    if not is_per_column(spec.shape, columns):
        raise ArgumentError(f"{name} must have shape (1,) or ({columns},), got {spec.shape}")


def quantised_product(
    x1: Array,
    x2: Array,
    scale: Array | None,
    offset: Array | None,
    bias: Array | None,
    token_scale: Array | None,
    dtype: DType,
) -> Array:
    """QuantBatchMatmulV3 on factors that have been transposed, before the last rounding."""
    if is_float(x1.dtype):
        assert scale is not None
        t = (
            widened(x1)
            @ widened(x2)
            * widened(unpack_scales(scale)[0] if scale.dtype in PACKED else scale)
        )
        t = t if token_scale is None else t * widened(token_scale)[:, None]
        return np.asarray(t if bias is None else t + bias.astype(float64))
    exact = (x1.astype(float64) @ x2.astype(float64)).astype(int64)  # far below 2**53
    if bias is not None and bias.dtype == int32:
        exact, bias = exact + bias, None
    sums: Array = exact.astype(int32)
    if dtype == int32:
        return sums
    assert scale is not None
    if scale.dtype in PACKED:
        scale, offset = unpack_scales(scale)
    wide = float32 if dtype == int8 else float64  # so that the same values are ties everywhere
    t = sums.astype(wide) * scale.astype(wide)
    if token_scale is not None:
        t *= token_scale.astype(wide)[:, None]
    if bias is not None:
        t += bias.astype(wide)
    if dtype != int8:
        return np.asarray(t)
    return saturated(np.rint(t) + (0 if offset is None else rounded_offsets(offset)), int8)


def require_bias_for(result: DType, bias: TensorSpec) -> None:
    if result == int32 and bias.dtype != int32:
        raise ArgumentTypeError(f"bias must be int32 for an int32 result, got {bias.dtype.name}")


def _require_mx_scales(name: str, scales: TensorSpec | None, x: TensorSpec, axis: int) -> None:
    if scales is None or scales.dtype != float8_e8m0 or not is_float(x.dtype):
        raise ArgumentTypeError("MX blocks need narrow floats, and float8_e8m0 for both scales")
    require_shape(name, scales, mx_spec(x, axis).shape, "its factor, as DynamicMxQuant gives it")


def _quant_matmul_infer(
    x1: TensorSpec,
    x2: TensorSpec,
    scale: TensorSpec,
    offset: TensorSpec | None,
    bias: TensorSpec | None,
    pertoken_scale: TensorSpec | None,
    *,
    dtype: int,
    transpose_x1: bool,
    transpose_x2: bool,
    group_size: int,
) -> TensorSpec:
    left, right = factor_shape("x1", x1, transpose_x1), factor_shape("x2", x2, transpose_x2)
    shape = product_shape(left, right)
    *batch, rows, columns = shape
    if is_float(x1.dtype) != is_float(x2.dtype) or (
        is_float(x1.dtype) and not is_float(as_dtype(dtype))
    ):
        raise ArgumentTypeError("x1, x2 and the result must all be floats, if either factor is")
    if float8_e8m0 in (scale.dtype, pertoken_scale and pertoken_scale.dtype):
        _require_mx_scales("scale", scale, x2, -1 if transpose_x2 else -2)
        _require_mx_scales("pertoken_scale", pertoken_scale, x1, -2 if transpose_x1 else -1)
        pertoken_scale = None
    else:
        require_per_column("scale", scale, columns)
    if offset is not None:
        require_per_column("offset", offset, columns)
        if as_dtype(dtype) != int8 and scale.dtype not in PACKED:
            raise ArgumentError(f"offset is only for an int8 result, got {as_dtype(dtype).name}")
    if bias is not None:
        require_bias_for(as_dtype(dtype), bias)
        wanted = (*batch, 1, columns) if bias.rank == 3 == len(shape) else (columns,)
        require_shape("bias", bias, wanted, to_match="the product")
    if pertoken_scale is not None and not (is_float(x1.dtype) and pertoken_scale.shape == (1,)):
        require_shape("pertoken_scale", pertoken_scale, (rows,), to_match="the rows of x1")
    return TensorSpec(shape, as_dtype(dtype))


@operator(
    "QuantBatchMatmulV3",
    inputs=[
        Input("x1", LEVELS),
        Input("x2", LEVELS),
        Input("scale", (*SCALE_DTYPES, float8_e8m0), domain=scales_or_words),
        Input("offset", (float32,), optional=True, domain=OFFSETS),
        Input("bias", (int32, *DEVICE_FLOATS), optional=True),
        Input("pertoken_scale", (float32, float8_e8m0), optional=True, domain=POSITIVE),
    ],
    outputs=[Output("y", RESULT_DTYPES, typed_by="dtype")],
    attrs=[
        dtype_attr("dtype", *RESULT_DTYPES, required=True),
        Attr("transpose_x1", Kind.BOOL, False),
        Attr("transpose_x2", Kind.BOOL, False),
        Attr("group_size", Kind.INT, 0, one_of(0, *_MX_GROUPS)),
    ],
    infer=_quant_matmul_infer,
    widen=False,
    choices=[
        "The offset in a packed scale replaces `offset`, which otherwise is rounded as in packing.",
        "That the scales of MX blocks are laid out as DynamicMxQuant gives them is unconfirmed.",
        "On the way to int8, each step rounds to float32.",
    ],
    grade=Grade.CONFIRMED,
)
def quant_matmul(
    x1: Array,
    x2: Array,
    scale: Array,
    offset: Array | None,
    bias: Array | None,
    pertoken_scale: Array | None,
    *,
    dtype: int,
    transpose_x1: bool,
    transpose_x2: bool,
    group_size: int,
) -> Array:
    """`(x1 @ x2) * scale * pertoken_scale`, from exact int32 sums. The batch axes broadcast.

    An int32 `bias` joins the sums, and a float one is added last; it is `[N]` or `[batch, 1, N]`.
    `scale` is `[1]` or `[N]`, as floats or packed by TransQuantParamV2; `pertoken_scale` is `[M]`.
    An int8 result is rounded and then gets `offset`. An int32 result is the sums alone, with no
    scale, and takes only an int32 `bias`.

    The factors may also be narrow floats. Both scales may then be float8_e8m0, with one for each
    32 terms of the sum.

    >>> ops.QuantBatchMatmulV3([[1, 2]], [[3], [4]], [0.5], dtype=1)
    array([[5.5]], dtype=float16)
    """
    if scale.dtype == float8_e8m0 and pertoken_scale is not None:
        x1 = from_mx(x1, pertoken_scale, -2 if transpose_x1 else -1)
        x2 = from_mx(x2, scale, -1 if transpose_x2 else -2)
        scale, pertoken_scale = np.ones(1), None
    a, b = x1.mT if transpose_x1 else x1, x2.mT if transpose_x2 else x2
    return quantised_product(a, b, scale, offset, bias, pertoken_scale, as_dtype(dtype))
