"""Reading and writing the diagonals of matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, between, dtype_attr
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, Bounds
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator, variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import BASIC, Array, complex32
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, like_first, require_min_rank, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.windows import entries
from gelite.ops.operands import index_input, one_int
from gelite.ops.parts import as_rows, reshaped
from gelite.ops.ports import alike, choice, outputs_like, outputs_of

_X, _Y = Input("x", (*BASIC, complex32)), outputs_like("y", "x")
_DIAGONAL = Attr("diagonal", Kind.INT, 0, between(-(2**31), 2**31))


def diagonal_length(rows: int, columns: int, offset: int) -> int:
    return max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)


def diagonal_of(x: Traced, offset: int = 0) -> Traced:
    rows, columns = x.shape
    length = diagonal_length(rows, columns, offset)
    first = max(offset, -offset * columns) if length else 0
    return op.AsStrided(x, [length], [columns + 1], [first])


def _flat_infer(x: TensorSpec, *, diagonal: int) -> TensorSpec:
    return x.with_shape([x.size + abs(diagonal) if x.known else UNKNOWN] * 2)


@operator(
    "DiagFlat",
    inputs=[_X],
    outputs=_Y,
    attrs=[_DIAGONAL],
    infer=_flat_infer,
    widen=False,
    grade=Grade.PEER,
)
def _diagonal_matrix(x: Array, *, diagonal: int) -> Array:
    """A square matrix of zeros with the elements of `x` on a diagonal; positive ones lie above."""
    return np.diag(x.reshape(-1), diagonal)


@composed("DiagV2", inputs=[_X], outputs=_Y, attrs=[_DIAGONAL], widen=False, grade=Grade.PEER)
def _diag(x: Traced, *, diagonal: int) -> Traced:
    """A diagonal of a matrix, or DiagFlat of a vector."""
    require_rank("x", x.spec, 1, 2)
    return diagonal_of(x, diagonal) if x.rank == 2 else op.DiagFlat(x, diagonal=diagonal)


@composed("Diag", inputs=[_X], outputs=_Y, widen=False, grade=Grade.PEER)
def _tensor_diagonal(x: Traced) -> Traced:
    """Zeros of twice the rank, with `y[i, j, ..., i, j, ...] = x[i, j, ...]`."""
    return reshaped(op.DiagFlat(x), *x.shape, *x.shape)


@composed("DiagPart", inputs=[_X], outputs=_Y, widen=False, grade=Grade.PEER)
def _tensor_diagonal_part(x: Traced) -> Traced:
    """The inverse of Diag: `y[i, j, ...] = x[i, j, ..., i, j, ...]`."""
    half = x.shape[: x.rank // 2]
    if not half or x.shape != 2 * half:
        raise ArgumentError(f"x must have a shape whose two halves are equal, got {x.shape}")
    return reshaped(diagonal_of(as_rows(x, len(half))), *half)


def _band(k: Sequence[int]) -> range:
    """The diagonals, from the top down."""
    if len(k) not in (1, 2) or k[0] > k[-1]:
        raise ArgumentError(f"k must be one diagonal, or the lowest and the highest, got {list(k)}")
    return range(k[-1], k[0] - 1, -1)


def _set_infer(x: TensorSpec, diagonal: TensorSpec, k: TensorSpec) -> TensorSpec:
    require_min_rank("input", x, 2)
    if x.known and k.value is not None:
        (*batch, rows, columns), band = x.shape, _band(k.ints())
        if any(offset and not -rows < offset < columns for offset in (band[0], band[-1])):
            raise ArgumentError(f"k must name diagonals of {rows, columns}, got {list(k.ints())}")
        longest = diagonal_length(rows, columns, min(max(band[-1], 0), band[0]))
        shape = (*batch, *[len(band)] * (len(band) > 1), longest)
        require_shape("diagonal", diagonal, shape, "input and k")
    return like_first(x)


@operator(
    "MatrixSetDiagV2",
    inputs=[*alike("input diagonal", BASIC), index_input("k", domain=lambda s: np.zeros(s.shape))],
    outputs=outputs_like("output", "input"),
    infer=_set_infer,
    widen=False,
    grade=Grade.CONFIRMED,
)
def _set_diagonals(x: Array, diagonal: Array, k: Array) -> Array:
    """The matrices `input` with new diagonals, from `k[0]` up to `k[-1]`.

    If there are several, `diagonal` has a row for each, the highest first, and is read from the
    left.
    """
    y, band = x.copy(), _band(k.ravel().tolist())
    for row, offset in enumerate(band):
        steps = np.arange(diagonal_length(x.shape[-2], x.shape[-1], offset))
        values = diagonal[..., row, :] if len(band) > 1 else diagonal
        y[..., steps - min(offset, 0), steps + max(offset, 0)] = values[..., : len(steps)]
    return y


@variant("MatrixSetDiag", of="MatrixSetDiagV2", inputs=alike("x diagonal", BASIC), outputs=_Y)
def _set_diagonal(x: TensorSpec, diagonal: TensorSpec) -> Any:
    """The matrices `x` with a new main diagonal."""
    return [x, diagonal, np.array([0])], {}


def _eye_infer(*, num_rows: int, num_columns: int, batch_shape: Ints, dtype: int) -> TensorSpec:
    return TensorSpec((*batch_shape, num_rows, num_columns if num_columns > 0 else num_rows), dtype)


@operator(
    "Eye",
    inputs=[],
    outputs=outputs_of("y", *BASIC, typed_by="dtype"),
    attrs=[
        Attr("num_rows", Kind.INT, check=at_least(0)),
        Attr("num_columns", Kind.INT, 0),
        Attr("batch_shape", Kind.INTS, (), entries(least=0)),
        dtype_attr("dtype", *BASIC),
    ],
    infer=_eye_infer,
    grade=Grade.PEER,
)
def _eye(**attrs: Any) -> Array:
    """Identity matrices, in a batch of `batch_shape`. They are square unless `num_columns` is
    set."""
    spec = _eye_infer(**attrs)
    y, steps = np.zeros(spec.shape, spec.dtype), np.arange(min(spec.shape[-2:]))
    y[..., steps, steps] = 1
    return y


@composed(
    "Trilu",
    inputs=[Input("x", BASIC), index_input("k", optional=True, domain=Bounds(ANY, (-2, 2), True))],
    outputs=_Y,
    attrs=[choice("upper", 0, 1)],
    widen=False,
    grade=Grade.CONFIRMED,
)
def _triangle(x: Traced, k: Traced | None, *, upper: int) -> Traced:
    """Triu if `upper` is 1, and otherwise Tril, from the diagonal `k`. ONNX's default is the
    other."""
    return op("Triu" if upper else "Tril", x, diagonal=one_int("k", k.spec) if k else 0)
