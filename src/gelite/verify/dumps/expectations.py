"""What a sound device may do differently from the graph, by the model of its chip."""

from collections.abc import Iterator, Sequence

from gelite.atc.device import Device, Flags, names_a_device
from gelite.atc.simulation import Simulation
from gelite.atc.type_lists import is_cube
from gelite.core.dtypes import DType, float16
from gelite.graph.graph import Graph, flow_of
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.passes.fuse.epilogue import BATCH_NORMS
from gelite.ops.elementwise.rounding import HF32, Rounding
from gelite.verify.judge.comparison import coarsest

_LONGEST_FUSION = 8  # nodes after a product or a convolution


class Expectations:
    """Without flags that name a chip or a mode, it allows for what any of them does."""

    def __init__(self, graph: Graph, flags: Flags) -> None:
        self._flow = flow = flow_of(graph)
        simulation = Simulation(graph, Device.of(flags | {"aipp": None}))
        self._treatments = simulation.treatments() if names_a_device(flags) else None
        self._specs = simulation.main.specs
        self._kernels = {part: each for each in simulation.main.kernels for part in each.parts}
        self._readers: dict[str, list[str]] = {}
        for part in self._kernels:
            for tensor in dict.fromkeys(flow.reads(part)):
                self._readers.setdefault(tensor, []).append(part)

    def precision(self, nodes: Sequence[str], stored: DType | None) -> DType | None:
        """That of a result of these nodes, whose kernel's file holds `stored` at the coarsest."""
        kernels = {self._kernels[name] for name in nodes if name in self._kernels}
        # The tanh form of GELU is as far from the exact one as a rounding to float16.
        found = [float16 for kernel in kernels if kernel.ge_type == "Gelu" and kernel.body]
        treatments = (self._treatments[x] for x in kernels) if self._treatments else ()
        found += [each.outputs.dtype for each in treatments if each.outputs]
        return coarsest(stored, *found) if stored is not None else None

    def cube_rounding(self, nodes: Sequence[str]) -> Rounding | None:
        """What a product or a convolution among the nodes may do to its inputs, unseen."""
        kernels = (self._kernels[name] for name in nodes if name in self._kernels)
        cubes = [kernel for kernel in kernels if is_cube(kernel.ge_type)]
        if self._treatments is None:
            return Rounding(float16) if cubes else None
        roundings = {self._treatments[kernel].inputs for kernel in cubes}
        return min(filter(None, roundings), key=lambda each: each == HF32, default=None)

    def absorbed(self, tensor: str) -> Iterator[str]:
        """The later tensors that the kernel of a product may give instead, as with its bias."""
        kernel = self._kernels.get(producer_name(tensor))
        for _ in range(_LONGEST_FUSION if kernel and is_cube(kernel.ge_type) else 0):
            readers = self._readers.get(tensor, [])
            if len(readers) != 1 or tensor in self._flow.outputs or not self._is_local(readers[0]):
                return
            if not all(x == tensor or self.is_constant(x) for x in self._flow.reads(readers[0])):
                return
            yield (tensor := tensor_name(readers[0]))

    def strides(self, tensor: str) -> Iterator[tuple[int, ...]]:
        """Those of each later 1x1 convolution, which atc may move to this tensor's kernel."""
        pending, seen = list(self._readers.get(tensor, ())), set()
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            operation = self._flow.operations[name]
            if operation.operator.name == "Conv2D" and max(operation.attrs["strides"]) > 1:
                weights = self._specs.get(self._flow.reads(name)[1])
                if weights and weights.shape.count(1) >= 2:
                    yield tuple(operation.attrs["strides"])
            elif self._is_local(name):
                pending += self._readers.get(tensor_name(name), ())

    def is_constant(self, tensor: str) -> bool:
        kernel = self._kernels.get(producer_name(tensor))
        return kernel.folded if kernel else producer_name(tensor) in self._flow.constants

    def _is_local(self, name: str) -> bool:
        """Whether each element of a node's result comes from the same one of its input."""
        operator = self._flow.operations[name].operator
        return operator.broadcasts or operator.view or operator.name in (*BATCH_NORMS, "BiasAdd")
