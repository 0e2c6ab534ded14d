"""Operators that give the same elements, in the same order, another shape."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.domains import Situation, counting, output_dims
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, distinct_axes, normalize_axes, normalize_axis
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet, Shape, TensorSpec, element_count
from gelite.ops.operands import index_input, int_list, one_int, unknown_dims

_Rule: TypeAlias = Callable[..., Shape]


def _reshaping(
    name: str,
    *inputs: Input,
    attrs: Sequence[Attr] = (),
    choices: Sequence[str] = (),
    internal: bool = False,
) -> Callable[[_Rule], _Rule]:
    """Declare an operator by a function from the shape of `x`, and the rest, to the new shape."""

    def declare(rule: _Rule) -> _Rule:
        @operator(
            name,
            inputs=[Input("x", ALL), *inputs],
            outputs=[Output("y", like="x")],
            attrs=attrs,
            infer=lambda x, *others, **given: x.with_shape(rule(x.shape, *others, **given)),
            widen=False,
            view=True,
            choices=choices,
            generation=Generation.INTERNAL if internal else Generation.MAIN,
            grade=Grade.ONNX if internal else Grade.PEER,
        )
        @wraps(rule)
        def reference(x: Array, *others: Array | None, **given: Any) -> Array:
            specs = (None if y is None else TensorSpec.of(y, keep_value=True) for y in others)
            return x.reshape(rule(x.shape, *specs, **given))

        return rule

    return declare


@_reshaping("Identity")
def _identity(x: Shape) -> Shape:
    """`x` unchanged."""
    return x


@_reshaping(
    "Reshape",
    index_input("shape", domain=output_dims()),
    attrs=[
        Attr("axis", Kind.INT, 0),
        Attr("num_axes", Kind.INT, -1, at_least(-1)),
        Attr("allowzero", Kind.BOOL, None),
    ],
)
def _reshape(
    x: Shape, shape: TensorSpec, *, axis: int, num_axes: int, allowzero: bool | None
) -> Shape:
    """`x` with the dimensions `shape`, of which one may be -1 for whatever remains.

    They replace `num_axes` axes from `axis` on, by default all. An `axis` of -1 is past the last.
    A 0 is a size, but with `allowzero=0`, as from GE's ONNX importer, it copies that of `x`.

    >>> ops.Reshape(np.zeros((2, 3, 4)), [-1, 2], axis=1).shape
    (2, 6, 2)
    """
    start = normalize_axis(axis, len(x) + 1)
    stop = len(x) if num_axes == -1 else start + num_axes
    if stop > len(x):
        raise ArgumentError(f"num_axes must be at most {len(x) - start}, got {num_axes}")
    if shape.value is None:
        return (*x[:start], *unknown_dims(shape.size), *x[stop:])
    dims = int_list("shape", shape)
    if allowzero is False:
        dims = _zeros_copied(dims, x[start:])
        if dims.count(-1) > 1 and UNKNOWN in x:
            return (*x[:start], *dims, *x[stop:])
    return (*x[:start], *_filled_in(dims, x[start:stop]), *x[stop:])


def _zeros_copied(dims: Ints, x: Shape) -> Ints:
    if 0 in dims[len(x) :]:
        raise ArgumentError(
            f"shape may have a 0 only where {x} has a size to copy, got {list(dims)}"
        )
    return tuple(x[place] if dim == 0 else dim for place, dim in enumerate(dims))


def _filled_in(dims: Ints, replaced: Shape) -> Shape:
    if any(dim < -1 for dim in dims) or dims.count(-1) > 1:
        raise ArgumentError(f"shape may have one -1 and no other negative entry, got {list(dims)}")
    size = element_count(replaced)
    if size == UNKNOWN:
        return dims
    stated = element_count(tuple(dim for dim in dims if dim != -1))
    filled = tuple(size // stated if dim == -1 and stated else dim for dim in dims)
    if -1 in filled or element_count(filled) != size:
        raise ArgumentError(f"shape must hold the {size} elements of {replaced}, got {list(dims)}")
    return filled


@_reshaping("OnnxReshape", index_input("shape", domain=output_dims()), internal=True)
def _reshape_copying_zeros(x: Shape, shape: TensorSpec) -> Shape:
    """Reshape, in which a 0 stands for the dimension that `x` has at that place."""
    if shape.value is None:
        return unknown_dims(shape.size)
    dims = int_list("shape", shape)
    copied = _zeros_copied(dims, x)
    return copied if UNKNOWN in x and min(dims, default=0) >= -1 else _filled_in(copied, x)


@_reshaping("Flatten", attrs=[Attr("axis", Kind.INT, 1)])
def _flatten(x: Shape, *, axis: int) -> Shape:
    """`x` as a matrix: the axes before `axis` make the rows, and the others the columns."""
    split = axis if axis == len(x) else normalize_axis(axis, len(x))
    return element_count(x[:split]), element_count(x[split:])


@_reshaping("FlattenV2", attrs=[Attr("axis", Kind.INT, 1), Attr("end_axis", Kind.INT, -1)])
def _flatten_v2(x: Shape, *, axis: int, end_axis: int) -> Shape:
    """`x` with the axes from `axis` to `end_axis`, both included, merged into one."""
    first = normalize_axis(axis, len(x) or 1)
    last = normalize_axis(end_axis, len(x) or 1, "end_axis")
    if last < first:
        raise ArgumentError(f"end_axis must not come before axis {axis}, got {end_axis}")
    return (*x[:first], element_count(x[first : last + 1]), *x[last + 1 :])


@_reshaping("Squeeze", attrs=[Attr("axis", Kind.INTS, ())])
def _squeeze(x: Shape, *, axis: Ints) -> Shape:
    """`x` without the axes in `axis`, which have size 1; by default, without all such axes."""
    if not axis and UNKNOWN in x:
        raise NotKnownYet
    dropped = normalize_axes(axis, len(x), "axis") or [i for i, dim in enumerate(x) if dim == 1]
    if any(x[each] not in (1, UNKNOWN) for each in dropped):
        raise ArgumentError(f"axis must name axes of size 1 in {x}, got {list(axis)}")
    return tuple(dim for each, dim in enumerate(x) if each not in dropped)


@_reshaping("Unsqueeze", attrs=[Attr("axes", Kind.INTS, ())])
def _unsqueeze(x: Shape, *, axes: Ints) -> Shape:
    """`x` with new axes of size 1, at the positions `axes` of the result."""
    rank = len(x) + len(axes)
    added, dims = distinct_axes(axes, rank), iter(x)
    return tuple(1 if each in added else next(dims) for each in range(rank))


def _axes_of_size_one(s: Situation) -> Array:
    return np.resize(np.flatnonzero(np.equal(s.shapes["x"], 1)), s.shape)


@_reshaping("SqueezeV3", index_input("axes", optional=True, domain=_axes_of_size_one))
def _squeeze_v3(x: Shape, axes: TensorSpec | None) -> Shape:
    """Squeeze, with `axes` as an input."""
    if axes is not None and axes.value is None and axes.size > 0:
        return unknown_dims(len(x) - axes.size)
    return _squeeze(x, axis=int_list("axes", axes) if axes else ())


@_reshaping("UnsqueezeV3", index_input("axes", domain=counting))
def _unsqueeze_v3(x: Shape, axes: TensorSpec) -> Shape:
    """Unsqueeze, with `axes` as an input."""
    if axes.value is None and axes.size > 0:
        return unknown_dims(len(x) + axes.size)
    return _unsqueeze(x, axes=int_list("axes", axes))


@_reshaping("ExpandDims", index_input("axis"))
def _expand_dims(x: Shape, axis: TensorSpec) -> Shape:
    """`x` with a new axis of size 1, at the position `axis` of the result."""
    if axis.value is None:
        return unknown_dims(len(x) + 1)
    return _unsqueeze(x, axes=(normalize_axis(one_int("axis", axis), len(x) + 1),))
