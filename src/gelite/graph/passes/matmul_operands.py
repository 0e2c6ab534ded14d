"""Looks through the reshapes and transposes around a matrix product."""

from typing import NamedTuple

from gelite.core.dtypes import int64
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.graph.compile.program import Program, Step, Value
from gelite.ops.matmul.products import matrix_order, permuted
from gelite.ops.shapes.reordering import axis_order


class Factor(NamedTuple):
    """The matrices `transpose(value, perm)`."""

    value: Value
    perm: Ints

    @property
    def shape(self) -> Shape:
        return permuted(self.value.spec.shape, self.perm)


def order_of(transpose: Step) -> Ints:
    return axis_order(transpose.input("perm").spec, transpose.output.spec.rank)


def before_reshape(value: Value) -> Value:
    reshape = value.producer("Reshape")
    return reshape.input("x") if reshape else value


def after_reshapes(value: Value) -> Value:
    """The same data under its last shape, as far as nothing else reads it."""
    while (reshape := value.only_consumer("Reshape")) and reshape.inputs[0] is value:
        value = reshape.output
    return value


def reshaped(program: Program, value: Value, shape: Shape, like: Step) -> Value:
    if value.spec.shape == shape:
        return value
    source = before_reshape(value)
    if source.spec.shape == shape:
        return source
    return program.add("Reshape", [source, ints(program, shape)], like=like).output


def ints(program: Program, values: Ints) -> Value:
    return program.numbers(values, int64)


def factor(value: Value, swapped: bool) -> Factor:
    perm = matrix_order(value.spec.rank, swapped)
    if transpose := value.producer("Transpose"):
        return Factor(transpose.input("x"), permuted(order_of(transpose), perm))
    return Factor(value, perm)


def same_matrices(first: TensorSpec, second: TensorSpec) -> bool:
    """Whether a reshape from one to the other touches only the batch axes."""
    return min(first.rank, second.rank) > 1 and first.shape[-2:] == second.shape[-2:]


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
