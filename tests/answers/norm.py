import math

import torch
import torch.nn.functional as F

from tests.answers import NoAnswer, answer

aten = torch.ops.aten
ALL = [True] * 3


def channels_first(x, data_format):
    """And the function that takes a result back."""
    if data_format == "NC1HWC0":
        moved = x.movedim(4, 2)
        return moved.flatten(1, 2), lambda y: y.view(moved.shape).movedim(2, 4)
    axis = -1 if data_format.endswith("C") else 1
    return x.movedim(axis, 1), lambda y: y.movedim(1, axis)


def flat(*parameters):
    return [None if x is None else x.flatten().clone() for x in parameters]


@answer("BNInfer")
def bn_infer(x, scale, offset, mean, variance, epsilon, data_format):
    x, back = channels_first(x, data_format)
    return back(F.batch_norm(x, *flat(mean, variance, scale, offset), eps=epsilon))


def require_spread(x):
    if x.numel() == x.shape[1]:
        raise NoAnswer


@answer("FusedBatchNormV2", "BatchNorm")
def fused(x, scale, offset, mean, variance, epsilon, data_format, is_training, **rest):
    x, back = channels_first(x, "NC1HWC0" if x.ndim == 5 else data_format)
    require_spread(x)
    running = flat(*(torch.zeros_like(scale) if s is None else s for s in (mean, variance)))
    factor = rest["exponential_avg_factor"]
    y = F.batch_norm(x, *running, *flat(scale, offset), is_training, factor, epsilon)
    return back(y), *(each.view(scale.shape) for each in running), None, None


answer("BatchNorm")(lambda **given: (*fused(**given), None))


@answer("legacy.FusedBatchNormV2")
def legacy(x, scale, b, mean, variance, epsilon, use_global_stats, alpha):
    require_spread(x)
    return alpha * F.batch_norm(
        x, *flat(mean, variance, scale, b), not use_global_stats, 0, epsilon
    )


@answer("BatchNormV3")
def batch_norm_v3(x, weight, bias, running_mean, running_var, epsilon, momentum, is_training):
    require_spread(x)
    y, mean, rstd = aten.native_batch_norm(
        x, weight, bias, running_mean, running_var, is_training, momentum, epsilon
    )
    return y, running_mean, running_var, *((mean, rstd) if is_training else (None, None))


@answer("BatchNormGradV3")
def batch_norm_gradient(
    dy, x, weight, running_mean, running_var, save_mean, save_rstd, is_training, epsilon
):
    statistics = running_mean, running_var, save_mean, save_rstd
    return aten.native_batch_norm_backward(dy, x, weight, *statistics, is_training, epsilon, ALL)


def backward(grads, x, scale, mean, variance, epsilon, training=True):
    return batch_norm_gradient(
        grads, x, scale, mean, variance, mean, (variance + epsilon).rsqrt(), training, epsilon
    )


@answer("BNTrainingUpdateGrad", "BN3DTrainingUpdateGrad")
def parameter_gradients(grads, x, batch_mean, batch_variance, epsilon):
    return backward(grads, x, torch.ones_like(batch_mean), batch_mean, batch_variance, epsilon)[1:]


@answer("BNInferGrad")
def inference_gradient(grads, scale, batch_variance, epsilon):
    return backward(grads, grads, scale, scale, batch_variance, epsilon, False)[0]


def element_gradient(dy, x, mean, variance, weight, mean_dy, mean_dy_xmu):
    """By differentiating a sum whose terms are the three of the gradient."""
    x = x.movedim(1, -1).requires_grad_()
    normal = F.batch_norm(x.reshape(-1, len(mean)), mean, variance, eps=1e-300).view(x.shape)
    terms = (dy.movedim(1, -1) - mean_dy) * normal - mean_dy_xmu * variance.rsqrt() * normal**2 / 2
    return torch.autograd.grad((weight * terms).sum(), x)[0].movedim(-1, 1)


@answer("BNTrainingReduceGrad")
def input_gradient(grads, x, diff_scale, diff_offset, scale, batch_mean, batch_variance, epsilon):
    count, variance = x.numel() / len(scale), batch_variance + epsilon
    means = diff_offset / count, diff_scale * variance.sqrt() / count
    return element_gradient(grads, x, batch_mean, variance, scale, *means)


@answer("SyncBatchNormBackwardElemt")
def synchronized_gradient(grad_output, save_input, mean, invstd, weight, mean_dy, mean_dy_xmu):
    return element_gradient(grad_output, save_input, mean, invstd**-2, weight, mean_dy, mean_dy_xmu)


@answer("SyncBatchNormBackwardReduce")
def synchronized_sums(sum_dy, sum_dy_dx_pad, mean, invert_std):
    dy, x = sum_dy[None], (sum_dy_dx_pad / sum_dy)[None]  # a batch of one that has these sums
    dweight = backward(dy, x, torch.ones_like(mean), mean, invert_std**-2, 0)[1]
    return dweight / invert_std, dweight


def group_sizes(x):
    return *x.shape[:2], math.prod(x.shape[2:])


@answer("GroupNormV2")
def group_norm_v2(x, gamma, beta, num_groups, eps):
    return aten.native_group_norm(x, gamma, beta, *group_sizes(x), num_groups, eps)


@answer("GroupNorm")
def group_norm(x, gamma, beta, num_groups, eps):
    y, mean, _ = group_norm_v2(x, gamma, beta, num_groups, eps)
    return y, mean, x.view(len(x), num_groups, -1).var(2, correction=0)


@answer("GroupNormGrad")
def group_norm_gradient(dy, mean, rstd, x, gamma, num_groups):
    return aten.native_group_norm_backward(
        dy, x, mean, rstd, gamma, *group_sizes(x), num_groups, ALL
    )


def along(parameter, x, axis):
    return parameter.view(*parameter.shape, *[1] * (x.ndim - axis % x.ndim - parameter.ndim))


@answer("Scale")
def scale(x, w, b, axis, alpha):
    y = x if w is None else x * along(w, x, axis)
    return alpha * (y if b is None else y + along(b, x, axis))


@answer("later.Scale")
def later_scale(x, axis, **given):
    return scale(x, given["scale"], given["bias"], axis, 1)


@answer("AddRmsNorm")
def add_rms_norm(x1, x2, gamma, epsilon):
    """`rstd` shows how the sum was rounded, which a test of its own looks at."""
    return F.rms_norm(x1 + x2, gamma.shape, gamma, epsilon), None, x1 + x2


@answer("AddLayerNorm")
def add_layer_norm(x1, x2, gamma, beta, bias, epsilon):
    x = x1 + x2 + (0 if bias is None else bias)
    return *torch.native_layer_norm(x, gamma.shape, gamma, beta, epsilon), x


@answer("RmsNormGrad")
def rms_norm_grad(dy, x, gamma):
    inputs = x.requires_grad_(), gamma.requires_grad_()
    sampled_epsilon = 0.01
    return torch.autograd.grad(F.rms_norm(x, gamma.shape, gamma, sampled_epsilon), inputs, dy)
