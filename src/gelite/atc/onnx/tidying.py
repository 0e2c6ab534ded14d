"""Puts a model's names, functions, declarations and imports in the order that atc needs."""

from collections.abc import Mapping, Sequence
from functools import partial

import onnx
from onnx import GraphProto, ModelProto, helper, numpy_helper

from gelite.atc.onnx.editing import Editor
from gelite.atc.onnx.nodes import SeenNode
from gelite.atc.onnx.plugins import opsets_with_plugin
from gelite.core.errors import ArgumentError
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.formats.onnx.cutting import name_nodes
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.structure import (
    all_graphs,
    all_nodes,
    domain_of,
    in_order,
    needed_nodes,
    opsets_of,
    reads,
    replace_nodes,
    subgraphs,
    true_inputs,
)
from gelite.formats.onnx.values import number_of, read_sparse_tensor, spec_of
from gelite.formats.onnx.writing import current_writer, rename
from gelite.formats.weight_files import WeightFiles
from gelite.graph.frontend.names import Names
from gelite.graph.model.problems import some_of

_WITH_OPTIONAL_OUTPUTS = ("Dropout", "LayerNormalization", "MaxPool")


def tidy(model: ModelProto, files: WeightFiles) -> int:
    """Make the model one sorted graph with unique names. Returns how many nodes were renamed."""
    name_nodes(model.graph)
    for graph in all_graphs(model.graph):
        replace_nodes(graph, in_order(graph.node))
        for sparse in graph.sparse_initializer:
            dense = numpy_helper.from_array(read_sparse_tensor(sparse, files), sparse.values.name)
            graph.initializer.append(dense)
        graph.ClearField("sparse_initializer")
    inputs = true_inputs(model.graph)
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    rename(model.graph, Names().claim)
    _inline_functions(model, files)
    renamed = 0
    for graph in all_graphs(model.graph):
        taken = {x.name for x in graph.input}
        names = Names([*taken, *(x.name for x in graph.node)])
        for node in graph.node:
            if node.name in taken:
                node.name, renamed = names.claim(node.name), renamed + 1
            taken.add(node.name)
            # The vendor's operators have plugins in the standard domain too, which needs no import.
            vendors = opsets_with_plugin(node.domain, node.op_type) and opsets_with_plugin(
                "", node.op_type
            )
            if vendors or not domain_of(node.domain):
                node.ClearField("domain")
    return renamed


def _inline_functions(model: ModelProto, files: WeightFiles) -> None:
    functions = {(x.domain, x.name, x.overload): x for x in model.functions}

    def inlined(node: SeenNode) -> Results | None:
        proto = node.proto
        if (function := functions.get((proto.domain, proto.op_type, proto.overload))) is None:
            return None
        attributes = {x.name: x for x in proto.attribute}
        return current_writer().inline(function, node.operands, f"{proto.name}/", attributes)

    changed = bool(functions)
    while changed:
        editor = Editor(model, files, with_specs=False)
        changed = editor.sweep(lambda node: editor.written(node, partial(inlined, node)))  # noqa: B023
    imports = [
        *(x for function in functions.values() for x in function.opset_import),
        *model.opset_import,
    ]
    set_opsets(model, opsets_of(imports))
    model.ClearField("functions")


def set_opsets(model: ModelProto, opsets: Mapping[str, int]) -> None:
    model.ClearField("opset_import")
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in opsets.items())


def drop_unused_opsets(model: ModelProto) -> None:
    used = {"", *(node.domain for node in all_nodes(model.graph))}
    set_opsets(
        model, {x: version for x, version in opsets_of(model.opset_import).items() if x in used}
    )


def drop_dead_nodes(graph: GraphProto) -> None:
    """And the weights and optional outputs that nothing reads."""
    for node in graph.node:
        for inner in subgraphs(node):
            drop_dead_nodes(inner)
    read = {x.name for x in graph.output}
    if len(nodes := needed_nodes(graph.node, read)) < len(graph.node):
        replace_nodes(graph, nodes)
    read.update(name for node in graph.node for name in reads(node))
    for node in graph.node:
        while node.op_type in _WITH_OPTIONAL_OUTPUTS and node.output[-1] not in read:
            del node.output[-1]
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in read:
            del graph.initializer[at]


def fix_shapes(graph: GraphProto, shapes: Mapping[str, Sequence[int]]) -> None:
    """Give inputs these shapes, in which -1 leaves a size open."""
    inputs = {x.name: x for x in true_inputs(graph)}
    for name, shape in shapes.items():
        if name not in inputs:
            raise ArgumentError(
                f"the model has no input {name!r}; its inputs are: {some_of(list(inputs), 10)}"
            )
        declared = spec_of(inputs[name].type)
        if declared.shape != UNKNOWN_RANK and not shapes_agree(declared.shape, tuple(shape)):
            raise ArgumentError(
                f"input {name!r} must have shape {declared.shape}, got {tuple(shape)}"
            )
        declare(inputs[name], declared.with_shape(shape))


def declare(port: onnx.ValueInfoProto, spec: TensorSpec) -> None:
    """Write down what `spec` knows. An open size keeps its name or its number."""
    tensor = port.type.tensor_type
    tensor.elem_type = number_of(spec.dtype)
    if spec.shape == UNKNOWN_RANK:
        return
    if len(tensor.shape.dim) != spec.rank or not spec.rank:
        tensor.shape.CopyFrom(onnx.TensorShapeProto(dim=[{}] * spec.rank))
    for dim, size in zip(tensor.shape.dim, spec.shape, strict=True):
        if size >= 0:
            dim.dim_value = size
