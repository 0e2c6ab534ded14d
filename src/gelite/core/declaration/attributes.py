"""Typed attributes, and the checks that can be made on one alone."""

import numbers
import pickle
import reprlib
from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from gelite.core.dtypes import DType, as_dtype, ge_number, listed
from gelite.core.errors import ArgumentError, ArgumentTypeError


class Kind(Enum):
    """An attribute's type, under the name that `REG_OP` gives it."""

    INT = "Int"
    FLOAT = "Float"
    BOOL = "Bool"
    STRING = "String"
    TYPE = "Type"
    TENSOR = "Tensor"
    INTS = "ListInt"
    FLOATS = "ListFloat"
    BOOLS = "ListBool"
    STRINGS = "ListString"
    TYPES = "ListType"
    INT_ROWS = "ListListInt"
    FLOAT_ROWS = "ListListFloat"
    OBJECT = "Object"  # any Python value, for operators that only gelite itself calls

    @cached_property
    def item(self) -> "Kind | None":
        """The kind of a list's items."""
        return Kind(self.value.removeprefix("List")) if self.value.startswith("List") else None


class _Required(Enum):
    REQUIRED = "required"


REQUIRED = _Required.REQUIRED
_DT_UNDEFINED = 28  # GE's way to leave a type out


@dataclass(frozen=True)
class Check:
    """A rule for one attribute. `text` completes the sentence "<name> must ..."."""

    text: str
    holds: Callable[[Any], bool]
    options: tuple[Any, ...] = ()  # all the values that it allows, if it lists them


def at_least(low: float) -> Check:
    return Check(f"be at least {low}", lambda value: value >= low)


def above(low: float) -> Check:
    return Check(f"be above {low}", lambda value: value > low)


def between(low: float, high: float) -> Check:
    return Check(f"lie in [{low}, {high}]", lambda value: low <= value <= high)


def one_of(*allowed: Any) -> Check:
    names = listed(allowed) if isinstance(allowed[0], np.dtype) else " or ".join(map(repr, allowed))
    return Check(f"be {names}", lambda value: value in allowed, allowed)


@dataclass(frozen=True)
class Attr:
    """An attribute. With `from_context` it is no part of the prototype: a graph takes it from
    its surroundings (a tensor's format, the run's options), and an eager call as a keyword."""

    name: str
    kind: Kind
    default: Any = REQUIRED
    check: Check | None = None
    _: KW_ONLY
    from_context: bool = False

    @property
    def required(self) -> bool:
        return self.default is REQUIRED

    def accept(self, value: Any) -> Any:
        """`value` in its plain form (lists become tuples, types become dtypes), or a refusal."""
        if value is self.default and value is not REQUIRED:
            return self._plain_default
        return self._accepted(value)

    @cached_property
    def _plain_default(self) -> Any:
        return self._accepted(self.default)

    def _accepted(self, value: Any) -> Any:
        if value is REQUIRED:
            raise ArgumentTypeError(f"attribute {self.name} is required")
        undefined = self.kind is Kind.TYPE and type(value) is int and value == _DT_UNDEFINED
        if (value is None or undefined) and self.default is None:
            return None
        try:
            plain = _convert(self.kind, value)
        except (TypeError, OverflowError):
            raise ArgumentTypeError(
                f"{self.name} must be {_DESCRIPTIONS.get(self.kind, f'a {self.kind.value}')}, "
                f"got {reprlib.repr(value)}"
            ) from None
        # As stored too: a float that is above 0 may be 0 in float32.
        stored, check = self.as_stored(plain), self.check
        if check and not (check.holds(plain) and (stored is plain or check.holds(stored))):
            shown = plain.name if isinstance(plain, np.dtype) else reprlib.repr(value)
            raise ArgumentError(f"{self.name} must {check.text}, got {shown}")
        return plain

    def as_stored(self, plain: Any) -> Any:
        """An accepted value as GE holds it, which for floats is in float32."""
        if plain is None or self.kind not in (Kind.FLOAT, Kind.FLOATS):
            return plain
        with np.errstate(over="ignore"):
            rounded = np.array(plain, np.float32).tolist()
        return rounded if self.kind is Kind.FLOAT else tuple(rounded)


def dtype_attr(name: str, *allowed: DType, required: bool = False) -> Attr:
    """An Int that holds a `ge::DataType` number; the first of `allowed` is the default."""
    named = " or ".join(f"{ge_number(dtype)} ({dtype.name})" for dtype in allowed)
    check = replace(one_of(*map(ge_number, allowed)), text=f"be {named}")
    return Attr(name, Kind.INT, REQUIRED if required else ge_number(allowed[0]), check)


_DESCRIPTIONS = {
    Kind.INT: "a 64-bit int",
    Kind.FLOAT: "a number",
    Kind.BOOL: "a bool",
    Kind.STRING: "a string",
    Kind.TYPE: "a supported dtype",
    Kind.TENSOR: "an array",
    Kind.INTS: "a list of ints",
    Kind.FLOATS: "a list of numbers",
}


_PLAIN_KINDS = {bool: Kind.BOOL, float: Kind.FLOAT, str: Kind.STRING}


def _is_plain_int(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**64  # the range above 2**63 is for seeds


def _convert(kind: Kind, value: Any) -> Any:
    if kind is Kind.OBJECT or _PLAIN_KINDS.get(type(value)) is kind:
        return value
    if kind is Kind.INTS and type(value) is tuple and all(map(_is_plain_int, value)):
        return value
    if kind is Kind.TENSOR:
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError
        return np.asarray(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if item := kind.item:
        items = value if isinstance(value, list | tuple | range) else [value]
        return tuple(_convert(item, each) for each in items)
    return _convert_scalar(kind, value)


def _convert_scalar(kind: Kind, value: Any) -> int | float | str | DType:
    is_number = isinstance(value, int | float | numbers.Real) and not isinstance(value, bool)
    match kind:
        case Kind.INT if is_number and isinstance(value, int) and _is_plain_int(int(value)):
            return int(value)
        case Kind.FLOAT if is_number:
            return float(value)
        case Kind.BOOL if isinstance(value, int) and value in (0, 1):
            return bool(value)
        case Kind.STRING if isinstance(value, str):
            return value
        case Kind.TYPE:
            return as_dtype(value)
    raise TypeError


def attrs_key(attrs: tuple[Any, ...]) -> Hashable:
    """A key for attribute values. A pickle tells 1 from 1.0 and True, and takes lists."""
    try:
        return pickle.dumps(attrs) if attrs else None
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()
