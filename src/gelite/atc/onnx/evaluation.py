"""Runs a few nodes of a model on their own, or infers what they give."""

from collections.abc import Iterable, Mapping, Sequence

from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from gelite.core.dtypes import Array
from gelite.core.settings import use_backend
from gelite.core.tensor_spec import TensorSpec
from gelite.formats.onnx.importer import import_model, specs_of
from gelite.formats.onnx.structure import (
    all_graphs,
    defined_names,
    reads,
)
from gelite.formats.onnx.values import type_of_spec
from gelite.formats.onnx.writing import Value
from gelite.graph.compile.evaluation import LARGEST_SHAPE_ARITHMETIC
from gelite.graph.graph import Graph


def specs_after(
    nodes: Sequence[NodeProto], specs: Mapping[str, TensorSpec], opsets: Mapping[str, int]
) -> dict[str, TensorSpec]:
    """What is known of the results of `nodes`, given `specs` of what they read."""
    return specs_of(_model(nodes, nodes[-1].output, specs, opsets)) if nodes else {}


def evaluated(
    nodes: Sequence[NodeProto],
    outputs: Sequence[str],
    specs: Mapping[str, TensorSpec],
    opsets: Mapping[str, int],
) -> list[Array]:
    """`outputs`, from the values in `specs`."""
    graph = Graph(import_model(_model(nodes, outputs, specs, opsets)))
    with use_backend("reference"):
        return list(graph.run({name: specs[name].value for name in graph.inputs}).values())


def _model(
    nodes: Sequence[NodeProto],
    outputs: Iterable[str],
    specs: Mapping[str, TensorSpec],
    opsets: Mapping[str, int],
) -> ModelProto:
    graph = GraphProto(node=nodes, output=[{"name": name} for name in outputs if name])
    inner = {x for each in all_graphs(graph) for x in defined_names(each)}
    inner.update(x.name for each in all_graphs(graph) for x in each.input)
    for name in dict.fromkeys(x for node in nodes for x in reads(node) if x and x not in inner):
        spec = Value(name, specs.get(name)).spec
        if spec.value is not None and spec.size <= LARGEST_SHAPE_ARITHMETIC:
            graph.initializer.append(numpy_helper.from_array(spec.value, name))
        else:  # large values are fed, which spares a copy
            graph.input.append(helper.make_value_info(name, type_of_spec(spec)))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*x) for x in opsets.items()])
