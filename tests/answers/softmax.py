import torch

from tests.answers import answer

aten = torch.ops.aten


def jointly(function, axes, *tensors):
    """`function` of the tensors' last axis, into which all of `axes` are gathered."""
    tensors = torch.broadcast_tensors(*tensors)
    axes = sorted({axis % tensors[0].ndim for axis in axes})
    last = list(range(-len(axes), 0))
    moved = [x.movedim(axes, last) for x in tensors]
    return function(*(x.flatten(last[0]) for x in moved)).view(moved[0].shape).movedim(last, axes)


@answer("Softmax", "SoftmaxV2")
def softmax(x, axis=None, axes=None):
    return jointly(lambda x: x.softmax(-1), axis or axes, x)


@answer("LogSoftmax", "LogSoftmaxV2")
def log_softmax(logits, axis=None, axes=None):
    # PyTorch's takes the logarithm of a rounded sum, which hides a probability close to 1.
    return jointly(lambda x: -(x[..., None, :] - x[..., None]).logsumexp(-1), axis or axes, logits)


@answer("SoftmaxGrad")
def softmax_grad(softmax, grad_softmax, axes):
    def backward(p, g):
        return aten._softmax_backward_data(g.double(), p.double(), -1, torch.float64)

    gradient = jointly(backward, axes, softmax, grad_softmax)
    return gradient if softmax.is_floating_point() else gradient.long()


@answer("LogSoftmaxGrad")
def log_softmax_grad(grad, x, axis):
    return jointly(lambda g, x: aten._log_softmax_backward_data(g, x, -1, x.dtype), axis, grad, x)


@answer("ConfusionSoftmaxGrad")
def confusion_softmax_grad(grad, x):
    return softmax_grad(x, grad, [-1]) / x


@answer("SoftmaxGradExt", "later.SoftmaxGradExt")
def softmax_grad_ext(grad, x1, x2, axis=None, axes=None):
    return softmax_grad(x1, grad, axis or [axes]) * x2
