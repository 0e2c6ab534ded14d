"""The operators that need one short rule each."""

import math
from collections.abc import Iterator

from gelite.atc.onnx.nodes import SeenNode, Verdict, differs, refused, rule
from gelite.core.dtypes import float32
from gelite.core.rules import MAX_RANK
from gelite.formats.onnx.idioms import (
    padded,
    sliced,
)
from gelite.formats.onnx.writing import (
    Value,
    constant,
    emit,
)
from gelite.graph.frontend.sizes import END

_NOTHING = "Remove the node, which does nothing."


@rule("Gemm")
def _gemm(node: SeenNode) -> Iterator[Verdict]:
    if (alpha := node.attrs.get("alpha", 1)) != 1 and not node.has_input(2):
        yield differs(
            f"without C, atc drops alpha={alpha:g}",
            "Follow it by a Mul.",
            lambda: node.again(alpha=None)[0] * alpha,
        )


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
            of_the_file=True,
        )


@rule("RoiAlign")
def _roi_align(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs.get("mode") == "max":
        yield differs("atc drops mode=max, and takes the average")


@rule("GridSample")
def _grid_sample(node: SeenNode) -> Iterator[Verdict]:
    if len(node.shape(0) or range(4)) != 4:
        yield refused("atc's GridSample takes only images", "Use the vendor's GridSample3D.")


@rule("LRN")
def _lrn(node: SeenNode) -> Iterator[Verdict]:
    def cure() -> Value:
        attrs = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | node.attrs
        squares = padded(node.x * node.x, {1: ((size - 1) // 2, size // 2)})
        sums = emit.Sum(*(sliced(squares, at, at + 1 - size or END, 1) for at in range(size)))
        base = sums * (attrs["alpha"] / size) + attrs["bias"]
        return node.x / emit.Pow(base, constant(attrs["beta"], base.dtype))

    if (size := node.attrs["size"]) % 2 == 0:
        reason = f"atc sums {size - 1} channels for size={size}"
        yield differs(reason, "Sum Slices of the squares instead.", cure)


@rule("Clip")
def _clip(node: SeenNode) -> Iterator[Verdict]:
    if node.opset < 11 and (dtype := node.spec(0).dtype) != float32:
        reason = f"before opset 11, atc's Clip gives float32, and not {dtype.name}"
        yield differs(reason, "Export at opset 11 or later.", of_the_file=True)
    if node.opset >= 11 and not (node.has_input(1) or node.has_input(2)):
        yield refused("atc's Clip needs a bound", _NOTHING, lambda: node.x)


@rule("Constant")
def _constant(node: SeenNode) -> Iterator[Verdict]:
    for name in node.attrs.keys() - {"value"}:
        remedy = "Store it as an initializer."
        yield differs(f"atc reads only value, and not {name}", remedy, of_the_file=True)


@rule("Selu")
def _selu(node: SeenNode) -> Iterator[Verdict]:
    usual = {"alpha": 1.6732632, "gamma": 1.0507010}
    given = usual | node.attrs
    if not all(math.isclose(given[x], usual[x], rel_tol=1e-5) for x in usual):
        yield refused(
            "atc's Selu takes only the usual alpha and gamma",
            "Use Elu and Mul.",
            lambda: emit.Elu(node.x, alpha=given["alpha"]) * given["gamma"],
        )


@rule("DepthToSpace")
def _depth_to_space(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs["blocksize"] == 1:
        yield refused("atc takes no blocksize=1", _NOTHING, lambda: node.x)
