"""Small steps that compositions share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from gelite.core.call import Call
from gelite.core.declaration.composition import composition_of
from gelite.core.dtypes import DType
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    common_shape,
    normalize_axis,
    require_one_element,
    require_shape,
    shape_from_value,
)
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet, Shape, TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.ops.operands import with_dim


def reshaped(x: Traced, *dims: int) -> Traced:
    return x if x.dims == dims else op.Reshape(x, list(dims))


def as_rows(x: Traced, axis: int = -1) -> Traced:
    """As a matrix, whose rows run over the axes from `axis` on."""
    return reshaped(x, math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def moved(x: Traced, source: int, target: int) -> Traced:
    """`x` with one axis taken to another place."""
    source, target = normalize_axis(source, x.rank), normalize_axis(target, x.rank)
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return x if source == target else op.Transpose(x, order)


def sliced(x: Traced, axis: int, start: int, stop: int, step: int = 1) -> Traced:
    return op.StridedSliceV2(x, [start], [stop], [axis], [step])


def filled(shape: Shape, value: float, dtype: DType) -> Traced:
    return op.Fill(list(shape), constant(value, dtype))


def summed(x: Traced, axes: Iterable[int] | None = None, keep: bool = False) -> Traced:
    """Over `axes`, by default all."""
    return op.ReduceSum(x, list(range(x.rank) if axes is None else axes), keep_dims=keep)


def averaged(x: Traced, axes: Iterable[int] | None = None, keep: bool = False) -> Traced:
    return op.ReduceMean(x, list(range(x.rank) if axes is None else axes), keep_dims=keep)


def clipped(x: Traced, low: Any, high: Any) -> Traced:
    return op.Minimum(op.Maximum(x, low), high)


def scalar(name: str, x: Traced) -> Traced:
    """An input of one element, with rank 0."""
    require_one_element(name, x.spec)
    return reshaped(x)


def along(name: str, values: Traced, x: Traced, axis: int) -> Traced:
    """An input with a value for each place on an axis of `x`, shaped to broadcast against it."""
    axis = normalize_axis(axis, x.rank)
    if math.prod(values.shape) != x.shape[axis]:
        raise ArgumentError(
            f"{name} must have {x.shape[axis]} elements, one for each place on axis {axis}, "
            f"got shape {values.shape}"
        )
    return reshaped(values, x.shape[axis], *[1] * (x.rank - 1 - axis))


def require_alike(**tensors: Traced | None) -> Shape:
    """The one shape of those that are present."""
    return common_shape(**{name: TensorSpec(x.dims, x.dtype) for name, x in tensors.items() if x})


def require_dims(name: str, x: Traced | None, *dims: int) -> None:
    if x is not None:
        require_shape(name, TensorSpec(x.dims, x.dtype), dims)


def halves(x: Traced, dim: int = -1, *, interleaved: bool = False) -> Sequence[Traced]:
    """The two halves of an axis, or its even and its odd places."""
    halved_shape(x.spec, dim)
    if not interleaved:
        return op.outputs("Split", dim, x, num_split=2)
    axis = normalize_axis(dim, x.rank)
    pairs = reshaped(x, *x.shape[:axis], x.shape[axis] // 2, 2, *x.shape[axis + 1 :])
    return op.outputs("Unpack", pairs, num=2, axis=axis + 1)


def halved_shape(x: TensorSpec, dim: int) -> Shape:
    axis = normalize_axis(dim, x.rank, "dim")
    size = x.shape[axis]
    if size != UNKNOWN and size % 2:
        raise ArgumentError(f"x must have an even size along axis {axis}, got shape {x.shape}")
    return with_dim(x.shape, axis, UNKNOWN if size == UNKNOWN else size // 2)


def columns(name: str, x: Traced, count: int, axis: int = -1) -> Sequence[Traced]:
    """The `count` slices along an axis, such as a box's coordinates. They keep that axis."""
    if x.dims[normalize_axis(axis, x.rank)] not in (count, UNKNOWN):
        raise ArgumentError(f"{name} must have size {count} on axis {axis}, got shape {x.dims}")
    return op.outputs("Split", axis, x, num_split=count)


def unused(dtype: DType) -> Traced:
    """What stands at an output that a call does not fill."""
    return constant([0], dtype)


UNUSED_OUTPUTS = (
    "An output that the call does not ask for is a 0 of shape [1], and gets no golden data."
)


def known_shape(name: str, listed: Traced) -> Shape:
    """The shape that an input lists, for a composition that cannot do without it."""
    if listed.value is None:
        raise NotKnownYet("the values of an input")
    return shape_from_value(name, listed.spec)


def unused_outputs(call: Call) -> set[int]:
    """The positions of those that hold only `unused`."""
    if UNUSED_OUTPUTS not in call.operator.choices:
        return set()
    composition = composition_of(call)
    casts = {x.outputs[0]: x.inputs[0] for x in composition.parts if x.call.operator.name == "Cast"}
    results = (casts.get(number, number) for number in composition.results)
    return {index for index, number in enumerate(results) if number in composition.constants}
