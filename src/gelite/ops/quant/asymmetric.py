"""DynamicQuant with offsets, quantisers that write into a cache, and the rest with given scales."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, dtype_attr, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, POSITIVE, Bounds, Situation, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOAT8S,
    HALVES,
    INDICES,
    Array,
    as_dtype,
    bfloat16,
    bool_,
    float8_e4m3fn,
    float8_e5m2,
    float32,
    ge_number,
    hifloat8,
    int4,
    int8,
    int32,
)
from gelite.core.rules import require_min_rank
from gelite.core.tensor_spec import UNKNOWN
from gelite.core.tracing import Traced, constant, op
from gelite.ops.indexing.scatter_forms import NEW_TENSOR
from gelite.ops.operands import with_dim
from gelite.ops.parts import along, clipped, require_dims, reshaped, scalar
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_like, outputs_of
from gelite.ops.quant.dynamic import DYNAMIC_QUANT_INPUTS, check_groups, dynamic_quant_infer
from gelite.ops.quant.groups import group_of_rows
from gelite.ops.quant.levels import BYTE_LEVELS, NARROWING, ROUND_MODE, level_range, narrowed
from gelite.ops.quant.packed_scales import OFFSETS

_OPTIONS: dict[str, Any] = {"widen": False, "choices": [NARROWING], "grade": Grade.CONFIRMED}


@composed(
    "DynamicQuantV2",
    inputs=DYNAMIC_QUANT_INPUTS,
    outputs=[
        *outputs_of("y", *BYTE_LEVELS, int4, typed_by="dst_type"),
        *outputs_of("scale offset", float32),
    ],
    attrs=[
        dtype_attr("dst_type", *BYTE_LEVELS, int4),
        Attr("is_symmetrical", Kind.BOOL, False),
        choice("quant_mode", "pertoken", "perchannel", "pertensor"),
        choice("dst_type_max", 0.0),
    ],
    check=check_groups,
    **_OPTIONS,
)
def _dynamic_quant_v2(
    x: Traced,
    smooth: Traced | None,
    groups: Traced | None,
    *,
    dst_type: int,
    is_symmetrical: bool,
    quant_mode: str,
    dst_type_max: float,
) -> Any:
    """DynamicQuant as `round(t / scale + offset)`, which maps the range of `t` onto that of the
    type.

    If `is_symmetrical`, the offset is 0. The range is that of a row, with "perchannel" that of a
    column, and with "pertensor" that of all `t`.
    """
    specs = (each.spec if each else None for each in (smooth, groups))
    dynamic_quant_infer(x.spec, *specs, dst_type=dst_type)
    t, (low, high) = x.astype(float32), level_range(as_dtype(dst_type))
    if smooth:
        smooth = smooth.astype(float32)
        t = t * (op.GatherV2(smooth, group_of_rows(groups, x), 0) if groups else smooth)
    axes = {"pertoken": [-1], "perchannel": [-2]}.get(quant_mode, list(range(x.rank)))
    peak = op.ReduceMax(op.Abs(t) if is_symmetrical else t, axes, keep_dims=True)
    if is_symmetrical:
        scale, offset = peak / high, op.ZerosLike(peak)
    else:
        scale = (peak - op.ReduceMin(t, axes, keep_dims=True)) / (high - low)
        offset = high - peak / scale
    shape = (1,) if quant_mode == "pertensor" else with_dim(x.shape, x.rank + axes[0])
    return narrowed(t / scale + offset, dst_type), reshaped(scale, *shape), reshaped(offset, *shape)


@composed(
    "QuantMax",
    inputs=[Input("x", DEVICE_FLOATS), Input("scale", (float32,), domain=POSITIVE)],
    outputs=[*outputs_of("y", *FLOAT8S, typed_by="dst_type"), Output("amax", like="x")],
    attrs=[ROUND_MODE, dtype_attr("dst_type", float8_e5m2, float8_e4m3fn, hifloat8)],
    **_OPTIONS,
)
def _quant_and_peak(x: Traced, scale: Traced, *, round_mode: str, dst_type: int) -> Any:
    """`x * scale` as a float8, and the largest magnitude of `x` with the shape [1]."""
    y = narrowed(x.astype(float32) * scalar("scale", scale), dst_type, round_mode)
    return y, op.Maximum(op.ReduceMax(op.Abs(reshaped(x, -1)), [0], keep_dims=True), 0)


@composed(
    "FakeQuantAffineCachemask",
    inputs=[
        *alike("x scale", DEVICE_FLOATS, (float32,), scale=Bounds(POSITIVE.valid, (0.02, 0.2))),
        Input("zero_point", (int32, *DEVICE_FLOATS), domain=Bounds(ANY, (0, 10), whole=True)),
    ],
    outputs=[Output("y", like="x"), Output("mask", (bool_,))],
    attrs=attributes(axis=int, quant_min=int, quant_max=int),
    widen=False,
    grade=Grade.PEER,
)
def _fake_quant(
    x: Traced, scale: Traced, zero: Traced, *, axis: int, quant_min: int, quant_max: int
) -> Any:
    """`x` after a trip through the levels `rint(x / scale) + zero_point`, held to the given range,
    and where it did not need holding. The parameters have one element, or run along `axis`."""
    scale, zero = (
        (reshaped(each) if each.spec.size == 1 else along(name, each, x, axis)).astype(float32)
        for name, each in (("scale", scale), ("zero_point", zero))
    )
    levels = op.Round(x.astype(float32) / scale) + zero
    held = clipped(levels, quant_min, quant_max)
    return ((held - zero) * scale).astype(x.dtype), op.Equal(held, levels)


def _cache_starts(s: Situation) -> Bounds | Array:
    axis = s.integer("axis")
    room = max(s.dim("var", axis) - s.dim("updates", axis), 0)
    if len(s.shape) < 2:
        return whole(0, room)
    batch = s.rng.permutation(max(s.dim("var", 0), s.shape[0]))[: s.shape[0]]
    return np.resize(np.stack([batch, s.rng.integers(0, room + 1, len(batch))], -1), s.shape)


def _written(var: Traced, indices: Traced, updates: Traced, axis: int) -> Traced:
    """Scatter, where `indices` may also be pairs of an entry of the batch and a start."""
    if indices.rank == 1 and indices.shape == var.shape[:1]:
        return op.Scatter(var, indices, updates, reduce="update", axis=axis)
    require_dims("indices", indices, updates.dims[0], *[2] * (indices.rank > 1))
    batch, starts = (
        op.outputs("Unpack", indices, num=2, axis=1)
        if indices.rank > 1
        else (np.arange(indices.shape[0]), indices)
    )
    changed = op.Scatter(op.GatherV2(var, batch, 0), starts, updates, reduce="update", axis=axis)
    return op.ScatterUpdate(var, batch, changed)


_INDICES = Input("indices", INDICES, domain=_cache_starts)
_REDUCE = Attr("reduce", Kind.STRING, check=one_of("update", "none", ""))
_INTO_CACHE: dict[str, Any] = _OPTIONS | {"choices": [NARROWING, NEW_TENSOR]}


@composed(
    "QuantUpdateScatter",
    inputs=[
        Input("var", BYTE_LEVELS),
        _INDICES,
        Input("updates", HALVES),
        Input("quant_scales", DEVICE_FLOATS, domain=Bounds(POSITIVE.valid, (0.02, 0.2))),
        Input("quant_zero_points", (bfloat16, int32), optional=True, domain=OFFSETS),
    ],
    outputs=outputs_like("var", "var"),
    attrs=[_REDUCE, *attributes(axis=-2, quant_axis=-1, reciprocal_scale=False), ROUND_MODE],
    **_INTO_CACHE,
)
def _quantise_into(
    var: Traced,
    indices: Traced,
    updates: Traced,
    scales: Traced,
    zeros: Traced | None,
    *,
    reduce: str,
    axis: int,
    quant_axis: int,
    reciprocal_scale: bool,
    round_mode: str,
) -> Traced:
    """Scatter of `round(updates / quant_scales + quant_zero_points)`, whose parameters run along
    `quant_axis`. With `reciprocal_scale`, the scales multiply.

    A row of `indices` may also be a pair: an entry of the batch, and the start.
    """
    t, scales = (
        updates.astype(float32),
        along("quant_scales", scales, updates, quant_axis).astype(float32),
    )
    t = t * scales if reciprocal_scale else t / scales
    t = t + along("quant_zero_points", zeros, t, quant_axis).astype(float32) if zeros else t
    return _written(var, indices, narrowed(t, ge_number(var.dtype), round_mode), axis)


@composed(
    "DynamicQuantUpdateScatter",
    inputs=[
        Input("var", (int8,)),
        Input("var_scale", (float32,)),
        _INDICES,
        *alike("updates smooth_scales?", HALVES, smooth_scales=POSITIVE),
    ],
    outputs=[*outputs_of("var", int8), *outputs_of("var_scale", float32)],
    attrs=[_REDUCE, *attributes(axis=0)],
    **_INTO_CACHE,
)
def _quantise_rows_into(
    var: Traced,
    var_scale: Traced,
    indices: Traced,
    updates: Traced,
    smooth: Traced | None,
    *,
    reduce: str,
    axis: int,
) -> Any:
    """DynamicQuant of `updates`, whose levels and scales are written as by QuantUpdateScatter.

    `var_scale` has the shape of `var`, with 1 for the last axis.
    """
    levels, scales = op.outputs("DynamicQuant", updates, smooth and reshaped(smooth, -1))
    return _written(var, indices, levels, axis), _written(
        var_scale, indices, op.ExpandDims(scales, -1), axis
    )


@composed(
    "DynamicQuantUpdateScatterV2",
    inputs=[
        Input("x", HALVES),
        Input("indices", (int32,), domain=lambda s: Bounds(ANY, (0, s.dim("var", 1) - 1), True)),
        Input("var", (int4,)),
        *each_of("var_scale var_offset", (float32,)),
    ],
    outputs=[*outputs_of("var", int4), *outputs_of("var_scale var_offset", float32)],
    **_INTO_CACHE,
)
def _quantise_token_into(x: Traced, indices: Traced, *caches: Traced) -> Any:
    """The token `x[b]` as int4 with a scale and an offset, written to the caches at `[b,
    indices[b]]`.

    `x` is [B, 1, H]. The scale is at least 1e-12, and the offset is stored negated. A token whose
    index lies outside the cache is skipped.
    """
    require_dims("x", x, UNKNOWN, 1, UNKNOWN)
    require_min_rank("var", caches[0].spec, 3)
    (batch, _, width), room = x.shape, caches[0].shape[1]
    require_dims("indices", indices, batch)
    t = reshaped(x, batch, width).astype(float32)
    peak = op.ReduceMax(t, [1], keep_dims=True)
    scale = op.Maximum((peak - op.ReduceMin(t, [1], keep_dims=True)) / 15, 1e-12)
    offset = 7 - peak / scale
    slots = op.SelectV2(indices < room, indices, -1)  # ScatterNdUpdate skips a negative one
    points = op.Pack([constant(np.arange(batch), int32), slots], axis=1, N=2)
    rows = narrowed(t / scale + offset, ge_number(int4)), scale, -offset
    return [
        reshaped(
            op.ScatterNdUpdate(reshaped(cache, batch, room, row.shape[1]), points, row),
            *cache.shape,
        )
        for cache, row in zip(caches, rows, strict=True)
    ]
