"""Arithmetic on sizes for lowerings: ints where they are known, and scalar tensors where not."""

from collections.abc import Sequence
from typing import TypeAlias

from gelite.core.dtypes import compute_dtype, int64
from gelite.core.rules import Ints, normalize_axis
from gelite.formats.onnx.emitter import Tensor, constant, ge

Dim: TypeAlias = int | Tensor

END = 2**63 - 1  # a slice's bound that lies beyond every axis


def shape_of(x: Tensor) -> Tensor:
    return ge.Shape(x, dtype=int64)


def size_of(x: Tensor, axis: int) -> Dim:
    if x.ranked and (size := x.shape[normalize_axis(axis, x.rank)]) >= 0:
        return size
    return ge.GatherV2(shape_of(x), axis, 0, negative_index_support=True)


def sizes_of(x: Tensor) -> list[Dim]:
    return [size_of(x, axis) for axis in range(x.rank)]


def quotient(size: Dim, divisor: int) -> Dim:
    return size // divisor if isinstance(size, int) else ge.FloorDiv(size, divisor)


def as_tensor(size: Dim) -> Tensor:
    return size if isinstance(size, Tensor) else constant(size, int64)


def vector(sizes: Sequence[Dim]) -> Tensor:
    if all(isinstance(size, int) for size in sizes):
        return constant(sizes, int64)
    return ge.Pack([as_tensor(size) for size in sizes], N=len(sizes))


def reshaped(x: Tensor, sizes: Sequence[Dim]) -> Tensor:
    return ge.Reshape(x, vector(sizes))


def scalar(x: Tensor) -> Tensor:
    """Exporters often write a vector of one element where ONNX asks for a scalar."""
    if x.value is not None and x.value.size == 1:
        return constant(x.value.reshape(())) if x.rank else x
    return x if x.ranked and x.rank == 0 else reshaped(x, [])


def flat(x: Tensor) -> Tensor:
    return x if x.ranked and x.rank == 1 else reshaped(x, [-1])


def count_to(size: Dim) -> Tensor:
    return ge.Range(constant(0), as_tensor(size), 1)


def axes_from(x: Tensor, first: int) -> Tensor:
    """The axes of `x` from `first` on."""
    if first < 0 or x.ranked:
        return constant(range(first, 0 if first < 0 else x.rank), int64)
    return sliced(count_to(size_of(shape_of(x), 0)), first, END)


def widened(x: Tensor) -> Tensor:
    """For a lowering of several steps, which should round once."""
    return x.astype(compute_dtype(x.dtype))


def sliced(x: Tensor, start: Dim, stop: Dim, axis: int = 0) -> Tensor:
    return ge.StridedSliceV2(x, vector([start]), vector([stop]), [axis])


def per_channel(values: Tensor, rank: int, axis: int = 1) -> Tensor:
    """A vector, shaped to broadcast along `axis` of a tensor of `rank`."""
    after = rank - 1 - normalize_axis(axis, rank)
    return ge.Unsqueeze(values, axes=range(1, after + 1)) if after else values


def concatenated(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return ge.ConcatV2(parts, axis, N=len(parts))


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """`x` with one axis taken to another place."""
    source, target = normalize_axis(source, x.rank), normalize_axis(target, x.rank)
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return x if source == target else ge.Transpose(x, order)


def input_or_attribute(given: Tensor | None, attribute: Ints | None) -> Tensor | None:
    """A list that older opsets have as an attribute, and newer ones as an input."""
    return given if attribute is None else constant(attribute, int64)
