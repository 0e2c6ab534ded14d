"""Planners of the matrix products."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.epilogue import Finish
from gelite.backends.cpu.kernels.matmul.gemm import Left, Target, contract, offsets
from gelite.backends.cpu.kernels.matmul.gemv import vector_products
from gelite.backends.cpu.kernels.matmul.packing import Right
from gelite.backends.cpu.kernels.matmul.staging import in_order, transposed, widened
from gelite.backends.cpu.kernels.strides import strides_of
from gelite.backends.cpu.runtime.direct import FEW_ELEMENTS
from gelite.backends.cpu.runtime.launch import Operand
from gelite.backends.cpu.runtime.planning import Step, Steps, plans
from gelite.backends.cpu.simd import LANES
from gelite.backends.cpu.simd.tiles import TILE_COLUMNS
from gelite.core.dtypes import Array, float32
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape
from gelite.ops.matmul.products import matrix_order, permuted


class Matrices(NamedTuple):
    """An operand seen through a permutation, as a stack of matrices."""

    operand: Operand
    order: Ints

    @staticmethod
    def of(operand: Operand, perm: Ints) -> "Matrices":
        return Matrices(operand, perm or tuple(range(operand.rank)))

    @staticmethod
    def before(operand: Operand, perm: Ints) -> "Matrices":
        """The matrices that give `operand` when they are permuted by `perm`."""
        return Matrices.of(operand, tuple(np.argsort(perm).tolist()))

    @property
    def shape(self) -> Shape:
        return permuted(self.operand.shape, self.order)

    @property
    def strides(self) -> Ints:
        return permuted(strides_of(self.operand.shape), self.order)

    @property
    def flipped(self) -> "Matrices":
        return Matrices(self.operand, permuted(self.order, matrix_order(len(self.order), True)))

    def starts(self, batch: Shape) -> Array:
        """Where each matrix begins, once they are broadcast to the shape `batch`."""
        own = self.strides[:-2]
        return offsets(batch, (*[0] * (len(batch) - len(own)), *own))

    def along(self, axis: int) -> Array:
        return offsets((self.shape[axis],), (self.strides[axis],))

    def copied(self) -> Generator[Step, None, "Matrices"]:
        return Matrices.of((yield from transposed(self.operand, self.order)), ())

    def as_left(self, batch: Shape) -> Left:
        return Left(self.operand, self.starts(batch), self.along(-2), self.along(-1))

    def as_right(self, batch: Shape) -> Right:
        down, across = self.strides[-2:]
        return Right(self.operand, self.starts(batch), down, across, self.shape[-1])

    def as_target(self, batch: Shape) -> Target:
        return Target(self.operand, self.starts(batch), self.along(-2))


def _better_flipped(b: Matrices, y: Matrices) -> bool:
    """Whether to compute the transposed product, whose vectors run down the columns of `y`."""
    rows, columns = y.shape[-2:]
    return y.strides[-2] == 1 and rows >= min(LANES, columns) and b.operand.value is None


def _is_vector_product(a: Matrices, b: Matrices, batch: Shape) -> bool:
    """Whether each matrix of `b` meets just one row, and has not been packed in advance."""
    return (
        (a.shape[-2], a.strides[-1], a.operand.dtype) == (1, 1, float32)
        and math.prod(b.shape[:-2]) == math.prod(batch)
        and 1 in b.strides[-2:]
        and b.operand.value is None
        and b.operand.size >= FEW_ELEMENTS
    )


def _product(a: Matrices, b: Matrices, y: Matrices, finish: Finish) -> Steps:
    if not any(finish) and _better_flipped(b, y):
        a, b, y = b.flipped, a.flipped, y.flipped
    # Rows that are read again and again, a cache line an element, are worth a copy.
    if a.strides[-1] > 4 * LANES and (y.shape[-1] > 2 * TILE_COLUMNS or a.strides[-2] > 1):
        a = yield from a.copied()
    if min(b.strides[-2:]) > 1 and b.operand.value is None:
        b = yield from b.copied()
    a = a._replace(operand=(yield from widened(a.operand)))
    finish = yield from finish.staged()
    afterwards: Steps = iter(())
    if y.strides[-1] > 1:
        draft, afterwards = in_order(y.operand, tuple(np.argsort(y.order).tolist()))
        y = Matrices.of(draft, ())
    batch = y.shape[:-2]
    operands = a.as_left(batch), b.as_right(batch), y.as_target(batch)
    if _is_vector_product(a, b, batch):
        yield vector_products(*operands, finish)
    else:
        yield from contract(*operands, finish)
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
) -> Steps:
    a, b = Matrices(x1, matrix_order(x1.rank, adj_x1)), Matrices(x2, matrix_order(x2.rank, adj_x2))
    return _product(a, b, Matrices.of(y, ()), Finish(bias=bias))


@plans("fused.MatMul")
def _fused_mat_mul(
    x1: Operand,
    x2: Operand,
    scale: Operand | None,
    bias: Operand | None,
    residual: Operand | None,
    y: Operand,
    *,
    perm_x1: Ints,
    perm_x2: Ints,
    perm_y: Ints,
    activation: str | None = None,
) -> Steps:
    a, b = Matrices.of(x1, perm_x1), Matrices.of(x2, perm_x2)
    return _product(a, b, Matrices.before(y, perm_y), Finish(scale, bias, residual, activation))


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
) -> Steps:
    a, b = Matrices.of(x1, perm_x1), Matrices.of(x2, perm_x2)
    return _product(a, b, Matrices.before(y, perm_y), Finish(bias=bias))
