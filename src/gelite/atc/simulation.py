"""`simulate`: a model as a device would compute it. See the note in `gelite.atc.rewriting`."""

import copy
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Unpack

from gelite.atc import type_lists
from gelite.atc.aipp import stages_for
from gelite.atc.device import Device, Flags, names_a_device
from gelite.atc.fusions import fuse
from gelite.atc.kernels import Kernel, KernelGraph
from gelite.atc.modes import Coverage, PrecisionMode, Treatment
from gelite.atc.precision_files import TYPE_PREFIX
from gelite.atc.rewriting import Port, Rewritten, Settings, rewritten
from gelite.core.dtypes import HALVES, DType, float16, float32, is_float
from gelite.core.errors import ArgumentError, file_errors
from gelite.formats.destinations import PathLike
from gelite.formats.models import as_graph
from gelite.graph.graph import Graph, flow_of, output_names
from gelite.graph.model.ir import tensor_name
from gelite.graph.model.problems import some_of
from gelite.ops.elementwise.rounding import HF32


class SimulatedGraph(Graph):
    """A graph with a device's roundings. `notes` say what was assumed, and what matched nothing."""

    notes: tuple[str, ...] = ()


@file_errors()
def simulate(model: Graph | PathLike, **flags: Unpack[Flags]) -> SimulatedGraph:
    """A graph that computes `model` as it would be compiled by atc with these flags.

    `soc` is the chip, such as `"Ascend310P3"`, and `precision_mode` is by default `force_fp16`.
    `keep_dtype` is atc's file or a list of its lines, and `modify_mixlist` its JSON file.
    `weight_clip` and `allow_hf32` are atc's switches. The inputs and outputs stay as they are,
    unless `input_fp16_nodes`, `output_type` or the configuration file `aipp` changes them.
    What the chip cannot build is refused.
    """
    return Simulation(as_graph(model), Device.of(flags)).graph()


def as_compiled(graph: Graph, flags: Flags) -> Graph:
    """`graph` with the interface that `flags` ask for, and simulated only if they name a device."""
    device = Device.of(flags, exact=not names_a_device(flags))
    changes = device.mode or device.float16_inputs or device.output_types or device.aipp
    return Simulation(graph, device).graph() if changes else graph


class Simulation:
    """One model on one device, from which graphs with other choices of kept nodes are cheap."""

    def __init__(self, original: Graph, device: Device) -> None:
        self.original, self.device = original, device
        self.main = KernelGraph(flow_of(original))
        if device.mode and device.mode.name:
            for graph in self.main.with_nested():
                fuse(graph, device.mode.chip)
        self.kernels = [kernel for graph in self.main.with_nested() for kernel in graph.kernels]
        self.members = {x.name: x for kernel in self.kernels for x in kernel.members}
        self._matches = {entry: self._matching(entry) for entry in device.keep_entries}
        self.kept = frozenset[str]().union(*self._matches.values())
        self._settings = Settings(
            {},
            widens=bool(device.mode),
            saturates=bool(device.mode and device.mode.chip.saturates),
            clips_weights=device.clips_weights,
            inputs=self._ports(),
            outputs=self._output_types(),
        )

    def in_mode(self, mode: PrecisionMode) -> "Simulation":
        """The same, in another mode of the same chip."""
        other = copy.copy(self)
        other.device = replace(self.device, mode=mode)
        return other

    def treatments(self, kept: Collection[str] = ()) -> dict[Kernel, Treatment]:
        """Those of every kernel, with the nodes `kept` beside those of the flags."""
        if (mode := self.device.mode) is None:
            return {}
        kept, main, types = self.kept.union(kept), self.main, self._settings.outputs
        dtypes = ((x, types.get(at, main.dtype(x))) for at, x in enumerate(main.flow.outputs))
        wide = [tensor for tensor, dtype in dtypes if dtype == float32]
        chosen = mode.treatments(main, kept, [*map(tensor_name, self._settings.inputs)], wide)
        for graph in main.subgraphs.values():
            chosen |= mode.treatments(graph, kept)
        return chosen

    def graph(self, kept: Collection[str] = (), headroom: float = 1) -> SimulatedGraph:
        treatments = self.treatments(kept)
        settings = replace(self._settings, treatments=treatments, headroom=headroom)
        graph = SimulatedGraph(rewritten(self.main, settings)[""].model)
        graph.variables = {name: x.copy() for name, x in self.original.variables.items()}
        graph.notes = (*self._unmatched(), *self._assumptions(treatments))
        return graph

    def by_kernel(self, treatments: dict[Kernel, Treatment] | None) -> dict[str, Rewritten]:
        """The graphs behind the original interface. Without `treatments`, nothing is rounded or
        fused, and what the model has in 16 bits is float32, outputs included."""
        if treatments is not None:
            settings = replace(self._settings, treatments=treatments, inputs={}, outputs={})
            return rewritten(self.main, settings)
        dtypes = enumerate(map(self.main.dtype, self.main.flow.outputs))
        wide = {index: float32 for index, dtype in dtypes if dtype in HALVES}
        return rewritten(
            self.main, Settings({}, fuses=False, outputs=wide, weights=self._settings.weights)
        )

    @cached_property
    def exact(self) -> Graph:
        """The model with at least float32's range and precision."""
        specs = (x for graph in self.main.with_nested() for x in graph.specs.values())
        if not any(spec.dtype in HALVES for spec in specs):
            return self.original
        graph = Graph(self.by_kernel(None)[""].model)
        graph.variables = self.original.variables
        return graph

    def _matching(self, entry: str) -> list[str]:
        """The nodes that a line of a keep_dtype file means. Types count before fusion and after."""
        if not entry.startswith(TYPE_PREFIX):
            return [entry] if entry in self.members else []
        type = entry.removeprefix(TYPE_PREFIX).strip()
        pairs = ((kernel, member) for kernel in self.kernels for member in kernel.members)
        found = [x.name for kernel, x in pairs if type in (*kernel.ge_types, *x.ge_types)]
        # To atc, other lines that match nothing are worth only a warning.
        if not found and not (type[:1].isupper() and type.isascii() and type.isalnum()):
            raise ArgumentError(f"keep_dtype: {entry!r} names no GE type, such as MatMulV2")
        return found

    def _ports(self) -> dict[str, Port]:
        inputs, device = self.original.inputs, self.device
        stages = stages_for(device.aipp, self.original) if device.aipp else {}
        ports = {name: Port(stage.static_source(), stage.record) for name, stage in stages.items()}
        for name in device.float16_inputs:
            if name not in inputs or not is_float(inputs[name].dtype):
                floats = some_of([x for x, spec in inputs.items() if is_float(spec.dtype)], 10)
                raise ArgumentError(
                    f"input_fp16_nodes: {name!r} is no float input; those are: {floats or 'none'}"
                )
            if name in stages:
                raise ArgumentError(f"input {name!r} has AIPP, so it cannot be fed as float16")
            ports[name] = Port(inputs[name].with_dtype(float16))
        return ports

    def _output_types(self) -> dict[int, DType]:
        found: dict[int, DType] = {}
        flow, outputs = self.main.flow, output_names(self.main.flow)
        for name, dtype in self.device.output_types:
            node, _, index = name.rpartition(":")
            known = node in self.main.file_nodes.nodes and index.isdecimal()
            tensor = self.main.file_nodes.tensor(node, int(index)) if known else outputs.get(name)
            places = [at for at, x in enumerate(flow.outputs) if not name or x == tensor]
            if not places:
                raise ArgumentError(
                    f"output_type: {name!r} is no output; they are {some_of(list(outputs), 10)}"
                )
            found |= dict.fromkeys(places, dtype)
        return found

    def _unmatched(self) -> Iterator[str]:
        if lines := [entry for entry, nodes in self._matches.items() if not nodes]:
            yield f"These lines of keep_dtype match no node: {some_of(lines)}."
        if self.device.mode and (mixlist := self.device.mode.mixlist):
            listed = {*mixlist.added, *mixlist.removed}
            if absent := sorted(listed.difference(*(x.ge_types for x in self.kernels))):
                yield f"These types of modify_mixlist match no node: {some_of(absent)}."

    def _assumptions(self, treatments: dict[Kernel, Treatment]) -> Iterator[str]:
        """Only those that this model depends on."""
        if (mode := self.device.mode) is None or not mode.name:
            return
        chip, live = mode.chip, {x: each for x, each in treatments.items() if not x.folded}
        if not chip.name:
            yield "No chip is named, so an overflow gives inf, and every kernel is taken to exist."
        if mode.coverage is Coverage.LISTED and not type_lists.has_lists(chip):
            yield f"Assumed: the mixed lists are those of the {type_lists.USUAL_FAMILY} family."
        if mode.coverage is Coverage.LISTED:
            yield "Assumed: a gray node whose inputs differ in type follows the first of them."
        if any(x.ge_type == "LayerNorm" and each.outputs for x, each in live.items()):
            yield "Assumed: a LayerNorm kernel computes in float32 inside."
        if any(x.ge_type == "AscendDequant" and x.body for x in live):
            yield "Assumed: AscendDequant reads the top 19 bits of a scale."
        if any(each.inputs == HF32 for each in live.values()):
            yield "Assumed: HF32 rounds to nearest."
        if spelled := {x.members[0].type for x in live if not x.members[0].ge_types}:
            yield f"Assumed: {some_of(sorted(spelled))}, which atc does not take, are spelled out."
        lacking = [x.name for x in live if not type_lists.has_kernel(x.ge_type, float32, chip)]
        if mode.coverage is Coverage.NOTHING and lacking:
            yield f"Assumed: the AI CPU computes {some_of(lacking)} in float32."
