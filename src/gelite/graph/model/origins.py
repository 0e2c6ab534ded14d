"""A graph by the nodes of its own file. An imported node may have become several GE nodes."""

from dataclasses import dataclass

from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Node, Origin, output_index, producer_name, tensor_name


@dataclass(frozen=True)
class FileNode:
    """A node as the file has it. `parts` are the operations that it became, in running order.

    It has no `ge_types` if atc takes it only when it is spelled out.
    `outputs` has its tensors by position, or is None if they are those of the GE node `name`.
    """

    name: str
    type: str
    ge_types: tuple[str, ...]
    parts: tuple[str, ...]
    outputs: tuple[str, ...] | None


class FileNodes:
    """`nodes` has them by name, inputs and constants included, in the order in which they end.

    Where the file uses one name twice, the later node goes by that of its last GE node.
    """

    def __init__(self, flow: Flow) -> None:
        groups: dict[Origin | str, list[Node]] = {}
        for node in flow.order:
            key = node.origin or node.name
            groups[key] = [*groups.pop(key, ()), node]
        self.nodes: dict[str, FileNode] = {}
        self._owners: dict[str, str] = {}
        for group in groups.values():
            file_node = self._of_group(flow, group)
            self.nodes[file_node.name] = file_node
            self._owners.update((node.name, file_node.name) for node in group)
        self._names = {tensor: name for name, tensor in reversed([*flow.model.aliases.items()])}

    def producer(self, tensor: str) -> str:
        """The node that computes a tensor, be it only on the way to its outputs."""
        return self._owners[producer_name(tensor)]

    def tensor(self, node: str, position: int) -> str | None:
        """The tensor that is an output of a node."""
        outputs = self.nodes[node].outputs
        if outputs is None:
            return tensor_name(node, position)
        return next(iter(outputs[position:]), None) or None

    def position(self, tensor: str) -> int | None:
        """Which of its producer's outputs a tensor is, if any."""
        outputs = self.nodes[self.producer(tensor)].outputs
        if outputs is None:
            return output_index(tensor)
        return outputs.index(tensor) if tensor in outputs else None

    def name_of(self, tensor: str) -> str:
        """What the file calls a tensor."""
        return self._names.get(tensor, tensor)

    def _of_group(self, flow: Flow, group: list[Node]) -> FileNode:
        last, names = group[-1], [node.name for node in group]
        parts = tuple(name for name in names if name in flow.operations)
        if (origin := last.origin) is None:
            return FileNode(last.name, last.type, (last.type,), parts, None)
        taken = origin.node in self.nodes or (
            origin.node in flow.nodes and origin.node not in names
        )
        name = last.name if taken else origin.node
        return FileNode(name, origin.type, origin.ge_types, parts, origin.outputs)
