"""Records the GE operators that lowerings call, and turns them into the nodes of a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gelite.backends import REFERENCE
from gelite.core.call import Call, flatten, resolve
from gelite.core.dtypes import Array, DType, canonical, float32, float64, is_float, round_to
from gelite.core.errors import Error
from gelite.core.operator import Operator
from gelite.core.registry import lookup
from gelite.core.schema import Input
from gelite.core.tensor_spec import UNKNOWN_RANK, NotKnownYet, Shape, TensorSpec
from gelite.graph.model.description import node_of
from gelite.graph.model.ir import Descriptor, Node, tensor_name
from gelite.graph.model.weights import constant_node
from gelite.graph.run.plans import plan_call

_LARGEST_FOLDED = 1024  # enough for the arithmetic of shapes

_current: ContextVar["Emitter"] = ContextVar("emitter")


@dataclass(eq=False)
class Part:
    """A GE node whose name, and so whose edges, are not settled yet."""

    node: Node
    inputs: tuple["Tensor | None", ...]
    emitter: "Emitter"
    operator: Operator | None = None
    name: str = ""
    origin: str = ""


def _binary(label: str, *, swapped: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: ge(label, other, self) if swapped else ge(label, self, other)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor of the graph being imported. It has Python's arithmetic and order comparisons."""

    spec: TensorSpec
    part: Part = field(repr=False)
    index: int = 0

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def ranked(self) -> bool:
        """Whether the rank is known. If not, asking for it or for the shape refuses the node."""
        return self.spec.shape != UNKNOWN_RANK

    @property
    def shape(self) -> Shape:
        """With -1 for each size that only a run will tell."""
        if not self.ranked:
            raise NotKnownYet("the rank of an input")
        return self.spec.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def value(self) -> Array | None:
        """The data of a constant, or of a small tensor that follows from constants and shapes."""
        return self.spec.value

    def ints(self) -> tuple[int, ...]:
        """The flattened `value`, for a lowering that cannot do without it."""
        if self.value is None:
            raise NotKnownYet("the values of an input")
        return self.spec.ints()

    def argument_of(self, kind: str, position: int = 0) -> "Tensor | None":
        """An input of the GE node that computes it, if that is of this type."""
        return self.part.inputs[position] if self.part.node.type == kind else None

    def astype(self, dtype: DType) -> "Tensor":
        return self if dtype == self.dtype else ge.Cast(self, dst_type=dtype)

    def __neg__(self) -> "Tensor":
        return ge.Neg(self)

    __array_ufunc__ = None
    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("RealDiv"), _binary("RealDiv", swapped=True)
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")


class Emitter:
    """The parts of one graph. In a subgraph, `captured` has what stands for each outer tensor.

    A subgraph may never run with the shapes that it is given, so it leaves their checks to the run.
    """

    def __init__(self, *, nested: bool = False) -> None:
        self._nested = nested
        self.parts: list[Part] = []
        self.captured: dict[Tensor, Tensor] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def add(
        self, node: Node, inputs: Sequence[Tensor | None], specs: Sequence[TensorSpec]
    ) -> tuple[Tensor, ...]:
        part = Part(node, tuple(x and self.own(x) for x in inputs), self)
        self.parts.append(part)
        return tuple(Tensor(spec, part, index) for index, spec in enumerate(specs))

    def input(self, spec: TensorSpec) -> Tensor:
        node = Node("", "Data", output_descs=(Descriptor(spec.shape, spec.dtype, name="y"),))
        return self.add(node, (), [spec])[0]

    def constant(self, array: Array) -> Tensor:
        return self.add(constant_node("", array), (), [TensorSpec.of(array, keep_value=True)])[0]

    def own(self, tensor: Tensor) -> Tensor:
        """`tensor` as this graph sees it: GE's edges do not cross from one graph to another."""
        if tensor.part.emitter is self:
            return tensor
        if tensor not in self.captured:
            value = tensor.value
            self.captured[tensor] = (
                self.input(tensor.spec) if value is None else self.constant(value)
            )
        return self.captured[tensor]

    def call(
        self, operator: Operator, given: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[Tensor, ...]:
        ports = operator.schema.inputs
        fed = {
            port.name: tuple(x) if port.dynamic else x
            for port, x in zip(ports, given, strict=False)
            if x is not None
        }
        inputs = [_accept(port, fed.get(port.name), ports, fed) for port in ports]
        specs = (tuple(x.spec for x in p) if isinstance(p, tuple) else p and p.spec for p in inputs)
        call = self._resolved(operator, tuple(specs), attrs)
        results = _folded(call) or [spec.with_shape(spec.shape) for spec in call.outputs]
        dynamic = any(port.dynamic for port in operator.schema.outputs)
        if dynamic and results and results[-1].shape == UNKNOWN_RANK:
            results += results[-1:] * (attrs.get("num_split", attrs.get("num", 0)) - len(results))
        outputs = self.add(node_of(call, results), flatten(inputs), results)
        self.parts[-1].operator = operator
        return outputs

    def _resolved(self, operator: Operator, specs: Any, attrs: Mapping[str, Any]) -> Call:
        try:
            return resolve(operator, specs, attrs)
        except Error:
            if not self._nested:
                raise
            return resolve(operator, tuple(map(_of_any_rank, specs)), attrs)

    def nodes(self) -> tuple[Node, ...]:
        return tuple(
            replace(
                part.node,
                name=part.name,
                origin=part.origin,
                inputs=tuple(edge(x) if x else None for x in part.inputs),
            )
            for part in self.parts
        )


def current_emitter() -> Emitter:
    return _current.get()


def edge(tensor: Tensor) -> str:
    return tensor_name(tensor.part.name, tensor.index)


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    """`value` as a tensor. Without `dtype`, Python's ints are int64 and its floats float32."""
    array = np.asarray(value)
    if dtype is None:
        typed = isinstance(value, np.ndarray | np.generic)
        dtype = float32 if array.dtype == float64 and not typed else canonical(array.dtype)
    if array.dtype != dtype:
        array = (
            round_to(array.astype(float64), dtype) if is_float(dtype) else np.array(value, dtype)
        )
    return current_emitter().constant(array)


class _Operators:
    """`ge.Add(x, 1)` and `ge("internal.OnnxPool", x, ...)` give the first output."""

    def __call__(self, label: str, /, *inputs: Any, **attrs: Any) -> Tensor:
        return self.outputs(label, *inputs, **attrs)[0]

    def __getattr__(self, label: str) -> Callable[..., Tensor]:
        return partial(self, label)

    def outputs(self, label: str, /, *inputs: Any, **attrs: Any) -> tuple[Tensor, ...]:
        return current_emitter().call(lookup(label), inputs, attrs)


ge = _Operators()


def _accept(port: Input, x: Any, ports: Sequence[Input], fed: Mapping[str, Any]) -> Any:
    """A number or a list takes the dtype of the tensor that its port is tied to."""
    if port.dynamic:
        return tuple(_accept(replace(port, dynamic=False), item, ports, fed) for item in x or ())
    if x is None or isinstance(x, Tensor):
        return x
    leader = port.like or port.name
    tied = flatten(fed.get(other.name) for other in ports if leader in (other.name, other.like))
    dtype = next((each.dtype for each in tied if isinstance(each, Tensor)), None)
    if dtype is None and not isinstance(x, np.ndarray | np.generic):
        natural = np.asarray(x).dtype
        dtype = None if natural in port.dtypes else port.dtypes[0]
    return constant(x, dtype)


def _of_any_rank(port: Any) -> Any:
    if isinstance(port, tuple):
        return tuple(map(_of_any_rank, port))
    return port and port.with_shape(UNKNOWN_RANK)


def _folded(call: Call) -> list[TensorSpec]:
    """The outputs with their data, if they are small and it can be had now; or nothing."""
    inputs = flatten(call.inputs)
    if call.operator.stateful or not call.ready:
        return []
    if call.operator.shape_only:
        arrays = [x and np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in inputs]
    elif all(x is None or (x.value is not None and x.size <= _LARGEST_FOLDED) for x in inputs):
        arrays = [x and x.value for x in inputs]
    else:
        return []
    if all(0 <= x.size <= _LARGEST_FOLDED for x in call.outputs):
        with suppress(Error):  # it may lie in a branch that is never taken
            results = plan_call(call, REFERENCE).run(tuple(arrays))
            return [TensorSpec.of(np.array(x), keep_value=True) for x in results]
    return []
