"""The nodes of a graph or a function, with their edges resolved."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from gelite.core.errors import FormatError

MOST_OUTPUTS = 1 << 16

_EDGE = re.compile(r"(.*?)(?::(\d{1,5}))?", re.DOTALL | re.ASCII)
_STATISTICS = "y batch_mean batch_variance reserve_space_1 reserve_space_2"
# The operators with several named outputs. Any other has one, which may be a list.
OUTPUT_NAMES = {
    name: outputs.split()
    for names, outputs in {
        "BlockLSTM BlockLSTMV2 LSTMBlockCell": "i cs f o ci co h",
        "BroadcastGradientArgs": "r0 r1",
        "CombinedNonMaxSuppression": "nmsed_boxes nmsed_scores nmsed_classes valid_detections",
        "FusedBatchNorm FusedBatchNormV2": _STATISTICS,
        "FusedBatchNormV3": f"{_STATISTICS} reserve_space_3",
        "GRUBlockCell": "r u c h",
        "MaxPoolWithArgmax": "output argmax",
        "Merge": "output value_index",
        "NonMaxSuppressionV4": "selected_indices valid_outputs",
        "NonMaxSuppressionV5": "selected_indices selected_scores valid_outputs",
        "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits": "loss backprop",
        "Switch": "output_false output_true",
        "TensorArrayConcatV3": "value lengths",
        "TensorArrayV3": "handle flow",
        "TensorListConcatV2": "tensor lengths",
        "TopK TopKV2": "values indices",
        "Unique": "y idx",
        "UniqueWithCounts": "y idx count",
    }.items()
    for name in names.split()
}
_COUNTED_BY = {
    "Split": "num_split", "SplitV": "num_split", "Unpack": "num", "ShapeN": "N",
    "DynamicPartition": "num_partitions",
}  # fmt: skip


class Edge(NamedTuple):
    """An output of a node."""

    node: str
    position: int = 0

    @staticmethod
    def named(text: str) -> "Edge":
        match = _EDGE.fullmatch(text)
        assert match
        return Edge(match[1], int(match[2] or 0))

    def __str__(self) -> str:
        return f"{self.node}:{self.position}"


@dataclass(frozen=True, eq=False)
class TfNode:
    """`after` are the nodes that control edges come from. `attrs` are still messages."""

    name: str
    type: str
    inputs: tuple[Edge, ...]
    after: tuple[str, ...]
    attrs: Mapping[str, Any]

    @property
    def output_count(self) -> int:
        """As far as the node itself tells."""
        if self.type in OUTPUT_NAMES:
            return len(OUTPUT_NAMES[self.type])
        if (counter := _COUNTED_BY.get(self.type, "")) in self.attrs:
            return int(self.attrs[counter].i)
        listed = next((self.attrs[x] for x in ("Tout", "T") if x in self.attrs), None)
        return len(listed.list.type) if listed is not None and listed.HasField("list") else 1


Nodes: TypeAlias = Mapping[str, TfNode]


class Function(NamedTuple):
    """`effects` are the nodes that must run although no result needs them."""

    nodes: Nodes
    arguments: list[Edge]
    results: list[Edge]
    effects: tuple[str, ...]


def nodes_of(
    protos: Sequence[Any],
    edge: Callable[[str], Edge] = Edge.named,
    given: Mapping[str, Any] | None = None,
) -> dict[str, TfNode]:
    """`given` has the attributes of a function's call, for which placeholders stand."""
    nodes: dict[str, TfNode] = {}
    for proto in protos:
        name, attrs = proto.name, proto.attr
        if not name or name in nodes:
            raise FormatError(f"each node needs a name of its own, got {name!r}")
        if given:
            attrs = {key: given.get(x.placeholder, x) for key, x in attrs.items()}
        nodes[name] = TfNode(
            name,
            proto.op,
            tuple(edge(x) for x in proto.input if not x.startswith("^")),
            tuple(x[1:] for x in proto.input if x.startswith("^")),
            attrs,
        )
    return nodes


def function_of(proto: Any, library: Mapping[str, Any], attrs: Mapping[str, Any]) -> Function:
    types = {node.name: node.op for node in proto.node_def}

    def edge(text: str) -> Edge:
        """From `argument`, or `node:output:k`, where k counts within that output."""
        name, _, rest = text.partition(":")
        kind, (output, at) = types.get(name, ""), Edge.named(rest)
        names = _result_names(library[kind]) if kind in library else OUTPUT_NAMES.get(kind, ())
        return Edge(name, at + (names.index(output) if output in names else 0))

    if missing := [name for name in _result_names(proto) if name not in proto.ret]:
        raise FormatError(f"the function {proto.signature.name!r} does not return {missing[0]!r}")
    return Function(
        nodes_of(proto.node_def, edge, attrs),
        [Edge(argument.name) for argument in proto.signature.input_arg],
        [edge(proto.ret[name]) for name in _result_names(proto)],
        tuple(sorted(proto.control_ret.values())),
    )


def _result_names(function: Any) -> list[str]:
    return [argument.name for argument in function.signature.output_arg]


def upstream(
    nodes: Nodes,
    edges: Iterable[Edge],
    follows: Callable[[Edge], bool] = lambda edge: True,
    seen: set[Edge] | None = None,
    sources: Callable[[TfNode], Iterable[Edge]] = lambda node: node.inputs,
) -> Iterator[Edge]:
    """Once each, the edges and all that they are computed from, as far as the walk `follows`."""
    pending, seen, entered = list(edges), set() if seen is None else seen, set()
    while pending:
        if (edge := pending.pop()) not in seen:
            seen.add(edge)
            yield edge
            if edge.node in nodes and edge.node not in entered and follows(edge):
                entered.add(edge.node)
                pending += sources(nodes[edge.node])


def source_of(nodes: Nodes, edge: Edge, through: Callable[[TfNode], bool]) -> Edge:
    """The edge whose value the nodes that the walk goes `through` hand on."""
    for _ in nodes:  # which ends a cycle
        node = nodes.get(edge.node)
        if not (node and node.inputs and through(node)):
            break
        edge = node.inputs[0]
    return edge
