"""`compare_dump`: a device's dump against the graph that was compiled."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from gelite.atc.aipp import stages_for
from gelite.atc.device import Flags
from gelite.core.data.arrays import as_array
from gelite.core.dtypes import Array, uint8
from gelite.core.errors import ArgumentError, Error
from gelite.core.settings import use_backend
from gelite.formats.destinations import PathLike
from gelite.formats.models import as_graph, read_model
from gelite.formats.tensors.dump_kernels import DumpedKernel
from gelite.formats.tensors.dumps import Dump, dump_folders, read_dump
from gelite.graph.graph import Graph, flow_of, output_names
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.model.problems import some_of
from gelite.graph.model.ranks import with_rank_sizes
from gelite.graph.run.walk import Visit, walk
from gelite.verify.arguments import Feeds, Progress, as_feeds
from gelite.verify.dumps.blame import HARMLESS, Examiner
from gelite.verify.dumps.expectations import Expectations
from gelite.verify.dumps.findings import Finding, Status
from gelite.verify.dumps.matching import Matching
from gelite.verify.dumps.preprocessing import preprocessed
from gelite.verify.dumps.report import Coverage, DumpComparison, DumpedNode
from gelite.verify.judge.comparison import judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.rules import parse_rule
from gelite.verify.reports.report import reporting
from gelite.verify.reports.sheet import counted


@reporting
def compare_dump(
    dump: PathLike,
    model: Graph | PathLike,
    feeds: Feeds = None,
    *,
    fusion_map: PathLike | None = None,
    rule: str | None = None,
    progress: Progress | None = None,
    **flags: Unpack[Flags],
) -> DumpComparison:
    """Find the first node at fault in the dump of one run of `model`.

    Inputs that `feeds` lacks are taken from the dump. `fusion_map` is the compiled model (`.om`,
    its JSON, or a late text dump), for kernels whose files do not name their original node.
    A `rule` judges each node's own error in place of the limit that its precision explains.
    `flags` are those of `gelite.atc.simulate`, and say what precision each kernel should have.
    With `aipp`, images may be fed as uint8, and its kernel is judged.
    """
    parsed = None if rule is None else parse_rule(rule)
    found = only_run(Path(dump))
    graph = _running_collectives(as_graph(model))
    flow = flow_of(graph)
    matching = Matching(flow, found.kernels, read_model(fusion_map) if fusion_map else None)
    expectations, aipp = Expectations(graph, flags), flags.get("aipp")
    stages = stages_for(aipp, graph) if aipp else {}
    given = as_feeds(feeds)
    given |= {x: stages[x].apply(given[x]) for x in stages if x in given and _is_raw(given[x])}
    images = preprocessed(matching.preprocessing, flow.inputs, stages, given)
    given |= {image.input: image.value for image in images}
    if flow.inputs.keys() - given.keys():
        given = matching.feeds() | given
    if missing := [name for name in flow.inputs if name not in given]:
        raise ArgumentError(f"the dump lacks the inputs {some_of(missing)}; give them with --input")
    examiner = Examiner(flow, matching, parsed, expectations)
    read = {*flow.outputs, *(tensor for name in flow.needed() for tensor in flow.reads(name))}
    examined: list[tuple[str, DumpedNode, Finding]] = []
    unplaced = {each.kernel.name: each for each in examiner.corruptions.all}

    def visit(step: Visit) -> None:
        examiner.overflows.follow(step)
        for index, value in enumerate(step.outputs):
            tensor = tensor_name(step.node.name, index)
            examiner.note(tensor, value, is_source=step.operation is None)
            wanted = tensor in read or matching.file_nodes.position(tensor) == 0
            result = (
                tensor in matching.tensors
                and wanted
                and _examined(tensor, value, examiner, matching)
            )
            if result:
                node, finding, value = result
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
    judged: set[str] = set()
    for tensor, node, finding in examined:
        settled = examiner.settle(tensor, finding)
        judged.update([tensor] * (settled.status is not Status.UNCHECKED))
        covers = tuple(dict.fromkeys(flow.nodes[part].label for part in settled.covers))
        nodes.append(replace(node, **vars(replace(settled, covers=covers))))
    nodes += (_inserted(each.kernel, each.finding) for each in unplaced.values())
    for path, error in found.damaged.items():
        nodes.append(DumpedNode(path.name, 0, "", path.name, Status.UNREADABLE, remarks=(error,)))
    file_nodes = matching.file_nodes
    stray = (
        tensor_name(file_nodes.producer(x), file_nodes.position(x) or 0) for x in examiner.stray
    )
    outputs = output_names(flow)
    unchecked = [x for x in outputs if not _is_checked(outputs[x], flow, judged, expectations)]
    kernels = len(found.kernels) - matching.repeats
    coverage = Coverage(kernels, len(matching.unmatched), len(outputs), tuple(unchecked))
    return DumpComparison(nodes, _notes(matching, nodes), coverage, tuple(stray))


def holds_dump(path: Path) -> bool:
    return path.is_dir() and bool(dump_folders(path))


def _is_checked(tensor: str, flow: Flow, judged: set[str], expectations: Expectations) -> bool:
    """Whether an output was judged, but for last steps that leave no kernel of their own."""
    while tensor not in judged and not expectations.is_constant(tensor):
        operation = flow.operations.get(producer_name(tensor))
        if operation is None:
            return True
        if not (operation.operator.view or operation.operator.name in ("Cast", "Identity")):
            return False
        tensor = flow.reads(operation.node.name)[0]
    return True


def _is_raw(image: Any) -> bool:
    return as_array("an image", image).dtype == uint8


def only_run(root: Path) -> Dump:
    folders = dump_folders(root)
    if not folders:
        raise ArgumentError(f"{root}: it holds no dump files")
    if len(folders) > 1 and root not in folders:
        runs = some_of([str(folder) for folder in folders])
        raise ArgumentError(f"{root}: it holds {len(folders)} runs; name one of {runs}")
    return read_dump(folders[0])


def _examined(
    tensor: str, reference: Array, examiner: Examiner, matching: Matching
) -> tuple[DumpedNode, Finding, Array] | None:
    """The result for one output, and its value on the device; None if it is a later tensor."""
    total, actual, match = None, reference, matching.tensors[tensor]
    try:
        dumped = examiner.dumped(tensor)
    except Error as error:
        finding = Finding(Status.UNREADABLE, remarks=(str(error),))
    else:
        if later := examiner.stands_for(tensor, dumped, reference):
            matching.tensors[later] = matching.tensors.pop(tensor)
            return None
        if dumped.size != reference.size and (
            strided := examiner.examine_strided(tensor, reference)
        ):
            finding, total = strided
        else:
            total = judge(tensor, dumped, reference, lenient)
            finding = examiner.examine(tensor, dumped, reference, total)
            actual = dumped if total.measurement else reference
    if match.inferred and not (total and total.measurement):
        remark = f"{match.kernel.name} is a part of it, and does not give its result"
        total, finding = None, Finding(Status.UNCHECKED, remarks=(remark,))
    origin = matching.file_nodes.nodes[matching.file_nodes.producer(tensor)]
    place = (origin.name, matching.file_nodes.position(tensor) or 0, origin.type)
    node = DumpedNode(*place, match.kernel.path.name, accumulated=total, **vars(finding))
    return node, finding, actual


def _inserted(kernel: DumpedKernel, finding: Finding) -> DumpedNode:
    """A kernel that the compiler has added."""
    return DumpedNode(kernel.name, 0, kernel.type, kernel.path.name, **vars(finding))


def _notes(matching: Matching, nodes: list[DumpedNode]) -> list[str]:
    notes = []
    if unmatched := [kernel.name for kernel in matching.unmatched]:
        notes.append(
            f"Not compared, as they match no node: {some_of(unmatched)}. "
            "For fused kernels, give the compiled model with --fusion-map."
        )
    if unchecked := sum(node.status is Status.UNCHECKED for node in nodes):
        notes.append(f"{counted(unchecked, 'tensor')} could not be checked; the rows say why.")
    if harmless := [x.node for x in nodes if x.status is Status.PASS and HARMLESS in x.remarks]:
        notes.append(f"Out of range without harm, as masks often are: {some_of(harmless)}.")
    if matching.repeats:
        notes.append(f"Only a kernel's first run is compared; {matching.repeats} more were dumped.")
    return notes


def _running_collectives(graph: Graph) -> Graph:
    """A shard's dump can be judged too: collectives are not checked, and their dumped results
    feed the nodes after them."""
    model = flow_of(graph).model
    if (told := with_rank_sizes(model, single_rank=True)) is model:
        return graph
    shard = Graph(told)
    shard.variables = graph.variables
    return shard
