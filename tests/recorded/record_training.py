"""Record what PyTorch and TensorFlow give for the losses, batch norms and AdamW.

Run `python -m tests.recorded.record_training`. The tests read CASES for the arguments.
"""

from typing import NamedTuple

import numpy as np

from tests.support import RECORDED

FILE = RECORDED / "training.npz"


class Case(NamedTuple):
    """`oracle` gets the module of `peer`, then `inputs` as its tensors, and returns the outputs."""

    operator: str
    inputs: tuple
    attrs: dict
    peer: str
    oracle: object


def normal(seed, *shape):
    # RandomState's streams, unlike Generator's, are the same in every release of NumPy.
    return (2 * np.random.RandomState(seed).standard_normal(shape)).astype(np.float32)


def uniform(seed, *shape):
    return np.random.RandomState(seed).uniform(0.01, 0.99, shape).astype(np.float32)


def cross_entropy_cases():
    x, soft, classes = normal(0, 5, 19), uniform(1, 5, 19), np.array([0, 18, 7, 7, 16])
    dense, sparse = "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"

    def tensorflow(name):
        return lambda tf, x, labels: getattr(tf.raw_ops, name)(features=x, labels=labels)

    def per_pixel(torch, x, labels):
        loss = torch.nn.functional.cross_entropy(x.requires_grad_(), labels, reduction="none")
        return loss[:, None], *torch.autograd.grad(loss.sum(), x)

    def cce(mode, is_grad):
        def oracle(torch, x, labels):
            target, reduction = labels.long() if mode < 2 else labels, ("none", "mean")[mode % 2]
            x.requires_grad_()
            loss = torch.nn.functional.cross_entropy(x, target, reduction="none")
            if is_grad:
                return torch.autograd.grad(0.25 * loss.sum(), x)
            return torch.nn.functional.cross_entropy(x, target, reduction=reduction)

        labels = classes.astype(np.float32) if mode < 2 else soft / soft.sum(1, keepdims=True)
        attrs = {
            "cross_entropy_mode": mode,
            "cross_entropy_is_grad": is_grad,
            "softmax_cross_entropy_lossscale_div_batch": 0.25,
        }
        return Case(f"{sparse}CCE", (x, labels), attrs, "torch", oracle)

    pixels = uniform(2, 2, 3, 3, 6)
    yield "dense", Case(dense, (x, soft), {}, "tensorflow", tensorflow(dense))
    yield "shared labels", Case(dense, (x, soft[0]), {}, "tensorflow", tensorflow(dense))
    yield "shared features", Case(dense, (x[0], soft), {}, "tensorflow", tensorflow(dense))
    images = normal(3, *pixels.shape), pixels / pixels.sum(1, keepdims=True)
    yield "images", Case(dense, images, {}, "torch", per_pixel)
    yield "sparse", Case(sparse, (x, classes), {}, "tensorflow", tensorflow(sparse))
    for mode in range(4):
        yield f"cce {mode} loss", cce(mode, False)
        yield f"cce {mode} gradient", cce(mode, True)


def elementwise_cases():
    p, x, t, g = normal(4, 3, 11), uniform(5, 3, 11), uniform(6, 3, 11), normal(7, 3, 11)

    def sigmoid(tf, p, t):
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=t, logits=p)

    def sigmoid_grad(torch, p, t, g):
        loss = torch.nn.functional.binary_cross_entropy_with_logits
        return torch.autograd.grad(loss(p.requires_grad_(), t, reduction="none"), p, g)

    def smooth(sigma):
        def oracle(torch, p, t):
            return torch.nn.functional.smooth_l1_loss(p, t, reduction="none", beta=sigma)

        return Case("SmoothL1Loss", (p, t), {"sigma": sigma}, "torch", oracle)

    def smooth_grad(torch, p, t, g):
        return torch.ops.aten.smooth_l1_loss_backward(g, p, t, 0, 1.5)

    def binary(number, reduction):
        def forward(torch, x, y, weight):
            return torch.nn.functional.binary_cross_entropy(x, y, weight, reduction=reduction)

        def backward(torch, x, y, g, weight):
            return torch.ops.aten.binary_cross_entropy_backward(g, x, y, weight, number)

        attrs, weight, name = {"reduction": reduction}, uniform(8, 3, 11), "BinaryCrossEntropy"
        inputs = x, t, g[0, :1].reshape(()) if number else g, weight[0]
        yield f"binary {reduction}", Case(name, (x, t, weight), attrs, "torch", forward)
        yield f"binary {reduction} grad", Case(f"{name}Grad", inputs, attrs, "torch", backward)

    name = "SigmoidCrossEntropyWithLogits"
    yield "sigmoid", Case(name, (p, t), {}, "tensorflow", sigmoid)
    yield "sigmoid grad", Case(f"{name}Grad", (p, t, g), {}, "torch", sigmoid_grad)
    yield from ((f"smooth {sigma}", smooth(sigma)) for sigma in (0, 1.5))
    yield "smooth grad", Case("SmoothL1LossGrad", (p, t, g), {"sigma": 1.5}, "torch", smooth_grad)
    for number, reduction in enumerate(("none", "mean", "sum")):
        yield from binary(number, reduction)


def batch_norm_cases():
    x = normal(9, 2, 3, 4, 3) + 1
    parameters = normal(10, 3), normal(11, 3), normal(12, 3), uniform(13, 3)

    def fused(name, inputs, **attrs):
        def oracle(tf, x, scale, offset, mean=(), variance=()):
            outputs = tf.raw_ops.FusedBatchNormV2(
                x=x, scale=scale, offset=offset, mean=mean, variance=variance, **attrs
            )
            # In inference, TensorFlow leaves the reserve spaces uninitialised.
            return outputs if attrs.get("is_training", True) else (*outputs[:3], mean, variance)

        return Case(name, inputs, attrs, "tensorflow", oracle)

    def in_torch(name, training, **attrs):
        def oracle(torch, x, scale, b, *statistics):
            statistics = (None, None) if training else statistics
            y = torch.nn.functional.batch_norm(x, *statistics, scale, b, training)
            return attrs.get("alpha", 1) * y

        return Case(name, (x, *parameters), {"epsilon": 1e-5, **attrs}, "torch", oracle)

    name, everything = "FusedBatchNormV2", (x, *parameters)
    for layout in ("NHWC", "NCHW"):
        yield f"{layout} training", fused(name, everything[:3], data_format=layout)
        yield f"{layout} inference", fused(name, everything, data_format=layout, is_training=False)
    yield "running average", fused(name, everything, exponential_avg_factor=0.25)
    yield "twin", fused("BatchNorm", everything[:3], epsilon=0.01)
    yield "infer", in_torch("BNInfer", training=False)
    for stored in (True, False):
        attrs = {"alpha": 0.5, "use_global_stats": stored}
        yield f"legacy {stored}", in_torch(f"legacy.{name}", not stored, **attrs)


def adamw_cases():
    lr, decay, betas, epsilon, step = 0.05, 0.1, (0.9, 0.999), 1e-8, 4
    var, m, grad = (normal(seed, 21).astype(float) for seed in (14, 15, 16))
    v, peak = (uniform(seed, 21).astype(float) for seed in (17, 18))
    scalars = *(beta ** (step - 1) for beta in betas), lr, decay, *betas, epsilon

    def case(**flags):
        def oracle(torch, var, m, v, *rest):
            var.grad, peak = rest[-2:]
            optimiser = torch.optim.AdamW([var], lr, betas, epsilon, decay, **flags)
            state = {"exp_avg": m, "exp_avg_sq": v, "max_exp_avg_sq": peak}
            optimiser.state[var] = {"step": torch.tensor(step - 1.0), **state}
            optimiser.step()
            return var, m, v

        inputs = var, m, v, *map(np.array, scalars), grad, peak
        return Case("ApplyAdamW", inputs, flags, "torch", oracle)

    yield "adamw", case()
    yield "adamw amsgrad", case(amsgrad=True)
    yield "adamw maximize", case(maximize=True)


CASES = dict([*cross_entropy_cases(), *elementwise_cases(), *batch_norm_cases(), *adamw_cases()])


def main():
    import tensorflow
    import torch

    peers = {"torch": (torch, torch.tensor), "tensorflow": (tensorflow, tensorflow.constant)}
    answers = {}
    for name, case in CASES.items():
        module, convert = peers[case.peer]
        outputs = case.oracle(module, *map(convert, case.inputs))
        for index, output in enumerate(outputs if isinstance(outputs, tuple) else [outputs]):
            answers[f"{name}/{index}"] = np.asarray(getattr(output, "data", output))
    np.savez_compressed(FILE, **answers)


if __name__ == "__main__":
    main()
