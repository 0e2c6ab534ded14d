"""Looks through reshapes and transposes, and makes new ones."""

from gelite.core.dtypes import int64
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.graph.compile.program import Program, Step, Value
from gelite.ops.shapes.reordering import axis_order


def ints(program: Program, values: Ints) -> Value:
    return program.numbers(values, int64)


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


def same_matrices(first: TensorSpec, second: TensorSpec) -> bool:
    """Whether a reshape from one to the other touches only the batch axes."""
    return min(first.rank, second.rank) > 1 and first.shape[-2:] == second.shape[-2:]


def transposed(program: Program, value: Value, order: Ints, like: Step) -> Value:
    return program.add("Transpose", [value, ints(program, order)], like=like).output
