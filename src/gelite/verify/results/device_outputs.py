"""`compare_outputs`: a device's final outputs against what its chip should give."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from gelite.atc.device import Device, Flags
from gelite.atc.simulation import Simulation
from gelite.core.dtypes import Array, is_float
from gelite.core.errors import ArgumentError
from gelite.formats.destinations import PathLike
from gelite.formats.models import as_graph
from gelite.formats.tensors.stored import StoredTensor
from gelite.formats.tensors.tensor_files import open_raw
from gelite.graph.graph import Graph
from gelite.graph.model.problems import some_of
from gelite.verify.arguments import Feeds
from gelite.verify.auditing.audit import TOLERANCES
from gelite.verify.auditing.trials import Trials
from gelite.verify.inference.samples import samples_of
from gelite.verify.judge.comparison import Comparison, judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.outputs import OutputJudge
from gelite.verify.reports.report import reporting
from gelite.verify.results.tensor_sets import Item, Reading, Source

_MARGIN = 4  # two sound runs differ by about 1.4 times what either differs from the exact one
_LEAST_ALLOWED = 2.0**-10
_NUMBERED = re.compile(r"(?:.*_|output)(\d{1,6})")  # as ais_bench and msame name their files


@reporting
def compare_outputs(
    actual: Source, model: Graph | PathLike, feeds: Feeds = None, **flags: Unpack[Flags]
) -> Comparison:
    """Judge the outputs that a device gave for `feeds` against the simulated device's.

    `actual` has them by name, or is a folder with one sample's files from ais_bench, or one file.
    `flags` are those of `gelite.atc.simulate`. An output may differ by four times the error that
    the simulation has itself.
    """
    graph, device = as_graph(model), Device.of(flags)
    assert device.mode is not None
    tolerance = TOLERANCES[device.mode.precision]
    simulation = Simulation(graph, replace(device, aipp=None))
    trials = Trials(simulation, samples_of(graph, feeds, None, device), tolerance)
    simulated = simulation.graph()
    predicted = trials.run(simulated).outputs
    expected = trials.results(simulated, trials.feeds(0))
    given = _by_output(Reading(None, None, None).items(actual), list(expected))
    arrays = {name: _loaded(item, expected[name]) for name, item in given.items()}
    known = {name: array for name, array in expected.items() if name in arrays}
    found = OutputJudge(simulation.main.flow).deviations(arrays, known, _LEAST_ALLOWED)
    verdicts, notes = {}, list(simulated.notes)
    for name, array in expected.items():
        verdicts[name] = verdict = judge(name, arrays.get(name), array, lenient)
        if name in found:
            noise = predicted[name].error if is_float(array.dtype) else tolerance / _MARGIN
            allowed = max(_MARGIN * min(noise, tolerance), _LEAST_ALLOWED)
            off = f"it is off by {found[name].error:.3g} {found[name].remark}".rstrip()
            fault = f"{off}; the chip's rounding explains {allowed:.2g}"
            verdicts[name] = replace(verdict, faults=(fault,) * (found[name].error > allowed))
    if broken := [name for name, each in predicted.items() if each.error > tolerance]:
        notes.append(
            f"On this chip, {some_of(broken)} is far from the exact result; see `gelite audit`."
        )
    return Comparison(
        f"{device.mode.name} on {device.mode.chip.name or 'any chip'}", verdicts, tuple(notes)
    )


def _by_output(items: Mapping[str, Item], outputs: list[str]) -> dict[str, Item]:
    found: dict[str, Item] = {}
    for key, item in items.items():
        numbered = _NUMBERED.fullmatch(key)
        if key in outputs:
            name = key
        elif numbered and int(numbered[1]) < len(outputs):
            name = outputs[int(numbered[1])]
        elif len(items) == len(outputs) == 1:
            name = outputs[0]
        else:
            raise ArgumentError(
                f"{key or 'the file'} is not named like an output: {some_of(outputs, 10)}"
            )
        if found.setdefault(name, item) is not item:
            raise ArgumentError(f"two files hold the output {name!r}; give those of one sample")
    return found


def _loaded(item: Item, like: Array) -> Array:
    if isinstance(item, Path):
        rows = (-1, *like.shape[1:]) if item.stat().st_size != like.nbytes else like.shape
        item = open_raw(item, like.dtype, rows)
    return item.load() if isinstance(item, StoredTensor) else item
