"""`gelite.custom_operator`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gelite import ops
from gelite.core.declaration import registry
from gelite.core.declaration.operator import Generation, Grade, Operator
from gelite.core.declaration.schema import Output, Schema
from gelite.core.dtypes import ALL
from gelite.core.errors import ArgumentError, ArgumentTypeError, blaming
from gelite.graph.custom import calling
from gelite.graph.custom.signatures import (
    UNDECLARED_INPUTS,
    UNDECLARED_OUTPUTS,
    Ports,
    declared,
    with_values,
)
from gelite.graph.model.ir import STRUCTURAL_TYPES
from gelite.graph.model.nesting import FORMS
from gelite.graph.run.feeds import accept_names

# Any other built-in operator gives way to a plugin unasked, so that a new one breaks no plugin.
_RESERVED = Path(__file__).with_name("reserved.txt")

_Function = TypeVar("_Function", bound=Callable[..., Any])


def custom_operator(
    prototype: Schema | str,
    *,
    inputs: Ports = UNDECLARED_INPUTS,
    outputs: Ports = UNDECLARED_OUTPUTS,
    attrs: Mapping[str, Any] | None = None,
    infer: Callable[..., Any] | None = None,
    by_value: Iterable[str] = (),
    stateful: bool = False,
    replace: bool = False,
) -> Callable[[_Function], _Function]:
    """Make the decorated NumPy function an operator, for graphs and as `ops.<Name>`.

    `prototype` comes from `read_prototypes`, or is a name with `inputs`, `outputs` and `attrs`.
    Ports are names (`bias?` is optional, `x*` dynamic), or a dict from those to dtypes. `attrs`
    maps names to defaults, or to types such as `int` and `list[float]` for required ones.

    The function gets an array for each input port and the attributes by keyword. `infer` gets
    TensorSpecs instead, with the data of the ports in `by_value`, and returns those of the outputs;
    without it, shapes are known only after a run. A function whose result does not follow from
    its arguments must be declared `stateful`.

    With `replace`, it takes the place of a built-in operator in graphs that are loaded from then
    on, and in `ops`. What it does not declare, it then has from that operator.

    >>> @custom_operator("Double", infer=lambda x: x)
    ... def double(x):
    ...     return 2 * x
    >>> ops.Double([1.0])
    array([2.], dtype=float32)
    """
    if not isinstance(prototype, Schema | str):
        raise ArgumentTypeError(f"prototype must be a Schema or a name, got {prototype!r}")
    name = prototype if isinstance(prototype, str) else prototype.name
    built_in = _built_in(name, replace)
    model = built_in if replace else None
    inherits = model if isinstance(prototype, str) and attrs is None else None
    with blaming(name):
        if not (infer is None or callable(infer)):
            raise ArgumentTypeError(f"infer must be a function, got {infer!r}")
        if isinstance(prototype, str):
            prototype = declared(name, inputs, outputs, attrs, model.schema if model else None)
        if not prototype.outputs:  # it works in place, and the function returns what it changed
            changed = Output("changed", ALL, dynamic=True)
            prototype = Schema.of(name, prototype.inputs, [changed], [*prototype.attrs.values()])
        schema = with_values(prototype, set(accept_names("by_value", by_value)))
    adapted = calling.taking_what_it_names if inherits else lambda function: function
    if infer:
        rule = partial(calling.checked_infer, schema, adapted(infer))
    elif inherits and inputs is UNDECLARED_INPUTS and outputs is UNDECLARED_OUTPUTS:
        rule = partial(calling.inherited_infer, inherits, schema)
    else:
        rule = partial(calling.guessed_outputs, schema)

    def declare(function: _Function) -> _Function:
        if not callable(function):
            raise ArgumentTypeError(f"{name}: only a function can be decorated, got {function!r}")
        reference = partial(calling.checked_call, adapted(function), stateful)
        operator = Operator(
            schema,
            "custom",
            inspect.getdoc(function) or "A custom operator.",
            Grade.CUSTOM,
            generation=Generation.REPLACEMENT if built_in else Generation.MAIN,
            infer=rule,
            reference=reference,
            widen=False,
            new_state=(lambda **_: object()) if stateful else None,
            plan=None if infer else partial(calling.OpenPlan, reference),
        )
        _register(operator)
        return function

    return declare


def _built_in(name: str, replace: bool) -> Operator | None:
    """The operator that is to be replaced, if there is one."""
    if name in FORMS or name in STRUCTURAL_TYPES:
        raise ArgumentError(f"{name} is part of the structure of graphs, and cannot be redefined")
    found = [x for x in registry.operators(fused=True) if x.name == name]
    found = [
        x for x in found if x.grade is not Grade.CUSTOM and x.generation is not Generation.FUSED
    ]
    if not replace:
        if name in _RESERVED.read_text().split():
            raise ArgumentError(f"{name} is built in; choose another name, or pass replace=True")
        found = [each for each in found if each.public]
    return min(found, key=lambda x: x.generation is not Generation.MAIN, default=None)


def _register(operator: Operator) -> None:
    for existing in registry.generations(operator.name):
        if existing.grade is Grade.CUSTOM:
            registry.unregister(existing.label)
    vars(ops).pop(operator.name, None)
    registry.register(operator)
