"""Constants, and tensors made from a shape."""

from typing import Any

import numpy as np

from gelite.core.dtypes import Array, float32, int16, int32, int64, string
from gelite.core.errors import FormatError
from gelite.formats.onnx.lowering import OnnxNode, Tensor, constant, ge, lowering
from gelite.formats.onnx.sizes import count_to, flat, scalar, size_of
from gelite.formats.onnx.values import dtype_of

_LITERAL_TYPES = {"float": float32, "int": int64, "string": string}


@lowering("Constant")
def literal(node: OnnxNode, **given: Any) -> Tensor:
    if len(given) != 1:
        raise FormatError(f"there must be one attribute with the value, got {len(given)}")
    ((name, value),) = given.items()
    return constant(value, _LITERAL_TYPES.get(name.removeprefix("value_").removesuffix("s")))


@lowering("ConstantOfShape")
def constant_of_shape(node: OnnxNode, shape: Tensor, *, value: Array | None = None) -> Tensor:
    return ge.Fill(shape, np.float32(0) if value is None else value.reshape(()))


def _is_size(x: Tensor | None) -> bool:
    """Whether it is picked out of a Shape, and so cannot be negative."""
    while x is not None and x.part.node.type != "Shape":
        picks = x.part.node.type in ("GatherV2", "StridedSliceV2", "Identity")
        reshapes = x.part.operator is not None and x.part.operator.view
        x = x.part.inputs[0] if picks or reshapes else None
    return x is not None


@lowering("Range")
def arange(
    node: OnnxNode, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1
) -> Tensor:
    # The terms are worked out in float64, which is as good as any `stash_type`.
    dtype = start.dtype
    start, limit, delta = (
        scalar(x).astype(int32 if dtype == int16 else dtype) for x in (start, limit, delta)
    )
    # GE refuses a range that runs the wrong way, which to ONNX is empty.
    if delta.value is None:
        limit = ge.SelectV2(delta > 0, ge.Maximum(start, limit), ge.Minimum(start, limit))
    elif delta.value < 0:
        limit = ge.Minimum(start, limit)
    elif start.value is None or start.value > 0 or not _is_size(limit):
        limit = ge.Maximum(start, limit)
    return ge.Range(start, limit, delta).astype(dtype)


def diagonals(x: Tensor) -> Tensor:
    """For each element of the matrices in `x`, how far it lies to the right of the diagonal."""
    return count_to(size_of(x, -1)) - ge.Unsqueeze(count_to(size_of(x, -2)), axes=[1])


@lowering("EyeLike")
def eye_like(node: OnnxNode, x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    return ge.Equal(diagonals(x), k).astype(x.dtype if dtype is None else dtype_of(dtype))


@lowering("OneHot")
def one_hot(
    node: OnnxNode, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1
) -> Tensor:
    indices, depth = indices.astype(int64), scalar(depth).astype(int64)
    if node.opset >= 11:
        indices = ge.SelectV2(indices < 0, indices + depth, indices)
    off, on = ge.outputs("Unpack", flat(values), num=2)
    return ge.OneHot(indices, depth, on, off, axis=axis)
