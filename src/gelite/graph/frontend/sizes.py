"""Arithmetic on sizes for lowerings: ints where they are known, and scalar tensors where not."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from gelite.core.dtypes import bfloat16, compute_dtype, float16, float32, int64, is_float
from gelite.core.rules import MAX_RANK, Ints, normalize_axis
from gelite.core.tracing import Traced, constant, op
from gelite.ops.parts import moved

Dim: TypeAlias = int | Traced

END = 2**63 - 1  # a slice's bound that lies beyond every axis


def shape_of(x: Traced) -> Traced:
    return op.Shape(x, dtype=int64)


def size_of(x: Traced, axis: int) -> Dim:
    if x.ranked and (size := x.dims[normalize_axis(axis, x.rank)]) >= 0:
        return size
    return op.GatherV2(shape_of(x), axis, 0, negative_index_support=True)


def sizes_of(x: Traced) -> list[Dim]:
    return [size_of(x, axis) for axis in range(x.rank)]


def quotient(size: Dim, divisor: int) -> Dim:
    return size // divisor if isinstance(size, int) else op.FloorDiv(size, divisor)


def as_tensor(size: Dim) -> Traced:
    return size if isinstance(size, Traced) else constant(size, int64)


def vector(sizes: Sequence[Dim]) -> Traced:
    if all(isinstance(size, int) for size in sizes):
        return constant(sizes, int64)
    return op.Pack([as_tensor(size) for size in sizes], N=len(sizes))


def reshaped(x: Traced, sizes: Sequence[Dim]) -> Traced:
    return op.Reshape(x, vector(sizes))


def scalar(x: Traced) -> Traced:
    """Exporters often write a vector of one element where ONNX asks for a scalar."""
    if x.value is not None and x.value.size == 1:
        return constant(x.value.reshape(())) if x.rank else x
    return x if x.ranked and x.rank == 0 else reshaped(x, [])


def flat(x: Traced) -> Traced:
    return x if x.ranked and x.rank == 1 else reshaped(x, [-1])


def count_to(size: Dim) -> Traced:
    return op.Range(constant(0), as_tensor(size), 1)


def axes_from(x: Traced, first: int) -> Traced:
    """The axes of `x` from `first` on."""
    normalize_axis(min(first, 0), MAX_RANK)  # which refuses an axis that no tensor has
    if first < 0 or x.ranked:
        return constant(range(first, 0 if first < 0 else x.rank), int64)
    return sliced(count_to(size_of(shape_of(x), 0)), first, END)


def widened(x: Traced) -> Traced:
    """`x` in float32 if it has 16 bits, for a lowering of several steps that rounds once."""
    return x.astype(compute_dtype(x.dtype))


def rounding_once(work: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """`work(*inputs)`, done in float32 if all its floats have 16 bits, and rounded at the end."""
    given = [x for x in inputs if x is not None]
    floats = {x.dtype for x in given if isinstance(x, Traced) and is_float(x.dtype)}
    if floats not in ({float16}, {bfloat16}) or not all(isinstance(x, Traced) for x in given):
        return work(*inputs)
    (narrow,) = floats

    def rounded(y: Any) -> Any:
        return y.astype(narrow) if isinstance(y, Traced) and y.dtype == float32 else y

    results = work(*(x and widened(x) for x in inputs))
    return list(map(rounded, results)) if isinstance(results, list | tuple) else rounded(results)


def sliced(x: Traced, start: Dim, stop: Dim, axis: int = 0) -> Traced:
    return op.StridedSliceV2(x, vector([start]), vector([stop]), [axis])


def per_channel(values: Traced, rank: int, axis: int = 1) -> Traced:
    """A vector, shaped to broadcast along `axis` of a tensor of `rank`."""
    after = rank - 1 - normalize_axis(axis, rank)
    return op.Unsqueeze(values, axes=range(1, after + 1)) if after else values


def concatenated(parts: Sequence[Traced], axis: int = 0) -> Traced:
    return op.ConcatV2(parts, axis, N=len(parts))


def reversed_sequences(x: Traced, lengths: Traced, batch_axis: int, time_axis: int) -> Traced:
    """`x` with the first `lengths` steps of each sample in reverse."""
    times, limits = count_to(size_of(x, time_axis)), reshaped(lengths, [-1, 1])
    sources = op.SelectV2(times < limits, limits - 1 - times, times)
    if batch_axis == 0:  # for which the rank may be unknown
        return op.GatherV2(x, sources, time_axis, batch_dims=1)
    axis = time_axis + (time_axis < batch_axis)
    return moved(op.GatherV2(moved(x, batch_axis, 0), sources, axis, batch_dims=1), 0, batch_axis)


def input_or_attribute(given: Traced | None, attribute: Ints | None) -> Traced | None:
    """A list that older opsets have as an attribute, and newer ones as an input."""
    return given if attribute is None else constant(attribute, int64)
