"""What a file shows of an operator that gelite lacks: enough to begin a plugin for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gelite.graph.model.binding import MissingOperator, port_names
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import (
    Descriptor,
    Node,
    is_tensor_name,
    output_index,
    producer_name,
    tensor_name,
)
from gelite.graph.model.undeclared import own_attrs


class SeenPort(NamedTuple):
    """`tensors` are the different ones that nodes have there, as far as they are known."""

    name: str
    tensors: list[Descriptor]
    optional: bool = False


@dataclass(frozen=True)
class Interface:
    """`attrs` has the value of each on the first node that carries it."""

    type: str
    nodes: list[Node]
    inputs: list[SeenPort]
    outputs: list[SeenPort]
    attrs: dict[str, Any]


def missing_interfaces(flow: Flow, tensors: Mapping[str, Descriptor]) -> list[Interface]:
    """One for each missing operator that the graph needs. `tensors` are the main graph's."""
    found: dict[str, list[Node]] = {}
    read: dict[str, int] = {}
    for each in flow.with_nested():
        for problem in each.problems():
            if isinstance(problem.error, MissingOperator) and problem.subgraph is None:
                node = each.nodes[problem.node or ""]
                found.setdefault(node.type, []).append(node)
        for tensor in (*each.outputs, *(x for node in each.order for x in node.inputs if x)):
            if is_tensor_name(tensor) and (producer := each.nodes.get(producer_name(tensor))):
                read[producer.type] = max(read.get(producer.type, 1), output_index(tensor) + 1)
    return [_interface(nodes, read.get(name, 1), tensors) for name, nodes in found.items()]


def _interface(nodes: list[Node], read: int, tensors: Mapping[str, Descriptor]) -> Interface:
    count = max(read, *(len(node.output_descs) for node in nodes))
    written = [[tensor_name(node.name, index) for index in range(count)] for node in nodes]
    return Interface(
        nodes[0].type,
        nodes,
        _ports(nodes, "input", [node.inputs for node in nodes], tensors),
        _ports(nodes, "output", written, tensors),
        {name: node.attrs[name] for node in reversed(nodes) for name in own_attrs(node)},
    )


def _ports(
    nodes: list[Node],
    side: str,
    wiring: Sequence[Sequence[str | None]],
    tensors: Mapping[str, Descriptor],
) -> list[SeenPort]:
    names = {at: name for node in nodes for at, name in port_names(node, side).items()}
    count, stem = max(map(len, wiring)), "x" if side == "input" else "y"
    ports = []
    for at in range(count):
        fed = [tensor for each in wiring for tensor in each[at : at + 1] if tensor]
        seen = {(x.dtype, x.shape): x for name in fed if (x := tensors.get(name))}
        name = names.get(at) or (f"{stem}{at + 1}" if count > 1 else stem)
        ports.append(SeenPort(name, list(seen.values()), optional=len(fed) < len(nodes)))
    return ports
