import torch
import torch.nn.functional as F

from tests.answers import answer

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
