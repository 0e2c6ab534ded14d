"""A graph at a lower precision, with some nodes kept as they are.

A lowered node rounds its inputs and its outputs. The values stay in the graph's own dtypes, so
what happens inside a node, such as a sum, keeps the precision of float32.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np

from gelite.atc.modes import Coverage, PrecisionMode, Treatment
from gelite.atc.units import units_of
from gelite.core.dtypes import Array, as_dtype, float32, float64, is_float, round_to
from gelite.core.errors import Error
from gelite.graph.graph import Graph, flow_of
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.model.origins import FileNodes
from gelite.graph.run.walk import Visit, walk
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.magnitudes import saturated
from gelite.verify.replay import Adjust, Replay

_HF32_DIGITS = 12  # with the leading one


class Simulation:
    """`expected` is filled by whoever runs the reference."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Array], mode: PrecisionMode) -> None:
        self.flow = flow = flow_of(graph)
        self.mode, self.file_nodes = mode, FileNodes(flow)
        self.sources: dict[str, Array] = {}
        self.expected: Mapping[str, Array] = {}
        dtypes = {}

        def note(step: Visit) -> None:
            for index, array in enumerate(step.outputs):
                dtypes[tensor_name(step.node.name, index)] = array.dtype
            if step.operation is None:
                self.sources[tensor_name(step.node.name)] = step.outputs[0]

        walk(graph, feeds, note)
        self.units = units_of(flow, self.file_nodes, dtypes)
        self.has_float32 = any(x == float32 for x in dtypes.values())
        self.shared = {*flow.outputs, *(x for unit in self.units.values() for x in unit.reads)}
        owners = {part for unit in self.units.values() for part in unit.parts}
        self._parts = [node.name for node in flow.order if node.name in owners]
        self._rounded_sources: dict[str, Array] = {}

    def is_weight(self, tensor: str) -> bool:
        unit = self.units.get(self.file_nodes.producer(tensor))
        folded = bool(unit and unit.folded) and self.mode.coverage is not Coverage.EVERY_TENSOR
        return folded or producer_name(tensor) in self.flow.constants

    def lowers(self, array: Array) -> bool:
        """atc leaves float64 alone."""
        spared = array.dtype == float64 and self.mode.coverage is not Coverage.EVERY_TENSOR
        return is_float(array.dtype) and not spared

    def rounded(self, tensor: str, array: Array) -> Array:
        if tensor in self._rounded_sources or not self.lowers(array):
            return self._rounded_sources.get(tensor, array)
        mode, limited = self.mode, array
        if mode.chip.saturates:
            limited = saturated(array, mode.precision)
        elif mode.clips_weights and self.is_weight(tensor):
            limited = np.where(np.isnan(array), array, saturated(array, mode.precision))
        result = round_to(round_to(limited, mode.precision), array.dtype)
        if tensor in self.sources:
            self._rounded_sources[tensor] = result
        return result

    def adjustments(self, name: str, treatment: Treatment) -> tuple[Adjust, Adjust]:
        """What a node does to the tensors that enter and leave it. Those inside it stay wide."""

        def entering(tensor: str, array: Array) -> Array:
            if self.file_nodes.producer(tensor) == name:
                return array
            if treatment.inputs:
                return self.rounded(tensor, array)
            return _as_hf32(array) if treatment.hf32 and array.dtype == float32 else array

        def leaving(tensor: str, array: Array) -> Array:
            lowered = treatment.outputs and tensor in self.shared
            return self.rounded(tensor, array) if lowered else array

        return entering, leaving

    def replay(self) -> Replay:
        return Replay(self.flow, self._parts, self.sources.__getitem__, self.flow.outputs)

    def outputs(self, kept: Collection[str]) -> list[Verdict]:
        replay, treatments = self.replay(), self.mode.treatments(self.units.values(), kept)
        try:
            for part in self._parts:
                name = self.flow.nodes[part].label
                replay.step(part, *self.adjustments(name, treatments[name]))
        except Error as error:
            return [Verdict(name, (f"the run stopped: {error}",)) for name in self.expected]
        pairs = zip(self.flow.outputs, self.expected.items(), strict=True)
        return [judge(name, replay[tensor], wanted, lenient) for tensor, (name, wanted) in pairs]


def _as_hf32(array: Array) -> Array:
    fraction, exponent = np.frexp(array)
    with np.errstate(all="ignore"):
        return np.asarray(np.ldexp(np.rint(fraction * 2**_HF32_DIGITS), exponent - _HF32_DIGITS))


def output_error(output: Verdict) -> float:
    """The relative distance, or for indices and the like, the share of them that changed."""
    found = output.measurement
    if found and not is_float(as_dtype(output.dtype)) and not found.unmatched:
        return found.different / max(found.elements, 1)
    return math.inf if math.isnan(output.distance) else output.distance
