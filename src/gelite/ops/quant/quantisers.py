"""Between floats and narrow integers, by scales that are given."""

from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, dtype_attr, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, POSITIVE, Bounds
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    HALVES,
    as_dtype,
    bfloat16,
    float16,
    float32,
    int4,
    int8,
    int32,
    uint8,
    uint32,
    uint64,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import dims_agree, normalize_axis, require_broadcasts_to
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.quant.packed_scales import OFFSETS, SCALE_BITS, scales_or_words

NARROW = (int8, int4)
_ROUNDINGS = {"round": "Round", "floor": "Floor", "ceil": "Ceil", "trunc": "Trunc"}
_TORCH_DTYPES = {"torch.qint8": int8, "torch.quint8": uint8, "torch.qint32": int32}
_SQRT_MODE = Attr("sqrt_mode", Kind.BOOL, False)
_NUMBERS = [Attr("scale", Kind.FLOAT), Attr("offset", Kind.FLOAT)]
_IN_FLOAT32 = "Each step rounds to float32. The result saturates, and NaN becomes 0."


def _spread_shape(name: str, values: TensorSpec, x: TensorSpec, axis: int) -> Shape | None:
    """The shape under which a scale or an offset broadcasts to `x`, unless that is its own."""
    if values.rank == x.rank:
        require_broadcasts_to(name, values, x.shape, "x")
        return None
    if values.size == 1 or (x.rank < 2 and values.size == UNKNOWN):
        return ()
    axis = normalize_axis(axis, x.rank)
    *others, count = values.shape
    if any(dim not in (1, UNKNOWN) for dim in others) or not dims_agree(count, x.shape[axis]):
        raise ArgumentError(
            f"{name} must have one element, one for each of the {x.shape[axis]} channels on axis "
            f"{axis} of x, or the rank of x, got shape {values.shape}"
        )
    return (-1, *[1] * (x.rank - 1 - axis))


def _spread(name: str, values: Traced, x: Traced, axis: int) -> Traced:
    shape = _spread_shape(name, values.spec, x.spec, axis)
    return (values if shape is None else op.Reshape(values, list(shape))).astype(float32)


def _checked(x: TensorSpec, dtype: Any, axis: int, **given: TensorSpec | None) -> TensorSpec:
    for name, values in given.items():
        if values is not None:
            _spread_shape(name, values, x, axis)
    return x.with_dtype(as_dtype(dtype))


def _scaled(x: Traced, scale: Traced | float, sqrt_mode: bool) -> Traced:
    return x * scale * scale if sqrt_mode else x * scale


@composed(
    "AscendQuant",
    inputs=[Input("x", (float32, float16))],
    outputs=[Output("y", NARROW)],
    attrs=[
        *_NUMBERS,
        _SQRT_MODE,
        Attr("round_mode", Kind.STRING, "Round", one_of(*_ROUNDINGS.values())),
        dtype_attr("dst_type", *NARROW),
    ],
    infer=lambda x, dst_type, **_: x.with_dtype(as_dtype(dst_type)),
    widen=False,
    choices=[_IN_FLOAT32],
    grade=Grade.CONFIRMED,
)
def _quant(
    x: Traced, *, scale: float, offset: float, sqrt_mode: bool, round_mode: str, dst_type: int
) -> Any:
    """`round(x * scale + offset)` as int8 or int4. "Round" takes ties to even.

    With `sqrt_mode`, `x` is multiplied by `scale` twice.

    >>> ops.AscendQuant([0.25, 0.75, 100.0], scale=2.0, offset=0.0)
    array([  0,   2, 127], dtype=int8)
    """
    return op(round_mode, _scaled(x.astype(float32), scale, sqrt_mode) + offset)


@composed(
    "AscendQuantV2",
    inputs=[
        Input("x", DEVICE_FLOATS),
        Input("scale", DEVICE_FLOATS, domain=Bounds(ANY, (1, 8))),
        Input("offset", DEVICE_FLOATS, optional=True, domain=OFFSETS),
    ],
    outputs=[Output("y", NARROW)],
    attrs=[
        _SQRT_MODE,
        Attr("round_mode", Kind.STRING, "round", one_of(*_ROUNDINGS)),
        dtype_attr("dst_type", *NARROW),
        Attr("axis", Kind.INT, -1),
    ],
    infer=lambda x, scale, offset, dst_type, axis, **_: _checked(
        x, dst_type, axis, scale=scale, offset=offset
    ),
    widen=False,
    choices=[_IN_FLOAT32, "`axis` may be any axis, where the device takes -1 and -2."],
    grade=Grade.CONFIRMED,
)
def _quant_v2(
    x: Traced,
    scale: Traced,
    offset: Traced | None,
    *,
    sqrt_mode: bool,
    round_mode: str,
    dst_type: int,
    axis: int,
) -> Any:
    """AscendQuant, with tensors for `scale` and `offset`.

    Each has one element, or one for each channel on `axis`, or the rank of `x` and broadcasts.
    """
    y = _scaled(x.astype(float32), _spread("scale", scale, x, axis), sqrt_mode)
    return op(_ROUNDINGS[round_mode], y + _spread("offset", offset, x, axis) if offset else y)


@composed(
    "Quantize",
    inputs=[
        Input("x", DEVICE_FLOATS),
        Input("scales", DEVICE_FLOATS, domain=Bounds(POSITIVE.valid, (0.02, 0.2))),
        Input(
            "zero_points",
            (int32, int8, uint8, bfloat16, float32),
            optional=True,
            domain=Bounds(ANY, (0, 10), whole=True),
        ),
    ],
    outputs=[Output("y", (int8, uint8, int32))],
    attrs=[Attr("dtype", Kind.STRING, check=one_of(*_TORCH_DTYPES)), Attr("axis", Kind.INT, 1)],
    infer=lambda x, scales, zero_points, dtype, axis: _checked(
        x, _TORCH_DTYPES[dtype], axis, scales=scales, zero_points=zero_points
    ),
    widen=False,
    choices=[_IN_FLOAT32],
    grade=Grade.CONFIRMED,
)
def _quantize(
    x: Traced, scales: Traced, zero_points: Traced | None, *, dtype: str, axis: int
) -> Any:
    """`rint(x / scales + zero_points)`. It divides where AscendQuant multiplies.

    `scales` and `zero_points` are shaped as in AscendQuantV2.
    """
    y = x.astype(float32) / _spread("scales", scales, x, axis)
    return op.Round(y + _spread("zero_points", zero_points, x, axis) if zero_points else y)


@composed(
    "AscendAntiQuant",
    inputs=[Input("x", (int8,))],
    outputs=[Output("y", (float32, float16))],
    attrs=[*_NUMBERS, dtype_attr("dtype", float32, float16), _SQRT_MODE],
    infer=lambda x, dtype, **_: x.with_dtype(as_dtype(dtype)),
    grade=Grade.PEER,
)
def _anti_quant(x: Traced, *, scale: float, offset: float, dtype: int, sqrt_mode: bool) -> Traced:
    """`(x + offset) * scale`, so `offset` is a negated zero point.

    With `sqrt_mode`, the sum is multiplied by `scale` twice.
    """
    return _scaled(x.astype(float32) + offset, scale, sqrt_mode)


@composed(
    "AscendAntiQuantV2",
    inputs=[
        Input("x", NARROW),
        Input("scale", (float32, bfloat16), domain=Bounds(ANY, (0.02, 0.2))),
        Input("offset", (float32, bfloat16), optional=True, domain=OFFSETS),
    ],
    outputs=[Output("y", HALVES)],
    attrs=[dtype_attr("dst_type", *HALVES), _SQRT_MODE],
    infer=lambda x, scale, offset, dst_type, sqrt_mode: _checked(
        x, dst_type, -1, scale=scale, offset=offset
    ),
    grade=Grade.CONFIRMED,
)
def _anti_quant_v2(
    x: Traced, scale: Traced, offset: Traced | None, *, dst_type: int, sqrt_mode: bool
) -> Traced:
    """AscendAntiQuant, with tensors for `scale` and `offset`.

    Each has one element, or one for each channel on the last axis, or the rank of `x`.
    """
    y = x.astype(float32) + _spread("offset", offset, x, -1) if offset else x.astype(float32)
    return _scaled(y, _spread("scale", scale, x, -1), sqrt_mode)


def _channel_axis(x: TensorSpec, scales: TensorSpec, data_format: str) -> int:
    if x.rank != 4 or data_format not in ("NCHW", "ND"):
        return -1
    return 1 if data_format == "NCHW" or not dims_agree(scales.size, x.shape[-1]) else -1


@composed(
    "AscendDequant",
    inputs=[Input("x", (int32,)), Input("deq_scale", (float16, uint64), domain=scales_or_words)],
    outputs=[Output("y", (float32, float16))],
    attrs=[
        _SQRT_MODE,
        Attr("relu_flag", Kind.BOOL, False),
        dtype_attr("dtype", float32, float16),
        Attr("data_format", Kind.STRING, "ND", from_context=True),
    ],
    infer=lambda x, deq_scale, dtype, data_format, **_: _checked(
        x, dtype, _channel_axis(x, deq_scale, data_format), deq_scale=deq_scale
    ),
    choices=[
        "The channel axis is C for an image in NCHW, and otherwise the last. An ND tensor of rank "
        "4 counts as NCHW if the scales do not fit its last axis.",
        "A uint64 `deq_scale` is packed as by TransQuantParamV2, and its offset is ignored.",
    ],
    grade=Grade.CONFIRMED,
)
def _dequant(
    x: Traced, deq_scale: Traced, *, sqrt_mode: bool, relu_flag: bool, dtype: int, data_format: str
) -> Any:
    """`x * deq_scale`, twice with `sqrt_mode`, and then ReLU with `relu_flag`."""
    if deq_scale.dtype == uint64:
        deq_scale = op.Bitcast(op.BitwiseAnd(deq_scale, SCALE_BITS).astype(uint32), type=float32)
    scale = _spread("deq_scale", deq_scale, x, _channel_axis(x.spec, deq_scale.spec, data_format))
    y = _scaled(x.astype(float32), scale, sqrt_mode)
    return op.Relu(y) if relu_flag else y
