"""Writes ONNX nodes as formulas.

Note: emitting nodes
--------------------
    with writer.recording():
        y = x * emit.Sigmoid(x * 1.702)
        first, second = emit.outputs(2, "Split", y, [3, 5], axis=1)

This is to ONNX what `gelite.core.tracing` is to GE. Inputs are positional, and a Python number or
list takes the dtype of the tensors that its port is tied to. Attributes are keywords, and None
leaves one out. ONNX's shape inference tells what is known of each result.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, helper, numpy_helper

from gelite.core.dtypes import DType, float32, int64
from gelite.core.errors import ArgumentError, Error
from gelite.core.tensor_spec import HasSpec, NotKnownYet, TensorSpec
from gelite.formats.onnx.structure import all_nodes, defined_names, subgraphs
from gelite.formats.onnx.values import number_of, spec_of, type_of_spec
from gelite.graph.compile.evaluation import LARGEST_SHAPE_ARITHMETIC
from gelite.graph.frontend.names import Names

WRITING_OPSET = 24  # the first with all the operators that definitions and rewrites use

_recording: ContextVar["Writer"] = ContextVar("writing")


def _binary(type: str, *, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda self, other: emit(type, other, self) if swapped else emit(type, self, other)


@dataclass(frozen=True, eq=False)
class Value(HasSpec):
    """A tensor of an ONNX graph. It has Python's arithmetic, in which `/` truncates integers."""

    name: str
    known: TensorSpec | None = None

    @property
    def spec(self) -> TensorSpec:
        if self.known is None:
            raise NotKnownYet("the type of an input")
        return self.known

    def astype(self, dtype: DType) -> "Value":
        same = self.known and self.dtype == dtype
        return self if same else emit.Cast(self, to=number_of(dtype))

    def __neg__(self) -> "Value":
        return emit.Neg(self)

    __array_ufunc__ = None  # so that `array * value` comes here too
    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swapped=True)
    __matmul__, __and__, __or__ = _binary("MatMul"), _binary("And"), _binary("Or")
    __lt__, __gt__ = _binary("Less"), _binary("Greater")


class Writer:
    """Collects new nodes, which are called `<prefix>/<type>`, and the weights that they need.

    `names` has those of the model's nodes and tensors.
    """

    def __init__(self, prefix: str, names: Names, opset: int = WRITING_OPSET) -> None:
        self.prefix, self.names, self.opset = prefix, names, opset
        self.nodes: list[NodeProto] = []
        self.initializers: dict[str, onnx.TensorProto] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)

    def add(
        self, type: str, inputs: Sequence[Value | None], attrs: Mapping[str, Any], count: int = 1
    ) -> list[Value]:
        """Add a node as it is, with nothing known of its outputs."""
        name = self.names.claim(f"{self.prefix}/{type}")
        outputs = [self.names.claim(f"{name}_output_{at}") for at in range(count)]
        given = [x.name if x else "" for x in inputs]
        while given and not given[-1]:
            given.pop()
        node = helper.make_node(type, given, outputs, name)
        node.attribute.extend(_attribute(*pair) for pair in attrs.items() if pair[1] is not None)
        self.nodes.append(node)
        return list(map(Value, outputs))

    def call(
        self, type: str, given: Sequence[Any], attrs: Mapping[str, Any], count: int
    ) -> list[Value]:
        schema = onnx.defs.get_schema(type, self.opset)
        kinds = [schema.inputs[min(at, len(schema.inputs) - 1)] for at in range(len(given))]
        tied = {k.type_str: x for k, x in zip(kinds, given, strict=True) if isinstance(x, Value)}
        inputs = [
            x if isinstance(x, Value | None) else self._literal(x, tied.get(kind.type_str))
            for kind, x in zip(kinds, given, strict=True)
        ]
        outputs = self.add(type, inputs, attrs, count)
        specs = _inferred(schema, self.nodes[-1], [x for x in inputs if x], self.opset)
        return [Value(x.name, specs.get(x.name)) for x in outputs]

    def constant(self, value: Any, dtype: DType | None = None) -> Value:
        """Without `dtype`, Python's ints are int64 and its floats float32."""
        array = np.asarray(value)
        if dtype is None and not isinstance(value, np.ndarray | np.generic):
            dtype = {"f": float32, "b": array.dtype}.get(array.dtype.kind, int64)
        array = array.astype(dtype or array.dtype)
        (output,) = self.add("Constant", [], {"value": numpy_helper.from_array(array)})
        return Value(output.name, TensorSpec.of(array, keep_value=True))

    def inline(
        self,
        body: GraphProto | FunctionProto,
        inputs: Sequence[Value | None],
        prefix: str,
        attributes: Mapping[str, AttributeProto] | None = None,
    ) -> list[Value | None]:
        """Add a copy of a subgraph's or a function's nodes, whose names start with `prefix`.

        The copies of a subgraph share its weights. `attributes` are those of a function's call.
        """
        if isinstance(body, GraphProto):
            ports = [x.name for x in body.input], [x.name for x in body.output]
            self.initializers |= {x.name: x for x in body.initializer}
        else:
            ports = list(body.input), list(body.output)
            attributes = {x.name: x for x in body.attribute_proto} | dict(attributes or {})
        bound = dict.fromkeys(ports[0], "") | {
            port: x.name for port, x in zip(ports[0], inputs, strict=False) if x
        }
        copy = GraphProto(node=body.node, output=[{"name": x} for x in ports[1]])
        _bind_attributes(copy, attributes or {})
        rename(copy, lambda name: self.names.claim(f"{prefix}{name}"), bound)
        for node in all_nodes(copy):
            node.name = self.names.claim(f"{prefix}{node.name or node.op_type}")
        self.nodes += copy.node
        written = {*defined_names(copy), *(bound.values())}
        is_graph = isinstance(body, GraphProto)  # which may hand on an outer tensor
        return [Value(x.name) if is_graph or x.name in written else None for x in copy.output]

    def _literal(self, value: Any, like: Value | None) -> Value:
        if like is None or like.known:
            return self.constant(value, like.dtype if like else None)
        return emit.CastLike(self.constant(value), like)


def rename(
    graph: GraphProto, new_name: Callable[[str], str], outer: Mapping[str, str] | None = None
) -> None:
    """Rename all tensors of a graph and its subgraphs. `outer` has the new names of
    the tensors that it reads from outside."""
    own = dict.fromkeys([*(x.name for x in graph.input), *defined_names(graph)])
    names = ChainMap({name: new_name(name) for name in own}, outer or {})  # type: ignore[arg-type]
    for port in (*graph.input, *graph.output):
        port.name = names.get(port.name, port.name)
    for tensor in graph.initializer:
        tensor.name = names[tensor.name]
    graph.ClearField("value_info")
    for node in graph.node:
        node.input[:] = [names.get(x, x) for x in node.input]
        node.output[:] = [names.get(x, x) for x in node.output]
        for inner in subgraphs(node):
            rename(inner, new_name, names)


def _bind_attributes(graph: GraphProto, given: Mapping[str, AttributeProto]) -> None:
    for node in graph.node:
        for at, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.ref_attr_name in given:
                attribute.CopyFrom(_attribute(attribute.name, given[attribute.ref_attr_name]))
            elif attribute.ref_attr_name:
                del node.attribute[at]
        for inner in subgraphs(node):
            _bind_attributes(inner, given)


def _attribute(name: str, value: Any) -> AttributeProto:
    if not isinstance(value, AttributeProto):
        is_empty = isinstance(value, list | tuple) and not value
        return helper.make_attribute(name, value, None, AttributeProto.INTS if is_empty else None)
    copy = AttributeProto()
    copy.CopyFrom(value)
    copy.name = name
    return copy


def _inferred(
    schema: onnx.defs.OpSchema, node: NodeProto, inputs: Sequence[Value], opset: int
) -> dict[str, TensorSpec]:
    if not all(x.known for x in inputs):
        return {}
    types = {x.name: type_of_spec(x.spec) for x in inputs}
    small = (x for x in inputs if x.spec.size <= LARGEST_SHAPE_ARITHMETIC)
    data = {x.name: numpy_helper.from_array(x.value) for x in small if x.value is not None}
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, node, types, data, opset_imports=[helper.make_opsetid("", opset)]
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ArgumentError(f"its inputs and attributes do not fit together: {error}") from None
    specs = {}
    for name, declared in found.items():
        with suppress(Error):  # it is no tensor
            specs[name] = spec_of(declared)
    return specs


def current_writer() -> Writer:
    return _recording.get()


def constant(value: Any, dtype: DType | None = None) -> Value:
    """`Writer.constant`, of the writer that is recording."""
    return current_writer().constant(value, dtype)


class _Operators:
    """`emit.Add(x, 1)` and `emit("Add", x, 1)` add a node, and give its first output."""

    def __call__(self, type: str, /, *inputs: Any, **attrs: Any) -> Value:
        return self.outputs(1, type, *inputs, **attrs)[0]

    def __getattr__(self, type: str) -> Callable[..., Value]:
        return partial(self, type)

    def outputs(self, count: int, type: str, /, *inputs: Any, **attrs: Any) -> list[Value]:
        """Add a node with `count` outputs."""
        return current_writer().call(type, inputs, attrs, count)


emit = _Operators()
