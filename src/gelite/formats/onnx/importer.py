"""From ONNX's graphs to a model of GE nodes.

Note: names
-----------
Of the GE nodes that an ONNX node becomes, the one that computes its first output has its name, the
others have `<name>/<type>`, and all have it as their `origin`. Nodes without a name, and those of
branches, are named as atc names them.

Note: refusals
--------------
A node that cannot be lowered stays as a node with a `fault`, and the import goes on, so that one
message can name them all, even those whose results nothing reads. The types of its outputs are then
guesses, and what goes wrong further on for want of them is not reported.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from gelite.core.dtypes import float32
from gelite.core.errors import ArgumentError, Error, FormatError, UnsupportedError, blaming
from gelite.core.families import import_all
from gelite.core.tensor_spec import UNKNOWN_RANK, NotKnownYet, TensorSpec
from gelite.formats.onnx import schemas, values
from gelite.formats.onnx.containers import tensors_in
from gelite.formats.onnx.custom import lower_by_plugin, plugin_for
from gelite.formats.onnx.emitter import Emitter, Part, Tensor, current_emitter, edge, ge
from gelite.formats.onnx.lowering import LOWERINGS, OnnxNode
from gelite.formats.onnx.structure import (
    Names,
    NodeNames,
    all_nodes,
    domain_of,
    in_order,
    opsets_of,
)
from gelite.formats.weight_files import WeightFiles
from gelite.graph.model.binding import MissingOperator
from gelite.graph.model.ir import Descriptor, Model, Node

KIND = "ONNX model"

# What Python makes of a node that is nonsense in a way that no schema rules out.
MISFITS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)

_DEEPEST_NESTING = 40
# A function is lowered for each call, and a loop's body again if a rank changes. Nested, either
# grows exponentially, so the work is held in proportion to the file.
_MOST_GROWTH, _SPARE_NODES = 100, 100_000
_UNKNOWN = TensorSpec(UNKNOWN_RANK, float32)


class _TooManyNodes(Exception):
    """No `Error`, which would refuse one node and let the import go on."""


def import_model(
    proto: onnx.ModelProto,
    files: WeightFiles | None = None,
    specs: dict[str, TensorSpec] | None = None,
) -> Model:
    """`files` reads external data, and `specs` receives what is known of ONNX's tensors.

    Whatever cannot be lowered is a node's `fault`.
    """
    import_all("gelite.formats.onnx.lowerings")
    graph, emitter = proto.graph, Emitter()
    if not graph.output:
        raise FormatError("the graph has no outputs")
    functions = {(x.domain, x.name, x.overload): x for x in proto.functions}
    bodies: list[GraphProto | FunctionProto] = [graph, *proto.functions]
    written = sum(len([*all_nodes(body)]) for body in bodies)
    limit = _MOST_GROWTH * written + _SPARE_NODES
    shared = Shared(files, functions, NodeNames(graph), {} if specs is None else specs, limit)
    scope = Scope(shared, opsets_of(proto.opset_import), ChainMap())
    with emitter.recording():
        scope.add_inputs(graph)
        try:
            scope.add_graph(graph)
        except _TooManyNodes:
            raise UnsupportedError(
                f"its {written} nodes expand to more than {limit} through functions and loops; "
                "if that is meant, apply onnx.inliner first"
            ) from None
        outputs = scope.outputs(graph)
    name, end = values.text_of(graph.name) or "graph", shared.names.claim("NetOutput")
    return replace(
        _model(name, emitter, list(outputs.values()), end),
        output_names=tuple(outputs),
        aliases={name: edge(x) for name, x in scope.values.items() if isinstance(x, Tensor)},
        subgraphs=shared.subgraphs,
    )


def _model(name: str, emitter: Emitter, outputs: Sequence[Tensor], end_name: str) -> Model:
    nodes, edges = emitter.nodes(), tuple(map(edge, outputs))
    descs = tuple(Descriptor(x.spec.shape, x.dtype) for x in outputs)
    refused = tuple(node.name for node in nodes if node.fault)
    end = Node(end_name, "NetOutput", edges, after=refused, input_descs=descs)
    return Model(name, (*nodes, end), edges, KIND)


@dataclass
class Shared:
    """What all the graphs and function calls of a model have in common."""

    files: WeightFiles | None
    functions: Mapping[tuple[str, str, str], FunctionProto]
    node_names: NodeNames
    specs: dict[str, TensorSpec]
    nodes_left: int
    names: Names = field(default_factory=Names)
    graph_names: Names = field(default_factory=Names)
    subgraphs: dict[str, Model] = field(default_factory=dict)
    guessed: set[Part] = field(default_factory=set)  # refused nodes, and all that follows them


@dataclass(frozen=True)
class Scope:
    """A graph or a call of a function. In a call, `arguments` has the caller's attributes."""

    shared: Shared
    opsets: Mapping[str, int]
    values: ChainMap[str, Any]
    prefix: str = ""
    arguments: Mapping[str, AttributeProto] | None = None
    depth: int = 0

    def add_inputs(self, graph: GraphProto) -> None:
        """An input that has an initializer is a constant, as it is to atc."""
        constants = {x.name for x in graph.initializer}
        constants |= {x.values.name for x in graph.sparse_initializer}
        for index, declared in enumerate(x for x in graph.input if x.name not in constants):
            with self._source(declared.name) as name:
                tensor = current_emitter().input(values.spec_of(declared.type))
                tensor.part.node = replace(tensor.part.node, attrs={"index": index})
                self.values[name] = tensor

    def add_graph(self, graph: GraphProto) -> None:
        emitter, files = current_emitter(), self.shared.files
        for dense in graph.initializer:
            with self._source(dense.name) as name:
                self.values[name] = emitter.constant(values.read_tensor(dense, files))
        for sparse in graph.sparse_initializer:
            with self._source(sparse.values.name) as name:
                self.values[name] = emitter.constant(values.read_sparse_tensor(sparse, files))
        for proto in in_order(graph.node):
            self._add_node(self.prefix + self.shared.node_names.of(proto), proto)
            self._note(proto.output)

    def _note(self, names: Iterable[str]) -> None:
        known = ((name, self.values.get(name)) for name in names)
        self.shared.specs.update((name, x.spec) for name, x in known if isinstance(x, Tensor))

    def outputs(self, graph: GraphProto) -> dict[str, Tensor]:
        found = {}
        for name in (values.text_of(x.name) for x in graph.output):
            with blaming(f"output {name!r}"):
                found[name] = self._read(name)
                if not isinstance(found[name], Tensor):
                    raise UnsupportedError("gelite's graphs return no sequences or optionals")
        return found

    def inline(self, graph: GraphProto, inputs: Sequence[Any], prefix: str) -> list[Any]:
        """Lower a subgraph into the graph that is being recorded, and return its outputs."""
        if len(inputs) != len(graph.input):
            raise FormatError(
                f"the subgraph must have {len(inputs)} inputs, got {len(graph.input)}"
            )
        bound = {x.name: value for x, value in zip(graph.input, inputs, strict=True)}
        inner = self._nested(values=self.values.new_child(bound), prefix=prefix)
        inner.add_graph(graph)
        return [inner._read(x.name) for x in graph.output]

    def new_graph_name(self, wanted: str) -> str:
        return self.shared.graph_names.claim(wanted)

    def add_subgraph(
        self, name: str, origin: str, emitter: Emitter, outputs: Sequence[Tensor]
    ) -> None:
        claim = self.shared.names.claim
        for part in (part for part in emitter.parts if not part.name):
            part.name, part.origin = claim(f"{name}/{part.node.type}"), origin
        self.shared.subgraphs[name] = _model(name, emitter, outputs, claim(f"{name}/NetOutput"))

    def expand(self, node: OnnxNode) -> list[Any]:
        schema = schemas.schema_of(node.domain, node.type, node.opset)
        if not schemas.has_function_body(schema):
            raise UnsupportedError(f"opset {node.opset} does not define this form")
        return self._call(node, schemas.function_body(node, schema))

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
                inner._bind(proto, inner._lower(node.name, proto))
        return [inner.values.get(name) for name in function.output]

    def _nested(self, **changes: Any) -> "Scope":
        if self.depth >= _DEEPEST_NESTING:
            raise FormatError(f"functions and subgraphs nest more than {_DEEPEST_NESTING} deep")
        return replace(self, depth=self.depth + 1, **changes)

    @contextmanager
    def _source(self, raw_name: str) -> Iterator[str]:
        """Around the making of an input or a constant, which gets the name of its tensor."""
        name = values.text_of(raw_name)
        if not name or name in self.values.maps[0]:
            raise FormatError(f"each input and initializer needs a name of its own, got {name!r}")
        try:
            yield name
        except Error as error:
            (self.values[name],) = self._placeholder("Const", (), 1, error)
        self.values[name].part.name = self.shared.names.claim(self.prefix + name)
        self._note([name])

    def _add_node(self, name: str, proto: NodeProto) -> None:
        emitter = current_emitter()
        first, guesses = len(emitter.parts), len(self.shared.guessed)
        guessed = guesses > 0 and any(x.part in self.shared.guessed for x in self._tensors(proto))
        kind = values.text_of(proto.op_type)
        try:
            with blaming(kind):
                results = self._lower(name, proto)
                # A node that only hands a tensor on should still be found under its name.
                fresh = {part for part in emitter.parts[first:] if not part.name}
                if results and isinstance(results[0], Tensor) and results[0].part not in fresh:
                    results[0] = ge.Identity(results[0])
        except Error as error:
            excused = guessed and not isinstance(error, MissingOperator | FormatError)
            fault = None if excused else error.with_traceback(None)
            results = list(self._placeholder(kind, self._tensors(proto), len(proto.output), fault))
            with suppress(Error):  # from these, `inspect` begins a plugin
                attrs = self._read_attributes(dict(self._attributes(proto)) if fault else {})
                results[0].part.node = replace(results[0].part.node, attrs=attrs)
        self._bind(proto, results)
        parts = [part for part in emitter.parts[first:] if not part.name]
        main = results[0].part if results and isinstance(results[0], Tensor) else None
        for part in parts:
            part.origin, part.node = name, replace(part.node, origin_type=kind)
            part.name = self.shared.names.claim(
                name if part is main else f"{name}/{part.node.type}"
            )
        if guessed or len(self.shared.guessed) > guesses:  # or its subgraphs have such nodes
            self.shared.guessed.update(parts)

    def _tensors(self, proto: NodeProto) -> list[Tensor]:
        return [x for name in proto.input for x in tensors_in(self.values.get(name))]

    def _placeholder(
        self, kind: str, inputs: Sequence[Tensor], count: int, fault: Error | None
    ) -> tuple[Tensor, ...]:
        emitter = current_emitter()
        if fault:
            node = Node("", kind, output_descs=(Descriptor(UNKNOWN_RANK),) * count, fault=fault)
            outputs = emitter.add(node, inputs, [_UNKNOWN] * max(count, 1))
        else:  # it keeps the edges by which the faults behind it are found
            outputs = emitter.add(Node("", "AddN"), inputs, [_UNKNOWN]) * max(count, 1)
        self.shared.guessed.add(outputs[0].part)
        return outputs

    def _bind(self, proto: NodeProto, results: Sequence[Any]) -> None:
        for name, result in zip(proto.output, results, strict=False):
            if name:
                self.values[values.text_of(name)] = result

    def _read(self, name: str) -> Any:
        if name not in self.values:
            raise FormatError(f"nothing computes the tensor {name!r}")
        return self.values[name]

    def _lower(self, name: str, proto: NodeProto) -> list[Any]:
        self.shared.nodes_left -= 1
        if self.shared.nodes_left < 0:
            raise _TooManyNodes
        domain, kind = domain_of(proto.domain), values.text_of(proto.op_type)
        function = self.shared.functions.get((proto.domain, kind, proto.overload))
        if domain not in self.opsets and not (domain or function):
            raise FormatError("the model does not say which opset it uses")
        node = OnnxNode(
            name,
            kind,
            domain,
            opset=self.opsets.get(domain, 1),
            inputs=tuple(self._read(x) if x else None for x in _trimmed(proto.input)),
            outputs=tuple(map(values.text_of, proto.output)),
            attributes=dict(self._attributes(proto)),
            scope=self,
        )
        results = self._call(node, function) if function else self._lower_operator(node)
        for index in filter(node.wants, range(len(node.outputs))):
            if index >= len(results) or results[index] is None:
                raise UnsupportedError(f"gelite cannot compute its output {index}")
        return results

    def _lower_operator(self, node: OnnxNode) -> list[Any]:
        schema = schemas.schema_of(node.domain, node.type, node.opset)
        function = LOWERINGS.get((node.domain, node.type))
        missing = function is None and not schemas.has_function_body(schema)
        if (missing or node.domain) and (plugin := plugin_for(node.type)):
            return lower_by_plugin(plugin, node.inputs, self._read_attributes(node.attributes))
        if missing:
            where = f" of the domain {node.domain!r}" if node.domain else ""
            raise MissingOperator(
                f"gelite has no such operator{where}; a plugin can define it (see --plugin)"
            )
        if schema is not None:
            schemas.check_node(node, schema)
        if function is None:
            return self.expand(node)
        schemas.check_signature(node, function)
        attrs = self._read_attributes(node.attributes)
        try:
            with np.errstate(all="ignore"):
                results = function(node, *node.inputs, **attrs)
        except NotKnownYet as fact:
            raise UnsupportedError(f"gelite must know {fact} before the model runs") from None
        except Error:
            raise
        except MISFITS as error:
            raise ArgumentError(
                f"its inputs and attributes do not fit together: {error!r}"
            ) from error
        return list(results) if isinstance(results, list | tuple) else [results]

    def _read_attributes(self, given: Mapping[str, AttributeProto]) -> dict[str, Any]:
        attrs = {}
        for key, attribute in given.items():
            with blaming(f"attribute {key}"):
                attrs[key] = values.read_attribute(attribute, self.shared.files)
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
