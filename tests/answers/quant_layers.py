"""Quantisers, on a search through the levels of each type."""

import math
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F

from tests.answers import answer
from tests.answers.formulas import swiglu_group

QUARTERS = [n / 4 for n in range(8)]
# hifloat8's bits of mantissa, by the least size of an exponent.
MANTISSAS = {0: 3, 4: 2, 8: 1}


def hifloat_sizes():
    bits = {e: MANTISSAS[max(k for k in MANTISSAS if k <= abs(e))] for e in range(-15, 16)}
    normal = [2.0**e * (1 + m / 2**n) for e, n in bits.items() for m in range(2**n)]
    return [0, *(2.0**e for e in range(-22, -15)), *normal[:-1]]


def torch_sizes(dtype):
    sizes = torch.arange(128, dtype=torch.uint8).view(dtype).double()
    return sizes[sizes.isfinite()].tolist()


# By `ge::DataType` number: the magnitudes in the order of their codes.
SIZES = {
    2: range(129),
    29: range(9),
    34: hifloat_sizes(),
    35: torch_sizes(torch.float8_e5m2),
    36: torch_sizes(torch.float8_e4m3fn),
    40: [0, 0.5, 1, 1.5, 2, 3, 4, 6],
    41: QUARTERS,
}


def top(dst_type):
    return SIZES[dst_type][-1] - (dst_type in (2, 29))


def levels(t, dst_type, round_mode="rint"):
    sizes = torch.tensor(SIZES[dst_type], dtype=float)
    t = t.double().nan_to_num(0).clamp(-sizes[-1], top(dst_type))
    above = torch.searchsorted(sizes, t.abs().contiguous())
    high, low = sizes[above], sizes[(above - 1).clamp(min=0)]
    gap = (high - t.abs()) - (t.abs() - low)
    away = round_mode == "round" or dst_type == 34
    upwards = (gap < 0) | ((gap == 0) & (away | (above % 2 == 0)))
    if round_mode == "floor":
        upwards = (t < 0) | (high == t)
    return torch.where(upwards, high, low).copysign(t)


def by_rows(t, dst_type, round_mode="rint"):
    scale = t.abs().amax(-1, True) / top(dst_type)
    return levels(t / scale, dst_type, round_mode), scale[..., 0]


def given(x, default=0):
    return default if x is None else x


answer("internal.Narrow")(lambda x, dst_type, round_mode: levels(x, dst_type, round_mode))


def statically(t, scale, zero, div_mode, dst_type=2):
    return (
        None
        if scale is None
        else levels((t / scale if div_mode else t * scale) + given(zero), dst_type)
    )


@answer("AddRmsNormQuant")
def rms_norm_static(x1, x2, gamma, beta, epsilon, div_mode, dst_type, **rest):
    t = F.rms_norm(x1 + x2, gamma.shape, gamma, epsilon) + given(beta)
    ys = (
        statically(t, rest[f"scales{k}"], rest[f"zero_points{k}"], div_mode, dst_type) for k in "12"
    )
    return *ys, x1 + x2


@answer("AddRmsNormDynamicQuant")
def rms_norm_dynamic(x1, x2, gamma, smooth_scale1, smooth_scale2, beta, epsilon, dst_type):
    t = F.rms_norm(x1 + x2, gamma.shape, gamma, epsilon) + given(beta)
    y1, scale1 = by_rows(t * given(smooth_scale1, 1), dst_type)
    twice = smooth_scale1 is not None and smooth_scale2 is not None
    y2, scale2 = by_rows(t * smooth_scale2, dst_type) if twice else (None, None)
    return y1, y2, x1 + x2, scale1, scale2


@answer("AddLayerNormQuant")
def layer_norm_quant(x1, x2, gamma, beta, bias, quant_mode, epsilon, div_mode, **rest):
    t = F.layer_norm(x := x1 + x2 + given(bias), gamma.shape, gamma, beta, epsilon)
    scales = rest["scales1"], rest["scales2"]
    if quant_mode == "static":
        return (
            *(statically(t, scales[k], rest[f"zero_points{k + 1}"], div_mode) for k in (0, 1)),
            x,
            None,
            None,
        )
    first, second = ((None, None) if scale is None else by_rows(t * scale, 2) for scale in scales)
    return first[0], second[0], x, first[1], second[1]


@answer("GeluQuant")
def gelu_quant(x, input_scale, input_offset, approximate, quant_mode, dst_type, round_mode):
    t = F.gelu(x, approximate=approximate) * given(input_scale, 1)
    if quant_mode == "dynamic":
        return by_rows(t, dst_type, round_mode)
    return levels(t + given(input_offset), dst_type, round_mode), None


@answer("DequantSwigluQuant")
def swiglu_quant(
    x,
    weight_scale,
    activation_scale,
    bias,
    quant_scale,
    quant_offset,
    activate_left,
    quant_mode,
    dst_type,
    round_mode,
    swiglu_mode,
    clamp_limit,
    glu_alpha,
    glu_bias,
):
    if not x.is_floating_point():
        early = bias is not None and not bias.is_floating_point()
        rows = 1 if activation_scale is None else activation_scale[:, None]
        x = (x + (bias if early else 0)) * weight_scale * rows + (0 if early else given(bias))
    a, b = (x[:, ::2], x[:, 1::2]) if swiglu_mode == 1 else x.chunk(2, 1)
    if swiglu_mode in (1, 2):
        a = a.clamp(max=clamp_limit)
        u = a * (glu_alpha * a).sigmoid() * (b.clamp(-clamp_limit, clamp_limit) + glu_bias)
    else:
        (a, b), limit = (
            (a, b) if activate_left else (b, a),
            clamp_limit if swiglu_mode else math.inf,
        )
        u = F.silu(a).clamp(max=limit) * b.clamp(-limit, limit)
    if quant_mode == "dynamic":
        return by_rows(u * given(quant_scale, 1), dst_type, round_mode)
    return levels(u / given(quant_scale, 1) + given(quant_offset), dst_type, round_mode), None


@answer("DequantBias")
def dequantise(x, weight_scale, activate_scale, bias):
    factor = weight_scale * (1 if activate_scale is None else activate_scale[:, None])
    return x * factor + given(bias) * (1 if bias is None or bias.is_floating_point() else factor)


@answer("DynamicQuantV2")
def dynamic_quant(x, smooth_scales, dst_type, is_symmetrical, quant_mode):
    t = x.float() * given(smooth_scales, torch.ones(1)).float()
    dims, high = (
        {"pertoken": (1,), "perchannel": (0,), "pertensor": (0, 1)}[quant_mode],
        top(dst_type),
    )
    scale = t.abs().amax(dims, True) / high
    offset = torch.zeros_like(scale)
    if not is_symmetrical:
        scale = (t.amax(dims, True) - t.amin(dims, True)) / (high + SIZES[dst_type][-1])
        offset = high - t.amax(dims, True) / scale
    return levels(t / scale + offset, dst_type), scale.flatten(), offset.flatten()


@answer("QuantMax")
def quant_max(x, scale, dst_type, round_mode):
    return levels(x.float() * scale.float(), dst_type, round_mode), x.abs().max()[None]


@answer("FakeQuantAffineCachemask")
def fake_quant(x, scale, zero_point, quant_min, quant_max):
    function = torch.ops.aten.fake_quantize_per_channel_affine_cachemask
    return function(x.float(), scale.float(), zero_point.int(), 1, quant_min, quant_max)


def written(var, indices, updates):
    var = var.to(updates.dtype)
    for entry, start in enumerate(indices.tolist()):
        var[entry, :, start : start + updates.shape[2]] = updates[entry]
    return var


@answer("QuantUpdateScatter")
def quantise_into(
    var, indices, updates, quant_scales, quant_zero_points, reciprocal_scale, round_mode
):
    updates, scales = updates.float(), quant_scales.float()
    t = updates * scales if reciprocal_scale else updates / scales
    t = t + given(quant_zero_points, torch.zeros(1)).float()
    return written(var, indices, levels(t, 36 if var.is_floating_point() else 2, round_mode))


@answer("DynamicQuantUpdateScatter")
def quantise_rows_into(var, var_scale, indices, updates, smooth_scales):
    y, scale = by_rows((updates * given(smooth_scales, 1)).float(), 2)
    return written(var, indices, y), written(var_scale, indices, scale[..., None])


@answer("DynamicQuantUpdateScatterV2")
def quantise_token_into(x, indices, var, var_scale, var_offset):
    y, scale, offset = dynamic_quant(x[:, 0], None, 29, False, "pertoken")
    places = torch.arange(len(x)), indices.long()
    rows = zip((var, var_scale, var_offset), (y[:, None], scale, -offset), strict=True)
    return [cache.double().index_put(places, row.double()) for cache, row in rows]


def block_peaks(x, rows, columns):
    """For each block of a matrix, and for each element."""
    peaks = F.max_pool2d(x.abs()[None], (rows, columns), ceil_mode=True)[0]
    return peaks, lambda scales: torch.kron(
        scales.contiguous(), torch.ones(rows, columns, dtype=scales.dtype)
    )[: len(x), : x.shape[1]]


def paired(scales, axis):
    rows = scales.movedim(axis, -1)
    pairs = F.pad(rows, (0, rows.shape[-1] % 2), value=2.0**-127).unflatten(-1, (-1, 2))
    return pairs if axis % 2 else pairs.transpose(0, 1)


def mx(x, rows, columns, dst_type, round_mode, scale_alg):
    peaks, each = block_peaks(x, rows, columns)
    exponents = peaks.log2().floor() - math.floor(math.log2(top(dst_type)))
    if scale_alg and dst_type < 40:
        exponents = (peaks / top(dst_type)).log2().ceil()
    scales = 2 ** exponents.clamp(min=-127)
    return levels(x / each(scales), dst_type, round_mode), scales, each


@answer("DynamicMxQuant")
def mx_quant(x, axis, dst_type, round_mode, scale_alg, blocksize=32):
    y, scales, _ = mx(
        x, *((1, blocksize) if axis % 2 else (blocksize, 1)), dst_type, round_mode, scale_alg
    )
    return y, paired(scales, axis)


@answer("DynamicMxQuantWithDualAxis")
def mx_both_ways(x, dst_type, round_mode, scale_alg):
    return [y for axis in (1, 0) for y in mx_quant(x, axis, dst_type, round_mode, scale_alg)]


@answer("DynamicBlockMxQuant")
def mx_squares(x, dst_type, round_mode, scale_alg):
    y, scales, each = mx(x, 32, 32, dst_type, round_mode, scale_alg)
    return y, paired(each(scales)[:, ::32], 1), paired(each(scales)[::32], 0)


@answer("DynamicBlockQuant")
def block_quant(x, min_scale, round_mode, dst_type, row_block_size, col_block_size):
    peaks, each = block_peaks(x.float(), row_block_size, col_block_size)
    scales = (peaks / top(dst_type)).clamp(max=1 / min_scale if min_scale else math.inf)
    return levels(x.float() / each(scales), dst_type, round_mode), scales


def grouped(x, ends, period, quantise):
    done = [
        (start, number, quantise(x[start:end]))
        for number, (start, end) in enumerate(pairwise([0, *ends]))
        if end > start
    ]
    table = torch.ones(len(x) // period + len(ends), *done[0][2][1].shape[1:], dtype=float)
    for start, number, (_, scales) in done:
        table[start // period + number :][: len(scales)] = scales
    return torch.cat([y for _, _, (y, _) in done]), table


@answer("GroupedDynamicMxQuant")
def grouped_mx(x, group_index, dst_type, round_mode, scale_alg):
    return grouped(
        x, group_index.tolist(), 64, lambda x: mx_quant(x, 0, dst_type, round_mode, scale_alg)
    )


@answer("GroupedDynamicBlockQuant")
def grouped_blocks(x, group_list, group_list_type, dst_type_max, **attrs):
    ends = group_list.cumsum(0) if group_list_type else group_list
    return grouped(x, ends.tolist(), attrs["row_block_size"], partial(block_quant, **attrs))


@answer("internal.RowBlockQuant")
def row_blocks(x, dst_type, mx, round_scale):
    peaks, each = block_peaks(x, 1, 32 if mx else 128)
    scales = peaks.clamp(min=1e-4) / top(dst_type)
    scales = 2 ** scales.log2().ceil() if mx or round_scale else scales
    return levels(x / each(scales), dst_type), paired(scales, 1) if mx else scales


@answer("SwigluGroupQuant")
def swiglu_blocks(x, weight, dst_type, quant_mode, round_scale, clamp_limit, output_origin):
    t = swiglu_group(x, weight, clamp_limit)
    return *row_blocks(t, dst_type, quant_mode, round_scale), t if output_origin else None


@answer("QuantBatchMatmulV4")
def grouped_product(x1, x2, x1_scale, x2_scale, x2_offset):
    total = 0
    for group, (a, b) in enumerate(
        zip(x1.double().split(256, 1), x2.double().split(256), strict=True)
    ):
        offset = 0 if x2_offset is None else a.sum(1, True) * x2_offset[group]
        total = total + (a @ b - offset) * x2_scale[group]
    return total * given(x1_scale, 1)
