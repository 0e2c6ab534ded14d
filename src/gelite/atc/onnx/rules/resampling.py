"""The cures for Resize: the same cells and weights, by Gather or MatMul."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from gelite.atc.onnx.nodes import SeenNode
from gelite.core.dtypes import Array, int64, is_float
from gelite.core.errors import UnsupportedError
from gelite.core.rules import Ints
from gelite.core.tensor_spec import NotKnownYet
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.idioms import (
    Size,
    along,
    count_to,
    moved,
    quotient,
    size_of,
)
from gelite.formats.onnx.writing import (
    Value,
    constant,
    emit,
)
from gelite.ops.image.sampling.onnx_resize import CROP, Axis, Filter, described_axes, nearest_cells

_LONGEST = 8192  # of an axis; its matrix takes a quarter of a gigabyte


def for_every_axis(node: SeenNode) -> Results:
    """The same node without `axes`."""
    if node.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch" and node.has_input(3):
        raise UnsupportedError("the policy depends on the axes")
    rank = node.x.rank
    axes = [axis % rank for axis in node.attrs["axes"]]

    def completed(at: int, others: Any, sides: int = 1) -> Value | None:
        if (given := node.given(at)) is None:
            return None
        places = [
            sides * rank + side * len(axes) + axes.index(axis)
            if axis in axes
            else side * rank + axis
            for side in range(sides)
            for axis in range(rank)
        ]
        return emit.Gather(emit.Concat(others, given, axis=0), places)

    roi, scales = completed(1, [0] * rank + [1] * rank, 2), completed(2, [1] * rank)
    return node.again({1: roi, 2: scales, 3: completed(3, emit.Shape(node.x))}, axes=None)


def _fixed_axes(node: SeenNode) -> list[Axis]:
    """The axes that may change, if their sizes are known."""
    dims, crops = node.x.dims, node.attrs.get("coordinate_transformation_mode") == CROP
    numbers = tuple(axis % len(dims) for axis in node.attrs.get("axes", range(len(dims))))
    given = [x.spec if x else None for x in map(node.given, (1, 2, 3))]
    policy = node.attrs.get("keep_aspect_ratio_policy", "stretch")
    kept = _kept_axes(node, numbers)
    if any(dims[axis] < 0 for axis in numbers if axis not in kept):
        raise NotKnownYet("the size of the image")
    sizes = tuple(size if size >= 0 else 1 for size in dims)
    axes = described_axes(sizes, numbers, policy, given[0] if crops else None, *given[1:])
    return [x for x in axes if x != Axis(x.number, x.old, x.old, 1.0)]


def _kept_axes(node: SeenNode, numbers: Ints) -> set[int]:
    """Those whose scale is 1."""
    if not node.has_input(3):
        scales = node.value(2)
        return (
            set()
            if scales is None
            else {x for x, by in zip(numbers, scales, strict=True) if by == 1}
        )
    if node.value(3) is None:
        raise NotKnownYet("the size of the image")
    return set()


def _along_axes(node: SeenNode, resample: Callable[[Value, Axis, Filter, Array], Value]) -> Value:
    """`resample` gets each axis that changes, with the positions of its new cells."""
    transformation, y = node.attrs.get("coordinate_transformation_mode", "half_pixel"), node.x
    kind = Filter(**{name: node.attrs[name] for name in Filter._fields if name in node.attrs})
    with np.errstate(all="ignore"):
        positions = {axis: kind.positions(axis, transformation) for axis in _fixed_axes(node)}
    for axis, at in positions.items():
        y = resample(y, axis, kind, at)
    for axis, at in positions.items() if transformation == CROP else ():
        outside = along(constant((at < 0) | (at > axis.old - 1)), axis.number, y.rank)
        y = emit.Where(outside, node.attrs.get("extrapolation_value", 0.0), y)
    return y


def multiplied(node: SeenNode) -> Value:
    def resample(y: Value, axis: Axis, kind: Filter, at: Array) -> Value:
        if max(axis.old, axis.new) > _LONGEST:
            raise UnsupportedError(f"an axis of over {_LONGEST} cells is too long for a matrix")
        (cells, weights), matrix = kind.taps(axis, at), np.zeros((axis.old, axis.new))
        np.add.at(matrix, (cells.astype(int64), np.arange(axis.new)[:, None]), weights)
        return moved(moved(y, axis.number, -1) @ matrix, -1, axis.number)

    if not is_float(node.x.dtype):
        raise UnsupportedError("a matrix product would not round its integers alike")
    return _along_axes(node, resample)


def gathered(node: SeenNode) -> Value:
    def resample(y: Value, axis: Axis, kind: Filter, at: Array) -> Value:
        rounding = node.attrs.get("nearest_mode", "round_prefer_floor")
        return emit.Gather(y, nearest_cells(axis, at, rounding), axis=axis.number)

    try:
        return _along_axes(node, resample)
    except NotKnownYet:
        return _gathered_at_any_size(node)


def _gathered_at_any_size(node: SeenNode) -> Value:
    """The cells are computed in integers, which the device does not round."""
    policy, y = node.attrs.get("keep_aspect_ratio_policy", "stretch"), node.x
    if (not node.has_input(3) and node.value(2) is None) or (
        policy != "stretch" and node.has_input(3)
    ):
        raise NotKnownYet("the size of the image")
    for at, axis in enumerate(node.attrs.get("axes", range(y.rank))):
        old = size_of(node.x, axis)
        if node.has_input(3):
            new: Size = emit.Gather(node.operand(3), at)
            scale = new, old
        elif (given := node.operand(2).spec.value[at]) != 1:  # type: ignore[index]
            scale = Fraction(float(given)).limit_denominator(1000).as_integer_ratio()
            new = quotient(old * scale[0], scale[1])
        else:
            continue
        y = emit.Gather(y, _computed_cells(node, old, new, *scale), axis=axis)
    return y


def _computed_cells(node: SeenNode, old: Size, new: Size, up: Size, down: Size) -> Value:
    """The scale is `up / down`, and each new cell lies at `above / below` among the old ones."""
    cells, several = count_to(new), emit.Greater(new, 1)
    match node.attrs.get("coordinate_transformation_mode", "half_pixel"):
        case "asymmetric":
            above, below = cells * down, up
        case "tf_half_pixel_for_nn":
            above, below = (cells * 2 + 1) * down, 2 * up
        case "align_corners":
            above, below = cells * (old - 1), emit.Where(several, new - 1, 1)
        case "half_pixel":
            above, below = (cells * 2 + 1) * down - up, 2 * up
        case "pytorch_half_pixel":
            above, below = ((cells * 2 + 1) * down - up) * several.astype(int64), 2 * up
        case _:
            raise NotKnownYet("the size of the image")
    added = {
        "floor": 0,
        "round_prefer_floor": below - 1,
        "round_prefer_ceil": below,
        "ceil": 2 * below - 1,
    }
    rounded = (above * 2 + added[node.attrs.get("nearest_mode", "round_prefer_floor")]) / (
        2 * below
    )
    return emit.Where(rounded < 0, 0, emit.Where(rounded < old, rounded, old - 1))
