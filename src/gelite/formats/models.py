"""Loads a model, whichever kind of file holds it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gelite.core.errors import ArgumentTypeError, blaming, file_errors
from gelite.formats.atomic import PathLike
from gelite.formats.ge.reader import read_ge_model
from gelite.formats.tensors.tensor_files import read_tensors
from gelite.formats.weight_files import WeightFiles
from gelite.graph.graph import Graph
from gelite.graph.model.ir import Model
from gelite.graph.model.weights import with_weights

# The field `ir_version`, and the tag of one that may follow it.
_ONNX_START = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")


@file_errors()
def load(
    path: PathLike,
    weights: PathLike | Mapping[str, Any] | None = None,
    *,
    allow_outside_paths: bool = False,
) -> Graph:
    """Read a GE graph (`.air` or text) or an ONNX model, or say all that keeps it from running.

    `weights` is an `.npz` or `.safetensors` file, or a dict. It turns the inputs that it names into
    constants, and gives variables their first values; its other entries are ignored. Files of
    weights that the model points at must lie in its folder, unless `allow_outside_paths`.
    """
    model = read_model(path, weights, allow_outside_paths=allow_outside_paths)
    with blaming(str(path)):
        return Graph(model)


def read_model(
    path: PathLike,
    weights: PathLike | Mapping[str, Any] | None = None,
    *,
    allow_outside_paths: bool = False,
) -> Model:
    """The main graph of any file that holds one, compiled and fused ones included."""
    path = _path(path)
    files = WeightFiles(path.parent, allow_outside_paths)
    with blaming(str(path)):
        if holds_onnx(path):
            from gelite.formats.onnx.reader import read_onnx_model  # `onnx` is slow to import

            model = read_onnx_model(path, files)
        else:
            model = read_ge_model(path, files)
    if weights is None or model.obstacles:
        return model
    tensors = weights if isinstance(weights, Mapping) else read_tensors(_path(weights))
    return with_weights(model, tensors)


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
