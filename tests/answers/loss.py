import math

import torch
import torch.nn.functional as F

from tests.answers import NoAnswer, answer
from tests.answers.elementwise import gradient

aten = torch.ops.aten
REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}


def with_gradient(function, x, dout=1.0):
    """`function(x)`, and by autograd the gradient of its sum weighted by `dout`."""
    x = x.clone().requires_grad_()
    y = function(x)
    return y, torch.autograd.grad((y * dout).sum(), x)[0]


@answer("SoftmaxCrossEntropyWithLogits")
def dense(features, labels):
    features, labels = torch.broadcast_tensors(features, labels)
    loss = F.cross_entropy(features, labels, reduction="none")
    # Not by autograd: rounded labels do not quite sum to 1.
    return loss if features.ndim == 2 else loss[:, None], features.softmax(1) - labels


@answer("SparseSoftmaxCrossEntropyWithLogits")
def sparse(features, labels):
    return with_gradient(
        lambda x: F.cross_entropy(x.movedim(-1, 1), labels.long(), reduction="none"), features
    )


@answer("SparseSoftmaxCrossEntropyWithLogitsCCE")
def cce(features, labels, cross_entropy_is_grad, cross_entropy_mode, **rest):
    loss, backprop = (sparse, sparse, dense, dense)[cross_entropy_mode](features, labels)
    if cross_entropy_is_grad:
        return backprop * rest["softmax_cross_entropy_lossscale_div_batch"], None
    return loss.mean() if cross_entropy_mode % 2 else loss, None


@answer("SigmoidCrossEntropyWithLogits")
def sigmoid(predict, target):
    return F.binary_cross_entropy_with_logits(predict, target, reduction="none")


@answer("SigmoidCrossEntropyWithLogitsGrad")
def sigmoid_grad(predict, target, dout):
    return with_gradient(lambda x: sigmoid(x, target), predict, dout)[1]


@answer("SmoothL1Loss")
def smooth_l1(predict, label, sigma):
    return F.smooth_l1_loss(predict, label, reduction="none", beta=sigma)


@answer("SmoothL1LossGrad")
def smooth_l1_grad(predict, label, dout, sigma):
    return aten.smooth_l1_loss_backward(dout, predict, label, 0, sigma)


@answer("BinaryCrossEntropy")
def binary(x, y, weight, reduction):
    return F.binary_cross_entropy(x, y, weight, reduction=reduction)


@answer("BinaryCrossEntropyGrad")
def binary_grad(x, y, grad_output, weight, reduction):
    grad_output = grad_output.expand_as(x)
    weight = None if weight is None else weight.expand_as(x)
    return aten.binary_cross_entropy_backward(grad_output, x, y, weight, REDUCTIONS[reduction])


@answer("MseLoss")
def mse(predict, label, reduction):
    return F.mse_loss(predict, label, reduction=reduction)


@answer("MseLossGrad")
def mse_grad(predict, label, dout, reduction):
    return aten.mse_loss_backward(dout, predict, label, REDUCTIONS[reduction])


@answer("NLLLoss")
def nll(x, target, weight, reduction, ignore_index):
    y, total = aten.nll_loss_forward(x, target.long(), weight, REDUCTIONS[reduction], ignore_index)
    return y, None if reduction == "none" else total


@answer("NLLLossGrad")
def nll_grad(x, y_grad, target, weight, total_weight, reduction, ignore_index):
    how = REDUCTIONS[reduction], ignore_index, total_weight
    return aten.nll_loss_backward(y_grad, x, target.long(), weight, *how)


def loss_gradient(function, x, grad, reduction):
    """Where a gradient of every term comes in, even for a mean."""
    divisor = {"mean": x.numel(), "batchmean": len(x)}.get(reduction, 1)
    return gradient(function, x, grad) / divisor


def logistic(predict, target, weight, pos_weight, reduction):
    return F.binary_cross_entropy_with_logits(
        predict, target, weight, pos_weight=pos_weight, reduction=reduction
    )


def logistic_gradient(predict, target, dout, weight, pos_weight, reduction):
    return loss_gradient(
        lambda x: logistic(x, target, weight, pos_weight, "none"), predict, dout, reduction
    )


for name, function in {
    "LpLoss": lambda predict, label, reduction: F.l1_loss(predict, label, reduction=reduction),
    "L1LossGrad": lambda grads, predict, label, reduction: loss_gradient(
        lambda x: F.l1_loss(x, label, reduction="none"), predict, grads, reduction
    ),
    "SmoothL1LossV2": lambda predict, label, sigma, reduction: F.smooth_l1_loss(
        predict, label, beta=sigma, reduction=reduction
    ),
    "SmoothL1LossGradV2": lambda predict, label, dout, sigma, reduction: (
        torch.ops.aten.smooth_l1_loss_backward(
            dout, predict, label, int(reduction == "mean"), sigma
        )
    ),
    "KLDivV2": lambda x, target, reduction, log_target: (
        torch.kl_div(
            x,
            target,
            ["none", "mean"].index(reduction) if reduction in ("none", "mean") else 2,
            log_target=log_target,
        )
        / (len(x) if reduction == "batchmean" else 1)
    ),
    "KlDivLossGrad": lambda grad, input, target, reduction, log_target: loss_gradient(
        lambda x: torch.kl_div(x, target, 0, log_target=log_target), input, grad, reduction
    ),
    "SoftMarginLoss": lambda self, target, reduction: F.soft_margin_loss(
        self, target, reduction=reduction
    ),
    "SoftMarginLossGrad": lambda predict, label, dout, reduction: (
        torch.ops.aten.soft_margin_loss_backward(dout, predict, label, int(reduction == "mean"))
    ),
    "SigmoidCrossEntropyWithLogitsV2": logistic,
    "SigmoidCrossEntropyWithLogitsGradV2": logistic_gradient,
    "MSELossV2": lambda input, target, reduction: F.mse_loss(input, target, reduction=reduction),
    "L2Loss": lambda x: x.square().sum() / 2,
    "MultilabelMarginLoss": lambda x, target, reduction: (
        torch.ops.aten.multilabel_margin_loss_forward(
            x, target.long(), ["none", "mean", "sum"].index(reduction)
        )
    ),
}.items():
    answer(name)(function)


@answer("CrossEntropyLoss")
def cross_entropy_loss(input, target, weight, return_zloss, lse_square_scale_for_zloss, **attrs):
    loss = F.cross_entropy(input, target, weight, **attrs).reshape(-1)
    lse = input.logsumexp(1) if return_zloss else torch.zeros(1)
    return loss, input.log_softmax(1), lse * lse * lse_square_scale_for_zloss, lse


@answer("CrossEntropyLossGrad")
def cross_entropy_gradient(
    grad_loss, log_prob, target, weight, reduction, ignore_index, label_smoothing
):
    def loss(x):
        # With this shift, log_softmax returns `log_prob` and has its usual slope.
        logs = x - (x.exp() - x.detach().exp()).sum(1, keepdim=True)
        plain = F.nll_loss(logs, target, weight, reduction="none", ignore_index=ignore_index)
        weights = torch.ones(x.shape[1], dtype=x.dtype) if weight is None else weight
        counted = target != ignore_index
        terms = (1 - label_smoothing) * plain - label_smoothing * counted * (logs * weights).mean(1)
        total = weights[target[counted]].sum() if reduction == "mean" else 1
        return terms if reduction == "none" else terms.sum(0, keepdim=True) / total

    if (target == ignore_index).all():
        raise NoAnswer
    return gradient(loss, log_prob, grad_loss)


@answer("CrossEntropySumExpAndIndexLogit")
def vocabulary_share(
    vocab_parallel_logits, target, global_logits_max, vocab_start_index, vocab_end_index
):
    z = vocab_parallel_logits - global_logits_max[:, None]
    outside = (target < vocab_start_index) | (target >= vocab_end_index)
    offset = (target - vocab_start_index).masked_fill(outside, 0)
    powers = z.exp()
    return (
        z[torch.arange(len(z)), offset].masked_fill(outside, 0),
        powers.sum(1),
        powers,
        offset,
        outside,
    )


@answer("FusedCrossEntropyLossWithMaxSum")
def joined_shares(logits_max, sum_exp_logits, predicted_logits, vocab_parallel_logits):
    loss = sum_exp_logits.log() - predicted_logits
    if vocab_parallel_logits is None:
        return loss, None
    return loss, (vocab_parallel_logits - logits_max[:, None]).exp() / sum_exp_logits[:, None]


@answer("CTCLossV2")
def ctc_loss(log_probs, targets, input_lengths, target_lengths, blank):
    lengths = input_lengths.tolist(), target_lengths.tolist()
    loss, alpha = torch.ops.aten._ctc_loss(log_probs, targets, *lengths, blank)
    unwritten = torch.arange(alpha.shape[2]) > 2 * target_lengths[:, None, None]
    return loss, alpha.masked_fill(unwritten, -math.inf)


@answer("ChamferDistance")
def chamfer_distance(xyz1, xyz2):
    squares = (xyz1.float()[..., None] - xyz2.float()[..., None, :]).square().sum(0)
    (dist1, idx1), (dist2, idx2) = squares.min(2), squares.min(1)
    return dist1, dist2, idx1, idx2
