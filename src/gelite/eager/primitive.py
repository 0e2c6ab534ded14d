"""Operator instances: checked attributes, and state for the operators that have any."""

import copy
from dataclasses import replace
from typing import Any

from gelite.core.call import resolve
from gelite.core.data.arguments import accept_inputs
from gelite.core.data.arrays import as_array
from gelite.core.declaration.operator import Generation, Operator
from gelite.core.declaration.registry import generations, lookup
from gelite.core.declaration.schema import Schema, python_name
from gelite.core.errors import ArgumentTypeError, UnsupportedError, blaming
from gelite.core.tensor_spec import TensorSpec
from gelite.eager.dispatch import dispatcher_of
from gelite.eager.functions import bind_inputs


class Primitive:
    """An instance of an operator; make one with `gelite.primitive`.

    Its attributes read and write as Python attributes, and are checked whenever they are set.
    Setting one restarts a stateful operator. What the state offers, such as a random stream's
    `position`, is offered here too. Instances can be copied and pickled.
    """

    _label: str
    _attrs: dict[str, Any]
    _state: Any

    def __init__(self, label: str, /, **attrs: Any) -> None:
        vars(self)["_label"] = label
        self._adopt(attrs)

    @property
    def schema(self) -> Schema:
        return self._operator.schema

    def __call__(self, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any:
        """Run the operator, continuing from the state that earlier calls left."""
        by_port = bind_inputs(self.schema, inputs, named_inputs)
        dispatcher = dispatcher_of(self._operator)
        return dispatcher.call(by_port, tuple(self._attrs.values()), out, self._state)

    def infer(self, *inputs: Any, **named_inputs: Any) -> Any:
        """The outputs' specs from the inputs'. An input that fixes a shape may be given as data."""
        by_port = bind_inputs(self.schema, inputs, named_inputs)
        with blaming(self.schema.name):
            accepted = accept_inputs(self.schema, by_port, _spec_or_array)
        call = resolve(self._operator, tuple(map(_as_spec, accepted)), self._attrs)
        return dispatcher_of(self._operator).package(call.outputs)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in self._attrs:
                return self._attrs[name]
            if hasattr(self._state, name):
                return getattr(self._state, name)
        raise AttributeError(f"this primitive has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._attrs and isinstance(getattr(type(self._state), name, None), property):
            with blaming(self.schema.name):
                setattr(self._state, name, value)
        else:
            self._adopt({**self._attrs, name: value})

    def __copy__(self) -> "Primitive":
        return copy.deepcopy(self)  # a copy that shared the state would move the original's

    def __dir__(self) -> list[str]:
        offered = (name for name in dir(self._state) if not name.startswith("_"))
        return [*super().__dir__(), *self._attrs, *offered]

    def __repr__(self) -> str:
        attrs = "".join(f", {name}={value!r}" for name, value in self._attrs.items())
        return f"primitive({self._label!r}{attrs})"

    @property
    def _operator(self) -> Operator:
        return lookup(self._label)

    def _adopt(self, given: dict[str, Any]) -> None:
        operator = self._operator
        with blaming(operator.name):
            attrs = operator.schema.accept_attrs(given)
            keywords = {python_name(name): value for name, value in attrs.items()}
            state = operator.new_state(**keywords) if operator.new_state else None
        vars(self).update(_attrs=attrs, _state=state)


def primitive(name: str, /, *, legacy: bool = False, **attrs: Any) -> Primitive:
    """An instance of the operator `name`; `legacy` selects the older twin of that name.

    >>> lrn = primitive("LRN", depth_radius=2)
    >>> lrn.infer(TensorSpec((-1, 96, 55, 55), "float16"))
    TensorSpec((-1, 96, 55, 55), 'float16')
    """
    return Primitive(_public(name, legacy).label, **attrs)


def schema(name: str, *, legacy: bool = False) -> Schema:
    """The signature of the operator `name`; `legacy` selects the older twin of that name.

    >>> [port.name for port in schema("LayerNorm").outputs]
    ['y', 'mean', 'variance']
    """
    declared = _public(name, legacy).schema
    return replace(declared, outputs=declared.returned)


def _public(name: str, legacy: bool) -> Operator:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"an operator's name must be a string, got {name!r}")
    found = lookup(name)
    if found.generation is Generation.MAIN:
        found = generations(name)[0]  # which a plugin may have replaced
    if not found.public:
        raise UnsupportedError(f"unknown operator {name!r}")
    if not legacy:
        return found
    for twin in generations(name):
        if twin.generation is Generation.LEGACY:
            return twin
    raise UnsupportedError(f"{name} has no legacy twin")


def _spec_or_array(name: str, value: Any) -> Any:
    return value if isinstance(value, TensorSpec) else as_array(name, value)


def _as_spec(given: Any) -> Any:
    if isinstance(given, tuple):
        return tuple(map(_as_spec, given))
    if given is None or isinstance(given, TensorSpec):
        return given
    return TensorSpec.of(given, keep_value=True)
