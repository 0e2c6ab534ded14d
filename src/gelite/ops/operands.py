"""Rules for inputs that list axes or sizes, and the `...D` forms that take them as attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr
from gelite.core.declaration.domains import Domain
from gelite.core.declaration.registry import lookup, variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import INDICES, int64
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.rules import MAX_RANK, Ints, require_one_element, require_rank, shape_from_value
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet, Shape, TensorSpec


def index_input(name: str, *, optional: bool = False, domain: Domain | None = None) -> Input:
    """An input of integers that the shape rule reads."""
    return Input(name, INDICES, by_value=True, optional=optional, domain=domain)


def one_int(name: str, spec: TensorSpec) -> int:
    require_one_element(name, spec)
    return spec.ints()[0]


def one_count(name: str, spec: TensorSpec, least: int = 0) -> int:
    """The size that an input of one element gives, which is unknown without its data."""
    require_one_element(name, spec)
    if spec.value is None:
        return UNKNOWN
    if (count := spec.ints()[0]) < least:
        raise ArgumentError(f"{name} must be at least {least}, got {count}")
    return count


def listed_shape(name: str, spec: TensorSpec) -> Shape:
    """`shape_from_value`, where a scalar counts as one entry."""
    require_rank(name, spec, 0, 1)
    value = None if spec.value is None else spec.value.ravel()
    return shape_from_value(name, TensorSpec((spec.size,), spec.dtype, value))


def int_list(name: str, spec: TensorSpec) -> Ints:
    """The entries of a vector; a scalar counts as one entry."""
    require_rank(name, spec, 0, 1)
    return () if spec.size == 0 else spec.ints()


def unknown_dims(count: int) -> Shape:
    if not 0 <= count <= MAX_RANK:
        raise NotKnownYet
    return (UNKNOWN,) * count


def with_dim(shape: Shape, axis: int, *dims: int) -> Shape:
    """`shape` with `dims` in place of the one at `axis`, which is counted from 0."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def require_count(tensors: Sequence[TensorSpec], count: int | None) -> None:
    """Check a dynamic input `x`, whose tensors share a dtype, against its attribute `N`."""
    if not tensors:
        raise ArgumentError("x must hold a tensor, got none")
    if count not in (None, len(tensors)):
        raise ArgumentError(f"N must be the number of tensors in x, {len(tensors)}, got {count}")
    for index, spec in enumerate(tensors):
        if spec.dtype != tensors[0].dtype:
            raise ArgumentTypeError(
                f"x{index} must have the dtype of x0, {tensors[0].dtype.name}, "
                f"got {spec.dtype.name}"
            )


def as_input(name: str, value: Any) -> Any:
    """An attribute's integers as an input."""
    try:
        return np.array(value, int64)
    except (OverflowError, ValueError):
        raise ArgumentError(f"{name} must be an even list of int64 values, got {value}") from None


def constant_form(name: str, *attrs: Attr, of: str, keeping: Sequence[str] | None = None) -> None:
    """Declare `name` as the operator `of`, with `attrs` in place of its inputs of those names.

    They are followed by the attributes of `of` that `keeping` names, by default all.
    """
    base = lookup(of).schema
    moved = [attr.name for attr in attrs]

    def translate(*inputs: Any, **given: Any) -> Any:
        rest = iter(inputs)
        return [
            as_input(port.name, given.pop(port.name)) if port.name in moved else next(rest)
            for port in base.inputs
        ], given

    names = " and ".join(f"`{each}`" for each in moved)
    translate.__doc__ = f"{of}, with {names} given by attribute."
    kept = [base.attrs[each] for each in (base.attrs if keeping is None else keeping)]
    inputs = [port for port in base.inputs if port.name not in moved]
    variant(name, of=of, inputs=inputs, attrs=[*attrs, *kept])(translate)
