"""Loads a model, whichever kind of file holds it."""

import re
from collections import UserDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentTypeError, blaming, file_errors
from gelite.formats.destinations import PathLike, note_read
from gelite.formats.ge.reader import read_ge_model
from gelite.formats.tensors.tensor_files import open_tensors
from gelite.formats.weight_files import WeightFiles
from gelite.graph.graph import Graph
from gelite.graph.model.ir import Model
from gelite.graph.model.ranks import with_rank_sizes
from gelite.graph.model.weights import with_weights

# The field `ir_version`, and the tag of one that may follow it.
_ONNX_START = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")


@file_errors()
def load(
    path: PathLike,
    weights: PathLike | Mapping[str, Any] | None = None,
    *,
    allow_outside_paths: bool = False,
    single_rank: bool = False,
) -> Graph:
    """Read a GE graph (`.air` or text) or an ONNX model, or say all that keeps it from running.

    `weights` is an `.npz` or `.safetensors` file, or a dict. It turns the inputs that it names into
    constants, and gives variables their first values; its other entries are ignored. Files of
    weights that the model points at must lie in its folder, unless `allow_outside_paths`.
    The graph holds its own copy of every weight. `single_rank` says that the model is no shard of
    a parallel one, so that its collectives are copies.
    """
    model = read_model(
        path, weights, allow_outside_paths=allow_outside_paths, single_rank=single_rank
    )
    with blaming(str(path)):
        return Graph(model)


def as_graph(model: Graph | PathLike) -> Graph:
    return model if isinstance(model, Graph) else load(model)


def read_model(
    path: PathLike,
    weights: PathLike | Mapping[str, Any] | None = None,
    *,
    allow_outside_paths: bool = False,
    single_rank: bool = False,
) -> Model:
    """The main graph of any file that holds one, compiled and fused ones included."""
    path = _path(path)
    note_read(path)
    files = WeightFiles(path.parent, allow_outside_paths)
    with blaming(str(path)):
        if holds_onnx(path):
            from gelite.formats.onnx.reader import read_onnx_model  # `onnx` is slow to import

            model = read_onnx_model(path, files)
        else:
            model = read_ge_model(path, files)
    model = with_rank_sizes(model, single_rank=single_rank)
    if weights is None or model.obstacles:
        return model
    if isinstance(weights, Mapping):
        return with_weights(model, weights)
    return with_weights(model, _LoadedOnUse(open_tensors(_path(weights))), owned=True)


class _LoadedOnUse(UserDict[str, Any]):
    """The tensors of a file, of which a model may need only a few."""

    def __getitem__(self, name: str) -> Array:
        return self.data[name].load()  # type: ignore[no-any-return]


def holds_onnx(path: Path) -> bool:
    """By its first bytes, so that an ONNX model may have any name."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(_ONNX_START.match(stream.read(3)))


def _path(path: Any) -> Path:
    try:
        return Path(path)
    except TypeError:
        raise ArgumentTypeError(f"a path must be a str or a Path, got {path!r}") from None
