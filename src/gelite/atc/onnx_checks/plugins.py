"""Whether atc has a plugin for a node, which it looks up by domain, type and opset together."""

import tomllib
from functools import cache
from importlib import resources

from gelite.atc.onnx_checks.nodes import Verdict, refused

_STANDARD = "ai.onnx"
_DOUBTFUL = {("ReduceL1", 18), ("ReduceL2", 18)}  # the vendor's table has them, its sources do not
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


def opsets_with_plugin(domain: str, type: str) -> frozenset[int]:
    return _plugins().get((domain or _STANDARD, type), frozenset())


def missing_plugin(domain: str, type: str, opset: int) -> Verdict | None:
    opsets = opsets_with_plugin(domain, type)
    if opset in opsets or (not domain and type == "Constant"):
        return None
    if not opsets and domain:
        return refused(
            f"no plugin is published for {type} in the domain {domain} (E19010)",
            "Use the model as it was exported, or install a custom operator with its plugin.",
        )
    if not opsets:
        remedy = _REMEDY_WITHOUT_PLUGIN.get(type, "Install a custom operator with its plugin.")
        return refused(f"no plugin is published for {type} (E19010)", remedy)
    if (type, opset) in _DOUBTFUL:
        return refused(f"the plugin for opset {opset} is in doubt (E19010)", "Export at opset 17.")
    nearest = min(opsets, key=lambda each: abs(each - opset))
    return refused(
        f"no plugin is registered for opset {opset} (E19010)",
        f"The nearest opset that has one is {nearest}.",
    )


@cache
def _plugins() -> dict[tuple[str, str], frozenset[int]]:
    text = resources.files("gelite.atc.onnx_checks").joinpath("plugins.toml").read_text()
    return {
        (domain, type): _opsets(ranges)
        for domain, table in tomllib.loads(text).items()
        for ranges, types in table.items()
        for type in types.split()
    }


def _opsets(ranges: str) -> frozenset[int]:
    ends = ([int(end) for end in each.split("-")] for each in ranges.split())
    return frozenset(opset for pair in ends for opset in range(pair[0], pair[-1] + 1))
