"""What an audit found."""

import math
from dataclasses import dataclass
from typing import Any

from gelite.atc.precision_files import write_keep_dtype
from gelite.core.errors import ArgumentError, file_errors
from gelite.formats.destinations import PathLike, protecting_inputs
from gelite.graph.model.problems import some_of
from gelite.verify.auditing.nodes import AuditedNode, Status
from gelite.verify.reports.report import Report
from gelite.verify.reports.sheet import Cell, Row, Sheet, counted

_LOSSIEST_SHOWN = 5
_KEPT_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Audit(Report):
    """It passes if the outputs stay within `tolerance`. If not, `keep` lists nodes with which in
    float32 they did in another run, whose error was `error_with_keep`. `kept` are those that were
    in float32 from the start. `mode` and `soc` are atc's names, if it followed a mode of atc."""

    precision: str
    tolerance: float
    nodes: list[AuditedNode]
    output_errors: dict[str, float]
    keep: list[str]
    error_with_keep: float | None
    mode: str | None = None
    soc: str | None = None
    kept: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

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
        keep = set(self.keep)
        return [node.node for node in self.nodes if _is_out_of_range(node, node.node in keep)]

    @property
    def lossiest(self) -> list[str]:
        """Every node, by falling error of its own."""
        return [node.node for node in sorted(self.nodes, key=lambda node: -node.own.distance)]

    @file_errors()
    def write_keep_dtype(self, path: PathLike) -> None:
        """The file for atc's `--keep_dtype`, naming the nodes with which a run has passed."""
        if not self.passed and self.error_with_keep is None:
            raise ArgumentError(f"{path}: no choice of nodes passes, so there are none to write")
        with protecting_inputs(self._files_read):
            write_keep_dtype(path, self.kept if self.passed else self.keep)

    def to_json(self) -> dict[str, Any]:
        head = {"version": 1, "passed": self.passed, "error": self.error}
        lists = {"out_of_range": self.out_of_range, "lossiest": self.lossiest[:_LOSSIEST_SHOWN]}
        fields = {
            key: value for key, value in vars(self).items() if key != "nodes" and key[0] != "_"
        }
        return head | lists | fields | {"nodes": [node.to_json() for node in self.nodes]}

    def sheet(self) -> Sheet:
        worst = max(self.output_errors, key=self.output_errors.__getitem__)
        outcome = "has NaN or inf" if self.error == math.inf else f"is off by {self.error:.3g}"
        summary = [
            f"{'PASS' if self.passed else 'FAIL'}: {self._setting}, {worst} {outcome}; "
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
        keep, lossiest = set(self.keep), self.lossiest[:_LOSSIEST_SHOWN]
        rows = [_row(x, keep=x.node in keep, lossy=x.node in lossiest) for x in self.nodes]
        plotted = ("AccumulatedError", "OwnError")
        return Sheet(
            title=f"Audit {self._setting}",
            passed=self.passed,
            summary=[*summary, *self.notes],
            subject="node",
            rows=rows,
            brief=("type", *["precision"] * bool(self.mode), *plotted, "LargestValue", "keep"),
            plotted=plotted,
        )

    @property
    def _setting(self) -> str:
        return f"in {self.mode or self.precision}" + (f" on {self.soc}" if self.soc else "")


def _is_out_of_range(node: AuditedNode, keep: bool) -> bool:
    """Most clipped weights are masks, which lose nothing by it."""
    harmed = node.status is Status.CLIPPED and keep
    return harmed or node.status in (Status.OVERFLOW, Status.UNDERFLOW)


def _row(node: AuditedNode, *, keep: bool, lossy: bool) -> Row:
    cells: dict[str, Cell] = {
        "type": node.type,
        "precision": node.precision,
        "AccumulatedError": node.accumulated.distance,
        "OwnError": node.own.distance,
        "LargestValue": node.largest,
        "keep": "float32" if keep else None,
        **node.accumulated.metrics,
    }
    flagged = _is_out_of_range(node, keep)
    return Row(
        node.node,
        node.status,
        cells,
        node.remarks,
        node.own.measurement,
        flagged=flagged,
        notable=not flagged and (keep or lossy or node.status is Status.CLIPPED),
    )
