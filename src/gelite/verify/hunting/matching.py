"""Which tensor of the original graph each dumped one is."""

from collections import Counter
from dataclasses import dataclass

from gelite.core.call import flatten
from gelite.core.dtypes import Array, round_to
from gelite.core.errors import Error
from gelite.core.layouts import PLAIN_FORMATS
from gelite.core.rules import shapes_agree
from gelite.formats.tensors.dump_kernels import DumpTensor, Kernel
from gelite.formats.tensors.dumps import file_spelling
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Model, Node, output_index, producer_name, tensor_name

_CONVERSIONS = ("Cast", "TransData")
_LONGEST_JOINED = 4096
# What these hold is private to each implementation and its gradient.
_OPAQUE = {("MaxPoolWithArgmaxV1", 1), ("MaxPoolWithArgmax", 1), ("MaxPoolWithArgmaxV2", 1)}


@dataclass(frozen=True)
class Dumped:
    kernel: Kernel
    tensor: DumpTensor


class Matching:
    """`tensors` has the dumped tensors by their name in the graph. `conversions` are the kernels
    that the compiler put in to change a type or a layout, and `strangers` fit no node."""

    def __init__(self, flow: Flow, kernels: list[Kernel], compiled: Model | None) -> None:
        self._flow = flow
        self._position = {node.name: index for index, node in enumerate(flow.order)}
        self._by_spelling = _by_spelling(flow.nodes)
        self._compiled = {node.name: node for node in compiled.nodes} if compiled else {}
        self._compiled_by_spelling = _by_spelling(self._compiled)
        self.tensors: dict[str, Dumped] = {}
        self.conversions: list[Kernel] = []
        self.strangers: list[Kernel] = []
        first_runs = {kernel.name: kernel for kernel in reversed(kernels)}
        self.repeats = len(kernels) - len(first_runs)
        for kernel in reversed(first_runs.values()):
            self._place(kernel)

    def plain_format(self, tensor: str) -> str | None:
        """The axes of a tensor, if the graph spells them."""
        descs = self._flow.nodes[producer_name(tensor)].output_descs[output_index(tensor) :]
        return next((x.layout for x in descs[:1] if x.layout in PLAIN_FORMATS[1:]), None)

    def operands(self, name: str, kernel: Kernel) -> list[tuple[str, DumpTensor]]:
        """The node's inputs with the kernel's, if the kernel looks like that node alone."""
        operation = self._flow.operations[name]
        tensors = flatten(operation.inputs)
        if len(tensors) != len(kernel.inputs):
            tensors = tuple(filter(None, tensors))
        if self._node(kernel.name) != name or len(tensors) != len(kernel.inputs):
            return []
        return [pair for pair in zip(tensors, kernel.inputs, strict=True) if pair[0]]

    def feeds(self) -> dict[str, Array]:
        """The graph's inputs, as far as the dump holds them."""
        offers = [(name, dumped.tensor) for name, dumped in self.tensors.items()]
        for name, dumped in self.tensors.items():
            if producer_name(name) in self._flow.operations:
                offers += self.operands(producer_name(name), dumped.kernel)
        feeds = {}
        for tensor, offer in offers:
            name = producer_name(tensor)
            if name not in feeds and (spec := self._flow.inputs.get(name)):
                try:
                    array = offer.load(
                        spec.shape if spec.known else None, self.plain_format(tensor)
                    )
                except Error:
                    continue
                if shapes_agree(array.shape, spec.shape):
                    feeds[name] = round_to(array, spec.dtype)
        return feeds

    def _place(self, kernel: Kernel) -> None:
        twin = self._compiled.get(self._compiled_by_spelling.get(kernel.name, kernel.name))
        origins = [self._origin(kernel, twin, index) for index in range(len(kernel.outputs))]
        if self._is_conversion(kernel, twin):
            self.conversions.append(kernel)
        elif kernel.outputs and not any(origins):
            self.strangers.append(kernel)
        else:
            for origin, output in zip(origins, kernel.outputs, strict=True):
                if (
                    origin
                    and output
                    and (self._flow.nodes[origin[0]].type, origin[1]) not in _OPAQUE
                ):
                    self.tensors.setdefault(tensor_name(*origin), Dumped(kernel, output))

    def _is_conversion(self, kernel: Kernel, twin: Node | None) -> bool:
        merged = twin.attrs.get("_datadump_original_op_names") if twin else None
        inserted = kernel.name.startswith("trans_") and not merged and not self._node(kernel.name)
        return inserted and kernel.type in _CONVERSIONS

    def _origin(self, kernel: Kernel, twin: Node | None, index: int) -> tuple[str, int] | None:
        """By the dump's own word, by the compiled model's, or else by the kernel's name."""
        output = kernel.outputs[index]
        claims = [output.origin] if output and output.origin else []
        if twin:
            attrs = twin.output_descs[index].attrs if index < len(twin.output_descs) else {}
            name, at = (
                attrs.get("_datadump_origin_name"),
                attrs.get("_datadump_origin_output_index"),
            )
            claims += [(name, at if isinstance(at, int) else 0)] if isinstance(name, str) else []
            merged = twin.attrs.get("_datadump_original_op_names")
            known = [x for x in merged if x in self._position] if isinstance(merged, tuple) else []
            claims += [(max(known, key=self._position.__getitem__), index)] if known else []
        for name, at in claims:
            if (node := self._node(name)) and at >= 0:
                return node, at
        node = self._node(kernel.name)
        # A fused kernel may bear the name of its first node, and then has inputs to spare.
        if node and not twin and len(kernel.inputs) > len(self._flow.nodes[node].inputs):
            return None
        node = node or self._last_joined(kernel.name)
        return (node, index) if node else None

    def _last_joined(self, name: str) -> str | None:
        """Other fused kernels are named after all their nodes in a row."""
        cuts = range(1, min(len(name), _LONGEST_JOINED))
        if not any(self._node(name[:cut]) for cut in cuts):
            return None
        return next(filter(None, (self._node(name[cut:]) for cut in cuts)), None)

    def _node(self, name: str) -> str | None:
        return name if name in self._flow.nodes else self._by_spelling.get(name)


def _by_spelling(nodes: dict[str, Node]) -> dict[str, str]:
    spellings = Counter(map(file_spelling, nodes))
    return {file_spelling(name): name for name in nodes if spellings[file_spelling(name)] == 1}
