"""Whether atc has a plugin for a node, which it looks up by domain, type and opset together."""

import tomllib
from functools import cache, partial
from importlib import resources

import onnx
from onnx import helper

from gelite.atc.onnx.nodes import STAND_INS, Cure, SeenNode, Verdict, refused
from gelite.formats.onnx.definition import DEFINITIONS, Results, applied
from gelite.formats.onnx.schemas import function_body, has_function_body
from gelite.formats.onnx.values import type_of_spec
from gelite.formats.onnx.writing import current_writer

_STANDARD = "ai.onnx"
_DOUBTFUL = {("ReduceL1", 18), ("ReduceL2", 18)}  # the vendor's table has them, its sources do not
_CUSTOM = "Install a custom operator with its plugin."
_SEQUENCE = helper.make_sequence_type_proto(onnx.TypeProto())
_REMEDY_WITHOUT_PLUGIN = {
    **dict.fromkeys(("Loop", "Scan", "RNN"), "Unroll it, if its length is fixed."),
    **dict.fromkeys(("DFT", "STFT"), "Write the transform as a MatMul or Conv with fixed weights."),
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
        "Spell it out in floats. For int8 on the device, quantise the float model with AMCT.",
    ),
}


def opsets_with_plugin(domain: str, type: str) -> frozenset[int]:
    return _plugins().get((domain or _STANDARD, type), frozenset())


def missing_plugin(node: SeenNode, opset: int) -> Verdict | None:
    """`opset` is that of the node's domain in the file that atc will get."""
    type, opsets = node.type, opsets_with_plugin(node.domain, node.type)
    if opset in opsets or (not node.domain and type == "Constant"):
        return None
    cure = spelling_out(node)
    if not opsets:
        where = f" in the domain {node.domain}" if node.domain else ""
        usual = "Spell it out in other operators." if cure else _CUSTOM
        remedy = _REMEDY_WITHOUT_PLUGIN.get(type, usual)
        return refused(f"no plugin is published for {type}{where} (E19010)", remedy, cure)
    reason = f"no plugin is registered for opset {opset} (E19010)"
    if (type, opset) in _DOUBTFUL:
        reason = f"the plugin for opset {opset} is in doubt (E19010)"
    nearest = min(opsets, key=lambda each: abs(each - opset))
    return refused(reason, f"The nearest opset that has one is {nearest}.", cure, of_the_file=True)


def spelling_out(node: SeenNode) -> Cure | None:
    """What puts other operators in the place of a node, if anything can."""
    if definition := DEFINITIONS.get((node.domain, node.type)):
        return lambda: applied(definition, node.operands, node.attrs)
    if not node.domain and node.type in STAND_INS:
        return partial(STAND_INS[node.type], node)
    return partial(_by_function_body, node) if has_function_body(_schema(node)) else None


def _schema(node: SeenNode) -> onnx.defs.OpSchema | None:
    known = onnx.defs.has(node.type, node.opset, node.domain)
    return onnx.defs.get_schema(node.type, node.opset, node.domain) if known else None


def _by_function_body(node: SeenNode) -> Results:
    # An input without a spec is a sequence, whose type only SequenceMap asks for.
    types = [
        (type_of_spec(x.known) if x.known else _SEQUENCE) if x else None for x in node.operands
    ]
    body = function_body(node.proto, types, _schema(node), node.opset)
    attributes = {each.name: each for each in node.proto.attribute}
    return current_writer().inline(body, node.operands, f"{node.proto.name}/", attributes)


@cache
def _plugins() -> dict[tuple[str, str], frozenset[int]]:
    text = resources.files("gelite.atc.onnx").joinpath("plugins.toml").read_text()
    return {
        (domain, type): _opsets(ranges)
        for domain, table in tomllib.loads(text).items()
        for ranges, types in table.items()
        for type in types.split()
    }


def _opsets(ranges: str) -> frozenset[int]:
    ends = ([int(end) for end in each.split("-")] for each in ranges.split())
    return frozenset(opset for pair in ends for opset in range(pair[0], pair[-1] + 1))
