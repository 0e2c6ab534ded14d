"""What kernels are made of, without Numba, which takes longer to import than a model to load."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

from gelite.core.dtypes import DType

_Function = TypeVar("_Function", bound=Callable[..., Any])

ENTRY = "gelite_entry"
# In place of a position in the tuple of arrays, a pointer can be relative to one of these.
IN_SCRATCH, ABSOLUTE = -1, -2


@dataclass(frozen=True)
class Primitive:
    """Stands for the operation of this name in `emit`."""

    name: str


class Inline:
    """Stands for Numba's dispatcher of a function."""

    def __init__(self, py_func: Callable[..., Any]) -> None:
        self.py_func = py_func


def inline(function: _Function) -> _Function:
    """Make a function callable from kernels, at no cost: its code goes into each caller."""
    return cast(_Function, Inline(function))


@dataclass(frozen=True)
class Static:
    """An argument that is compiled in, so that each value of it makes another specialisation."""

    value: Any


@dataclass(frozen=True)
class Record:
    """A NamedTuple of class `kind`. Its fields are passed one by one, like other arguments."""

    kind: type
    fields: tuple["Parameter", ...]


# A pointer to elements of a dtype, an int, a float, a constant, or a record of these.
Parameter: TypeAlias = DType | type[int] | type[float] | Static | Record
