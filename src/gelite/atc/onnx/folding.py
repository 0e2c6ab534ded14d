"""Computes what is constant in a model, and removes the nodes that do nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

import onnx
from onnx import NodeProto, helper, numpy_helper

from gelite.atc.onnx.editing import Editor
from gelite.atc.onnx.evaluation import evaluated
from gelite.atc.onnx.nodes import SeenNode
from gelite.atc.onnx.sizes import OPEN, partly_known_sizes, with_one_inferred
from gelite.core.dtypes import Array, int64
from gelite.core.errors import Error
from gelite.core.tensor_spec import TensorSpec
from gelite.formats.onnx.structure import all_graphs, all_nodes, needed_nodes, subgraphs, substitute
from gelite.formats.onnx.values import number_of
from gelite.formats.onnx.writing import Writer, emit

RANDOM = (
    "Bernoulli",
    "Dropout",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
# A constant that is over both limits is better computed than stored.
_SMALL, _MOST_GROWTH = 1 << 18, 4


def fold(editor: Editor) -> bool:
    """Whether it has found anything."""
    graph = editor.model.graph
    sizes = partly_known_sizes(editor.facts, all_nodes(graph))
    values = _constant_values(editor, sizes)
    ports = {x.name for each in all_graphs(graph) for x in each.output}
    aliases: dict[str, str] = {}

    def visit(node: SeenNode) -> Writer | None:
        results = [name for name in node.outputs if name]
        writer = Writer(node.proto.name, editor.names)
        if node.type == "Identity" and not ports.isdisjoint(results):
            return None
        if values.keys() >= {*results}:
            for name in results:
                stored = editor.names.claim(f"{name}/value") if name in ports else name
                writer.initializers[stored] = numpy_helper.from_array(values[name], stored)
                if name in ports:
                    writer.nodes.append(_identity(editor, node, stored, name))
        elif not node.domain and _does_nothing(node) and ports.isdisjoint(results):
            aliases[results[0]] = aliases.get(node.inputs[0], node.inputs[0])
        elif node.type == "If" and (condition := node.value(0)) is not None:
            branch = node.attrs["then_branch" if condition.item() else "else_branch"]
            writer.initializers = {x.name: x for x in branch.initializer}
            pairs = zip(branch.output, node.outputs, strict=True)
            writer.nodes = [
                *branch.node,
                *(_identity(editor, node, x.name, y) for x, y in pairs if y),
            ]
            _make_unique(editor, branch.node, taken)
        elif node.type == "Reshape" and (shape := with_one_inferred(sizes.get(node.inputs[1]))):
            return editor.written(node, lambda: emit.Reshape(node.x, shape))
        elif node.type == "CastLike" and node.operand(1).known:
            dtype = number_of(node.operand(1).dtype)
            return editor.written(node, lambda: emit.Cast(node.x, to=dtype, **node.attrs))
        else:
            return None
        return writer

    taken = Counter(node.name for node in all_nodes(graph))
    changed = editor.sweep(visit)
    substitute(graph.node, aliases)
    return changed


def _identity(editor: Editor, node: SeenNode, source: str, result: str) -> NodeProto:
    name = node.proto.name
    own = name if result == node.outputs[0] else editor.names.claim(name)
    return helper.make_node("Identity", [source], [result], own)


def _make_unique(editor: Editor, nodes: Iterable[NodeProto], taken: Counter[str]) -> None:
    for node in nodes:
        if taken[node.name] > 1:
            node.name = editor.names.claim(node.name)


def _does_nothing(node: SeenNode) -> bool:
    if node.type not in ("Cast", "Expand", "Reshape"):
        return node.type == "Identity"
    before, after = (node.facts.specs.get(x[0]) for x in (node.inputs, node.outputs))
    if before is None or before != after:
        return False
    # A Cast to int64 may follow what is int32 on the device.
    return before.dtype != int64 if node.type == "Cast" else before.known


def _constant_values(editor: Editor, sizes: Mapping[str, Array]) -> dict[str, Array]:
    """Those of the nodes' results that do not depend on the inputs' data."""
    graph, facts = editor.model.graph, editor.facts
    values = {x: spec.value for x, spec in facts.specs.items() if spec.value is not None}
    values |= {name: array for name, array in sizes.items() if OPEN not in array}
    constants, pending = set(values), []
    for node in (SeenNode(x, facts) for x in all_nodes(graph)):
        if not constants.issuperset(filter(None, node.outputs)) and _is_worth_storing(
            node, constants
        ):
            constants.update(node.outputs)
            pending.append(node.proto)
    specs = {name: TensorSpec.of(value, keep_value=True) for name, value in values.items()}
    ports = {x.name for each in all_graphs(graph) for x in each.output}
    for proto in pending:  # only where others read them, as the steps between can be large
        results = [name for name in proto.output if name]
        readers = (reader for name in results for reader in facts.readers[name])
        if not (ports.isdisjoint(results) and all(x.output[0] in constants for x in readers)):
            with suppress(Error):  # it may lie in a branch that is never taken
                arrays = evaluated(needed_nodes(pending, results), results, specs, facts.opsets)
                values.update(zip(results, arrays, strict=True))
    return values


def _is_worth_storing(node: SeenNode, constants: set[str]) -> bool:
    specs, inputs = node.facts.specs, [name for name in node.inputs if name]
    is_plain = not node.domain and onnx.defs.has(node.type) and not subgraphs(node.proto)
    if not (is_plain and constants.issuperset(inputs)) or node.type in (*RANDOM, "Identity"):
        return False
    results = [specs.get(name) for name in node.outputs if name]
    limit = max(_SMALL, _MOST_GROWTH * sum(specs[name].size for name in inputs if name in specs))
    return all(spec and spec.size <= limit for spec in results)
