"""Graphs written in Python, by calling the operators on symbolic tensors."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gelite.core.call import ByPort, Call, flatten, map_inputs
from gelite.core.data.arguments import accept_inputs, from_literal, is_literal
from gelite.core.data.arrays import as_array
from gelite.core.declaration.operator import Operator
from gelite.core.dtypes import Array, DType, as_dtype
from gelite.core.errors import ArgumentError, ArgumentTypeError, blaming
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced
from gelite.eager.dispatch import Dispatcher
from gelite.graph.compile.symbolic import resolve_leniently
from gelite.graph.frontend.tracer import GraphTracer, edge, small_results
from gelite.graph.graph import Graph
from gelite.graph.model.assign import ASSIGN
from gelite.graph.model.ir import Descriptor, Model, Node, producer_name, tensor_name


@dataclass(frozen=True, eq=False, repr=False)
class SymbolicTensor:
    """A tensor of a graph that is being built. Its `name` is the one to `fetch` it by."""

    name: str
    _traced: Traced
    _builder: "GraphBuilder"

    @property
    def shape(self) -> Shape:
        return self._traced.spec.shape

    @property
    def dtype(self) -> DType:
        return self._traced.spec.dtype

    def __repr__(self) -> str:
        return f"<SymbolicTensor {self.name}: {self.dtype.name}, shape {self.shape}>"

    def __bool__(self) -> bool:
        raise ArgumentTypeError(f"{self.name} is symbolic, so Python cannot branch on its value")

    @staticmethod
    def __gelite_call__(dispatcher: Dispatcher, inputs: Any, attrs: Any, out: Any, _: Any) -> Any:
        builder = next(x for x in _flat(inputs) if isinstance(x, SymbolicTensor))._builder
        with blaming(dispatcher.schema.name):
            if out is not None:
                raise ArgumentError("out cannot be given with symbolic tensors")
            accepted = accept_inputs(dispatcher.schema, inputs, builder._accept)
        named = dispatcher.named(attrs)
        return dispatcher.package(builder._call(dispatcher.operator, accepted, named))


@dataclass
class _Accesses:
    """The nodes that have touched a tensor which may be written: what a later one must follow."""

    writer: str | None = None
    readers: list[str] = field(default_factory=list)


class _BuilderTracer(GraphTracer):
    """Refuses a mistake at the call that makes it, unless only a run can tell that it is one."""

    def resolve(
        self, operator: Operator, inputs: ByPort[TensorSpec], attrs: Mapping[str, Any]
    ) -> Call:
        return resolve_leniently(operator, inputs, attrs)

    def folded(self, call: Call) -> list[TensorSpec]:
        return small_results(call)


class GraphBuilder:
    """Records the operators that are called on its tensors.

    >>> builder = GraphBuilder()
    >>> x = builder.input("x", (-1, 2), "float32")
    >>> builder.build(ops.Softmax(x)).run({"x": [[0, 0]]})
    {'output0': array([[0.5, 0.5]], dtype=float32)}
    """

    def __init__(self, name: str = "graph") -> None:
        self._name = name
        self._names: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._accesses: dict[str, _Accesses] = {}
        self._tracer = _BuilderTracer()

    def input(self, name: str, shape: Iterable[int], dtype: Any) -> SymbolicTensor:
        """A tensor that each run is fed. A dimension of -1 takes any size."""
        spec = TensorSpec(shape, dtype)
        self._require_unused(name)
        tensor = self._named(name, [self._tracer.input(spec, index=self._counts["Data"])])[0]
        self._counts["Data"] += 1
        return tensor

    def constant(self, value: Any, dtype: Any = None, *, name: str | None = None) -> SymbolicTensor:
        """A copy of `value`. Arrays that are passed to an operator become constants unasked."""
        array = _owned(value, dtype)
        array.flags.writeable = False
        name = self._unused("Const") if name is None else name
        self._require_unused(name)
        return self._named(name, [self._tracer.constant(array)])[0]

    def variable(self, name: str, value: Any, dtype: Any = None) -> SymbolicTensor:
        """A tensor that starts as `value`, and keeps what is assigned to it from run to run."""
        array = _owned(value, dtype)
        self._require_unused(name)
        return self._named(name, [self._tracer.variable(array)])[0]

    def assign(self, ref: SymbolicTensor, value: Any) -> SymbolicTensor:
        """Write `value` to `ref`. Operators called on `ref` afterwards see the new value."""
        with blaming("Assign"):
            ref = self._own("ref", ref)
            if not isinstance(value, SymbolicTensor):
                value = self.constant(value, ref.dtype if is_literal(value) else None)
            value = self._own("value", value)
        name = self._unused("Assign")
        with blaming(f"node {name!r}"):
            like = {"shape": ref.shape, "dtype": ref.dtype}
            (spec,) = resolve_leniently(ASSIGN, (value._traced.spec,), like).outputs
        descs = (_desc(ref, "ref"), _desc(value, "value"))
        node = Node("", "Assign", input_descs=descs, output_descs=descs[:1])
        outputs = self._tracer.add(
            node, [ref._traced, value._traced], [spec.with_shape(spec.shape)]
        )
        return self._named(name, outputs, [ref])[0]

    def build(self, *outputs: SymbolicTensor | Sequence[SymbolicTensor]) -> Graph:
        """The graph of everything so far, whose `output0`, `output1`, ... are `outputs`."""
        tensors = [self._own("an output", tensor) for tensor in _flat(outputs)]
        names = tuple(tensor.name for tensor in tensors)
        descs = tuple(_desc(tensor, f"input{i}") for i, tensor in enumerate(tensors))
        end = Node(self._unused("NetOutput"), "NetOutput", names, input_descs=descs)
        return Graph(Model(self._name, (*self._tracer.nodes(), end), names))

    def _accept(self, port: str, value: Any) -> Any:
        return (
            self._own(port, value) if isinstance(value, SymbolicTensor) else as_array(port, value)
        )

    def _own(self, role: str, tensor: Any) -> SymbolicTensor:
        if not isinstance(tensor, SymbolicTensor) or tensor._builder is not self:
            raise ArgumentTypeError(f"{role} must be a tensor of this builder, got {tensor!r}")
        return tensor

    def _symbolic(self, given: Any) -> SymbolicTensor:
        return given if isinstance(given, SymbolicTensor) else self.constant(given)

    def _call(
        self, operator: Operator, given: ByPort[Any], attrs: Mapping[str, Any]
    ) -> tuple[SymbolicTensor, ...]:
        schema, inputs = operator.schema, map_inputs(self._symbolic, given)
        written = [x for port, x in zip(schema.inputs, inputs, strict=True) if port.mutable]
        name = self._unused(operator.name)
        with blaming(f"node {name!r}"):
            outputs = self._tracer.call(operator, map_inputs(lambda x: x._traced, inputs), attrs)
        return self._named(name, outputs, [x for x in flatten(written) if x is not None])

    def _named(
        self, name: str, outputs: Sequence[Traced], written: Sequence[SymbolicTensor] = ()
    ) -> tuple[SymbolicTensor, ...]:
        """Name the node that has just been recorded, and return its outputs."""
        draft = self._tracer.drafts[-1]
        edges = [edge(x) if x else None for x in draft.inputs]
        draft.update(name=name, after=self._order(name, edges, [x.name for x in written]))
        self._names.add(name)
        return tuple(SymbolicTensor(edge(x), x, self) for x in outputs)

    def _order(self, name: str, read: Sequence[str | None], written: list[str]) -> tuple[str, ...]:
        """The control edges that keep reads and writes in the order in which Python made them."""
        after: list[str | None] = []
        for tensor in filter(None, read):
            accesses = self._accesses.setdefault(tensor, _Accesses())
            after.append(accesses.writer)
            accesses.readers.append(name)
        for index, tensor in enumerate(written):
            accesses = self._accesses[tensor_name(name, index)] = self._accesses[tensor]
            after += accesses.readers
            accesses.writer, accesses.readers = name, []
        implied = {name, *map(producer_name, filter(None, read))}
        return tuple(dict.fromkeys(x for x in after if x and x not in implied))

    def _require_unused(self, name: str) -> None:
        if not isinstance(name, str) or not name or name in self._names:
            raise ArgumentError(f"a name must be a string that no node has yet, got {name!r}")

    def _unused(self, stem: str) -> str:
        while True:
            count = self._counts[stem]
            name = f"{stem}_{count}" if count else stem
            if name not in self._names:
                return name
            self._counts[stem] += 1


def _owned(value: Any, dtype: Any) -> Array:
    if is_literal(value):
        if dtype is None:
            raise ArgumentTypeError("dtype is required for a Python number or list")
        return from_literal("value", value, as_dtype(dtype))
    array = as_array("value", value)
    if dtype is not None and as_dtype(dtype) != array.dtype:
        raise ArgumentTypeError(f"value must be {as_dtype(dtype).name}, got {array.dtype.name}")
    return array.copy()


def _flat(ports: Iterable[Any]) -> tuple[Any, ...]:
    return flatten(tuple(x) if isinstance(x, list) else x for x in ports)


def _desc(tensor: SymbolicTensor, port: str) -> Descriptor:
    return Descriptor(tensor.shape, tensor.dtype, name=port)
