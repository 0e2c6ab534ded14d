"""Operators that take or give positions."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gelite.atc.onnx.nodes import SeenNode, Verdict, differs, refused, rule
from gelite.atc.onnx.opsets import with_lengths
from gelite.core.dtypes import float32, int64
from gelite.core.tensor_spec import UNKNOWN
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.idioms import (
    along,
    count_to,
    flipped,
    scalar,
    size_of,
    sizes_of,
    sliced,
    vector,
)
from gelite.formats.onnx.writing import (
    Value,
    constant,
    emit,
)
from gelite.graph.frontend.sizes import END

_MOST_BOXES = 700  # that the device's kernel keeps of one class


@rule("Shape")
def _shape(node: SeenNode) -> Iterator[Verdict]:
    shape, start, end = node.shape(0), node.attrs.get("start", 0), node.attrs.get("end", END)
    if (start, end) != (0, END) if shape is None else len(shape[start:end]) != len(shape):
        yield differs(
            "atc drops start and end, and gives the whole shape",
            "Follow it by a Slice.",
            lambda: sliced(emit.Shape(node.x), start, end),
        )


@rule("OneHot")
def _one_hot(node: SeenNode) -> Iterator[Verdict]:
    indices, depth, source = node.value(0), node.value(1), node.producer(0)
    if indices is not None and depth is not None:
        lowest = -depth.item() if node.opset >= 11 else 0
        within = ((indices >= lowest) & (indices < depth.item())).all()
    else:
        within = bool(source and source.type in ("ArgMax", "ArgMin"))

    def cure() -> Value:
        axis, count = node.attrs.get("axis", -1), scalar(node.operand(1)).astype(int64)
        given = emit.Unsqueeze(node.x.astype(int64), [axis])
        classes = count_to(count) if axis == -1 else along(count_to(count), axis, given.rank)
        lit = emit.Equal(emit.Where(given < 0, given + count, given), classes)
        return emit.Gather(node.operand(2), lit.astype(int64))

    if not within:
        reason = "atc takes indices modulo depth, so an index that is out of range selects a class"
        yield differs(reason, "Compare the indices with a Range by Equal instead.", cure)


@rule("Unique")
def _unique(node: SeenNode) -> Iterator[Verdict]:
    if "axis" in node.attrs and len(node.shape(0) or (-1, -1)) > 1:
        yield differs("atc drops axis, and finds unique elements and not slices")


@rule("ArgMax", "ArgMin")
def _last_index(node: SeenNode) -> Iterator[Verdict]:
    def cure() -> Value:
        axis = node.attrs.get("axis", 0)
        (from_end,) = node.again({0: flipped(node.x, axis)}, select_last_index=None)
        return size_of(node.x, axis) - 1 - from_end

    if node.attrs.get("select_last_index"):
        remedy = "Reverse the axis, and count from its end."
        yield refused("atc takes no select_last_index=1", remedy, cure)


@rule("GatherND")
def _gather_nd(node: SeenNode) -> Iterator[Verdict]:
    def cure() -> Results:
        indices = node.operand(1).astype(int64)
        column = vector([*sizes_of(indices)[:-1], 1])
        batch = (
            emit.Expand(along(count_to(size_of(indices, axis)), axis, indices.rank), column)
            for axis in range(node.attrs["batch_dims"])
        )
        return node.again({1: emit.Concat(*batch, indices, axis=-1)}, batch_dims=None)

    if node.attrs.get("batch_dims"):
        remedy = "Put the batch's positions into indices."
        yield refused("atc's GatherND takes no batch_dims", remedy, cure)


@rule("ScatterND")
def _scatter_nd(node: SeenNode) -> Iterator[Verdict]:
    def cure() -> Results:
        products = emit.GatherND(node.x, node.operand(1)) * node.operand(2)
        return node.again({2: products}, reduction=None)

    if node.attrs.get("reduction") == "mul":
        remedy = "If the indices are distinct, use GatherND, Mul and a plain ScatterND."
        yield refused(
            "atc's ScatterND takes no reduction=mul", remedy, cure if _distinct(node) else None
        )


def _distinct(node: SeenNode) -> bool:
    if (indices := node.value(1)) is None or (indices < 0).any():
        return False
    rows = indices.reshape(-1, indices.shape[-1])
    return len(np.unique(rows, axis=0)) == len(rows)


@rule("NonMaxSuppression")
def _suppression(node: SeenNode) -> Iterator[Verdict]:
    def completed() -> Results:
        usual = {2: [0], 3: [0.0], 4: [float(np.finfo(float32).min)]}
        return node.again({at: node.given(at) or constant(x) for at, x in usual.items()})

    def filtered() -> Value:
        (rows,) = node.again()
        return emit.Compress(rows, emit.Gather(rows, 0, axis=1) > -1, axis=0)

    if not all(map(node.has_input, range(5))):
        yield refused(
            "atc fails unless NonMaxSuppression has all five inputs",
            "Give the missing ones: 0 boxes, an overlap of 0.0, and the lowest score.",
            completed,
        )
    if not any(reader.op_type == "Compress" for reader in node.facts.readers[node.outputs[0]]):
        reason = "the device's kernel fills unused rows with -1"
        yield differs(reason, "Drop those rows by Compress.", filtered)
    limit, boxes = node.value(2), (node.shape(0) or (UNKNOWN,) * 3)[1]
    if node.has_input(2) and (limit is None or limit.item() > _MOST_BOXES):
        few = limit is not None and 0 <= boxes <= _MOST_BOXES
        yield differs(
            f"the device's kernel keeps at most {_MOST_BOXES} boxes of each class",
            f"Set max_output_boxes_per_class to {_MOST_BOXES} or less.",
            (lambda: node.again({2: constant([boxes])})) if few else None,
            certain=limit is not None and boxes >= 0,
        )


@rule("Split")
def _split(node: SeenNode) -> Iterator[Verdict]:
    count, shape = node.attrs.get("num_outputs"), node.shape(0)
    if count and shape and max(size := shape[node.attrs.get("axis", 0)], 0) % count:
        reason = f"atc cannot split {size} into {count} unequal parts by num_outputs"
        yield refused(reason, "Give the lengths as the input split.", partial(with_lengths, node))


@rule("Pad")
def _pad(node: SeenNode) -> Iterator[Verdict]:
    def cure() -> Value:
        y, amounts = node.x, node.operand(1).ints()
        axes = node.operand(3).ints() if node.has_input(3) else range(y.rank)
        for axis, before, after in zip(axes, amounts, amounts[len(axes) :], strict=False):
            if before < 0 or after < 0:
                y = sliced(y, max(-before, 0), after if after < 0 else END, axis)
            if before > 0 or after > 0:
                size = size_of(y, axis)
                cells = emit.Range(-max(before, 0), size + max(after, 0), 1)
                y = emit.Gather(y, emit.Mod(cells, size), axis=axis)
        return y

    if node.attrs.get("mode") == "wrap":
        yield refused("atc's opsets have no mode=wrap", "Gather the cells instead.", cure)
