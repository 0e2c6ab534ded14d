"""Narrow floats with a scale for each block: float32 ones, and the powers of two of the MX formats.

A block's sizes are given by axis. The last block of an axis may be short.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, between, dtype_attr
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import Situation
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOAT4S,
    FLOAT8S,
    INDICES,
    Array,
    as_dtype,
    float8_e4m3fn,
    float8_e5m2,
    float8_e8m0,
    float32,
    hifloat8,
    int8,
)
from gelite.core.plan import widened
from gelite.core.rules import ceil_div, normalize_axis, require_min_rank, require_rank
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.operands import with_dim
from gelite.ops.ports import attributes, choice, outputs_of
from gelite.ops.quant.groups import group_ends, random_ends
from gelite.ops.quant.levels import NARROWING, ROUND_MODE, level_range, narrow

_Blocks: TypeAlias = Mapping[int, int]

MX_BLOCK = 32
_LEAST_EXPONENT = -127
_MX_TYPES = (*FLOAT4S, float8_e5m2, float8_e4m3fn)
_BLOCK_TYPES = (float8_e5m2, float8_e4m3fn, hifloat8, int8)
_X = Input("x", DEVICE_FLOATS)
_OPTIONS: dict[str, Any] = {"widen": False, "grade": Grade.CONFIRMED}
_SIZE = between(1, 2**20)
_NO_MAXIMUM = choice("dst_type_max", 0.0)
_ALGORITHM = choice("scale_alg", 0, 1)
_BLOCKSIZE = Attr("blocksize", Kind.INT, MX_BLOCK, _SIZE)
_MX_CHOICES = [NARROWING, "`scale_alg` 2 and its limits are not published, and are refused."]


def _peaks(x: Array, blocks: _Blocks) -> Array:
    sizes = np.abs(x)
    for axis, block in blocks.items():
        starts = np.arange(0, x.shape[axis], block)
        sizes = np.maximum.reduceat(sizes, starts, axis) if len(starts) else sizes
    return sizes


def _each_element(scales: Array, blocks: _Blocks, shape: Shape) -> Array:
    for axis, block in blocks.items():
        scales = scales.take(np.arange(shape[axis]) // block, axis)
    return scales


def _count(size: int, block: int) -> int:
    return UNKNOWN if size == UNKNOWN else ceil_div(size, block)


def mx_spec(x: TensorSpec, axis: int, block: int = MX_BLOCK) -> TensorSpec:
    axis = normalize_axis(axis, x.rank)
    return TensorSpec((*with_dim(x.shape, axis, _count(x.shape[axis], 2 * block)), 2), float8_e8m0)


def _in_pairs(scales: Array, axis: int) -> Array:
    """The MX layout: neighbours along `axis` go to a new last axis, after padding to an even
    count."""
    axis %= scales.ndim
    pads = [(0, scales.shape[axis] % 2 * (each == axis)) for each in range(scales.ndim)]
    even = np.pad(scales, pads, constant_values=2.0**_LEAST_EXPONENT)
    return np.moveaxis(
        even.reshape(with_dim(even.shape, axis, even.shape[axis] // 2, 2)), axis + 1, -1
    )


def from_mx(x: Array, scales: Array, axis: int) -> Array:
    """Undo DynamicMxQuant."""
    axis %= x.ndim
    split = np.moveaxis(widened(scales), -1, axis + 1)
    flat = split.reshape(with_dim(scales.shape[:-1], axis, 2 * scales.shape[axis]))
    return np.asarray(widened(x) * _each_element(flat, {axis: MX_BLOCK}, x.shape))


def _exponent_above(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    return np.asarray(exponent - (fraction == 0.5))


def _mx(
    x: Array, blocks: _Blocks, *, round_mode: str, dst_type: int, scale_alg: int, **_: Any
) -> tuple[Array, Array]:
    """The elements, and a scale for each block."""
    x, dtype = x.astype(float32), as_dtype(dst_type)
    peaks, largest = _peaks(x, blocks), level_range(dtype)[1]
    if scale_alg and dtype not in FLOAT4S:
        peaks = peaks / np.float32(largest)
        exponents = _exponent_above(peaks)
    else:
        exponents = np.frexp(peaks)[1] - math.frexp(largest)[1]
    exponents = np.where(peaks == 0, _LEAST_EXPONENT, np.maximum(exponents, _LEAST_EXPONENT))
    scales = np.where(np.isfinite(peaks), np.ldexp(np.float32(1), exponents), np.float32(np.nan))
    y = narrow(x / _each_element(scales, blocks, x.shape), dst_type=dst_type, round_mode=round_mode)
    return y, scales


def _levels(x: TensorSpec, attrs: Mapping[str, Any], least_rank: int = 1) -> TensorSpec:
    require_min_rank("x", x, least_rank)
    return x.with_dtype(as_dtype(attrs["dst_type"]))


def _mx_outputs(*pairs: str) -> list[Output]:
    return [
        Output(name, (float8_e8m0,))
        if "scale" in name
        else Output(name, _MX_TYPES, typed_by="dst_type")
        for name in pairs
    ]


_MX_TYPE = dtype_attr("dst_type", *_MX_TYPES)
_MATRIX_ATTRS = [ROUND_MODE, _MX_TYPE, _ALGORITHM, _NO_MAXIMUM]


@operator(
    "DynamicMxQuant",
    inputs=[_X],
    outputs=_mx_outputs("y", "mxscale"),
    attrs=[
        Attr("axis", Kind.INT, -1),
        ROUND_MODE,
        _MX_TYPE,
        _BLOCKSIZE,
        _ALGORITHM,
        _NO_MAXIMUM,
        choice("max_low_bound", 0.0),
    ],
    infer=lambda x, axis, blocksize, **attrs: (_levels(x, attrs), mx_spec(x, axis, blocksize)),
    choices=_MX_CHOICES,
    **_OPTIONS,
)
def _mx_quant(x: Array, *, axis: int, blocksize: int, **attrs: Any) -> tuple[Array, Array]:
    """`x` over a power of two for each block of `blocksize` along `axis`.

    That power gives the block's peak the exponent of the type's largest value. With `scale_alg` 1,
    it is the least under which a float8 does not clip. `mxscale` has half as many places on `axis`
    as there are blocks, and a last axis for two neighbours.

    >>> y, scale = ops.DynamicMxQuant(np.float16([48, -8, 3]))
    >>> y.astype(np.float32), scale[0, 0].astype(np.float32)
    (array([ 6. , -1. ,  0.5], dtype=float32), np.float32(8.0))
    """
    y, scales = _mx(x, {axis: blocksize}, **attrs)
    return y, _in_pairs(scales, axis)


@composed(
    "DynamicMxQuantWithDualAxis",
    inputs=[_X],
    outputs=_mx_outputs("y1", "mxscale1", "y2", "mxscale2"),
    attrs=_MATRIX_ATTRS,
    choices=_MX_CHOICES,
    **_OPTIONS,
)
def _mx_both_ways(x: Traced, **attrs: Any) -> list[Traced]:
    """DynamicMxQuant along the last axis, and along the one before it."""
    return [y for axis in (-1, -2) for y in op.outputs("DynamicMxQuant", x, axis=axis, **attrs)]


@operator(
    "DynamicBlockMxQuant",
    inputs=[_X],
    outputs=_mx_outputs("y", "scale1", "scale2"),
    attrs=_MATRIX_ATTRS,
    infer=lambda x, **attrs: (_levels(x, attrs, 2), mx_spec(x, -1), mx_spec(x, -2)),
    choices=_MX_CHOICES,
    **_OPTIONS,
)
def _mx_squares(x: Array, **attrs: Any) -> list[Array]:
    """DynamicMxQuant with one scale for each 32 by 32 block of the last two axes.

    The scales come twice, laid out as for the last axis and as for the one before it.
    """
    y, scales = _mx(x, {-1: MX_BLOCK, -2: MX_BLOCK}, **attrs)
    return [
        y,
        *(
            _in_pairs(_each_element(scales, {-3 - axis: MX_BLOCK}, x.shape), axis)
            for axis in (-1, -2)
        ),
    ]


def _grouped_rows(x: TensorSpec, groups: TensorSpec, rows_per_scale: int) -> int:
    require_rank("x", x, 2)
    require_rank("the groups", groups, 1)
    return (
        UNKNOWN
        if UNKNOWN in (x.shape[0], groups.size)
        else x.shape[0] // rows_per_scale + groups.size
    )


def _by_groups(
    x: Array, ends: Sequence[int], rows_per_scale: int, quantise: Callable[[Array], Any]
) -> tuple[Array, Array]:
    """Group `g` has its scales from row `start // rows_per_scale + g` on."""
    levels, scales = quantise(x[:0])
    y = np.zeros(x.shape, levels.dtype)
    table = np.ones((len(x) // rows_per_scale + len(ends), *scales.shape[1:]), float32)
    for number, (start, end) in enumerate(pairwise([0, *ends])):
        y[start:end], scales = quantise(x[start:end])
        table[start // rows_per_scale + number :][: len(scales)] = scales
    return y, table


def _row_groups(s: Situation) -> Array:
    ends = random_ends(s.rng, math.prod(s.shape), s.dim("x", 0))
    return np.diff(ends, prepend=0) if s.integer("group_list_type") else ends


_SPARE = "As in the vendor's script, scales that no group uses are 1. Rows beyond the groups are 0."


def _grouped_mx_infer(x: TensorSpec, groups: TensorSpec, *, blocksize: int, **attrs: Any) -> Any:
    rows = _grouped_rows(x, groups, 2 * blocksize)
    return _levels(x, attrs), TensorSpec((rows, x.shape[1], 2), float8_e8m0)


@operator(
    "GroupedDynamicMxQuant",
    inputs=[_X, Input("group_index", INDICES, domain=_row_groups)],
    outputs=_mx_outputs("y", "mxscale"),
    attrs=[
        ROUND_MODE,
        dtype_attr("dst_type", float8_e5m2, float8_e4m3fn, *FLOAT4S),
        _BLOCKSIZE,
        _ALGORITHM,
        _NO_MAXIMUM,
    ],
    infer=_grouped_mx_infer,
    choices=[*_MX_CHOICES, _SPARE],
    **_OPTIONS,
)
def _grouped_mx(x: Array, group_index: Array, *, blocksize: int, **attrs: Any) -> Any:
    """DynamicMxQuant down the columns of each group of rows, whose ends are `group_index`.

    The scales of group `g` begin at row `start // (2 * blocksize) + g`.
    """
    quantise = partial(_mx_quant, axis=0, blocksize=blocksize, **attrs)
    return _by_groups(x, group_ends("group_index", group_index, len(x)), 2 * blocksize, quantise)


_BLOCK_ATTRS = [
    Attr("min_scale", Kind.FLOAT, 0.0, at_least(0)),
    ROUND_MODE,
    dtype_attr("dst_type", *_BLOCK_TYPES),
    Attr("row_block_size", Kind.INT, 1, _SIZE),
    Attr("col_block_size", Kind.INT, 128, _SIZE),
]
_BLOCK_OUTPUTS = [
    *outputs_of("y", *_BLOCK_TYPES, typed_by="dst_type"),
    *outputs_of("scale", float32),
]


def _block_infer(x: TensorSpec, *, row_block_size: int, col_block_size: int, **attrs: Any) -> Any:
    y, counts = _levels(x, attrs, 2), map(_count, x.shape[-2:], (row_block_size, col_block_size))
    return y, TensorSpec((*x.shape[:-2], *counts), float32)


@operator(
    "DynamicBlockQuant",
    inputs=[_X],
    outputs=_BLOCK_OUTPUTS,
    attrs=[*_BLOCK_ATTRS, _NO_MAXIMUM],
    infer=_block_infer,
    choices=[NARROWING],
    **_OPTIONS,
)
def _block_quant(
    x: Array,
    *,
    min_scale: float,
    round_mode: str,
    dst_type: int,
    row_block_size: int,
    col_block_size: int,
    **_: Any,
) -> tuple[Array, Array]:
    """`x` over a scale for each block of the last two axes, which brings the block's finite peak to
    the type's largest value. A `min_scale` other than 0 holds the scale to `1 / min_scale`."""
    x, blocks = x.astype(float32), {-1: col_block_size, -2: row_block_size}
    peaks = _peaks(np.where(np.isfinite(x), x, np.float32(0)), blocks)
    scales = peaks / np.float32(level_range(as_dtype(dst_type))[1])
    scales = np.minimum(scales, 1 / np.float32(min_scale))
    return narrow(
        x / _each_element(scales, blocks, x.shape), dst_type=dst_type, round_mode=round_mode
    ), scales


def _grouped_block_infer(x: TensorSpec, groups: TensorSpec, **attrs: Any) -> Any:
    rows = _grouped_rows(x, groups, attrs["row_block_size"])
    y, scale = _block_infer(x, **attrs)
    return y, scale.with_shape((rows, scale.shape[1]))


@operator(
    "GroupedDynamicBlockQuant",
    inputs=[_X, Input("group_list", INDICES, domain=_row_groups)],
    outputs=_BLOCK_OUTPUTS,
    attrs=[*_BLOCK_ATTRS, choice("group_list_type", 0, 1), _NO_MAXIMUM],
    infer=_grouped_block_infer,
    choices=[NARROWING, _SPARE],
    **_OPTIONS,
)
def _grouped_blocks(x: Array, group_list: Array, *, group_list_type: int, **attrs: Any) -> Any:
    """DynamicBlockQuant of each group of rows. `group_list` holds their ends, or with type 1 their
    counts. The scales of group `g` begin at row `start // row_block_size + g`."""
    ends = group_ends("group_list", group_list, len(x), counts=bool(group_list_type))
    return _by_groups(x, ends, attrs["row_block_size"], partial(_block_quant, **attrs))


def row_blocks_infer(x: TensorSpec, *, mx: bool, **attrs: Any) -> tuple[TensorSpec, TensorSpec]:
    y = _levels(x, attrs)
    return y, mx_spec(x, -1) if mx else TensorSpec(
        (*x.shape[:-1], _count(x.shape[-1], 128)), float32
    )


@operator(
    "RowBlockQuant",
    inputs=[Input("x", (float32,))],
    outputs=[
        *outputs_of("y", *FLOAT8S, typed_by="dst_type"),
        *outputs_of("scale", float32, float8_e8m0),
    ],
    attrs=[dtype_attr("dst_type", *FLOAT8S), *attributes(mx=False, round_scale=False)],
    infer=row_blocks_infer,
    generation=Generation.INTERNAL,
    **_OPTIONS,
)
def _row_blocks(x: Array, *, dst_type: int, mx: bool, round_scale: bool) -> tuple[Array, Array]:
    """The quantiser of SwigluGroupQuant. With `mx`, the scales are always powers of two."""
    blocks = {-1: MX_BLOCK if mx else 128}
    scales = np.maximum(_peaks(x, blocks), np.float32(1e-4)) / np.float32(
        level_range(as_dtype(dst_type))[1]
    )
    if round_scale or mx:
        scales = np.where(
            np.isfinite(scales), np.ldexp(np.float32(1), _exponent_above(scales)), scales
        )
    y = narrow(x / _each_element(scales, blocks, x.shape), dst_type=dst_type, round_mode="rint")
    return y, _in_pairs(scales, -1) if mx else scales
