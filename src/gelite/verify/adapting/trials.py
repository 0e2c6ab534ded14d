"""Inputs on which to try a model, where the user has given none."""

from collections.abc import Iterator, Mapping

import numpy as np

from gelite.core.data import memory
from gelite.core.dtypes import Array, bool_, float32, is_integer, string
from gelite.core.errors import ArgumentError, blaming
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec

# For open sizes: that of the first axis, that of the others, and that of a cache of past keys.
# Networks that halve an image need a multiple of 32, and those of sound a long signal.
_SIZES = [(1, 32, 0), (2, 64, 0), (1, 32, 32), (2, 64, 64), (1, 224, 224), (1, 8, 8), (1, 1, 1)]
_SIZES += [(32, 32, 32), (1, 256, 256), (1, 512, 512), (1, 16000, 0)]
_MOST_ELEMENTS = 1 << 24


def drawn(generator: np.random.Generator, spec: TensorSpec, levels: int = 2) -> Array:
    """Values that most operators take: floats from [0, 1), and otherwise those below `levels`."""
    if spec.dtype == string:
        raise ArgumentError("strings cannot be drawn at random")
    memory.require_allocatable(spec.shape, max(float32, spec.dtype, key=lambda x: x.itemsize))
    if spec.dtype == bool_ or is_integer(spec.dtype):
        return np.asarray(generator.integers(0, levels, spec.shape, np.uint8)).astype(spec.dtype)
    return np.asarray(generator.random(spec.shape, np.float32)).astype(spec.dtype, copy=False)


def trial_feeds(specs: Mapping[str, TensorSpec], seed: int) -> Iterator[dict[str, Array]]:
    """Candidates, of which the model may refuse some. They take turns at having negative floats,
    and at the value of each single bool or integer, which may choose a branch."""
    generator = np.random.default_rng(seed)
    for turn, sizes in enumerate(_SIZES):
        sized = {name: _sized(name, spec, *sizes) for name, spec in specs.items()}
        if any(sized[x].size > _MOST_ELEMENTS for x, spec in specs.items() if not spec.known):
            continue
        feeds = {}
        for name, spec in sized.items():
            with blaming(f"input {name!r}"):
                x = drawn(generator, spec)
            if x.dtype == bool_ or is_integer(x.dtype):
                x = np.full_like(x, turn % 2 == 0) if x.size == 1 else x
            elif turn in (0, 3):
                x = np.asarray(4 * x - 2).astype(x.dtype)
            feeds[name] = x
        yield feeds


def _sized(name: str, spec: TensorSpec, first: int, other: int, past: int) -> TensorSpec:
    if spec.shape == UNKNOWN_RANK:
        raise ArgumentError(f"input {name!r} has no declared shape; give it with --shape")
    is_cache = spec.rank > 3 and spec.shape[-2] < 0 <= spec.shape[-1] and spec.shape[-3] >= 0
    sizes = [first if spec.rank > 1 else other, *[past if is_cache else other] * spec.rank]
    return spec.with_shape(size if size >= 0 else sizes[at] for at, size in enumerate(spec.shape))
