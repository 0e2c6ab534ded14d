"""Writes graphs as `.air` files."""

import hashlib
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gelite.core.dtypes import Array, uint8
from gelite.core.errors import ArgumentTypeError, blaming, file_errors
from gelite.formats.atomic import atomic_file
from gelite.formats.destinations import PathLike, require_destination
from gelite.formats.ge import provenance
from gelite.formats.ge.schema import ModelDef
from gelite.formats.ge.values import Attrs, stored_form, write_attr, write_descriptor, write_tensor
from gelite.formats.tensors.stored import write_raw
from gelite.graph.graph import Graph, accept_variables, flow_of
from gelite.graph.model.ir import (
    INPUT_TYPES,
    Descriptor,
    Model,
    Node,
    output_index,
    producer_name,
    typed_attr,
)
from gelite.graph.model.nesting import PARENT_INDEX

WEIGHT_FOLDER = "air_weight"
LARGEST_EMBEDDED_TOTAL = 1800 << 20  # protobuf cannot hold 2 GiB

_SMALLEST_EXTERNAL = 4096
_PLACE_ATTRS = ("location", "offset", "length")


@file_errors()
def save(graph: Graph, path: PathLike) -> None:
    """Write a graph as a binary `.air` file, with every attribute that it was read with.

    Weights that were given to `load` are written as constants, and variables with their present
    values. Weights that were in files of their own, or all large ones if there are over 1.8 GB,
    go to the folder `air_weight` beside the file. An ONNX model is written as the GE nodes that
    it was lowered to, and keeps its names.
    """
    if not isinstance(graph, Graph):
        raise ArgumentTypeError(f"graph must be a gelite.Graph, got {type(graph).__name__}")
    require_destination(path, "a GE graph", binary=True)
    flow, path = flow_of(graph), Path(path)
    model = flow.model
    values = {"": flow.constants | accept_variables(flow, graph.variables)}
    values |= {name: _values(subgraph) for name, subgraph in model.subgraphs.items() if name}
    total = sum(array.nbytes for arrays in values.values() for array in arrays.values())
    message = _frame(model)
    frames = {**{each.name: each for each in reversed(message.graph[1:])}, "": message.graph[0]}
    with atomic_file(path) as stream:
        for name, arrays in values.items():
            frames[name].ClearField("op")
            for node in _as_subgraph(name, model) if name else model.nodes:
                op = frames[name].op.add()
                with blaming(f"node {node.name!r}"):
                    _write_node(op, node)
                    if node.name in arrays:
                        too_large = total > LARGEST_EMBEDDED_TOTAL
                        _write_value(op, arrays[node.name], path.parent, too_large)
        stream.write(message.SerializeToString(deterministic=True))


def _values(model: Model) -> dict[str, Array]:
    return {node.name: node.value for node in model.nodes if node.value is not None}


def _frame(model: Model) -> Any:
    """The model's message, whose graphs are yet to be given their nodes."""
    message = ModelDef()
    if isinstance(model.source, ModelDef):
        message.CopyFrom(model.source)
        return message
    message.name = model.name
    main = message.graph.add(name=model.name)
    for name, value in provenance.graph_attrs(model).items():
        write_attr(main.attr[name], value)
    for name in model.subgraphs:
        message.graph.add(name=name)
    return message


def _as_subgraph(name: str, model: Model) -> Sequence[Node]:
    """Its nodes, ending in a NetOutput that tells GE where in the parent each output goes."""
    subgraph = model.subgraphs[name]
    if subgraph.source is not None:
        return subgraph.nodes
    nodes = {node.name: node for node in subgraph.nodes if node.type != "NetOutput"}
    ends = [node for node in subgraph.nodes if node.type == "NetOutput"]
    end = ends[0] if ends else Node(f"{name}/NetOutput", "NetOutput")
    descs = []
    for position, tensor in enumerate(subgraph.outputs):
        known = nodes[producer_name(tensor)].output_descs[output_index(tensor) :]
        descs.append(replace(known[0] if known else Descriptor(), attrs={PARENT_INDEX: position}))
    return [*nodes.values(), replace(end, inputs=subgraph.outputs, input_descs=tuple(descs))]


def _write_node(op: Any, node: Node) -> None:
    if node.source is not None:
        op.CopyFrom(node.source)
        if isinstance(node.attrs, ChainMap):  # see `Node.with_attrs`
            for name in {name for changes in node.attrs.maps[:-1] for name in changes}:
                write_attr(op.attr[name], node.attrs[name])
        return
    op.name, op.type = node.name, node.type
    op.input.extend([*(edge or "" for edge in node.inputs), *(f"{x}:-1" for x in node.after)])
    op.subgraph_name.extend(node.subgraphs)
    for name, value in {**node.attrs, **provenance.node_attrs(node)}.items():
        with blaming(f"attribute {name}"):
            write_attr(op.attr[name], value)
    # GE's compiler reads the type of an input from both sides of its node.
    for desc in node.output_descs if node.type in INPUT_TYPES else node.input_descs:
        write_descriptor(op.input_desc.add(), desc)
    for desc in node.output_descs:
        write_descriptor(op.output_desc.add(), desc)


def _write_value(op: Any, array: Array, folder: Path, too_large: bool) -> None:
    external = op.type == "FileConstant" or bool(typed_attr(Attrs(op), "location", ""))
    external = external or (too_large and array.nbytes >= _SMALLEST_EXTERNAL)
    if op.type != "FileConstant":
        write_tensor(op.attr["value"].t, array, with_data=not external)
    if external:
        stored = stored_form(array)
        place = (_write_weight(stored, folder), 0, stored.nbytes)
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
