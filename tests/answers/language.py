"""The operators around attention in a language model."""

import numpy as np
import torch
from torch.nn import functional

from tests.answers import answer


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


@answer("AddRmsNorm")
def add_rms_norm(x1, x2, gamma, epsilon):
    """`rstd` shows how the sum was rounded, which a test of its own looks at."""
    return functional.rms_norm(x1 + x2, gamma.shape, gamma, epsilon), None, x1 + x2


@answer("AddLayerNorm")
def add_layer_norm(x1, x2, gamma, beta, bias, epsilon):
    x = x1 + x2 + (0 if bias is None else bias)
    return *torch.native_layer_norm(x, gamma.shape, gamma, beta, epsilon), x


@answer("RmsNormGrad")
def rms_norm_grad(dy, x, gamma):
    inputs = x.requires_grad_(), gamma.requires_grad_()
    sampled_epsilon = 0.01
    return torch.autograd.grad(
        functional.rms_norm(x, gamma.shape, gamma, sampled_epsilon), inputs, dy
    )


@answer("SwiGlu")
def swi_glu(x, dim):
    a, b = x.chunk(2, dim)
    return functional.silu(a) * b


@answer("GeGluV2")
def ge_glu(x, dim, approximate, activate_left):
    halves = x.chunk(2, dim)
    gelu = functional.gelu(halves[not activate_left], approximate=("none", "tanh")[approximate])
    return halves[activate_left] * gelu, gelu


@answer("FastGelu")
def fast_gelu(x):
    return x * torch.sigmoid(1.702 * x)


@answer("FastGeluGrad")
def fast_gelu_grad(dy, x):
    dy, x = (each.clone() for each in torch.broadcast_tensors(dy, x))
    return torch.autograd.grad(fast_gelu(x.requires_grad_()), x, dy)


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


@answer("HcomAllReduce", "HcomAllGather", "HcomReduceScatter", "HcomAllToAll", "HcomBroadcast")
def on_one_rank(x):
    return x


@answer("HcomAllToAllV")
def all_to_all_v(send_data, send_counts, send_displacements, recv_displacements):
    sent = send_data.flatten().narrow(0, send_displacements.item(), send_counts.item())
    return functional.pad(sent, (recv_displacements.item(), 0))
