"""The operators that graph passes make of a convolution and its neighbours."""

from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import lookup, operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array, float32
from gelite.core.errors import ArgumentError
from gelite.core.plan import widened
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.rounding import ROUNDING
from gelite.ops.image.convolutions.convolution import (
    Convolution,
    conv2d,
    convolution,
    convolution_infer,
    extra_attrs,
    window_attrs,
)
from gelite.ops.matmul.fused import (
    ACTIVATION,
    finished,
    finishing_inputs,
    require_finishing,
    require_rounding,
)


def _fused_infer(
    x: TensorSpec,
    filter: TensorSpec,
    *finishing: Any,
    activation: str | None,
    rounding: str | None,
    **attrs: Any,
) -> TensorSpec:
    y = convolution_infer(x, filter, None, **attrs)
    require_finishing(y.shape, *finishing)
    require_rounding(x.dtype, rounding, activation)
    return y


@operator(
    "Conv2D",
    inputs=[Input("x", DEVICE_FLOATS), Input("filter", like="x"), *finishing_inputs("x")],
    outputs=[Output("y", like="x")],
    attrs=[
        *window_attrs("HW")[:-1],
        Attr("data_format", Kind.STRING, "NHWC", one_of("NHWC")),
        *extra_attrs("HW"),
        ACTIVATION,
        ROUNDING,
    ],
    infer=_fused_infer,
    widen=False,
    generation=Generation.FUSED,
    grade=Grade.DECIDED,
)
def _fused_conv2d(
    x: Array,
    filter: Array,
    *finishing: Array | None,
    activation: str | None,
    rounding: str | None,
    **attrs: Any,
) -> Array:
    """`activation((Conv2D(x, filter) + bias) * scale + shift + residual)`, for NHWC images."""
    sums = conv2d(widened(x), widened(filter), None, **attrs)
    return finished(sums, x.dtype, finishing, activation, rounding)


def _winograd_infer(
    x: TensorSpec, filter: TensorSpec, *others: Any, side: int, **attrs: Any
) -> TensorSpec:
    y = _fused_infer(x, filter, *others, **attrs)
    del attrs["activation"], attrs["rounding"]
    if not suits_winograd(convolution(x.shape, filter.shape, **attrs)):
        raise ArgumentError("the filter must be 3x3, with one group, and no stride or dilation")
    return y


def suits_winograd(sizes: Convolution) -> bool:
    return sizes.groups == 1 and all(along[1:4] == (3, 1, 1) for along in sizes.sweeps)


@operator(
    "Winograd",
    inputs=[
        Input("x", (float32,)),
        Input("filter", like="x", by_value=True),
        *finishing_inputs("x"),
    ],
    outputs=[Output("y", like="x")],
    attrs=[*lookup("fused.Conv2D").schema.attrs.values(), Attr("side", Kind.INT, 2, one_of(2, 4))],
    infer=_winograd_infer,
    widen=False,
    generation=Generation.FUSED,
    grade=Grade.DECIDED,
)
def _winograd(*inputs: Any, side: int, **attrs: Any) -> Array:
    """The fused Conv2D by a constant 3x3 filter, which a kernel computes by Winograd's method
    in tiles of this `side`."""
    return _fused_conv2d(*inputs, **attrs)
