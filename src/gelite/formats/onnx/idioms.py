"""Short formulas for emitted nodes. A size is an int where it is known, and else a scalar."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from gelite.core.dtypes import compute_dtype, int64
from gelite.core.rules import normalize_axis
from gelite.formats.onnx.writing import Value, constant, emit
from gelite.graph.frontend.sizes import END

Size: TypeAlias = int | Value


def size_of(x: Value, axis: int) -> Size:
    if x.known and x.ranked and (size := x.dims[normalize_axis(axis, x.rank)]) >= 0:
        return size
    return emit.Gather(emit.Shape(x), axis)


def sizes_of(x: Value) -> list[Size]:
    return [size_of(x, axis) for axis in range(x.rank)]


def quotient(size: Size, divisor: Size) -> Size:
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor
    return emit.Div(size, divisor)


def vector(sizes: Sequence[Size]) -> Value:
    if all(isinstance(size, int) for size in sizes):
        return constant(sizes, int64)
    return emit.Concat(*([x] if isinstance(x, int) else reshaped(x, [1]) for x in sizes), axis=0)


def reshaped(x: Value, sizes: Sequence[Size]) -> Value:
    """As in ONNX, a size of 0 copies that of `x`."""
    return emit.Reshape(x, vector(sizes))


def scalar(x: Value) -> Value:
    return x if x.ranked and x.rank == 0 else reshaped(x, [])


def count_to(size: Size) -> Value:
    return constant(np.arange(size)) if isinstance(size, int) else emit.Range(0, size, 1)


def sliced(x: Value, start: Size, stop: Size = END, axis: int = 0, step: int = 1) -> Value:
    return emit.Slice(x, vector([start]), vector([stop]), [axis], [step])


def flipped(x: Value, axis: int) -> Value:
    return sliced(x, -1, -END, axis, -1)


def moved(x: Value, source: int, target: int) -> Value:
    """`x` with one axis taken to another place."""
    source, target = normalize_axis(source, x.rank), normalize_axis(target, x.rank)
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return x if source == target else emit.Transpose(x, perm=order)


def along(values: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along `axis` of a tensor of `rank`."""
    after = rank - 1 - normalize_axis(axis, rank)
    return emit.Unsqueeze(values, list(range(1, after + 1))) if after else values


def stacked(parts: Sequence[Value], axis: int = 0) -> Value:
    return emit.Concat(*(emit.Unsqueeze(x, [axis]) for x in parts), axis=axis)


def padded(x: Value, pads: dict[int, tuple[Size, Size]], fill: Any = 0) -> Value:
    """`pads` has the cells to add before and after, by axis."""
    by_axis = {normalize_axis(axis, x.rank): pair for axis, pair in pads.items()}
    amounts = [by_axis.get(axis, (0, 0))[side] for side in (0, 1) for axis in range(x.rank)]
    return emit.Pad(x, vector(amounts), fill) if any(amounts) else x


def widened(x: Value) -> Value:
    """`x` in float32 if it has 16 bits."""
    return x.astype(compute_dtype(x.dtype))


def plus(x: Value, *terms: Value | None) -> Value:
    """The sum of `x` and those terms that are given."""
    return sum(filter(None, terms), x)


def over_rows(type: str, x: Value, axis: int) -> Value:
    """A softmax or one of its kin as before opset 13: over all the axes from `axis` on."""
    if axis == -1 or (x.known and x.ranked and axis == x.rank - 1):
        return emit(type, x, axis=axis)
    return emit.Reshape(emit(type, emit.Flatten(x, axis=axis), axis=1), emit.Shape(x))
