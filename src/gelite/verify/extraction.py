"""`extract`: some nodes as a model of their own, with the inputs that they saw."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from gelite.atc.device import Device, Flags, names_a_device
from gelite.atc.simulation import Simulation
from gelite.core.dtypes import Array, round_to
from gelite.core.errors import ArgumentError, file_errors
from gelite.core.settings import use_backend
from gelite.core.tensor_spec import TensorSpec
from gelite.formats.atomic import atomic_folder
from gelite.formats.destinations import PathLike, protecting_inputs
from gelite.formats.ge.writer import save
from gelite.formats.kinds import kind_of
from gelite.formats.models import cut_at, load
from gelite.formats.tensors.tensor_files import write_tensors
from gelite.formats.weight_files import WeightFiles
from gelite.graph.graph import Graph, flow_of, tensor_called
from gelite.graph.model.cutting import Cut
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.model.origins import FileNodes
from gelite.graph.model.problems import some_of
from gelite.verify.arguments import Feeds
from gelite.verify.dumps.dump_comparison import only_run
from gelite.verify.dumps.matching import Matching
from gelite.verify.inference.samples import samples_of

# Writes the model into a folder, given the specs of its tensors, and returns the file.
_Writer: TypeAlias = Callable[[Path, Mapping[str, TensorSpec]], Path]


@file_errors()
@protecting_inputs()
def extract(
    model: PathLike,
    nodes: str | Iterable[str],
    feeds: Feeds = None,
    out: PathLike = "extracted",
    *,
    dump: PathLike | None = None,
    weights: PathLike | Mapping[str, Any] | None = None,
    inputs: str | Iterable[str] | None = None,
    outputs: str | Iterable[str] | None = None,
    allow_outside_paths: bool = False,
    single_rank: bool = False,
    **flags: Unpack[Flags],
) -> Path:
    """Write `nodes` as `model.onnx` or `model.air` into the new folder `out`, and return that file.

    `inputs.npz` has what they receive when the whole model runs on `feeds`: exactly, or on the
    device that `flags` name, or as far as it has them from that device's `dump`. `expected.npz`
    has the reference's results for those inputs. `inputs` and `outputs` cut the whole model first.
    """
    names, path, folder = [nodes] if isinstance(nodes, str) else list(nodes), Path(model), Path(out)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ArgumentError(f"{folder}: it exists; name a new folder")
    graph = load(
        path,
        weights,
        inputs=inputs,
        outputs=outputs,
        allow_outside_paths=allow_outside_paths,
        single_rank=single_rank,
    )
    known = FileNodes(flow_of(graph)).nodes
    if unknown := [name for name in names if not (name in known and known[name].parts)]:
        raise ArgumentError(f"the main graph computes no node {some_of(unknown)}")
    if not names:
        raise ArgumentError("name at least one node")
    if kind_of(path) == "onnx" and not (weights or inputs):
        cut, write = _from_onnx(path, names, WeightFiles(path.parent, allow_outside_paths))
    else:
        cut, write = _from_graph(graph, names)
    values = _values(graph, cut.inputs, feeds, dump, flags)
    with atomic_folder(folder) as draft:
        specs = {name: TensorSpec.of(array) for name, array in values.items()}
        written = write(draft, specs)
        with use_backend("reference"):
            part = load(written)
            seen = {name: values[name] for name in part.inputs}
            expected = part.run(seen)
        write_tensors(draft / "inputs.npz", seen)
        write_tensors(draft / "expected.npz", expected)
    return folder / written.name


def _values(
    graph: Graph, tensors: tuple[str, ...], feeds: Feeds, dump: PathLike | None, flags: Flags
) -> dict[str, Array]:
    flow = flow_of(graph)
    matching = Matching(flow, only_run(Path(dump)).kernels, None) if dump else None
    given = dict(samples_of(graph, feeds, None, Device.of(flags))[0].load())
    given = (matching.feeds() if matching else {}) | given
    results = graph.run(given, tensors)
    values = {name: results[name] for name in tensors}
    if names_a_device(flags):
        simulated = Simulation(graph, Device.of(flags | {"aipp": None})).graph()
        # A fusion may have left nothing of a tensor.
        there = [
            x for x in tensors if producer_name(tensor_called(flow, x)) in flow_of(simulated).nodes
        ]
        fed = {name: round_to(x, simulated.inputs[name].dtype) for name, x in given.items()}
        results = simulated.run(fed, there)
        values |= {name: round_to(results[name], values[name].dtype) for name in there}
    for name, array in values.items():
        if matching and (dumped := matching.tensors.get(tensor := tensor_called(flow, name))):
            seen = dumped.tensor.load(array.shape, matching.plain_format(tensor))
            values[name] = round_to(seen, array.dtype) if seen.shape == array.shape else array
    return values


def _from_onnx(path: Path, nodes: list[str], files: WeightFiles) -> tuple[Cut, _Writer]:
    from gelite.formats.onnx.cutting import cut_around, cut_proto, with_their_quantisers
    from gelite.formats.onnx.importer import specs_of
    from gelite.formats.onnx.reader import read_proto
    from gelite.formats.onnx.writer import write_proto

    proto = read_proto(path)
    inferred = specs_of(proto, files)
    cut = cut_around(proto.graph, with_their_quantisers(proto.graph, nodes, inferred))

    def write(folder: Path, specs: Mapping[str, TensorSpec]) -> Path:
        cut_proto(proto, cut, files, {**inferred, **specs})
        return write_proto(proto, folder / "model.onnx", files, external=False)[0]

    return cut, write


def _from_graph(graph: Graph, nodes: list[str]) -> tuple[Cut, _Writer]:
    flow = flow_of(graph)
    file_nodes, varying = FileNodes(flow), {*flow.inputs, *flow.variables}
    for node in flow.order:
        varying.update(
            [node.name] * (not varying.isdisjoint(map(producer_name, flow.reads(node.name))))
        )
    parts = [part for name in nodes for part in file_nodes.nodes[name].parts]
    reads = (
        x
        for part in parts
        for x in flow.reads(part)
        if producer_name(x) in varying.difference(parts)
    )
    written = (
        tensor
        for name in nodes
        for tensor in file_nodes.nodes[name].outputs
        or [tensor_name(name, at) for at in range(max(flow.operations[name].outputs_read, 1))]
    )
    cut = Cut.of(reads, written)

    def write(folder: Path, specs: Mapping[str, TensorSpec]) -> Path:
        save(Graph(cut_at(flow.model, cut, specs)), folder / "model.air")
        return folder / "model.air"

    return cut, write
