"""The source of random shapes and values, and the table of samplers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np

from gelite.core.declaration.domains import Bounds, Situation, settle
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import FLOATS, Array, DType, DTypes, float64, is_integer, round_to
from gelite.core.plan import widened
from gelite.core.tensor_spec import Shape
from gelite.ops.elementwise.declaration import EXACT

T = TypeVar("T")

# The keyword arguments of one call of `ops.<Name>`: inputs as arrays, and attributes.
Arguments: TypeAlias = dict[str, Any]

# Either side of every vector width, and of the blocks that kernels build from them.
_AWKWARD_SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 129, 257)
_SMALL_ELEMENTS = 3_000
_LARGE_ELEMENTS = 200_000


class Draw:
    """Seeded choices for one case of an operator on `dtype`.

    With `large`, `shape` is big enough to be shared between threads. With `special`, `tensor`
    holds NaN, infinities and signed zeros. With `empty`, `shape` has a zero, if it may.
    """

    def __init__(
        self,
        seed: int,
        dtype: DType,
        *,
        large: bool = False,
        special: bool = False,
        empty: bool = False,
    ) -> None:
        self.rng = np.random.default_rng(seed)
        self.dtype = dtype
        self.large = large
        self.special = special
        self.empty = empty

    def choice(self, *options: T) -> T:
        return options[self.integer(0, len(options) - 1)]

    def flag(self) -> bool:
        return self.choice(False, True)

    def integer(self, low: int, high: int) -> int:
        """An int from `low` to `high`, both included."""
        return int(self.rng.integers(low, high + 1))

    def size(self, at_most: int = _AWKWARD_SIZES[-1]) -> int:
        return self.choice(*(size for size in _AWKWARD_SIZES if size <= max(at_most, 1)))

    def shape(self, *ranks: int, may_be_empty: bool = True) -> Shape:
        """A shape of one of `ranks`, by default 1 to 4."""
        rank = self.choice(*(ranks or (1, 2, 3, 4)))
        dims: list[int] = []
        for _ in range(rank):
            dims.append(self.size(_SMALL_ELEMENTS // math.prod(dims)))
        dims = self.rng.permutation(dims).astype(int).tolist()
        if rank and self.large:
            dims[self.integer(0, rank - 1)] *= _LARGE_ELEMENTS // math.prod(dims)
        if rank and self.empty and may_be_empty:
            dims[self.integer(0, rank - 1)] = 0
        return tuple(dims)

    def broadcastable(self, shape: Shape) -> Shape:
        """`shape` with some leading axes dropped and some others set to 1."""
        return tuple(self.choice(1, dim) for dim in shape[self.integer(0, len(shape)) :])

    def axis(self, rank: int) -> int:
        return self.integer(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        """One or more distinct axes in any order, some counted from the end."""
        chosen = self.rng.permutation(rank)[: self.choice(1, 1, self.integer(1, max(rank, 1)))]
        return [int(axis) - self.choice(0, rank) for axis in chosen]

    def tensor(self, shape: Sequence[int], dtype: DType | None = None, scale: float = 1) -> Array:
        """Unconstrained data: normal floats times `scale`, or small integers."""
        dtype = self.dtype if dtype is None else dtype
        if is_integer(dtype):
            limits = ml_dtypes.iinfo(dtype)
            return self.integers(shape, max(limits.min, -100), min(limits.max, 100), dtype)
        values = np.asarray(self.rng.standard_normal(shape) * scale)
        if dtype.kind == "b":
            return np.asarray(values > 0)
        if dtype.kind == "c":
            return np.asarray(values + 1j * self.rng.standard_normal(shape), dtype)
        if self.special and dtype in FLOATS and values.size:
            places = self.rng.integers(values.size, size=self.integer(1, 3))
            values.flat[places] = self.rng.choice([np.nan, np.inf, -np.inf, 0, -0.0], len(places))
        return round_to(values, dtype)

    def valid(
        self,
        label: str,
        port: str,
        shape: Sequence[int],
        dtype: DType | None = None,
        /,
        **others: Any,
    ) -> Array:
        """Data from the domain that the operator declares for an input. `others` are the arrays
        and attributes that the domain depends on."""
        (declared,) = (x for x in lookup(label).schema.inputs if x.name == port)
        arrays = {name: x for name, x in others.items() if isinstance(x, np.ndarray)}
        shapes = {name: x.shape for name, x in arrays.items()} | others.get("shapes", {})
        dtype = self.dtype if dtype is None else dtype
        situation = Situation(tuple(shape), shapes, arrays, others, None, self.rng, dtype)
        found = settle(declared.domain, situation)
        if found is None:
            return self.tensor(shape, dtype)
        if not isinstance(found, Bounds):
            return self.array(np.asarray(found).reshape(shape), dtype)
        low, high = found.usual
        if found.whole or is_integer(dtype):
            return self.integers(shape, math.ceil(low), math.floor(high), dtype)
        return self.uniform(shape, low, high, dtype)

    def uniform(
        self, shape: Sequence[int], low: float, high: float, dtype: DType | None = None
    ) -> Array:
        return self.array(self.rng.uniform(low, high, shape), dtype)

    def integers(
        self, shape: Sequence[int], low: int, high: int, dtype: DType | None = None
    ) -> Array:
        """Whole numbers from `low` to `high`, both included."""
        return self.array(self.rng.integers(low, high + 1, shape), dtype)

    def array(self, values: Any, dtype: DType | None = None) -> Array:
        return round_to(values, self.dtype if dtype is None else dtype)


Drawer: TypeAlias = Callable[[Draw], Arguments]
Terms: TypeAlias = Callable[[Arguments], float]


@dataclass(frozen=True)
class Sampler:
    """Draws cases of one operator for each of `dtypes`.

    Errors are measured in ulp of the largest output. Where terms cancel, the outputs can be far
    smaller than what was rounded, and `terms` gives the size of the terms, from the arguments.
    With `near_ties`, a result is quantised after a sum or a function whose last bit is open, so the
    few values at a tie may land on either level.
    """

    operator: Operator
    dtypes: DTypes
    draw: Drawer
    terms: Terms | None = None
    near_ties: bool = False


SAMPLERS: dict[str, Sampler] = {}


def sampler(
    *labels: str, dtypes: DTypes = (), terms: Terms | None = None, near_ties: bool = False
) -> Callable[[Drawer], Drawer]:
    """Register a function that draws cases; `dtypes` defaults to those of the first input."""

    def register(function: Drawer) -> Drawer:
        for label in labels:
            operator = lookup(label)
            wanted = dtypes or operator.schema.inputs[0].dtypes
            SAMPLERS[label] = Sampler(operator, wanted, function, terms, near_ties)
        return function

    return register


def largest(array: Array) -> float:
    """The largest finite magnitude in `array`."""
    magnitudes = np.abs(array.astype(float64) if array.dtype in EXACT else widened(array))
    return float(magnitudes[np.isfinite(magnitudes)].max(initial=0))


def largest_of(port: str) -> Terms:
    """For an operator whose terms are as large as one of its inputs."""
    return lambda arguments: largest(arguments[port])
