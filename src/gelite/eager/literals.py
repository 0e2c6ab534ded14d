"""A memory of how Python numbers and lists were converted, as working that out takes far longer
than a small operator does."""

import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gelite.core.data.arguments import from_literal
from gelite.core.declaration.schema import Schema
from gelite.core.dtypes import DType, float16, float32, float64, is_integer
from gelite.core.rules import MAX_RANK
from gelite.core.system.lru import LRU

_PATTERNS_KEPT = 1024

# Within these, NumPy's own conversion of a float rounds once and loses nothing to warn of.
_SAFE_RANGES = {float64: (0.0, np.inf), float32: (1e-44, 3e38), float16: (1e-7, 65504.0)}


class KnownLiterals:
    """For one operator. Ints and short lists of them are known by value, floats by position,
    and lists of arrays by their dtypes."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._conversions: LRU[list[tuple[int, Any]]] = LRU(_PATTERNS_KEPT)

    def convert(self, given: Sequence[Any]) -> tuple[Any, ...] | None:
        """The inputs as `accept_inputs` would give them, or None if their like is not known."""
        conversions = self._conversions.get(_pattern(given))
        if conversions is None:
            return None
        inputs = list(given)
        for position, earlier in conversions:
            value = given[position]
            if type(value) is float:
                inputs[position] = self._float(position, value, earlier.dtype)
            else:
                inputs[position] = tuple(value) if earlier is None else earlier
        return tuple(inputs)

    def learn(self, given: Sequence[Any], accepted: Sequence[Any]) -> None:
        pattern = _pattern(given)
        conversions = [(i, x) for i, x in enumerate(accepted) if x is not given[i]]
        if pattern is None or not all(_repeats(given[i], array) for i, array in conversions):
            return
        # A list of arrays only becomes a tuple, and its arrays must not be kept alive.
        self._conversions.put(
            pattern, [(i, None if type(x) is tuple else x) for i, x in conversions]
        )

    def _float(self, position: int, value: float, dtype: DType) -> Any:
        low, high = _SAFE_RANGES.get(dtype, (0.0, 0.0))
        if low < abs(value) < high:
            return np.array(value, dtype)
        return from_literal(self._schema.inputs[position].name, value, dtype)


def _pattern(given: Sequence[Any]) -> Hashable:
    pattern: list[Any] = []
    for value in given:
        kind = type(value)
        if kind is np.ndarray:
            pattern.append(value.dtype)
        elif kind is float:
            pattern.append(...)  # "float" and float would both equal a dtype
        elif kind is int or value is None:
            pattern.append(value)
        elif kind in (list, tuple) and len(value) <= MAX_RANK and {*map(type, value)} <= {int}:
            pattern.append(tuple(value))
        elif kind in (list, tuple) and {*map(type, value)} == {np.ndarray}:
            pattern.append(tuple([item.dtype for item in value]))
        else:
            return None
    return tuple(pattern)


def _repeats(value: Any, converted: Any) -> bool:
    """Whether a conversion can be repeated blindly: an int that became a float may have warned."""
    if type(converted) is tuple:
        return len(value) == len(converted) and all(map(operator.is_, value, converted))
    if type(value) is np.ndarray or not isinstance(converted, np.ndarray):
        return False
    holds_arrays = type(value) in (list, tuple) and np.ndarray in map(type, value)
    return type(value) is float or (is_integer(converted.dtype) and not holds_arrays)
