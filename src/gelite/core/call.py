"""A use of an operator, checked as far as it can be without data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gelite.core.declaration.formula import Formula, NoFormula, trace
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.schema import Input, Output, Schema, python_name
from gelite.core.dtypes import Array, DType, as_dtype, listed
from gelite.core.errors import ArgumentError, ArgumentTypeError, blaming
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import UNKNOWN_RANK, NotKnownYet, TensorSpec

T = TypeVar("T")

# One entry for each input port: a tensor, None if it is absent, or a tuple if it is dynamic.
ByPort: TypeAlias = tuple[T | tuple[T, ...] | None, ...]


@dataclass(frozen=True, eq=False)
class Call:
    """An operator with its input specs, complete attributes and inferred outputs.

    For a variant, `base` is the same call on the operator that does the work.
    """

    operator: Operator
    inputs: ByPort[TensorSpec]
    attrs: Mapping[str, Any]
    outputs: tuple[TensorSpec, ...]
    base: "Call | None" = None

    @property
    def keywords(self) -> dict[str, Any]:
        """The attributes as keyword arguments."""
        return _keywords(self.attrs)

    @property
    def ready(self) -> bool:
        """Whether it can be planned: the input shapes are known, and the `by_value` data."""
        return all(
            spec.known and not (port.by_value and spec.value is None)
            for port, given in zip(self.operator.schema.inputs, self.inputs, strict=True)
            for spec in present(given)
        )

    @property
    def symbolic(self) -> bool:
        """Whether it holds symbolic dimensions."""
        return any(spec and spec.shape_env for spec in (*flatten(self.inputs), *self.outputs))

    @property
    def updated_inputs(self) -> list[int | None]:
        """For each output, the flat position of the mutable input that it is, or None."""
        schema = self.operator.schema
        positions = self.by_port(range(len(flatten(self.inputs))))
        mutable = {
            port.name: flatten([at])
            for port, given, at in zip(schema.inputs, self.inputs, positions, strict=True)
            if port.mutable and given is not None
        }
        spare = len(self.outputs) - len(schema.outputs)
        return [
            position
            for port in schema.outputs
            for position in mutable.get(port.name, [None] * (1 + spare * port.dynamic))
        ]

    def formula(self) -> Formula | None:
        """The arithmetic of an elementwise call, on the inputs that are present."""
        if self.operator.formula is None:
            return None
        dtypes = [
            tuple(x.dtype for x in port) if isinstance(port, tuple) else port and port.dtype
            for port in self.inputs
        ]
        try:
            return trace(self.operator.formula, dtypes, self.keywords)
        except NoFormula:
            return None

    def by_port(self, flat: Sequence[Any]) -> tuple[Any, ...]:
        """Undo `flatten`."""
        items = iter(flat)
        return tuple(
            tuple(islice(items, len(port))) if isinstance(port, tuple) else next(items)
            for port in self.inputs
        )

    def new_state(self) -> Any:
        """The state of a fresh instance, or None if the operator keeps none."""
        factory = self.operator.new_state
        return factory(**self.keywords) if factory else None


def flatten(by_port: Iterable[Any]) -> tuple[Any, ...]:
    """The inputs in a row: dynamic ports spread out, and absent ones still holding their place."""
    flat: list[Any] = []
    for port in by_port:
        if isinstance(port, tuple):
            flat += port
        else:
            flat.append(port)
    return tuple(flat)


def present(port: Any) -> tuple[Any, ...]:
    """The inputs at one port."""
    return port if isinstance(port, tuple) else () if port is None else (port,)


def map_inputs(function: Callable[[Any], Any], by_port: Iterable[Any]) -> tuple[Any, ...]:
    """The same ports, with `function` of each input that is present."""
    return tuple([
        tuple(map(function, x)) if isinstance(x, tuple) else None if x is None else function(x)
        for x in by_port
    ])  # fmt: skip


def specs_of(schema: Schema, inputs: ByPort[Array]) -> ByPort[TensorSpec]:
    """The specs of arrays, with a private copy of the data for the ports that are `by_value`."""

    def spec(port: Input, given: Any) -> Any:
        if isinstance(given, tuple):
            return tuple(spec(port, item) for item in given)
        if given is None:
            return None
        if port.by_value:
            return TensorSpec.of(given.copy(), keep_value=True)
        return TensorSpec.of(given)

    return tuple(map(spec, schema.inputs, inputs))


def resolve(operator: Operator, inputs: ByPort[TensorSpec], attrs: Mapping[str, Any]) -> Call:
    """Check a use of `operator` and infer its outputs. Trailing absent inputs may be left out."""
    with blaming(operator.name):
        return _resolve(operator, inputs, attrs)


def _resolve(operator: Operator, inputs: ByPort[TensorSpec], given: Mapping[str, Any]) -> Call:
    schema = operator.schema
    if len(inputs) > len(schema.inputs):
        raise ArgumentTypeError(f"there are {len(schema.inputs)} inputs, got {len(inputs)}")
    inputs = (*inputs, *[None] * (len(schema.inputs) - len(inputs)))
    attrs = {
        name: schema.attrs[name].as_stored(value)
        for name, value in schema.accept_attrs(given).items()
    }
    dtypes = _check_inputs(schema, inputs)
    try:
        if any(spec and spec.shape == UNKNOWN_RANK for spec in flatten(inputs)):
            raise NotKnownYet
        if operator.base and operator.translate:
            base_inputs, base_attrs = operator.translate(*inputs, **_keywords(attrs))
            base = _resolve(operator.base, tuple(map(_as_spec, base_inputs)), base_attrs)
            return Call(operator, inputs, attrs, base.outputs, base)
        assert operator.infer is not None
        inferred = operator.infer(*inputs, **_keywords(attrs))
    except NotKnownYet:
        inferred = [_of_any_rank(port, dtypes, attrs) for port in schema.outputs]
    outputs = (inferred,) if isinstance(inferred, TensorSpec) else tuple(inferred)
    if any(spec.rank > MAX_RANK for spec in outputs):
        raise ArgumentError(f"a result may have at most {MAX_RANK} dimensions")
    return Call(operator, inputs, attrs, outputs)


def _check_inputs(schema: Schema, inputs: ByPort[TensorSpec]) -> dict[str, DType]:
    """Refuse missing inputs and wrong dtypes; return the dtype at each port that is fed."""
    dtypes: dict[str, DType] = {}
    for port, given in zip(schema.inputs, inputs, strict=True):
        if given is None and not port.optional:
            raise ArgumentTypeError(f"input {port.name} is required")
        if given is not None and isinstance(given, tuple) != port.dynamic:
            wanted = "a list of tensors" if port.dynamic else "one tensor"
            raise ArgumentTypeError(f"{port.name} must be {wanted}")
        for spec in present(given):
            if spec.dtype not in port.dtypes and not port.is_placeholder(spec):
                raise wrong_dtype(port, spec.dtype)
            if spec.rank > MAX_RANK:
                raise ArgumentError(f"{port.name} may have at most {MAX_RANK} dimensions")
            dtypes.setdefault(port.name, spec.dtype)
    for port, given in zip(schema.inputs, inputs, strict=True):
        if port.like in dtypes:
            for spec in present(given):
                if spec.dtype != dtypes[port.like] and spec.dtype not in port.also:
                    other = f", or be {listed(port.also)}" if port.also else ""
                    raise ArgumentTypeError(
                        f"{port.name} must have the dtype of {port.like}, "
                        f"{dtypes[port.like].name}{other}, got {spec.dtype.name}"
                    )
    return dtypes


def wrong_dtype(port: Input, dtype: DType) -> ArgumentTypeError:
    return ArgumentTypeError(f"{port.name} must be {listed(port.dtypes)}, got {dtype.name}")


def _keywords(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {python_name(name): value for name, value in attrs.items()}


def _as_spec(given: Any) -> Any:
    return TensorSpec.of(given, keep_value=True) if isinstance(given, np.ndarray) else given


def _of_any_rank(port: Output, dtypes: Mapping[str, DType], attrs: Mapping[str, Any]) -> TensorSpec:
    """An output that the rule could not infer, with the dtype that the declaration implies."""
    if port.typed_by:
        return TensorSpec(UNKNOWN_RANK, as_dtype(attrs[port.typed_by]))
    named = (value for value in attrs.values() if isinstance(value, np.dtype))
    implied = dtypes.get(port.like or "", next(named, port.dtypes[0]))
    return TensorSpec(UNKNOWN_RANK, implied)
