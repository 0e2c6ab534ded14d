"""Records calls of operators on tensors that have no data yet.

Note: one tracer
----------------
Compositions, `GraphBuilder` and every front end write their work in the same way:

    first, second = op.outputs("Split", axis, x, num_split=2)
    y = first * op.Sigmoid(second)

`op` checks each call against its operator's declaration, infers the outputs, and hands the call to
the `Tracer` that is recording. A subclass decides what to keep: the parts of a composition, or the
nodes of a graph. A Python number or list takes the dtype of the tensor that its port is tied to.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gelite.core.call import ByPort, Call, flatten, map_inputs, resolve
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.registry import lookup
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import DType, canonical, float32, float64, is_float, round_to
from gelite.core.sizes import array_of_sizes
from gelite.core.tensor_spec import HasSpec, TensorSpec

_recording: ContextVar["Tracer"] = ContextVar("recording")


def _binary(label: str, *, swapped: bool = False) -> Callable[["Traced", Any], "Traced"]:
    return lambda self, other: op(label, other, self) if swapped else op(label, self, other)


@dataclass(frozen=True, eq=False)
class Traced(HasSpec):
    """A tensor that a tracer has recorded. It has Python's arithmetic and order comparisons.

    It is output `index` of `producer`, which is the tracer's own record.
    """

    spec: TensorSpec
    producer: Any = field(repr=False)
    index: int = 0

    def astype(self, dtype: DType) -> "Traced":
        return self if dtype == self.dtype else op.Cast(self, dst_type=dtype)

    def __neg__(self) -> "Traced":
        return op.Neg(self)

    __array_ufunc__ = None  # so that `array * traced` comes here too
    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("RealDiv"), _binary("RealDiv", swapped=True)
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")


class Tracer(ABC):
    """Receives the calls that `op` and `constant` make while it is recording."""

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)

    def call(
        self, operator: Operator, given: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[Traced, ...]:
        """Record a call, whose inputs are by port, and return all its outputs."""
        ports = operator.schema.inputs
        fed = {
            port.name: tuple(x) if port.dynamic else x
            for port, x in zip(ports, given, strict=False)
            if x is not None
        }
        inputs = tuple(self._accept(port, fed.get(port.name), ports, fed) for port in ports)
        call = self.resolve(operator, map_inputs(lambda x: x.spec, inputs), attrs)
        return self.record(call, flatten(inputs))

    def constant(self, value: Any, dtype: DType | None = None) -> Traced:
        """`value` as a tensor. Without `dtype`, Python's ints are int64 and its floats float32."""
        if dtype is None:
            dtype = canonical(np.asarray(value).dtype)
            if dtype == float64 and not isinstance(value, np.ndarray | np.generic):
                dtype = float32
        if isinstance(value, np.ndarray) and canonical(value.dtype) == dtype:
            array = value
        elif is_float(dtype):
            array = round_to(np.array(value, float64), dtype)
        else:
            array = array_of_sizes(value, dtype)
        return self.record_constant(TensorSpec(array.shape, dtype, array), value)

    def resolve(
        self, operator: Operator, inputs: ByPort[TensorSpec], attrs: Mapping[str, Any]
    ) -> Call:
        return resolve(operator, inputs, attrs)

    @abstractmethod
    def record(self, call: Call, inputs: Sequence[Traced | None]) -> tuple[Traced, ...]:
        """Keep a call, whose `inputs` are flat, and return its outputs."""

    @abstractmethod
    def record_constant(self, spec: TensorSpec, unrounded: Any) -> Traced:
        """Keep a constant, which is the value of `spec`."""

    def _accept(self, port: Input, x: Any, ports: Sequence[Input], fed: Mapping[str, Any]) -> Any:
        if port.dynamic:
            single = replace(port, dynamic=False)
            return tuple(self._accept(single, item, ports, fed) for item in x or ())
        if x is None or isinstance(x, Traced):
            return x
        leader = port.like or port.name
        tied = flatten(fed.get(p.name) for p in ports if leader in (p.name, p.like))
        dtype = next((each.dtype for each in tied if isinstance(each, Traced)), None)
        if dtype is None and canonical(np.asarray(x).dtype) not in port.dtypes:
            dtype = port.dtypes[0]
        return self.constant(x, dtype)


def current_tracer() -> Tracer:
    return _recording.get()


def constant(value: Any, dtype: DType | None = None) -> Traced:
    """`Tracer.constant`, of the tracer that is recording."""
    return current_tracer().constant(value, dtype)


class _Operators:
    """`op.Add(x, 1)` and `op("later.Scale", x, ...)` record a call, and give its first output."""

    def __call__(self, label: str, /, *inputs: Any, **attrs: Any) -> Traced:
        return self.outputs(label, *inputs, **attrs)[0]

    def __getattr__(self, label: str) -> Callable[..., Traced]:
        return partial(self, label)

    def outputs(self, label: str, /, *inputs: Any, **attrs: Any) -> tuple[Traced, ...]:
        """Record a call, and give all its outputs."""
        return current_tracer().call(lookup(label), inputs, attrs)


op = _Operators()
