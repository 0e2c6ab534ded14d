"""Writes graphs as `.air` files."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from gelite.core.dtypes import Array, uint8
from gelite.core.errors import ArgumentTypeError, blaming, file_errors
from gelite.formats.atomic import PathLike, atomic_file
from gelite.formats.ge.schema import ModelDef
from gelite.formats.ge.values import Attrs, write_attr, write_descriptor, write_tensor
from gelite.formats.tensors.tensor_files import write_raw
from gelite.graph.graph import Graph, accept_variables, flow_of
from gelite.graph.model.ir import Model, Node, typed_attr

WEIGHT_FOLDER = "air_weight"
LARGEST_EMBEDDED_TOTAL = 1800 << 20  # protobuf cannot hold 2 GiB

_SMALLEST_EXTERNAL = 4096
_PLACE_ATTRS = ("location", "offset", "length")


@file_errors()
def save(graph: Graph, path: PathLike) -> None:
    """Write a graph as a binary `.air` file, with every attribute that it was read with.

    Weights that were given to `load` are written as constants, and variables with their present
    values. Weights that were in files of their own, or all large ones if there are over 1.8 GB,
    go to the folder `air_weight` beside the file.
    """
    if not isinstance(graph, Graph):
        raise ArgumentTypeError(f"graph must be a gelite.Graph, got {type(graph).__name__}")
    flow, path = flow_of(graph), Path(path)
    values = flow.constants | accept_variables(flow, graph.variables)
    too_large = sum(array.nbytes for array in values.values()) > LARGEST_EMBEDDED_TOTAL
    message = _frame(flow.model)
    with atomic_file(path) as stream:
        for node in flow.model.nodes:
            op = message.graph[0].op.add()
            with blaming(f"node {node.name!r}"):
                _write_node(op, node)
                if node.name in values:
                    _write_value(op, values[node.name], path.parent, too_large)
        stream.write(message.SerializeToString(deterministic=True))


def _frame(model: Model) -> Any:
    """The model's message, with an empty main graph."""
    message = ModelDef()
    if model.source is None:
        message.name = model.name
        message.graph.add(name=model.name)
    else:
        message.CopyFrom(model.source)
        message.graph[0].ClearField("op")
    return message


def _write_node(op: Any, node: Node) -> None:
    if node.source is not None:
        op.CopyFrom(node.source)
        if not isinstance(node.attrs, Attrs):  # binding weights renumbers the other inputs
            write_attr(op.attr["index"], node.attrs["index"])
        return
    op.name, op.type = node.name, node.type
    op.input.extend([*(edge or "" for edge in node.inputs), *(f"{x}:-1" for x in node.after)])
    for name, value in node.attrs.items():
        write_attr(op.attr[name], value)
    for desc in node.input_descs:
        write_descriptor(op.input_desc.add(), desc)
    for desc in node.output_descs:
        write_descriptor(op.output_desc.add(), desc)


def _write_value(op: Any, array: Array, folder: Path, too_large: bool) -> None:
    external = op.type == "FileConstant" or bool(typed_attr(Attrs(op), "location", ""))
    external = external or (too_large and array.nbytes >= _SMALLEST_EXTERNAL)
    if op.type != "FileConstant":
        write_tensor(op.attr["value"].t, array, with_data=not external)
    if external:
        place = (_write_weight(array, folder), 0, array.nbytes)
        for name, value in zip(_PLACE_ATTRS, place, strict=True):
            write_attr(op.attr[name], value)


def _write_weight(array: Array, folder: Path) -> str:
    # Named by content, so that a model which this one fails to replace keeps its own weights.
    content = np.ascontiguousarray(array).reshape(-1).view(uint8)
    location = f"{WEIGHT_FOLDER}/{hashlib.sha256(content.data).hexdigest()[:32]}"
    (folder / WEIGHT_FOLDER).mkdir(exist_ok=True)
    with atomic_file(folder / location) as stream:
        write_raw(stream, content)
    return location
