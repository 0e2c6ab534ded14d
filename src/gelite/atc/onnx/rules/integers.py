"""Remainders, and the indices that are int32 on the device."""

from collections.abc import Iterator

import onnx

from gelite.atc.onnx.nodes import Facts, SeenNode, Verdict, differs, refused, rule
from gelite.core.dtypes import is_float
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.writing import Value, emit

_MOVES = """Expand Flatten Gather GatherElements Identity Reshape Slice Squeeze Tile Transpose
    Unsqueeze""".split()  # noqa: SIM905
_OF_ONE_TYPE = """Add Concat Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Sub
    Where""".split()  # noqa: SIM905
_NEVER_NEGATIVE = ("Abs", "ArgMax", "ArgMin", "NonZero", "Relu", "Shape", "Size")
# The inputs that must not be negative, if the result is not to be.
_SIGN_COMES_FROM = {
    **dict.fromkeys(
        ("Cast", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"), (0,)
    ),
    **dict.fromkeys(("Add", "Div", "Mod", "Mul"), (0, 1)),
    "Range": (0, 1),
}


def _never_negative(node: SeenNode, index: int, depth: int = 8) -> bool:
    if (value := node.value(index)) is not None:
        return bool((value >= 0).all())
    source = node.producer(index)
    if node.spec(index).dtype.kind in "ub" or (source and source.type in _NEVER_NEGATIVE):
        return True
    if not (source and depth and source.type in _SIGN_COMES_FROM):
        return False
    return all(_never_negative(source, at, depth - 1) for at in _SIGN_COMES_FROM[source.type])


def _floor_mod(a: Value, b: Value) -> Value:
    rest = emit.Mod(a, b, fmod=1)
    return emit.Where(emit.Sign(rest) * emit.Sign(b) < 0, rest + b, rest)


@rule("Mod")
def _mod(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs.get("fmod"):
        return
    if is_float(node.spec(0).dtype) or not all(_never_negative(node, at) for at in (0, 1)):
        yield differs(
            "atc drops fmod=0 and truncates, so that -7 mod 3 is -1, and not 2",
            "Add the divisor to a remainder of the wrong sign.",
            lambda: _floor_mod(node.x, node.operand(1)),
        )


def _cast(indices: Value) -> Value:
    return emit.Cast(indices, to=onnx.TensorProto.INT64)  # `astype` would see no need


def _are_top_indices(facts: Facts, name: str, depth: int = 8) -> bool:
    """Whether a tensor is TopK's indices, perhaps moved, and so int32 on the device."""
    if (source := facts.producers.get(name)) is None:
        return False
    if source.op_type == "TopK":
        return name in source.output[1:]
    moves = depth > 0 and source.op_type in _MOVES
    return moves and any(_are_top_indices(facts, x, depth - 1) for x in source.input[:1])


@rule("TopK", *_MOVES)
def _returned_indices(node: SeenNode) -> Iterator[Verdict]:
    *others, last = node.outputs

    def cure() -> Results:
        results = node.again()
        return [*results[: len(others)], _cast(results[-1])]

    if last in node.facts.outputs and _are_top_indices(node.facts, last):
        reason = "atc returns TopK's indices as int32, and not int64"
        yield differs(reason, "Follow it by a Cast.", cure)


@rule(*_OF_ONE_TYPE)
def _mixed_indices(node: SeenNode) -> Iterator[Verdict]:
    operands = range(node.type == "Where", len(node.inputs))
    narrow = [at for at in operands if _are_top_indices(node.facts, node.inputs[at])]
    if 0 < len(narrow) < len(operands):
        yield refused(
            "TopK's indices are int32 on the device, and here they meet int64",
            "Put a Cast to int64 after TopK.",
            lambda: node.again({at: _cast(node.operand(at)) for at in narrow}),
        )
