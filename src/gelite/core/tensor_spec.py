"""What is known of a tensor before its data is."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from gelite.core.dtypes import Array, DType, as_dtype, canonical
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.sizes import Bindings, ShapeEnv, evaluated, is_symbolic, shape_env_of

Shape: TypeAlias = tuple[int, ...]

UNKNOWN = -1
UNKNOWN_RANK: Shape = (-2,)
_INTS = frozenset({int})


class NotKnownYet(Exception):
    """A shape rule needs a value that only a run will supply; its outputs get an unknown rank."""


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """A shape and a dtype. A dimension of -1 is unknown, and the shape `(-2,)` is any rank.

    `value` holds the data where it is known: for constants, and for inputs that fix a shape.
    """

    # Only while a graph is compiled: that of the symbolic dimensions in the shape or the value.
    shape_env: ClassVar[ShapeEnv | None] = None

    shape: Shape
    dtype: DType
    value: Array | None = field(compare=False)

    def __init__(self, shape: Iterable[int], dtype: Any, value: Array | None = None) -> None:
        try:
            dims = tuple(shape)
            if not _INTS.issuperset(map(type, dims)):
                dims = tuple(dim if is_symbolic(dim) else operator.index(dim) for dim in dims)
                vars(self)["shape_env"] = shape_env_of(dims)
        except TypeError:
            raise ArgumentTypeError(f"a shape must be a list of ints, got {shape!r}") from None
        if _any_below(dims, UNKNOWN) and dims != UNKNOWN_RANK:
            raise ArgumentError(f"a dimension must be at least 0, or -1 if unknown, got {dims}")
        if value is not None and value.shape != dims:
            raise ArgumentError(f"the value must have shape {dims}, got {value.shape}")
        if value is not None and value.dtype.kind == "O":
            vars(self)["shape_env"] = shape_env_of(value.flat)
        vars(self).update(shape=dims, dtype=as_dtype(dtype), value=value)

    @staticmethod
    def of(array: Array, *, keep_value: bool = False) -> "TensorSpec":
        return TensorSpec(array.shape, canonical(array.dtype), array if keep_value else None)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def known(self) -> bool:
        """Whether every dimension is known."""
        return not _any_below(self.shape, 0)

    @property
    def size(self) -> int:
        """The number of elements, or -1 if unknown."""
        return element_count(self.shape)

    def alike(self) -> "TensorSpec":
        """An equal one that is another object, made without the checks."""
        copy = object.__new__(TensorSpec)
        vars(copy).update(vars(self))
        return copy

    def with_shape(self, shape: Iterable[int]) -> "TensorSpec":
        if shape is self.shape and self.value is None:
            return self.alike()
        return TensorSpec(shape, self.dtype)

    def with_dtype(self, dtype: DType) -> "TensorSpec":
        return TensorSpec(self.shape, dtype)

    def ints(self) -> tuple[int, ...]:
        """The flattened value of an input such as `axes`, for a rule that cannot do without it."""
        if self.value is None:
            raise NotKnownYet
        return tuple(item if is_symbolic(item) else int(item) for item in self.value.flat)

    def evaluated(self, bindings: Bindings) -> "TensorSpec":
        """With the numbers of one run in the place of symbolic dimensions."""
        if self.shape_env is None:
            return self
        value = self.value
        if value is not None:
            numbers = np.array([evaluated(item, bindings) for item in value.flat])
            value = (numbers if shape_env_of(numbers) else numbers.astype(self.dtype)).reshape(
                value.shape
            )
        return TensorSpec([evaluated(dim, bindings) for dim in self.shape], self.dtype, value)

    def __repr__(self) -> str:
        return f"TensorSpec({self.shape}, {self.dtype.name!r})"


class HasSpec:
    """A tensor without data. Asking for what only a run will tell raises `NotKnownYet`."""

    if TYPE_CHECKING:

        @property
        def spec(self) -> TensorSpec: ...

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def ranked(self) -> bool:
        """Whether the rank is known."""
        return self.spec.shape != UNKNOWN_RANK

    @property
    def dims(self) -> Shape:
        """The shape, with -1 for each size that is not known."""
        if not self.ranked:
            raise NotKnownYet("the rank of an input")
        return self.spec.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> Shape:
        """The shape, for code that needs every size."""
        if not self.spec.known:
            raise NotKnownYet("the shape of an input")
        return self.spec.shape

    @property
    def value(self) -> Array | None:
        """The data, if it is known: that of a constant, or of an input that is `by_value`."""
        return self.spec.value

    def ints(self) -> tuple[int, ...]:
        """The flattened `value`, for code that cannot do without it."""
        if self.value is None:
            raise NotKnownYet("the values of an input")
        return self.spec.ints()


def element_count(shape: Shape) -> int:
    """The product of the dimensions, or -1 if unknown."""
    if 0 in shape:
        return 0
    return UNKNOWN if _any_below(shape, 0) else math.prod(shape)


def _any_below(dims: Shape, limit: int) -> bool:
    for dim in dims:  # noqa: SIM110 (faster than `any`; `min` would rank symbolic dimensions)
        if dim < limit:
            return True
    return False
