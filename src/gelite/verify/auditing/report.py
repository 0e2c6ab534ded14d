"""What an audit found."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gelite.atc.precision_files import write_keep_dtype
from gelite.core.errors import ArgumentError, file_errors
from gelite.formats.destinations import PathLike, protecting_inputs
from gelite.graph.model.problems import some_of
from gelite.verify.auditing.nodes import AuditedNode
from gelite.verify.auditing.ranges import Status
from gelite.verify.reports.report import Report
from gelite.verify.reports.sheet import Cell, Row, Sheet, counted

_LOSSIEST_SHOWN = 5
_KEPT_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Audit(Report):
    """It passes if the outputs of all `samples` stay within `tolerance`. `mode` and `soc` are
    atc's names, if it followed a mode of atc, and `kept` the nodes that were left in float32.

    If it fails, `keep` lists nodes with which all samples passed, with `error_with_keep`. The
    search did not use `unseen` of the samples, and allowed for values `headroom` times as large.
    `passing_modes` has the error of each other mode that passes. `unentered` are the branches
    that no sample took.
    """

    precision: str
    tolerance: float
    output_errors: dict[str, float]
    _nodes: Callable[[], list[AuditedNode]]
    output_remarks: dict[str, str] = field(default_factory=dict)
    keep: list[str] = field(default_factory=list)
    error_with_keep: float | None = None
    unseen: int = 0
    headroom: int = 1
    passing_modes: dict[str, float] = field(default_factory=dict)
    mode: str | None = None
    soc: str | None = None
    kept: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    samples: int = 1
    worst_sample: str | None = None
    unentered: tuple[str, ...] = ()

    @property
    def nodes(self) -> list[AuditedNode]:
        """Each kernel on the worst sample. They are run one by one when this is first read."""
        return self._nodes()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_nodes": partial(list, self.nodes)}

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
        fields = {key: value for key, value in vars(self).items() if key[0] != "_"}
        return head | lists | fields | {"nodes": [node.to_json() for node in self.nodes]}

    def sheet(self) -> Sheet:
        keep, lossiest = set(self.keep), self.lossiest[:_LOSSIEST_SHOWN]
        rows = [_row(x, keep=x.node in keep, lossy=x.node in lossiest) for x in self.nodes]
        plotted = ("AccumulatedError", "OwnError")
        return Sheet(
            title=f"Audit {self._setting}",
            passed=self.passed,
            summary=[self._verdict, *self._findings(), *self._advice(), *self.notes],
            subject="node",
            rows=rows,
            brief=("type", *["precision"] * bool(self.mode), *plotted, "LargestValue", "keep"),
            plotted=plotted,
            lists={"Nodes to keep in float32": self.keep} if self.keep else {},
        )

    @property
    def _verdict(self) -> str:
        worst = max(self.output_errors, key=self.output_errors.__getitem__)
        remark = self.output_remarks.get(worst)
        outcome = "is ruined" if self.error == math.inf else f"is off by {self.error:.3g}"
        covered = f" over {self.samples} samples" if self.samples > 1 else ""
        partly = f"; no sample took the branch {some_of(self.unentered)}" if self.unentered else ""
        return (
            f"{'PASS' if self.passed else 'FAIL'}: {self._setting}{covered}, {worst} {outcome}"
            f"{f' ({remark})' if remark else ''}; the tolerance is {self.tolerance:g}{partly}"
        )

    def _findings(self) -> Iterator[str]:
        if self.samples > 1 and self.worst_sample:
            yield f"The table is for the worst sample, {self.worst_sample}."
        if self.out_of_range:
            yield f"Out of range: {some_of(self.out_of_range)}."
        if near := [x.node for x in self.nodes if x.status is Status.NEAR_LIMIT]:
            yield f"Near the limit, so a larger input may overflow: {some_of(near)}."

    def _advice(self) -> Iterator[str]:
        if self.error_with_keep is not None:
            yield (
                f"Keep {counted(len(self.keep), 'node')} in float32: "
                f"{some_of(self.keep, _KEPT_SHOWN)}. With that, the error is "
                f"{self.error_with_keep:.3g}."
            )
            room = f"It allows for values {self.headroom} times as large"
            room = room if self.headroom > 1 else "It leaves no room for larger values"
            if self.unseen:
                others = counted(self.unseen, "sample")
                yield f"{room}, and passes {others} that the search did not use."
            else:
                yield f"{room}. To check it on other samples, give them with --input-set."
        elif not self.passed:
            yield "No choice of nodes to keep in float32 meets this tolerance."
        if modes := [f"{name} ({error:.3g})" for name, error in self.passing_modes.items()]:
            yield f"These precision modes pass: {', '.join(modes)}."
        elif self.mode and not self.passed:
            yield "No other precision mode passes on this chip."

    @property
    def _setting(self) -> str:
        return f"in {self.mode or self.precision}" + (f" on {self.soc}" if self.soc else "")


def _is_out_of_range(node: AuditedNode, keep: bool) -> bool:
    """Most clipped weights are masks, which lose nothing by it."""
    harmed = node.status is Status.CLIPPED and keep
    return harmed or node.status in (Status.OVERFLOW, Status.UNDERFLOW)


def _row(node: AuditedNode, *, keep: bool, lossy: bool) -> Row:
    plotted = node.largest or node.accumulated.distance  # unlike the arithmetic on shapes
    cells: dict[str, Cell] = {
        "type": node.type,
        "precision": node.precision,
        "AccumulatedError": node.accumulated.distance if plotted else None,
        "OwnError": node.own.distance if plotted else None,
        "LargestValue": node.largest,
        "keep": "float32" if keep else None,
        **node.accumulated.metrics,
    }
    flagged = _is_out_of_range(node, keep) or node.status is Status.LOSSY
    return Row(
        node.node,
        node.status,
        cells,
        node.remarks,
        node.own.measurement,
        flagged=flagged,
        notable=not flagged and (lossy or node.status in (Status.CLIPPED, Status.NEAR_LIMIT)),
    )
