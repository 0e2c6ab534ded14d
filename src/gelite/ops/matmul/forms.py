"""Newer names for matrix products, and the products of vectors and of sparse matrices."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    INDICES,
    NUMBERS,
    Array,
    float32,
    int8,
    int32,
    is_integer,
    uint8,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import common_shape, require_broadcasts_to, require_rank
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.indexing.indices import require_points
from gelite.ops.indexing.sparse import distinct_points
from gelite.ops.matmul.products import OFFSET_W
from gelite.ops.operands import index_input
from gelite.ops.parts import filled, moved, require_dims, summed
from gelite.ops.ports import alike, attributes, choice, outputs_like, tied

_FACTORS = [*alike("x1 x2", DEVICE_FLOATS), *tied("bias?", "x1", (float32,))]
_Y = outputs_like("y", "x1")
_TRANSPOSES = attributes(transpose_x1=False, transpose_x2=False)
HF32_CHOICE = "HF32 rounds float32 factors to 11 bits of mantissa, with ties away from zero."
_HF32_MODE = 64
_DROPPED_BITS = 12


def as_hf32(x: Traced, enabled: bool) -> Traced:
    if not enabled or x.dtype != float32:
        return x
    bits = op.BitwiseAnd(op.Bitcast(x, type=int32) + 2 ** (_DROPPED_BITS - 1), -(2**_DROPPED_BITS))
    return op.SelectV2(op.IsFinite(x), op.Bitcast(bits, type=float32), x)


@composed(
    "BatchMatMulV3",
    inputs=[*_FACTORS, OFFSET_W],
    outputs=_Y,
    attrs=attributes(adj_x1=False, adj_x2=False, offset_x=0, enable_hf32=False),
    widen=False,
    choices=[HF32_CHOICE],
    grade=Grade.CONFIRMED,
)
def _batch_product(x1: Traced, x2: Traced, *rest: Any, enable_hf32: bool, **attrs: Any) -> Traced:
    """BatchMatMulV2 of floats, which `enable_hf32` rounds first."""
    return op.BatchMatMulV2(as_hf32(x1, enable_hf32), as_hf32(x2, enable_hf32), *rest, **attrs)


@composed(
    "MatMulV3",
    inputs=[*_FACTORS, OFFSET_W],
    outputs=_Y,
    attrs=[*_TRANSPOSES, *attributes(offset_x=0, opImplMode=1)],
    widen=False,
    choices=[HF32_CHOICE],
    grade=Grade.CONFIRMED,
)
def _product(x1: Traced, x2: Traced, *rest: Any, opImplMode: int, **attrs: Any) -> Traced:
    """MatMulV2 of floats, which an `opImplMode` of 64 first rounds to HF32."""
    return op.MatMulV2(*(as_hf32(x, opImplMode == _HF32_MODE) for x in (x1, x2)), *rest, **attrs)


@composed(
    "FusedMatMul",
    inputs=[*_FACTORS, *tied("x3?", "x1")],
    outputs=_Y,
    attrs=[
        *_TRANSPOSES,
        Attr("enable_hf32", Kind.BOOL, False),
        choice("fused_op_type", "", "relu", "add", "mul", "gelu_erf", "gelu_tanh"),
        Attr("inner_precise", Kind.INT, 1),
    ],
    widen=False,
    choices=[HF32_CHOICE, "The quantising forms are refused, and `inner_precise` changes nothing."],
    grade=Grade.CONFIRMED,
)
def _fused_product(
    x1: Traced,
    x2: Traced,
    bias: Traced | None,
    x3: Traced | None,
    *,
    transpose_x1: bool,
    transpose_x2: bool,
    enable_hf32: bool,
    fused_op_type: str,
    inner_precise: int,
) -> Traced:
    """BatchMatMulV3, and then an activation, or the sum or product with `x3`.

    A 16-bit product is rounded before it meets `x3`, and not before a Gelu.
    """
    if (x3 is None) == (fused_op_type in ("add", "mul")):
        raise ArgumentError(f"x3 goes with 'add' and 'mul' alone, got {fused_op_type!r}")
    wide = float32 if fused_op_type.startswith("gelu") else x1.dtype
    factors = (as_hf32(x, enable_hf32).astype(wide) for x in (x1, x2))
    y = op.BatchMatMulV2(
        *factors, bias and bias.astype(float32), adj_x1=transpose_x1, adj_x2=transpose_x2
    )
    if x3:
        require_broadcasts_to("x3", x3.spec, y.dims, "the product")
        return op(fused_op_type.capitalize(), y, x3)
    if fused_op_type.startswith("gelu"):
        y = op.GeluV2(y, approximate="tanh" if fused_op_type == "gelu_tanh" else "none")
    return (op.Relu(y) if fused_op_type == "relu" else y).astype(x1.dtype)


@composed("Ger", inputs=alike("x1 x2", FLOATS), outputs=_Y, widen=False, grade=Grade.PEER)
def _outer(x1: Traced, x2: Traced) -> Traced:
    """The outer product of two vectors."""
    require_rank("x1", x1.spec, 1)
    require_rank("x2", x2.spec, 1)
    return op.ExpandDims(x1, 1) * x2


def _dot_infer(x: TensorSpec, y: TensorSpec) -> TensorSpec:
    require_rank("input_x", x, 1)
    common_shape(input_x=x, input_y=y)
    return TensorSpec((), int32 if is_integer(x.dtype) else x.dtype)


@composed(
    "Dot",
    inputs=alike("input_x input_y", (*FLOATS, int32, int8, uint8)),
    outputs=[Output("output", (*FLOATS, int32), like="input_x")],
    infer=_dot_infer,
    grade=Grade.CONFIRMED,
)
def _dot(x: Traced, y: Traced) -> Traced:
    """The inner product of two vectors. Integers give int32."""
    return summed(x.astype(int32) * y.astype(int32) if is_integer(x.dtype) else x * y)


def _sparse_shape(s: Situation) -> Array:
    depth = s.dim("x2", int(s.integer("adjoint_b")))
    return np.array((s.output()[0], depth)[:: -1 if s.integer("adjoint_a") else 1])


@composed(
    "SparseTensorDenseMatMul",
    inputs=[
        Input("x1_indices", INDICES, domain=distinct_points("x1_shape")),
        Input("x1_values", NUMBERS),
        index_input("x1_shape", domain=_sparse_shape),
        Input("x2", like="x1_values"),
    ],
    outputs=outputs_like("y", "x2"),
    attrs=attributes(adjoint_a=False, adjoint_b=False),
    check=lambda indices, _, shape, *__, **___: require_points(
        indices, shape.tolist(), from_end=False
    ),
    grade=Grade.PEER,
)
def _sparse_product(
    indices: Traced, values: Traced, shape: Traced, x2: Traced, *, adjoint_a: bool, adjoint_b: bool
) -> Traced:
    """The product of a sparse matrix and a dense one. A flag takes a conjugate transpose."""

    def adjoint(x: Traced, wanted: bool) -> Traced:
        if wanted and x.dtype.kind == "c":
            x = op.Complex(op.Real(x), -op.Imag(x))
        return moved(x, 0, -1) if wanted else x

    require_rank("x1_values", values.spec, 1)
    require_dims("x1_indices", indices, *values.dims, 2)
    require_dims("x1_shape", shape, 2)
    require_rank("x2", x2.spec, 2)
    order = slice(None, None, -1 if adjoint_a else 1)
    (rows, depth), dense = shape.ints()[order], adjoint(x2, adjoint_b)
    if depth != dense.shape[0]:
        raise ArgumentError(f"x2 must have {depth} rows once it is transposed, got {dense.shape}")
    targets, sources = op.outputs("Unpack", indices, num=2, axis=1)[order]
    terms = op.GatherV2(dense, sources, 0) * op.ExpandDims(adjoint(values, adjoint_a), 1)
    return op.InplaceIndexAdd(filled((rows, dense.shape[1]), 0, x2.dtype), targets, terms, axis=0)
