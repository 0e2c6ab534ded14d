"""The random operators. Peers draw other values, so only their moments are compared."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

import gelite
from benchmarks.case import DTYPES, RANDOM, Case, label_of, moments, normal, uniform
from gelite import ops

SMALL, LARGE = (1024, 1024), (4096, 4096)
SEEDS = {"seed": 1, "seed2": 2}

# NumPy's fastest generator. It has no float16, so those cases convert from float32.
RNG = np.random.Generator(np.random.SFC64(1))


def drawing(
    operator: str,
    label: str,
    dtype: str,
    inputs: Callable[[], tuple[Any, ...]],
    peers: dict[str, Any],
    /,
    **attrs: Any,
) -> Case:
    """A case in which gelite, like its peers, continues one stream."""
    instance = gelite.primitive(operator, **SEEDS, **attrs)
    return Case(RANDOM, operator, label, dtype, inputs, instance, peers, moments, tolerance=0.02)


def dims(*shape: int) -> np.ndarray:
    return np.array(shape, np.int32)


def empty(torch: Any, shape: tuple[int, ...], dtype: str) -> Any:
    return torch.empty(shape, dtype=getattr(torch, dtype))


def _raw(name: str, *inputs: str, **attrs: Any) -> Callable[..., Any]:
    def call(tf: Any, *tensors: Any) -> Any:
        named = dict(zip(inputs, tensors, strict=True))
        return getattr(tf.raw_ops, name)(**named, **attrs, **SEEDS)

    return call


def _plain(shape: tuple[int, ...], dtype: str) -> Iterator[Case]:
    def case(name: str, in_torch: Callable[[Any, Any], Any], in_numpy: Any = None) -> Case:
        peers = {
            "torch": lambda torch, _: in_torch(torch, empty(torch, shape, dtype)),
            "tensorflow": _raw(name, "shape", dtype=dtype),
        }
        if in_numpy:
            peers["numpy"] = lambda np, _: in_numpy(shape, np.float32).astype(dtype, copy=False)
        return drawing(name, label_of(shape), dtype, lambda: (dims(*shape),), peers, dtype=dtype)

    yield case("RandomUniform", lambda torch, y: y.uniform_(), RNG.random)
    yield case("RandomStandardNormal", lambda torch, y: y.normal_(), RNG.standard_normal)
    yield case("TruncatedNormal", lambda torch, y: _by_inversion(y, -2, 2))


def _by_inversion(y: Any, low: float, high: float) -> Any:
    root = math.sqrt(2)
    return y.uniform_(math.erf(low / root), math.erf(high / root)).erfinv_().mul_(root)


def _integers(shape: tuple[int, ...], dtype: str) -> Case:
    return drawing(
        "RandomUniformInt",
        label_of(shape),
        dtype,
        lambda: (dims(*shape), np.array(0, dtype), np.array(1000, dtype)),
        {
            "torch": lambda torch, *_: empty(torch, shape, dtype).random_(0, 1000),
            "tensorflow": _raw("RandomUniformInt", "shape", "minval", "maxval"),
            "numpy": lambda np, *_: RNG.integers(0, 1000, shape, dtype),
        },
    )


def _bounded(shape: tuple[int, int], dtype: str, low: float, high: float, batched: bool) -> Case:
    name, each = "ParameterizedTruncatedNormal", shape[:1] if batched else ()
    peers = {"tensorflow": _raw(name, "shape", "means", "stdevs", "minvals", "maxvals")}
    if not batched:
        peers["torch"] = lambda torch, *_: _by_inversion(empty(torch, shape, dtype), low, high)
    return drawing(
        name,
        label_of(shape, f"in [{low}, {high}]{' by row' * batched}"),
        dtype,
        lambda: (dims(*shape), *(np.full(each, value, dtype) for value in (0, 1, low, high))),
        peers,
    )


def _parameterised(shape: tuple[int, ...], dtype: str, low: float, high: float) -> Any:
    """A label and inputs: one parameter for all samples, or one drawn for each."""
    if low == high:
        return label_of(shape, f"of {low}"), lambda: (dims(*shape), np.array(low, dtype))
    label = label_of(shape, f"of {low} to {high}")
    return label, lambda: (dims(1), uniform(shape, dtype, low, high))


def _gamma(shape: tuple[int, ...], dtype: str, low: float, high: float) -> Case:
    label, inputs = _parameterised(shape, dtype, low, high)
    peers = {
        "torch": lambda torch, _, a: torch._standard_gamma(a.float().expand(shape)).to(a.dtype),
        "tensorflow": _raw("RandomGamma", "shape", "alpha"),
        "numpy": lambda np, _, a: RNG.standard_gamma(a, shape, np.float32).astype(
            dtype, copy=False
        ),
    }
    return drawing("RandomGamma", label, dtype, inputs, peers)


def _poisson(shape: tuple[int, ...], dtype: str, low: float, high: float) -> Case:
    label, inputs = _parameterised(shape, dtype, low, high)
    peers = {
        "torch": lambda torch, _, rate: torch.poisson(rate.expand(shape)),
        "tensorflow": _raw("RandomPoissonV2", "shape", "rate"),
        "numpy": lambda np, _, rate: RNG.poisson(rate, shape),
    }
    return drawing("RandomPoisson", label, dtype, inputs, peers)


def _gamma_grad(dtype: str, low: float, high: float) -> Case:
    def inputs() -> tuple[np.ndarray, ...]:
        alpha = uniform(SMALL, dtype, low, high)
        return alpha, np.random.default_rng(0).gamma(alpha).astype(dtype)

    peers = {
        "torch": lambda torch, alpha, x: torch._standard_gamma_grad(alpha, x),
        "tensorflow": lambda tf, alpha, x: tf.raw_ops.RandomGammaGrad(alpha=alpha, sample=x),
    }
    label = label_of(SMALL, f"of {low} to {high}")
    return Case(RANDOM, "RandomGammaGrad", label, dtype, inputs, ops.RandomGammaGrad, peers)


def _multinomial(shape: tuple[int, int], samples: int, dtype: str) -> Case:
    def inputs() -> tuple[np.ndarray, ...]:
        slope = np.linspace(0, 2, shape[1], dtype=np.float32)
        return (normal(shape, "float32") + slope).astype(dtype), np.array(samples, np.int32)

    peers = {
        "torch": lambda torch, x, _: x.softmax(-1, torch.float32).multinomial(samples, True),
        "tensorflow": _raw("Multinomial", "logits", "num_samples"),
    }
    return drawing("Multinomial", label_of(shape, f"draw {samples}"), dtype, inputs, peers)


def _shuffle(shape: tuple[int, ...], dtype: str) -> Case:
    peers = {
        "torch": lambda torch, x: x.index_select(0, torch.randperm(len(x), dtype=torch.int32)),
        "tensorflow": _raw("RandomShuffle", "value"),
        "numpy": lambda np, x: RNG.permutation(x),
    }
    return drawing("RandomShuffle", label_of(shape), dtype, lambda: (normal(shape, dtype),), peers)


def _choice(shape: tuple[int, ...], count: int) -> Case:
    def in_numpy(np: Any, x: np.ndarray) -> np.ndarray:
        found = np.flatnonzero(x)
        chosen = RNG.choice(found, count, replace=False) if count else RNG.permutation(found)
        return np.stack(np.unravel_index(chosen, shape), axis=1)

    def in_torch(torch: Any, x: Any) -> Any:
        found = x.nonzero()
        return found.index_select(0, torch.randperm(len(found))[: count or None])

    return drawing(
        "RandomChoiceWithMask",
        label_of(shape, f"count {count}"),
        "bool",
        lambda: (normal(shape, "float32") > 0.5,),
        {"numpy": in_numpy, "torch": in_torch},
        count=count,
    )


def cases() -> Iterator[Case]:
    for shape, dtype in product((SMALL, LARGE), DTYPES):
        yield from _plain(shape, dtype)
    for shape, dtype in product((SMALL, LARGE), ("int32", "int64")):
        yield _integers(shape, dtype)
    for dtype in DTYPES:
        for bounds in ((-2, 2), (0.5, 1), (2, 6)):
            yield _bounded(SMALL, dtype, *bounds, batched=False)
        yield _bounded((100_000, 10), dtype, -1, 2, batched=True)
        yield from (_gamma(SMALL, dtype, *alphas) for alphas in ((0.5, 0.5), (3, 3), (0.2, 10)))
        yield from (_poisson(SMALL, dtype, *rates) for rates in ((3, 3), (50, 50), (0.5, 30)))
        for shape, samples in (((1, 1000), 2**20), ((100_000, 10), 1), ((20, 50_000), 2000)):
            yield _multinomial(shape, samples, dtype)
        yield from (_shuffle(shape, dtype) for shape in ((2**20,), (100_000, 10), SMALL, LARGE))
    yield from (_gamma_grad("float32", *alphas) for alphas in ((0.2, 10), (20, 100)))
    yield _gamma_grad("float64", 0.2, 10)
    yield from (_choice(shape, count) for shape, count in ((SMALL, 0), (LARGE, 20_000)))
