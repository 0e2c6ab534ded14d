"""A single-operator case, whichever file it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from gelite.core.dtypes import Array, DType
from gelite.core.tensor_spec import Shape

MAX_CASES = 100_000
MAX_OPERANDS = 1024

DISTRIBUTIONS = (
    "uniform", "normal", "laplace", "beta", "triangular", "relu", "sigmoid", "tanh", "softmax",
)  # fmt: skip

Range: TypeAlias = tuple[float, float]

MSOPST_RANGE: Range = (0.1, 1.0)


@dataclass(frozen=True)
class KitRange:
    """A range of ops-test-kit: its two ends, then other values. All of them must appear."""

    listed: tuple[float, ...]
    stated: bool = True


@dataclass(frozen=True, eq=False)
class CaseTensor:
    """An input or an output as it is stored. Neighbours of one `group` feed one dynamic port.

    `value` holds given data, in any shape, which for an output replaces the result;
    only a file's has been brought to `dtype` yet.
    """

    dtype: DType
    shape: Shape
    format: str = "ND"
    origin_format: str | None = None
    origin_shape: Shape | None = None
    group: str | None = None
    distribution: str = "uniform"
    range: Range | KitRange | None = None
    value: Array | None = None
    port: str | None = None  # the name that the file gives it, which may be no port's
    type_name: str | None = None  # as msopst spells it in file names


@dataclass(frozen=True, eq=False)
class Case:
    """None stands for an absent operand, and `place` says where the case was described.

    `limits` holds the numbers that the case gives to a rule, for each output or for all of them.
    Unless it is `forgiving`, an attribute that the operator lacks is an error. In a `table`, a
    declared output shape gives way to any that the operator has.
    """

    name: str
    place: str
    op: str
    inputs: tuple[CaseTensor | None, ...]
    outputs: tuple[CaseTensor | None, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    limits: Mapping[str, list[list[float | None]]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    forgiving: bool = True
    table: bool = False


@dataclass(frozen=True)
class BadCase:
    name: str
    error: str


class Wishes(NamedTuple):
    """For proposed cases. `shapes` are by port, and under "" is that of the first input."""

    attrs: Mapping[str, Any] = MappingProxyType({})
    shapes: Mapping[str, Sequence[int]] = MappingProxyType({})
