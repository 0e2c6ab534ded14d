"""Which tensor of the original graph each dumped one is."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gelite.core.call import flatten
from gelite.core.data.layouts import PLAIN_FORMATS
from gelite.core.dtypes import Array, is_float, round_to
from gelite.core.errors import Error
from gelite.core.rules import shapes_agree
from gelite.formats.tensors.dump_kernels import DumpedKernel, DumpTensor
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Model, Node, output_index, producer_name, typed_attr
from gelite.graph.model.origins import FileNodes
from gelite.verify.dumps.kernel_names import Member, Spellings

_CONVERSIONS = ("Cast", "TransData")
# What these hold is private to each implementation and its gradient.
_OPAQUE = {("MaxPoolWithArgmaxV1", 1), ("MaxPoolWithArgmax", 1), ("MaxPoolWithArgmaxV2", 1)}
# The compiler transposes around a kernel that wants its axes in another order.
_TRANSPOSITION = re.compile(r"(.+)_(Input|Output)(\d{1,4})_?Transpose(?:Before|After)")


@dataclass(frozen=True)
class Dumped:
    """It is `inferred` if only the order of the kernels says that this one ends its node."""

    kernel: DumpedKernel
    tensor: DumpTensor
    inferred: bool = False


class Matching:
    """`tensors` has the dumped tensors by their name in the graph. `inserted` are the kernels
    that the compiler put in to change a type or a layout, `preprocessing` those of AIPP, and
    `unmatched` fit no node."""

    def __init__(self, flow: Flow, kernels: list[DumpedKernel], compiled: Model | None) -> None:
        self._flow, self.file_nodes = flow, FileNodes(flow)
        self._position = {name: index for index, name in enumerate(self.file_nodes.nodes)}
        self._names = Spellings(self.file_nodes.nodes)
        self._operations = Spellings([x.name for x in self.file_nodes.nodes.values() if x.parts])
        graphs = [compiled, *compiled.subgraphs.values()] if compiled else []
        self._compiled = {node.name: node for graph in graphs for node in graph.nodes}
        self._compiled_names = Spellings(self._compiled)
        self._readers: defaultdict[str, list[Node]] = defaultdict(list)
        for node in self._compiled.values():
            for tensor in filter(None, node.inputs):
                self._readers[producer_name(tensor)].append(node)
        self.tensors: dict[str, Dumped] = {}
        self.inserted: list[DumpedKernel] = []
        self.preprocessing: list[DumpedKernel] = []
        self.unmatched: list[DumpedKernel] = []
        first_runs = {kernel.name: kernel for kernel in reversed(kernels)}
        self.repeats = len(kernels) - len(first_runs)
        self._kernels = [kernel for kernel in kernels if first_runs[kernel.name] is kernel]
        self._members = {kernel.name: self._members_of(kernel) for kernel in self._kernels}
        self._last_kernels = {x.node: name for name, each in self._members.items() for x in each}
        for kernel in self._kernels:
            self._place(kernel)

    def plain_format(self, tensor: str) -> str | None:
        """The axes of a tensor, if the graph spells them."""
        descs = self._flow.nodes[producer_name(tensor)].output_descs[output_index(tensor) :]
        return next((x.layout for x in descs[:1] if x.layout in PLAIN_FORMATS[1:]), None)

    def operands(self, name: str, kernel: DumpedKernel) -> list[tuple[str, DumpTensor]]:
        """The node's inputs with the kernel's, if the kernel looks like that node alone."""
        operation = self._flow.operations[name]
        tensors = flatten(operation.inputs)
        if len(tensors) != len(kernel.inputs):
            tensors = tuple(filter(None, tensors))
        whole = self._names.find(kernel.name) == name and self.file_nodes.nodes[name].parts == (
            name,
        )
        if not whole or len(tensors) != len(kernel.inputs):
            return []
        return [pair for pair in zip(tensors, kernel.inputs, strict=True) if pair[0]]

    def feeds(self) -> dict[str, Array]:
        """The graph's inputs, as far as the dump holds them."""
        feeds: dict[str, Array] = {}
        for tensor, offer in self._offers():
            name = producer_name(tensor)
            if name not in feeds and (spec := self._flow.inputs.get(name)):
                try:
                    shape = spec.shape if spec.known else None
                    array = offer.load(shape, self.plain_format(tensor))
                except Error:
                    continue
                alike = is_float(array.dtype) == is_float(spec.dtype)
                if alike and shapes_agree(array.shape, spec.shape):
                    feeds[name] = round_to(array, spec.dtype)
        return feeds

    def _offers(self) -> Iterator[tuple[str, DumpTensor]]:
        """Tensors of the graph, and dumped ones that may equal them; the surest come first."""
        yield from ((name, dumped.tensor) for name, dumped in self.tensors.items())
        for kernel in self._kernels:
            sources = filter(None, twin.inputs) if (twin := self._twin(kernel)) else ()
            yield from zip(sources, kernel.inputs, strict=False)
        for name, dumped in self.tensors.items():
            if producer_name(name) in self._flow.operations:
                yield from self.operands(producer_name(name), dumped.kernel)
        for kernel in self._kernels:
            for member in self._members[kernel.name][:1]:
                for part in self.file_nodes.nodes[member.node].parts[:1]:
                    if self._flow.nodes[part].origin:  # whose kernel has the ports of another type
                        yield from zip(self._flow.reads(part), kernel.inputs, strict=False)

    def _twin(self, kernel: DumpedKernel) -> Node | None:
        return self._compiled.get(self._compiled_names.find(kernel.name) or "")

    def _merged(self, twin: Node) -> list[str]:
        """The nodes that the compiled model says went into one of its own, in running order."""
        names: tuple[object, ...] = typed_attr(twin.attrs, "_datadump_original_op_names", ())
        found = (self._members_named(name) for name in names if isinstance(name, str))
        return sorted({x.node for each in found for x in each}, key=self._position.__getitem__)

    def _members_named(self, name: str) -> list[Member]:
        return (
            [Member(node)] if (node := self._names.find(name)) else self._operations.members(name)
        )

    def _members_of(self, kernel: DumpedKernel) -> list[Member]:
        if (twin := self._twin(kernel)) and (merged := self._merged(twin)):
            continued = {x for reader in self._readers[twin.name] for x in self._merged(reader)}
            return [Member(node, node in continued) for node in merged]
        return self._members_named(kernel.name)

    def _place(self, kernel: DumpedKernel) -> None:
        twin, members = self._twin(kernel), self._members[kernel.name]
        around = None if self._names.find(kernel.name) else _TRANSPOSITION.fullmatch(kernel.name)
        if kernel.name.startswith("trans_") and kernel.type in _CONVERSIONS and not members:
            self.inserted.append(kernel)
        elif kernel.type == "Aipp" and not self._names.find(kernel.name):
            self.preprocessing.append(kernel)
        elif around and (node := self._names.find(around[1])):
            tensor = self.file_nodes.tensor(node, int(around[3]))
            if around[2] == "Output" and tensor and kernel.outputs and kernel.outputs[0]:
                self.tensors[tensor] = Dumped(kernel, kernel.outputs[0])
        else:
            file_nodes = [self._origin(kernel, twin, at) for at in range(len(kernel.outputs))]
            if kernel.outputs and not any(file_nodes) and not any(x.partial for x in members):
                self.unmatched.append(kernel)
            for origin, output in zip(file_nodes, kernel.outputs, strict=True):
                if origin and output:
                    self._record(*origin, kernel, output)

    def _record(self, member: Member, index: int, kernel: DumpedKernel, output: DumpTensor) -> None:
        tensor = self.file_nodes.tensor(member.node, index)
        if tensor and (self.file_nodes.nodes[member.node].type, index) not in _OPAQUE:
            self.tensors.setdefault(tensor, Dumped(kernel, output, member.partial))

    def _origin(
        self, kernel: DumpedKernel, twin: Node | None, index: int
    ) -> tuple[Member, int] | None:
        """By the dump's own word, by the compiled model's, or else by the kernel's name."""
        output = kernel.outputs[index]
        claims = [output.origin] if output and output.origin else []
        for desc in twin.output_descs[index : index + 1] if twin else ():
            name = typed_attr(desc.attrs, "_datadump_origin_name", "")
            claims.append((name, typed_attr(desc.attrs, "_datadump_origin_output_index", 0)))
        for name, at in claims:
            if (node := self._names.find(name)) and at >= 0:
                return Member(node), at
        if not (members := self._members[kernel.name]):
            return None
        last = members[-1]
        if last.partial:  # only the last kernel of an expansion gives the node's result
            unfinished = twin and self._merged(twin)
            ends = not unfinished and self._last_kernels[last.node] == kernel.name
            return (last, index) if ends else None
        # A fused kernel may bear the name of its first node, and then has inputs to spare.
        parts = self.file_nodes.nodes[last.node].parts or (last.node,)
        ports = sum(len(self._flow.nodes[part].inputs) for part in parts)
        fused = not twin and len(members) == 1 and len(kernel.inputs) > ports
        return None if fused else (last, index)
