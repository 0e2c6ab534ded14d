"""Operators that users define with a NumPy function."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from gelite import ops
from gelite.core import registry
from gelite.core.attributes import REQUIRED, Attr, Kind
from gelite.core.call import flatten
from gelite.core.dtypes import ALL, Array, DType, DTypes, as_dtype, canonical, is_float, is_integer
from gelite.core.errors import ArgumentError, ArgumentTypeError, Error, blaming
from gelite.core.operator import Grade, Operator
from gelite.core.schema import Input, Output, Schema
from gelite.core.tensor_spec import UNKNOWN_RANK, NotKnownYet, TensorSpec

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Ports: TypeAlias = Sequence[str] | Mapping[str, Any]

_KINDS = {
    bool: Kind.BOOL,
    int: Kind.INT,
    float: Kind.FLOAT,
    str: Kind.STRING,
    np.dtype: Kind.TYPE,
    np.ndarray: Kind.TENSOR,
}


def custom_operator(
    prototype: Schema | str,
    *,
    inputs: _Ports = ("x",),
    outputs: _Ports = ("y",),
    attrs: Mapping[str, Any] | None = None,
    infer: Callable[..., Any] | None = None,
    by_value: Iterable[str] = (),
    stateful: bool = False,
) -> Callable[[_Function], _Function]:
    """Make the decorated NumPy function an operator, for graphs and as `ops.<Name>`.

    `prototype` comes from `read_prototypes`, or is a name with `inputs`, `outputs` and `attrs`.
    Ports are names (`bias?` is optional, `x*` dynamic), or a dict from those to dtypes. `attrs`
    maps names to defaults, or to types such as `int` and `list[float]` for required ones.

    The function gets an array for each input port and the attributes by keyword. `infer` gets
    TensorSpecs instead, with the data of the ports in `by_value`, and returns those of the outputs;
    without it, shapes are known only after a run. A function whose result does not follow from
    its arguments must be declared `stateful`.

    >>> @custom_operator("Double", infer=lambda x: x)
    ... def double(x):
    ...     return 2 * x
    >>> ops.Double([1.0])
    array([2.], dtype=float32)
    """
    if isinstance(prototype, str):
        with blaming(prototype):
            prototype = _declared(prototype, inputs, outputs, attrs or {})
    elif not isinstance(prototype, Schema):
        raise ArgumentTypeError(f"prototype must be a Schema or a name, got {prototype!r}")
    with blaming(prototype.name):
        schema = _with_values(prototype, set(by_value))
        if infer is None and any(port.dynamic for port in schema.outputs):
            raise ArgumentError("infer is required, to say how many dynamic outputs there are")
    rule = partial(_guess, schema) if infer is None else partial(_checked_infer, schema, infer)

    def declare(function: _Function) -> _Function:
        def reference(*arrays: Any, **keywords: Any) -> tuple[Array, ...]:
            if stateful:
                del keywords["state"]
            returned = _guarded(function, tuple(map(_read_only, arrays)), keywords)
            specs = None if infer else _guess(schema, *arrays, **keywords)
            return _checked_results(returned, specs)

        doc = inspect.getdoc(function) or "A custom operator."
        new_state = (lambda **_: object()) if stateful else None
        operator = Operator(schema, "custom", doc, Grade.CUSTOM, infer=rule, reference=reference)
        _register(replace(operator, widen=False, new_state=new_state))
        return function

    return declare


def _register(operator: Operator) -> None:
    for existing in registry.generations(operator.name):
        if existing.grade is not Grade.CUSTOM:
            raise ArgumentError(
                f"{operator.name} is built in; a custom operator needs another name"
            )
        registry.unregister(existing.label)
        vars(ops).pop(operator.name, None)
    registry.register(operator)


def _declared(name: str, inputs: _Ports, outputs: _Ports, attrs: Mapping[str, Any]) -> Schema:
    schema = Schema.of(
        name,
        [
            Input(port.rstrip("?*"), dtypes, optional="?" in port, dynamic="*" in port)
            for port, dtypes in _ports(inputs)
        ],
        [Output(port.rstrip("*"), dtypes, dynamic="*" in port) for port, dtypes in _ports(outputs)],
        [_attr(*item) for item in attrs.items()],
    )
    parameters = [*(port.name for port in schema.inputs), *schema.attrs]
    for word in (name, *parameters, *(port.name for port in schema.outputs)):
        if not word.isidentifier():
            raise ArgumentError(f"a name must be an identifier, got {word!r}")
    if len({*parameters, "out"}) <= len(parameters):
        raise ArgumentError(
            f"inputs and attributes need distinct names, not 'out'; got {parameters}"
        )
    return schema


def _ports(ports: _Ports) -> list[tuple[str, DTypes]]:
    if not isinstance(ports, Mapping):
        return [(name, ALL) for name in ([ports] if isinstance(ports, str) else ports)]
    return [
        (name, tuple(map(as_dtype, given if isinstance(given, list | tuple) else [given])) or ALL)
        for name, given in ports.items()
    ]


def _attr(name: str, given: Any) -> Attr:
    required = isinstance(given, type) or get_origin(given) is not None
    try:
        attr = Attr(name, _kind(given))
    except (StopIteration, ValueError, IndexError):
        raise ArgumentTypeError(f"attribute {name} cannot be declared as {given!r}") from None
    return replace(attr, default=REQUIRED if required else attr.accept(given))


def _kind(given: Any) -> Kind:
    if isinstance(given, list | tuple):
        return Kind(f"List{_kind(given[0] if given else int).value}")
    if get_origin(given) is list:
        return Kind(f"List{_kind(get_args(given)[0]).value}")
    kind = given if isinstance(given, type) else type(given)
    return next(found for base, found in _KINDS.items() if issubclass(kind, base))


def _with_values(schema: Schema, by_value: set[str]) -> Schema:
    if unknown := by_value - {port.name for port in schema.inputs}:
        raise ArgumentError(f"by_value must name inputs, got {sorted(unknown)}")
    inputs = (replace(p, by_value=True) if p.name in by_value else p for p in schema.inputs)
    return replace(schema, inputs=tuple(inputs))


def _guess(schema: Schema, /, *inputs: Any, **attrs: Any) -> tuple[TensorSpec, ...]:
    """Outputs of unknown shape. Each has the first dtype that it may: that of the input that it is
    declared like, of a Type attribute, or of any input."""
    fed = {
        port.name: canonical(given[0].dtype)
        for port, tensors in zip(schema.inputs, inputs, strict=True)
        if (given := [x for x in flatten([tensors]) if x is not None])
    }
    named = [value for value in attrs.values() if isinstance(value, np.dtype)]
    specs = []
    for port in schema.outputs:
        like = [fed[port.like]] if port.like in fed else []
        choices = (*like, *named, *fed.values(), *port.dtypes)
        specs.append(TensorSpec(UNKNOWN_RANK, next(x for x in choices if x in port.dtypes)))
    return tuple(specs)


def _checked_infer(
    schema: Schema, infer: Callable[..., Any], /, *inputs: Any, **attrs: Any
) -> tuple[TensorSpec, ...]:
    returned = _guarded(infer, inputs, attrs)
    specs = tuple(returned) if isinstance(returned, list | tuple) else (returned,)
    counted = len(specs) == len(schema.outputs) or any(port.dynamic for port in schema.outputs)
    if not counted or not all(isinstance(spec, TensorSpec) for spec in specs):
        raise ArgumentTypeError(f"infer must return a TensorSpec for each output, got {returned!r}")
    return specs


def _guarded(function: Callable[..., Any], inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    try:
        return function(*inputs, **attrs)
    except (Error, NotKnownYet, MemoryError):
        raise
    except Exception as error:
        name = getattr(function, "__name__", "the function")
        raise ArgumentError(f"{name} raised {type(error).__name__}: {error}") from error


def _read_only(port: Any) -> Any:
    if isinstance(port, tuple):
        return tuple(map(_read_only, port))
    if port is not None:
        port = port.view()
        port.flags.writeable = False
    return port


def _checked_results(returned: Any, guessed: Sequence[TensorSpec] | None) -> tuple[Array, ...]:
    values = returned if isinstance(returned, tuple | list) else (returned,)
    if not all(isinstance(x, np.ndarray | np.generic | int | float | complex) for x in values):
        raise ArgumentTypeError(f"the function must return arrays, got {type(returned).__name__}")
    arrays = tuple(map(np.asarray, values))
    for index, (array, spec) in enumerate(zip(arrays, guessed or (), strict=False)):
        if _family(array.dtype) != _family(spec.dtype):
            raise ArgumentTypeError(
                f"output {index} is taken to be {spec.dtype.name}, but the function returned "
                f"{array.dtype.name}; declare the output's dtype, or give infer"
            )
    return arrays


def _family(dtype: DType) -> str:
    return "f" if is_float(dtype) else "i" if is_integer(dtype) else canonical(dtype).kind
