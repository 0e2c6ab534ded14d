"""Binds weights that are kept apart from a model to its nodes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gelite.core.arrays import as_array
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, blaming
from gelite.graph.model import ir
from gelite.graph.model.flow import declared_spec, input_order
from gelite.graph.model.ir import Descriptor, Model, Node
from gelite.graph.model.problems import some_of
from gelite.graph.run.feeds import accept_tensor


def with_weights(model: Model, weights: Mapping[str, Any]) -> Model:
    """Inputs become constants; variables, and constants without a value, get one.

    The arrays are not copied, and must not change while the graph is in use.
    """
    nodes = [_bound(x, weights[x.name]) if x.name in weights else x for x in model.nodes]
    if weights and all(new is old for new, old in zip(nodes, model.nodes, strict=True)):
        raise ArgumentError(
            f"none of the weights ({some_of(list(weights))}) has the name of an input or a "
            f"variable; the inputs are: {some_of(input_order(model.nodes)) or 'none'}"
        )
    indices = {name: index for index, name in enumerate(input_order(nodes))}
    nodes = [
        replace(x, attrs={**x.attrs, "index": indices[x.name]}) if x.name in indices else x
        for x in nodes
    ]
    return replace(model, nodes=tuple(nodes))


def constant_node(name: str, value: Array, after: tuple[str, ...] = ()) -> Node:
    desc = Descriptor(value.shape, value.dtype, name="y")
    return Node(name, "Const", after=after, output_descs=(desc,), value=value)


def _bound(node: Node, given: Any) -> Node:
    if node.type in ir.CONSTANT_TYPES and node.value is None:
        value = as_array(f"the tensor for node {node.name!r}", given)
        return constant_node(node.name, value, node.after)
    if node.type not in ir.INPUT_TYPES | ir.VARIABLE_TYPES:
        return node
    with blaming(f"node {node.name!r}"):
        spec = declared_spec(node)
    value = accept_tensor(node.name, given, spec)
    if node.type in ir.VARIABLE_TYPES:
        return replace(node, value=value, fault=None)
    return constant_node(node.name, value, node.after)
