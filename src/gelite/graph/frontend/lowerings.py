"""Calls the functions that lower a file's nodes, and holds each node to their signatures."""

import inspect
import reprlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

import numpy as np

from gelite.core.errors import ArgumentError, Error, FormatError, UnsupportedError

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Lowerings(dict[str, Callable[..., Any]]):
    """Functions by the type of node that they lower. Their docstrings go into the manual."""

    def of(self, *types: str) -> Callable[[_Function], _Function]:
        def declare(function: _Function) -> _Function:
            assert self.keys().isdisjoint(types), types
            self.update(dict.fromkeys(types, function))
            return function

        return declare


def apply_lowering(
    function: Callable[..., Any], inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> Any:
    check_signature(function, inputs, attrs)
    with refusing_bad_values():
        return function(*inputs, **attrs)


_ACCEPTED: set[Hashable] = set()  # functions, each with the types of a call that it takes


def _types_of(value: Any) -> Any:
    return frozenset(map(type, value)) if isinstance(value, tuple) else type(value)


def check_signature(
    function: Callable[..., Any], inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> None:
    """Refuse an input or an attribute that a function would not read, or could not use."""
    key = function, tuple(attrs), *map(_types_of, (*inputs, *attrs.values()))
    if key in _ACCEPTED:
        return
    signature = inspect.signature(function)
    try:
        arguments = signature.bind(*inputs, **attrs).arguments
    except TypeError as error:
        raise UnsupportedError(f"gelite does not support this form: {error}") from None
    for name, given in arguments.items():
        parameter = signature.parameters[name]
        values = given if parameter.kind is parameter.VAR_POSITIONAL else [given]
        if not all(_is_instance(value, parameter.annotation) for value in values):
            if parameter.kind is parameter.KEYWORD_ONLY:
                raise FormatError(f"attribute {name} has the wrong type: {reprlib.repr(given)}")
            raise FormatError(f"input {name} must be given, and be a tensor")
    _ACCEPTED.add(key)


def _is_instance(value: Any, annotation: Any) -> bool:
    kind, members = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return True
    if kind in (UnionType, Union):
        return any(_is_instance(value, member) for member in members)
    if kind is tuple:
        return isinstance(value, tuple) and all(_is_instance(x, members[0]) for x in value)
    return isinstance(value, kind or annotation)


@contextmanager
def refusing_bad_values() -> Iterator[None]:
    """Refuse a node whose numbers make no sense in a way that no schema rules out, such as a list
    that is too short. A TypeError or an AttributeError is a bug of ours, and is not hidden."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ArithmeticError, IndexError, ValueError) as error:
        if isinstance(error, Error):
            raise
        raise ArgumentError(f"its inputs and attributes do not fit together: {error}") from error
