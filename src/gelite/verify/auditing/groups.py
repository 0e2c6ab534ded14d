"""The kernels that a remedy keeps together.

A norm is kept whole. If one overflows, so is the stream of residual sums that it reads, with every
other norm on that stream: nothing bounds those sums, and they can be fifty times larger on the next
sentence than on this one.
"""

from collections.abc import Collection, Iterator, Mapping

from gelite.atc.fusions import spelled_norms
from gelite.atc.kernels import Kernel, KernelGraph
from gelite.atc.simulation import Simulation
from gelite.graph.model.ir import producer_name


class Groups:
    """Kernels go by their names. `producers` has, for each, those that feed it."""

    def __init__(self, simulation: Simulation) -> None:
        self._kernels = {kernel.name: kernel for kernel in simulation.kernels}
        self.producers: dict[str, list[str]] = {}
        self._norms: list[list[str]] = []
        for graph in simulation.main.with_nested():
            self._add(graph)

    def _add(self, graph: KernelGraph) -> None:
        owners = {part: x.name for x in graph.kernels for part in x.parts}
        varying = {part for x in graph.kernels if not x.folded for part in x.parts}
        for kernel in graph.kernels:
            parts = map(producer_name, kernel.reads)
            self.producers[kernel.name] = [owners[part] for part in parts if part in varying]
        self._norms += ([owners[part] for part in parts] for parts in spelled_norms(graph))

    def leaders(self, overflowing: Collection[str]) -> dict[str, str]:
        """For each kernel, the one that stands for its group."""
        norms = [set(names) for names in self._norms]
        reaching = [names.union(self._stream_before(names)) for names in norms]
        harmed = [group for group in _merged(reaching) if not group.isdisjoint(overflowing)]
        leaders = {name: name for name in self._kernels}
        for group in _merged([*norms, *harmed]):
            leaders |= dict.fromkeys(group, min(group))
        return leaders

    def nodes(self, leaders: Mapping[str, str], chosen: Collection[str]) -> frozenset[str]:
        """The file's nodes in the groups of the `chosen` leaders."""
        kept = (kernel for name, kernel in self._kernels.items() if leaders[name] in chosen)
        return frozenset(member.name for kernel in kept for member in kernel.members)

    def _stream_before(self, norm: set[str]) -> Iterator[str]:
        pending, seen = [x for name in norm for x in self.producers[name]], set(norm)
        while pending:
            if (name := pending.pop()) not in seen and _carries_sums(self._kernels[name]):
                seen.add(name)
                pending += self.producers[name]
                yield name


def _carries_sums(kernel: Kernel) -> bool:
    return kernel.ge_type in ("Add", "AddV2", "Cast", "Identity", "Dropout", "Reshape")


def _merged(groups: list[set[str]]) -> list[set[str]]:
    """The unions of those that overlap."""
    merged: list[set[str]] = []
    for group in groups:
        apart = [other for other in merged if other.isdisjoint(group)]
        merged = [*apart, group.union(*(other for other in merged if not other.isdisjoint(group)))]
    return merged
