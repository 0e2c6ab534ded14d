import torch
import torch.nn.functional as F

from tests.answers import answer

aten = torch.ops.aten


def from_sums(x, sum, square_sum, scale, offset, epsilon):
    count = x.numel() // x.shape[1]
    mean, variance = sum / count, square_sum / count - (sum / count) ** 2
    return F.batch_norm(x, mean, variance, scale, offset, eps=epsilon), mean, variance, count


answer("BNTrainingUpdateV2")(lambda data_format, **given: from_sums(**given)[:3])


@answer("BNTrainingUpdateV3")
def update_v3(data_format, **given):
    y, mean, variance, count = from_sums(**given)
    return y, mean, variance * count / (count - 1), mean, variance


@answer("BatchNormGrad")
def batch_norm_gradient(
    y_backprop, x, scale, reserve_space_1, reserve_space_2, epsilon, is_training
):
    dy, x = y_backprop.movedim(-1, 1), x.movedim(-1, 1)
    statistics = (reserve_space_1, reserve_space_2) * 2
    dx, *others = aten.native_batch_norm_backward(
        dy, x, scale, *statistics, is_training, epsilon, [True] * 3
    )
    return dx.movedim(1, -1), *others, None, None


@answer("SyncBatchNormGatherStats")
def gather_statistics(total_sum, total_square_sum, sample_count, mean, variance, momentum, eps):
    count = sample_count.sum()
    new_mean = total_sum.sum(0) / count
    biased = total_square_sum.sum(0) / count - new_mean**2
    return (
        new_mean,
        (biased + eps).rsqrt(),
        mean.lerp(new_mean, momentum),
        variance.lerp(biased * count / (count - 1), momentum),
    )


@answer("InstanceNorm")
def instance_norm(x, gamma, beta, epsilon):
    y = F.instance_norm(x.movedim(-1, 1), weight=gamma, bias=beta, eps=epsilon).movedim(1, -1)
    return y, *torch.var_mean(x, (1, 2), correction=0, keepdim=True)[::-1]


@answer("INInferV2")
def instance_inference(x, gamma, beta, mean, variance, epsilon):
    parameters = (each.flatten() for each in (mean, variance, gamma, beta))
    return (
        F.batch_norm(x.flatten(0, 1)[None], *parameters, eps=epsilon).reshape(x.shape),
        mean,
        variance,
    )


def as_batch_norm(dy, x, variance, mean, gamma):
    """The gradients of a batch of one, whose channels are the pairs of a sample and a channel."""
    statistics = mean.flatten(), (variance.flatten() + 1e-6).rsqrt()
    return aten.native_batch_norm_backward(
        dy.flatten(0, 1)[None],
        x.flatten(0, 1)[None],
        gamma,
        None,
        None,
        *statistics,
        True,
        0,
        [True] * 3,
    )


@answer("InstanceNormGrad")
def instance_gradient(dy, x, variance, mean, gamma):
    dy, x = dy.movedim(-1, 1), x.movedim(-1, 1)
    dx, *sums = as_batch_norm(dy, x, variance, mean, gamma.repeat(len(x)))
    return dx.reshape(x.shape).movedim(1, -1), *(each.reshape(len(x), -1).sum(0) for each in sums)


@answer("INTrainingUpdateGrad")
def instance_sums(dy, x, variance, mean):
    dy, x = (each.permute(0, 2, 5, 1, 3, 4).flatten(1, 2) for each in (dy, x))
    return [
        each.reshape(mean.shape)
        for each in as_batch_norm(dy, x, variance, mean, torch.ones_like(mean).flatten())[1:]
    ]


@answer("MVNV2")
def mean_variance_norm(x, eps, axes):
    deviation, mean = torch.std_mean(x, axes, correction=0, keepdim=True)
    return (x - mean) / (deviation + eps)


@answer("L2NormalizeGrad")
def normalize_gradient(x, y, dy, dim, eps):
    norm = torch.linalg.vector_norm(x, dim=dim, keepdim=True).clamp(min=eps)
    return (dy - y * (y * dy).sum(dim, keepdim=True)) / norm


def rms(x, gamma, epsilon):
    return F.rms_norm(x, gamma.shape, gamma, epsilon), (x.square().mean(-1, True) + epsilon).rsqrt()


answer("GemmaRmsNorm")(lambda x, gamma, epsilon: rms(x, 1 + gamma, epsilon))
answer("InplaceAddRmsNorm")(lambda x1, x2, gamma, epsilon: (*rms(x1 + x2, gamma, epsilon), x1 + x2))


@answer("AddRmsNormCast")
def add_rms_norm_cast(x1, x2, gamma, epsilon):
    y, rstd = rms(x := x1 + x2, gamma, epsilon)
    return y, y, rstd, x


@answer("DeepNorm")
def deep_norm(x, gx, beta, gamma, alpha, epsilon):
    y, mean, rstd = torch.native_layer_norm(
        gx.add(x, alpha=alpha), gamma.shape, gamma, beta, epsilon
    )
    return mean, rstd, y


@answer("DeepNormGrad")
def deep_norm_gradient(dy, x, gx, gamma, mean, rstd, alpha):
    blend = gx.add(x, alpha=alpha)
    dgx, dgamma, dbeta = aten.native_layer_norm_backward(
        dy, blend, gamma.shape, mean, rstd, gamma, gamma, [True] * 3
    )
    return alpha * dgx, dgx, dbeta, dgamma


@answer("AdaLayerNorm")
def adaptive_layer_norm(x, scale, shift, weight, bias, epsilon):
    return (
        F.layer_norm(x, x.shape[-1:], weight, bias, epsilon) * (1 + scale[:, None]) + shift[:, None]
    )


@answer("GroupNormSilu")
def group_norm_silu(x, gamma, beta, num_groups, eps, activate_silu):
    y, mean, rstd = torch.native_group_norm(
        x, gamma, beta, *x.shape[:2], x[0, 0].numel(), num_groups, eps
    )
    return F.silu(y) if activate_silu else y, mean, rstd
