"""`compare_dump`: a device's dump against the graph that was compiled."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gelite.core.arrays import as_array
from gelite.core.dtypes import Array, uint8
from gelite.core.errors import ArgumentError, Error, file_errors
from gelite.core.settings import use_backend
from gelite.formats.atomic import PathLike
from gelite.formats.models import read_model
from gelite.formats.tensors.dump_kernels import DumpedKernel
from gelite.formats.tensors.dumps import Dump, dump_folders, read_dump
from gelite.graph.graph import Graph, flow_of
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.model.problems import some_of
from gelite.graph.run.walk import Visit, walk
from gelite.verify.aipp import stages_for
from gelite.verify.hunting.blame import HARMLESS, Examiner
from gelite.verify.hunting.findings import Finding, Status
from gelite.verify.hunting.matching import Matching
from gelite.verify.hunting.preprocessing import preprocessed
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.rules import parse_rule
from gelite.verify.replay import Feeds, Progress, as_feeds, as_graph
from gelite.verify.reports.report import Report
from gelite.verify.reports.sheet import Cell, Row, Sheet, counted

_BLAMED = (Status.FAULT, Status.BAD_INPUT)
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


@dataclass(frozen=True, repr=False)
class DumpComparison(Report):
    """The dumped tensors in running order. `notes` tell what was left out. `stray` names the
    tensors in which only one side has NaN or inf, other than by a harmless overflow."""

    nodes: list[DumpedNode]
    notes: list[str]
    stray: tuple[str, ...] = ()

    @property
    def at_fault(self) -> list[str]:
        """The nodes whose own result is wrong, the first one first."""
        return list(dict.fromkeys(x.node for x in self.nodes if x.status in _BLAMED))

    @property
    def passed(self) -> bool:
        return self._objection() is None

    def to_json(self) -> dict[str, Any]:
        return {
            "version": 1,
            "passed": self.passed,
            "first_at_fault": next(iter(self.at_fault), None),
            "at_fault": self.at_fault,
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
        brief = ("type", "dtype", *plotted, "CosineSimilarity", "MaxAbsoluteError")
        title = "Dump comparison"
        return Sheet(title, self.passed, summary + self.notes, "node", rows, brief, plotted)

    def _objection(self) -> str | None:
        for node in self.nodes:
            if node.status in _BLAMED:
                return f"the first node at fault is {node.node} ({node.type})"
        for node in self.nodes:
            if node.status is Status.UNREADABLE:
                return f"{node.file} cannot be read"
        if self.stray:
            return f"only one side has NaN or inf at {producer_name(self.stray[0])}"
        if not any(node.status is Status.PASS and node.covers for node in self.nodes):
            return "no dumped tensor could be checked against a node of the graph"
        return None


@file_errors()
def compare_dump(
    dump: PathLike,
    model: Graph | PathLike,
    feeds: Feeds = None,
    *,
    fusion_map: PathLike | None = None,
    rule: str | None = None,
    progress: Progress | None = None,
    aipp: PathLike | None = None,
) -> DumpComparison:
    """Find the first node at fault in the dump of one run of `model`.

    Inputs that `feeds` lacks are taken from the dump. `fusion_map` is the compiled model (`.om`,
    its JSON, or a late text dump), for kernels whose files do not name their original node.
    A `rule` judges each node's own error in place of the limit that its precision explains.
    With the static AIPP configuration `aipp`, images may be fed as uint8, and its kernel is judged.
    """
    parsed = None if rule is None else parse_rule(rule)
    found = _only_run(Path(dump))
    graph = as_graph(model)
    flow = flow_of(graph)
    matching = Matching(flow, found.kernels, read_model(fusion_map) if fusion_map else None)
    stages = stages_for(aipp, graph) if aipp else {}
    given = as_feeds(feeds)
    given |= {x: stages[x].apply(given[x]) for x in stages if x in given and _is_raw(given[x])}
    images = preprocessed(matching.preprocessing, flow.inputs, stages, given)
    given |= {image.input: image.value for image in images}
    if given.keys() < flow.inputs.keys():
        given = matching.feeds() | given
    if missing := [name for name in flow.inputs if name not in given]:
        raise ArgumentError(f"the dump lacks the inputs {some_of(missing)}; give them with --input")
    examiner = Examiner(flow, matching, parsed)
    read = {*flow.outputs, *(tensor for name in flow.needed() for tensor in flow.reads(name))}
    examined: list[tuple[str, DumpedNode, Finding]] = []
    unplaced = {each.kernel.name: each for each in examiner.corruptions}

    def visit(step: Visit) -> None:
        examiner.overflows.follow(step)
        for index, value in enumerate(step.outputs):
            tensor = tensor_name(step.node.name, index)
            examiner.note(tensor, value, is_source=step.operation is None)
            wanted = tensor in read or matching.origins.position(tensor) == 0
            if tensor in matching.tensors and wanted:
                node, finding, value = _examined(tensor, value, examiner, matching)
                examined.append((tensor, node, finding))
            corruption = examiner.corruption_of(tensor, value)
            if corruption and unplaced.pop(corruption.kernel.name, None):
                examined.append(
                    ("", _inserted(corruption.kernel, corruption.finding), corruption.finding)
                )
        if progress:
            progress(step.index + 1, step.total)

    with use_backend("reference"):
        walk(graph, given, visit)
    nodes = [_inserted(each.kernel, each.finding) for each in images if each.finding]
    for tensor, node, finding in examined:
        settled = examiner.settle(tensor, finding)
        covers = tuple(dict.fromkeys(flow.nodes[part].label for part in settled.covers))
        nodes.append(replace(node, **vars(replace(settled, covers=covers))))
    nodes += (_inserted(each.kernel, each.finding) for each in unplaced.values())
    for path, error in found.damaged.items():
        nodes.append(DumpedNode(path.name, 0, "", path.name, Status.UNREADABLE, remarks=(error,)))
    origins = matching.origins
    stray = (tensor_name(origins.maker(x), origins.position(x) or 0) for x in examiner.stray)
    return DumpComparison(nodes, _notes(matching, nodes), tuple(stray))


def _is_raw(image: Any) -> bool:
    return as_array("an image", image).dtype == uint8


def _only_run(root: Path) -> Dump:
    folders = dump_folders(root)
    if not folders:
        raise ArgumentError(f"{root}: it holds no dump files")
    if len(folders) > 1 and root not in folders:
        runs = some_of([str(folder) for folder in folders])
        raise ArgumentError(f"{root}: it holds {len(folders)} runs; name one of {runs}")
    return read_dump(folders[0])


def _examined(
    tensor: str, reference: Array, examiner: Examiner, matching: Matching
) -> tuple[DumpedNode, Finding, Array]:
    """The result for one output, and its value on the device."""
    total, actual, match = None, reference, matching.tensors[tensor]
    try:
        dumped = examiner.dumped(tensor)
    except Error as error:
        finding = Finding(Status.UNREADABLE, remarks=(str(error),))
    else:
        total = judge(tensor, dumped, reference, lenient)
        finding = examiner.examine(tensor, dumped, reference, total)
        actual = dumped if total.measurement else reference
    if match.inferred and not (total and total.measurement):
        remark = f"{match.kernel.name} is a part of it, and does not give its result"
        total, finding = None, Finding(Status.UNCHECKED, remarks=(remark,))
    origin = matching.origins.nodes[matching.origins.maker(tensor)]
    place = (origin.name, matching.origins.position(tensor) or 0, origin.type)
    node = DumpedNode(*place, match.kernel.path.name, accumulated=total, **vars(finding))
    return node, finding, actual


def _inserted(kernel: DumpedKernel, finding: Finding) -> DumpedNode:
    """A kernel that the compiler has added."""
    return DumpedNode(kernel.name, 0, kernel.type, kernel.path.name, **vars(finding))


def _notes(matching: Matching, nodes: list[DumpedNode]) -> list[str]:
    notes = []
    if strangers := [kernel.name for kernel in matching.strangers]:
        notes.append(
            f"Not compared, as they match no node: {some_of(strangers)}. "
            "For fused kernels, give the compiled model with --fusion-map."
        )
    if unchecked := sum(node.status is Status.UNCHECKED for node in nodes):
        notes.append(f"{counted(unchecked, 'tensor')} could not be checked; the rows say why.")
    if harmless := [x.node for x in nodes if x.status is Status.PASS and HARMLESS in x.remarks]:
        notes.append(f"Out of range without harm, as masks often are: {some_of(harmless)}.")
    if matching.repeats:
        notes.append(f"Only a kernel's first run is compared; {matching.repeats} more were dumped.")
    return notes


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
        remarks += (f"it also stands for {some_of(node.covers[-2::-1])}",)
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
