"""The operators that need one short rule each."""

import math
from collections.abc import Iterator

from gelite.atc.onnx_checks.nodes import SeenNode, Verdict, differs, refused, rule
from gelite.core.dtypes import float32
from gelite.core.rules import MAX_RANK
from gelite.ops.recurrent import GRU, LSTM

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


@rule("Mod")
def _mod(node: SeenNode) -> Iterator[Verdict]:
    if not node.attrs.get("fmod") and not all(_never_negative(node, at) for at in (0, 1)):
        yield differs(
            "atc drops fmod=0 and truncates, so that -7 mod 3 is -1, and not 2",
            "If an operand can be negative, write Mod(Add(Mod(a, b), b), b).",
        )


@rule("Gemm")
def _gemm(node: SeenNode) -> Iterator[Verdict]:
    if (alpha := node.attrs.get("alpha", 1)) != 1 and not node.has_input(2):
        yield differs(f"without C, atc drops alpha={alpha:g}", "Add a C of zeros, or use Mul.")


@rule("Shape")
def _shape(node: SeenNode) -> Iterator[Verdict]:
    shape, wanted = node.shape(0), slice(node.attrs.get("start") or None, node.attrs.get("end"))
    if wanted != slice(None) if shape is None else shape[wanted] != shape:
        yield differs("atc drops start and end, and gives the whole shape", "Follow it by a Slice.")


@rule("LogSoftmax", "Hardmax")
def _flattening(node: SeenNode) -> Iterator[Verdict]:
    shape, meant, taken = node.shape(0), node.attrs.get("axis", 1), node.attrs.get("axis", -1)
    if node.opset >= 13 or meant == -1:
        return
    sizes = shape or (-1,) * (min(max(meant, 0), MAX_RANK) + 2)
    if any(sizes[axis] != 1 for axis in set(range(len(sizes))[meant:]) - {taken % len(sizes)}):
        yield differs(
            f"atc works along axis {taken} alone, where ONNX before opset 13 takes all the axes "
            f"from {meant} on together",
            "Flatten first and reshape afterwards, or export at opset 13 or later.",
        )


@rule("LSTM", "GRU")
def _recurrent(node: SeenNode) -> Iterator[Verdict]:
    attrs, usual = node.attrs, (LSTM if node.type == "LSTM" else GRU).activations
    unroll = "Unroll the layer into MatMul and its activations."
    if tuple(name.lower() for name in attrs.get("activations", usual)) not in (usual, 2 * usual):
        yield differs("atc drops activations", unroll)
    if "clip" in attrs:
        yield differs("atc drops clip", unroll)
    if attrs.get("layout"):
        yield differs("atc drops layout=1", "Use layout=0 between Transposes.")
    if attrs.get("input_forget"):
        yield differs(
            "atc drops input_forget", "Give the forget gate the input gate's weights, negated."
        )
    if attrs.get("linear_before_reset"):
        reason = "atc drops linear_before_reset, and which form its kernel computes is unpublished"
        yield differs(reason, f"Compare a dump from the device. {unroll}")


@rule("RoiAlign")
def _roi_align(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs.get("mode") == "max":
        yield differs("atc drops mode=max, and takes the average")


@rule("OneHot")
def _one_hot(node: SeenNode) -> Iterator[Verdict]:
    indices, depth, source = node.value(0), node.value(1), node.producer(0)
    if indices is not None and depth is not None:
        lowest = -depth.item() if node.opset >= 11 else 0
        within = ((indices >= lowest) & (indices < depth.item())).all()
    else:
        within = bool(source and source.type in ("ArgMax", "ArgMin"))
    if not within:
        yield differs(
            "atc takes indices modulo depth, so one that is out of range lights a class",
            "If that can happen, compare the indices with a Range by Equal instead.",
        )


@rule("LRN")
def _lrn(node: SeenNode) -> Iterator[Verdict]:
    if (size := node.attrs["size"]) % 2 == 0:
        yield differs(f"atc sums {size - 1} channels for size={size}", "Use an odd size.")


@rule("Clip")
def _clip(node: SeenNode) -> Iterator[Verdict]:
    if node.opset < 11 and (dtype := node.spec(0).dtype) != float32:
        reason = f"before opset 11, atc's Clip gives float32, and not {dtype.name}"
        yield differs(reason, "Export at opset 11 or later.")
    if node.opset >= 11 and not (node.has_input(1) or node.has_input(2)):
        yield refused("atc's Clip needs a bound", "Remove the node, which does nothing.")


@rule("Constant")
def _constant(node: SeenNode) -> Iterator[Verdict]:
    for name in node.attrs.keys() - {"value"}:
        yield differs(f"atc reads only value, and not {name}", "Store it as a tensor in value.")


@rule("Unique")
def _unique(node: SeenNode) -> Iterator[Verdict]:
    if "axis" in node.attrs and len(node.shape(0) or (-1, -1)) > 1:
        yield differs("atc drops axis, and finds unique elements and not slices")


@rule("TopK")
def _top_k(node: SeenNode) -> Iterator[Verdict]:
    if node.has_output(1) and node.outputs[1] in node.facts.outputs:
        yield differs("atc returns the indices as int32, and not int64", "Follow it by a Cast.")


def _holds_top_indices(node: SeenNode, index: int, depth: int = 8) -> bool:
    """Whether an input is TopK's indices, perhaps moved, and so int32 on the device."""
    source = node.producer(index) if index < len(node.inputs) else None
    if source and source.type == "TopK":
        return source.has_output(1) and source.outputs[1] == node.inputs[index]
    if not (source and depth and source.type in _MOVES):
        return False
    return _holds_top_indices(source, 0, depth - 1)


@rule(*_OF_ONE_TYPE)
def _mixed_indices(node: SeenNode) -> Iterator[Verdict]:
    operands = range(node.type == "Where", len(node.inputs))
    if len({_holds_top_indices(node, index) for index in operands}) == 2:
        yield refused(
            "TopK's indices are int32 on the device, and here they meet int64",
            "Put a Cast to int64 after TopK.",
        )


@rule("NonMaxSuppression")
def _suppression(node: SeenNode) -> Iterator[Verdict]:
    if not all(map(node.has_input, range(5))):
        yield refused(
            "atc fails unless NonMaxSuppression has all five inputs",
            "Give the missing ones: 0 boxes, an overlap of 0.0, and a score of -65504.",
        )
    yield differs(
        "the device's kernel fills unused rows with -1, and allows 700 boxes for each class",
        "Drop the rows of -1 afterwards, or suppress on the host.",
    )


@rule("ArgMax", "ArgMin")
def _last_index(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs.get("select_last_index"):
        yield refused(
            "atc takes no select_last_index=1", "Reverse the axis, and count from its end."
        )


@rule("GatherND")
def _gather_nd(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs.get("batch_dims"):
        yield refused(
            "atc's GatherND takes no batch_dims", "Put the batch's positions into indices."
        )


@rule("ScatterND")
def _scatter_nd(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs.get("reduction") == "mul":
        remedy = "If the indices are distinct, use GatherND, Mul and a plain ScatterND."
        yield refused("atc's ScatterND takes no reduction=mul", remedy)


@rule("Selu")
def _selu(node: SeenNode) -> Iterator[Verdict]:
    usual = {"alpha": 1.6732632, "gamma": 1.0507010}
    if not all(math.isclose(node.attrs.get(x, usual[x]), usual[x], rel_tol=1e-5) for x in usual):
        yield refused("atc's Selu takes only the usual alpha and gamma", "Use Elu and Mul.")


@rule("Split")
def _split(node: SeenNode) -> Iterator[Verdict]:
    count, shape = node.attrs.get("num_outputs"), node.shape(0)
    if count and shape and max(size := shape[node.attrs.get("axis", 0)], 0) % count:
        reason = f"atc cannot split {size} into {count} unequal parts by num_outputs"
        yield refused(reason, "Give the lengths as the input split.")


@rule("DepthToSpace")
def _depth_to_space(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs["blocksize"] == 1:
        yield refused("atc takes no blocksize=1", "Remove the node, which does nothing.")
