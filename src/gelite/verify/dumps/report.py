"""What the comparison of a dump found."""

from dataclasses import dataclass
from typing import Any

from gelite.graph.model.ir import producer_name
from gelite.graph.model.problems import some_of
from gelite.verify.dumps.findings import BLAMED, Status
from gelite.verify.judge.comparison import Verdict
from gelite.verify.reports.report import Report
from gelite.verify.reports.sheet import Cell, Row, Sheet, counted

_LARGEST_SHOWN = 5


@dataclass(frozen=True)
class DumpedNode:
    """One output of a node. `accumulated` compares it with a run that never saw the device, and
    `own` with a run of the nodes `covers` on the device's inputs."""

    node: str
    output: int
    type: str
    file: str
    status: Status
    accumulated: Verdict | None = None
    own: Verdict | None = None
    remarks: tuple[str, ...] = ()
    covers: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        verdicts = {"accumulated": self.accumulated, "own": self.own}
        return vars(self) | {key: x and x.measured() for key, x in verdicts.items()}


@dataclass(frozen=True)
class Coverage:
    """Of the dump's `kernels`, `unmatched` fit no node. Of the graph's `outputs`, the `unchecked`
    were not judged."""

    kernels: int
    unmatched: int
    outputs: int
    unchecked: tuple[str, ...]

    def __str__(self) -> str:
        kernels = f"{self.kernels - self.unmatched} of {counted(self.kernels, 'dumped kernel')}"
        outputs = f"{self.outputs - len(self.unchecked)} of {counted(self.outputs, 'output')}"
        return f"Covered: {kernels}, and {outputs}."


@dataclass(frozen=True, repr=False)
class DumpComparison(Report):
    """The dumped tensors in running order. `notes` tell what was left out. `stray` names the
    tensors in which only one side has NaN or inf, other than by a harmless overflow."""

    nodes: list[DumpedNode]
    notes: list[str]
    coverage: Coverage
    stray: tuple[str, ...] = ()

    @property
    def at_fault(self) -> list[str]:
        """The nodes whose own result is wrong, the first one first."""
        return list(dict.fromkeys(x.node for x in self.nodes if x.status in BLAMED))

    @property
    def passed(self) -> bool:
        return self._objection() is None

    def to_json(self) -> dict[str, Any]:
        return {
            "version": 1,
            "passed": self.passed,
            "first_at_fault": next(iter(self.at_fault), None),
            "at_fault": self.at_fault,
            "coverage": vars(self.coverage),
            "notes": self.notes,
            "nodes": [node.to_json() for node in self.nodes],
        }

    def sheet(self) -> Sheet:
        compared = counted(sum(node.accumulated is not None for node in self.nodes), "tensor")
        objection = self._objection()
        summary = [
            f"FAIL: {objection}" if objection else f"PASS: no node is at fault in {compared}"
        ]
        if len(self.at_fault) > 1:
            summary.append(f"Also at fault: {some_of(self.at_fault[1:])}.")
        errors = sorted((x.own.distance for x in self.nodes if x.own), reverse=True)
        large = max(min(errors[:_LARGEST_SHOWN], default=0), 1e-30) if self.passed else None
        rows = [_row(node, large) for node in self.nodes]
        plotted = ("AccumulatedError", "OwnError")
        return Sheet(
            title="Dump comparison",
            passed=self.passed,
            summary=[*summary, str(self.coverage), *self.notes],
            subject="node",
            rows=rows,
            brief=("type", "dtype", *plotted, "CosineSimilarity", "MaxAbsoluteError"),
            plotted=plotted,
            lists={"Nodes at fault": self.at_fault} if len(self.at_fault) > 1 else {},
        )

    def _objection(self) -> str | None:
        for node in self.nodes:
            if node.status in BLAMED:
                return f"the first node at fault is {node.node} ({node.type})"
        for node in self.nodes:
            if node.status is Status.UNREADABLE:
                return f"{node.file} cannot be read"
        if self.stray:
            return f"only one side has NaN or inf at {producer_name(self.stray[0])}"
        if not any(node.status is Status.PASS and node.covers for node in self.nodes):
            return "no dumped tensor could be checked against a node of the graph"
        if unchecked := self.coverage.unchecked:
            return f"no fault was found, but the output {some_of(unchecked)} went unchecked"
        if 2 * self.coverage.unmatched > self.coverage.kernels:
            return "no fault was found, but most kernels of the dump match no node"
        return None


def _row(node: DumpedNode, large: float | None) -> Row:
    total, own = node.accumulated, node.own
    cells: dict[str, Cell] = {
        "type": node.type,
        "AccumulatedError": total.distance if total else None,
        "OwnError": own.distance if own else None,
        "OwnMaxAbsoluteError": own.metrics.get("MaxAbsoluteError") if own else None,
        **(total or own or Verdict("")).cells(),
        "file": node.file,
    }
    remarks = node.remarks
    if len(node.covers) > 1:
        remarks += (f"its result includes {some_of(node.covers[-2::-1])}",)
    shown = own or total
    return Row(
        f"{node.node}:{node.output}" if node.output else node.node,
        node.status,
        cells,
        remarks,
        shown.measurement if shown else None,
        flagged=node.status not in (Status.PASS, Status.UNCHECKED),
        notable=bool(large and own and own.distance >= large),
    )
