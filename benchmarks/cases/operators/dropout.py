"""The dropout family."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, NORM, Case, label_of, normal
from benchmarks.cases.operators.random import LARGE, RNG, SEEDS, SMALL, dims, drawing, empty
from gelite import ops

KEEP = 0.75


def _dropout(shape: tuple[int, ...], dtype: str) -> Case:
    peers = {
        "torch": lambda torch, x: torch.dropout(x, 1 - KEEP, True),
        "tensorflow": lambda tf, x: tf.nn.dropout(x, 1 - KEEP),
        "numpy": lambda np, x: x * (RNG.random(shape, np.float32) < KEEP) * (1 / KEEP),
    }
    attrs = {"dropout_ratio": 1 - KEEP, "training": True}
    return drawing(
        "Dropout", label_of(shape), dtype, lambda: (normal(shape, dtype),), peers, **attrs
    )


def _masks(shape: tuple[int, ...]) -> Iterator[Case]:
    def inputs() -> tuple[np.ndarray, ...]:
        return dims(*shape), np.array(KEEP, np.float32)

    def in_numpy(np: Any, *_: Any) -> np.ndarray:
        return RNG.random(shape, np.float32) < KEEP

    peers = {
        "torch": lambda torch, *_: empty(torch, shape, "uint8").bernoulli_(KEEP),
        "tensorflow": lambda tf, size, prob: tf.random.uniform(size) < prob,
        "numpy": in_numpy,
    }
    yield drawing("DropOutGenMaskV3", label_of(shape), "float32", inputs, peers)
    packing = {"numpy": lambda np, *_: np.packbits(in_numpy(np), bitorder="little")}
    yield drawing("DropOutGenMask", label_of(shape), "float32", inputs, packing)


def _applying(name: str, shape: tuple[int, ...], dtype: str) -> Case:
    """Peers have no masks of bits, so they get the same mask in bytes."""

    def inputs() -> tuple[np.ndarray, ...]:
        kept = ops.DropOutGenMaskV3(shape, KEEP, **SEEDS).view(bool).reshape(shape)
        mask = ops.DropOutGenMask(shape, KEEP, **SEEDS) if name == "DropOutDoMask" else kept
        return normal(shape, dtype), mask, np.array(KEEP, dtype), kept

    return Case(
        NORM,
        name,
        label_of(shape),
        dtype,
        inputs,
        lambda x, mask, keep_prob, _: getattr(ops, name)(x, mask, keep_prob),
        {
            "torch": lambda torch, x, mask, _, kept: x.mul(kept).mul_(1 / KEEP),
            "tensorflow": lambda tf, x, mask, prob, kept: tf.where(kept, x * (1 / KEEP), 0),
        },
    )


def cases() -> Iterator[Case]:
    for shape in (SMALL, LARGE):
        yield from _masks(shape)
    for shape, dtype in product((SMALL, LARGE), DTYPES):
        yield _dropout(shape, dtype)
        yield from (_applying(name, shape, dtype) for name in ("DropOutDoMask", "DropOutDoMaskV3"))
