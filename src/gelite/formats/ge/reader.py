"""Reads GE's graph files into models."""

from dataclasses import replace
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

from gelite.core.dtypes import Array, DType, as_dtype
from gelite.core.errors import Error, FormatError, UnsupportedError
from gelite.core.tensor_spec import Shape
from gelite.formats.ge import provenance
from gelite.formats.ge.parser import GraphFile, parse_graph_file
from gelite.formats.ge.schema import ModelDef
from gelite.formats.ge.values import Attrs, read_descriptor, read_tensor, stored_dtype
from gelite.formats.weight_files import WeightFiles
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

MAX_NODES = 5_000_000

_CONTROL_SUFFIX = ":-1"
_FUSED = (
    "this graph was dumped after fusion, when a node's type no longer says what it computes; "
    "supply the .air file, or a dump of an early stage (DUMP_GRAPH_LEVEL=4)"
)


def read_ge_model(path: Path, files: WeightFiles) -> Model:
    file = parse_graph_file(path)
    if not file.message.graph or not file.message.graph[0].op:
        raise FormatError("the graph has no nodes")
    if sum(len(graph.op) for graph in file.message.graph) > MAX_NODES:
        raise FormatError(f"a graph may have at most {MAX_NODES} nodes")
    return _model(file, files)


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


def _node(op: Any, value: Array | Error | None) -> Node:
    attrs = Attrs(op)
    edges = list(op.input)
    node = Node(
        op.name,
        typed_attr(attrs, "original_type", op.type) if op.type == "FrameworkOp" else op.type,
        inputs=tuple(edge or None for edge in edges if not edge.endswith(_CONTROL_SUFFIX)),
        attrs=attrs,
        after=tuple(x.removesuffix(_CONTROL_SUFFIX) for x in edges if x.endswith(_CONTROL_SUFFIX)),
        input_descs=tuple(map(read_descriptor, op.input_desc)),
        output_descs=tuple(map(read_descriptor, op.output_desc)),
        subgraphs=_without_spare_slots(list(op.subgraph_name)),
        value=None if isinstance(value, Error) else value,
        fault=value if isinstance(value, Error) else None,
        source=op,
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
        return _from_file(attrs, files, shape, as_dtype(attrs.get("dtype")))
    if "value" not in attrs or not op.attr["value"].HasField("t"):
        raise UnsupportedError(
            "the constant has no value, as in a dump whose weights were stripped; "
            "dump the graph again with DUMP_GE_GRAPH=1, or supply the .air file"
        )
    tensor = op.attr["value"].t
    if typed_attr(attrs, "location", "") and not tensor.data:
        return _from_file(attrs, files, tuple(tensor.desc.shape.dim), stored_dtype(tensor.desc))
    array = read_tensor(tensor)
    tensor.ClearField("data")
    return array


def _from_file(attrs: Attrs, files: WeightFiles, shape: Shape, dtype: DType) -> Array:
    location = typed_attr(attrs, "location", "") or typed_attr(attrs, "file_path", "")
    if not location:
        raise UnsupportedError(
            "the constant names no file (a file_id needs a table that the model lacks); "
            "give its value among the weights, under the node's name"
        )
    offset, length = attrs.get("offset", 0), attrs.get("length") or None
    return files.read(location, shape, dtype, offset=offset, length=length)
