"""Finds the nodes of an ONNX model that atc refuses, or interprets differently."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import onnx

from gelite.atc.onnx_checks.nodes import RULES, Facts, SeenNode, Verdict, refused
from gelite.atc.onnx_checks.plugins import missing_plugin
from gelite.core.errors import Error
from gelite.core.families import import_all
from gelite.core.tensor_spec import NotKnownYet, TensorSpec
from gelite.formats.onnx.importer import import_model
from gelite.formats.onnx.lowering import refusing_bad_values
from gelite.formats.onnx.schemas import check_attributes, nearest_schema
from gelite.formats.onnx.structure import NodeNames, all_nodes, domain_of, opsets_of
from gelite.formats.onnx.values import read_attribute, text_of
from gelite.formats.weight_files import WeightFiles
from gelite.graph.model.problems import some_of

BASIS = (
    "This rests on the vendor's published sources of August 2026, not on a run of atc. "
    "Your toolkit may have more plugins, or repair a difference in a later pass."
)


WHOLE_MODEL = "model"  # the type of a finding that is about no node


class Finding(NamedTuple):
    node: str
    type: str
    kind: Literal["refused", "differs"]
    reason: str
    remedy: str | None


def atc_findings(model: onnx.ModelProto, files: WeightFiles) -> list[Finding]:
    import_all("gelite.atc.onnx_checks")
    specs: dict[str, TensorSpec] = {}
    import_model(model, files, specs)
    names = NodeNames(model.graph)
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
        yield Finding(text_of(graph.name), WHOLE_MODEL, *refused(reason, remedy))
    taken = {text_of(x.name) for x in graph.input} - {text_of(x.name) for x in graph.initializer}
    for node in (node for node in graph.node if node.name):
        if (name := text_of(node.name)) in taken:
            verdict = refused("an input or another node has the same name (E13009)", "Rename it.")
            yield Finding(name, text_of(node.op_type), *verdict)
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
    specs: Mapping[str, TensorSpec],
    name_of: Callable[[onnx.NodeProto], str],
    files: WeightFiles,
) -> Iterator[Finding]:
    producers: dict[str, SeenNode] = {}
    outputs = [x.name for x in graph.output] if isinstance(graph, onnx.GraphProto) else []
    facts = Facts(specs, producers, frozenset(outputs))
    opsets = opsets_of([*getattr(graph, "opset_import", ()), *model.opset_import])
    local = {(x.domain, x.name) for x in model.functions}
    for proto in all_nodes(graph):
        attrs, domain = {}, domain_of(proto.domain)
        for attribute in (each for each in proto.attribute if not each.ref_attr_name):
            with suppress(Error):  # the import reports it
                attrs[attribute.name] = read_attribute(attribute, files)
        type, opset = text_of(proto.op_type), opsets.get(domain, 0)
        node = SeenNode(type, opset, proto.input, proto.output, attrs, facts)
        producers.update(dict.fromkeys(filter(None, proto.output), node))
        verdicts: list[Verdict | None]
        if (proto.domain, type) in local:
            verdicts = [
                refused("atc does not expand a model's own functions", "Apply onnx.inliner first.")
            ]
        else:  # the rules apply too, as they will once the opset is mended
            verdicts = [
                missing_plugin(domain, type, opset),
                *([] if domain else _verdicts(node, proto)),
            ]
        yield from (Finding(name_of(proto), type, *verdict) for verdict in verdicts if verdict)


def _verdicts(node: SeenNode, proto: onnx.NodeProto) -> list[Verdict]:
    """What the rules say. A node that makes no sense as ONNX is the import's to report."""
    try:
        if node.type in RULES and (schema := nearest_schema("", node.type, node.opset)):
            check_attributes({each.name: each for each in proto.attribute}, schema)
    except Error:
        return []
    verdicts: list[Verdict] = []
    for rule in RULES.get(node.type, ()) if len(node.attrs) == len(proto.attribute) else ():
        with suppress(Error, NotKnownYet), refusing_bad_values():
            verdicts += rule(node)
    return verdicts
