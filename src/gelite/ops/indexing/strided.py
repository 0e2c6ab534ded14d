"""Reading and writing a tensor's row-major buffer through any sizes and strides."""

from typing import NamedTuple

import numpy as np

from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.ops.operands import index_input, int_list, one_int, unknown_dims

_VIEW = ("size", "stride", "storage_offset")


class View(NamedTuple):
    """Strides and the offset count elements."""

    shape: Shape
    strides: Ints
    offset: int

    def positions(self) -> Array:
        steps = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.asarray(sum((index * stride for index, stride in steps), self.offset))


def checked_view(
    elements: int, size: TensorSpec, stride: TensorSpec, offset: TensorSpec, prefix: str = ""
) -> View:
    """The view that three inputs describe, into a buffer of that many `elements`."""
    shape, strides = int_list(f"{prefix}size", size), int_list(f"{prefix}stride", stride)
    start = one_int(f"{prefix}storage_offset", offset)
    names = "{}, {} and {}".format(*(prefix + name for name in _VIEW))
    got = f"got {list(shape)}, {list(strides)} and {start}"
    if len(shape) != len(strides) or any(entry < 0 for entry in (*shape, start)):
        raise ArgumentError(
            f"{names} must give each axis a size and a stride, none negative, {got}"
        )
    if 0 in shape:
        return View(shape, (0,) * len(shape), 0)
    strides = tuple(step if dim > 1 else 0 for dim, step in zip(shape, strides, strict=True))
    last = sum(((dim - 1) * step for dim, step in zip(shape, strides, strict=True)), start)
    if any(step < 0 for step in strides) or (elements != UNKNOWN and last >= elements):
        raise ArgumentError(f"{names} must go forwards and stay within {elements} elements, {got}")
    return View(shape, strides, start)


def _positions(x: Array, *view: Array) -> Array:
    size, stride, offset = (TensorSpec.of(each, keep_value=True) for each in view)
    return checked_view(x.size, size, stride, offset).positions()


def _as_strided_infer(
    x: TensorSpec, size: TensorSpec, stride: TensorSpec, offset: TensorSpec
) -> TensorSpec:
    if any(spec.value is None for spec in (size, stride, offset)):
        return x.with_shape(unknown_dims(size.size))
    return x.with_shape(checked_view(x.size, size, stride, offset).shape)


@operator(
    "AsStrided",
    inputs=[Input("x", ALL), *map(index_input, _VIEW)],
    outputs=[Output("y", like="x")],
    infer=_as_strided_infer,
    widen=False,
    moves=True,
    grade=Grade.PEER,
)
def as_strided(x: Array, *view: Array) -> Array:
    """The tensor of shape `size` with `y[i, j] = flat[storage_offset + i * stride[0] + ...]`.

    `flat` is `x` in row-major order. A view that leaves it is an error.

    >>> ops.AsStrided([1, 2, 3, 4], [2, 2], [1, 1], 1)
    array([[2, 3],
           [3, 4]], dtype=int32)
    """
    return x.ravel()[_positions(x, *view).ravel()].reshape(view[0].ravel().tolist())


def _view_copy_infer(*inputs: TensorSpec) -> TensorSpec:
    (dst, *target), (src, *source) = inputs[:4], inputs[4:]
    if all(spec.value is not None for spec in (*target, *source)):
        written = checked_view(dst.size, target[0], target[1], target[2], "dst_").shape
        read = checked_view(src.size, source[0], source[1], source[2], "src_").shape
        if read != written:
            raise ArgumentError(f"src_size must be dst_size, {list(written)}, got {list(read)}")
    return dst.with_shape(dst.shape)


@operator(
    "ViewCopy",
    inputs=[
        Input("dst", ALL),
        *(index_input(f"dst_{name}") for name in _VIEW),
        Input("src", like="dst"),
        *(index_input(f"src_{name}") for name in _VIEW),
    ],
    outputs=[Output("dst", like="dst")],
    infer=_view_copy_infer,
    widen=False,
    moves=True,
    choices=[
        "The result is a new tensor, as from `as_strided_scatter`, and `dst` stays as it is.",
        "Where the view of `dst` overlaps itself, the last element in row-major order wins.",
    ],
    grade=Grade.PEER,
)
def view_copy(*inputs: Array) -> Array:
    """`dst`, with a view of it overwritten by a view of `src`. Both are given as in AsStrided."""
    dst, src = inputs[0], inputs[4]
    y = dst.astype(np.result_type(dst, src), order="C").ravel()
    y[_positions(*inputs[:4]).ravel()] = as_strided(*inputs[4:]).ravel()
    return y.reshape(dst.shape)
