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
    a NamedTuple of these        the same record, at the cost of its fields (but no str among them)

Numba drops a branch on `x is None` only where `x` is an argument. So hand a record's optional field
to an `inline` function that tests it.

Nothing checks bounds, so a kernel may rely only on what the shape rule and `check` have enforced.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gelite.backends.cpu.runtime.compiler import is_compiled, kernel_address
from gelite.backends.cpu.runtime.threads import Job
from gelite.backends.cpu.simd.deferred import ABSOLUTE, IN_SCRATCH, Parameter, Record, Static
from gelite.core.data.memory import ALIGNMENT
from gelite.core.dtypes import Array, DType
from gelite.core.rules import ceil_div, round_up
from gelite.core.sizes import Bindings, Size, SymbolicArray, opaque
from gelite.core.tensor_spec import Shape, TensorSpec, element_count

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

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.shape, self.dtype, self.value)

    def view(self, shape: Shape | None = None, dtype: DType | None = None) -> "Operand":
        """The same bytes under another shape or dtype."""
        return Operand(
            self.shape if shape is None else shape,
            self.dtype if dtype is None else dtype,
            buffer=self.buffer,
        )


@dataclass(frozen=True, eq=False)
class Fixed:
    """The buffer of an operand that exists already."""

    array: Array


def fixed(array: Array) -> Operand:
    """An operand for a C-contiguous array that a planner has, or has made."""
    assert array.flags.c_contiguous
    return Operand(array.shape, array.dtype, array, Fixed(array))


@dataclass(frozen=True)
class Scratch:
    """Working memory for each thread. It is aligned, and keeps nothing from chunk to chunk."""

    dtype: DType
    count: int


class Kernel:
    """A function that is compiled once for each combination of dtypes and static arguments."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._entries: dict[tuple[Any, ...], int] = {}

    def over(self, count: int, *, cost: float = 1, multiple: int = 1) -> Callable[..., "Launch"]:
        """Start a launch on `count` items, each about as much work as `cost` elements of a simple
        pass. Every chunk starts at a multiple of `multiple`."""
        grain = _grain(count, cost, multiple)
        return lambda *arguments: Launch(self, count, grain, arguments)

    def is_compiled(self, parameters: tuple[Parameter, ...]) -> bool:
        known = tuple(map(_key, parameters)) in self._entries
        return known or is_compiled(self._function, parameters)

    def entry(self, parameters: tuple[Parameter, ...]) -> int:
        key = tuple(map(_key, parameters))
        if key not in self._entries:
            self._entries[key] = kernel_address(self._function, parameters)
        return self._entries[key]


@opaque
def _grain(count: int, cost: float, multiple: int) -> int:
    grain = max(int(_CHUNK_COST / max(cost, 1e-3)), ceil_div(count, _MOST_CHUNKS), 1)
    if grain >= 1024:  # so that chunks of elements are whole vectors and cache lines
        grain = round_up(grain, 128)
    return round_up(grain, multiple)


def _key(parameter: Parameter) -> tuple[Any, ...]:
    if isinstance(parameter, Record):
        return parameter.kind, *map(_key, parameter.fields)
    return type(parameter), parameter  # NumPy holds that float64 == float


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

    @property
    def is_compiled(self) -> bool:
        block = _ArgumentBlock(defaultdict(int))
        return self.kernel.is_compiled(tuple(map(block.add, self.arguments)))

    def bind(self, positions: Mapping[object, int]) -> Job:
        return self.encoded(positions).job(())

    def encoded(self, positions: Mapping[object, int]) -> "EncodedLaunch":
        """Compile if need be. `positions` places each operand's buffer in the tuple of arrays."""
        block = _ArgumentBlock(positions)
        entry = self.kernel.entry(tuple(map(block.add, self.arguments)))
        header = [entry, self.count, self.grain, block.scratch_bytes]
        relative = [len(header) + at for at in block.relative]
        return EncodedLaunch([*header, *block.words], relative, self.arguments)


class EncodedLaunch:
    """The words of a job, some of which may be symbolic, and the arguments that they point to."""

    def __init__(self, words: list[Any], relative: list[int], arguments: tuple[Any, ...]) -> None:
        self._words, self._relative, self._arguments = words, relative, arguments
        self._symbolic = [(at, word.slot) for at, word in enumerate(words) if type(word) is Size]

    def job(self, bindings: Bindings) -> Job:
        return Job(self._bound(bindings), (self._arguments, bindings))

    def redirected(self, bindings: Bindings, pointers: Mapping[int, tuple[int, int]]) -> list[Any]:
        """The words, with two others for the pointer to each position."""
        words = self._bound(bindings)
        for at in self._relative:
            words[at : at + 2] = pointers[words[at]]
        return words

    def _bound(self, bindings: Bindings) -> list[Any]:
        words = self._words.copy()
        for at, slot in self._symbolic:
            words[at] = bindings[slot]
        return words


class _ArgumentBlock:
    """Arguments as the words that `codegen.compile_kernel` describes."""

    def __init__(self, positions: Mapping[object, int]) -> None:
        self._positions = positions
        self.words: list[Any] = []
        self.relative: list[int] = []  # the words that are positions in the tuple of arrays
        self.scratch_bytes = 0

    def add(self, argument: Any) -> Parameter:
        if type(argument) is int:
            self.words.append(argument)
            return int
        if type(argument) is Operand:
            if type(buffer := argument.buffer) is Fixed:
                self.words += (ABSOLUTE, _address_of(buffer.array))
            else:
                self.relative.append(len(self.words))
                self.words += (self._positions[buffer], 0)
            return argument.dtype
        if isinstance(argument, np.ndarray | SymbolicArray):
            self.words += (ABSOLUTE, _address_of(argument))
            return argument.dtype
        if isinstance(argument, Scratch):
            self.words += (IN_SCRATCH, self.scratch_bytes)
            self.scratch_bytes += round_up(argument.count * argument.dtype.itemsize, ALIGNMENT)
            return argument.dtype
        number = argument.hint if type(argument) is Size else argument
        if isinstance(number, int | np.integer) and not isinstance(number, bool):
            self.words.append(argument if type(argument) is Size else int(argument))
            return int
        if isinstance(number, float | np.floating):
            self.words.append(_bits_of(argument))
            return float
        if is_record(argument):
            return Record(type(argument), tuple(map(self.add, argument)))
        hash(argument)  # which pins any symbolic dimension that is about to be compiled in
        return argument if isinstance(argument, Static) else Static(argument)


@opaque
def _address_of(array: Any) -> int:
    assert array.flags.c_contiguous and not array.dtype.hasobject
    return array.ctypes.data  # type: ignore[no-any-return]


@opaque
def _bits_of(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]  # type: ignore[no-any-return]


def is_record(argument: Any) -> bool:
    return isinstance(argument, tuple) and hasattr(argument, "_fields")


def operands_among(arguments: Iterable[Any]) -> Iterator[Operand]:
    """Those inside records too."""
    for argument in arguments:
        if isinstance(argument, Operand):
            yield argument
        elif is_record(argument):
            yield from operands_among(argument)
