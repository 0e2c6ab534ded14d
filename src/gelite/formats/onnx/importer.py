"""The ONNX front end: walks a model's graphs and functions, and lowers each node.

Nodes without a name, and those of branches, are named as atc names them.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from gelite.core.errors import Error, FormatError, UnsupportedError, blaming
from gelite.core.system.families import import_all
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced
from gelite.formats.onnx import schemas, values
from gelite.formats.onnx.definition import DEFINITIONS, as_function
from gelite.formats.onnx.ge_types import ge_types_of
from gelite.formats.onnx.lowering import LOWERINGS, OnnxNode
from gelite.formats.onnx.lowerings.amct import integer_layer
from gelite.formats.onnx.structure import (
    NodeNames,
    all_nodes,
    domain_of,
    in_order,
    opsets_of,
    true_inputs,
)
from gelite.formats.weight_files import WeightFiles
from gelite.graph.frontend.budget import Budget, nested
from gelite.graph.frontend.lowerings import apply_lowering
from gelite.graph.frontend.plugins import (
    lower_by_position,
    missing_operator,
    plugin_for,
    plugin_name,
)
from gelite.graph.frontend.sizes import rounding_once
from gelite.graph.frontend.tracer import GraphTracer
from gelite.graph.frontend.translation import SourceNode, Translation
from gelite.graph.model.ir import Model


def import_model(
    proto: onnx.ModelProto,
    files: WeightFiles | None = None,
    specs: dict[str, TensorSpec] | None = None,
) -> Model:
    """The model as GE nodes. Whatever cannot be lowered is a node's `fault`.

    `files` reads external data, and `specs` receives what is known of ONNX's tensors.
    """
    import_all("gelite.formats.onnx.lowerings")
    import_all("gelite.formats.onnx.definitions")
    graph, translation = proto.graph, Translation("onnx", "ONNX model")
    if not graph.output:
        raise FormatError("the graph has no outputs")
    functions = {(x.domain, x.name, x.overload): x for x in proto.functions}
    bodies: list[GraphProto | FunctionProto] = [graph, *proto.functions]
    budget = Budget(sum(len([*all_nodes(body)]) for body in bodies))
    specs = {} if specs is None else specs
    model = _ModelImport(translation, files, functions, NodeNames(graph), specs, budget)
    main = _GraphImport(model, opsets_of(proto.opset_import), ChainMap())
    with translation.recording(), budget.enforced("if that is meant, apply onnx.inliner first"):
        main.add_inputs(graph)
        main.add_graph(graph)
        outputs = main.outputs(graph)
    return translation.model(values.text_of(graph.name) or "graph", outputs, main.values)


def specs_of(proto: onnx.ModelProto, files: WeightFiles | None = None) -> dict[str, TensorSpec]:
    """What is known of the model's tensors before it runs, by their names."""
    specs: dict[str, TensorSpec] = {}
    import_model(proto, files, specs)
    return specs


@dataclass
class _ModelImport:
    """What all the graphs and function calls of a model have in common."""

    translation: Translation
    files: WeightFiles | None
    functions: Mapping[tuple[str, str, str], FunctionProto]
    node_names: NodeNames
    specs: dict[str, TensorSpec]
    budget: Budget
    uint4_constants: set[Traced] = field(default_factory=set)  # which are held as uint8


@dataclass(frozen=True)
class _GraphImport:
    """A graph or a call of a function. In a call, `arguments` has the caller's attributes."""

    model: _ModelImport
    opsets: Mapping[str, int]
    values: ChainMap[str, Any]
    prefix: str = ""
    arguments: Mapping[str, AttributeProto] | None = None
    depth: int = 0

    def add_inputs(self, graph: GraphProto) -> None:
        def declare(declared: onnx.TypeProto, index: int, tracer: GraphTracer) -> Traced:
            return tracer.input(values.spec_of(declared), index=index)

        for index, each in enumerate(true_inputs(graph)):
            self._add_source(each.name, partial(declare, each.type, index))

    def add_graph(self, graph: GraphProto) -> None:
        def read(reader: Callable[..., Any], stored: Any, tracer: GraphTracer) -> Traced:
            return tracer.constant(reader(stored, self.model.files))

        for dense in graph.initializer:
            tensor = self._add_source(dense.name, partial(read, values.read_initializer, dense))
            if dense.data_type == onnx.TensorProto.UINT4:
                self.model.uint4_constants.add(tensor)
        for sparse in graph.sparse_initializer:
            self._add_source(sparse.values.name, partial(read, values.read_sparse_tensor, sparse))
        for proto in in_order(graph.node):
            self._add_node(self.prefix + self.model.node_names.of(proto), proto)

    def outputs(self, graph: GraphProto) -> dict[str, Traced]:
        found = {}
        for name in (values.text_of(x.name) for x in graph.output):
            with blaming(f"output {name!r}"):
                found[name] = self._read(name)
                if not isinstance(found[name], Traced):
                    raise UnsupportedError("gelite's graphs return no sequences or optionals")
        return found

    def inline(self, graph: GraphProto, inputs: Sequence[Any], prefix: str) -> list[Any]:
        """Lower a subgraph into the graph that is being recorded, and return its outputs."""
        declared = graph.input if len(graph.input) == len(inputs) else true_inputs(graph)
        if len(inputs) != len(declared):
            raise FormatError(f"the subgraph must have {len(inputs)} inputs, got {len(declared)}")
        bound = {x.name: value for x, value in zip(declared, inputs, strict=True)}
        inner = self._nested(values=self.values.new_child(bound), prefix=prefix)
        for name in bound:
            inner._note_spec(name)
        inner.add_graph(graph)
        return [inner._read(x.name) for x in graph.output]

    def expand(self, node: OnnxNode) -> list[Any]:
        """The outputs of a node by its definition in terms of other operators."""
        if definition := DEFINITIONS.get((node.domain, node.type)):
            specs = [x.spec if isinstance(x, Traced) else None for x in node.inputs]
            attrs = self._read_attributes(node.attributes)
            return self._call(node, as_function(definition, specs, attrs, len(node.outputs)))
        schema = schemas.schema_of(node.domain, node.type, node.opset)
        if not schemas.has_function_body(schema):
            raise UnsupportedError(f"opset {node.opset} does not define this form")
        proto = onnx.NodeProto(op_type=node.type, domain=node.domain, output=node.outputs)
        proto.attribute.extend(node.attributes.values())
        types = list(map(schemas.type_of, node.inputs))
        return self._call(node, schemas.function_body(proto, types, schema, node.opset))

    def _call(self, node: OnnxNode, function: FunctionProto) -> list[Any]:
        if len(node.inputs) > len(function.input):
            raise FormatError(f"there are {len(function.input)} inputs, got {len(node.inputs)}")
        bound = dict.fromkeys(function.input) | dict(zip(function.input, node.inputs, strict=False))
        inner = self._nested(
            opsets={**self.opsets, **opsets_of(function.opset_import)},
            values=ChainMap(bound),
            prefix=f"{node.name}/",
            arguments={x.name: x for x in function.attribute_proto} | dict(node.attributes),
        )
        for proto in function.node:
            with blaming(f"in its definition, {proto.op_type}"):
                inner._require_new(proto.output)
                inner._bind(proto, inner._lower(node.name, proto))
        return [inner.values.get(name) for name in function.output]

    def _nested(self, **changes: Any) -> "_GraphImport":
        return replace(self, depth=nested(self.depth), **changes)

    def _add_source(self, raw_name: str, make: Callable[[GraphTracer], Traced]) -> Traced:
        """Add an input or a constant, whose node gets the name of its tensor."""
        name = values.text_of(raw_name)
        if not name or name in self.values.maps[0]:
            raise FormatError(f"each input and initializer needs a name of its own, got {name!r}")
        self.values[name] = tensor = self.model.translation.source(self.prefix + name, make)
        self._note_spec(name)
        return tensor

    def _add_node(self, name: str, proto: NodeProto) -> None:
        with blaming(f"node {name!r}"):
            self._require_new(proto.output)
        kind, inputs = values.text_of(proto.op_type), list(map(self.values.get, proto.input))

        def for_plugin() -> tuple[str, dict[str, Any]]:
            attrs = {}
            with suppress(Error):
                attrs = self._read_attributes(dict(self._attributes(proto)))
            return plugin_name(domain_of(proto.domain) or "onnx", kind), attrs

        is_call = (proto.domain, kind, proto.overload) in self.model.functions
        ge_types = () if is_call else ge_types_of(kind, domain_of(proto.domain))
        source = SourceNode(name, kind, inputs, len(proto.output), ge_types, for_plugin)
        self._bind(proto, self.model.translation.node(source, partial(self._lower, name, proto)))
        for name in proto.output:
            self._note_spec(name)

    def _note_spec(self, name: str) -> None:
        tensor = self.values.get(name)
        if isinstance(tensor, Traced) and not self.model.translation.is_guess(tensor):
            self.model.specs[name] = tensor.spec

    def _require_new(self, outputs: Iterable[str]) -> None:
        seen: set[str] = set()
        for name in filter(None, outputs):
            if name in seen or self.values.maps[0].get(name) is not None:
                raise FormatError(f"it writes the tensor {name!r}, which has a value already")
            seen.add(name)

    def _bind(self, proto: NodeProto, results: Sequence[Any]) -> None:
        for name, result in zip(proto.output, results, strict=False):
            if name:
                self.values[values.text_of(name)] = result

    def _read(self, name: str, reader: str = "") -> Any:
        if name not in self.values:
            raise FormatError(f"nothing computes the tensor {name!r}")
        value = self.values[name]
        is_uint4 = isinstance(value, Traced) and value in self.model.uint4_constants
        if is_uint4 and reader not in ("DequantizeLinear", "Cast"):
            raise UnsupportedError("only DequantizeLinear and Cast may read a tensor of type uint4")
        return value

    def _lower(self, name: str, proto: NodeProto) -> list[Any]:
        self.model.budget.spend()
        domain, kind = domain_of(proto.domain), values.text_of(proto.op_type)
        function = self.model.functions.get((proto.domain, kind, proto.overload))
        if domain not in self.opsets and not (domain or function):
            raise FormatError("the model does not say which opset it uses")
        node = OnnxNode(
            name,
            kind,
            domain,
            opset=self.opsets.get(domain, 1),
            inputs=tuple(self._read(x, kind) if x else None for x in _trimmed(proto.input)),
            outputs=tuple(map(values.text_of, proto.output)),
            attributes=dict(self._attributes(proto)),
            graph=self,
            translation=self.model.translation,
        )
        results = self._call(node, function) if function else self._lower_operator(node)
        for index in filter(node.wants, range(len(node.outputs))):
            if index >= len(results) or results[index] is None:
                raise UnsupportedError(f"gelite cannot compute its output {index}")
        return results

    def _lower_operator(self, node: OnnxNode) -> list[Any]:
        schema = schemas.schema_of(node.domain, node.type, node.opset)
        function = integer_layer(node) or LOWERINGS.get((node.domain, node.type))
        defined = DEFINITIONS.get((node.domain, node.type))
        missing = not (function or defined or schemas.has_function_body(schema))
        is_standard = not node.domain and onnx.defs.has(node.type)
        if (missing or not is_standard) and (
            plugin := plugin_for(node.domain or "onnx", node.type)
        ):
            attrs = self._read_attributes(node.attributes)
            return lower_by_position(plugin, node.inputs, attrs, values.dtype_of)
        if missing:
            where = f" of the domain {node.domain!r}" if node.domain else ""
            raise missing_operator(where)
        if declared := schemas.nearest_schema(node.domain, node.type, node.opset):
            schemas.check_node(node, declared)
        if function is None:
            return list(rounding_once(lambda *x: self.expand(replace(node, inputs=x)), node.inputs))
        attrs = self._read_attributes(node.attributes)
        results = apply_lowering(function, [node, *node.inputs], attrs)
        return list(results) if isinstance(results, list | tuple) else [results]

    def _read_attributes(self, given: Mapping[str, AttributeProto]) -> dict[str, Any]:
        attrs = {}
        for key, attribute in given.items():
            with blaming(f"attribute {key}"):
                attrs[key] = values.read_attribute(attribute, self.model.files)
        return attrs

    def _attributes(self, proto: NodeProto) -> Iterator[tuple[str, AttributeProto]]:
        for attribute in proto.attribute:
            name = values.text_of(attribute.name)
            if not attribute.ref_attr_name or self.arguments is None:
                yield name, attribute
            elif attribute.ref_attr_name in self.arguments:
                given = AttributeProto()
                given.CopyFrom(self.arguments[attribute.ref_attr_name])
                given.name = name
                yield name, given


def _trimmed(names: Sequence[str]) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept
