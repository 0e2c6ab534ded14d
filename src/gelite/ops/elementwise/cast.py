"""Conversion between dtypes."""

import ml_dtypes
import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Grade, first_input
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    STORED,
    Array,
    DType,
    bool_,
    computable,
    float32,
    float64,
    is_complex,
    is_float,
    is_integer,
    round_to,
)


def saturated(values: Array, dtype: DType) -> Array:
    """Floats as integers of `dtype`: rounded towards zero, held to its range, and 0 for NaN."""
    limits = ml_dtypes.iinfo(dtype)
    wide = np.nan_to_num(np.asarray(values, float64))
    # The largest 64-bit integers have no float64, so the top is filled in afterwards.
    too_high = wide >= float(limits.max)
    whole = np.trunc(np.where(too_high, 0, np.maximum(wide, limits.min)))
    result = np.asarray(whole).astype(dtype)
    result[too_high] = limits.max
    return result


@operator(
    "Cast",
    inputs=[Input("x", STORED)],
    outputs=[Output("y", STORED)],
    attrs=[
        Attr("dst_type", Kind.TYPE, check=one_of(*STORED)),
        Attr("truncate", Kind.BOOL, False, one_of(False)),
    ],
    infer=lambda x, dst_type, truncate: x.with_dtype(dst_type),
    widen=False,
    broadcasts=True,
    formula=lambda x, **_: x,
    unchanged=first_input,
    choices=[
        "A float outside the range of an integer type saturates, and NaN becomes 0.",
        "Narrow floats round as in the vendor's scripts: hifloat8 takes ties away from zero, "
        "float8_e8m0 rounds down, and float4 saturates and makes 0 of NaN.",
    ],
    grade=Grade.CONFIRMED,
)
def cast(x: Array, *, dst_type: DType, truncate: bool) -> Array:
    """`x` in the dtype `dst_type`, given by name or by its `ge::DataType` number.

    Floats round to nearest even, but towards zero on the way to an integer. Integers wrap around.
    A complex number loses its imaginary part, and whatever is not zero is true.

    >>> ops.Cast([-1.7, 2.5, 300.0], dst_type="int8")
    array([ -1,   2, 127], dtype=int8)
    """
    if x.dtype == dst_type:
        return x
    x = computable(x)
    x = x.astype(float32) if is_float(x.dtype) and x.itemsize < 4 else x
    if dst_type == bool_ or is_complex(dst_type):
        return round_to(x, dst_type)
    x = x.real
    if is_integer(dst_type):
        return saturated(x, dst_type) if is_float(x.dtype) else x.astype(dst_type)
    exact_enough = is_float(x.dtype) or dst_type in (float32, float64)
    return round_to(x if exact_enough else x.astype(float64), dst_type)
