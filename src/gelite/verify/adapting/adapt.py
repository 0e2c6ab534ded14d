"""`adapt`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from onnx import GraphProto, ModelProto, helper

from gelite.atc.chips import chip_named
from gelite.atc.command import SOME_CHIP, atc_command
from gelite.atc.device import Device, Flags
from gelite.atc.findings import Finding
from gelite.atc.onnx.mending import Mending, mend
from gelite.atc.onnx.tidying import fix_shapes
from gelite.atc.simulation import Simulation
from gelite.core.errors import (
    ArgumentError,
    blaming,
    file_errors,
)
from gelite.core.tensor_spec import UNKNOWN_RANK, Shape
from gelite.formats.destinations import PathLike, note_read, protecting_inputs, require_destination
from gelite.formats.kinds import kind_of
from gelite.formats.onnx.cutting import cut_proto, name_nodes
from gelite.formats.onnx.reader import read_proto
from gelite.formats.onnx.structure import (
    all_nodes,
    defined_names,
    needed_nodes,
    reads,
)
from gelite.formats.onnx.values import spec_of
from gelite.formats.onnx.writer import has_external_data, write_proto
from gelite.formats.weight_files import WeightFiles
from gelite.graph.graph import Graph
from gelite.graph.model.cutting import Cut
from gelite.graph.model.problems import some_of
from gelite.verify.adapting.proof import (
    Proof,
    prove,
    runnable_part,
    samples_for,
    unrunnable_nodes,
)
from gelite.verify.arguments import Feeds, as_feeds


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` has done. If the proof has found a `fault`, there are no `files`.

    `unproved` has the nodes that gelite cannot run, so that nothing from them on was compared.
    """

    files: list[Path]
    command: str
    nodes: tuple[int, int]
    mending: Mending
    proof: Proof
    unproved: list[str]
    notes: list[str]

    @property
    def unmended(self) -> list[Finding]:
        """What atc will still refuse, or interpret differently."""
        return [x for x in self.mending.findings if x.certain]

    @property
    def passed(self) -> bool:
        return not (self.proof.fault or self.unmended or self.unproved)


@file_errors()
@protecting_inputs()
def adapt(
    model: PathLike,
    out: PathLike,
    feeds: Feeds | Callable[[Graph], Feeds] = None,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    opset: int | None = None,
    inputs: str | Iterable[str] | None = None,
    outputs: str | Iterable[str] | None = None,
    seed: int = 0,
    allow_outside_paths: bool = False,
    **flags: Unpack[Flags],
) -> Adaptation:
    """Write to `out` an ONNX model that atc takes, and that means what `model` does.

    `shapes` fixes the sizes of inputs, and `inputs` and `outputs` cut the model as for `load`. Both
    models run on `feeds`, or on inputs drawn from `seed`, and if they differ nothing is written.
    `feeds` may be a function of the model's graph. `flags` are those of `gelite.atc.simulate`, and
    go into the atc command.
    """
    path, out = Path(model), Path(out)
    note_read(path)
    require_destination(out, "an ONNX model", binary=True)
    device, files = Device.of(flags), WeightFiles(path.parent, allow_outside_paths)
    with blaming(str(path)):
        proto = _read(path, files, Cut.of(inputs, outputs), shapes or {})
        external, count = has_external_data(proto), _count(proto)
        unproved, compared = _compared_tensors(proto, files)
        original = runnable_part(proto, files, compared)
        given = as_feeds(feeds(original) if callable(feeds) else feeds)
        samples = samples_for(original, given, seed)
        with _returning(proto.graph, compared):
            mending = mend(proto, files, opset)
        adapted = runnable_part(proto, files, compared)
        proof = prove(original, adapted, samples)
    sizes, notes = _input_shapes(proto, samples[0].feeds, flags)
    if not unproved and any(x not in (None, True) for name, x in flags.items() if name != "soc"):
        notes += _of_the_flags(Simulation(adapted, device), mending)
    notes += [f"{x.type} node {x.node!r}: {x.reason}." for x in mending.findings if not x.certain]
    if proof.empty:
        notes.append(f"{some_of(proof.empty)} had no finite values to compare; try other inputs.")
    command = atc_command(out, sizes, _by_node(proto.graph), flags)
    written = [] if proof.fault else write_proto(proto, out, files, external=external)
    return Adaptation(written, command, (count, _count(proto)), mending, proof, unproved, notes)


def _read(
    path: Path, files: WeightFiles, cut: Cut, shapes: Mapping[str, Sequence[int]]
) -> ModelProto:
    if path.is_file() and kind_of(path) != "onnx":
        raise ArgumentError("only an ONNX model can be adapted")
    proto = read_proto(path)
    name_nodes(proto.graph)
    if any(cut):
        cut_proto(proto, cut, files)
    fix_shapes(proto.graph, shapes)
    return proto


def _count(proto: ModelProto) -> int:
    return sum(1 for _ in all_nodes(proto.graph))


def _compared_tensors(proto: ModelProto, files: WeightFiles) -> tuple[list[str], list[str]]:
    """The nodes that gelite cannot run, and the tensors that it can compare: the outputs, or else
    what enters those nodes and their followers."""
    graph = proto.graph
    beyond, refused = unrunnable_nodes(proto, files)
    beyond = needed_nodes(beyond, (x.name for x in graph.output))
    unknown = {name for node in beyond for name in node.output}
    ends = [*(x.name for x in graph.output), *(name for node in beyond for name in reads(node))]
    known = {*defined_names(graph), *(x.name for x in graph.input)} - unknown
    compared = (name for name in ends if name in known)
    return [x.name for x in beyond if x.name in refused], list(dict.fromkeys(compared))


@contextmanager
def _returning(graph: GraphProto, tensors: Sequence[str]) -> Iterator[None]:
    """Make tensors outputs for a while, so that they keep their names."""
    own = {x.name for x in graph.output}
    count = len(graph.output)
    graph.output.extend(helper.make_empty_tensor_value_info(x) for x in tensors if x not in own)
    yield
    del graph.output[count:]


def _by_node(graph: GraphProto) -> dict[str, str]:
    found = {x: f"{node.name}:{at}" for node in graph.node for at, x in enumerate(node.output)}
    return {x.name: found.get(x.name, f"{x.name}:0") for x in graph.output}


def _input_shapes(
    proto: ModelProto, sample: Mapping[str, Any], flags: Flags
) -> tuple[dict[str, Shape], list[str]]:
    """For the command, with notes on what its user must look at."""
    shapes = {x.name: spec_of(x.type).shape for x in proto.graph.input}
    tried = {name: np.shape(x) for name, x in sample.items()}
    notes = [f"Write the name of your chip instead of {SOME_CHIP}, or name it with --soc."] * (
        not flags.get("soc")
    )
    if unfit := [name for name in shapes if ";" in name]:
        notes.append(f"atc cannot read a name with a semicolon, as {some_of(unfit)} has.")
    if opened := [name for name, shape in shapes.items() if min(shape, default=0) < 0]:
        must_fix = chip_named(flags.get("soc")).family == "310B" or flags.get("aipp")
        fixed = {
            x: tried[x] for x in opened if x in tried and (must_fix or shapes[x] == UNKNOWN_RANK)
        }
        shapes |= fixed
        given = (
            "those that were tried, as atc needs fixed ones here" if fixed else "-1 for any size"
        )
        notes.append(f"The sizes of {some_of(opened)} are dynamic, and the command has {given}.")
        notes.append("--shape fixes sizes in the file, which lets more of it be folded.")
    return shapes, notes


def _of_the_flags(simulation: Simulation, mending: Mending) -> list[str]:
    """Refuses what atc cannot build, and notes what the user's files no longer match."""
    notes = [x for x in simulation.graph().notes if "match no node" in x]
    changed = {name for names in mending.rewritten.values() for name in names}
    if split := [name for name in simulation.device.keep_entries if name in changed]:
        notes.append(
            f"keep_dtype names {some_of(split)}, which became several nodes; audit the new file."
        )
    return notes
