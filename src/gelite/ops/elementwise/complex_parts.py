"""Joining real numbers into complex ones, and taking those apart."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    COMPLEXES,
    FLOATS,
    Array,
    DType,
    complex64,
    complex128,
    float32,
    float64,
)
from gelite.core.rules import broadcast_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.ports import alike

_KEEPS_PRECISION = "If `Tout` is left out, the result has the precision of the input."


def _complex_infer(real: TensorSpec, imag: TensorSpec, *, Tout: DType | None) -> TensorSpec:
    implied = complex128 if real.dtype == float64 else complex64
    return TensorSpec(broadcast_shape(real=real, imag=imag), implied if Tout is None else Tout)


@operator(
    "Complex",
    inputs=alike("real imag", FLOATS),
    outputs=[Output("out", COMPLEXES)],
    attrs=[Attr("Tout", Kind.TYPE, None, one_of(*COMPLEXES))],
    infer=_complex_infer,
    broadcasts=True,
    choices=[_KEEPS_PRECISION],
    grade=Grade.PEER,
)
def join(real: Array, imag: Array, *, Tout: DType | None) -> Array:
    """The complex numbers with these parts, as `Tout`. The inputs broadcast."""
    joined = np.empty(np.broadcast_shapes(real.shape, imag.shape), complex128)
    joined.real, joined.imag = real, imag  # arithmetic would turn an infinity into NaN
    return joined


def _part_infer(x: TensorSpec, *, Tout: DType | None) -> TensorSpec:
    implied = float64 if x.dtype == complex128 else float32 if x.dtype == complex64 else x.dtype
    return x.with_dtype(implied if Tout is None else Tout)


_PART: dict[str, Any] = {
    "inputs": [Input("input", (*COMPLEXES, *FLOATS))],
    "outputs": [Output("output", FLOATS)],
    "attrs": [Attr("Tout", Kind.TYPE, None, one_of(*FLOATS))],
    "infer": _part_infer,
    "widen": False,
    "broadcasts": True,
    "choices": [_KEEPS_PRECISION],
}


@operator("Real", **_PART, grade=Grade.PEER)
def real_part(x: Array, *, Tout: DType | None) -> Any:
    """The real part of `input`, as `Tout`."""
    return x.real


@operator("Imag", **_PART, grade=Grade.PEER)
def imaginary_part(x: Array, *, Tout: DType | None) -> Any:
    """The imaginary part of `input`, as `Tout`."""
    return x.imag
