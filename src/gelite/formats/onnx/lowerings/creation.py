"""Constants, and tensors made from a shape."""

from typing import Any

import numpy as np

from gelite.core.dtypes import Array, float32, int16, int32, int64, string
from gelite.core.errors import FormatError
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.formats.onnx.values import dtype_of
from gelite.graph.frontend.sizes import count_to, flat, scalar, size_of

_LITERAL_TYPES = {"float": float32, "int": int64, "string": string}


@lowering("Constant")
def literal(node: OnnxNode, **given: Any) -> Traced:
    if len(given) != 1:
        raise FormatError(f"there must be one attribute with the value, got {len(given)}")
    ((name, value),) = given.items()
    return constant(value, _LITERAL_TYPES.get(name.removeprefix("value_").removesuffix("s")))


@lowering("ConstantOfShape")
def constant_of_shape(node: OnnxNode, shape: Traced, *, value: Array | None = None) -> Traced:
    return op.Fill(shape, np.float32(0) if value is None else value.reshape(()))


def _is_size(x: Traced | None) -> bool:
    """Whether it is picked out of a Shape, and so cannot be negative."""
    while x is not None and (draft := x.producer).node.type != "Shape":
        picks = draft.node.type in ("GatherV2", "StridedSliceV2", "Identity")
        x = draft.inputs[0] if picks or (draft.operator and draft.operator.view) else None
    return x is not None


@lowering("Range")
def arange(
    node: OnnxNode, start: Traced, limit: Traced, delta: Traced, *, stash_type: int = 1
) -> Traced:
    # The terms are worked out in float64, which is as good as any `stash_type`.
    dtype = start.dtype
    start, limit, delta = (
        scalar(x).astype(int32 if dtype == int16 else dtype) for x in (start, limit, delta)
    )
    # GE refuses a range that runs the wrong way, which to ONNX is empty.
    if delta.value is None:
        limit = op.SelectV2(delta > 0, op.Maximum(start, limit), op.Minimum(start, limit))
    elif delta.value < 0:
        limit = op.Minimum(start, limit)
    elif start.value is None or start.value > 0 or not _is_size(limit):
        limit = op.Maximum(start, limit)
    return op.Range(start, limit, delta).astype(dtype)


def diagonals(x: Traced) -> Traced:
    """For each element of the matrices in `x`, how far it lies to the right of the diagonal."""
    return count_to(size_of(x, -1)) - op.Unsqueeze(count_to(size_of(x, -2)), axes=[1])


@lowering("EyeLike")
def eye_like(node: OnnxNode, x: Traced, *, dtype: int | None = None, k: int = 0) -> Traced:
    return op.Equal(diagonals(x), k).astype(x.dtype if dtype is None else dtype_of(dtype))


@lowering("OneHot")
def one_hot(
    node: OnnxNode, indices: Traced, depth: Traced, values: Traced, *, axis: int = -1
) -> Traced:
    indices, depth = indices.astype(int64), scalar(depth).astype(int64)
    if node.opset >= 11:
        indices = op.SelectV2(indices < 0, indices + depth, indices)
    off, on = op.outputs("Unpack", flat(values), num=2)
    return op.OneHot(indices, depth, on, off, axis=axis)
