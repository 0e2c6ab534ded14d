"""Patterns of steps, written as formulas: `x * call("Sigmoid", x)`.

A variable matches any value, and the same one wherever it stands again. A Python number matches a
constant of that one element. `a | b` matches either. The operands of Add and Mul match in both
orders.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from gelite.graph.compile.program import Value

Bound: TypeAlias = Mapping[str, Value]  # by the names of variables

_COMMUTATIVE = frozenset({"Add", "Mul"})


def _binary(labels: str, *, swapped: bool = False) -> Callable[["Pattern", Any], "Pattern"]:
    return lambda self, other: call(labels, other, self) if swapped else call(labels, self, other)


class Pattern(ABC):
    @abstractmethod
    def matches(self, value: Value, bound: Bound) -> Iterator[Bound]:
        """Each way in which `value` fits, given the variables that are `bound` already."""

    @property
    def labels(self) -> frozenset[str] | None:
        """The operators that can compute a value that fits, or None for any."""
        return None

    def named(self, name: str) -> "Pattern":
        """This pattern, with the value that it matches as a variable."""
        return _Both(self, _Variable(name))

    def where(self, test: Callable[[Value], object]) -> "Pattern":
        return _Both(self, _Test(test))

    def unshared(self) -> "Pattern":
        """This pattern, for a value that has one use."""
        return self.where(lambda value: len(value.uses) == 1)

    def __or__(self, other: "Pattern") -> "Pattern":
        return _Either(self, other)

    def __neg__(self) -> "Pattern":
        return call("Neg", self)

    __add__, __sub__, __mul__ = _binary("Add"), _binary("Sub"), _binary("Mul")
    __truediv__, __rtruediv__ = _binary("RealDiv Div"), _binary("RealDiv Div", swapped=True)
    __pow__ = _binary("Pow")


def variables(names: str) -> list[Pattern]:
    return [_Variable(name) for name in names.split()]


def call(labels: str, *inputs: Pattern | float) -> Pattern:
    """The first output of a step of one of these operators, whose flat inputs begin with these."""
    return _Call(frozenset(labels.split()), tuple(map(_as_pattern, inputs)))


def _as_pattern(item: Pattern | float) -> Pattern:
    if isinstance(item, Pattern):
        return item
    return _Test(
        lambda x: x.constant is not None and x.spec.size == 1 and x.constant.item() == item
    )


@dataclass(frozen=True)
class _Variable(Pattern):
    name: str

    def matches(self, value: Value, bound: Bound) -> Iterator[Bound]:
        if bound.get(self.name, value) is value:
            yield {**bound, self.name: value}


@dataclass(frozen=True)
class _Test(Pattern):
    test: Callable[[Value], object]

    def matches(self, value: Value, bound: Bound) -> Iterator[Bound]:
        if self.test(value):
            yield bound


@dataclass(frozen=True)
class _Both(Pattern):
    first: Pattern
    second: Pattern

    @property
    def labels(self) -> frozenset[str] | None:
        return self.first.labels

    def matches(self, value: Value, bound: Bound) -> Iterator[Bound]:
        return _all_match((self.first, self.second), (value, value), bound)


@dataclass(frozen=True)
class _Either(Pattern):
    first: Pattern
    second: Pattern

    @property
    def labels(self) -> frozenset[str] | None:
        first, second = self.first.labels, self.second.labels
        return first and second and first | second

    def matches(self, value: Value, bound: Bound) -> Iterator[Bound]:
        yield from self.first.matches(value, bound)
        yield from self.second.matches(value, bound)


@dataclass(frozen=True)
class _Call(Pattern):
    operators: frozenset[str]
    inputs: tuple[Pattern, ...]

    @property
    def labels(self) -> frozenset[str]:
        return self.operators

    def matches(self, value: Value, bound: Bound) -> Iterator[Bound]:
        step = value.producer(*self.operators)
        if step and value is step.output and len(step.inputs) >= len(self.inputs):
            yield from _all_match(self.inputs, step.inputs, bound)
            if len(self.inputs) == 2 and step.operator.label in _COMMUTATIVE:
                yield from _all_match(self.inputs, step.inputs[::-1], bound)


def _all_match(
    patterns: Sequence[Pattern], values: Sequence[Value | None], bound: Bound
) -> Iterator[Bound]:
    if not patterns:
        yield bound
    elif values[0]:
        for found in patterns[0].matches(values[0], bound):
            yield from _all_match(patterns[1:], values[1:], found)


ANYTHING: Pattern = _Test(lambda value: True)
