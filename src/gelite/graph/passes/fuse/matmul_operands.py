"""The factors and the result of a matrix product, without the reshapes and transposes around it."""

from typing import NamedTuple

from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.views import (
    after_reshapes,
    before_reshape,
    order_of,
    same_matrices,
)
from gelite.ops.matmul.products import matrix_order, permuted


class Factor(NamedTuple):
    """The matrices `transpose(value, perm)`."""

    value: Value
    perm: Ints

    @property
    def shape(self) -> Shape:
        return permuted(self.value.spec.shape, self.perm)


def factor(value: Value, swapped: bool) -> Factor:
    perm = matrix_order(value.spec.rank, swapped)
    if transpose := value.producer("Transpose"):
        return Factor(transpose.input("x"), permuted(order_of(transpose), perm))
    return Factor(value, perm)


def factors(product: Step) -> tuple[Factor, Factor]:
    """The factors of a BatchMatMulV2, with the batch axes that they had before an exporter
    flattened them. The product of the two is the step's, but for a reshape."""
    given = product.input("x1"), product.input("x2")
    x1, x2 = map(before_reshape, given)
    if not (
        given[0].spec.shape[:-2] == given[1].spec.shape[:-2]
        and x1.spec.shape[:-2] == x2.spec.shape[:-2]
        and same_matrices(x1.spec, given[0].spec)
        and same_matrices(x2.spec, given[1].spec)
    ):
        x1, x2 = given
    return factor(x1, product.attrs["adj_x1"]), factor(x2, product.attrs["adj_x2"])


def through_transpose(y: Value, shape: Shape) -> tuple[Value, Ints]:
    """If the matrices `y`, seen as `shape`, only get their rows reordered by a transpose: the
    result of that, and its permutation. Otherwise `y` and the identity."""
    last = after_reshapes(y)
    transpose = last.only_consumer("Transpose")
    if transpose and last.spec.shape == shape and order_of(transpose)[-1] == len(shape) - 1:
        return transpose.output, order_of(transpose)
    return y, ()
