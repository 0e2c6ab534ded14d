"""Train a classifier of scikit-learn's handwritten digits, with gelite's operators doing the work.

    python examples/train_digits.py --seed 1

The network is matmul, LayerNorm, ReLU, dropout, matmul. The same seed gives the same weights.
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits

import gelite
from gelite import ops

PIXELS, HIDDEN, CLASSES = 64, 128, 10
HELD_OUT, BATCH, EPOCHS = 360, 64, 20
KEEP_PROB, LEARNING_RATE, WEIGHT_DECAY, BETAS, EPSILON = 0.8, 5e-3, 0.01, (0.9, 0.999), 1e-8
TRANSPOSED = [0, 2, 1]


class Network:
    """Matrices have a leading axis of 1, which is TransposeBatchMatMul's batch."""

    def __init__(self, seed):
        normal = gelite.primitive("TruncatedNormal", seed=seed, seed2=1)
        self.draw_mask = gelite.primitive("DropOutGenMask", seed=seed, seed2=2)
        self.weights = {
            "hidden": normal([1, PIXELS, HIDDEN]) / PIXELS**0.5,
            "gamma": np.ones(HIDDEN, np.float32),
            "beta": np.zeros(HIDDEN, np.float32),
            "output": normal([1, HIDDEN, CLASSES]) / HIDDEN**0.5,
        }

    def normalised(self, images):
        """The first layer's products, and LayerNorm's outputs for them."""
        w = self.weights
        products = ops.TransposeBatchMatMul(images[None], w["hidden"])
        axes = {"begin_norm_axis": -1, "begin_params_axis": -1}
        return products, ops.LayerNorm(products, w["gamma"], w["beta"], **axes)

    def accuracy(self, images, labels):
        _, norm = self.normalised(images)
        logits = ops.TransposeBatchMatMul(ops.Relu(norm.y), self.weights["output"])
        return ops.InTopKV2(logits[0], labels, 1).mean()

    def loss_and_gradients(self, images, labels):
        w = self.weights
        products, norm = self.normalised(images)
        mask = self.draw_mask(norm.y.shape, KEEP_PROB)
        features = ops.DropOutDoMask(ops.Relu(norm.y), mask, KEEP_PROB)
        logits = ops.TransposeBatchMatMul(features, w["output"])
        losses, d_logits = ops.SparseSoftmaxCrossEntropyWithLogits(logits[0], labels)

        d_logits = d_logits[None] / len(labels)
        d_features = ops.TransposeBatchMatMul(d_logits, w["output"], perm_x2=TRANSPOSED)
        d_norm = ops.ReluGrad(ops.DropOutDoMask(d_features, mask, KEEP_PROB), norm.y)
        d_products, d_gamma, d_beta = ops.LayerNormGrad(
            d_norm, products, norm.variance, norm.mean, w["gamma"]
        )
        return losses.mean(), {
            "hidden": ops.TransposeBatchMatMul(images[None], d_products, perm_x1=TRANSPOSED),
            "gamma": d_gamma,
            "beta": d_beta,
            "output": ops.TransposeBatchMatMul(features, d_logits, perm_x1=TRANSPOSED),
        }


class AdamW:
    def __init__(self, weights):
        self.state = {name: (w, np.zeros_like(w), np.zeros_like(w)) for name, w in weights.items()}
        self.steps = 0

    def step(self, gradients, learning_rate):
        powers = [beta**self.steps for beta in BETAS]
        for name, gradient in gradients.items():
            scalars = (*powers, learning_rate, WEIGHT_DECAY, *BETAS, EPSILON)
            ops.ApplyAdamW(*self.state[name], *scalars, gradient)
        self.steps += 1


def train(seed):
    """Returns the network, and its accuracy on the digits that it has not seen."""
    digits = load_digits()
    images, labels = digits.data.astype(np.float32) / 16, digits.target
    shuffle = gelite.primitive("RandomShuffle", seed=seed, seed2=3)
    held_out, seen = np.split(shuffle(np.arange(len(labels))), [HELD_OUT])

    network = Network(seed)
    optimiser = AdamW(network.weights)
    for epoch in range(EPOCHS):
        losses = []
        for batch in shuffle(seen)[: len(seen) // BATCH * BATCH].reshape(-1, BATCH):
            loss, gradients = network.loss_and_gradients(images[batch], labels[batch])
            optimiser.step(gradients, LEARNING_RATE * (1 - epoch / EPOCHS))
            losses.append(loss)
        accuracy = network.accuracy(images[held_out], labels[held_out])
        print(f"epoch {epoch + 1:2}  loss {np.mean(losses):.4f}  held-out accuracy {accuracy:.1%}")
    return network, accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    train(parser.parse_args().seed)
