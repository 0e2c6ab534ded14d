"""Graphs written in Python, by calling the operators on symbolic tensors."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gelite.backends import REFERENCE
from gelite.core.arguments import accept_inputs, from_literal, is_literal
from gelite.core.arrays import as_array
from gelite.core.call import ByPort, flatten
from gelite.core.dtypes import Array, DType, as_dtype
from gelite.core.errors import ArgumentError, ArgumentTypeError, blaming
from gelite.core.operator import Operator
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.eager.dispatch import Dispatcher
from gelite.graph.compile.inference import infer_outputs
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.graph import Graph
from gelite.graph.model.assign import ASSIGN
from gelite.graph.model.binding import map_inputs
from gelite.graph.model.description import node_of
from gelite.graph.model.ir import Descriptor, Model, Node, producer_name, tensor_name
from gelite.graph.model.weights import constant_node


@dataclass(frozen=True, eq=False, repr=False)
class SymbolicTensor:
    """A tensor of a graph that is being built. Its `name` is the one to `fetch` it by."""

    name: str
    _value: Value
    _builder: "GraphBuilder"

    @property
    def shape(self) -> Shape:
        return self._value.spec.shape

    @property
    def dtype(self) -> DType:
        return self._value.spec.dtype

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


class GraphBuilder:
    """Records the operators that are called on its tensors.

    >>> builder = GraphBuilder()
    >>> x = builder.input("x", (-1, 2), "float32")
    >>> builder.build(ops.Softmax(x)).run({"x": [[0, 0]]})
    {'output0': array([[0.5, 0.5]], dtype=float32)}
    """

    def __init__(self, name: str = "graph") -> None:
        self._name = name
        self._nodes: dict[str, Node] = {}
        self._counts: Counter[str] = Counter()
        self._accesses: dict[str, _Accesses] = {}
        self._program = Program(REFERENCE)

    def input(self, name: str, shape: Iterable[int], dtype: Any) -> SymbolicTensor:
        """A tensor that each run is fed. A dimension of -1 takes any size."""
        spec = TensorSpec(shape, dtype)
        attrs = {"index": self._counts["Data"]}
        tensor = self._source(Node(name, "Data", attrs=attrs), Value(spec))
        self._counts["Data"] += 1
        return tensor

    def constant(self, value: Any, dtype: Any = None, *, name: str | None = None) -> SymbolicTensor:
        """A copy of `value`. Arrays that are passed to an operator become constants unasked."""
        array = _owned(value, dtype)
        array.flags.writeable = False
        node = constant_node(self._unused("Const") if name is None else name, array)
        return self._source(node, Value(TensorSpec.of(array, keep_value=True)))

    def variable(self, name: str, value: Any, dtype: Any = None) -> SymbolicTensor:
        """A tensor that starts as `value`, and keeps what is assigned to it from run to run."""
        array = _owned(value, dtype)
        return self._source(Node(name, "Variable", value=array), Value(TensorSpec.of(array)))

    def assign(self, ref: SymbolicTensor, value: Any) -> SymbolicTensor:
        """Write `value` to `ref`. Operators called on `ref` afterwards see the new value."""
        with blaming("Assign"):
            ref = self._own("ref", ref)
            if not isinstance(value, SymbolicTensor):
                value = self.constant(value, ref.dtype if is_literal(value) else None)
            value = self._own("value", value)
        name = self._unused("Assign")
        step = Step(
            Node(name, ASSIGN.name),
            ASSIGN,
            (value._value,),
            {"shape": ref.shape, "dtype": ref.dtype},
        )
        descs = (_desc(ref, "ref"), _desc(value, "value"))
        node = Node(name, "Assign", input_descs=descs, output_descs=descs[:1])
        return self._record(node, [ref, value], [ref], [step.output])[0]

    def build(self, *outputs: SymbolicTensor | Sequence[SymbolicTensor]) -> Graph:
        """The graph of everything so far, whose `output0`, `output1`, ... are `outputs`."""
        tensors = [self._own("an output", tensor) for tensor in _flat(outputs)]
        names = tuple(tensor.name for tensor in tensors)
        descs = tuple(_desc(tensor, f"input{i}") for i, tensor in enumerate(tensors))
        end = Node(self._unused("NetOutput"), "NetOutput", names, input_descs=descs)
        return Graph(Model(self._name, (*self._nodes.values(), end), names))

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
        stated = attrs.get("num_split", attrs.get("num"))  # all there is to go by at unknown rank
        count = stated if isinstance(stated, int) else 0
        unwired = Node(self._unused(operator.name), operator.name)
        step = Step(unwired, operator, map_inputs(lambda x: x._value, inputs), attrs, count)
        values = infer_outputs(self._program, step)
        with blaming(operator.name):
            node = node_of(step.call, [value.spec for value in values], unwired.name)
        return self._record(node, flatten(inputs), written, values)

    def _record(
        self,
        node: Node,
        inputs: Sequence[SymbolicTensor | None],
        written: Sequence[SymbolicTensor],
        outputs: Sequence[Value],
    ) -> tuple[SymbolicTensor, ...]:
        edges = tuple(None if x is None else x.name for x in inputs)
        after = self._order(node.name, edges, [x.name for x in written])
        self._nodes[node.name] = replace(node, inputs=edges, after=after)
        return tuple(
            SymbolicTensor(tensor_name(node.name, index), value, self)
            for index, value in enumerate(outputs)
        )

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

    def _source(self, node: Node, value: Value) -> SymbolicTensor:
        if not isinstance(node.name, str) or not node.name or node.name in self._nodes:
            raise ArgumentError(f"a name must be a string that no node has yet, got {node.name!r}")
        desc = Descriptor(value.spec.shape, value.spec.dtype, name="y")
        return self._record(replace(node, output_descs=(desc,)), (), (), [value])[0]

    def _unused(self, stem: str) -> str:
        while True:
            count = self._counts[stem]
            name = f"{stem}_{count}" if count else stem
            if name not in self._nodes:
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
