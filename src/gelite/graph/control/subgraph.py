"""A subgraph, bound to the node that holds it."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from gelite.core.dtypes import Array, float32
from gelite.core.errors import FormatError, UnsupportedError, blaming
from gelite.core.system.lru import LRU
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.graph.model import ir
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Descriptor, Model, Node, producer_name
from gelite.graph.model.nesting import FORMS, parent_position
from gelite.graph.model.problems import Problem
from gelite.graph.model.weights import constant_node

T = TypeVar("T")

_INFERENCES_KEPT = 64


class Subgraph:
    """Its arguments are laid out like the inputs of the node.

    `positions` has the argument behind each Data node. `forwarded` maps the outputs that merely
    pass an argument on, as a loop does with its weights, to that argument. `inferred` keeps what
    the shape rule has found for the arguments that it has met.
    """

    def __init__(self, name: str, node: Node, outer: Flow) -> None:
        subgraphs = outer.model.subgraphs
        if name not in subgraphs:
            raise FormatError(f"the model has no subgraph {name!r}")
        model = subgraphs[name]
        self.name = name
        self.inferred: LRU[tuple[Sequence[TensorSpec], list[Problem]]] = LRU(_INFERENCES_KEPT)
        data = [each for each in model.nodes if each.type in ir.INPUT_TYPES]
        form = FORMS[node.type]
        self.positions = {x.name: parent_position(form, x, rank) for rank, x in enumerate(data)}
        nodes = tuple(_of_any_shape(x) if x.name in self.positions else x for x in model.nodes)
        model = replace(model, name=name, nodes=nodes, subgraphs=subgraphs)
        self.flow = flow = Flow(model, outer.bind_control)
        self.forwarded = {
            index: self.positions[source]
            for index, tensor in enumerate(flow.outputs)
            if (source := _source(flow, tensor)) in self.positions
        }
        self._computed = [x for i, x in enumerate(model.outputs) if i not in self.forwarded]
        self._effects = [x for end in nodes if end.type == "NetOutput" for x in end.after]
        self.only_forwards = not (self._computed or self._effects)
        ends = (x for i, x in enumerate(flow.outputs) if i not in self.forwarded)
        self._needed = flow.ancestors([*map(producer_name, ends), *self._effects])
        self.read = {name: at for name, at in self.positions.items() if name in self._needed}

    @property
    def output_count(self) -> int:
        return len(self.flow.outputs)

    @cached_property
    def stateful(self) -> bool:
        return any(x.operator.new_state for x in self.flow.operations.values())

    def check(self, node: Node, variables: Container[str]) -> None:
        """Refuse what does not fit `node`. `variables` are the names of those of its graph."""
        with blaming(f"subgraph {self.name!r}"):
            for name, position in self.positions.items():
                if not 0 <= position < len(node.inputs):
                    raise FormatError(
                        f"{name!r} stands for input {position}, "
                        f"but the node has {len(node.inputs)} inputs"
                    )
                tensor, source = ir.tensor_name(name), producer_name(node.inputs[position] or "")
                if source in variables and self.flow.latest(tensor) != tensor:
                    raise UnsupportedError(f"gelite cannot write to {name!r}, an outer variable")
            if self.flow.variables:
                raise UnsupportedError(
                    f"gelite keeps variables, such as {next(iter(self.flow.variables))!r}, in the "
                    "main graph only; pass the value in as an input"
                )

    def model_for(self, specs: Mapping[str, TensorSpec], constants: Mapping[str, Array]) -> Model:
        """A graph of its own for all outputs but the forwarded, with each Data node of `read`
        given a spec or a value."""

        def settled(node: Node) -> Node:
            if node.name in constants:
                return constant_node(node.name, constants[node.name], node.after)
            if spec := specs.get(node.name):
                return replace(node, output_descs=(Descriptor(spec.shape, spec.dtype),))
            return node

        model = self.flow.model
        nodes = [settled(node) for node in model.nodes if node.name in self._needed]
        end = Node(f"{self.name}: end", "NetOutput", after=tuple(self._effects))
        return Model(self.name, (*nodes, end), tuple(self._computed), subgraphs=model.subgraphs)

    def completed(self, computed: Sequence[T], arguments: Sequence[T]) -> list[T]:
        """All outputs, from those of `model_for`."""
        rest = iter(computed)
        return [
            arguments[self.forwarded[index]] if index in self.forwarded else next(rest)
            for index in range(self.output_count)
        ]


def _of_any_shape(data: Node) -> Node:
    dtype = data.output_descs[0].dtype if data.output_descs else None
    return replace(data, output_descs=(Descriptor(UNKNOWN_RANK, dtype or float32),))


def _source(flow: Flow, tensor: str) -> str:
    """The node that `tensor` comes from, past any Identity."""
    name = producer_name(tensor)
    while name in flow.operations and flow.nodes[name].type == "Identity":
        name = producer_name(flow.reads(name)[0])
    return name
