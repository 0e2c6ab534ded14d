"""Looks through reshapes and transposes, and makes new ones."""

from gelite.core.dtypes import int64
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.rules import Site
from gelite.ops.shapes.reordering import axis_order


def ints(site: Site, values: Ints) -> Value:
    return site.program.numbers(values, int64)


def step_of(value: Value) -> Step:
    """The step that computes a value which a pattern has matched as a call."""
    assert value.source is not None
    return value.source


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


def reshaped(site: Site, value: Value, shape: Shape) -> Value:
    if value.spec.shape == shape:
        return value
    source = before_reshape(value)
    if source.spec.shape == shape:
        return source
    return site.add("Reshape", source, ints(site, shape))


def same_matrices(first: TensorSpec, second: TensorSpec) -> bool:
    """Whether a reshape from one to the other touches only the batch axes."""
    return min(first.rank, second.rank) > 1 and first.shape[-2:] == second.shape[-2:]


def transposed(site: Site, value: Value, order: Ints) -> Value:
    return site.add("Transpose", value, ints(site, order))
