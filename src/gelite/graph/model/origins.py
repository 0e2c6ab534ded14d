"""A graph by the nodes of its own file. An imported node may have become several of ours."""

from dataclasses import dataclass

from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import output_index, producer_name, tensor_name


@dataclass(frozen=True)
class Origin:
    """A node of the file. `parts` are the operations that it became, in running order, and
    `outputs` its tensors if it was imported."""

    name: str
    type: str
    parts: tuple[str, ...]
    outputs: tuple[str, ...]


class Origins:
    """`nodes` has them by name, inputs and constants included, in the order in which they end."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.imported = bool(flow.model.aliases)
        self._names = {tensor: name for name, tensor in reversed([*flow.model.aliases.items()])}
        outputs: dict[str, list[str]] = {}
        for tensor in dict.fromkeys(flow.model.aliases.values()):
            outputs.setdefault(self.maker(tensor), []).append(tensor)
        members: dict[str, list[str]] = {}
        for node in flow.order:
            members[node.label] = [*members.pop(node.label, ()), node.name]
        self.nodes: dict[str, Origin] = {}
        for name, nodes in members.items():
            main = flow.nodes[name if name in nodes else nodes[-1]]
            parts = tuple(each for each in nodes if each in flow.operations)
            type = main.origin_type or main.type
            self.nodes[name] = Origin(name, type, parts, tuple(outputs.get(name, ())))

    def maker(self, tensor: str) -> str:
        """The node that computes a tensor, be it only on the way to its outputs."""
        return self._flow.nodes[producer_name(tensor)].label

    def tensor(self, node: str, index: int) -> str | None:
        """The tensor that is an output of a node."""
        if not self.imported:
            return tensor_name(node, index)
        return next(iter(self.nodes[node].outputs[index:]), None)

    def position(self, tensor: str) -> int | None:
        """Which of its maker's outputs a tensor is."""
        if not self.imported:
            return output_index(tensor)
        outputs = self.nodes[self.maker(tensor)].outputs
        return outputs.index(tensor) if tensor in outputs else None

    def name_of(self, tensor: str) -> str:
        """What the file calls a tensor."""
        return self._names.get(tensor, tensor)
