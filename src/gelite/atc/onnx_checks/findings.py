"""Finds the nodes of an ONNX model that atc refuses, or interprets differently."""

from contextlib import suppress
from typing import Literal, NamedTuple

import onnx

from gelite.atc.onnx_checks.nodes import RULES, Facts, SeenNode, Verdict, refused
from gelite.core.errors import Error
from gelite.core.families import import_all
from gelite.core.tensor_spec import NotKnownYet, TensorSpec
from gelite.formats.onnx.importer import import_model
from gelite.formats.onnx.lowering import refusing_bad_values
from gelite.formats.onnx.schemas import check_attributes, nearest_schema
from gelite.formats.onnx.structure import NodeNames, all_nodes, domain_of, opsets_of
from gelite.formats.onnx.values import read_attribute, text_of
from gelite.formats.weight_files import WeightFiles

BASIS = (
    "This rests on the vendor's published sources of August 2026, not on a run of atc. "
    "Your toolkit may have more plugins, or repair a difference in a later pass."
)

_OPSETS = range(8, 19)
_VENDOR_PREFIXES = ("Ascend", "NPU")
_VENDOR_TYPES = ("BatchMultiClassNMS", "DeformableConv2D", "YoloV5DetectionOutput")
_SPELL_OUT = "Export at opset 17 or below, which spells it out in other operators."
_REMEDY_WITHOUT_PLUGIN = {
    **dict.fromkeys(("Loop", "Scan"), "Unroll the loop, or run its body as a model of its own."),
    "RNN": "Unroll it into MatMul, Add and its activation.",
    **dict.fromkeys(("Gelu", "GroupNormalization", "RMSNormalization", "Attention"), _SPELL_OUT),
    "DeformConv": "Export the vendor's DeformableConv2D in its place.",
    **dict.fromkeys(("DFT", "STFT"), "Write the transform as a MatMul or Conv with fixed weights."),
    **dict.fromkeys(
        ("BlackmanWindow", "HammingWindow", "HannWindow"), "Store the window as a constant."
    ),
    **dict.fromkeys(
        ("Optional", "OptionalGetElement", "OptionalHasElement"), "Export without optional inputs."
    ),
    **dict.fromkeys(
        ("RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"),
        "Handle text before the model.",
    ),
    **dict.fromkeys(
        (
            *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
            *("QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"),
        ),
        "Start from the float model, and quantise it with the vendor's AMCT.",
    ),
}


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
    producers: dict[str, SeenNode] = {}
    facts = Facts(specs, producers, frozenset(x.name for x in model.graph.output))
    opset, names = opsets_of(model.opset_import).get("", 0), NodeNames(model.graph)
    local = {(x.domain, x.name) for x in model.functions}
    findings = []
    for proto in all_nodes(model.graph):
        attrs = {}
        for attribute in proto.attribute:
            with suppress(Error):  # the import reports it
                attrs[attribute.name] = read_attribute(attribute, files)
        node = SeenNode(text_of(proto.op_type), opset, proto.input, proto.output, attrs, facts)
        producers.update(dict.fromkeys(filter(None, proto.output), node))
        missing = _missing_plugin(node, domain_of(proto.domain), (proto.domain, node.type) in local)
        verdicts = [missing] if missing else _verdicts(node, proto)
        findings += [Finding(names.of(proto), node.type, *verdict) for verdict in verdicts]
    return findings


def _missing_plugin(node: SeenNode, domain: str, is_function: bool) -> Verdict | None:
    if is_function:
        return refused("atc does not expand a model's own functions", "Apply onnx.inliner first.")
    if node.type.startswith(_VENDOR_PREFIXES) or node.type in _VENDOR_TYPES:
        return None
    if domain:
        return refused(
            f"no plugin is published for the domain {domain}",
            "Use the model as it was exported, or install a custom operator with its plugin.",
        )
    if node.type in _REMEDY_WITHOUT_PLUGIN or not onnx.defs.has(node.type):
        remedy = _REMEDY_WITHOUT_PLUGIN.get(node.type, "Install a custom operator with its plugin.")
        return refused(f"no plugin is published for {node.type} (E19010)", remedy)
    if node.opset not in _OPSETS:
        return refused(
            f"no plugin is registered for opset {node.opset} (E19010)",
            "Export at an opset from 11 to 18, or apply onnx.version_converter.",
        )
    return None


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
