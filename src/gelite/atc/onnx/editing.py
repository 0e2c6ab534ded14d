"""Replaces the nodes of a model, one at a time. Tensors keep their names, and so their specs."""

from collections.abc import Callable, Sequence

from onnx import GraphProto, ModelProto, NodeProto

from gelite.atc.onnx.nodes import Facts, SeenNode
from gelite.core.errors import UnsupportedError
from gelite.formats.onnx.definition import Results, as_list
from gelite.formats.onnx.importer import specs_of
from gelite.formats.onnx.structure import (
    all_graphs,
    all_nodes,
    defined_names,
    needed_nodes,
    opsets_of,
    replace_nodes,
    subgraphs,
    substitute,
)
from gelite.formats.onnx.writing import WRITING_OPSET, Writer
from gelite.formats.weight_files import WeightFiles
from gelite.graph.frontend.lowerings import refusing_bad_values
from gelite.graph.frontend.names import Names


class Editor:
    """For one pass over a model in which no two tensors have the same name."""

    def __init__(self, model: ModelProto, files: WeightFiles, *, with_specs: bool = True) -> None:
        self.model = model
        specs = specs_of(model, files) if with_specs else {}
        self.facts = Facts(model.graph, opsets_of(model.opset_import), specs, files)
        tensors = (x for graph in all_graphs(model.graph) for x in defined_names(graph))
        inputs = (x.name for graph in all_graphs(model.graph) for x in graph.input)
        self.names = Names([*tensors, *inputs, *(x.name for x in all_nodes(model.graph))])

    def sweep(
        self, visit: Callable[[SeenNode], Writer | None], graph: GraphProto | None = None
    ) -> bool:
        """Put what `visit` writes in the place of each node. Whether it has written anything."""
        graph = self.model.graph if graph is None else graph
        nodes, replaced, changed = [], False, False
        for node in graph.node:
            changed |= any([self.sweep(visit, inner) for inner in subgraphs(node)])  # noqa: C419
            if writer := visit(SeenNode(node, self.facts)):
                nodes += writer.nodes
                graph.initializer.extend(writer.initializers.values())
                replaced = True
            else:
                nodes.append(node)
        if replaced:
            replace_nodes(graph, nodes)
        return changed or replaced

    def written(
        self, node: SeenNode, work: Callable[[], Results | None], opset: int | None = None
    ) -> Writer | None:
        """The nodes that `work` emits, made to stand for `node`; or None if it returns None."""
        opset = opset or max(self.facts.opsets.get("", 0), WRITING_OPSET)
        writer = Writer(node.proto.name, self.names, opset)
        with writer.recording(), refusing_bad_values():
            if (results := work()) is None:
                return None
        given = as_list(results)
        unclaimed = {name for each in writer.nodes for name in each.output}
        names = {}
        for at in filter(node.has_output, range(len(node.outputs))):
            if at >= len(given) or (result := given[at]) is None:
                raise UnsupportedError(f"gelite cannot compute its output {at} in another way")
            if result.name not in unclaimed:
                (result,) = writer.add("Identity", [result], {})
            unclaimed.discard(result.name)
            names[result.name] = node.outputs[at]
        writer.nodes = needed_nodes(writer.nodes, names)
        substitute(writer.nodes, names)
        if writer.nodes:
            _heir(node, writer.nodes).name = node.proto.name
        return writer


def _heir(node: SeenNode, nodes: Sequence[NodeProto]) -> NodeProto:
    """The new node that gets the name: the only one of the same type, or that with the result."""
    alike = [x for x in nodes if x.op_type == node.type]
    result = next(filter(None, node.outputs))
    return alike[0] if len(alike) == 1 else next(x for x in nodes if result in x.output)
