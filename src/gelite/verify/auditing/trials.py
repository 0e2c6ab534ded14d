"""Whole runs of a simulated device over samples, beside the exact model."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce

import numpy as np

from gelite.atc.simulation import Simulation
from gelite.core.dtypes import Array, is_float, round_to
from gelite.core.errors import Error, blaming
from gelite.graph.control.semantics import branch_taken
from gelite.graph.graph import Graph, flow_of, output_names
from gelite.graph.model.nesting import CASE, FORMS, IF
from gelite.graph.run.feeds import accept_feeds
from gelite.ops.elementwise.cast import saturated
from gelite.verify.arguments import Progress
from gelite.verify.inference.samples import Sample
from gelite.verify.judge.outputs import OutputJudge
from gelite.verify.judge.parts import Deviation

_REMEMBERED_BYTES = 256 << 20


@dataclass(frozen=True)
class Outcome:
    """The deviation of each output, for each sample by its number."""

    samples: Mapping[int, Mapping[str, Deviation]]

    @property
    def outputs(self) -> dict[str, Deviation]:
        rows = list(self.samples.values())
        return {name: reduce(Deviation.joined, (row[name] for row in rows)) for name in rows[0]}

    @property
    def error(self) -> float:
        return max(each.error for each in self.outputs.values())

    @property
    def worst_first(self) -> list[int]:
        return sorted(self.samples, key=lambda at: -max(x.error for x in self.samples[at].values()))


class Trials:
    def __init__(self, simulation: Simulation, samples: Sequence[Sample], tolerance: float) -> None:
        self.simulation, self.samples, self.tolerance = simulation, samples, tolerance
        self._judge = OutputJudge(simulation.main.flow)
        self._exact: dict[int, dict[str, Array]] = {}
        self._room = _REMEMBERED_BYTES
        self._selectors = _selectors(simulation.exact)
        self._entered: set[str] = set()
        self.has_elements = False  # whether any output of any sample has had a finite one

    def feeds(self, number: int) -> dict[str, Array]:
        sample = self.samples[number]
        with blaming(sample.name) if sample.name else nullcontext():
            return accept_feeds(self.simulation.original.inputs, sample.load())

    def run(
        self, graph: Graph, numbers: Iterable[int] | None = None, progress: Progress | None = None
    ) -> Outcome:
        """Of `graph` on these samples, by default on all."""
        found = {}
        for number in range(len(self.samples)) if numbers is None else numbers:
            found[number] = self._one(graph, number)
            if progress:
                progress(len(found), len(self.samples))
        return Outcome(found)

    @staticmethod
    def results(graph: Graph, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Of a simulated graph, which may take some of the feeds as float16."""
        return _run(
            graph, {x: round_to(array, graph.inputs[x].dtype) for x, array in feeds.items()}
        )

    def unentered_branches(self) -> list[str]:
        """Of the main graph's If and Case nodes, over the samples that have run."""
        flow = flow_of(self.simulation.exact)
        names = (x for holder in self._selectors for x in flow.nodes[holder].subgraphs)
        return [x for x in names if x in self.simulation.main.subgraphs and x not in self._entered]

    def _one(self, graph: Graph, number: int) -> dict[str, Deviation]:
        feeds = self.feeds(number)
        expected = self._exact.get(number) or self._run_exact(number, feeds)
        try:
            actual = self.results(graph, feeds)
        except Error as error:
            return dict.fromkeys(expected, Deviation(math.inf, remark=f"the run stopped: {error}"))
        for name, x in actual.items():  # `output_type` may ask for integers
            if is_float(expected[name].dtype) and not is_float(x.dtype):
                expected = {**expected, name: saturated(expected[name], x.dtype)}
        return self._judge.deviations(actual, expected, self.tolerance)

    def _run_exact(self, number: int, feeds: Mapping[str, Array]) -> dict[str, Array]:
        exact = self.simulation.exact
        flow, name = flow_of(exact), self.samples[number].name
        with blaming(name) if name else nullcontext():
            results = _run(exact, feeds, self._selectors.values())
        for holder, tensor in self._selectors.items():
            node = flow.nodes[holder]
            taken = branch_taken(FORMS[node.type], results[tensor], len(node.subgraphs))
            self._entered.add(node.subgraphs[taken])
        results = {name: results[name] for name in output_names(flow)}
        self.has_elements = self.has_elements or any(map(_has_number, results.values()))
        self._room -= sum(x.nbytes for x in results.values())
        if self._room > 0:
            self._exact[number] = results
        return results


def _has_number(array: Array) -> bool:
    return bool(np.isfinite(array).any() if is_float(array.dtype) else array.size)


def _selectors(graph: Graph) -> dict[str, str]:
    """The tensor that chooses the branch of each If and Case."""
    flow = flow_of(graph)
    holders = (x for x in flow.subflows if FORMS[flow.nodes[x].type] in (IF, CASE))
    return {name: flow.reads(name)[0] for name in holders if name in flow.needed()}


def _run(graph: Graph, feeds: Mapping[str, Array], fetch: Collection[str] = ()) -> dict[str, Array]:
    """Each sample starts from the same variables and random streams, and leaves them unchanged."""
    flow = flow_of(graph)
    if flow.variables or any(x.operator.new_state for x in flow.operations.values()):
        fresh = Graph(flow.model)
        fresh.variables = dict(graph.variables)
        graph = fresh
    return graph.run(feeds, fetch)
