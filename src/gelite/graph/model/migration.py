"""Brings what an earlier release stored up to date."""

from dataclasses import replace

from gelite.graph.model.ir import Model, Node, Origin, producer_name


def with_complete_origins(model: Model) -> Model:
    """A model from version 1 of saved imports or of pickled graphs, whose origins have only a name
    and a type. The outputs follow from the order of its aliases, and the GE type from a node."""
    nodes = {node.name: node for node in model.nodes}
    outputs: dict[Origin | None, list[str]] = {}
    for tensor in dict.fromkeys(model.aliases.values()):
        outputs.setdefault(nodes[producer_name(tensor)].origin, []).append(tensor)

    def completed(node: Node) -> Node:
        if node.origin is None:
            return node
        main = nodes.get(node.origin.node)
        ge_type = main.type.removeprefix("Onnx") if main else node.origin.type
        tensors = tuple(outputs.get(node.origin, ()))
        return replace(node, origin=replace(node.origin, ge_types=(ge_type,), outputs=tensors))

    return replace(model, nodes=tuple(map(completed, model.nodes)))
