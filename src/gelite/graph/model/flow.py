"""The flow of data through a model: what each node is, and what it reads.

Note: writes
------------
Assign, and operators that update an input in place, write to a tensor. Here each write makes a
new tensor, the writer's output, and the nodes after it read that one. So nothing later on has to
think about aliasing, feeds are never modified, and a run that fails leaves no variable changed.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

from gelite.core.call import flatten, map_inputs, present
from gelite.core.declaration.registry import generations
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, Error, FormatError, UnsupportedError
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.graph.model import ir
from gelite.graph.model.assign import ASSIGN, bind_assign
from gelite.graph.model.binding import Operation, bind
from gelite.graph.model.ir import Model, Node, output_index, producer_name, tensor_name
from gelite.graph.model.nesting import FORMS, nesting_problems
from gelite.graph.model.ordering import predecessors, running_order, wiring_problems
from gelite.graph.model.problems import Problem

# Binds a node that holds subgraphs, given the flow so far and how many of its outputs are read.
ControlBinder: TypeAlias = Callable[[Node, "Flow", int], Operation]


class Flow:
    """Making one never raises: whatever is wrong is kept for `problems`."""

    def __init__(self, model: Model, bind_control: ControlBinder) -> None:
        self.model, self.bind_control = model, bind_control
        self.nodes = {node.name: node for node in model.nodes}
        self.inputs: dict[str, TensorSpec] = {}
        self.variables: dict[str, TensorSpec] = {}
        self.constants: dict[str, Array] = {}
        self.operations: dict[str, Operation] = {}
        self.subflows: dict[str, list[Flow]] = {}  # of the nodes that hold subgraphs
        self._faults: dict[str, Error] = {}
        self._written: dict[str, str] = {}  # a writer's output, and the tensor that it stands for
        self._latest: dict[str, str] = {}
        self._fatal = [Problem(None, UnsupportedError(text)) for text in model.obstacles]
        self._fatal += wiring_problems(model)
        overnested = nesting_problems(model) if model.subgraphs else []
        self._fatal += overnested
        self.order, cycles = running_order(self.nodes, _writes)
        self._fatal += cycles
        read = _outputs_read(model)
        miswired = {problem.node for problem in self._fatal}
        miswired |= {node.name for node in model.nodes if overnested and node.subgraphs}
        for node in (node for node in self.order if node.name not in miswired):
            try:
                self._take(node, read.get(node.name, 0))
            except Error as error:
                self._faults[node.name] = error.with_traceback(None)
        self.inputs = {x: self.inputs[x] for x in input_order(model.nodes) if x in self.inputs}
        self.outputs = [self.latest(tensor) for tensor in model.outputs]
        self.updates = {
            name: self._latest[tensor_name(name)]
            for name in self.variables
            if tensor_name(name) in self._latest
        }

    def with_inputs(self, specs: Mapping[str, TensorSpec]) -> "Flow":
        """The same flow for inputs of these specs, of which those with a value are constants."""
        flow = copy.copy(self)
        flow.inputs = {name: spec for name, spec in specs.items() if spec.value is None}
        known = {name: spec.value for name, spec in specs.items() if spec.value is not None}
        flow.constants = self.constants | known
        return flow

    def with_nested(self) -> Iterator["Flow"]:
        """This flow, and those of its subgraphs at any depth."""
        yield self
        for flows in self.subflows.values():
            for flow in flows:
                yield from flow.with_nested()

    def latest(self, tensor: str) -> str:
        """The tensor that holds the value of `tensor` after every write so far."""
        return self._latest.get(tensor, tensor)

    def reads(self, name: str) -> list[str]:
        """The tensors whose values a node needs."""
        operation = self.operations.get(name)
        return list(filter(None, flatten(operation.inputs))) if operation else []

    def versions_read(self, name: str) -> list[str | None]:
        """The inputs of a node by position, each as the last write before the node has left it."""
        versions = {self._origin(tensor): tensor for tensor in self.reads(name)}
        return [x and versions.get(self._origin(x), x) for x in self.nodes[name].inputs]

    def needed(self, fetched: Iterable[str] = ()) -> set[str]:
        """The nodes that the outputs, the variables and the `fetched` tensors depend on."""
        pending = [producer_name(x) for x in (*self.outputs, *self.updates.values(), *fetched)]
        pending += [node.name for node in self.order if node.type == "NetOutput"]
        if not self.outputs:
            pending += self.nodes
        return self.ancestors(pending)

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These nodes, and all that they depend on."""
        pending = list(names)
        found: set[str] = set()
        while pending:
            name = pending.pop()
            if name in self.nodes and name not in found:
                found.add(name)
                pending += predecessors(self.nodes[name])
                pending += map(producer_name, self.reads(name))
        return found

    def runnable(self) -> set[str]:
        """The nodes, dead ones too, that have no fault and depend on none that has."""
        found: set[str] = set()
        for node in self.order:
            sources = map(producer_name, self.reads(node.name))
            inner = any(flow.problems() for flow in self.subflows.get(node.name, ()))
            if node.name not in self._faults and not inner and found.issuperset(sources):
                found.add(node.name)
        return found

    def problems(self, among: set[str] | None = None) -> list[Problem]:
        """Those of the whole graph, and those of the nodes `among` (by default, the needed)."""
        if self.model.obstacles:  # its nodes do not mean what they say, so only files are judged
            return self._fatal + [Problem(x.name, x.fault) for x in self.model.nodes if x.fault]
        among = self.needed() if among is None else among
        found = self._fatal + [
            Problem(name, fault, pytorch_node=self.nodes[name].pytorch_node)
            for name, fault in self._faults.items()
            if name in among
        ]
        for name, flows in self.subflows.items():
            if name in among:
                found += [x.inside(flow.model.name) for flow in flows for x in flow.problems()]
        return found

    def _take(self, node: Node, outputs_read: int) -> None:
        if node.fault:
            raise node.fault
        if node.type in ir.SCHEDULING_TYPES:
            if outputs_read:
                raise FormatError(f"{node.type} has no output, but one is read")
        elif node.type in ir.INPUT_TYPES | ir.VARIABLE_TYPES | ir.CONSTANT_TYPES:
            if outputs_read > 1:
                raise FormatError(f"there is one output, but output {outputs_read - 1} is read")
            self._take_source(node)
        else:
            self._take_operation(node, outputs_read)

    def _take_source(self, node: Node) -> None:
        if node.type in ir.INPUT_TYPES:
            self.inputs[node.name] = declared_spec(node)
        elif node.type in ir.VARIABLE_TYPES:
            self.variables[node.name] = declared_spec(node)
        elif node.value is None:
            raise FormatError("the constant has no value")
        else:
            self.constants[node.name] = node.value

    def _take_operation(self, node: Node, outputs_read: int) -> None:
        if node.type == "Assign":
            targets = [self._origin(tensor) for tensor in node.inputs[:1] if tensor]
            owner = producer_name(targets[0]) if targets else ""
            if owner in self.variables and node.attrs.get("validate_shape") is False:
                self.variables[owner] = self.variables[owner].with_shape(UNKNOWN_RANK)
            declared = self.variables.get(owner) or self.inputs.get(owner)
            operation = bind_assign(node, declared, outputs_read)
        elif node.type in FORMS:
            operation, targets = self.bind_control(node, self, outputs_read), []
        else:
            operation = bind(node, outputs_read)
            targets = [self._origin(tensor) for tensor in _mutated(operation)]
        if self._latest:
            operation = replace(operation, inputs=map_inputs(self._current, operation.inputs))
        self.operations[node.name] = operation
        for index, target in enumerate(targets):
            self._written[tensor_name(node.name, index)] = target
            self._latest[target] = tensor_name(node.name, index)

    def _origin(self, tensor: str) -> str:
        return self._written.get(tensor, tensor)

    def _current(self, tensor: str) -> str:
        return self.latest(self._origin(tensor))


def input_order(nodes: Iterable[Node]) -> list[str]:
    """The names of the inputs, by their `index`, or where that is missing by their position."""
    positions = {}
    for position, node in enumerate(node for node in nodes if node.type in ir.INPUT_TYPES):
        positions[node.name] = ir.typed_attr(node.attrs, "index", position)
    return sorted(positions, key=positions.__getitem__)


def declared_spec(node: Node) -> TensorSpec:
    """The shape and dtype of an input or a variable."""
    if not node.output_descs or node.output_descs[0].dtype is None:
        raise UnsupportedError(f"{node.type} must be described with a dtype that gelite supports")
    desc = node.output_descs[0]
    if len(desc.shape) > MAX_RANK:
        raise ArgumentError(f"{node.type} may have at most {MAX_RANK} dimensions")
    return TensorSpec(desc.shape, desc.dtype)


def _writes(node: Node) -> bool:
    return node.type == ASSIGN.name or any(
        port.mutable for operator in generations(node.type) for port in operator.schema.inputs
    )


def _mutated(operation: Operation) -> list[str]:
    """The tensors that an operation updates, in the order of the outputs that they become."""
    schema = operation.operator.schema
    fed = {p.name: x for p, x in zip(schema.inputs, operation.inputs, strict=True) if p.mutable}
    return [x for port in schema.outputs for x in present(fed.get(port.name))]


def _outputs_read(model: Model) -> dict[str, int]:
    counts: dict[str, int] = {}
    for tensors in (*(node.inputs for node in model.nodes), model.outputs):
        for tensor in tensors:
            if tensor and ir.is_tensor_name(tensor):
                name = producer_name(tensor)
                counts[name] = max(counts.get(name, 0), output_index(tensor) + 1)
    return counts
