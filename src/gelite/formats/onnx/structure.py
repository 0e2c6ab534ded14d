"""The order, the names and the nesting of an ONNX graph's nodes."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from onnx import FunctionProto, GraphProto, NodeProto, OperatorSetIdProto

from gelite.formats.onnx.values import text_of


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else text_of(name)


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(x.domain): min(max(x.version, 0), 1 << 30) for x in imports}


def _subgraphs(node: NodeProto) -> list[GraphProto]:
    held = (x for x in node.attribute if x.HasField("g"))
    return [x.g for x in sorted(held, key=lambda x: x.name != "then_branch")]


def all_nodes(graph: GraphProto | FunctionProto) -> Iterator[NodeProto]:
    """Those of subgraphs too, breadth first."""
    pending = deque([graph])
    while pending:
        for node in pending.popleft().node:
            pending += _subgraphs(node)
            yield node


def reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in _subgraphs(node):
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


def count_dead_nodes(graph: GraphProto) -> int:
    needed, dead = {x.name for x in graph.output}, 0
    for node in reversed(in_order(graph.node)):
        if needed.isdisjoint(filter(None, node.output)):
            dead += 1
        else:
            needed.update(reads(node))
    return dead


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
