"""Loads a model, whichever kind of file holds it."""

from collections import UserDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, ArgumentTypeError, blaming, file_errors
from gelite.core.system.collector import collector_paused
from gelite.core.tensor_spec import TensorSpec
from gelite.formats.destinations import PathLike, note_read
from gelite.formats.kinds import kind_of
from gelite.formats.weight_files import WeightFiles
from gelite.graph.compile.inference import infer_specs
from gelite.graph.graph import Graph, output_names, tensor_called, trace_flow
from gelite.graph.model.cutting import Cut, cut_model
from gelite.graph.model.ir import Model
from gelite.graph.model.ranks import with_rank_sizes
from gelite.graph.model.weights import with_weights


@file_errors()
@collector_paused(all_stay=True)
def load(
    path: PathLike,
    weights: PathLike | Mapping[str, Any] | None = None,
    *,
    inputs: str | Iterable[str] | None = None,
    outputs: str | Iterable[str] | None = None,
    allow_outside_paths: bool = False,
    single_rank: bool = False,
) -> Graph:
    """Read an ONNX model, a frozen graph, a MindIR file or a GE graph, or say why it cannot run.

    `weights` is an `.npz` or `.safetensors` file, or a dict. It turns the inputs that it names into
    constants, and gives variables their first values; its other entries are ignored. Files of
    weights that the model points at must lie in its folder, unless `allow_outside_paths`.
    The graph holds its own copy of every weight. `single_rank` says that the model is no shard of
    a parallel one, so that its collectives are copies.

    `inputs` and `outputs` cut the model at those tensors, and name its feeds and results.
    """
    model = read_model(
        path,
        weights,
        inputs=inputs,
        outputs=outputs,
        allow_outside_paths=allow_outside_paths,
        single_rank=single_rank,
    )
    with blaming(str(path)):
        return Graph(model)


def as_graph(model: Graph | PathLike) -> Graph:
    return model if isinstance(model, Graph) else load(model)


def read_model(
    path: PathLike,
    weights: PathLike | Mapping[str, Any] | None = None,
    *,
    inputs: str | Iterable[str] | None = None,
    outputs: str | Iterable[str] | None = None,
    allow_outside_paths: bool = False,
    single_rank: bool = False,
) -> Model:
    """The main graph of any file that holds one, compiled and fused ones included."""
    path = _path(path)
    note_read(path)
    files, cut = WeightFiles(path.parent, allow_outside_paths), Cut.of(inputs, outputs)
    with blaming(str(path)):
        model = _read(path, files, cut)
    model = with_rank_sizes(model, single_rank=single_rank)
    if weights is None or model.obstacles:
        return model
    if isinstance(weights, Mapping):
        return with_weights(model, weights)
    from gelite.formats.tensors.tensor_files import open_tensors

    return with_weights(model, _LoadedOnUse(open_tensors(_path(weights))), owned=True)


def _read(path: Path, files: WeightFiles, cut: Cut) -> Model:
    """Each reader is slow to import."""
    match kind_of(path):
        case "onnx":
            from gelite.formats.onnx.reader import read_onnx_model

            return read_onnx_model(path, files, cut)
        case "tensorflow":
            from gelite.formats.tensorflow.reader import read_frozen_graph

            return read_frozen_graph(path, cut)
        case "mindir":
            from gelite.formats.mindir.reader import read_mindir

            model = read_mindir(path, files)
        case "ge":
            from gelite.formats.ge.reader import read_ge_model

            model = read_ge_model(path, files)
    return cut_at(model, cut) if any(cut) and not model.obstacles else model


def cut_at(model: Model, cut: Cut, specs: Mapping[str, TensorSpec] | None = None) -> Model:
    """A model of GE nodes, cut. `specs` are those of its tensors, if more is known than it says."""
    flow = trace_flow(model)
    known = specs or infer_specs(flow)[0]
    inputs, outputs = ({name: tensor_called(flow, name) for name in side} for side in cut)
    if untyped := [name for name, tensor in inputs.items() if tensor not in known]:
        raise ArgumentError(f"the type of {untyped[0]!r} is not known, so it cannot be an input")
    fed = {name: (tensor, known[tensor]) for name, tensor in inputs.items()}
    return cut_model(flow, fed, outputs or output_names(flow))


class _LoadedOnUse(UserDict[str, Any]):
    """The tensors of a file, of which a model may need only a few."""

    def __getitem__(self, name: str) -> Array:
        return self.data[name].load()  # type: ignore[no-any-return]


def _path(path: Any) -> Path:
    try:
        return Path(path)
    except TypeError:
        raise ArgumentTypeError(f"a path must be a str or a Path, got {path!r}") from None
