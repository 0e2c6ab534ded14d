"""Tells a model's collectives the size of their group, where that is known to be one rank."""

from dataclasses import replace

from gelite.core.declaration.registry import generations
from gelite.graph.model.ir import Model, Node, typed_attr


def with_rank_sizes(model: Model, *, single_rank: bool) -> Model:
    """The model with `rank_size` 1 on the collectives that do not state their size.

    Without `single_rank`, only on those whose group has that size according to another node.
    """
    graphs = [model, *model.subgraphs.values()]
    types = {node.type for graph in graphs for node in graph.nodes}
    collective = {name for name in types if any(x.collective for x in generations(name))}
    nodes = [node for graph in graphs for node in graph.nodes if node.type in collective]
    if not nodes:
        return model
    single = {_group(x) for x in nodes if single_rank or typed_attr(x.attrs, "rank_size", 0) == 1}

    def told(node: Node) -> Node:
        needs_size = node.type in collective and "rank_size" not in node.attrs
        return node.with_attrs(rank_size=1) if needs_size and _group(node) in single else node

    main, *others = (replace(graph, nodes=tuple(map(told, graph.nodes))) for graph in graphs)
    return replace(main, subgraphs=dict(zip(model.subgraphs, others, strict=True)))


def _group(node: Node) -> str:
    return typed_attr(node.attrs, "group", "")
