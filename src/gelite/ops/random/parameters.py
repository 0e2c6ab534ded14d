"""What RandomGamma and RandomPoisson share: `shape` samples for each element of a parameter."""

from collections.abc import Callable

import numpy as np

from gelite.core.dtypes import Array, DType, float64
from gelite.core.rules import shape_from_value
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.random.philox import Origin, blocks
from gelite.ops.random.plain import element_total
from gelite.ops.random.stream import BLOCKS_PER_VALUE, Stream, reserved

_SLAB = 1 << 14  # outputs at a time, so that a hopeless parameter is refused early


def samples_spec(shape: TensorSpec, parameter: TensorSpec, dtype: DType) -> TensorSpec:
    return TensorSpec((*shape_from_value("shape", shape), *parameter.shape), dtype)


class Readers:
    """For each of several outputs, the next block that it will read."""

    def __init__(self, origin: Origin, offsets: Array) -> None:
        self._origin, self._offsets = origin, offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def next_blocks(self, outputs: Array) -> Array:
        offsets = self._offsets[outputs]
        self._offsets[outputs] += 1
        return blocks(self._origin, offsets)


class Buffer:
    """Hands each output the two float64 values of its next block, the second one first."""

    def __init__(self, readers: Readers, read: Callable[[Array, DType], Array]) -> None:
        self._readers, self._read = readers, read
        self._pairs = np.empty((len(readers), 2))
        self._left = np.zeros(len(readers), int)

    def take(self, outputs: Array) -> Array:
        empty = outputs[self._left[outputs] == 0]
        self._pairs[empty] = self._read(self._readers.next_blocks(empty), float64)
        self._left[empty] = 2
        self._left[outputs] -= 1
        values: Array = self._pairs[outputs, self._left[outputs]]
        return values


def sample_each(
    draw: Callable[[Array, Readers], Array], shape: Array, parameter: Array, state: Stream
) -> Array:
    """The parameter varies fastest in the result, but slowest in the stream."""
    samples, flat = element_total(shape), parameter.astype(float64).ravel()
    y = np.empty(samples * flat.size)
    with reserved(state, BLOCKS_PER_VALUE * y.size) as origin:
        for first in range(0, y.size, _SLAB):
            sample, which = np.divmod(np.arange(first, min(first + _SLAB, y.size)), flat.size)
            readers = Readers(origin, BLOCKS_PER_VALUE * (which * samples + sample))
            y[first : first + _SLAB] = draw(flat[which], readers)
    return y.reshape((*shape.tolist(), *parameter.shape))
