"""Discrete Fourier transforms."""

from typing import Any

import numpy as np

from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import COMPLEXES, Array
from gelite.core.rules import require_min_rank
from gelite.core.tensor_spec import TensorSpec


def _transform(name: str, rank: int, doc: str) -> None:
    def infer(x: TensorSpec) -> TensorSpec:
        require_min_rank("x", x, rank)
        return x.with_shape(x.shape)

    def reference(x: Array) -> Any:
        return np.fft.fftn(x, axes=range(-rank, 0)) if x.size else x

    reference.__doc__ = doc
    ports: dict[str, Any] = {"inputs": [Input("x", COMPLEXES)], "outputs": [Output("y", like="x")]}
    operator(name, **ports, infer=infer, grade=Grade.PEER)(reference)


_transform("FFT", 1, "`y[k] = sum(x[j] * exp(-2 pi i j k / n))` along the last axis, unscaled.")
_transform("FFT2D", 2, "FFT along each of the last two axes.")
