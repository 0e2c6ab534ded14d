"""Cuts an ONNX model at some of its tensors, before any node is translated.

So a node that gelite cannot run does no harm if it is cut away, and no value is folded past a cut.
"""

from collections.abc import Collection, Iterable, Mapping

import onnx
from onnx import helper

from gelite.core.dtypes import int4, int8
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.formats.onnx.importer import specs_of
from gelite.formats.onnx.structure import (
    NodeNames,
    all_nodes,
    downstream,
    in_order,
    reads,
    true_inputs,
)
from gelite.formats.onnx.values import type_of_spec
from gelite.formats.weight_files import WeightFiles
from gelite.graph.model.cutting import Cut

_FLOATS = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)


def cut_proto(
    proto: onnx.ModelProto,
    cut: Cut,
    files: WeightFiles,
    specs: Mapping[str, TensorSpec] | None = None,
) -> None:
    """Change `proto` in place. `specs` are those of the new inputs and outputs, if known."""
    graph = proto.graph
    name_nodes(graph)
    inputs, outputs = ({name: tensor_called(graph, name) for name in side} for side in cut)
    outputs = outputs or {x.name: x.name for x in graph.output}
    if specs is None and inputs:
        specs = specs_of(proto, files)
    declared = {x.name: x for x in (*graph.value_info, *graph.input, *graph.output)}

    def described(name: str, tensor: str) -> onnx.ValueInfoProto:
        spec = specs.get(tensor) if specs else None
        if spec is None or (spec.shape == UNKNOWN_RANK and tensor in declared):
            # What an unknown operator gives is taken for float32, unless the file says.
            known = declared[tensor].type if tensor in declared else _FLOATS
            return onnx.ValueInfoProto(name=name, type=known)
        return helper.make_value_info(name, type_of_spec(spec))

    nodes, needed = _needed(graph, set(inputs.values()), set(outputs.values()))
    first = [
        helper.make_node("Identity", [x], [y], f"{x}/input") for x, y in inputs.items() if x != y
    ]
    last = [
        helper.make_node("Identity", [y], [x], f"{x}/output") for x, y in outputs.items() if x != y
    ]
    new_inputs = [described(*pair) for pair in inputs.items()]
    new_inputs += (x for x in graph.input if x.name in needed)
    graph.CopyFrom(
        helper.make_graph(
            [*first, *nodes, *last],
            graph.name,
            new_inputs,
            [described(*pair) for pair in outputs.items()],
            [x for x in graph.initializer if x.name in needed],
            sparse_initializer=[x for x in graph.sparse_initializer if x.values.name in needed],
        )
    )


def cut_around(graph: onnx.GraphProto, nodes: Collection[str]) -> Cut:
    """The tensors that enter and leave these nodes. What follows from constants stays inside."""
    name_nodes(graph)
    chosen = [node for node in in_order(graph.node) if node.name in nodes]
    varying = downstream(in_order(graph.node), (x.name for x in true_inputs(graph)))
    outputs = [name for node in chosen for name in node.output if name]
    inputs = (name for node in chosen for name in reads(node) if name in varying)
    return Cut.of((name for name in inputs if name not in outputs), outputs)


def with_their_quantisers(
    graph: onnx.GraphProto, nodes: Iterable[str], specs: Mapping[str, TensorSpec]
) -> set[str]:
    """`nodes`, and before an integer layer of AMCT's the AscendQuant that has its offset."""
    name_nodes(graph)
    ordered, chosen = in_order(graph.node), set(nodes)
    quantised = downstream(ordered, (x.output[0] for x in ordered if x.op_type == "AscendQuant"))
    narrow = {x for x in quantised if x in specs and specs[x].dtype in (int8, int4)}
    wanted: set[str] = set()
    for node in reversed(ordered):
        if node.name in chosen or not wanted.isdisjoint(node.output):
            chosen.add(node.name)
            wanted.update(narrow.intersection(node.input))
    return chosen


def name_nodes(graph: onnx.GraphProto) -> None:
    """Write down the names of unnamed nodes, which would change with their positions."""
    names = NodeNames(graph)
    for node, name in [(node, names.of(node)) for node in all_nodes(graph) if not node.name]:
        node.name = name


def tensor_called(graph: onnx.GraphProto, name: str) -> str:
    """By its own name, or as `node:k` or `node`."""
    sources = [x.name for x in graph.input] + [x.name for x in graph.initializer]
    if name in sources or any(name in node.output for node in graph.node):
        return name
    stem, _, index = name.rpartition(":")
    for node in graph.node:
        position = (
            0
            if node.name == name
            else int(index)
            if node.name == stem and index.isdecimal()
            else None
        )
        if position is not None and any(node.output[position : position + 1]):
            return node.output[position]
    raise ArgumentError(f"the main graph has no tensor or node {name!r}")


def _needed(
    graph: onnx.GraphProto, inputs: set[str], outputs: set[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes between these tensors, and all other tensors that those read."""
    nodes, needed = [], outputs - inputs
    for node in reversed(in_order(graph.node)):
        if not needed.isdisjoint(filter(None, node.output)):
            node.output[:] = [f"{x}/replaced" if x in inputs else x for x in node.output]
            needed.update(x for x in reads(node) if x not in inputs)
            nodes.append(node)
    return nodes[::-1], needed
