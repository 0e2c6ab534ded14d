"""Short ways to list ports and attributes.

Names are separated by spaces. One that ends in `?` is optional, in `*` a list of tensors, and in
`!` updated in place. A keyword gives the domain of the input of that name.
"""

from collections.abc import Mapping
from typing import Any

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.domains import Domain
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DType, DTypes

_MARKS = "?*!"
_KINDS = {bool: Kind.BOOL, int: Kind.INT, float: Kind.FLOAT, str: Kind.STRING, tuple: Kind.INTS}


def _input(marked: str, domains: Mapping[str, Domain], **types: Any) -> Input:
    name = marked.rstrip(_MARKS)
    optional, dynamic, mutable = (mark in marked for mark in _MARKS)
    return Input(
        name, **types, optional=optional, dynamic=dynamic, mutable=mutable, domain=domains.get(name)
    )


def each_of(names: str, dtypes: DTypes, /, **domains: Domain) -> list[Input]:
    """Inputs whose dtypes need not be the same."""
    return [_input(name, domains, dtypes=dtypes) for name in names.split()]


def tied(names: str, like: str, also: DTypes = (), /, **domains: Domain) -> list[Input]:
    """Inputs with the dtype of the input `like`, or one of `also`."""
    return [_input(name, domains, like=like, also=also) for name in names.split()]


def alike(names: str, dtypes: DTypes, mixed: DTypes = (), /, **domains: Domain) -> list[Input]:
    """Inputs with the dtype of the first, or after that one of `mixed`."""
    first, _, others = names.partition(" ")
    return [
        *each_of(first, dtypes, **domains),
        *tied(others, first.rstrip(_MARKS), mixed, **domains),
    ]


def outputs_like(names: str, like: str) -> list[Output]:
    return [Output(x.rstrip(_MARKS), like=like, dynamic="*" in x) for x in names.split()]


def outputs_of(names: str, *dtypes: DType, typed_by: str | None = None) -> list[Output]:
    return [Output(name, dtypes, typed_by=typed_by) for name in names.split()]


def attributes(**defaults: Any) -> list[Attr]:
    """Attributes by their defaults. A type, such as `int`, stands for a required one, and `tuple`
    for a list of ints."""
    return [
        Attr(name, _KINDS[x]) if isinstance(x, type) else Attr(name, _KINDS[type(x)], x)
        for name, x in defaults.items()
    ]


def choice(name: str, *allowed: int | float | str) -> Attr:
    """An attribute that has one of some values, by default the first."""
    return Attr(name, _KINDS[type(allowed[0])], allowed[0], one_of(*allowed))
