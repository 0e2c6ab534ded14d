"""Kernels, and launches of them.

A kernel is a function `(start, stop, ...)` that does the items from `start` to `stop` of a job.

    _scale.over(rows, cost=width)(x, y, width, 0.5)

describes a launch on `rows` items. Its arguments reach the kernel like this:

    an Operand, or an array      a pointer to its first element; arrays must be C-contiguous
    Scratch(dtype, count)        a pointer to uninitialised memory that no other thread uses
    an int, a float              int64, float64
    None, a bool, a str,         compiled in: a test of one costs nothing, and code that needs an
    an `inline` function,        argument not to be None is dropped if it is; but each value
    or Static(value)             makes one more specialisation to compile

Nothing checks bounds, so a kernel may rely only on what the shape rule and `check` have enforced.
"""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gelite.backends.cpu.runtime.compiler import kernel_address, note_sources
from gelite.backends.cpu.runtime.threads import Job
from gelite.backends.cpu.simd.codegen import ABSOLUTE, IN_SCRATCH, Parameter, Static
from gelite.core.dtypes import Array, DType
from gelite.core.memory import ALIGNMENT
from gelite.core.rules import ceil_div, round_up
from gelite.core.tensor_spec import Shape, element_count

# A chunk is a few microseconds of work at least, which outweighs claiming it. Long jobs get
# longer chunks, which the hardware prefetches better, but enough of them to keep many cores busy.
_CHUNK_COST = 16_384
_MOST_CHUNKS = 128


@dataclass(frozen=True, eq=False)
class Operand:
    """A C-contiguous array that will exist when a plan runs: an input, an output or a temporary.

    `value` is its data if that is known already, as for the weights in a graph.
    """

    shape: Shape
    dtype: DType
    value: Array | None = None
    buffer: object = field(default_factory=object)  # shared by the views of one array

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return element_count(self.shape)

    def view(self, shape: Shape | None = None, dtype: DType | None = None) -> "Operand":
        """The same bytes under another shape or dtype."""
        return Operand(
            self.shape if shape is None else shape,
            self.dtype if dtype is None else dtype,
            buffer=self.buffer,
        )


@dataclass(frozen=True)
class Scratch:
    """Working memory for each thread. It is aligned, and keeps nothing from chunk to chunk."""

    dtype: DType
    count: int


class Kernel:
    """A function that is compiled once for each combination of dtypes and static arguments.

    For a generated function, `source` is the text that tells it from others of its name.
    """

    def __init__(self, function: Callable[..., None], source: str = "") -> None:
        note_sources(function)
        self._function = function
        self._source = source
        self._entries: dict[tuple[Any, ...], int] = {}

    def over(self, count: int, *, cost: float = 1, multiple: int = 1) -> Callable[..., "Launch"]:
        """Start a launch on `count` items, each about as much work as `cost` elements of a simple
        pass. Every chunk starts at a multiple of `multiple`."""
        grain = max(int(_CHUNK_COST / max(cost, 1e-3)), ceil_div(count, _MOST_CHUNKS), 1)
        if grain >= 1024:  # so that chunks of elements are whole vectors and cache lines
            grain = round_up(grain, 128)
        return lambda *arguments: Launch(self, count, round_up(grain, multiple), arguments)

    def entry(self, parameters: tuple[Parameter, ...]) -> int:
        key = tuple((type(p), p) for p in parameters)  # NumPy holds that float64 == float
        if key not in self._entries:
            self._entries[key] = kernel_address(self._function, parameters, self._source)
        return self._entries[key]


def kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function)


@dataclass(frozen=True)
class Launch:
    """A kernel with its items and arguments."""

    kernel: Kernel
    count: int
    grain: int
    arguments: tuple[Any, ...]

    def run(self) -> None:
        """Run at once, on arguments that are arrays rather than operands."""
        self.bind({}).run(())

    def bind(self, positions: Mapping[object, int]) -> Job:
        """Compile if need be. `positions` places each operand's buffer in the tuple of arrays."""
        parameters: list[Parameter] = []
        words: list[int] = []
        scratch_bytes = 0
        for argument in self.arguments:
            if isinstance(argument, Operand):
                parameters.append(argument.dtype)
                words += (positions[argument.buffer], 0)
            elif isinstance(argument, np.ndarray):
                assert argument.flags.c_contiguous
                parameters.append(argument.dtype)
                words += (ABSOLUTE, argument.ctypes.data)
            elif isinstance(argument, Scratch):
                parameters.append(argument.dtype)
                words += (IN_SCRATCH, scratch_bytes)
                scratch_bytes += round_up(argument.count * argument.dtype.itemsize, ALIGNMENT)
            elif isinstance(argument, int | np.integer) and not isinstance(argument, bool):
                parameters.append(int)
                words.append(int(argument))
            elif isinstance(argument, float | np.floating):
                parameters.append(float)
                words += struct.unpack("q", struct.pack("d", argument))
            else:
                parameters.append(argument if isinstance(argument, Static) else Static(argument))
        entry = self.kernel.entry(tuple(parameters))
        return Job(entry, self.count, self.grain, scratch_bytes, words, self.arguments)
