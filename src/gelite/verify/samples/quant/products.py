"""Cases of the quantised and the grouped products."""

import math
from typing import Any

import numpy as np

from gelite.core.data import nibbles
from gelite.core.dtypes import (
    Array,
    bfloat16,
    float4_e2m1,
    float8_e4m3fn,
    float8_e8m0,
    float16,
    float32,
    hifloat8,
    int4,
    int8,
    int32,
    is_float,
    uint8,
    uint64,
)
from gelite.core.rules import ceil_div
from gelite.ops.quant.groups import random_ends
from gelite.ops.quant.packed_scales import pack_scales
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler


def _sizes(draw: Draw, multiple: int = 1) -> tuple[int, int, int]:
    """M, K and N. Often there are only a few rows, as in decoding."""
    rows = draw.choice(1, 2, draw.size(33), draw.size(33))
    depth, columns = (multiple * draw.size(130 // multiple) for _ in range(2))
    if draw.large:
        return draw.choice(1, 70), 4 * depth + 256, 2 * columns + 512
    return 0 if draw.empty else rows, depth, columns


def _stored(matrices: Array, transposed: bool) -> Array:
    return matrices.mT.copy() if transposed else matrices


def _scales(draw: Draw, shape: tuple[int, ...], is_packed: bool) -> Array:
    scales = draw.valid("TransQuantParamV2", "scale", shape, float32)
    offsets = draw.valid("TransQuantParamV2", "offset", shape, float32)
    return pack_scales(scales, offsets, round_mode=0) if is_packed else scales


def _of_narrow_floats(draw: Draw) -> Arguments:
    rows, depth, columns = _sizes(draw)
    flips, pairs = (draw.flag(), draw.flag()), ceil_div(depth, 64)
    scales = draw.uniform([columns], 0.5, 2, float32), draw.uniform([rows], 0.5, 2, float32)
    if draw.flag():
        shapes = (pairs, columns)[:: 1 - 2 * flips[1]], (rows, pairs)[:: 1 - 2 * flips[0]]
        scales = (
            draw.uniform((*shapes[0], 2), 0.5, 4, float8_e8m0),
            draw.uniform((*shapes[1], 2), 0.5, 4, float8_e8m0),
        )
    return {
        "x1": _stored(draw.tensor((rows, depth)), flips[0]),
        "x2": _stored(draw.tensor((depth, columns)), flips[1]),
        "scale": scales[0],
        "pertoken_scale": scales[1],
        "dtype": draw.choice(0, 1, 27),
        "transpose_x1": flips[0],
        "transpose_x2": flips[1],
    }


@sampler("QuantBatchMatmulV3", dtypes=(int8, int4, float8_e4m3fn, float4_e2m1, hifloat8))
def _quant_matmul(draw: Draw) -> Arguments:
    if is_float(draw.dtype):
        return _of_narrow_floats(draw)
    (rows, depth, columns), flips = _sizes(draw), (draw.flag(), draw.flag())
    batch, dtype = draw.choice((), (), (3,)), draw.choice(1, 27, 2, 3)
    is_packed, each = dtype < 3 and draw.flag(), (draw.choice(1, columns, columns),)
    bias_shape = draw.choice((columns,), (*batch, 1, columns) if batch else (columns,))
    tokens = draw.valid("QuantBatchMatmulV3", "pertoken_scale", (rows,), float32)
    return {
        "x1": _stored(draw.tensor((*batch, rows, depth)), flips[0]),
        "x2": _stored(draw.tensor((*draw.choice((), batch), depth, columns)), flips[1]),
        "scale": _scales(draw, each, is_packed),
        "offset": draw.tensor(each, float32, 9) if dtype == 2 and draw.flag() else None,
        "bias": draw.choice(
            None,
            draw.tensor(bias_shape, draw.choice(int32, int32, int32 if dtype == 3 else bfloat16)),
        ),
        "pertoken_scale": None if is_packed or draw.flag() else tokens,
        "dtype": dtype,
        "transpose_x1": flips[0],
        "transpose_x2": flips[1],
    }


def _weights(draw: Draw, shape: tuple[int, ...], form: str) -> Array:
    """`form` is int8, int4, or the axis along which int4 values are packed."""
    codes = draw.tensor(shape, int8 if form == "int8" else int4)
    if form in ("int8", "int4"):
        return codes
    along = _stored(codes, form == "K")
    words = nibbles.packed(along).view(int32).reshape(*along.shape[:-1], along.shape[-1] // 8)
    return _stored(words, form == "K")


def _antiquant(draw: Draw, shape: tuple[int, ...], transposed: bool) -> Arguments:
    scale, offset = (
        _stored(draw.valid("WeightQuantBatchMatmulV2", port, shape), transposed)
        for port in ("antiquant_scale", "antiquant_offset")
    )
    return {"antiquant_scale": scale, "antiquant_offset": draw.choice(offset, offset, None)}


@sampler("WeightQuantBatchMatmulV2", terms=lambda arguments: largest(arguments["x"]) / 8)
def _weight_quant_matmul(draw: Draw) -> Arguments:
    form, flip_x, flip_weight = draw.choice("int8", "int4", "K", "N"), draw.flag(), draw.flag()
    rows, depth, columns = _sizes(draw, draw.choice(1 if len(form) > 1 else 8, 16))
    group = draw.choice(0, 0, 32, 32, 64, 5)
    shape = (
        (ceil_div(depth, group), columns) if group else draw.choice((1,), (columns,), (1, columns))
    )
    return {
        "x": _stored(draw.tensor((rows, depth)), flip_x),
        "weight": _stored(_weights(draw, (depth, columns), form), flip_weight),
        **_antiquant(draw, shape, flip_weight and len(shape) == 2),
        "bias": draw.choice(None, draw.tensor((columns,), draw.choice(draw.dtype, float32))),
        "transpose_x": flip_x,
        "transpose_weight": flip_weight,
        "antiquant_group_size": group,
    }


@sampler("internal.BlockMatMul", terms=lambda arguments: 4 * largest(arguments["x"]))
def _block_mat_mul(draw: Draw) -> Arguments:
    bits, block_size = draw.choice(4, 4, 8), draw.choice(16, 32, 32, 128, 256)
    rows, depth, columns = _sizes(draw, draw.choice(1, block_size))
    blocks = (columns, ceil_div(depth, block_size))
    return {
        "x": draw.tensor((rows, depth)),
        "codes": draw.integers((*blocks, block_size * bits // 8), 0, 255, uint8),
        "scale": draw.valid("internal.BlockMatMul", "scale", blocks) / 2 ** (bits - 4),
        "zero": draw.choice(None, draw.uniform(blocks, 0, 2**bits - 1)),
        "bias": draw.choice(None, draw.tensor((columns,))),
        "bits": bits,
        "block_size": block_size,
    }


def _experts(draw: Draw, count: int, depth: int, columns: int, flipped: bool) -> dict[str, Any]:
    """Stacked parameters, for one of the three kinds of product."""
    shape, each = (count, depth, columns), (count, columns)
    bias = draw.choice(None, draw.tensor(each, int32 if draw.dtype == int8 else draw.dtype))
    weight, others = draw.tensor(shape), {}
    if draw.dtype == int8:
        others = {"scale": _scales(draw, each, draw.flag())}
    elif draw.dtype != float32 and depth % 8 == columns % 8 == 0:
        weight, is_grouped = _weights(draw, shape, draw.choice("int8", "int4", "N")), draw.flag()
        others = _antiquant(
            draw, (count, 2, columns) if is_grouped else each, flipped and is_grouped
        )
    return {"weight": _stored(weight, flipped), "bias": bias} | others


def _grouped_terms(arguments: Arguments) -> float:
    x, weight = arguments["x"][0], arguments["weight"][0]
    size = math.sqrt(max(x.shape)) * largest(x) * largest(weight) / 4
    return size if x.dtype == weight.dtype != int8 else 0


@sampler("GroupedMatmul", dtypes=(float16, int8, bfloat16, float32), terms=_grouped_terms)
def _grouped_matmul(draw: Draw) -> Arguments:
    (rows, depth, columns), count = _sizes(draw, draw.choice(1, 16)), draw.integer(1, 4)
    flipped, is_stacked, is_cut = draw.flag(), draw.flag(), draw.choice(True, True, False)
    x = draw.tensor((rows, depth))
    ends = random_ends(draw.rng, count, draw.choice(rows, rows, rows // 2) if is_cut else rows)
    arguments: Arguments = {
        name: [given] if is_stacked else list(given)
        for name, given in _experts(draw, count, depth, columns, flipped).items()
        if given is not None
    }
    arguments |= {"transpose_weight": flipped, "split_item": draw.choice(0, 2, 3, 3)}
    if draw.dtype == int8:
        arguments["dtype"] = draw.choice(-1, 0, 1, 2)
        if arguments["scale"][0].dtype != uint64:
            arguments["per_token_scale"] = draw.uniform((rows,), 0.1, 2, float32)
    if not is_cut:
        return arguments | {"x": np.split(x, ends[:-1])}
    as_counts = draw.integer(0, 1)
    group_list = np.diff(ends, prepend=0) if as_counts else ends
    return arguments | {
        "x": [x],
        "group_list": group_list,
        "group_type": 0,
        "group_list_type": as_counts,
    }
