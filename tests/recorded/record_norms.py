"""Record PyTorch's and TensorFlow's answers for the softmax family, LayerNorm and LRN."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import torch
import torch.nn.functional as F

rng = np.random.default_rng(0)
x, g = rng.standard_normal((2, 2, 7, 3, 5)).astype(np.float32)
gamma, beta = rng.standard_normal((2, 3, 5)).astype(np.float32)
answers = {"x": x, "g": g, "gamma": gamma, "beta": beta}


def record(name, function, *arrays):
    """The function's value in float64, and its gradients for the output gradient `g`."""
    leaves = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    y = function(*leaves)
    answers[name] = y.detach().numpy()
    for i, gradient in enumerate(torch.autograd.grad(y, leaves, torch.tensor(g).double())):
        answers[f"{name}.grad{i}"] = gradient.numpy()


def jointly(function):
    """`function` over axes 1 and 3 as one distribution."""
    return lambda t: function(t.transpose(1, 2).flatten(2), -1).unflatten(2, (7, 5)).transpose(1, 2)


for name, function in [("softmax", torch.softmax), ("log_softmax", torch.log_softmax)]:
    record(f"{name}.last", lambda t, f=function: f(t, -1), x)
    record(f"{name}.middle", lambda t, f=function: f(t, 1), x)
    record(f"{name}.joint", jointly(function), x)
record("layer_norm", lambda t, a, b: F.layer_norm(t, (3, 5), a, b, 1e-12), x, gamma, beta)
record("layer_norm.wide", lambda t, a, b: F.layer_norm(t, (5,), eps=1e-12) * a + b, x, gamma, beta)
record(
    "layer_norm.narrow",
    lambda t, a, b: F.layer_norm(t, (7, 3, 5), eps=1e-12) * a + b,
    x,
    gamma,
    beta,
)
record("rms_norm", lambda t, a: F.rms_norm(t, (3, 5), a, 2**-10), x, gamma)
record("lrn.NCHW", lambda t: F.local_response_norm(t, 5, 0.25 * 5, 0.75, 2.0), x)

attrs = {"depth_radius": 2, "bias": 2.0, "alpha": 0.25, "beta": 0.75}
y = tf.raw_ops.LRN(input=x, **attrs)
answers["lrn.NHWC"] = y.numpy()
answers["lrn.NHWC.grad0"] = tf.raw_ops.LRNGrad(
    input_grads=g, input_image=x, output_image=y, **attrs
).numpy()

np.savez_compressed(
    Path(__file__).with_name("norms.npz"),
    **{name: array.astype(np.float32) for name, array in answers.items()},
)
