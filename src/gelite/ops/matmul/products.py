"""Matrix products."""

from typing import Any

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    REALS,
    Array,
    DType,
    float32,
    float64,
    int4,
    int8,
    int32,
    int64,
    is_integer,
    listed,
    uint64,
)
from gelite.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from gelite.core.rules import (
    Ints,
    broadcast_shape,
    dims_agree,
    require_min_rank,
    require_permutation,
    require_rank,
    require_shape,
)
from gelite.core.tensor_spec import Shape, TensorSpec

_PLAIN = (*DEVICE_FLOATS, int32)
_X2 = Input("x2", like="x1")
_PLAIN_INPUTS = [Input("x1", _PLAIN), _X2]
_BIAS = Input("bias", like="x1", also=(float32,), optional=True)
OFFSET_W = Input("offset_w", (int8, int4), optional=True)
_INPUTS = [
    Input("x1", (*_PLAIN, int8, int4)),
    _X2,
    Input("bias", like="x1", also=(float32, int32), dtypes=_PLAIN, optional=True),
    OFFSET_W,
]
_OUTPUTS = [Output("y", _PLAIN, like="x1")]
_OFFSET_X = Attr("offset_x", Kind.INT, 0)
_TRANSPOSES = [Attr(name, Kind.BOOL, False) for name in ("transpose_x1", "transpose_x2")]
_ADJOINTS = [Attr(name, Kind.BOOL, False) for name in ("adj_x1", "adj_x2")]
_PERMS = [Attr(name, Kind.INTS, ()) for name in ("perm_x1", "perm_x2", "perm_y")]
_CHOICES = [
    "`x1` and `x2` share a dtype. Floats give that dtype, and are summed in float32 or wider; "
    "integers give int32, exactly, and wrap around.",
    "`bias` has one value a column: int32 for integers, otherwise float32 or the dtype of `x1`.",
]


def product_dtype(x: TensorSpec, bias: TensorSpec | None, offset_w: TensorSpec | None) -> DType:
    """The dtype of a sum of products of `x`, after the checks that every such operator makes."""
    if offset_w is not None:
        raise UnsupportedError("offset_w is reserved, and must be left out")
    allowed = (int32,) if is_integer(x.dtype) else (x.dtype, float32)
    if bias is not None and bias.dtype not in allowed:
        raise ArgumentTypeError(
            f"bias must be {listed(allowed)} beside {x.dtype.name} factors, got {bias.dtype.name}"
        )
    return allowed[0]


def product_shape(left: Shape, right: Shape, bias: TensorSpec | None = None) -> Shape:
    """The shape of `left @ right`."""
    if not dims_agree(left[-1], right[-2]):
        raise ArgumentError(
            "x1 must have as many columns as x2 has rows, once they are transposed, "
            f"got {left} and {right}"
        )
    if bias is not None:
        require_shape("bias", bias, right[-1:], to_match="the columns of the product")
    return (*broadcast_shape(x1=left[:-2], x2=right[:-2]), left[-2], right[-1])


def permuted(values: Ints, perm: Ints) -> Ints:
    """`values` in the order `perm`, where the empty list is the identity."""
    return tuple(values[axis] for axis in perm) if perm else values


def transposed(x: Array, perm: Ints) -> Array:
    return x.transpose(perm) if perm else x


def matrix_order(rank: int, swapped: bool) -> Ints:
    """The permutation that swaps the last two axes, or leaves them."""
    return (*range(rank - 2), rank - 1, rank - 2) if swapped else tuple(range(rank))


def factor_shape(name: str, x: TensorSpec, swapped: bool) -> Shape:
    """The shape of a batch of matrices, whose last two axes may be swapped."""
    require_min_rank(name, x, 2)
    return permuted(x.shape, matrix_order(x.rank, swapped))


def _require_offset_fits(offset_x: int, dtype: DType) -> None:
    limit = {int8: 128, int4: 8}.get(dtype)
    if limit and not -limit <= offset_x < limit:
        raise ArgumentError(f"offset_x must fit {dtype.name}, the dtype of x1, got {offset_x}")


def _product(left: Array, right: Array, bias: Array | None) -> Array:
    if left.dtype.itemsize == 1:  # float64 holds such sums exactly, and has BLAS
        y: Array = (left.astype(float64) @ right.astype(float64)).astype(int64)
    else:
        y = left.astype(int64) @ right.astype(int64) if is_integer(left.dtype) else left @ right
    return y if bias is None else y + bias


def _batch_mat_mul_infer(
    x1: TensorSpec,
    x2: TensorSpec,
    bias: TensorSpec | None,
    offset_w: TensorSpec | None,
    *,
    adj_x1: bool,
    adj_x2: bool,
    offset_x: int,
) -> TensorSpec:
    left, right = factor_shape("x1", x1, adj_x1), factor_shape("x2", x2, adj_x2)
    _require_offset_fits(offset_x, x1.dtype)
    return TensorSpec(product_shape(left, right, bias), product_dtype(x1, bias, offset_w))


@operator(
    "BatchMatMulV2",
    inputs=_INPUTS,
    outputs=_OUTPUTS,
    attrs=[*_ADJOINTS, _OFFSET_X],
    infer=_batch_mat_mul_infer,
    choices=_CHOICES,
    grade=Grade.PEER,
)
def batch_mat_mul(
    x1: Array,
    x2: Array,
    bias: Array | None,
    offset_w: None,
    *,
    adj_x1: bool,
    adj_x2: bool,
    offset_x: int,
) -> Array:
    """`x1 @ x2 + bias` over the last two axes, which `adj_x1` and `adj_x2` swap first.

    The other axes broadcast. `offset_x` and `offset_w` are as in TransposeBatchMatMul.
    """
    return _product(x1.mT if adj_x1 else x1, x2.mT if adj_x2 else x2, bias)


@variant("BatchMatMul", of="BatchMatMulV2", inputs=_PLAIN_INPUTS, attrs=_ADJOINTS)
def _batch_mat_mul_v1(x1: TensorSpec, x2: TensorSpec, **attrs: bool) -> Any:
    """`x1 @ x2` over the last two axes, which `adj_x1` and `adj_x2` swap first.

    The other axes broadcast.
    """
    return [x1, x2], attrs


@variant("MatMulV2", of="BatchMatMulV2", attrs=[*_TRANSPOSES, _OFFSET_X])
def _mat_mul_v2(
    x1: TensorSpec,
    x2: TensorSpec,
    *others: TensorSpec | None,
    transpose_x1: bool,
    transpose_x2: bool,
    offset_x: int = 0,
) -> Any:
    """MatMul, which also takes int8 and int4.

    `offset_x` and `offset_w` are as in TransposeBatchMatMul.
    """
    require_rank("x1", x1, 2)
    require_rank("x2", x2, 2)
    attrs = {"adj_x1": transpose_x1, "adj_x2": transpose_x2, "offset_x": offset_x}
    return [x1, x2, *others], attrs


@variant("MatMul", of="BatchMatMulV2", inputs=[*_PLAIN_INPUTS, _BIAS], attrs=_TRANSPOSES)
def _mat_mul_v1(*inputs: TensorSpec, **attrs: Any) -> Any:
    """`x1 @ x2 + bias` for two matrices, either of which may be transposed first.

    >>> ops.MatMul([[1.0, 2.0]], [[3.0, 4.0], [5.0, 6.0]], [0.5, 0.0], transpose_x2=True)
    array([[11.5, 17. ]], dtype=float32)
    """
    return _mat_mul_v2(*inputs, **attrs)


def _transpose_batch_mat_mul_infer(
    x1: TensorSpec,
    x2: TensorSpec,
    bias: TensorSpec | None,
    offset_w: TensorSpec | None,
    *,
    offset_x: int,
    **perms: Ints,
) -> TensorSpec:
    require_rank("x1", x1, 3)
    require_rank("x2", x2, 3)
    _require_offset_fits(offset_x, x1.dtype)
    for name, perm in perms.items():
        require_permutation(name, perm or range(3), 3)
    left, right = permuted(x1.shape, perms["perm_x1"]), permuted(x2.shape, perms["perm_x2"])
    if not dims_agree(left[0], right[0]):
        raise ArgumentError(
            f"x1 and x2 must have one batch size, once they are transposed, got {left} and {right}"
        )
    shape = permuted(product_shape(left, right, bias), perms["perm_y"])
    return TensorSpec(shape, product_dtype(x1, bias, offset_w))


@operator(
    "TransposeBatchMatMul",
    inputs=_INPUTS,
    outputs=_OUTPUTS,
    attrs=[*_PERMS, _OFFSET_X],
    infer=_transpose_batch_mat_mul_infer,
    grade=Grade.CONFIRMED,
    choices=[*_CHOICES, "Any permutation is accepted, and K = 0 gives zeros plus the bias."],
)
def transpose_batch_mat_mul(
    x1: Array,
    x2: Array,
    bias: Array | None,
    offset_w: None,
    *,
    perm_x1: Ints,
    perm_x2: Ints,
    perm_y: Ints,
    offset_x: int,
) -> Array:
    """`transpose(transpose(x1, perm_x1) @ transpose(x2, perm_x2) + bias, perm_y)`.

    The transposed inputs are [B, M, K] and [B, K, N], with no broadcasting, and an empty
    permutation is the identity. `offset_x` must fit a quantised `x1`, but takes no part in the
    arithmetic, as converters fold it into `bias`. `offset_w` is reserved, and refused.

    >>> ops.TransposeBatchMatMul([[[1.0, 2.0]]], [[[3.0, 4.0]]], perm_x2=[0, 2, 1])
    array([[[11.]]], dtype=float32)
    """
    return transposed(_product(transposed(x1, perm_x1), transposed(x2, perm_x2), bias), perm_y)


@variant(
    "TransposeBatchMatMul",
    of="TransposeBatchMatMul",
    inputs=[
        Input("x1", DEVICE_FLOATS),
        _X2,
        _BIAS,
        Input("scale", (int64, uint64), optional=True),
    ],
    outputs=[Output("y", like="x1")],
    attrs=[*_PERMS, Attr("enable_hf32", Kind.BOOL, False), Attr("batch_split_factor", Kind.INT, 1)],
    choices=["`enable_hf32` permits a shorter mantissa, and gelite keeps all of float32."],
    generation=Generation.LATER,
)
def _transpose_batch_mat_mul_later(
    x1: TensorSpec,
    x2: TensorSpec,
    bias: TensorSpec | None,
    scale: TensorSpec | None,
    *,
    enable_hf32: bool,
    batch_split_factor: int,
    **perms: Ints,
) -> Any:
    """TransposeBatchMatMul as later releases declare it: for floats, and with `bias` reserved.

    gelite refuses `scale`, which asks for an int8 result, and a `batch_split_factor` other than 1.
    """
    if bias is not None:
        raise UnsupportedError("bias is reserved, and must be left out")
    if scale is not None:
        raise UnsupportedError("scale must be left out, as gelite cannot quantise the result")
    if batch_split_factor != 1:
        raise UnsupportedError(f"batch_split_factor must be 1, got {batch_split_factor}")
    return [x1, x2], perms


def _mat_mul_infer(x1: TensorSpec, x2: TensorSpec) -> TensorSpec:
    require_min_rank("x1", x1, 2)
    require_min_rank("x2", x2, 2)
    return x1.with_shape(product_shape(x1.shape, x2.shape))


@operator(
    "OnnxMatMul",
    inputs=[Input("x1", tuple(dict.fromkeys((float64, int64, *REALS)))), Input("x2", like="x1")],
    outputs=[Output("y", like="x1")],
    infer=_mat_mul_infer,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def _mat_mul(x1: Array, x2: Array) -> Any:
    """BatchMatMul, for the dtypes that it does not take. Integers wrap around."""
    return x1 @ x2
