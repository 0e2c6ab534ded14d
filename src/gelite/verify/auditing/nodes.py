"""Each node at the lower precision: on its own, and after all the nodes before it."""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from gelite.atc.modes import Treatment
from gelite.atc.units import Unit
from gelite.core.call import flatten
from gelite.core.dtypes import Array, is_float, round_to
from gelite.core.errors import Error
from gelite.core.settings import current_backend, use_backend
from gelite.graph.model.ir import tensor_name
from gelite.graph.run.walk import Visit
from gelite.verify.arguments import Progress
from gelite.verify.auditing.simulation import Simulation
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.magnitudes import peak
from gelite.verify.replay import Adjust, Replay


class Status(StrEnum):
    OK = "ok"
    OVERFLOW = "OVERFLOW"
    UNDERFLOW = "UNDERFLOW"
    CLIPPED = "clipped"  # it reads a weight that atc has brought into range
    INHERITED = "inherited"  # an input is out of range, by the doing of an earlier node


@dataclass(frozen=True)
class AuditedNode:
    """`own` is the error of this node alone on rounded inputs, and `accumulated` that in a run
    with every node lowered. Both are of its worst output. `largest` is its greatest value, and
    `precision` what it computes in."""

    node: str
    type: str
    status: Status
    own: Verdict
    accumulated: Verdict
    largest: float
    remarks: tuple[str, ...]
    precision: str = ""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"own": self.own.measured(), "accumulated": self.accumulated.measured()}


class NodeAuditor:
    """Follows the reference run with a lowered one, and tries each node on its own."""

    def __init__(
        self, simulation: Simulation, kept: Collection[str], progress: Progress | None
    ) -> None:
        self.nodes: list[AuditedNode] = []
        self._simulation, self._progress = simulation, progress
        self._treatments = simulation.mode.treatments(simulation.units.values(), kept)
        self._backend = current_backend.get()
        self._lowered = simulation.replay()
        self._negligible = 4 * float(ml_dtypes.finfo(simulation.mode.precision).eps)
        self._stopped: tuple[str, ...] = ()
        self._out_of_range: set[str] = set()
        # The tensors of each node whose last part is yet to run.
        self._inputs: defaultdict[str, dict[str, Array]] = defaultdict(dict)
        self._exact: defaultdict[str, dict[str, Array]] = defaultdict(dict)
        self._rounded: defaultdict[str, dict[str, Array]] = defaultdict(dict)

    def visit(self, step: Visit) -> None:
        if step.operation is not None:
            unit, part = self._simulation.units[step.node.label], step.node.name
            reads = zip(flatten(step.operation.inputs), step.inputs, strict=True)
            self._inputs[unit.name] |= {tensor: array for tensor, array in reads if tensor}
            self._exact[unit.name] |= _by_name(part, step.outputs)
            with use_backend(self._backend):
                self._step(unit, part)
                if part == unit.parts[-1]:
                    self.nodes.append(self._audited(unit))
        if self._progress:
            self._progress(step.index + 1, step.total)

    def _adjustments(self, unit: Unit) -> tuple[Adjust, Adjust]:
        return self._simulation.adjustments(unit.name, self._treatments[unit.name])

    def _step(self, unit: Unit, part: str) -> None:
        try:
            if not self._stopped:
                results = self._lowered.step(part, *self._adjustments(unit))
                self._rounded[unit.name] |= _by_name(part, results)
        except Error as error:
            self._stopped = (f"the run stopped: {error}",)

    def _audited(self, unit: Unit) -> AuditedNode:
        simulation, treatment = self._simulation, self._treatments[unit.name]
        inputs, exact = self._inputs.pop(unit.name), self._exact.pop(unit.name)
        rounded = self._rounded.pop(unit.name, {})
        outputs = {tensor: x for tensor, x in exact.items() if tensor in simulation.shared} or exact
        inherited = [tensor for tensor in unit.reads if tensor in self._out_of_range]
        entering = {x: inputs[x] for x in unit.reads if treatment.inputs and x not in inherited}
        suspects = entering | (outputs if treatment.outputs else {})
        fresh = {x: array for x, array in suspects.items() if x in outputs or self._arrives_wide(x)}
        breaches = {x: breach for x in fresh if (breach := self._breach(x, fresh[x]))}
        self._out_of_range.update(breaches.keys() & outputs.keys())
        own = self._alone(unit, inputs, outputs, bool(inherited))
        total = Verdict(unit.name, self._stopped) if self._stopped else _worst(rounded, outputs)
        status, remarks = Status.OK, []
        if treatment.inputs and inherited:
            status = Status.INHERITED
            remarks = [f"{simulation.file_nodes.name_of(inherited[0])} is out of range already"]
        elif breaches:
            # A tiny constant, such as an epsilon, may vanish without effect on the result.
            harmed = own.distance > self._negligible
            kinds = (x for x, _ in breaches.values() if harmed or x is not Status.UNDERFLOW)
            status, remarks = next(kinds, status), [remark for _, remark in breaches.values()]
        return AuditedNode(
            node=unit.name,
            type=unit.type,
            status=status,
            own=own,
            accumulated=total,
            largest=max(map(peak, outputs.values())),
            remarks=tuple(remarks),
            precision=self._precision(treatment, [*inputs.values(), *outputs.values()]),
        )

    def _arrives_wide(self, tensor: str) -> bool:
        """Whether its reader is the first to round a tensor."""
        producer = self._treatments.get(self._simulation.file_nodes.producer(tensor))
        return producer is None or not producer.outputs

    def _alone(
        self, unit: Unit, inputs: Mapping[str, Array], outputs: Mapping[str, Array], excuse: bool
    ) -> Verdict:
        def in_range(adjust: Adjust, tensor: str, array: Array) -> Array:
            """What an earlier node put out of range is not this node's loss."""
            return array if excuse and tensor in self._out_of_range else adjust(tensor, array)

        replay = Replay(self._simulation.flow, unit.parts, inputs.__getitem__)
        entering, leaving = (partial(in_range, each) for each in self._adjustments(unit))
        try:
            results = [_by_name(part, replay.step(part, entering, leaving)) for part in unit.parts]
        except Error as error:
            return Verdict(unit.name, (str(error),))
        return _worst(ChainMap(*results), outputs)

    def _breach(self, tensor: str, array: Array) -> tuple[Status, str] | None:
        """Small values that vanish beside large ones do no harm, so only their weight counts."""
        simulation, mode = self._simulation, self._simulation.mode
        if not simulation.lowers(array) or not (largest := peak(array)):
            return None
        info, name = ml_dtypes.finfo(mode.precision), simulation.file_nodes.name_of(tensor)
        if largest > float(info.max) and np.isinf(round_to(largest, mode.precision)):
            reach = f"{name} reaches {largest:.3g}"
            if mode.clips_weights and simulation.is_weight(tensor):
                return Status.CLIPPED, f"{reach}, and is clipped to {float(info.max):.5g}"
            return Status.OVERFLOW, f"{reach}, beyond {float(info.max):.5g}"
        if largest < 16 * float(info.smallest_normal):
            lost = judge("", simulation.rounded(tensor, array), array, lenient).distance
            if lost > self._negligible:
                remark = f"{name} is at most {largest:.3g}, and rounding loses {lost:.2%} of it"
                return Status.UNDERFLOW, remark
        return None

    def _precision(self, treatment: Treatment, arrays: list[Array]) -> str:
        lowered = self._simulation.mode.precision.name
        if treatment.inputs and any(map(self._simulation.lowers, arrays)):
            return lowered if treatment.outputs else f"{lowered} in"
        own = next((x.dtype for x in arrays if is_float(x.dtype)), arrays[-1].dtype).name
        return "hf32" if treatment.hf32 and own == "float32" else own


def _by_name(part: str, outputs: Collection[Array]) -> dict[str, Array]:
    return {tensor_name(part, index): array for index, array in enumerate(outputs)}


def _worst(results: Mapping[str, Array], expected: Mapping[str, Array]) -> Verdict:
    verdicts = (judge(name, results.get(name), array, lenient) for name, array in expected.items())
    return max(verdicts, key=lambda verdict: verdict.distance)
