"""A graph at a lower precision, with some nodes kept as they are.

A lowered node rounds its inputs and its outputs. The values stay in the graph's own dtypes, so
what happens inside a node, such as a sum, keeps the precision of float32.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence

from gelite.core.dtypes import Array, DType, as_dtype, is_float, round_to
from gelite.core.errors import Error
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name
from gelite.verify.hunting.replay import Replay
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import lenient

MAX_TRIALS = 100


class Simulation:
    """`sources` and `expected` are filled by whoever runs the reference."""

    def __init__(self, flow: Flow, precision: DType) -> None:
        needed = flow.needed()
        self.flow, self.precision = flow, precision
        self.nodes = [x.name for x in flow.order if x.name in flow.operations and x.name in needed]
        self.sources: dict[str, Array] = {}
        self.expected: Mapping[str, Array] = {}
        self._rounded_sources: dict[str, Array] = {}

    def rounded(self, tensor: str, array: Array) -> Array:
        if tensor in self._rounded_sources:
            return self._rounded_sources[tensor]
        result = round_to(round_to(array, self.precision), array.dtype)
        if tensor in self.sources:
            self._rounded_sources[tensor] = result
        return result

    def replay(self) -> Replay:
        return Replay(self.flow, self.nodes, self.sources.__getitem__, self.flow.outputs)

    def outputs(self, kept: Collection[str]) -> list[Verdict]:
        replay = self.replay()
        try:
            for name in self.nodes:
                adjust = None if name in kept else self.rounded
                replay.step(name, adjust, adjust)
        except Error as error:
            return [Verdict(name, (f"the run stopped: {error}",)) for name in self.expected]
        return [
            judge(name, replay[tensor], expected, lenient)
            for tensor, (name, expected) in zip(
                self.flow.outputs, self.expected.items(), strict=True
            )
        ]


def worst_error(outputs: Sequence[Verdict]) -> float:
    return max(map(output_error, outputs), default=0.0)


def output_error(output: Verdict) -> float:
    """The relative distance, or for indices and the like, the share of them that changed."""
    found = output.measurement
    if found and not is_float(as_dtype(output.dtype)) and not found.unmatched:
        return found.different / max(found.elements, 1)
    return math.inf if math.isnan(output.distance) else output.distance


def smallest_remedy(
    flow: Flow,
    out_of_range: list[str],
    by_loss: list[str],
    suffices: Callable[[frozenset[str]], bool],
) -> list[str] | None:
    """A few nodes to keep, for which `suffices` has been seen to hold; None if not even all do.

    It starts from the nodes that leave the range, adds the lossiest ones and what feeds them
    until that is enough, and then drops what turns out not to be needed.
    """
    trials = 0

    def attempt(nodes: Collection[str]) -> bool:
        nonlocal trials
        trials += 1
        return suffices(frozenset(nodes))

    kept, step = dict.fromkeys(out_of_range), 0
    while not (kept and attempt(kept)):
        if len(kept) == len(by_loss):
            return None
        kept |= dict.fromkeys(_with_ancestors(flow, by_loss[: 2**step], depth=step + 1))
        step += 1
    chosen = list(kept)[::-1]  # the least likely to matter come first
    width = len(chosen)
    while width > 1:
        width, start = (width + 1) // 2, 0
        while start < len(chosen) and trials < MAX_TRIALS:
            rest = chosen[:start] + chosen[start + width :]
            if rest and attempt(rest):
                chosen = rest
            else:
                start += width
    return chosen


def _with_ancestors(flow: Flow, nodes: list[str], depth: int) -> list[str]:
    """A kept node gains nothing from inputs that their producers have rounded already."""
    found, frontier = dict.fromkeys(nodes), nodes
    for _ in range(depth):
        producers = (producer_name(tensor) for name in frontier for tensor in flow.reads(name))
        frontier = [x for x in dict.fromkeys(producers) if x in flow.operations and x not in found]
        found |= dict.fromkeys(frontier)
    return list(found)
