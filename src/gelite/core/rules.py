"""The vocabulary of shape rules. Every function here copes with unknown dimensions."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet, Shape, TensorSpec

Ints: TypeAlias = tuple[int, ...]

MAX_RANK = 32  # the most that all of NumPy handles


def like_first(first: TensorSpec, *others: Any, **attrs: Any) -> TensorSpec:
    """The rule of an operator whose one output is like its first input."""
    return first.with_shape(first.shape)


def dims_agree(first: int, second: int) -> bool:
    return first == second or UNKNOWN in (first, second)


def shapes_agree(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and all(map(dims_agree, first, second))


def require_shape(name: str, spec: TensorSpec, shape: Shape, to_match: str = "") -> None:
    if not shapes_agree(spec.shape, shape):
        reason = f" to match {to_match}" if to_match else ""
        raise ArgumentError(f"{name} must have shape {shape}{reason}, got {spec.shape}")


def require_rank(name: str, spec: TensorSpec, *ranks: int) -> None:
    if spec.rank not in ranks:
        allowed = " or ".join(map(str, ranks))
        raise ArgumentError(f"{name} must have rank {allowed}, got shape {spec.shape}")


def require_min_rank(name: str, spec: TensorSpec, rank: int) -> None:
    if spec.rank < rank:
        raise ArgumentError(f"{name} must have rank {rank} or more, got shape {spec.shape}")


def require_one_element(name: str, spec: TensorSpec) -> None:
    if any(dim not in (1, UNKNOWN) for dim in spec.shape):
        raise ArgumentError(f"{name} must have one element, got shape {spec.shape}")


def common_shape(**specs: TensorSpec | None) -> Shape:
    """The one shape that all the present inputs must have."""
    (leader, first), *others = ((name, spec) for name, spec in specs.items() if spec is not None)
    shape = first.shape
    for name, spec in others:
        require_shape(name, spec, shape, to_match=leader)
        shape = tuple(map(max, shape, spec.shape))
    return shape


def broadcast_shape(**operands: TensorSpec | Shape | None) -> Shape:
    """The shape to which NumPy would broadcast the present operands."""
    shapes = {
        name: operand.shape if isinstance(operand, TensorSpec) else operand
        for name, operand in operands.items()
        if operand is not None
    }
    result = []
    for dims in zip_longest(*map(reversed, shapes.values()), fillvalue=1):
        sizes = [dim for dim in dims if dim not in (1, UNKNOWN)]
        if any(size != sizes[0] for size in sizes):
            got = " and ".join(map(str, shapes.values()))
            raise ArgumentError(f"{' and '.join(shapes)} must broadcast together, got {got}")
        result.append(sizes[0] if sizes else min(dims))
    return tuple(reversed(result))


def require_broadcasts_to(name: str, spec: TensorSpec, shape: Shape, target: str) -> None:
    pairs = zip(reversed(spec.shape), reversed(shape), strict=False)
    if spec.rank > len(shape) or not all(dim == 1 or dims_agree(dim, to) for dim, to in pairs):
        raise ArgumentError(
            f"{name} must broadcast to the shape {shape} of {target}, got {spec.shape}"
        )


def normalize_axis(axis: int, rank: int, name: str = "axis") -> int:
    if not -rank <= axis < rank:
        raise ArgumentError(f"{name} must lie in [{-rank}, {rank}) for rank {rank}, got {axis}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int, name: str = "axes") -> Ints:
    """`axes` counted from 0, sorted, and without duplicates."""
    return tuple(sorted({normalize_axis(axis, rank, name) for axis in axes}))


def distinct_axes(axes: Sequence[int], rank: int, name: str = "axes") -> Ints:
    """`axes` counted from 0, in their own order. None may come twice."""
    counted = tuple(normalize_axis(axis, rank, name) for axis in axes)
    if len(set(counted)) < len(counted):
        raise ArgumentError(f"{name} must name each axis once, got {list(axes)}")
    return counted


def require_permutation(name: str, perm: Sequence[int], rank: int) -> None:
    if sorted(perm) != list(range(rank)):
        raise ArgumentError(f"{name} must be a permutation of 0..{rank - 1}, got {list(perm)}")


def shape_from_value(name: str, spec: TensorSpec) -> Shape:
    """The shape that a 1-D input lists; without its data, as many unknowns as it has entries."""
    require_rank(name, spec, 1)
    if spec.value is None:
        if not 0 <= spec.size <= MAX_RANK:
            raise NotKnownYet
        return (UNKNOWN,) * spec.size
    dims = spec.ints()
    if any(dim < 0 for dim in dims):
        raise ArgumentError(f"{name} must have no negative entry, got {list(dims)}")
    return dims


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
