"""`audit`: from its options to runs on a simulated device, a verdict, and a remedy."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, Unpack

from gelite.atc.chips import Chip
from gelite.atc.device import Device, Flags, names_a_device
from gelite.atc.modes import MODES, Coverage, PrecisionMode
from gelite.atc.simulation import Simulation
from gelite.core.dtypes import DType, as_dtype, bfloat16, float16
from gelite.core.errors import ArgumentError, Error
from gelite.core.settings import current_backend, use_backend
from gelite.formats.destinations import PathLike
from gelite.formats.models import as_graph
from gelite.graph.graph import Graph, flow_of
from gelite.graph.model.problems import some_of
from gelite.verify.arguments import Feeds, Progress
from gelite.verify.auditing.nodes import AuditedNode, NodeAuditor
from gelite.verify.auditing.remedy import find_remedy
from gelite.verify.auditing.report import Audit
from gelite.verify.auditing.trials import Outcome, Trials
from gelite.verify.inference.samples import InputSet, samples_of
from gelite.verify.reports.report import reporting

TOLERANCES = {float16: 0.01, bfloat16: 0.05}
_SAMPLES_TRIED_FIRST = 2  # the worst ones, on which another mode usually fails if it does


@reporting
def audit(
    model: Graph | PathLike,
    feeds: Feeds | Sequence[Feeds] = None,
    precision: Any = "float16",
    *,
    input_set: InputSet | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    tolerance: float | None = None,
    keep: Iterable[str] = (),
    progress: Progress | None = None,
    **flags: Unpack[Flags],
) -> Audit:
    """Run `model` on a simulated device and exactly, and say where and how to mend a difference.

    The samples are `feeds`, one or a list, and those of `input_set`: a folder of `.npz` files, or
    ais_bench's folders, whose raw files have the `shapes`. `tolerance` bounds the error of each
    output: by default 0.01 for float16 and 0.05 for bfloat16.
    The nodes in `keep` are not lowered.

    `flags` are those of `gelite.atc.simulate`. Without any, a GE graph has every tensor rounded to
    `precision`, and an imported model is in atc's default mode.
    """
    graph = as_graph(model)
    device = _device(graph, as_dtype(precision), flags)
    mode = device.mode
    assert mode is not None
    limit = TOLERANCES[mode.precision] if tolerance is None else tolerance
    if not 0 <= limit < math.inf:
        raise ArgumentError(f"tolerance must be a number from 0 up, got {limit}")
    samples = samples_of(graph, feeds, input_set, device, shapes)
    names = (keep,) if isinstance(keep, str) else tuple(keep)
    device = replace(device, keep_entries=(*device.keep_entries, *names), aipp=None)
    simulation = Simulation(graph, device)
    if unknown := sorted(set(names).difference(simulation.members)):
        raise ArgumentError(f"keep: the graph computes no node {some_of(unknown)}")
    trials, simulated = Trials(simulation, samples, limit), simulation.graph()
    outcome = trials.run(simulated, progress=progress)
    if not trials.has_elements and not outcome.error:
        raise ArgumentError("the graph gives no finite output, so there is nothing to audit")

    backend, worst = current_backend.get(), outcome.worst_first[0]
    auditor = cache(lambda: NodeAuditor(simulation, limit))
    worst_feeds = {name: array.copy() for name, array in trials.feeds(worst).items()}

    @cache
    def audit_nodes(number: int) -> list[AuditedNode]:
        with use_backend(backend):
            return auditor().audit(worst_feeds if number == worst else trials.feeds(number))

    found = Audit(
        precision=mode.precision.name,
        tolerance=limit,
        output_errors={name: each.error for name, each in outcome.outputs.items()},
        output_remarks={name: x.remark for name, x in outcome.outputs.items() if x.remark},
        mode=mode.name,
        soc=mode.chip.name,
        kept=tuple(name for name in simulation.members if name in simulation.kept),
        notes=simulated.notes,
        samples=len(samples),
        worst_sample=samples[worst].name or None,
        unentered=tuple(trials.unentered_branches()),
        _nodes=lambda: audit_nodes(worst),
    )
    if found.passed:
        return found
    found = replace(found, passing_modes=dict(_passing_modes(trials, outcome)))
    if remedy := find_remedy(trials, outcome, audit_nodes, progress):
        keep, error, unseen, headroom = remedy
        return replace(found, keep=keep, error_with_keep=error, unseen=unseen, headroom=headroom)
    return found


def _device(graph: Graph, dtype: DType, flags: Flags) -> Device:
    if dtype not in TOLERANCES:
        raise ArgumentError(f"precision must be float16 or bfloat16, got {dtype.name}")
    device = Device.of(flags)
    assert device.mode is not None
    is_imported = any(node.origin for node in flow_of(graph).order)
    if not (names_a_device(flags) or (is_imported and dtype == float16)):
        mode = PrecisionMode(None, Coverage.EVERY_TENSOR, dtype, Chip())
        return replace(device, mode=mode, clips_weights=False)
    if dtype == bfloat16 != device.mode.precision:
        raise ArgumentError(f"{device.mode.name} lowers to float16; mixed_bfloat16 is for bfloat16")
    return device


def _passing_modes(trials: Trials, failure: Outcome) -> Iterator[tuple[str, float]]:
    """atc's other modes that this chip can build and that pass, each with its error."""
    device = trials.simulation.device
    if device.mode is None or not device.mode.name:
        return
    for names, (coverage, _) in MODES.items():
        if device.mode.name in names or coverage is Coverage.WITHOUT_FLOAT32:
            continue
        with suppress(Error):
            mixlist = device.mode.mixlist if coverage is Coverage.LISTED else None
            mode = PrecisionMode.named(names[0], device.mode.chip, mixlist, device.mode.allow_hf32)
            graph = trials.simulation.in_mode(mode).graph()
            first = trials.run(graph, failure.worst_first[:_SAMPLES_TRIED_FIRST])
            may_pass = max(x.distance for x in first.outputs.values()) <= trials.tolerance
            if may_pass and (error := trials.run(graph).error) <= trials.tolerance:
                yield names[0], error
