"""The values that an input may hold, as its declaration gives them in `Input(domain=...)`.

Samplers draw from a domain, and so does `golden` for a case that gives only shapes. A domain is
`Bounds`, or a function from the `Situation` to `Bounds` or, where the elements depend on each
other, to the data itself.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from gelite.core.dtypes import Array, DType
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import Shape


@dataclass(frozen=True)
class Bounds:
    """Valid elements lie in `valid`, ends included. Unless a case asks, they come from `usual`.

    `also` are valid too, as a label that is to be ignored is. `edge` is a wider range in which the
    operator may still answer, as for an index from the end. Samplers try it; `golden` does not
    draw there, since a device need not agree.
    """

    valid: tuple[float, float]
    usual: tuple[float, float]
    whole: bool = False
    also: tuple[float, ...] = ()
    edge: tuple[float, float] | None = None


@dataclass(frozen=True)
class Situation:
    """The input's own shape and dtype, and by port all shapes and the data settled so far."""

    shape: Shape
    shapes: Mapping[str, Shape]
    values: Mapping[str, Array]
    attrs: Mapping[str, Any]
    output_shape: Shape | None
    rng: np.random.Generator
    dtype: DType | None = None
    counts: Mapping[str, int] = field(default_factory=dict)  # of the tensors at a dynamic port

    def dim(self, port: str, axis: int) -> int:
        """A size, or 1 if there is none, which the operator's own rule then refuses."""
        shape = self.shapes.get(port, ())
        return shape[axis] if -len(shape) <= axis < len(shape) else 1

    def integer(self, name: str, default: int = 0) -> int:
        """An argument such as `axis`, which one form of an operator takes as an input and another
        as an attribute."""
        given = np.asarray(self.values.get(name, self.attrs.get(name, default)))
        return int(given.flat[0]) if given.size else default

    def output(self) -> Shape:
        if self.output_shape is None:
            raise ArgumentError("the case must give its value, or the shape of the output")
        return self.output_shape


Domain: TypeAlias = Bounds | Callable[[Situation], Bounds | Array | None]

ANY = (-math.inf, math.inf)
POSITIVE = Bounds((1e-30, math.inf), (0.1, 2.0))
NOT_NEGATIVE = Bounds((0.0, math.inf), (0.1, 1.0))
FRACTION = Bounds((0.0, 1.0), (0.05, 0.95))
DIVISOR = Bounds(ANY, (1, 4))


def whole(low: int, high: int) -> Bounds:
    """Whole numbers from `low` to `high`, both included."""
    return Bounds((low, max(high, low)), (low, max(high, low)), whole=True)


def index_into(port: str, axis: int | str) -> Callable[[Situation], Bounds]:
    """Positions along an axis of the input `port`; a string names the argument holding it."""
    return lambda s: whole(0, s.dim(port, s.integer(axis) if isinstance(axis, str) else axis) - 1)


def with_edge(domain: Domain, edge: tuple[float, float] = ANY) -> Domain:
    """`domain`, of an operator that also answers outside it."""

    def widened(s: Situation) -> Bounds | Array | None:
        found = domain(s) if callable(domain) else domain
        return replace(found, edge=edge) if isinstance(found, Bounds) else found

    return widened


def output_dims(before: str = "") -> Callable[[Situation], Array]:
    """The shape of the output, without the last axes, which are those of the input `before`."""

    def dims(s: Situation) -> Array:
        shape = s.output()
        return np.array(shape[: len(shape) - len(s.shapes.get(before, ()))], np.int64)

    return dims


def beyond(port: str, least: float, most: float) -> Callable[[Situation], Bounds]:
    """Values beyond all those of the input `port`, usually by `least` to `most`."""

    def bounds(s: Situation) -> Bounds:
        floor = float(s.values[port].astype(np.float64).max(initial=-1e4))
        valid = (math.nextafter(floor, math.inf), math.inf)
        return Bounds(valid, (floor + least, floor + most), edge=ANY)

    return bounds


def counting(s: Situation) -> Array:
    """0, 1, 2 and so on, as in the tables that some kernels are handed."""
    return np.arange(math.prod(s.shape))


def settle(domain: Domain | None, situation: Situation) -> Bounds | Array | None:
    return domain(situation) if callable(domain) else domain


def ascending(s: Situation) -> Array:
    """Along the last axis."""
    return np.sort(s.rng.uniform(-2, 9, s.shape or 1))
