"""Record TensorFlow's random streams, and mpmath's gamma derivatives, in random.npz.

python -m tests.recorded.record_random
"""

from itertools import product
from pathlib import Path

import numpy as np

SEEDS = [(1, 2), (-7, 2**40 + 5), (2**33 + 1, -3)]
FLOATS = ("float16", "float32", "float64")
TAIL = 48  # of each result; a stream that goes astray early does not find its way back

TENSORFLOW_NAMES = {"RandomPoisson": "RandomPoissonV2"}

GRAD_ALPHAS = [1e-6, 0.01, 0.5, 1, 1.5, 3, 7.25, 19.5, 20, 45, 1e3, 1e5]
GRAD_RATIOS = [1e-20, 0.01, 0.36, 0.38, 0.8, 0.995, 1, 1.005, 1.3, 2.7, 2.75, 100]


def _shape(*dims):
    return np.array(dims, np.int32)


def _bounded(dtype, shape, *parameters):
    names = ("means", "stdevs", "minvals", "maxvals")
    return {"shape": _shape(*shape)} | {
        name: np.array(values, dtype) for name, values in zip(names, parameters, strict=True)
    }


def _float_cases(dtype):
    for name in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal"):
        yield name, "", {"shape": _shape(3, 67)}, {"dtype": dtype}
    alpha = np.array([0.2, 0.9, 1, 1.05, 3, 40], dtype)
    yield "RandomGamma", "", {"shape": _shape(11), "alpha": alpha}, {}
    rate = np.array([[0, 0.5, 4, 9.9], [10, 11, 60, 5000]], dtype)
    yield "RandomPoisson", "", {"shape": _shape(7), "rate": rate}, {"dtype": dtype}
    logits = np.sin(np.arange(3 * 41)).reshape(3, 41).astype(dtype) * 3
    logits[1, ::3], logits[2, :2] = -np.inf, (np.inf, np.nan)
    yield "Multinomial", "", {"logits": logits, "num_samples": np.int32(19)}, {}
    name = "ParameterizedTruncatedNormal"
    yield name, " normal", _bounded(dtype, (5, 50), 1, 2, -3, 2.5), {}
    yield name, " uniform", _bounded(dtype, (5, 50), 0, 1, 0.25, 0.75), {}
    yield name, " tail", _bounded(dtype, (5, 50), 0.5, 1, -np.inf, -2), {}
    mixed = [0, 1, -1, 0, 2], [1.5], [-3, 0.5, 2, -np.inf, 2], [3, 1.5, 9, -1, np.inf]
    yield name, " mixed", _bounded(dtype, (5, 11), *mixed), {}


def _integer_cases(dtype):
    limits = np.iinfo(dtype)
    for label, bounds in {" narrow": (-3, 97), " wide": (limits.min, limits.max // 3)}.items():
        low, high = np.array(bounds, dtype)
        yield "RandomUniformInt", label, {"shape": _shape(51), "minval": low, "maxval": high}, {}
    rate = np.array([3, 50], dtype)
    yield "RandomPoisson", "", {"shape": _shape(30), "rate": rate}, {"dtype": dtype}
    yield "RandomShuffle", "", {"value": np.arange(300, dtype=dtype).reshape(-1, 2)}, {}


def cases():
    """By title: an operator, its inputs under TensorFlow's names, and its attributes."""
    found = [(dtype, _float_cases(dtype)) for dtype in FLOATS]
    found += [(dtype, _integer_cases(dtype)) for dtype in ("int32", "int64")]
    return {
        f"{name} {dtype}{label}": (name, inputs, attrs)
        for dtype, group in found
        for name, label, inputs, attrs in group
    }


def stateless_cases():
    """The counter carries into its high half."""
    inputs = {
        "shape": _shape(TAIL),
        "key": np.array([2**63 + 12345], np.uint64),
        "counter": np.array([2**64 - 5, 2**32 - 1], np.uint64),
        "alg": np.int32(1),
    }
    names = ("StatelessRandomUniformV2", "StatelessRandomNormalV2")
    return {
        f"{name} {dtype}": (name, inputs, {"dtype": dtype})
        for name, dtype in product(names, (*FLOATS, "bfloat16"))
    }


def lin_space_cases():
    ends = [(-0.3, 0.9, 8), (1e6, -1 / 3, 37)]
    return {
        f"LinSpace {dtype} {num}": (np.array(start, dtype), np.array(stop, dtype), np.int32(num))
        for dtype, (start, stop, num) in product(FLOATS[1:], ends)
    }


def gamma_grad_points():
    """Values that float32 holds exactly."""
    pairs = [(alpha, alpha * ratio) for alpha, ratio in product(GRAD_ALPHAS, GRAD_RATIOS)]
    pairs += product(GRAD_ALPHAS[:6], (0.9, 1.001, 2, 100))
    return np.array(pairs, np.float32).astype(np.float64).T


def _true_gamma_grad(alpha, x):
    """The integral of the density's derivative over the nearer tail, relative to the density."""
    import mpmath

    with mpmath.workdps(40):
        alpha, x = mpmath.mpf(alpha), mpmath.mpf(x)
        offset, sign = mpmath.log(x) - mpmath.digamma(alpha), 1 if x > alpha else -1
        width = 1 / (abs(x - alpha) + mpmath.sqrt(x))

        def integrand(distance):
            t = sign * distance * width
            exponent = alpha * t - x * mpmath.expm1(min(t, 200))
            return (offset + t) * mpmath.exp(exponent) if exponent > -300 else 0

        return float(sign * x * width * mpmath.quad(integrand, [0, *(2**n for n in range(-8, 24))]))


def main():
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    recorded = {}
    for title, (name, inputs, attrs) in cases().items():
        tf.random.set_seed(None)  # forgets every instance
        operator = getattr(tf.raw_ops, TENSORFLOW_NAMES.get(name, name))
        recorded[title] = np.array(
            [
                [operator(**inputs, **attrs, seed=seed, seed2=seed2).numpy() for _ in range(2)]
                for seed, seed2 in SEEDS
            ]
        ).reshape(len(SEEDS), 2, -1)[..., -TAIL:]
    for title, (name, inputs, attrs) in stateless_cases().items():
        recorded[title] = getattr(tf.raw_ops, name)(**inputs, **attrs).numpy().astype(np.float64)
    for title, (start, stop, num) in lin_space_cases().items():
        recorded[title] = tf.raw_ops.LinSpace(start=start, stop=stop, num=num).numpy()
    recorded["RandomGammaGrad"] = np.vectorize(_true_gamma_grad)(*gamma_grad_points())
    np.savez_compressed(Path(__file__).with_name("random.npz"), **recorded)


if __name__ == "__main__":
    main()
