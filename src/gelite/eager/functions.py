"""The Python function of an operator, made from its declaration."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import attrs_key
from gelite.core.declaration.operator import Generation, Operator
from gelite.core.declaration.pages import page
from gelite.core.declaration.schema import Schema, python_name
from gelite.core.errors import ArgumentTypeError
from gelite.core.settings import current_backend
from gelite.core.system.lru import LRU
from gelite.eager.dispatch import PLANS_PER_OPERATOR, dispatcher_of

# Written out and compiled, because Python binds arguments several times faster than code could.
# It accepts anything, so that a wrong call is refused with a gelite.Error like every other.
_SOURCE = """\
def function({inputs}*_extra, {attrs}out=None, **_unknown):
    if _extra or _unknown:
        _refuse(_extra, _unknown)
    {short_cut}
    return _call(({input_names}), ({attr_names}), out)
"""
# Plain arrays go straight to the function that earlier ones of their shapes and dtypes got.
_SHORT_CUT = """if out is None {are_arrays}:
        _key = _backend(), {attrs_key}, {signatures}
        _run = _peek(_key) or _put(_key, _specialised(({input_names}), ({attr_names})))
        return _run({input_names})"""


@cache
def function_of(operator: Operator) -> Callable[..., Any]:
    """`ops.<Name>`: inputs in order or by name, attributes by keyword, and `out`."""
    schema = operator.schema
    inputs = [python_name(port.name) for port in schema.inputs]
    attrs = [python_name(name) for name in schema.attrs]
    module = "gelite.ops"
    if operator.generation is not Generation.MAIN:
        module += f".{operator.generation}"
    dispatcher = dispatcher_of(operator)
    specialised: LRU[Callable[..., Any]] = LRU(PLANS_PER_OPERATOR)
    namespace: dict[str, Any] = {
        "__name__": module,
        "_call": dispatcher.call,
        "_refuse": lambda extra, unknown: _refuse(schema, extra, unknown),
        "_specialised": dispatcher.specialised,
        "_peek": specialised.peek,
        "_put": specialised.put,
        "_backend": current_backend.get,
        "_attrs_key": attrs_key,
        "_type": type,
        "_ndarray": np.ndarray,
        **{f"_default_{python_name(name)}": attr.default for name, attr in schema.attrs.items()},
    }
    signature = signature_of(schema)  # first, as it refuses names that are no identifiers
    names = {
        "input_names": "".join(f"{name}, " for name in inputs),
        "attr_names": "".join(f"{name}, " for name in attrs),
    }
    source = _SOURCE.format(
        inputs="".join(f"{name}=None, " for name in inputs),
        attrs="".join(f"{name}=_default_{name}, " for name in attrs),
        short_cut=_short_cut(operator, attrs, names),
        **names,
    )
    exec(compile(source, f"<{module}.{schema.name}>", "exec"), namespace)
    function = namespace["function"]
    function.__name__ = function.__qualname__ = schema.name
    function.__doc__ = page(operator)
    function.__signature__ = signature
    return function  # type: ignore[no-any-return]


def _short_cut(operator: Operator, attrs: list[str], names: dict[str, str]) -> str:
    if operator.stateful or any(port.dynamic for port in operator.schema.inputs):
        return ""
    are_arrays = signatures = ""
    for port in operator.schema.inputs:
        x = python_name(port.name)
        is_array = f"_type({x}) is _ndarray"
        signature = f"{x}.shape, {x}.dtype" + f", {x}.tobytes()" * port.by_value
        are_arrays += f" and ({x} is None or {is_array})" if port.optional else f" and {is_array}"
        signatures += f"{x} is None or ({signature}), " if port.optional else f"{signature}, "
    are_defaults = " and ".join(f"{name} is _default_{name}" for name in attrs) or "True"
    key = f"{are_defaults} or _attrs_key(({names['attr_names']}))"
    return _SHORT_CUT.format(are_arrays=are_arrays, attrs_key=key, signatures=signatures, **names)


def signature_of(schema: Schema) -> inspect.Signature:
    Parameter = inspect.Parameter
    last_required = max((i for i, p in enumerate(schema.inputs) if not p.optional), default=-1)
    inputs = [
        Parameter(
            python_name(port.name),
            Parameter.POSITIONAL_OR_KEYWORD,
            default=None if index > last_required else Parameter.empty,
        )
        for index, port in enumerate(schema.inputs)
    ]
    attrs = [
        Parameter(
            python_name(attr.name),
            Parameter.KEYWORD_ONLY,
            default=Parameter.empty if attr.required else attr.default,
        )
        for attr in schema.attrs.values()
    ]
    return inspect.Signature(
        [*inputs, *attrs, Parameter("out", Parameter.KEYWORD_ONLY, default=None)]
    )


def bind_inputs(schema: Schema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """One entry for each input port, from inputs given in order or by name."""
    names = [python_name(port.name) for port in schema.inputs]
    unknown = {name: value for name, value in kwargs.items() if name not in names[len(args) :]}
    if len(args) > len(names) or unknown:
        _refuse(schema, args[len(names) :], unknown)
    return (*args, *(kwargs.get(name) for name in names[len(args) :]))


def _refuse(schema: Schema, extra: tuple[Any, ...], unknown: dict[str, Any]) -> None:
    inputs = ", ".join(port.name for port in schema.inputs) or "none"
    if extra:
        raise ArgumentTypeError(
            f"{schema.name}: got {len(schema.inputs) + len(extra)} positional arguments, but the "
            f"inputs are: {inputs}; attributes go by keyword"
        )
    raise ArgumentTypeError(
        f"{schema.name}: unexpected argument {next(iter(unknown))!r}; the inputs are: {inputs}; "
        f"the attributes are: {', '.join(schema.attrs) or 'none'}"
    )
