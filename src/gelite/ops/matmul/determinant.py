"""Determinants."""

from typing import Any

import numpy as np

from gelite.core.dtypes import COMPLEXES, Array, float32, float64
from gelite.core.errors import ArgumentError
from gelite.core.operator import Grade
from gelite.core.registry import operator
from gelite.core.rules import dims_agree, require_min_rank
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import TensorSpec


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
    grade=Grade.PEER,
)
def determinant(x: Array) -> Any:
    """The determinant of each matrix in the last two axes of `x`. That of an empty one is 1."""
    return np.linalg.det(x)
