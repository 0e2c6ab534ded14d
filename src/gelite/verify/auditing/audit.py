"""`audit`: from its options to a mode, a run in that mode, and a remedy."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from gelite.atc.chips import Chip, chip_named
from gelite.atc.modes import DEFAULT_MODE, Coverage, PrecisionMode
from gelite.atc.precision_files import TYPE_PREFIX, read_keep_dtype, read_mixlist
from gelite.core.dtypes import as_dtype, bfloat16, float16
from gelite.core.errors import ArgumentError
from gelite.core.settings import use_backend
from gelite.formats.destinations import PathLike
from gelite.graph.graph import Graph, flow_of
from gelite.graph.model.problems import some_of
from gelite.graph.run.walk import walk
from gelite.verify.arguments import Feeds, Progress, as_feeds, as_graph
from gelite.verify.auditing.nodes import NodeAuditor, Status
from gelite.verify.auditing.remedy import MAX_TRIALS, smallest_remedy
from gelite.verify.auditing.report import Audit
from gelite.verify.auditing.simulation import Simulation, output_error
from gelite.verify.reports.report import reporting

_TOLERANCES = {float16: 0.01, bfloat16: 0.05}


@reporting
def audit(
    model: Graph | PathLike,
    feeds: Feeds = None,
    precision: Any = "float16",
    *,
    tolerance: float | None = None,
    keep: Iterable[str] = (),
    progress: Progress | None = None,
    precision_mode: str | None = None,
    soc: str | None = None,
    keep_dtype: PathLike | None = None,
    modify_mixlist: PathLike | None = None,
    weight_clip: bool = True,
) -> Audit:
    """Run `model` on `feeds` with every float tensor rounded to `precision`, beside the reference.

    `tolerance` bounds each output's relative distance: by default 0.01 for float16 and 0.05 for
    bfloat16. The nodes in `keep` are not lowered, which tries out a choice of your own.

    The last five are atc's flags, and round what atc would instead. With any of them, and for an
    ONNX model, the mode is atc's default, `force_fp16`, unless `precision_mode` names another.
    """
    dtype, graph, given = as_dtype(precision), as_graph(model), as_feeds(feeds)
    if dtype not in _TOLERANCES:
        raise ArgumentError(f"precision must be float16 or bfloat16, got {dtype.name}")
    flagged = precision_mode or soc or keep_dtype or modify_mixlist or not weight_clip
    mode = PrecisionMode(None, Coverage.EVERY_TENSOR, dtype, Chip())
    if flagged or (any(node.origin for node in flow_of(graph).order) and dtype == float16):
        mixlist = read_mixlist(modify_mixlist) if modify_mixlist else None
        mode = PrecisionMode.named(
            precision_mode or DEFAULT_MODE, chip_named(soc), mixlist, weight_clip
        )
        if dtype == bfloat16 != mode.precision:
            raise ArgumentError(f"{mode.name} lowers to float16; mixed_bfloat16 is for bfloat16")
    limit = _TOLERANCES[mode.precision] if tolerance is None else tolerance
    if not 0 <= limit < math.inf:
        raise ArgumentError(f"tolerance must be a number from 0 up, got {limit}")
    entries = read_keep_dtype(keep_dtype) if keep_dtype else []
    simulation = Simulation(graph, given, mode)
    kept = frozenset([keep] if isinstance(keep, str) else keep)
    if unknown := sorted(kept.difference(simulation.units)):
        raise ArgumentError(f"keep: the graph computes no node {some_of(unknown)}")
    matches = {entry: _matching(entry, simulation) for entry in entries}
    kept = kept.union(*matches.values())
    auditor = NodeAuditor(simulation, kept, progress)
    with use_backend("reference"):
        simulation.expected = walk(graph, given, auditor.visit)
    if not any(output.size for output in simulation.expected.values()):
        raise ArgumentError("the graph gives no output, so there is nothing to audit")
    found = Audit(
        precision=mode.precision.name,
        tolerance=limit,
        nodes=auditor.nodes,
        output_errors={output.name: output_error(output) for output in simulation.outputs(kept)},
        keep=[],
        error_with_keep=None,
        mode=mode.name,
        soc=mode.chip.name,
        kept=tuple(name for name in simulation.units if name in kept),
        notes=tuple(_notes(simulation, [entry for entry, nodes in matches.items() if not nodes])),
    )
    return found if found.passed else _with_remedy(found, simulation, progress)


def _matching(entry: str, simulation: Simulation) -> list[str]:
    """The nodes that a line of a keep_dtype file means."""
    if not entry.startswith(TYPE_PREFIX):
        return [entry] if entry in simulation.units else []
    type = entry.removeprefix(TYPE_PREFIX).strip()
    return [unit.name for unit in simulation.units.values() if type in unit.ge_types]


def _notes(simulation: Simulation, unmatched: list[str]) -> Iterator[str]:
    mode = simulation.mode
    if unmatched:
        yield f"These lines of keep_dtype match no node: {some_of(unmatched)}."
    if mode.mixlist:
        listed = {*mode.mixlist.added, *(type for _, type in mode.mixlist.removed)}
        if absent := sorted(listed.difference(*(x.ge_types for x in simulation.units.values()))):
            yield f"These types of modify_mixlist match no node: {some_of(absent)}."
    if holders := [
        x.name for x in simulation.units.values() if simulation.flow.subflows.keys() & x.parts
    ]:
        yield f"Nothing is rounded inside the subgraphs of {some_of(holders)}."
    if not simulation.has_float32:
        yield "The graph has no float32, so its reference rounds too; audit a float32 export."
    if mode.name and not mode.chip.name:
        yield "Without --soc, an overflow gives inf, and every node can be kept in float32."
    if not mode.chip.float32_cube:
        yield f"{mode.chip.name} cannot keep convolutions and matrix products in float32."


def _with_remedy(found: Audit, simulation: Simulation, progress: Progress | None) -> Audit:
    @cache
    def error_with(more: frozenset[str]) -> float:
        if progress:
            progress(error_with.cache_info().currsize, MAX_TRIALS)
        return max(map(output_error, simulation.outputs(more.union(found.kept))))

    units, producer = simulation.units, simulation.file_nodes.producer
    makers = {name: [*map(producer, unit.reads)] for name, unit in units.items()}
    suspects = [node.node for node in found.nodes if node.status is not Status.OK]
    remedy = smallest_remedy(
        makers, suspects, found.lossiest, lambda more: error_with(more) <= found.tolerance
    )
    if remedy is None:
        return found
    chosen = {*remedy, *found.kept}
    keep = [name for name in units if name in chosen]
    return replace(found, keep=keep, error_with_keep=error_with(frozenset(remedy)))
