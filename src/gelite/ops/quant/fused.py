"""The operator that graph passes make of a quantised layer."""

from typing import Any, NamedTuple

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, one_of
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import lookup, operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, DType, float32, int8, int32, round_to, uint8
from gelite.core.errors import ArgumentError
from gelite.core.plan import widened
from gelite.core.rules import require_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.image.convolutions.convolution import (
    conv2d,
    convolution,
    convolution_infer,
    extra_attrs,
    window_attrs,
)
from gelite.ops.matmul.fused import ACTIVATIONS

BYTES = (int8, uint8)


class Levels(NamedTuple):
    """The integer `q = round(x * factor) + zero`, from `low` to `high`, stands for the number
    `(q - zero) * scale`."""

    factor: float = 1.0
    zero: float = 0.0
    low: float = 0.0
    high: float = 0.0
    scale: float = 1.0

    def quantised(self, x: Array) -> Array:
        steps = np.rint(np.nan_to_num(x * np.float32(self.factor)))
        q: Array = np.clip(steps + np.float32(self.zero), self.low, self.high).astype(float32)
        return q

    def dequantised(self, q: Array) -> Any:
        return (q.astype(float32) - np.float32(self.zero)) * np.float32(self.scale)


def _levels(name: str) -> Attr:
    fields = Check(f"be empty, or hold {', '.join(Levels._fields)}", lambda x: len(x) in (0, 5))
    return Attr(f"{name}_levels", Kind.FLOATS, (), fields)


_OWN_ATTRS = [
    Attr("fill", Kind.INT, 0, Check("be an int8", lambda x: -128 <= x < 128)),
    *map(_levels, ("sum", "residual", "y")),
    Attr("activation", Kind.STRING, None, one_of(*ACTIVATIONS[:-1])),
    Attr("dtype", Kind.TYPE, float32, one_of(float32, *BYTES)),
]


def window_of(attrs: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in attrs.items() if all(name != a.name for a in _OWN_ATTRS)}


def _infer(
    x: TensorSpec,
    filter: TensorSpec,
    bias: TensorSpec | None,
    scale: TensorSpec,
    shift: TensorSpec | None,
    residual: TensorSpec | None,
    **attrs: Any,
) -> TensorSpec:
    shape = convolution_infer(TensorSpec(x.shape, int8), filter, bias, **window_of(attrs)).shape
    require_shape("scale", scale, (1,) if scale.size == 1 else shape[-1:], "the result")
    for name, spec, wanted in (("shift", shift, shape[-1:]), ("residual", residual, shape)):
        if spec is not None:
            require_shape(name, spec, wanted, "the result")
    if attrs["dtype"] != float32 and not attrs["y_levels"]:
        raise ArgumentError(f"a result of {attrs['dtype'].name} needs y_levels")
    return TensorSpec(shape, attrs["dtype"])


@operator(
    "IntegerConv2D",
    inputs=[
        Input("x", BYTES),
        Input("filter", (int8,), by_value=True),
        Input("bias", (int32,), optional=True),
        Input("scale", (float32,)),
        Input("shift", (float32,), optional=True),
        Input("residual", (float32, *BYTES), optional=True),
    ],
    outputs=[Output("y", (float32, *BYTES))],
    attrs=[
        *window_attrs("HW")[:-1],
        Attr("data_format", Kind.STRING, "NHWC", one_of("NHWC")),
        *extra_attrs("HW"),
        *_OWN_ATTRS,
    ],
    infer=_infer,
    widen=False,
    generation=Generation.FUSED,
    grade=Grade.DECIDED,
)
def _integer_conv2d(
    x: Array,
    filter: Array,
    bias: Array | None,
    scale: Array,
    shift: Array | None,
    residual: Array | None,
    *,
    fill: int,
    sum_levels: tuple[float, ...],
    residual_levels: tuple[float, ...],
    y_levels: tuple[float, ...],
    activation: str | None,
    dtype: DType,
    **window: Any,
) -> Array:
    """`activation((Conv2D(x, filter) + bias) * scale + shift + residual)`, exact up to the scale
    and in float32 from there.

    A uint8 in `x` stands for 128 less, and the padding is `fill`. With `sum_levels`, the term
    before the residual is quantised and dequantised. With `y_levels` the result is quantised, and
    unless `dtype` is an integer, dequantised again.
    """
    pads = [
        (along.before, along.after) for along in convolution(x.shape, filter.shape, **window).sweeps
    ]
    signed = (x ^ 128).view(int8) if x.dtype == uint8 else x
    image = np.pad(signed, [(0, 0), *pads, (0, 0)], constant_values=fill)
    valid: Any = {**window, "pads": (0,) * 4, "padding": None, "auto_pad": None}
    y: Array = conv2d(image, filter, bias, **valid).astype(int32).astype(float32) * scale
    y = y if shift is None else y + shift
    if sum_levels:
        y = Levels(*sum_levels).dequantised(Levels(*sum_levels).quantised(y))
    if residual is not None:
        y = y + Levels(*residual_levels).dequantised(residual)
    if activation and (formula := lookup(activation)).reference:
        y = round_to(formula.reference(widened(y), **formula.schema.accept_attrs({})), float32)
    if not y_levels:
        return y
    q = Levels(*y_levels).quantised(y)
    return Levels(*y_levels).dequantised(q) if dtype == float32 else q.astype(dtype)
