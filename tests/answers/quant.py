"""Answers for the quantisers and expert routing. Those that must know a float's own dtype are in
`tests/ops/quant`."""

import struct

import numpy as np
import torch

from tests.answers import answer

LIMITS = {2: (-128, 127), 29: (-8, 7)}


def single(array):
    return torch.tensor(np.asarray(array).astype(np.float32))


def double(array):
    return torch.tensor(np.asarray(array).astype(np.float64))


def on_axis(values, x, axis):
    if values.ndim == x.ndim:
        return values
    return values.reshape([-1 if index == axis % x.ndim else 1 for index in range(x.ndim)])


def held(t, low, high):
    return t.double().nan_to_num(0).clamp(low, high).long().numpy()


def unpack(words):
    words = [int(word) for word in words.flat]
    scales = [struct.unpack("<f", struct.pack("<I", (x >> 13) % 2**19 << 13))[0] for x in words]
    offsets = [(x >> 37) % 256 - (x >> 45) % 2 * 256 for x in words]
    return np.array(scales), np.array(offsets)


@answer("AscendQuant", "AscendQuantV2", arrays=True)
def quant(x, scale, offset, sqrt_mode, round_mode, dst_type, axis=-1):
    scale, offset = (
        on_axis(single(0 if each is None else each), x, axis) for each in (scale, offset)
    )
    t = single(x) * scale * (scale if sqrt_mode else 1) + offset
    return held(getattr(torch, round_mode.lower())(t), *LIMITS[dst_type])


@answer("Quantize", arrays=True)
def quantize(x, scales, zero_points, dtype, axis):
    zero = single(0 if zero_points is None else zero_points)
    limits = torch.iinfo(getattr(torch, dtype.removeprefix("torch.")))
    t = single(x) / on_axis(single(scales), x, axis) + on_axis(zero, x, axis)
    return held(t.round(), limits.min, limits.max)


@answer("AscendAntiQuant", "AscendAntiQuantV2", arrays=True)
def anti_quant(x, scale, offset, sqrt_mode):
    return (double(x) + double(0 if offset is None else offset)) * double(scale) ** (1 + sqrt_mode)


@answer("AscendDequant", arrays=True)
def dequant(x, deq_scale, sqrt_mode, relu_flag, data_format):
    scale = double(unpack(deq_scale)[0] if deq_scale.dtype == np.uint64 else deq_scale)
    axis = 1 if (data_format, x.ndim) == ("NCHW", 4) else -1
    y = double(x) * on_axis(scale, x, axis) ** (1 + sqrt_mode)
    return y.relu() if relu_flag else y


@answer("DynamicQuant", arrays=True)
def dynamic_quant(x, smooth_scales, group_index, dst_type):
    t = single(x).flatten(0, -2)
    if group_index is not None:
        rows = torch.arange(len(t), dtype=torch.int32)
        t = t * single(smooth_scales)[torch.bucketize(rows, torch.tensor(group_index), right=True)]
    elif smooth_scales is not None:
        t = t * single(smooth_scales)
    scale = t.abs().amax(1, keepdim=True) / LIMITS[dst_type][1]
    return held((t / scale).round(), *LIMITS[dst_type]).reshape(x.shape), scale.view(x.shape[:-1])


@answer("TransQuantParamV2", arrays=True)
def trans_quant_param(scale, offset, round_mode):
    def word(scale, offset):
        fraction, exponent = np.frexp(scale)
        short = np.ldexp((np.rint if round_mode else np.trunc)(fraction * 2**11), exponent - 11)
        (bits,) = struct.unpack("<I", struct.pack("<f", short))
        return 2**46 + max(-256, min(round(offset), 255)) % 512 * 2**37 + bits

    return np.vectorize(word, [np.uint64])(scale, 0 if offset is None else offset)


@answer("QuantBatchMatmulV3", arrays=True)
def quant_matmul(x1, x2, scale, offset, bias, pertoken_scale, dtype, transpose_x1, transpose_x2):
    if scale.ndim == 3:  # MX blocks
        a, b = double(x1.T if transpose_x1 else x1), double(x2 if transpose_x2 else x2.T)
        scales = pertoken_scale.swapaxes(0, int(transpose_x1)), scale.swapaxes(0, 1 - transpose_x2)
        left, right = (
            double(x).flatten(1).repeat_interleave(32, 1)[:, : a.shape[1]] for x in scales
        )
        return (a * left) @ (b * right).T
    a, b = (double(x) if x.dtype.kind == "f" else double(x).long() for x in (x1, x2))
    sums = (a.mT if transpose_x1 else a) @ (b.mT if transpose_x2 else b)
    if bias is not None and bias.dtype == np.int32:
        sums, bias = sums + torch.tensor(bias), None
    if dtype == 3:
        return sums
    if scale.dtype == np.uint64:
        scale, offset = unpack(scale)
    t = sums * double(scale) * double(1 if pertoken_scale is None else pertoken_scale[:, None])
    t = t + double(0 if bias is None else bias)
    if dtype != 2:
        return t
    return held(t.round() + double(0 if offset is None else offset).round(), -128, 127)


def best(keys, k):
    return keys.sort(dim=-1, descending=True, stable=True).indices[..., :k]


@answer("MoeGatingTopKSoftmax")
def top_k_softmax(x, finished, k):
    p = x.softmax(-1)
    chosen, rows = best(p, k), x[..., 0].numel()
    places = torch.arange(rows).view(*x.shape[:-1], 1) + rows * torch.arange(k)
    experts = chosen if finished is None else chosen.masked_fill(finished[..., None], x.shape[-1])
    return p.gather(-1, chosen), experts, places


@answer("MoeGatingTopK")
def top_k(x, bias, k, k_group, group_count, group_select_mode, norm_type, eps, **attrs):
    p = x.sigmoid() if norm_type else x.softmax(-1)
    keys = (p if bias is None else p + bias).unflatten(1, (group_count, -1))
    scores = keys.topk(1 + group_select_mode).values.sum(-1)
    dropped = torch.ones_like(scores, dtype=torch.bool).scatter(1, best(scores, k_group), False)
    chosen = best(keys.masked_fill(dropped[..., None], -torch.inf).flatten(1), k)
    y = p.gather(1, chosen)
    y = y / (y.sum(1, keepdim=True) + eps) if norm_type else y
    return y * attrs["routed_scaling_factor"], chosen, p


@answer("MoeInitRouting")
def init_routing(x, row_idx, expert_idx, active_num):
    experts, order = expert_idx.flatten().sort(stable=True)
    sources = row_idx.flatten()[order].long()
    places = torch.empty_like(sources).scatter(0, sources, torch.arange(len(sources)))
    return x.repeat(row_idx.shape[1], 1)[sources][: active_num * row_idx.shape[1]], places, experts


@answer("MoeComputeExpertTokens")
def compute_expert_tokens(sorted_experts, num_experts):
    return sorted_experts.bincount(minlength=num_experts).cumsum(0)[:num_experts]


@answer("MoeFinalizeRouting", "MoeFinalizeRoutingV2")
def finalize_routing(expanded_x, expanded_row_idx, x1, x2, bias, scales, **others):
    experts = others.get("expert_idx", others.get("expanded_expert_idx"))
    rows, k = (len(expanded_row_idx), 1) if scales is None else scales.shape
    sent = expanded_x.flatten(0, -2)
    y = sent.new_zeros(rows, sent.shape[1]) + sum(x for x in (x1, x2) if x is not None)
    for r, c in np.ndindex(rows, k):
        index = expanded_row_idx[r * k + c if others.get("drop_pad_mode", 0) > 1 else c * rows + r]
        term = (sent[index] if index >= 0 else 0) + (0 if bias is None else bias[experts[r, c]])
        y[r] += term * (1 if scales is None else scales[r, c])
    return y
