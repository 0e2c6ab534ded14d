"""The rarer elementwise operators, gates, bit masks and optimisers."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch.optim.adamw import adamw as stepped

from tests.answers import answer
from tests.answers.elementwise import gradient

aten = torch.ops.aten


def slope(function, x, grad):
    x, grad = torch.broadcast_tensors(x, grad)
    return gradient(function, x.clone(), grad)


def halves(x, dim=-1):
    return x.chunk(2, dim)


def clipped_swiglu(x, group_index, alpha, limit, bias, interleaved):
    a, b = (x[:, ::2], x[:, 1::2]) if interleaved else halves(x)
    a = a.clamp(max=limit)
    return a * torch.sigmoid(alpha * a) * (b.clamp(-limit, limit) + bias)


def swiglu_group(x, weight, clamp_limit):
    a, b = halves(x)
    if clamp_limit > 0:
        a, b = a.clamp(max=clamp_limit), b.clamp(-clamp_limit, clamp_limit)
    return F.silu(a) * b * (1 if weight is None else weight.reshape(-1, 1))


def ge_glu_gradient(dy, x, gelu, approximate, activate_left):
    a, b = halves(x)[:: -1 if activate_left else 1]
    of_b = aten.gelu_backward(dy * a, b, approximate="tanh" if approximate else "none")
    return torch.cat([dy * gelu, of_b][:: -1 if activate_left else 1], -1)


def mish_gradient(grad, x, tanhx):
    if tanhx is None:
        return aten.mish_backward(*torch.broadcast_tensors(grad, x))
    return grad * (tanhx + x * x.sigmoid() * (1 - tanhx**2))


def eltwise(x, mode, coeff):
    if mode == 1:
        return sum(each * weight for each, weight in zip(x, coeff or [1] * len(x), strict=True))
    return torch.stack(x).prod(0) if mode == 0 else torch.stack(x).amax(0)


def unscale(scaled_grads, found_inf, inv_scale):
    grads, found = [x.clone() for x in scaled_grads], found_inf.float()
    torch._amp_foreach_non_finite_check_and_unscale_(grads, found, inv_scale.float())
    return [*grads, found]


def bits(mask):
    return ((mask[..., None] >> torch.arange(8)) & 1).flatten(-2)


def packed(flags, weights):
    return (flags.reshape(*flags.shape[:-1], flags.shape[-1] // 8, 8) * weights).sum(-1)


def adamw(var, m, v, grad, step, max_grad_norm, weight_decay, **attrs):
    peaks = [] if max_grad_norm is None else [max_grad_norm]
    stepped(
        [var],
        [grad],
        [m],
        [v],
        peaks,
        [step.reshape(()).clone()],
        weight_decay=weight_decay,
        **attrs,
    )
    return var, m, v, *peaks


def adam_one(input0, input1, input2, input3, input4, add2_y, mul4_x=0, **factors):
    v = torch.addcmul(input1 * factors["mul2_x"], input0, input0 * factors["mul3_x"])
    m = torch.addcmul(input2 * factors["mul0_x"], input0, factors["mul1_x"])
    return v, m, input3 - input4 * torch.addcdiv(input3 * mul4_x, m, v.sqrt() + add2_y)


POWERS = 2 ** torch.arange(8)
for name, function in {
    "SiluGrad": lambda dy, x: aten.silu_backward(*torch.broadcast_tensors(dy, x)),
    "SwishGrad": lambda grad, x, y, scale: slope(
        lambda x: x * (scale * x).sigmoid(), x, grad + 0 * y
    ),
    "GeluGradV2": lambda dy, x, approximate: aten.gelu_backward(
        *torch.broadcast_tensors(dy, x), approximate=approximate
    ),
    "MishGrad": mish_gradient,
    "EluGrad": lambda grads, activations: aten.elu_backward(grads, 1, 1, 1, True, activations),
    "SeluGrad": lambda gradients, outputs: aten.elu_backward(
        gradients * 1.0, 1.6732632423543772, 1.0507009873554805, 1, True, outputs * 1.0
    ).to(outputs.dtype),
    "SoftplusV2": lambda x, beta, threshold: F.softplus(x, beta, threshold),
    "SoftplusV2Grad": lambda input_gradients, input_features, beta, threshold: (
        aten.softplus_backward(input_gradients, input_features, beta, threshold)
    ),
    "SoftsignGrad": lambda gradients, features: slope(F.softsign, features, gradients),
    "SoftShrinkGrad": lambda input_grad, input_x, lambd: aten.softshrink_backward(
        input_grad, input_x, lambd
    ),
    "Logit": lambda x, eps: torch.logit(x, eps if eps >= 0 else None),
    "LogitGrad": lambda x, dy, eps: aten.logit_backward(dy, x, eps if eps >= 0 else None),
    "SqrtGrad": lambda y, dy: slope(torch.sqrt, y * y, dy),
    "RsqrtGrad": lambda y, dy: (-0.5 * dy.double() * y.double() ** 3).to(y.dtype),
    "AsinGrad": lambda y, dy: slope(torch.asin, y, dy),
    "AsinhGrad": lambda y, dy: slope(torch.asinh, y.sinh(), dy),
    "AtanGrad": lambda y, dy: slope(torch.atan, y, dy),
    "SquaredRelu": lambda x: x.relu().square(),
    "Atan2": lambda x1, x2: torch.atan2(x1, x2),
    "Xlogy": lambda x1, x2: torch.xlogy(x1, x2),
    "LogAddExp": lambda x1, x2, base: (torch.logaddexp2 if base == 2 else torch.logaddexp)(x1, x2),
    "Sinc": lambda x: torch.sinc(x),
    "Power": lambda x, power, scale, shift: (x * scale + shift) ** power,
    "Heaviside": lambda input, values: torch.heaviside(input, values),
    "DivNoNan": lambda x1, x2: (x1 / x2).masked_fill(x2 == 0, 0).to(x1.dtype),
    "MulNoNan": lambda x1, x2: (x1 * x2).masked_fill(x2 == 0, 0),
    "FusedMulAddN": lambda x1, x2, x3: torch.addcmul(x2, x1, x3),
    "FusedMulAddNL2loss": lambda x1, x2, x3: (torch.addcmul(x2, x1, x3), x1.square().sum() / 2),
    "TruncateMod": lambda x1, x2: torch.fmod(x1, x2),
    "ClipByNormNoDivSum": lambda x, greater_zeros, select_ones, maximum_ones: torch.maximum(
        torch.where(x > greater_zeros, x.sqrt(), x + 0 * select_ones), maximum_ones
    ),
    "Gcd": lambda x1, x2: torch.gcd(x1, x2),
    "IsClose": lambda x1, x2, rtol, atol, equal_nan: torch.isclose(x1, x2, rtol, atol, equal_nan),
    "IsNegInf": lambda x: x.isneginf(),
    "IsPosInf": lambda x: x.isposinf(),
    "Signbit": lambda x: x.signbit(),
    "AngleV2": lambda x: x.angle(),
    "Polar": lambda abs, angle: torch.polar(abs, angle),
    "AdaCast": lambda x, pixel: (x.float() * torch.tensor(1 / (pixel or 65535))).clamp(max=65504),
    "MaskedScale": lambda x, mask, value: x * mask * value,
    "Modulate": lambda x, scale, shift: (
        x * (1 if scale is None else 1 + scale[:, None]) + (0 if shift is None else shift[:, None])
    ),
    "Eltwise": eltwise,
    "Cross": lambda x1, x2, dim: torch.linalg.cross(x1, x2, dim=dim),
    "BucketizeV2": lambda x, boundaries, right: torch.bucketize(x, boundaries, right=right),
    "ReluV2": lambda x: (x.relu(), packed(x > 0, POWERS)),
    "ReluGradV2": lambda gradients, mask: gradients * bits(mask),
    "SignBitsPack": lambda x, size: packed(x < 0, POWERS.flip(0)).reshape(size, -1),
    "BernoulliMask": lambda mask, output_shape: bits(mask)[: math.prod(output_shape)].reshape(
        output_shape
    ),
    "SwiGluGrad": lambda y_grad, x: gradient(
        lambda x: F.silu(halves(x)[0]) * halves(x)[1], x, y_grad
    ),
    "GeGluGradV2": ge_glu_gradient,
    "GeluMul": lambda x, approximate: F.gelu(halves(x)[0], approximate=approximate) * halves(x)[1],
    "FatreluMul": lambda x, threshold: (
        F.threshold(halves(x)[0], threshold.item(), 0) * halves(x)[1]
    ),
    "ClippedSwiglu": clipped_swiglu,
    "SwigluGroup": swiglu_group,
    "ForeachCopy": lambda x: [each.clone() for each in x],
    "ForeachZeroInplace": lambda x: torch._foreach_zero_(x),
    "ForeachNonFiniteCheckAndUnscale": unscale,
    "AssignAdd": lambda ref, value: ref.add_(value),
    "AssignSub": lambda var, value: var.sub_(value),
    "ApplyAdamWV2": adamw,
    "AdamApplyOne": adam_one,
    "AdamApplyOneWithDecay": adam_one,
    "AdamApplyOneWithDecayAssign": adam_one,
}.items():
    answer(name)(function)


@answer("PopulationCount", arrays=True)
def population_count(x):
    return np.unpackbits(x[..., None].view(np.uint8), axis=-1).sum(-1)
