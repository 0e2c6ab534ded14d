"""Checks what a caller supplies: tensors for inputs and variables, and lists of names."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from gelite.core.data.arguments import from_literal, is_literal
from gelite.core.data.arrays import as_array
from gelite.core.dtypes import Array, canonical
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.graph.model.problems import some_of

_NAMES_SHOWN = 10
_agree = lru_cache(64)(shapes_agree)


def accept_feeds(inputs: Mapping[str, TensorSpec], feeds: Any) -> dict[str, Array]:
    """One array for each of `inputs`, in their order."""
    if not isinstance(feeds, Mapping):
        raise ArgumentTypeError(f"feeds must map input names to arrays, got {type(feeds).__name__}")
    if feeds.keys() != inputs.keys():
        raise ArgumentError(_mismatch(inputs, feeds))
    return {name: accept_tensor(name, feeds[name], spec) for name, spec in inputs.items()}


def accept_tensor(node: str, value: Any, spec: TensorSpec) -> Array:
    is_array = type(value) is np.ndarray and value.dtype == spec.dtype
    if is_array and (value.shape == spec.shape or _agree(value.shape, spec.shape)):
        return value  # type: ignore[no-any-return]
    name = f"the tensor for node {node!r}"
    array = from_literal(name, value, spec.dtype) if is_literal(value) else as_array(name, value)
    if canonical(array.dtype) != spec.dtype:
        raise ArgumentTypeError(f"{name} must be {spec.dtype.name}, got {array.dtype.name}")
    if spec.shape != UNKNOWN_RANK and not shapes_agree(array.shape, spec.shape):
        raise ArgumentError(f"{name} must have shape {spec.shape}, got {array.shape}")
    return array


def accept_names(argument: str, given: Any) -> tuple[str, ...]:
    """One name, or any number of them."""
    listed = isinstance(given, Iterable) and not isinstance(given, str)
    names = tuple(given) if listed else (given,)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError(f"{argument} must be a list of names, got {given!r}")
    return names


def _mismatch(inputs: Mapping[str, TensorSpec], feeds: Mapping[str, Any]) -> str:
    missing = [name for name in inputs if name not in feeds]
    unknown = [name for name in feeds if name not in inputs]
    parts = []
    if len(missing) == 1:
        spec = inputs[missing[0]]
        parts.append(f"input {missing[0]!r} ({spec.dtype.name}, shape {spec.shape}) is not fed")
    elif missing:
        parts.append(f"the inputs {some_of(missing, _NAMES_SHOWN)} are not fed")
    if unknown:
        parts.append(f"the graph has no input {some_of(unknown, _NAMES_SHOWN)}")
    if not missing:
        parts.append(f"its inputs are: {some_of(list(inputs), _NAMES_SHOWN) or 'none'}")
    return "; ".join(parts)
