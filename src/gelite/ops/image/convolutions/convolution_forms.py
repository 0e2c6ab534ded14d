"""The newer convolutions, which have a `pad_mode`, narrow dtypes, and scales."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, between, dtype_attr, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import POSITIVE, Situation, output_dims
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOAT8S,
    HALVES,
    Array,
    DType,
    as_dtype,
    float8_e4m3fn,
    float16,
    float32,
    ge_number,
    hifloat8,
    int8,
    int32,
    uint32,
)
from gelite.core.errors import UnsupportedError
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.convolutions.convolution import (
    OFFSET_X,
    convolution,
    convolution_infer,
    extra_attrs,
    window_attrs,
)
from gelite.ops.image.windows import entries, reordered
from gelite.ops.matmul.forms import HF32_CHOICE, as_hf32
from gelite.ops.matmul.products import OFFSET_W
from gelite.ops.operands import index_input
from gelite.ops.parts import UNUSED_OUTPUTS, along, clipped, reshaped, unused
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_like, outputs_of
from gelite.ops.quant.levels import LEVELS, narrowed
from gelite.ops.quant.packed_scales import PACKED

_FACTORS = (*DEVICE_FLOATS, int8, hifloat8, float8_e4m3fn)
_PAD_MODE = choice("pad_mode", "SPECIFIC", "VALID", "SAME", "SAME_UPPER", "SAME_LOWER")
_HF32 = Attr("enable_hf32", Kind.BOOL, False)
_OFFSET_X = Attr("offset_x", Kind.INT, 0, between(-128, 127))
_ROUND_MODE = choice("round_mode", "rint", "round")
_BIAS = Input("bias", (*DEVICE_FLOATS, int32), optional=True)
_OPTIONS: dict[str, Any] = {"widen": False, "grade": Grade.CONFIRMED}
_CHOICES = [f"{HF32_CHOICE} On chips other than the 910B, the vendor's scripts keep 10."]
_WORDS = "The low 32 bits of a scale are a float32. A float16 result saturates."


def _attrs(axes: str, *own: Attr, first: bool = True) -> list[Attr]:
    """With `first`, the channels come first by default."""
    *window, data_format = window_attrs(axes)
    default = f"NC{axes}" if first else data_format.default
    return [*window, replace(data_format, default=default), *own, extra_attrs(axes)[0]]


def _factors(enable_hf32: bool, *tensors: Traced) -> list[Traced]:
    return [x.astype(float32) if x.dtype in FLOAT8S else as_hf32(x, enable_hf32) for x in tensors]


def _sums(
    x: Traced,
    filter: Traced,
    bias: Traced | None,
    offset_w: Traced | None = None,
    *,
    offset_x: int,
    pad_mode: str,
    enable_hf32: bool = False,
    wide: bool = False,
    **attrs: Any,
) -> Traced:
    """The convolution. int8 gives int32 and is padded with `offset_x`; float8 and `wide` give
    float32."""
    label, rule = (
        f"Conv{len(attrs['data_format']) - 2}D",
        None if pad_mode == "SPECIFIC" else pad_mode,
    )
    x, filter = (
        each.astype(float32) if wide and each.dtype in HALVES else each
        for each in _factors(enable_hf32, x, filter)
    )
    if offset_x and x.dtype == int8:
        _sums_shape(x.spec, filter.spec, {"pad_mode": pad_mode, **attrs})
        sizes = convolution(x.shape, filter.shape, padding=rule, **attrs)
        pairs = ((0, 0), *((each.before, each.after) for each in sizes.sweeps), (0, 0))
        x = op.PadV3(x, reordered(pairs, sizes.channels_last, sizes.data_format), offset_x)
        rule = "VALID"
    bias = bias.astype(float32) if bias and x.dtype == float32 else bias
    return op(label, x, filter, bias, offset_w, padding=rule, **attrs)


def _by_channel(name: str, values: Traced, y: Traced, data_format: str) -> Traced:
    if values.dtype in PACKED:
        values = op.Bitcast(op.BitwiseAnd(values, 2**32 - 1).astype(uint32), type=float32)
    return (
        reshaped(values)
        if values.spec.size == 1
        else along(name, values, y, data_format.index("C"))
    ).astype(float32)


def _stored(
    y: Traced, dtype: DType, round_mode: str = "rint", *, saturates: bool = False
) -> Traced:
    if dtype in LEVELS:
        return narrowed(y.astype(float32), ge_number(dtype), round_mode)
    largest = float(np.finfo(float16).max)
    return (clipped(y, -largest, largest) if saturates and dtype == float16 else y).astype(dtype)


@composed(
    "Conv2DV2",
    inputs=[*alike("x filter", (*DEVICE_FLOATS, hifloat8)), _BIAS, OFFSET_W],
    outputs=outputs_like("y", "x"),
    attrs=_attrs("HW", _OFFSET_X, _PAD_MODE, _HF32),
    choices=_CHOICES,
    **_OPTIONS,
)
def _conv2d(x: Traced, *others: Any, **attrs: Any) -> Traced:
    """Conv2D, with `pad_mode` for its `padding`. "SPECIFIC" means `pads`."""
    return _sums(x, *others, **attrs).astype(x.dtype)


def _sums_shape(x: TensorSpec, filter: TensorSpec, attrs: Mapping[str, Any]) -> Shape:
    names = ("strides", "pads", "dilations", "groups", "data_format", "filter_format")
    rule = None if attrs["pad_mode"] == "SPECIFIC" else attrs["pad_mode"]
    return convolution_infer(x, filter, None, padding=rule, **{k: attrs[k] for k in names}).shape


def _conv3d_infer(
    x: TensorSpec, filter: TensorSpec, bias: Any, scale: Any, offset: Any, _: Any, **attrs: Any
) -> TensorSpec:
    if offset or (scale and x.dtype != int8):
        raise UnsupportedError("scale is only for int8 factors, and offset is reserved")
    half = bias.dtype if bias and bias.dtype in HALVES else float16
    return TensorSpec(_sums_shape(x, filter, attrs), half if x.dtype == int8 else x.dtype)


@composed(
    "Conv3DV2",
    inputs=[
        *alike("x filter", _FACTORS[:-1]),
        _BIAS,
        *each_of("scale? offset?", (float32,), scale=POSITIVE),
        OFFSET_W,
    ],
    outputs=[Output("y", like="x", also=HALVES)],
    attrs=_attrs("DHW", _OFFSET_X, _PAD_MODE, _HF32),
    infer=_conv3d_infer,
    choices=[
        *_CHOICES,
        "int8 gives the dtype of a 16-bit `bias`, and otherwise float16. `offset` is refused.",
    ],
    **_OPTIONS,
)
def _conv3d(
    x: Traced, filter: Traced, bias: Any, scale: Any, _: Any, offset_w: Any, **attrs: Any
) -> Traced:
    """Conv2DV2 for volumes. The sums of int8 factors are multiplied by a `scale` for each channel
    before `bias` is added."""
    if x.dtype != int8:
        return _sums(x, filter, bias, offset_w, **attrs)
    y = _sums(x, filter, None, offset_w, **attrs).astype(float32)
    y = y * _by_channel("scale", scale, y, attrs["data_format"]) if scale else y
    return y + _by_channel("bias", bias, y, attrs["data_format"]) if bias else y


def _scale_words(s: Situation) -> Array:
    return s.rng.uniform(0.001, 0.01, s.shape).astype(float32).view(uint32)


@composed(
    "QuantConv3D",
    inputs=[
        *alike("x filter", _FACTORS[3:]),
        Input("scale", PACKED, domain=_scale_words),
        _BIAS,
        *each_of("offset?", (float32,)),
    ],
    outputs=outputs_of("y", *_FACTORS, typed_by="dtype"),
    attrs=[
        dtype_attr("dtype", *_FACTORS, required=True),
        *_attrs("DHW", _OFFSET_X, _ROUND_MODE, _PAD_MODE),
    ],
    choices=[_WORDS, "`offset` is refused."],
    **_OPTIONS,
)
def _quantised_conv3d(
    x: Traced,
    filter: Traced,
    scale: Traced,
    bias: Any,
    offset: Any,
    *,
    dtype: int,
    round_mode: str,
    **attrs: Any,
) -> Traced:
    """Conv3DV2 of narrow factors with `bias`, times a `scale` for each channel, in `dtype`."""
    if offset:
        raise UnsupportedError("offset is reserved, and must be left out")
    y = _sums(x, filter, bias, **attrs).astype(float32)
    return _stored(
        y * _by_channel("scale", scale, y, attrs["data_format"]),
        as_dtype(dtype),
        round_mode,
        saturates=True,
    )


def _result_type(name: str) -> Attr:
    numbers = (-1, *map(ge_number, _FACTORS))
    return Attr(name, Kind.INT, -1, one_of(*numbers))


def _extended_infer(
    x: TensorSpec,
    filter: TensorSpec,
    *_: Any,
    dual_output: bool,
    dtype0: int,
    dtype1: int,
    **attrs: Any,
) -> list[TensorSpec]:
    shape = _sums_shape(x, filter, attrs)
    dtypes = [x.dtype if number < 0 else number for number in (dtype0, dtype1)]
    return [TensorSpec(shape, dtypes[0]), TensorSpec(shape if dual_output else (1,), dtypes[1])]


@composed(
    "ExtendConv2D",
    inputs=[
        *alike("x filter", _FACTORS),
        _BIAS,
        OFFSET_W,
        *(
            port
            for k in "01"
            for port in (
                Input(f"scale{k}", PACKED, optional=True, domain=_scale_words),
                Input(f"relu_weight{k}", (float32,), optional=True),
                Input(f"clip_value{k}", _FACTORS, optional=True),
            )
        ),
    ],
    outputs=outputs_of("y0 y1", *_FACTORS),
    attrs=_attrs(
        "HW",
        _OFFSET_X,
        _ROUND_MODE,
        _PAD_MODE,
        _HF32,
        *attributes(enable_relu0=False, enable_relu1=False, dual_output=False),
        _result_type("dtype0"),
        _result_type("dtype1"),
    ),
    infer=_extended_infer,
    choices=[
        *_CHOICES,
        _WORDS,
        UNUSED_OUTPUTS,
        "As in the vendor's script, `relu_weight` and `clip_value` are not read.",
    ],
    **_OPTIONS,
)
def _extended_conv2d(
    x: Traced,
    filter: Traced,
    bias: Any,
    offset_w: Any,
    *rest: Any,
    round_mode: str,
    dual_output: bool,
    **attrs: Any,
) -> list[Traced]:
    """Conv2DV2, times a scale for each channel, through an optional Relu, in `dtype0`; and with
    `dual_output` again for `y1`. A dtype of -1 is that of `x`."""
    endings = [(rest[3 * k], attrs.pop(f"enable_relu{k}"), attrs.pop(f"dtype{k}")) for k in (0, 1)]
    sums, results = _sums(x, filter, bias, offset_w, wide=True, **attrs).astype(float32), []
    for scale, rectifies, number in endings:
        y = sums * _by_channel("a scale", scale, sums, attrs["data_format"]) if scale else sums
        dtype = x.dtype if number < 0 else as_dtype(number)
        results.append(
            _stored(op.Relu(y) if rectifies else y, dtype, round_mode, saturates=bool(scale))
        )
    return [results[0], results[1] if dual_output else unused(results[1].dtype)]


_INPUT_SIZE = index_input("input_size", domain=output_dims())
_BACKWARD: dict[str, Any] = {"choices": _CHOICES, **_OPTIONS}


@composed(
    "Conv3DBackpropInputV2",
    inputs=[_INPUT_SIZE, *alike("filter out_backprop", DEVICE_FLOATS)],
    outputs=outputs_like("y", "out_backprop"),
    attrs=_attrs("DHW", _HF32, first=False),
    **_BACKWARD,
)
def _input_gradient(size: Traced, *factors: Traced, enable_hf32: bool, **attrs: Any) -> Traced:
    """Conv3DBackpropInput."""
    return op.Conv3DBackpropInput(size, *_factors(enable_hf32, *factors), **attrs)


@composed(
    "Conv3DBackpropFilterV2",
    inputs=[
        Input("x", DEVICE_FLOATS),
        index_input("filter_size", domain=output_dims()),
        Input("out_backprop", like="x"),
    ],
    outputs=outputs_of("y", float32),
    attrs=_attrs("DHW", _HF32, first=False),
    **_BACKWARD,
)
def _filter_gradient(
    x: Traced, size: Traced, grad: Traced, *, enable_hf32: bool, **attrs: Any
) -> Traced:
    """Conv3DBackpropFilter, in float32."""
    x, grad = (each.astype(float32) for each in _factors(enable_hf32, x, grad))
    return op.Conv3DBackpropFilter(x, size, grad, **attrs)


@composed(
    "Conv3DTransposeV2",
    inputs=[
        _INPUT_SIZE,
        *alike("x filter", (*DEVICE_FLOATS, hifloat8, float8_e4m3fn)),
        _BIAS,
        OFFSET_W,
    ],
    outputs=outputs_like("y", "x"),
    attrs=_attrs(
        "DHW",
        Attr("output_padding", Kind.INTS, (0,) * 5, entries(5, least=0)),
        OFFSET_X,
        _HF32,
        first=False,
    ),
    **_BACKWARD,
)
def _transposed(
    size: Traced,
    x: Traced,
    filter: Traced,
    bias: Any,
    offset_w: Any,
    *,
    enable_hf32: bool,
    **attrs: Any,
) -> Traced:
    """Conv3DTranspose, also of float8."""
    factors = _factors(enable_hf32, x, filter)
    return op.Conv3DTranspose(
        size, *factors, bias and bias.astype(float32), offset_w, **attrs
    ).astype(x.dtype)
