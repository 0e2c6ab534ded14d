"""`audit`: where a lower precision breaks a graph, found without a device."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from gelite.core.call import flatten
from gelite.core.dtypes import Array, as_dtype, bfloat16, float16, is_float, round_to
from gelite.core.errors import ArgumentError, Error, file_errors
from gelite.core.settings import current_backend, use_backend
from gelite.formats.atomic import PathLike
from gelite.graph.graph import Graph, flow_of
from gelite.graph.model.ir import output_index, tensor_name
from gelite.graph.model.problems import some_of
from gelite.graph.run.walk import Visit, walk
from gelite.verify.hunting.replay import Feeds, Progress, as_feeds, as_graph, run_adjusted
from gelite.verify.hunting.simulation import (
    MAX_TRIALS,
    Simulation,
    output_error,
    smallest_remedy,
    worst_error,
)
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.magnitudes import peak
from gelite.verify.reports.report import Report
from gelite.verify.reports.sheet import Cell, Row, Sheet, counted

_TOLERANCES = {float16: 0.01, bfloat16: 0.05}
_LOSSIEST_SHOWN = 5
_KEPT_SHOWN = 30


class Status(StrEnum):
    OK = "ok"
    OVERFLOW = "OVERFLOW"
    UNDERFLOW = "UNDERFLOW"
    INHERITED = "inherited"  # an input is out of range, by the doing of an earlier node


@dataclass(frozen=True)
class AuditedNode:
    """`own` is the error of this node alone on rounded inputs, and `accumulated` that in a run
    with every node lowered. Both are of its worst output. `largest` is its greatest value."""

    node: str
    type: str
    status: Status
    own: Verdict
    accumulated: Verdict
    largest: float
    remarks: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"own": self.own.measured(), "accumulated": self.accumulated.measured()}


@dataclass(frozen=True, repr=False)
class Audit(Report):
    """It passes if the outputs stay within `tolerance`. If not, `keep` lists nodes with which in
    float32 they did in another run, whose error was `error_with_keep`."""

    precision: str
    tolerance: float
    nodes: list[AuditedNode]
    output_errors: dict[str, float]
    keep: list[str]
    error_with_keep: float | None

    @property
    def error(self) -> float:
        """That of the worst output."""
        return max(self.output_errors.values())

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    @property
    def out_of_range(self) -> list[str]:
        """The nodes that overflow or underflow by their own doing, the first one first."""
        return [x.node for x in self.nodes if x.status in (Status.OVERFLOW, Status.UNDERFLOW)]

    @property
    def lossiest(self) -> list[str]:
        """Every node, by falling error of its own."""
        return _by_loss(self.nodes)

    def to_json(self) -> dict[str, Any]:
        head = {"version": 1, "passed": self.passed, "error": self.error}
        lists = {"out_of_range": self.out_of_range, "lossiest": self.lossiest[:_LOSSIEST_SHOWN]}
        fields = {key: value for key, value in vars(self).items() if key != "nodes"}
        return head | lists | fields | {"nodes": [node.to_json() for node in self.nodes]}

    def sheet(self) -> Sheet:
        worst = max(self.output_errors, key=self.output_errors.__getitem__)
        outcome = "has NaN or inf" if self.error == math.inf else f"is off by {self.error:.3g}"
        summary = [
            f"{'PASS' if self.passed else 'FAIL'}: in {self.precision}, {worst} {outcome}; "
            f"the tolerance is {self.tolerance:g}"
        ]
        if self.out_of_range:
            summary.append(f"Out of range: {some_of(self.out_of_range)}.")
        if self.error_with_keep is not None:
            summary.append(
                f"Keep {counted(len(self.keep), 'node')} in float32: "
                f"{some_of(self.keep, _KEPT_SHOWN)}. In another run with that, the error was "
                f"{self.error_with_keep:.3g}."
            )
        elif not self.passed:
            summary.append("Not even keeping every node in float32 meets this tolerance.")
        marked = {*self.keep, *self.lossiest[:_LOSSIEST_SHOWN]}
        rows = [self._row(node, node.node in marked) for node in self.nodes]
        plotted = ("AccumulatedError", "OwnError")
        brief = ("type", *plotted, "LargestValue", "keep")
        title = f"Audit at {self.precision}"
        return Sheet(title, self.passed, summary, "node", rows, brief, plotted)

    def _row(self, node: AuditedNode, notable: bool) -> Row:
        cells: dict[str, Cell] = {
            "type": node.type,
            "AccumulatedError": node.accumulated.distance,
            "OwnError": node.own.distance,
            "LargestValue": node.largest,
            "keep": "float32" if node.node in self.keep else None,
            **node.accumulated.metrics,
        }
        flagged = node.status in (Status.OVERFLOW, Status.UNDERFLOW)
        found = node.own.measurement
        return Row(
            node.node, node.status, cells, node.remarks, found, flagged, notable and not flagged
        )


@file_errors()
def audit(
    model: Graph | PathLike,
    feeds: Feeds = None,
    precision: Any = "float16",
    *,
    tolerance: float | None = None,
    keep: Iterable[str] = (),
    progress: Progress | None = None,
) -> Audit:
    """Run `model` on `feeds` with every float tensor rounded to `precision`, beside the reference.

    `tolerance` bounds each output's relative distance: by default 0.01 for float16 and 0.05 for
    bfloat16. The nodes in `keep` are not lowered, which tries out a choice of your own.
    """
    dtype = as_dtype(precision)
    if dtype not in _TOLERANCES:
        raise ArgumentError(f"precision must be float16 or bfloat16, got {dtype.name}")
    limit = _TOLERANCES[dtype] if tolerance is None else tolerance
    if not 0 <= limit < math.inf:
        raise ArgumentError(f"tolerance must be a number from 0 up, got {limit}")
    graph = as_graph(model)
    simulation = Simulation(flow_of(graph), dtype)
    spared = frozenset([keep] if isinstance(keep, str) else keep)
    if unknown := sorted(spared.difference(simulation.nodes)):
        raise ArgumentError(f"keep: the graph computes no node {some_of(unknown)}")
    inspector = _Inspector(simulation, spared, progress)
    with use_backend("reference"):
        simulation.expected = walk(graph, as_feeds(feeds), inspector.visit)
    if not any(output.size for output in simulation.expected.values()):
        raise ArgumentError("the graph gives no output, so there is nothing to audit")
    nodes = inspector.nodes
    errors = {output.name: output_error(output) for output in simulation.outputs(spared)}
    if max(errors.values()) <= limit:
        return Audit(dtype.name, limit, nodes, errors, [], None)

    @cache
    def error_with(kept: frozenset[str]) -> float:
        if progress:
            progress(error_with.cache_info().currsize, MAX_TRIALS)
        return worst_error(simulation.outputs(kept | spared))

    suspects = [node.node for node in nodes if node.status is not Status.OK]
    remedy = smallest_remedy(
        simulation.flow, suspects, _by_loss(nodes), lambda kept: error_with(kept) <= limit
    )
    if remedy is None:
        return Audit(dtype.name, limit, nodes, errors, [], None)
    kept = spared.union(remedy)
    ordered = [name for name in simulation.nodes if name in kept]
    return Audit(dtype.name, limit, nodes, errors, ordered, error_with(frozenset(remedy)))


def _by_loss(nodes: list[AuditedNode]) -> list[str]:
    return [node.node for node in sorted(nodes, key=lambda node: -node.own.distance)]


class _Inspector:
    """Follows the reference run with a lowered one, and tries each node on its own."""

    def __init__(
        self, simulation: Simulation, spared: Collection[str], progress: Progress | None
    ) -> None:
        self.nodes: list[AuditedNode] = []
        self._simulation, self._spared, self._progress = simulation, spared, progress
        self._backend = current_backend.get()
        self._lowered = simulation.replay()
        self._negligible = 4 * float(ml_dtypes.finfo(simulation.precision).eps)
        self._stopped: tuple[str, ...] = ()
        self._out_of_range: set[str] = set()
        flow = simulation.flow
        self._read = {*flow.outputs, *(x for name in simulation.nodes for x in flow.reads(name))}

    def visit(self, step: Visit) -> None:
        if step.operation is None:
            self._simulation.sources[tensor_name(step.node.name)] = step.outputs[0]
        else:
            with use_backend(self._backend):
                self.nodes.append(self._inspect(step))
        if self._progress:
            self._progress(step.index + 1, step.total)

    def _inspect(self, step: Visit) -> AuditedNode:
        assert step.operation is not None
        name, simulation = step.node.name, self._simulation
        lower = None if name in self._spared else simulation.rounded
        inputs = dict(zip(flatten(step.operation.inputs), step.inputs, strict=True))
        outputs = {tensor_name(name, index): x for index, x in enumerate(step.outputs)}
        outputs = {tensor: x for tensor, x in outputs.items() if tensor in self._read} or outputs
        inherited = [tensor for tensor in inputs if tensor in self._out_of_range]
        sources = {tensor: x for tensor, x in inputs.items() if tensor in simulation.sources}
        checked = {x: self._breach(x, array) for x, array in (sources | outputs).items()}
        breaches = {tensor: breach for tensor, breach in checked.items() if breach}
        self._out_of_range.update(breaches.keys() & outputs.keys())

        def alone(tensor: str, array: Array) -> Array:
            """What an earlier node put out of range is not this node's loss."""
            excused = inherited and tensor in self._out_of_range
            return array if excused or lower is None else lower(tensor, array)

        try:
            own = _worst(run_adjusted(step.operation, step.inputs, alone, alone), outputs)
        except Error as error:
            own = Verdict(name, (str(error),))
        if not self._stopped:
            try:
                total = _worst(self._lowered.step(name, lower, lower), outputs)
            except Error as error:
                self._stopped = (f"the run stopped: {error}",)
        if self._stopped:
            total = Verdict(name, self._stopped)
        status, remarks = Status.OK, []
        if lower and inherited:
            status, remarks = Status.INHERITED, [f"{inherited[0]} is out of range already"]
        elif lower:
            # A tiny constant, such as an epsilon, may vanish without effect on the result.
            harmed = own.distance > self._negligible
            kinds = (kind for kind, _ in breaches.values() if harmed or kind is Status.OVERFLOW)
            status, remarks = next(kinds, status), [remark for _, remark in breaches.values()]
        largest = max(map(peak, outputs.values()))
        return AuditedNode(name, step.node.type, status, own, total, largest, tuple(remarks))

    def _breach(self, tensor: str, array: Array) -> tuple[Status, str] | None:
        """Small values that vanish beside large ones do no harm, so only their weight counts."""
        if not is_float(array.dtype) or not (largest := peak(array)):
            return None
        precision = self._simulation.precision
        info = ml_dtypes.finfo(precision)
        if largest > float(info.max) and np.isinf(round_to(largest, precision)):
            return Status.OVERFLOW, f"{tensor} reaches {largest:.3g}, beyond {float(info.max):.5g}"
        if largest < 16 * float(info.smallest_normal):
            lost = judge("", self._simulation.rounded(tensor, array), array, lenient).distance
            if lost > self._negligible:
                remark = f"{tensor} is at most {largest:.3g}, and rounding loses {lost:.2%} of it"
                return Status.UNDERFLOW, remark
        return None


def _worst(results: tuple[Array, ...], expected: dict[str, Array]) -> Verdict:
    verdicts = (judge(x, results[output_index(x)], array, lenient) for x, array in expected.items())
    return max(verdicts, key=lambda verdict: verdict.distance)
