"""The order, the names and the nesting of an ONNX graph's nodes."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from onnx import (
    FunctionProto,
    GraphProto,
    NodeProto,
    OperatorSetIdProto,
    TensorProto,
    ValueInfoProto,
)

from gelite.formats.onnx.values import text_of


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else text_of(name)


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(x.domain): min(max(x.version, 0), 1 << 30) for x in imports}


def subgraphs(node: NodeProto) -> list[GraphProto]:
    held = (x for x in node.attribute if x.HasField("g"))
    return [x.g for x in sorted(held, key=lambda x: x.name != "then_branch")]


def all_nodes(graph: GraphProto | FunctionProto) -> Iterator[NodeProto]:
    """Those of subgraphs too, breadth first."""
    pending = deque([graph])
    while pending:
        for node in pending.popleft().node:
            pending += subgraphs(node)
            yield node


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, and all that lie in it."""
    yield graph
    for node in all_nodes(graph):
        yield from subgraphs(node)


def stored_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    """The initializers and the tensors of attributes, in subgraphs too."""
    for each in all_graphs(graph):
        yield from each.initializer
        yield from (x.t for node in each.node for x in node.attribute if x.HasField("t"))


def true_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs without an initializer. One that has is a constant, as it is to atc."""
    constants = {x.name for x in graph.initializer}
    constants |= {x.values.name for x in graph.sparse_initializer}
    return [x for x in graph.input if x.name not in constants]


def defined_names(graph: GraphProto | FunctionProto) -> list[str]:
    """The tensors that a graph holds or computes itself, without its inputs."""
    stored = graph.initializer if isinstance(graph, GraphProto) else ()
    return [*(x.name for x in stored), *(x for node in graph.node for x in node.output if x)]


def reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in subgraphs(node):
        yield from (x.name for x in graph.output)
        yield from (name for inner in graph.node for name in reads(inner))


def in_order(nodes: Sequence[NodeProto]) -> Sequence[NodeProto]:
    """ONNX asks for sorted nodes, but tools that edit graphs often append theirs."""
    producers = {x: at for at, node in enumerate(nodes) for x in node.output if x}
    needs = {
        at: [producers[x] for x in reads(node) if x in producers] for at, node in enumerate(nodes)
    }
    if any(source > at for at, sources in needs.items() for source in sources):
        with suppress(CycleError):  # then some node reads what nothing has computed
            return [nodes[at] for at in TopologicalSorter(needs).static_order()]
    return nodes


def needed_nodes(nodes: Sequence[NodeProto], tensors: Iterable[str]) -> list[NodeProto]:
    """Those of `nodes` from which `tensors` are computed, in running order."""
    needed, kept = set(tensors), []
    for node in reversed(in_order(nodes)):
        if not needed.isdisjoint(filter(None, node.output)):
            needed.update(reads(node))
            kept.append(node)
    return kept[::-1]


def count_dead_nodes(graph: GraphProto) -> int:
    return len(graph.node) - len(needed_nodes(graph.node, (x.name for x in graph.output)))


def downstream(nodes: Iterable[NodeProto], tensors: Iterable[str]) -> set[str]:
    """`tensors`, and all that `nodes`, which are in running order, compute from them."""
    found = set(tensors)
    for node in nodes:
        if not found.isdisjoint(reads(node)):
            found.update(filter(None, node.output))
    return found


def replace_nodes(graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
    """`nodes` may be the graph's own."""
    kept = list(nodes)
    graph.ClearField("node")
    graph.node.extend(kept)


class NodeNames:
    """A node without a name is called `<type>_<k>`, k counting such nodes, as atc does."""

    def __init__(self, graph: GraphProto | FunctionProto) -> None:
        # Holding a message keeps its id its own.
        self._numbers: dict[int, tuple[int, NodeProto]] = {}
        for node in all_nodes(graph):
            self.of(node)

    def of(self, node: NodeProto) -> str:
        if node.name:
            return text_of(node.name)
        number, _ = self._numbers.setdefault(id(node), (len(self._numbers), node))
        return f"{text_of(node.op_type)}_{number}"


def substitute(nodes: Iterable[NodeProto], names: Mapping[str, str]) -> None:
    """Give tensors new names wherever these nodes or their subgraphs read or write them."""
    for node in nodes:
        for ports in (node.input, node.output):
            if not names.keys().isdisjoint(ports):
                ports[:] = [names.get(x, x) for x in ports]
        for graph in subgraphs(node):
            substitute(graph.node, names)
            for output in graph.output:
                output.name = names.get(output.name, output.name)
