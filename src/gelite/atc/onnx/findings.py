"""Finds the nodes of an ONNX model that atc refuses, or interprets differently."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import onnx

from gelite.atc.findings import WHOLE_MODEL, Finding
from gelite.atc.onnx.nodes import RULES, Facts, SeenNode, Verdict, refused
from gelite.atc.onnx.plugins import missing_plugin
from gelite.core.errors import Error
from gelite.core.system.families import import_all
from gelite.core.tensor_spec import NotKnownYet, TensorSpec
from gelite.formats.onnx.importer import specs_of
from gelite.formats.onnx.schemas import check_attributes, nearest_schema
from gelite.formats.onnx.structure import NodeNames, all_nodes, domain_of, opsets_of
from gelite.formats.onnx.values import text_of
from gelite.formats.weight_files import WeightFiles
from gelite.graph.frontend.lowerings import refusing_bad_values
from gelite.graph.model.problems import some_of

import_all("gelite.atc.onnx.rules")  # which fills the tables of rules and stand-ins

_CALL = refused("atc does not expand a model's own functions", "Inline them.", of_the_file=True)


def finding_of(node: str, type: str, verdict: Verdict) -> Finding:
    mendable = bool(verdict.cure) or verdict.of_the_file
    return Finding(node, type, *verdict[:3], mendable, verdict.certain)


def atc_findings(model: onnx.ModelProto, files: WeightFiles) -> list[Finding]:
    specs, names = specs_of(model, files), NodeNames(model.graph)
    findings = [*_of_the_model(model), *_of_nodes(model, model.graph, specs, names.of, files)]
    for function in _called_functions(model):
        # What its nodes will meet once it is inlined. Nothing is known of their tensors.
        name_of = partial(_name_in, function, NodeNames(function))
        findings += _of_nodes(model, function, {}, name_of, files)
    return findings


def _of_the_model(model: onnx.ModelProto) -> Iterator[Finding]:
    graph, nodes = model.graph, list(all_nodes(model.graph))
    if len(model.opset_import) > 1 and any(not node.domain for node in nodes):
        used = {"", *(domain_of(node.domain) for node in nodes)}
        unused = [x for x in opsets_of(model.opset_import) if x not in used]
        remedy = f"Delete the unused {some_of(unused)}." if unused else "Keep to one domain."
        reason = "toolkits built before 25 July 2026 take only one opset import (E16005)"
        yield finding_of(
            text_of(graph.name), WHOLE_MODEL, refused(reason, remedy, of_the_file=True)
        )
    taken = {text_of(x.name) for x in graph.input} - {text_of(x.name) for x in graph.initializer}
    for node in (node for node in graph.node if node.name):
        if (name := text_of(node.name)) in taken:
            reason = "an input or another node has the same name (E13009)"
            yield finding_of(
                name, text_of(node.op_type), refused(reason, "Rename it.", of_the_file=True)
            )
        taken.add(name)


def _called_functions(model: onnx.ModelProto) -> Iterator[onnx.FunctionProto]:
    uncalled = {(x.domain, x.name, x.overload): x for x in model.functions}
    pending = list(all_nodes(model.graph))
    while pending:
        node = pending.pop()
        if function := uncalled.pop((node.domain, node.op_type, node.overload), None):
            pending += all_nodes(function)
            yield function


def _name_in(function: onnx.FunctionProto, names: NodeNames, node: onnx.NodeProto) -> str:
    return f"{text_of(function.name)}/{names.of(node)}"


def _of_nodes(
    model: onnx.ModelProto,
    graph: onnx.GraphProto | onnx.FunctionProto,
    specs: dict[str, TensorSpec],
    name_of: Callable[[onnx.NodeProto], str],
    files: WeightFiles,
) -> Iterator[Finding]:
    opsets = opsets_of([*getattr(graph, "opset_import", ()), *model.opset_import])
    facts, local = Facts(graph, opsets, specs, files), {(x.domain, x.name) for x in model.functions}
    for proto in all_nodes(graph):
        node = SeenNode(proto, facts)
        verdicts = [_CALL] if (proto.domain, node.type) in local else verdicts_of(node, node.opset)
        yield from (finding_of(name_of(proto), node.type, verdict) for verdict in verdicts)


def verdicts_of(node: SeenNode, opset: int) -> list[Verdict]:
    """All that speaks against a node, in a file with that opset of its domain. The rules apply
    even without a plugin, as they will once the opset is mended."""
    missing = missing_plugin(node, opset)
    return [*filter(None, [missing]), *([] if node.domain else _by_rules(node))]


def _by_rules(node: SeenNode) -> list[Verdict]:
    """What the rules say. A node that makes no sense as ONNX is the import's to report."""
    if node.type not in RULES or len(node.attrs) != len(node.proto.attribute):
        return []
    try:
        if schema := nearest_schema("", node.type, node.opset):
            check_attributes({each.name: each for each in node.proto.attribute}, schema)
    except Error:
        return []
    verdicts: list[Verdict] = []
    for rule in RULES[node.type]:
        with suppress(Error, NotKnownYet), refusing_bad_values():
            verdicts += rule(node)
    return verdicts
