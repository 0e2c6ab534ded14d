"""Determinants."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import COMPLEXES, Array, complex64, float32, float64
from gelite.core.errors import ArgumentError
from gelite.core.plan import widened
from gelite.core.rules import dims_agree, require_min_rank
from gelite.core.tensor_spec import TensorSpec


def _by_elimination(x: Array) -> Array:
    """In extended precision. NumPy goes by way of the logarithm, which costs float64 digits."""
    count, side = math.prod(x.shape[:-2]), x.shape[-1]
    rest = x.astype(np.promote_types(x.dtype, np.longdouble)).reshape(count, side, side)
    each, product = np.arange(count), np.ones(count, rest.dtype)
    for _ in range(side):
        best = np.abs(rest[:, :, 0]).argmax(1)
        top = rest[each, best]
        rest[each, best] = rest[:, 0]
        pivot = top[:, 0]
        product *= np.where(best == 0, pivot, -pivot)
        factors = rest[:, 1:, :1] / np.where(pivot == 0, 1, pivot)[:, None, None]
        rest = rest[:, 1:, 1:] - factors * top[:, None, 1:]
    return product.astype(x.dtype).reshape(x.shape[:-2])


def _determinant_infer(x: TensorSpec) -> TensorSpec:
    require_min_rank("x", x, 2)
    if not dims_agree(*x.shape[-2:]):
        raise ArgumentError(f"x must hold square matrices, got shape {x.shape}")
    return x.with_shape(x.shape[:-2])


@operator(
    "MatrixDeterminant",
    inputs=[Input("x", (float32, float64, *COMPLEXES))],
    outputs=[Output("y", like="x")],
    infer=_determinant_infer,
    widen=False,
    grade=Grade.PEER,
)
def determinant(x: Array) -> Any:
    """The determinant of each matrix in the last two axes of `x`. That of an empty one is 1."""
    return np.linalg.det(widened(x)) if x.dtype in (float32, complex64) else _by_elimination(x)
