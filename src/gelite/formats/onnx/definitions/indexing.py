"""Scans, and writes into a cache."""

from gelite.core.tensor_spec import NotKnownYet
from gelite.formats.onnx.definition import definition
from gelite.formats.onnx.idioms import along, count_to, padded, size_of, sliced
from gelite.formats.onnx.writing import Value, emit


@definition("CumProd")
def cumulative_product(x: Value, over: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    """Each step doubles the number of factors in every element."""
    (axis,) = over.ints()
    if (size := x.dims[axis]) < 0:
        raise NotKnownYet("the length of the axis")

    def shifted(y: Value, cells: int) -> Value:
        if reverse:
            return padded(sliced(y, cells, axis=axis), {axis: (0, cells)}, 1)
        return padded(sliced(y, 0, size - cells, axis), {axis: (cells, 0)}, 1)

    y = shifted(x, 1) if exclusive and size else x
    for power in range(max(size - 1, 0).bit_length()):
        y *= shifted(y, 2**power)
    return y


@definition("TensorScatter")
def tensor_scatter(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    rows = along(count_to(size_of(update, axis)), axis, cache.rank)
    rows = rows + along(starts, 0, cache.rank) if starts else rows
    rows = emit.Mod(rows, size_of(cache, axis)) if mode == "circular" else rows
    return emit.ScatterElements(cache, emit.Expand(rows, emit.Shape(update)), update, axis=axis)
