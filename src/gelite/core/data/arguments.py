"""From what callers pass (arrays, DLPack objects, Python numbers and lists) to arrays."""

import reprlib
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from gelite.core.call import ByPort, flatten, wrong_dtype
from gelite.core.data.arrays import as_array
from gelite.core.declaration.schema import Input, Schema
from gelite.core.dtypes import (
    ALL,
    Array,
    DType,
    DTypes,
    canonical,
    float64,
    is_float,
    is_integer,
    listed,
    round_to,
    string,
)
from gelite.core.errors import ArgumentError, ArgumentTypeError

_LITERALS = (bool, int, float, complex, str, bytes, list, tuple, range)


def is_literal(value: Any) -> bool:
    """Whether `value` is a Python number or list, which has no dtype of its own."""
    return isinstance(value, _LITERALS) and not isinstance(value, np.generic)


def accept_inputs(
    schema: Schema, given: Sequence[Any], as_tensor: Callable[[str, Any], Any] = as_array
) -> ByPort[Any]:
    """The inputs as tensors. Literals become arrays of the dtype that their port needs.

    `as_tensor` converts everything else, to anything with a NumPy `dtype`.
    """
    items: dict[str, list[Any]] = {}
    for port, value in zip(schema.inputs, given, strict=True):
        if value is None:
            continue
        if port.dynamic and not isinstance(value, list | tuple):
            raise ArgumentTypeError(f"{port.name} must be a list of tensors")
        given_items = value if port.dynamic else [value]
        if port.mutable and any(is_literal(x) or isinstance(x, np.generic) for x in given_items):
            raise ArgumentTypeError(f"{port.name} is updated in place, so it must be an array")
        items[port.name] = [
            item if is_literal(item) else as_tensor(port.name, item) for item in given_items
        ]
    for port in schema.inputs:
        for index, item in enumerate(items.get(port.name, ())):
            if is_literal(item):
                dtype = _dtype_for(port, schema, items)
                items[port.name][index] = from_literal(port.name, item, dtype)
            elif not (
                item.dtype in port.dtypes
                or canonical(item.dtype) in port.dtypes
                or port.is_placeholder(item)
            ):
                raise wrong_dtype(port, item.dtype)
    return tuple(
        None if (found := items.get(port.name)) is None
        else tuple(found) if port.dynamic
        else found[0]
        for port in schema.inputs
    )  # fmt: skip


def _dtype_for(port: Input, schema: Schema, items: Mapping[str, list[Any]]) -> DType:
    """The dtype of the tensors that `port` is tied to, or else the first that suits the data."""
    leader = port.like if port.like and port.like in items else port.name
    tied = [leader, *(p.name for p in schema.inputs if p.like == leader and p.name in items)]
    members = flatten(tuple(items[name]) for name in tied)
    for member in members:
        if not is_literal(member) and canonical(member.dtype) in port.dtypes:
            return canonical(member.dtype)
    literals = [_parse(port.name, member) for member in members if is_literal(member)]
    return _first_suitable(port, literals)


def _first_suitable(port: Input, literals: Iterable[Array]) -> DType:
    filled = [literal for literal in literals if literal.size]
    kinds = {literal.dtype.kind for literal in filled} or {"f"}
    integers = tuple(
        dtype
        for dtype in port.dtypes
        if is_integer(dtype) and all(_holds(dtype, x) for x in filled)
    )
    floats = tuple(filter(is_float, port.dtypes))
    preferred: DTypes = ()
    if kinds & set("SU"):
        preferred = _of_kind(port.dtypes, "U")
    elif "c" in kinds:
        preferred = _of_kind(port.dtypes, "c")
    elif "f" in kinds:
        preferred = floats
    elif kinds == {"b"}:
        preferred = _of_kind(port.dtypes, "b")
    return (*preferred, *integers, *floats, *port.dtypes)[0]


def _of_kind(dtypes: DTypes, kind: str) -> DTypes:
    return tuple(dtype for dtype in dtypes if dtype.kind == kind)


def from_literal(name: str, literal: Any, dtype: DType) -> Array:
    """A Python number or list as an array of `dtype`. Integers must fit; floats may round."""
    exact = _parse(name, literal)
    kind = exact.dtype.kind
    if is_integer(dtype):
        fits = _holds(dtype, exact)
    elif dtype == string:
        fits = kind in "SU"
    else:
        fits = kind in {"b": "b", "c": "biufc"}.get(dtype.kind, "biuf")
    if exact.size and not fits:
        raise ArgumentError(f"{name} must hold {dtype.name} values, got {reprlib.repr(literal)}")
    if not is_float(dtype):
        return round_to(exact, dtype)
    rounded = round_to(exact.astype(float64, copy=False), dtype)
    _warn_if_lost(name, exact, rounded)
    return rounded


def _parse(name: str, literal: Any) -> Array:
    try:
        array = np.array(literal)
        if array.dtype.kind == "O" and all(type(item) in (int, float) for item in array.flat):
            array = array.astype(float64)
    except (ValueError, TypeError, OverflowError, RuntimeError):
        array = np.array(None)
    if canonical(array.dtype) not in ALL:
        raise ArgumentTypeError(
            f"{name} must be a tensor, a number or an even list of numbers, "
            f"got {reprlib.repr(literal)}"
        )
    return array


def _holds(dtype: DType, values: Array) -> bool:
    if values.dtype.kind not in "biu":
        return values.size == 0
    limits = ml_dtypes.iinfo(dtype)
    return values.size == 0 or limits.min <= int(values.min()) <= int(values.max()) <= limits.max


def _warn_if_lost(name: str, exact: Array, rounded: Array) -> None:
    if exact.ndim == 0 and 0 < abs(float(rounded)) < np.inf:
        return
    lost = (exact != 0) & np.isfinite(exact) & ((rounded == 0) | np.isinf(rounded))
    if lost.any():
        warnings.warn(
            f"{name}: {exact[lost].flat[0]} becomes {float(rounded[lost].flat[0]):g} "
            f"in {listed([rounded.dtype])}",
            stacklevel=_depth_of_caller(),
        )


def _depth_of_caller() -> int:
    """The `stacklevel` that points a warning at the user's line."""
    depth, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gelite."):
        depth, frame = depth + 1, frame.f_back
    return depth
