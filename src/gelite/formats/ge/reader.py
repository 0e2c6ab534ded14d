"""Reads graph files into models, and models into graphs that run."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

from gelite.core.dtypes import Array, as_dtype
from gelite.core.errors import (
    ArgumentTypeError,
    Error,
    FormatError,
    UnsupportedError,
    blaming,
    file_errors,
)
from gelite.formats.atomic import PathLike
from gelite.formats.ge import provenance
from gelite.formats.ge.parser import GraphFile, holds_onnx, parse_graph_file
from gelite.formats.ge.schema import ModelDef
from gelite.formats.ge.values import Attrs, read_descriptor, read_tensor, stored_dtype
from gelite.formats.ge.weight_files import WeightFiles
from gelite.formats.tensors.tensor_files import read_tensors
from gelite.graph.graph import Graph
from gelite.graph.model.ir import (
    CONSTANT_TYPES,
    SCHEDULING_TYPES,
    VARIABLE_TYPES,
    Model,
    Node,
    typed_attr,
)
from gelite.graph.model.nesting import PARENT_INDEX
from gelite.graph.model.pytorch_names import with_pytorch_nodes
from gelite.graph.model.weights import with_weights

MAX_NODES = 5_000_000

_CONTROL_SUFFIX = ":-1"
_FUSED = (
    "this graph was dumped after fusion, when a node's type no longer says what it computes; "
    "supply the .air file, or a dump of an early stage (DUMP_GRAPH_LEVEL=4)"
)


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
    if holds_onnx(path):
        from gelite.formats.onnx.reader import read_onnx_model  # `onnx` is slow to import

        with blaming(str(path)):
            model = read_onnx_model(path, allow_outside_paths=allow_outside_paths)
        return _weighted(model, weights)
    with blaming(str(path)):
        file = parse_graph_file(path)
        if not file.message.graph or not file.message.graph[0].op:
            raise FormatError("the graph has no nodes")
        if sum(len(graph.op) for graph in file.message.graph) > MAX_NODES:
            raise FormatError(f"a graph may have at most {MAX_NODES} nodes")
        model = _model(file, WeightFiles(path.parent, allow_outside_paths))
    return _weighted(model, weights)


def _model(file: GraphFile, files: WeightFiles) -> Model:
    values = [
        [None if file.compiled else _take_value(op, files) for op in graph.op]
        for graph in file.message.graph
    ]
    # Only a copy gives back the memory of the data that was taken out.
    message = ModelDef()
    message.CopyFrom(file.message)
    main, *others = (
        Model(graph.name, tuple(map(_node, graph.op, taken)), tuple(graph.output), source=graph)
        for graph, taken in zip(message.graph, values, strict=True)
    )
    fused = any(_is_fused(node) for graph in (main, *others) for node in graph.nodes)
    model = replace(
        main,
        name=main.name or message.name,
        nodes=with_pytorch_nodes(main.nodes),
        outputs=tuple(tensor for tensor, _ in _returned(main)),
        kind=file.kind,
        obstacles=file.obstacles or (_FUSED,) * fused,
        source=message,
        subgraphs={graph.name: _as_subgraph(graph) for graph in reversed(others)},
    )
    return provenance.restored_model(model, Attrs(main.source))


def _returned(graph: Model) -> list[tuple[str, int]]:
    """The outputs as the file lists them, each with its position among those of a parent node."""
    ends = [node for node in graph.nodes if node.type == "NetOutput"]
    marked = [
        (tensor, desc.attrs if desc else {}, PARENT_INDEX)
        for node in ends
        for tensor, desc in zip_longest(node.inputs, node.input_descs)
    ]
    if not ends:
        returns = (node for node in graph.nodes if node.type == "_Retval")
        marked = [(tensor, x.attrs, "retval_index") for x in returns for tensor in x.inputs]
        marked = marked or [(tensor, {}, "") for tensor in graph.outputs]
    fed = [(tensor, attrs, key) for tensor, attrs, key in marked if tensor]
    return [(tensor, typed_attr(attrs, key, at)) for at, (tensor, attrs, key) in enumerate(fed)]


def _as_subgraph(graph: Model) -> Model:
    returned = sorted(_returned(graph), key=itemgetter(1))
    positions = [position for _, position in returned]
    orderly = positions == list(range(len(positions)))
    reason = f"its outputs must stand for those of the parent, each once, got {positions[:20]}"
    outputs = tuple(tensor for tensor, _ in returned)
    return replace(graph, outputs=outputs, obstacles=() if orderly else (reason,))


def _weighted(model: Model, weights: PathLike | Mapping[str, Any] | None) -> Model:
    if weights is None or model.obstacles:
        return model
    tensors = weights if isinstance(weights, Mapping) else read_tensors(_path(weights))
    return with_weights(model, tensors)


def _path(path: Any) -> Path:
    try:
        return Path(path)
    except TypeError:
        raise ArgumentTypeError(f"a path must be a str or a Path, got {path!r}") from None


def _node(op: Any, value: Array | Error | None) -> Node:
    attrs = Attrs(op)
    edges = list(op.input)
    node = Node(
        op.name,
        typed_attr(attrs, "original_type", op.type) if op.type == "FrameworkOp" else op.type,
        tuple(edge or None for edge in edges if not edge.endswith(_CONTROL_SUFFIX)),
        attrs,
        tuple(x.removesuffix(_CONTROL_SUFFIX) for x in edges if x.endswith(_CONTROL_SUFFIX)),
        tuple(map(read_descriptor, op.input_desc)),
        tuple(map(read_descriptor, op.output_desc)),
        _without_spare_slots(list(op.subgraph_name)),
        None if isinstance(value, Error) else value,
        value if isinstance(value, Error) else None,
        op,
    )
    return provenance.restored_node(node)


def _without_spare_slots(names: list[str]) -> tuple[str, ...]:
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def _is_fused(node: Node) -> bool:
    names: tuple[Any, ...] = typed_attr(node.attrs, "_input_name_key", ())
    rewritten = "_datadump_original_op_names" in node.attrs and node.type not in SCHEDULING_TYPES
    return rewritten or any(type(name) is str and name == "__input0" for name in names)


def _take_value(op: Any, files: WeightFiles) -> Array | Error | None:
    """The data of a constant or a variable, removed from the message; or why there is none."""
    try:
        if op.type in CONSTANT_TYPES:
            return _constant(op, files)
        stored = "value" in op.attr and (op.attr["value"].t.data or "location" in op.attr)
        if op.type in VARIABLE_TYPES and stored:
            return _constant(op, files)
    except Error as error:
        return error.with_traceback(None)
    return None


def _constant(op: Any, files: WeightFiles) -> Array:
    attrs = Attrs(op)
    if op.type == "ConstPlaceHolder":
        raise UnsupportedError(
            "a ConstPlaceHolder holds only an address on the device; give its value among the "
            "weights, under the node's name"
        )
    if op.type == "FileConstant":
        shape = () if attrs.get("shape") is None else attrs["shape"]
        if not isinstance(shape, tuple) or not all(type(dim) is int for dim in shape):
            raise FormatError(f"shape must be a list of ints, got {shape!r}")
        return files.read(attrs, shape, as_dtype(attrs.get("dtype")))
    if "value" not in attrs or not op.attr["value"].HasField("t"):
        raise UnsupportedError(
            "the constant has no value, as in a dump whose weights were stripped; "
            "dump the graph again with DUMP_GE_GRAPH=1, or supply the .air file"
        )
    tensor = op.attr["value"].t
    if typed_attr(attrs, "location", "") and not tensor.data:
        return files.read(attrs, tuple(tensor.desc.shape.dim), stored_dtype(tensor.desc))
    array = read_tensor(tensor)
    tensor.ClearField("data")
    return array
