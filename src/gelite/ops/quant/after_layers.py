"""Quantisers that come with the layer before them: a norm, or an activation."""

from collections.abc import Sequence
from typing import Any

from gelite.core.declaration.attributes import Attr, Check, Kind, dtype_attr
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, POSITIVE, Bounds
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOAT4S,
    HALVES,
    as_dtype,
    bfloat16,
    float8_e4m3fn,
    float8_e5m2,
    float8_e8m0,
    float32,
    ge_number,
    int4,
    int8,
    int32,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_min_rank
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.elementwise.gated import (
    ALL_ROWS,
    CLAMP_LIMIT,
    GROUP_SIZES,
    SWIGLU_GROUP_INPUTS,
    clipped_swiglu,
)
from gelite.ops.parts import (
    UNUSED_OUTPUTS,
    along,
    as_rows,
    clipped,
    filled,
    halved_shape,
    halves,
    reshaped,
    unused,
)
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_of
from gelite.ops.quant.block_scaled import MX_BLOCK, row_blocks_infer
from gelite.ops.quant.groups import group_of_rows
from gelite.ops.quant.levels import BYTE_LEVELS, NARROWING, ROUND_MODE, by_rows, narrowed, spread
from gelite.ops.quant.packed_scales import OFFSETS

_STEP = Bounds(POSITIVE.valid, (0.02, 0.2))


def _options(*choices: str) -> dict[str, Any]:
    return {"widen": False, "choices": [NARROWING, *choices], "grade": Grade.CONFIRMED}


def _in_float32(*tensors: Traced | None) -> list[Any]:
    return [x and x.astype(float32) for x in tensors]


def _statically(
    t: Traced, scale: Traced | None, zero: Traced | None, divides: bool, dst_type: int
) -> Traced:
    if scale is None:
        return unused(as_dtype(dst_type))
    scale = spread("the scales", scale, t)
    t = t / scale if divides else t * scale
    return narrowed(t + spread("the zero points", zero, t) if zero else t, dst_type)


def _dynamically(
    t: Traced, smooth: Traced | None, wanted: bool, dst_type: int, axes: int = 1
) -> tuple[Traced, Traced]:
    if not wanted:
        return unused(as_dtype(dst_type)), unused(float32)
    return by_rows(t * spread("the scales", smooth, t) if smooth else t, dst_type, axes=axes)


def _rms_of_sum(x1: Traced, x2: Traced, gamma: Traced, beta: Traced | None, epsilon: float) -> Any:
    t, _, x = op.outputs("AddRmsNorm", *_in_float32(x1, x2, gamma), epsilon=epsilon)
    return t + spread("beta", beta, t) if beta else t, x.astype(x1.dtype)


@composed(
    "AddRmsNormQuant",
    inputs=[
        *alike("x1 x2 gamma", DEVICE_FLOATS),
        *each_of("scales1 scales2?", DEVICE_FLOATS, scales1=_STEP, scales2=_STEP),
        *each_of(
            "zero_points1? zero_points2?",
            (int32, *DEVICE_FLOATS),
            zero_points1=OFFSETS,
            zero_points2=OFFSETS,
        ),
        *each_of("beta?", DEVICE_FLOATS),
    ],
    outputs=[*outputs_of("y1 y2", *BYTE_LEVELS, typed_by="dst_type"), Output("x", like="x1")],
    attrs=[
        choice("axis", -1),
        *attributes(epsilon=1e-6, div_mode=True),
        dtype_attr("dst_type", *BYTE_LEVELS),
    ],
    **_options(UNUSED_OUTPUTS),
)
def _rms_norm_static(
    x1: Traced,
    x2: Traced,
    gamma: Traced,
    *rest: Any,
    axis: int,
    epsilon: float,
    div_mode: bool,
    dst_type: int,
) -> Any:
    """AddRmsNorm plus `beta`, quantised as `round(t / scales + zero_points)` once or twice, and the
    sum. Without `div_mode`, the scales multiply."""
    t, x = _rms_of_sum(x1, x2, gamma, rest[4], epsilon)
    return *(_statically(t, rest[k], rest[2 + k], div_mode, dst_type) for k in (0, 1)), x


@composed(
    "AddRmsNormDynamicQuant",
    inputs=alike(
        "x1 x2 gamma smooth_scale1? smooth_scale2? beta?",
        DEVICE_FLOATS,
        smooth_scale1=POSITIVE,
        smooth_scale2=POSITIVE,
    ),
    outputs=[
        *outputs_of("y1 y2", *BYTE_LEVELS, int4, typed_by="dst_type"),
        Output("x", like="x1"),
        *outputs_of("scale1 scale2", float32),
    ],
    attrs=[
        Attr("epsilon", Kind.FLOAT, 1e-6),
        Attr(
            "output_mask", Kind.BOOLS, (), Check("have 0 or 2 entries", lambda x: len(x) in (0, 2))
        ),
        dtype_attr("dst_type", *BYTE_LEVELS, int4),
    ],
    **_options(UNUSED_OUTPUTS),
)
def _rms_norm_dynamic(
    x1: Traced,
    x2: Traced,
    gamma: Traced,
    *rest: Any,
    epsilon: float,
    output_mask: Sequence[bool],
    dst_type: int,
) -> Any:
    """AddRmsNorm plus `beta`, through DynamicQuant with each smoothing scale, and the sum.

    `output_mask` picks among `y1` and `y2`. Without it, `y2` comes only if both scales are given.
    """
    t, x = _rms_of_sum(x1, x2, gamma, rest[2], epsilon)
    wanted = output_mask or (True, all(rest[:2]))
    (y1, scale1), (y2, scale2) = (_dynamically(t, rest[k], wanted[k], dst_type) for k in (0, 1))
    return y1, y2, x, scale1, scale2


@composed(
    "AddLayerNormQuant",
    inputs=[
        *alike("x1 x2 gamma beta bias?", DEVICE_FLOATS),
        *each_of(
            "scales1? scales2? zero_points1? zero_points2?",
            DEVICE_FLOATS,
            scales1=_STEP,
            scales2=_STEP,
            zero_points1=OFFSETS,
            zero_points2=OFFSETS,
        ),
    ],
    outputs=[
        *outputs_of("y1 y2", int8),
        Output("x", like="x1"),
        *outputs_of("out_scales1 out_scales2", float32),
    ],
    attrs=[
        choice("quant_mode", "dynamic", "static"),
        *attributes(epsilon=1e-5, additional_output=False, div_mode=True),
    ],
    **_options(UNUSED_OUTPUTS, "A zero point is added before the rounding."),
)
def _layer_norm_quant(
    *inputs: Any, quant_mode: str, epsilon: float, additional_output: bool, div_mode: bool
) -> Any:
    """AddLayerNorm, quantised once or with `scales2` twice, and the sum.

    "static" quantises as AddRmsNormQuant, and "dynamic" as AddRmsNormDynamicQuant.
    """
    t, _, _, x = op.outputs(
        "AddLayerNorm", *_in_float32(*inputs[:5]), epsilon=epsilon, additional_output=True
    )
    x, scales, zeros, dst_type = x.astype(inputs[0].dtype), inputs[5:7], inputs[7:], ge_number(int8)
    if quant_mode == "dynamic":
        pairs = [
            _dynamically(t, scales[k], not k or bool(scales[k]), dst_type, inputs[2].rank)
            for k in (0, 1)
        ]
    elif scales[0] is None:
        raise ArgumentError("scales1 is required when quant_mode is 'static'")
    else:
        pairs = [
            (_statically(t, scales[k], zeros[k], div_mode, dst_type), unused(float32))
            for k in (0, 1)
        ]
    return pairs[0][0], pairs[1][0], x, pairs[0][1], pairs[1][1]


@composed(
    "GeluQuant",
    inputs=each_of(
        "x input_scale? input_offset?",
        DEVICE_FLOATS,
        input_scale=Bounds(ANY, (1, 40)),
        input_offset=OFFSETS,
    ),
    outputs=[
        *outputs_of("y", *BYTE_LEVELS, typed_by="dst_type"),
        *outputs_of("out_scale", float32),
    ],
    attrs=[
        choice("approximate", "none", "tanh"),
        choice("quant_mode", "dynamic", "static"),
        dtype_attr("dst_type", *BYTE_LEVELS),
        ROUND_MODE,
    ],
    **_options(UNUSED_OUTPUTS),
)
def _gelu_quant(
    x: Traced,
    scale: Traced | None,
    offset: Traced | None,
    *,
    approximate: str,
    quant_mode: str,
    dst_type: int,
    round_mode: str,
) -> Any:
    """`t = GeluV2(x) * input_scale`, through DynamicQuant, or if "static" as
    `round(t + input_offset)`."""
    t = op.GeluV2(x.astype(float32), approximate=approximate)
    t = t * spread("input_scale", scale, t) if scale else t
    if quant_mode == "dynamic":
        return by_rows(t, dst_type, round_mode)
    t = t + spread("input_offset", offset, t) if offset else t
    return narrowed(t, dst_type, round_mode), unused(float32)


def _by_group(name: str, values: Traced, groups: Traced | None, x: Traced) -> Traced:
    """A parameter that has a row for each group, as it applies to the rows of `x`."""
    if groups is None:
        return spread(name, reshaped(values, -1), x)
    table = reshaped(values.astype(float32), *groups.shape, -1)
    if table.shape[0] > 1:
        table = op.GatherV2(table, group_of_rows(op.Cumsum(groups, 0), x), 0)
    return spread(name, table if table.shape[0] > 1 else reshaped(table, -1), x)


def _gated(
    t: Traced,
    *,
    activate_left: bool,
    activate_dim: int,
    swiglu_mode: int,
    clamp_limit: float,
    glu_alpha: float,
    glu_bias: float,
) -> Traced:
    a, b = halves(t, activate_dim, interleaved=swiglu_mode == 1)
    if swiglu_mode in (1, 2):
        return clipped_swiglu(a, b, clamp_limit, glu_alpha, glu_bias)
    a, b = (a, b) if activate_left else (b, a)
    if swiglu_mode == 3:
        return op.Minimum(op.Swish(a), clamp_limit) * clipped(b, -clamp_limit, clamp_limit)
    return op.Swish(a) * b


@composed(
    "DequantSwigluQuant",
    inputs=[
        Input("x", (*HALVES, int32)),
        *each_of(
            "weight_scale? activation_scale?",
            (float32,),
            weight_scale=_STEP,
            activation_scale=_STEP,
        ),
        *each_of("bias?", (*DEVICE_FLOATS, int32)),
        *each_of(
            "quant_scale? quant_offset?", DEVICE_FLOATS, quant_scale=POSITIVE, quant_offset=OFFSETS
        ),
        GROUP_SIZES,
    ],
    outputs=[
        *outputs_of("y", *BYTE_LEVELS, *FLOAT4S, typed_by="dst_type"),
        *outputs_of("scale", float32),
    ],
    attrs=[
        Attr("activate_left", Kind.BOOL, False),
        choice("quant_mode", "static", "dynamic"),
        dtype_attr("dst_type", *BYTE_LEVELS, *FLOAT4S),
        ROUND_MODE,
        Attr("activate_dim", Kind.INT, -1),
        choice("swiglu_mode", 0, 1, 2, 3),
        *attributes(clamp_limit=7.0, glu_alpha=1.702, glu_bias=1.0),
    ],
    **_options(
        'In the mode "static", `scale` is 0. Rows beyond the groups count to the last.',
    ),
)
def _swiglu_between_quantisers(
    x: Traced,
    weight_scale: Traced | None,
    activation_scale: Traced | None,
    bias: Traced | None,
    scale: Traced | None,
    offset: Traced | None,
    groups: Traced | None,
    *,
    quant_mode: str,
    dst_type: int,
    round_mode: str,
    **gating: Any,
) -> Any:
    """A gated activation `u` between DequantBias, for an int32 `x`, and a quantiser.

    `swiglu_mode` 0 is SwiGlu, which activates the second half unless `activate_left`; 3 clamps
    both its factors. 1 and 2 are ClippedSwiglu, interleaved and on halves.

    "static" gives `round(u / quant_scale + quant_offset)`, and "dynamic" the DynamicQuant of
    `u * quant_scale`. With `group_index`, which holds counts of rows, the parameters have a row for
    each group.
    """
    require_min_rank("x", x.spec, 1)
    t = x.astype(float32)
    if x.dtype == int32:
        if weight_scale is None:
            raise ArgumentError("weight_scale is required for an int32 x")
        shift = bias and _by_group("bias", bias, groups, t)
        t = t + shift if bias and shift and bias.dtype == int32 else t
        t = t * _by_group("weight_scale", weight_scale, groups, t)
        t = t * _per_row("activation_scale", activation_scale, t) if activation_scale else t
        t = t + shift if bias and shift and bias.dtype != int32 else t
    u = _gated(t, **gating)
    scale = scale and _by_group("quant_scale", scale, groups, u)
    if quant_mode == "dynamic":
        return by_rows(u * scale if scale else u, dst_type, round_mode)
    u = u / scale if scale else u
    u = u + _by_group("quant_offset", offset, groups, u) if offset else u
    return narrowed(u, dst_type, round_mode), filled(u.shape[:-1], 0, float32)


def _per_row(name: str, values: Traced, x: Traced) -> Traced:
    return reshaped(along(name, values, as_rows(x), 0), *x.shape[:-1], 1)


@composed(
    "DequantBias",
    inputs=[
        Input("x", (int32,)),
        *each_of(
            "weight_scale activate_scale?",
            (float32, bfloat16),
            weight_scale=_STEP,
            activate_scale=_STEP,
        ),
        *each_of("bias?", (*DEVICE_FLOATS, int32)),
    ],
    outputs=outputs_of("y", *HALVES, typed_by="output_dtype"),
    attrs=[dtype_attr("output_dtype", *HALVES, required=True)],
    infer=lambda x, *_, output_dtype: x.with_dtype(as_dtype(output_dtype)),
    choices=["That the dtype of `bias` decides when it is added is unconfirmed."],
    grade=Grade.DECIDED,
)
def _dequantise(
    x: Traced, columns: Traced, rows: Traced | None, bias: Traced | None, **_: int
) -> Traced:
    """`x` times a `weight_scale` for each column and an `activate_scale` for each row.

    An int32 `bias` is added before that, and a float one after.
    """
    shift = bias and along("bias", bias, x, -1)
    t = (x + shift if shift and shift.dtype == int32 else x).astype(float32)
    t = t * along("weight_scale", columns, x, -1)
    t = t * _per_row("activate_scale", rows, x) if rows else t
    return t + shift if shift and shift.dtype != int32 else t


def _swiglu_blocks_infer(
    x: TensorSpec,
    *_: Any,
    dst_type: int,
    quant_mode: int,
    block_size: int,
    output_origin: bool,
    **__: Any,
) -> Any:
    if block_size not in (0, own := MX_BLOCK if quant_mode else 128):
        raise ArgumentError(f"block_size must be 0 or {own} in this mode, got {block_size}")
    t = x.with_shape(halved_shape(x, -1))
    return *row_blocks_infer(
        t, mx=bool(quant_mode), dst_type=dst_type
    ), t if output_origin else t.with_shape([1])


@composed(
    "SwigluGroupQuant",
    inputs=[*SWIGLU_GROUP_INPUTS, *each_of("scale?", (float32,))],
    outputs=[
        *outputs_of("y", float8_e4m3fn, float8_e5m2, typed_by="dst_type"),
        *outputs_of("y_scale", float32, float8_e8m0),
        Output("y_origin", like="x"),
    ],
    attrs=[
        dtype_attr("dst_type", float8_e4m3fn, float8_e5m2),
        choice("quant_mode", 0, 1),
        choice("block_size", 0, 32, 128),
        Attr("round_scale", Kind.BOOL, False),
        CLAMP_LIMIT,
        Attr("dst_type_max", Kind.FLOAT, 15.0),
        Attr("output_origin", Kind.BOOL, False),
    ],
    infer=_swiglu_blocks_infer,
    **_options(
        UNUSED_OUTPUTS,
        ALL_ROWS,
        "float4, hifloat8 and the modes that read `scale` and `dst_type_max` are not "
        "published, and are refused.",
    ),
)
def _swiglu_blocks(
    x: Traced,
    weight: Traced | None,
    groups: Traced | None,
    _: Any,
    *,
    dst_type: int,
    quant_mode: int,
    round_scale: bool,
    clamp_limit: float,
    output_origin: bool,
    **__: Any,
) -> Any:
    """SwigluGroup in float32, with a scale for each block of the last axis: its peak, at least
    1e-4, over the largest value of the type. `round_scale` rounds that up to a power of two.

    In mode 0 the blocks have 128 elements. In mode 1 they have 32, and the scales are as in
    DynamicMxQuant. `y_origin` is the result before quantising.
    """
    t = op.SwigluGroup(x.astype(float32), weight, groups, clamp_limit=clamp_limit)
    attrs = {"dst_type": dst_type, "mx": bool(quant_mode), "round_scale": round_scale}
    y, scale = op.outputs("internal.RowBlockQuant", t, **attrs)
    return y, scale, t if output_origin else unused(x.dtype)
