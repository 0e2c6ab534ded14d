"""Running the nodes behind one dumped tensor after another.

If only a few nodes were dumped, most of the graph lies behind each of them. So a rerun keeps what
later nodes will read, and the next one starts from there.
"""

from collections import Counter
from collections.abc import Callable, Hashable

from gelite.core.dtypes import Array
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.verify.replay import Adjust, Replay


class Regions:
    """Finds the nodes between a tensor and those that are known."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self._position = {node.name: index for index, node in enumerate(flow.order)}
        self._reads = {x: [(y, producer_name(y)) for y in flow.reads(x)] for x in flow.operations}

    def behind(
        self, tensor: str, is_known: Callable[[str], bool]
    ) -> tuple[tuple[str, ...], set[str]]:
        """The nodes in running order, and the known tensors that they read."""
        nodes, boundary, pending = set(), set(), [producer_name(tensor)]
        while pending:
            if (name := pending.pop()) not in nodes:
                nodes.add(name)
                for read, producer in self._reads[name]:
                    if is_known(read):
                        boundary.add(read)
                    else:
                        pending.append(producer)
        return tuple(sorted(nodes, key=self._position.__getitem__)), boundary


class Cover:
    """Finds the nodes behind each dumped tensor in turn, without listing any twice. `kind` tells
    apart those nodes that bear differently on the verdict on a tensor after them."""

    def __init__(self, regions: Regions, kind: Callable[[str], Hashable]) -> None:
        self._regions, self._kind = regions, kind
        self._samples: dict[str, dict[Hashable, str]] = {}  # of each kind, behind a covered node

    def behind(
        self, tensor: str, is_known: Callable[[str], bool]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The nodes that are new, and one of each kind from among all."""
        nodes, _ = self._regions.behind(
            tensor, lambda x: is_known(x) or producer_name(x) in self._samples
        )
        for name in nodes:
            unknown = (producer_name(x) for x in self._regions.flow.reads(name) if not is_known(x))
            earlier = {kind: x for each in unknown for kind, x in self._samples[each].items()}
            self._samples[name] = earlier | {self._kind(name): name}
        return nodes, tuple(self._samples[producer_name(tensor)].values())


class Rerun:
    """Starts from the tensors that `is_known` and `known` tell of, and applies `adjust` to the
    inputs of every node."""

    def __init__(
        self,
        regions: Regions,
        is_known: Callable[[str], bool],
        known: Callable[[str], Array],
        adjust: Adjust,
    ) -> None:
        self._regions, self._flow = regions, regions.flow
        self._is_known, self._known, self._adjust = is_known, known, adjust
        self._waiting = self._flow.needed()
        self._readers = Counter(x for name in self._waiting for x in self._flow.reads(name))
        self._kept: dict[str, Array] = {}
        self._spent: list[str] = []

    def result(self, tensor: str) -> Array:
        nodes, boundary = self._regions.behind(tensor, self._has)
        start = {x: self._kept[x] for x in boundary if not self._is_known(x)}
        replay = Replay(
            self._flow, nodes, lambda x: start[x] if x in start else self._known(x), [tensor]
        )
        for name in nodes:
            self._keep(name, replay.step(name, self._adjust))
        return replay[tensor]

    def _has(self, tensor: str) -> bool:
        return tensor in self._kept or self._is_known(tensor)

    def _keep(self, name: str, outputs: tuple[Array, ...]) -> None:
        """A node's inputs outlast it by one node, as it runs again for each of its outputs."""
        if name in self._waiting:
            self._waiting.remove(name)
            for tensor in self._spent:
                self._kept.pop(tensor, None)
            self._readers.subtract(reads := self._flow.reads(name))
            self._spent = [tensor for tensor in reads if not self._readers[tensor]]
        for index, array in enumerate(outputs):
            if self._readers[tensor_name(name, index)]:
                self._kept[tensor_name(name, index)] = array
