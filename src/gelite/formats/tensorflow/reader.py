"""Reads frozen graphs, in binary or in text."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from gelite.core.errors import ArgumentError, Error, FormatError, UnsupportedError
from gelite.core.system.families import import_all
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced
from gelite.formats.contents import Contents
from gelite.formats.kinds import is_binary_graph_def
from gelite.formats.protobuf import require_parsable_size
from gelite.formats.protobuf_text import parse_text
from gelite.formats.tensorflow import ends
from gelite.formats.tensorflow.importer import FORMAT, Import, Scope
from gelite.formats.tensorflow.nodes import Edge, nodes_of
from gelite.formats.tensorflow.schema import GraphDef
from gelite.formats.tensorflow.switches import Switches
from gelite.formats.text import decode
from gelite.graph.frontend.budget import Budget
from gelite.graph.frontend.tracer import GraphTracer
from gelite.graph.frontend.translation import Translation
from gelite.graph.model.cutting import Cut
from gelite.graph.model.ir import Model


def read_frozen_graph(path: Path, cut: Cut) -> Model:
    return FrozenGraph(path, cut).model()


class FrozenGraph:
    """A file, and the edges that are its `inputs` and `outputs`, by the names that a user gave."""

    def __init__(self, path: Path, cut: Cut) -> None:
        require_parsable_size(path)
        content, self.proto, self._name = path.read_bytes(), GraphDef(), path.stem
        self.is_text = not is_binary_graph_def(content)
        if self.is_text:
            parse_text(decode(content), self.proto)
        else:
            try:
                self.proto.ParseFromString(content)
            except (DecodeError, UnicodeDecodeError):
                raise FormatError("the frozen graph is cut short or damaged") from None
        self.nodes = nodes = nodes_of(self.proto.node)
        self.outputs = ends.edges_called(nodes, cut.outputs) or ends.default_outputs(nodes)
        self._has_named_outputs = bool(cut.outputs)
        self.inputs = ends.edges_called(nodes, cut.inputs)
        if len(set(self.inputs.values())) < len(self.inputs):
            raise ArgumentError("two names of inputs mean the same tensor")
        others = ends.placeholders_behind(nodes, [*self.outputs.values()], [*self.inputs.values()])
        self.inputs |= {name: Edge(name) for name in others}

    def needed(self) -> Collection[str]:
        return Switches(self.nodes, [*self.outputs.values()], {*self.inputs.values()}).read

    def contents(self) -> Contents:
        functions = (node for each in self.proto.library.function for node in each.node_def)
        operators = Counter(node.op for node in (*self.proto.node, *functions))
        live = {*self.needed(), *(edge.node for edge in self.inputs.values())}
        return Contents("", None, operators, len(self.nodes) - len(live))

    def model(self) -> Model:
        import_all("gelite.formats.tensorflow.lowerings")
        scope = self._lowered(self.inputs, self._inner_specs(), list(self.outputs.values()))
        outputs = {name: scope.values[edge] for name, edge in self.outputs.items()}
        tensors = {name: x for name, x in outputs.items() if isinstance(x, Traced)}
        if not tensors or (self._has_named_outputs and len(tensors) < len(outputs)):
            name = next(name for name in outputs if name not in tensors)
            raise UnsupportedError(
                f"the output {name!r} is a list of tensors, which no graph can return"
            )
        values = {str(edge): value for edge, value in scope.values.items()}
        return scope.model.translation.model(self._name, tensors, values)

    def _inner_specs(self) -> dict[Edge, TensorSpec]:
        """Those of the inputs that lie inside the graph, as far as the nodes before them tell."""
        edges = [
            x for x in self.inputs.values() if not self.nodes[x.node].type.startswith("Placeholder")
        ]
        with suppress(Error):
            sources = {name: Edge(name) for name in ends.placeholders_behind(self.nodes, edges, ())}
            scope = self._lowered(sources, {}, edges)
            return {
                edge: x.spec.with_shape(x.spec.shape)
                for edge in edges
                if isinstance(x := scope.values[edge], Traced)
                and not scope.model.translation.is_guess(x)
            }
        return {}

    def _lowered(
        self, inputs: Mapping[str, Edge], specs: Mapping[Edge, TensorSpec], outputs: Sequence[Edge]
    ) -> Scope:
        def declare(edge: Edge, index: int, tracer: GraphTracer) -> Traced:
            spec = specs.get(edge) or ends.declared_spec(
                self.nodes, edge, self.proto.versions.producer
            )
            return tracer.input(spec, index=index)

        library: dict[str, Any] = {x.signature.name: x for x in self.proto.library.function}
        budget = Budget(len(self.nodes) + sum(len(x.node_def) for x in library.values()))
        kind = "TensorFlow frozen graph" + " in text form" * self.is_text
        translation = Translation(FORMAT, kind)
        with translation.recording(), budget.enforced():
            given = {
                edge: translation.source(name, partial(declare, edge, index))
                for index, (name, edge) in enumerate(inputs.items())
            }
            scope = Scope.of(Import(translation, library, budget), self.nodes, given, outputs)
            scope.compute(outputs)
        return scope
