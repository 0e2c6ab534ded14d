"""Attention is PyTorch's `scaled_dot_product_attention`, one sequence at a time."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from tests.answers import answer


def to_bnsd(x, layout, heads):
    if "H" in layout:
        x, layout = x.unflatten(-1, (heads, x.shape[-1] // heads)), layout.replace("H", "ND")
    if "T" in layout:
        x, layout = x[None], "B" + layout.replace("T", "S")
    return torch.einsum(f"{layout}->BNSD", x)


def from_bnsd(x, layout):
    if "T" in layout:
        return torch.einsum(f"NSD->{layout.replace('T', 'S')}", x[0])
    x = torch.einsum(f"BNSD->{layout.replace('H', 'ND')}", x)
    return x.flatten(-2) if "H" in layout else x


def unpaged(cache, table, heads):
    if cache.ndim == 5:
        cache = cache.transpose(2, 3).flatten(-2)
    blocks = cache if cache.ndim == 4 else to_bnsd(cache, "BSH", heads)
    return blocks[table.long()].transpose(1, 2).flatten(2, 3)


def dequantised(cache, a, name):
    def factor(kind, default):
        own, both = getattr(a, f"{name}_antiquant_{kind}"), getattr(a, f"antiquant_{kind}")
        x = own if own is not None else default if both is None else both[int(name == "value")]
        return x.reshape(-1, 1, cache.shape[-1]) if torch.is_tensor(x) and x.numel() > 1 else x

    return (cache.double() + factor("offset", 0)) * factor("scale", 1)


def ranges(lengths, count, whole, cumulative):
    if cumulative:
        return list(pairwise([0, *lengths.cummax(0).values.tolist()]))
    lengths = [whole] if lengths is None else lengths.tolist()
    return [(0, n) for n in (lengths * count)[:count]]


def visibility(a, b, rows, columns, single):
    i, j = torch.arange(rows)[:, None], torch.arange(len(columns))
    d, mask = len(columns) - rows, a.atten_mask
    everything = torch.ones(rows, len(columns), dtype=torch.bool)
    if mask is None:
        return everything
    if a.sparse_mode < 2 or single:
        if mask.ndim == 2:
            mask = mask[:, None, None] if single else mask[None, None]
        mask = mask[b if len(mask) > 1 else 0]
        everything = mask[..., :rows, :][..., columns] == 0
    if single or a.sparse_mode == 1:
        return everything
    return (
        everything
        & {
            0: (i - a.pre_tokens <= j) & (j <= i + a.next_tokens),
            2: j <= i,
            3: j <= i + d,
            4: (i + d - a.pre_tokens <= j) & (j <= i + d + a.next_tokens),
        }[a.sparse_mode]
    )


class Arguments(SimpleNamespace):
    def __getattr__(self, name):
        return None


def attention(a, decodes=False):
    """The result, and each query's scores: their largest, and their logsumexp."""
    layout, heads = a.input_layout.split("_")[0], a.num_heads
    packed, paged, key_heads = "T" in layout, a.block_table is not None, a.key_heads or heads

    def cache(x):
        return unpaged(x, a.block_table, key_heads) if paged else to_bnsd(x, layout, key_heads)

    q = to_bnsd(a.query, layout, heads)
    k, v = dequantised(cache(a.key), a, "key"), dequantised(cache(a.value), a, "value")
    if a.query_rope is not None:
        q = torch.cat([q, to_bnsd(a.query_rope, layout, heads)], -1)
        k = torch.cat([k, cache(a.key_rope)], -1)
    single = decodes and q.shape[2] == 1 and not packed and a.query_rope is None
    y = q.new_zeros(*q.shape[:3], v.shape[-1])
    peak, lse = (q.new_full(q.shape[:3], -torch.inf) for _ in range(2))
    queries = ranges(a.actual_seq_lengths, len(q), q.shape[2], packed)
    keys = ranges(a.actual_seq_lengths_kv, len(queries), k.shape[2], packed and not paged)
    for b, ((q0, q1), (k0, k1)) in enumerate(zip(queries, keys, strict=True)):
        columns = torch.arange(k1 - k0)
        if a.kv_padding_size is not None:
            columns += k.shape[2] - max(a.kv_padding_size.item(), 0) - k1
        at = (0 if packed else b, slice(None), slice(q0, q1))
        own_k, own_v = (x[b if paged else at[0]][:, k0 + columns] for x in (k, v))
        bias = q.new_zeros(heads, q1 - q0, k1 - k0)
        if a.real_shift is not None:
            bias += a.real_shift[b % len(a.real_shift)] * a.scale
        bias = bias.masked_fill(~visibility(a, b, q1 - q0, columns, single), -torch.inf)
        # A sink is a key of zeros, with a value of zeros, whose score is all bias.
        sinks = q.new_full((heads,), -torch.inf) if a.learnable_sink is None else a.learnable_sink
        bias = torch.cat([bias, sinks[:, None, None].expand(-1, q1 - q0, 1)], -1)
        own_k, own_v = (torch.nn.functional.pad(x, (0, 0, 0, 1)) for x in (own_k, own_v))
        y[at] = scaled_dot_product_attention(
            q[at], own_k, own_v, bias, scale=a.scale, enable_gqa=True
        )
        scores = q[at] @ own_k.repeat_interleave(heads // key_heads, 0).mT * a.scale + bias
        peak[at], lse[at] = scores.amax(-1), scores.logsumexp(-1)
    return from_bnsd(y, a.input_layout.split("_")[-1]), peak, lse


@answer("FusedInferAttentionScore")
def fused_infer(key, value, num_key_value_heads, **given):
    a = Arguments(key=key[0], value=value[0], key_heads=num_key_value_heads, **given)
    y, _, lse = attention(a, decodes=True)
    lse = lse[0].T if "T" in a.input_layout else lse
    return y, lse[..., None] if a.softmax_lse_flag else torch.zeros(1)


@answer("PromptFlashAttention")
def prompt(scale_value, num_key_value_heads, **given):
    return attention(Arguments(scale=scale_value, key_heads=num_key_value_heads, **given))[0]


@answer("IncreFlashAttention")
def incremental(scale_value, actual_seq_lengths, **given):
    renamed = {"scale": scale_value, "actual_seq_lengths_kv": actual_seq_lengths}
    return fused_infer(**given, **renamed, sparse_mode=0)[0]


@answer("FlashAttentionScore")
def training(query, key, head_num, input_layout, actual_seq_qlen, **given):
    axis = input_layout.index("N") if "N" in input_layout else -1
    a = Arguments(query=query, key=key, num_heads=head_num, input_layout=input_layout, **given)
    a.key_heads, a.scale = head_num * key.shape[axis] // query.shape[axis], a.scale_value
    a.pre_tokens, a.next_tokens = a.pre_tockens, a.next_tockens
    a.actual_seq_lengths, a.actual_seq_lengths_kv = actual_seq_qlen, a.actual_seq_kvlen
    y, peak, lse = attention(a)
    statistics = [peak, (lse - peak).exp().nan_to_num(0)]
    if input_layout == "TND":
        ends = actual_seq_qlen.cummax(0).values
        statistics = [
            torch.cat([block.flatten() for block in x[0].tensor_split(ends, 1)]).view(-1, head_num)
            for x in statistics
        ]
    return *(x[..., None].expand(*x.shape, 8) for x in statistics), torch.zeros(0), y


def rotated(x, cos, sin, interleaved=False):
    """A pair is a complex number, and turning it is multiplying by i."""
    pairs = x.unflatten(-1, (x.shape[-1] // 2, 2) if interleaved else (2, x.shape[-1] // 2))
    axis = -1 if interleaved else -2
    turned = torch.complex(*pairs.unbind(axis)) * 1j
    return x * cos + torch.stack([turned.real, turned.imag], axis).flatten(-2) * sin


@answer("RotaryMul")
def rotary_mul(x, r1, r2):
    return rotated(x, r1, r2)


@answer("RotaryPositionEmbedding")
def rotary_position_embedding(x, cos, sin, rotate, mode):
    if rotate is None:
        return rotated(x, cos, sin, mode == 1)
    return x * cos + torch.einsum("...i,ij->...j", x, rotate) * sin


@answer("ApplyRotaryPosEmb")
def apply_rotary_pos_emb(query, key, cos, sin, rotary_mode):
    return [rotated(x, cos, sin, rotary_mode == "interleave") for x in (query, key)]


@answer("InterleaveRope")
def interleave_rope(x, cos, sin):
    return rotated(x.unflatten(-1, (-1, 2)).mT.flatten(-2), cos, sin)


@answer("Scatter")
def scatter(var, indices, updates, axis):
    for b, start in enumerate(indices.tolist()):
        var[b : b + 1].narrow(axis, start, updates.shape[axis]).copy_(updates[b : b + 1])
    return var


@answer("ScatterNdUpdate")
def scatter_nd_update(var, indices, updates):
    for p in np.ndindex(indices.shape[:-1]):
        if indices[p].min() >= 0:
            var = var.index_put(tuple(indices[p].long()), updates[p])
    return var
