"""Binds weights that are kept apart from a model to its nodes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gelite.core.data.arrays import as_array
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, blaming
from gelite.graph.model import ir
from gelite.graph.model.flow import declared_spec, input_order
from gelite.graph.model.ir import Descriptor, Model, Node
from gelite.graph.model.problems import some_of
from gelite.graph.run.feeds import accept_tensor


def with_weights(model: Model, weights: Mapping[str, Any], *, owned: bool = False) -> Model:
    """Inputs become constants; variables, and constants without a value, get one.

    The model gets copies of the arrays that it uses, unless they are `owned`: made for it alone.
    """
    nodes = [_bound(x, weights, owned) if x.name in weights else x for x in model.nodes]
    if weights and all(new is old for new, old in zip(nodes, model.nodes, strict=True)):
        raise ArgumentError(
            f"none of the weights ({some_of(list(weights))}) has the name of an input or a "
            f"variable; the inputs are: {some_of(input_order(model.nodes)) or 'none'}"
        )
    indices = {name: index for index, name in enumerate(input_order(nodes))}
    nodes = [x.with_attrs(index=indices[x.name]) if x.name in indices else x for x in nodes]
    return replace(model, nodes=tuple(nodes))


def constant_node(name: str, value: Array, after: tuple[str, ...] = ()) -> Node:
    desc = Descriptor(value.shape, value.dtype, name="y")
    return Node(name, "Const", after=after, output_descs=(desc,), value=value)


def _bound(node: Node, weights: Mapping[str, Any], owned: bool) -> Node:
    def kept(array: Array) -> Array:
        return array if owned else array.copy(order="K")

    if node.type in ir.CONSTANT_TYPES and node.value is None:
        value = as_array(f"the tensor for node {node.name!r}", weights[node.name])
        return constant_node(node.name, kept(value), node.after)
    if node.type not in ir.INPUT_TYPES | ir.VARIABLE_TYPES:
        return node
    with blaming(f"node {node.name!r}"):
        spec = declared_spec(node)
    value = kept(accept_tensor(node.name, weights[node.name], spec))
    if node.type in ir.VARIABLE_TYPES:
        return replace(node, value=value, fault=None)
    return constant_node(node.name, value, node.after)
