"""Cuts a model of GE nodes at some of its tensors."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.model import ir
from gelite.graph.model.flow import Flow, input_order
from gelite.graph.model.ir import Descriptor, Model, Node, producer_name, tensor_name


class Cut(NamedTuple):
    """The tensors that become inputs and outputs, by the names that a user gave. Without
    `outputs`, the model keeps its own. It keeps those of its inputs that are still needed."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    @staticmethod
    def of(inputs: str | Iterable[str] | None, outputs: str | Iterable[str] | None) -> "Cut":
        """In one string, semicolons separate the names, as for atc."""

        def names(given: str | Iterable[str] | None) -> tuple[str, ...]:
            listed = map(str.strip, given.split(";")) if isinstance(given, str) else given or ()
            return tuple(dict.fromkeys(name for name in listed if name))

        return Cut(names(inputs), names(outputs))


def cut_model(
    flow: Flow, inputs: Mapping[str, tuple[str, TensorSpec]], outputs: Mapping[str, str]
) -> Model:
    """`inputs` has the tensor and the spec of each new input, and `outputs` the tensors."""
    fed = {tensor: tensor_name(name) for name, (tensor, _) in inputs.items()}
    kept: set[str] = set()
    pending = list(outputs.values())
    while pending:
        tensor = pending.pop()
        if tensor not in fed and (name := producer_name(tensor)) not in kept and name in flow.nodes:
            kept.add(name)
            pending += [*flow.reads(name), *filter(None, flow.nodes[name].inputs)]
    if clash := kept.intersection(inputs):
        raise ArgumentError(
            f"the input {clash.pop()!r} has the name of a node that is still needed"
        )

    def rewired(node: Node) -> Node:
        edges = tuple(fed.get(x, x) if x else None for x in node.inputs)
        after = tuple(x for x in node.after if x in kept)
        if (edges, after) == (node.inputs, node.after):
            return node
        return replace(node.detached(), inputs=edges, after=after)

    descs = {x: Descriptor(spec.shape, spec.dtype, name="y") for x, (_, spec) in inputs.items()}
    nodes = [Node(name, "Data", output_descs=(desc,)) for name, desc in descs.items()]
    nodes += (rewired(node) for node in flow.model.nodes if node.name in kept)
    order = [*inputs, *(name for name in input_order(flow.model.nodes) if name in kept)]
    nodes = [
        x.with_attrs(index=order.index(x.name)) if x.type in ir.INPUT_TYPES else x for x in nodes
    ]
    ends = tuple(fed.get(tensor, tensor) for tensor in outputs.values())
    end = Node(
        next((x.name for x in flow.order if x.type == "NetOutput"), "NetOutput"), "NetOutput", ends
    )
    aliases = {name: x for name, x in flow.model.aliases.items() if producer_name(x) in kept}
    return replace(
        flow.model,
        nodes=(*nodes, end),
        outputs=ends,
        output_names=tuple(outputs),
        aliases=aliases,
        source=None,
    )
