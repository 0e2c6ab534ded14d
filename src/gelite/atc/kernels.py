"""A graph as the kernels that atc would make of it. Each rounds its results once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from gelite.core.call import flatten
from gelite.core.dtypes import DType, is_float
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced
from gelite.graph.compile.inference import Declared, infer_specs
from gelite.graph.control.operation import ControlOperation
from gelite.graph.control.shapes import flow_with, possible_calls
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.model.origins import FileNode, FileNodes
from gelite.graph.model.problems import refuse


class Operands(Protocol):
    """What the body of a fused kernel reads from."""

    def unrounded(self, tensor: str) -> Traced:
        """A tensor as its producer left it, in at least float32."""

    def rounded(self, tensor: Traced) -> Traced:
        """`tensor` as the kernel receives it."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """One or more nodes of the file, its `members`, or one part of a node that atc cannot take.

    `ge_types` are those that it may have after fusion. `parts` are its operations in running
    order, and `reads` the tensors from outside it, of which the `unrounded` are not narrowed as
    they are. One that is `folded` follows from constants and shapes, so atc computes it. A `body`
    records other arithmetic than that of the parts, for the first output of the last.
    """

    name: str
    type: str
    ge_types: tuple[str, ...]
    members: tuple[FileNode, ...]
    parts: tuple[str, ...]
    reads: tuple[str, ...]
    unrounded: frozenset[str] = frozenset()
    folded: bool = False
    body: Callable[[Operands], Traced] | None = None

    @property
    def ge_type(self) -> str:
        return self.ge_types[0]


class KernelGraph:
    """A flow with the spec of each tensor. `kernels` are in running order, and `subgraphs` has the
    like for those that a run may enter, at any depth."""

    def __init__(self, flow: Flow, subgraphs: dict[str, "KernelGraph"] | None = None) -> None:
        self.flow, self.file_nodes = flow, FileNodes(flow)
        self.needed, self.declared = flow.needed(), Declared(flow)
        self.specs, problems = infer_specs(flow, self.declared)
        if subgraphs is None:  # a branch may be wrong for shapes that it never meets
            refuse(problems)
        self.subgraphs = {} if subgraphs is None else subgraphs
        position = {node.name: index for index, node in enumerate(flow.order)}
        self.kernels = sorted(self._unfused(), key=lambda kernel: position[kernel.parts[-1]])
        for name in (x for x in flow.subflows if x in self.needed and x in self.declared.steps):
            self._add_subgraphs(name)

    def with_nested(self) -> list["KernelGraph"]:
        """Of the main graph: itself and all its subgraphs."""
        return [self, *self.subgraphs.values()]

    def dtype(self, tensor: str) -> DType | None:
        return self.specs[tensor].dtype if tensor in self.specs else None

    def floats(self, tensors: Sequence[str]) -> list[str]:
        return [x for x in tensors if x in self.specs and is_float(self.specs[x].dtype)]

    def outputs_of(self, part: str) -> list[str]:
        """The tensors of an operation, as far as they are inferred or read."""
        step = self.declared.steps.get(part)
        count = max(len(step.outputs) if step else 0, self.flow.operations[part].outputs_read)
        return [tensor_name(part, index) for index in range(count)]

    def writes(self) -> dict[Kernel, list[str]]:
        """The tensors that leave each kernel."""
        shared = {*self.flow.outputs, *(x for kernel in self.kernels for x in kernel.reads)}
        return {
            kernel: [x for part in kernel.parts for x in self.outputs_of(part) if x in shared]
            for kernel in self.kernels
        }

    def reads_of(self, parts: Sequence[str]) -> tuple[str, ...]:
        tensors = dict.fromkeys(x for part in parts for x in self.flow.reads(part))
        return tuple(x for x in tensors if producer_name(x) not in parts)

    def _unfused(self) -> Iterator[Kernel]:
        flow, settled = self.flow, set(self.flow.constants)
        for name in (node.name for node in flow.order if node.name in flow.operations):
            operator = flow.operations[name].operator
            from_constants = settled.issuperset(map(producer_name, flow.reads(name)))
            if operator.shape_only or (from_constants and not operator.stateful):
                settled.add(name)
        around = self._read_before_their_end()
        for member in self.file_nodes.nodes.values():
            parts = tuple(name for name in member.parts if name in self.needed)
            if member.ge_types and member.name not in around:
                yield from [self._kernel(member.name, member, parts, settled)] if parts else ()
            else:
                yield from (self._kernel(part, member, (part,), settled) for part in parts)

    def _read_before_their_end(self) -> set[str]:
        """The file's nodes whose parts lie around other nodes, as a loop's do around its body."""
        owner = self.file_nodes.producer
        ended: set[str] = set()
        found: set[str] = set()
        for name in (node.name for node in self.flow.order if node.name in self.flow.operations):
            own = owner(tensor_name(name))
            read = (
                owner(x) for x in self.flow.reads(name) if producer_name(x) in self.flow.operations
            )
            found.update(x for x in read if x != own and x not in ended)
            ended.update([own] * (self.file_nodes.nodes[own].parts[-1:] == (name,)))
        return found

    def _kernel(
        self, name: str, member: FileNode, parts: tuple[str, ...], settled: set[str]
    ) -> Kernel:
        own = [self.flow.nodes[part].type for part in parts]
        types = sorted(member.ge_types or own, key=lambda type: type not in own)
        reads = self.reads_of(parts)
        # A constant that a lowering has made stands for an attribute, which keeps its precision.
        attributes = (x for x in reads if member.ge_types and self.file_nodes.producer(x) == name)
        sizes = (x for part in parts for x in self._read_by_value(part))
        kind = member.type if member.ge_types else own[0]
        unrounded, folded = frozenset([*attributes, *sizes]), settled.issuperset(parts)
        return Kernel(name, kind, tuple(types), (member,), parts, reads, unrounded, folded)

    def _read_by_value(self, part: str) -> Iterator[str]:
        operation = self.flow.operations[part]
        for port, fed in zip(operation.operator.schema.inputs, operation.inputs, strict=True):
            yield from filter(None, flatten([fed])) if port.by_value else ()

    def _add_subgraphs(self, name: str) -> None:
        operation = self.flow.operations[name]
        assert isinstance(operation, ControlOperation)
        # Other nodes may call the same subgraph, with other values.
        arguments = [_without_floats(x) for x in flatten(self.declared.steps[name].call.inputs)]
        for subgraph, specs in possible_calls(operation.form, operation.subgraphs, arguments):
            if subgraph.name not in self.subgraphs:
                inner = KernelGraph(flow_with(subgraph, specs), self.subgraphs)
                self.subgraphs[subgraph.name] = inner


def _without_floats(spec: TensorSpec) -> TensorSpec:
    return spec.with_shape(spec.shape) if is_float(spec.dtype) else spec
