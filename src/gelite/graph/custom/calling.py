"""Calls a plugin's functions, and trusts nothing that they return."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import numpy as np

from gelite.core.call import Call, flatten, map_inputs, resolve
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.schema import Output, Schema, python_name
from gelite.core.dtypes import (
    Array,
    DType,
    canonical,
    float32,
    float64,
    is_float,
    is_integer,
    listed,
    round_to,
)
from gelite.core.errors import ArgumentError, ArgumentTypeError, Error
from gelite.core.plan import FunctionPlan, Tensors
from gelite.core.tensor_spec import UNKNOWN_RANK, NotKnownYet, TensorSpec


def checked_call(
    function: Callable[..., Any], stateful: bool, /, *arrays: Any, **attrs: Any
) -> tuple[Array, ...]:
    if stateful:
        del attrs["state"]
    returned = _guarded(function, map_inputs(_private, arrays), attrs)
    values = returned if isinstance(returned, tuple | list) else (returned,)
    if not all(isinstance(x, np.ndarray | np.generic | int | float | complex) for x in values):
        raise ArgumentTypeError(f"the function must return arrays, got {type(returned).__name__}")
    return tuple(map(np.array if stateful else np.asarray, values))  # it may return its state


def checked_infer(
    schema: Schema, infer: Callable[..., Any], /, *inputs: Any, **attrs: Any
) -> tuple[TensorSpec, ...]:
    schema.output_dtypes(_fed_dtypes(schema, inputs))
    returned = _guarded(infer, inputs, attrs)
    specs = tuple(returned) if isinstance(returned, list | tuple) else (returned,)
    counted = len(specs) == len(schema.outputs) or any(port.dynamic for port in schema.outputs)
    if not counted or not all(isinstance(spec, TensorSpec) for spec in specs):
        raise ArgumentTypeError(f"infer must return a TensorSpec for each output, got {returned!r}")
    return specs


def inherited_infer(built_in: Operator, schema: Schema, /, *inputs: Any, **attrs: Any) -> Any:
    """The rule of the operator that is replaced, for the calls which that one takes."""
    try:
        return resolve(built_in, inputs, {x: attrs[python_name(x)] for x in schema.attrs}).outputs
    except Error:
        return guessed_outputs(schema, *inputs, **attrs)


def guessed_outputs(schema: Schema, /, *inputs: Any, **attrs: Any) -> tuple[TensorSpec, ...]:
    """Outputs of unknown shape. Each has the first dtype that it may: that of the input that it is
    declared like, of a Type attribute, or of any input."""
    fed = _fed_dtypes(schema, inputs)
    rows = schema.output_dtypes(fed)
    named = [value for value in attrs.values() if isinstance(value, np.dtype)]
    specs = []
    for at, port in enumerate(schema.outputs):
        allowed = [row[at] for row in rows] or port.dtypes
        like = [fed[port.like]] if port.like in fed else []
        choices = (*like, *named, *fed.values(), *allowed)
        specs.append(TensorSpec(UNKNOWN_RANK, next(x for x in choices if x in allowed)))
    return tuple(specs)


def _fed_dtypes(schema: Schema, inputs: Sequence[Any]) -> dict[str, DType]:
    return {
        port.name: canonical(given[0].dtype)
        for port, tensors in zip(schema.inputs, inputs, strict=True)
        if (given := [x for x in flatten([tensors]) if x is not None])
    }


def taking_what_it_names(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which need not list attributes that it did not declare itself."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # a function of C
        return function
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return function

    @wraps(function)
    def call(*inputs: Any, **attrs: Any) -> Any:
        return function(*inputs, **{name: x for name, x in attrs.items() if name in parameters})

    return call


class OpenPlan(FunctionPlan):
    """For a function without a shape rule. A result is rounded to the dtype that was guessed for
    it if that is of its kind, and otherwise the function knows better."""

    def __init__(self, function: Callable[..., Any], call: Call) -> None:
        super().__init__(call, function)
        self.runs_reference = True

    def _as_inferred(self, returned: Any) -> Tensors:
        ports, specs = self.call.operator.schema.outputs, self.call.outputs
        if all(spec.shape != UNKNOWN_RANK for spec in specs):
            return super()._as_inferred(returned)
        spare = len(returned) - len(ports)
        if spare < -1 or (spare and not any(port.dynamic for port in ports)):
            raise ArgumentError(
                f"the function must return {len(ports)} arrays, got {len(returned)}"
            )
        guesses = [
            (port, spec.dtype)
            for port, spec in zip(ports, specs, strict=True)
            for _ in range(1 + spare * port.dynamic)
        ]
        pairs = zip(returned, guesses, strict=True)
        return tuple(round_to(x, _settled(canonical(x.dtype), *guess)) for x, guess in pairs)


def _settled(returned: DType, port: Output, guess: DType) -> DType:
    # NumPy makes float64 of integers, where a device would make float32.
    for dtype in (guess, float32 if returned == float64 else returned, *port.dtypes):
        if dtype in port.dtypes and _kind(dtype) == _kind(returned):
            return dtype
    raise ArgumentTypeError(
        f"{port.name} must be {listed(port.dtypes)}, but the function returned {returned.name}"
    )


def _kind(dtype: DType) -> str:
    return "f" if is_float(dtype) else "i" if is_integer(dtype) else dtype.kind


def _private(array: Array) -> Array:
    """An input that the function cannot change, and may keep: a graph reuses its buffers."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    array = array.copy() if array.flags.writeable or owner.flags.writeable else array.view()
    array.flags.writeable = False
    return array


def _guarded(function: Callable[..., Any], inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    try:
        return function(*inputs, **attrs)
    except (Error, NotKnownYet, MemoryError):
        raise
    except Exception as error:
        name = getattr(function, "__name__", "the function")
        raise ArgumentError(f"{name} raised {type(error).__name__}: {error}") from error
