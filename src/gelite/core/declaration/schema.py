"""An operator's signature as data: gelite's `REG_OP`."""

import keyword
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from types import MappingProxyType
from typing import Any, TypeVar

from gelite.core.declaration.attributes import Attr
from gelite.core.declaration.domains import Domain
from gelite.core.dtypes import DType, DTypes
from gelite.core.errors import ArgumentError, ArgumentTypeError


@dataclass(frozen=True)
class Port:
    """What inputs and outputs share.

    `like` names an input whose dtype this port has, unless it has one of `also`; `dtypes` may
    then be left out. A `dynamic` port stands for any number of tensors.
    """

    name: str
    dtypes: DTypes = ()
    _: KW_ONLY
    like: str | None = None
    also: DTypes = ()
    dynamic: bool = False


@dataclass(frozen=True, kw_only=True)
class Input(Port):
    """An input. The shape rule can read the data of one that is `by_value`; one that is
    `mutable` is updated in place, and comes back as the output of the same name. One that is
    `ignored` is never read, and may be empty. Where `placeholder` is set, a tensor of shape (0,)
    and any dtype stands for an absent one. `domain` says which values are valid."""

    optional: bool = False
    by_value: bool = False
    mutable: bool = False
    ignored: bool = False
    placeholder: bool = False
    domain: Domain | None = field(default=None, compare=False, repr=False)

    def is_placeholder(self, tensor: Any) -> bool:
        return self.placeholder and tensor is not None and tuple(tensor.shape) == (0,)


@dataclass(frozen=True, kw_only=True)
class Output(Port):
    """An output. One that is `empty` never has an element. `typed_by` names the attribute that
    gives its dtype. One that is `hidden` is an input that is updated in place, for which the
    prototype has no output: graphs need it, and callers do not get it."""

    empty: bool = False
    typed_by: str | None = None
    hidden: bool = False


@dataclass(frozen=True)
class Schema:
    """The name, ports and attributes of an operator, in the order of its prototype.

    Where that lists which dtypes go together, each of `combinations` has one for every input and
    then for every output.
    """

    name: str
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    attrs: Mapping[str, Attr]
    combinations: tuple[DTypes, ...] = ()

    @staticmethod
    def of(
        name: str, inputs: Sequence[Input], outputs: Sequence[Output], attrs: Sequence[Attr] = ()
    ) -> "Schema":
        """A schema in which each port that is `like` another has that one's dtypes filled in."""
        by_name = {port.name: port for port in inputs}
        return Schema(
            name,
            tuple(_with_dtypes(port, by_name) for port in inputs),
            tuple(_with_dtypes(port, by_name) for port in outputs),
            MappingProxyType({attr.name: attr for attr in attrs}),
        )

    @property
    def returned(self) -> tuple[Output, ...]:
        """The outputs of the prototype. They come first."""
        return tuple(port for port in self.outputs if not port.hidden)

    def attr(self, name: str) -> Attr:
        if name not in self.attrs:
            known = ", ".join(self.attrs) or "none"
            raise ArgumentTypeError(f"there is no attribute {name!r}; the attributes are: {known}")
        return self.attrs[name]

    def output_dtypes(self, fed: Mapping[str, DType]) -> list[DTypes]:
        """Those of each combination that has the inputs' dtypes `fed`; refuses them if none has."""
        given = [(at, fed[port.name]) for at, port in enumerate(self.inputs) if port.name in fed]
        fitting = [row for row in self.combinations if all(row[at] == x for at, x in given)]
        if fitting or not self.combinations:
            return [row[len(self.inputs) :] for row in fitting]
        rows = (", ".join(row[at].name for at, _ in given) for row in self.combinations)
        raise ArgumentTypeError(
            f"({', '.join(fed)}) must be ({') or ('.join(dict.fromkeys(rows))}), "
            f"got ({', '.join(dtype.name for _, dtype in given)})"
        )

    def accept_attrs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every attribute, checked, with defaults where `given` is silent."""
        for name in given:
            self.attr(name)
        return {
            name: attr.accept(given.get(name, attr.default)) for name, attr in self.attrs.items()
        }


_PortT = TypeVar("_PortT", bound=Port)


def _with_dtypes(port: _PortT, inputs: Mapping[str, Input]) -> _PortT:
    if port.like is not None and port.like not in inputs:
        raise ArgumentError(f"{port.name} is declared like {port.like!r}, which is not an input")
    if port.dtypes or port.like is None:
        return port
    inherited = _with_dtypes(inputs[port.like], inputs).dtypes
    return replace(port, dtypes=tuple(dict.fromkeys(inherited + port.also)))


def python_name(name: str) -> str:
    """The name of a port or attribute as a parameter: `else` becomes `else_`."""
    return f"{name}_" if keyword.iskeyword(name) else name
