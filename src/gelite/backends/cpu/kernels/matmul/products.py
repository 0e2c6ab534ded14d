"""Planners of the matrix products."""

from collections.abc import Generator
from typing import NamedTuple

from gelite.backends.cpu.kernels.matmul.blocks import Left, RowGroups, Target, stored
from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.gemm import contract, stacked
from gelite.backends.cpu.kernels.matmul.gemv import MOST_ROWS, vector_products
from gelite.backends.cpu.kernels.matmul.packing import Right
from gelite.backends.cpu.kernels.matmul.staging import in_order, transposed, widened
from gelite.backends.cpu.kernels.matmul.words import (
    can_pack,
    in_words,
    multiply_words,
    terms_per_word,
)
from gelite.backends.cpu.kernels.strides import offsets, strides_of
from gelite.backends.cpu.runtime.direct import FEW_ELEMENTS
from gelite.backends.cpu.runtime.launch import Operand, fixed
from gelite.backends.cpu.runtime.planning import Action, Actions, plans
from gelite.backends.cpu.simd import LANES, TILE_COLUMNS
from gelite.core.dtypes import Array, float32, is_integer
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape
from gelite.ops.matmul.products import matrix_order, permuted

_LARGEST_PACKED_FOR_ONE_ROW = 1 << 18  # elements


class Matrices(NamedTuple):
    """An operand seen through a permutation, as a stack of matrices."""

    operand: Operand
    order: Ints
    shape: Shape
    strides: Ints

    @staticmethod
    def of(operand: Operand, perm: Ints) -> "Matrices":
        order, shape = perm or tuple(range(operand.rank)), operand.shape
        return Matrices(operand, order, permuted(shape, order), permuted(strides_of(shape), order))

    @staticmethod
    def before(operand: Operand, perm: Ints) -> "Matrices":
        """The matrices that give `operand` when they are permuted by `perm`."""
        return Matrices.of(operand, _inverse(perm))

    @property
    def flipped(self) -> "Matrices":
        return Matrices.of(self.operand, permuted(self.order, matrix_order(len(self.order), True)))

    def in_place(self) -> "Matrices":
        """A constant that is a transposed view of weights, as those weights."""
        value = self.operand.value
        if value is None or value.flags.c_contiguous:
            return self
        stored = tuple(sorted(range(value.ndim), key=lambda axis: -value.strides[axis]))
        if not (weights := value.transpose(stored)).flags.c_contiguous:
            return self
        return Matrices.of(fixed(weights), permuted(_inverse(stored), self.order))

    def starts(self, batch: Shape) -> Array:
        """Where each matrix begins, once they are broadcast to the shape `batch`."""
        own = self.strides[:-2]
        return offsets(batch, (*[0] * (len(batch) - len(own)), *own))

    def along(self, axis: int) -> Array:
        return offsets((self.shape[axis],), (self.strides[axis],))

    def copied(self) -> Generator[Action, None, "Matrices"]:
        return Matrices.of((yield from transposed(self.operand, self.order)), ())

    def as_left(self, batch: Shape) -> Left:
        return Left(self.operand, self.starts(batch), self.along(-2), self.along(-1))

    def as_right(self, batch: Shape) -> Right:
        down, across = self.strides[-2:]
        return Right(self.operand, self.starts(batch), down, across, self.shape[-1])

    def as_target(self, batch: Shape) -> Target:
        return Target(self.operand, self.starts(batch), self.along(-2))


def _inverse(perm: Ints) -> Ints:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def _better_flipped(b: Matrices, y: Matrices) -> bool:
    """Whether to compute the transposed product, whose vectors run down the columns of `y`."""
    rows, columns = y.shape[-2:]
    return y.strides[-2] == 1 and rows >= min(LANES, columns) and b.operand.value is None


def _is_vector_product(left: Left, right: Right) -> bool:
    """Whether each matrix meets so few rows that it is best read as it is."""
    matrix, rows = right.operand, left.rows.size
    if left.operand.dtype != float32 or rows > MOST_ROWS or matrix.size < FEW_ELEMENTS:
        return False
    if matrix.value is None:
        suits = right.batches.size * left.inner.size * right.columns == matrix.size
    else:
        streamed = rows == 1 and matrix.size > _LARGEST_PACKED_FOR_ONE_ROW
        suits = matrix.value.flags.c_contiguous and (streamed or matrix.dtype != float32)
    return suits and 1 in (right.down, right.across)


def goes_by_words(a: Matrices, b: Matrices) -> bool:
    """A few rows of floats are better served by `vector_products`."""
    dtype = a.operand.dtype
    return terms_per_word(dtype) > 0 and (
        is_integer(dtype) or a.operand.size * b.shape[-1] > MOST_ROWS * b.operand.size
    )


def word_rows(a: Matrices) -> Generator[Action, None, tuple[Matrices, Operand]]:
    """A left factor in words, and its flag for tiny terms."""
    if a.order[-1] != a.operand.rank - 1:
        a = yield from a.copied()
    words, tiny = yield from in_words(a.operand)
    return Matrices.of(words, a.order), tiny


def word_factors(
    a: Matrices, b: Matrices
) -> Generator[Action, None, tuple[Matrices, Operand, Matrices]]:
    """`a` in words, its flag for tiny terms, and `b` in a layout that can be packed."""
    if not can_pack(b.operand.dtype, b.shape[-2], b.strides[-2], b.strides[-1]):
        b = yield from b.copied()
    a, tiny = yield from word_rows(a)
    return a, tiny, b


def plain_factors(a: Matrices, b: Matrices) -> Generator[Action, None, tuple[Matrices, Matrices]]:
    # Rows that are read again and again, a cache line an element, are worth a copy.
    if a.strides[-1] > 4 * LANES and (b.shape[-1] > 2 * TILE_COLUMNS or a.strides[-2] > 1):
        a = yield from a.copied()
    if min(b.strides[-2:]) > 1 and b.operand.value is None:
        b = yield from b.copied()
    return Matrices((yield from widened(a.operand)), *a[1:]), b


def multiply(a: Matrices, b: Matrices, y: Matrices, finish: Finish) -> Actions:
    """`y = finish(a @ b)`, by whichever kernel and copies suit their layouts."""
    b = b.in_place()
    if not any(finish) and _better_flipped(b, y):
        a, b, y = b.flipped, a.flipped, y.flipped
    if by_words := goes_by_words(a, b):
        a, tiny, b = yield from word_factors(a, b)
    else:
        a, b = yield from plain_factors(a, b)
    finish = yield from finish.staged()
    afterwards: Actions = iter(())
    if y.strides[-1] > 1:
        draft, afterwards = in_order(y.operand, _inverse(y.order))
        y = Matrices.of(draft, ())
    batch = y.shape[:-2]
    left, right, target = stacked(a.as_left(batch), b.as_right(batch), y.as_target(batch))
    if by_words:
        yield from multiply_words(
            left, tiny, right, b.shape[-2], stored(target, finish), RowGroups()
        )
    elif a.strides[-1] == 1 and _is_vector_product(left, right):
        yield from vector_products(left, right, target, finish)
    else:
        yield from contract(left, right, target, finish)
    yield from afterwards


@plans("BatchMatMulV2")
def _batch_mat_mul(
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    offset_w: None,
    y: Operand,
    *,
    adj_x1: bool,
    adj_x2: bool,
    offset_x: int,
) -> Actions:
    a = Matrices.of(x1, matrix_order(x1.rank, adj_x1))
    b = Matrices.of(x2, matrix_order(x2.rank, adj_x2))
    return multiply(a, b, Matrices.of(y, ()), Finish(bias=bias))


@plans("fused.MatMul", overwrites="residual")
def _fused_mat_mul(
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    scale: Operand | None,
    shift: Operand | None,
    residual: Operand | None,
    y: Operand,
    *,
    perm_x1: Ints,
    perm_x2: Ints,
    perm_y: Ints,
    activation: str | None = None,
    rounding: str | None = None,
) -> Actions:
    a, b = Matrices.of(x1, perm_x1), Matrices.of(x2, perm_x2)
    finish = Finish(bias, scale, shift, residual, activation, rounding)
    return multiply(a, b, Matrices.before(y, perm_y), finish)


@plans("TransposeBatchMatMul")
def _transpose_batch_mat_mul(
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    offset_w: None,
    y: Operand,
    *,
    offset_x: int,
    perm_x1: Ints,
    perm_x2: Ints,
    perm_y: Ints,
) -> Actions:
    a, b = Matrices.of(x1, perm_x1), Matrices.of(x2, perm_x2)
    return multiply(a, b, Matrices.before(y, perm_y), Finish(bias=bias))
