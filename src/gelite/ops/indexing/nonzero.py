"""The positions of the elements that are not zero."""

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import BASIC, INDICES, Array, DType, int64
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.indexing.indices import require_indexable


def _infer(x: TensorSpec, *, transpose: bool, dtype: DType) -> TensorSpec:
    require_indexable("x", x.shape, dtype)
    return TensorSpec((x.rank, UNKNOWN) if transpose else (UNKNOWN, x.rank), dtype)


@operator(
    "NonZero",
    inputs=[Input("x", BASIC)],
    outputs=[Output("y", INDICES)],
    attrs=[Attr("transpose", Kind.BOOL, False), Attr("dtype", Kind.TYPE, int64, one_of(*INDICES))],
    infer=_infer,
    widen=False,
    choices=["A point is a row, as in PyTorch, or with `transpose` a column, as in ONNX."],
    grade=Grade.PEER,
)
def nonzero(x: Array, *, transpose: bool, dtype: DType) -> Array:
    """The coordinates of the elements of `x` that are not zero, in row-major order.

    >>> ops.NonZero([[0, 5], [7, 0]])
    array([[0, 1],
           [1, 0]])
    """
    points = np.argwhere(x != 0)
    return points.T if transpose else points
