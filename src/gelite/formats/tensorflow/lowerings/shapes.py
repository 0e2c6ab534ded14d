"""Operators that measure, move or hand on tensors."""

from typing import Any

from gelite.core.dtypes import DType, int32, int64, is_complex
from gelite.core.errors import UnsupportedError
from gelite.core.rules import Ints
from gelite.core.tracing import Traced, constant, op
from gelite.formats.tensorflow.lowering import lowering
from gelite.graph.frontend.sizes import (
    concatenated,
    count_to,
    reshaped,
    reversed_sequences,
    shape_of,
    size_of,
)


@lowering("Identity", "Snapshot", "StopGradient", "PreventGradient", "DeepCopy")
def identity(x: Any) -> Any:
    return x


@lowering("CheckNumerics", "CheckNumericsV2", "EnsureShape", "Print")
def unchecked(x: Traced, *_: Any, **hints: Any) -> Traced:
    """Hands its input on, and checks or prints nothing."""
    return x


@lowering("PlaceholderWithDefault")
def default(x: Traced, *, dtype: DType | None = None, shape: Ints = ()) -> Traced:
    """Its default, unless it is named as an input."""
    return x


@lowering("IdentityN")
def identities(*values: Any) -> Any:
    return values


@lowering("ShapeN")
def shapes(*tensors: Traced, out_type: DType = int32) -> list[Traced]:
    return [op.Shape(x, dtype=out_type) for x in tensors]


@lowering("Size")
def size(x: Traced, *, out_type: DType = int32) -> Traced:
    return op.ReduceProd(op.Shape(x, dtype=out_type), [0])


@lowering("Rank")
def rank(x: Traced) -> Traced:
    return constant(x.rank, int32) if x.ranked else size(shape_of(x))


@lowering("BroadcastArgs")
def broadcast_shapes(first: Traced, second: Traced) -> Traced:
    # Both end in one more axis, which is empty, so that nothing is allocated.
    none = constant([0], first.dtype)
    a, b = (op.Fill(concatenated([shape, none]), False) for shape in (first, second))
    return op.StridedSliceV2(op.Shape(op.LogicalAnd(a, b), dtype=first.dtype), [0], [-1])


@lowering("Pack")
def pack(*tensors: Traced, axis: int = 0) -> Traced:
    return op.Pack(tensors, axis=axis, N=len(tensors))


@lowering("ConcatV2")
def concatenate(*inputs: Traced) -> Traced:
    return op.ConcatV2(inputs[:-1], inputs[-1], N=len(inputs) - 1)


@lowering("Concat")
def concatenate_axis_first(axis: Traced, *tensors: Traced) -> Traced:
    return concatenate(*tensors, axis)


@lowering("ConjugateTranspose")
def adjoint(x: Traced, order: Traced) -> Traced:
    """Not of complex numbers."""
    if is_complex(x.dtype):
        raise UnsupportedError("gelite takes no conjugate of a complex tensor")
    return op.Transpose(x, order)


@lowering("InvertPermutation")
def invert_permutation(order: Traced) -> Traced:
    return op.outputs("Sort", order, y2_dtype=order.dtype)[1]


@lowering("Roll")
def roll(x: Traced, shifts: Traced, axes: Traced) -> Traced:
    """The shifts and axes must be constants."""
    return op.Roll(x, shifts=shifts.ints(), dims=axes.ints())


@lowering("Reverse")
def reverse(x: Traced, chosen: Traced) -> Traced:
    return op.ReverseV2(x, reshaped(op.NonZero(chosen), [-1]))


@lowering("ReverseSequence")
def reverse_sequence(x: Traced, lengths: Traced, *, seq_dim: int, batch_dim: int = 0) -> Traced:
    return reversed_sequences(x, lengths.astype(int64), batch_dim, seq_dim)


@lowering("SpaceToBatch")
def space_to_batch(x: Traced, paddings: Traced, *, block_size: int) -> Traced:
    return op.SpaceToBatchND(x, [block_size] * 2, paddings)


@lowering("BatchToSpace")
def batch_to_space(x: Traced, crops: Traced, *, block_size: int) -> Traced:
    return op.BatchToSpaceND(x, [block_size] * 2, crops)


@lowering("MatrixBandPart")
def band(x: Traced, below: Traced, above: Traced) -> Traced:
    rows, columns = (count_to(size_of(x, axis)) for axis in (-2, -1))
    offsets, below, above = (
        columns - reshaped(rows, [-1, 1]),
        below.astype(int64),
        above.astype(int64),
    )
    inside = op.LogicalAnd(
        op.LogicalOr(below < 0, -offsets <= below), op.LogicalOr(above < 0, offsets <= above)
    )
    return op.SelectV2(inside, x, constant(0, x.dtype))


@lowering("MatrixDiag")
def diagonal_matrices(x: Traced, padding: Traced | None = None) -> Traced:
    places = count_to(size_of(x, -1))
    on_diagonal = op.Equal(reshaped(places, [-1, 1]), places)
    return op.SelectV2(on_diagonal, op.ExpandDims(x, -1), padding or constant(0, x.dtype))


@lowering("MatrixDiagV2", "MatrixDiagV3")
def padded_diagonal_matrices(
    x: Traced, k: Traced, rows: Traced, columns: Traced, padding: Traced, *, align: str = ""
) -> Traced:
    """Of the main diagonal, and square."""
    if any(k.ints()) or {*rows.ints(), *columns.ints()} != {-1}:
        raise UnsupportedError("gelite makes square matrices from the main diagonal only")
    return diagonal_matrices(x, padding)
