"""Turns the nodes of a file into a model of GE nodes, one node at a time.

Note: writing a front end
-------------------------
A front end reads its file, and calls a `Translation` for each input, constant and node in running
order. For a node it passes a function that records GE operators through `op` (see
`gelite.core.tracing`). That function sees only its node: it never looks back to replace others,
which is the work of passes.

Of the GE nodes that one node becomes, that which computes its first output gets its name, and the
others `<name>/<type>`. All get the same `Origin`.

A node that cannot be translated stays as a node with a `fault`, and the translation goes on, so
that one message can name them all. The types of its outputs are then guesses, and what goes wrong
further on for want of them is not reported.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from gelite.core.dtypes import float32
from gelite.core.errors import Error, FormatError, UnsupportedError, blaming
from gelite.core.tensor_spec import UNKNOWN_RANK, NotKnownYet, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.graph.frontend.containers import tensors_in
from gelite.graph.frontend.names import Names
from gelite.graph.frontend.tracer import Draft, GraphTracer, edge, graph_tracer
from gelite.graph.model.binding import MissingOperator
from gelite.graph.model.ir import Descriptor, Model, Node, Origin

_UNKNOWN = TensorSpec(UNKNOWN_RANK, float32)


@dataclass(frozen=True)
class SourceNode:
    """A node of the file. `inputs` are the values that it reads, and `outputs` a count, or
    None for as many as its lowering gives.

    `ge_types` are those that atc would make of it. If the operator is missing, `for_plugin`
    gives the name and the attributes from which `gelite inspect` begins a plugin.
    """

    name: str
    type: str
    inputs: Sequence[Any]
    outputs: int | None
    ge_types: tuple[str, ...] = ()
    for_plugin: Callable[[], tuple[str, Mapping[str, Any]]] | None = None


class Translation:
    """See the note above. `format` goes into each origin, and `kind` says what the file is."""

    def __init__(self, format: str, kind: str) -> None:
        self._format, self._kind = format, kind
        self._main = GraphTracer()
        self._names, self._graph_names = Names(), Names()
        self._subgraphs: dict[str, tuple[GraphTracer, Sequence[Traced]]] = {}
        self._guessed: set[Draft] = set()  # refused nodes, and all that follows them

    @contextmanager
    def recording(self) -> Iterator[None]:
        with self._main.recording():
            yield

    def source(self, name: str, make: Callable[[GraphTracer], Traced]) -> Traced:
        """An input or a constant, which `make` records."""
        try:
            tensor = make(graph_tracer())
        except Error as error:
            (tensor,) = self._placeholder("Const", (), 1, error)
        tensor.producer.update(name=self._names.claim(name))
        return tensor

    def node(self, source: SourceNode, lower: Callable[[], Sequence[Any]]) -> list[Any]:
        """The outputs of a node, from a function that records its work and returns them."""
        tracer, guesses = graph_tracer(), len(self._guessed)
        first, subgraphs = len(tracer.drafts), len(self._subgraphs)
        inputs = [tensor for value in source.inputs for tensor in tensors_in(value)]
        guessed = any(tensor.producer in self._guessed for tensor in inputs)
        try:
            with blaming(source.type):
                results = _own_outputs(_lowered(lower), tracer, first, source.outputs)
        except Error as error:
            excused = guessed and not isinstance(error, MissingOperator | FormatError)
            fault = None if excused else error.with_traceback(None)
            results = list(self._placeholder(source.type, inputs, source.outputs or 1, fault))
            if isinstance(error, MissingOperator) and source.for_plugin:
                type, attrs = source.for_plugin()
                results[0].producer.update(type=type, attrs=attrs)
        drafts = _unnamed(tracer.drafts[first:])
        main = results[0].producer if results and isinstance(results[0], Traced) else None
        for draft in drafts:
            wanted = source.name if draft is main else f"{source.name}/{draft.node.type}"
            draft.update(name=self._names.claim(wanted))
        outputs = tuple(edge(x) if isinstance(x, Traced) else "" for x in results[: source.outputs])
        origin = Origin(self._format, source.name, source.type, source.ge_types, outputs)
        for draft in drafts:
            draft.update(origin=origin)
        if len(self._subgraphs) > subgraphs:
            self._adopt_subgraphs(subgraphs, replace(origin, outputs=()))
        if guessed or len(self._guessed) > guesses:  # or its subgraphs have such nodes
            self._guessed.update(drafts)
        return results

    def assign(self, variable: Traced, value: Traced) -> None:
        """Make `value` that of a variable from the next run on."""
        descs = tuple(
            Descriptor(variable.spec.shape, variable.dtype, name=x) for x in ("ref", "value")
        )
        readers = tuple(x.node.name for x in self._main.drafts if variable in x.inputs)
        name = self._names.claim(f"{variable.producer.node.name}/Assign")
        node = Node(name, "Assign", after=readers, input_descs=descs, output_descs=descs[:1])
        self._main.add(node, [variable, value], [variable.spec])

    def is_guess(self, tensor: Traced) -> bool:
        """Whether it follows from a refused node, so that its type is not truly known."""
        return tensor.producer in self._guessed

    def new_graph_name(self, wanted: str) -> str:
        return self._graph_names.claim(wanted)

    def add_subgraph(self, name: str, tracer: GraphTracer, outputs: Sequence[Traced]) -> None:
        """Keep a subgraph of the node that is being translated."""
        self._subgraphs[name] = tracer, outputs

    def model(self, name: str, outputs: Mapping[str, Traced], values: Mapping[str, Any]) -> Model:
        """The finished model. `values` are those of the main graph, by the file's names."""
        subgraphs = {
            title: self._graph(title, tracer, results, f"{title}/NetOutput")
            for title, (tracer, results) in self._subgraphs.items()
        }
        return replace(
            self._graph(name, self._main, list(outputs.values()), "NetOutput"),
            output_names=tuple(outputs),
            aliases={
                key: edge(x)
                for key, x in values.items()
                if isinstance(x, Traced) and x.producer.tracer is self._main
            },
            subgraphs=subgraphs,
        )

    def _graph(self, name: str, tracer: GraphTracer, outputs: Sequence[Traced], end: str) -> Model:
        nodes, edges = tracer.nodes(), tuple(map(edge, outputs))
        descs = tuple(Descriptor(x.spec.shape, x.dtype) for x in outputs)
        refused = tuple(node.name for node in nodes if node.fault)
        last = Node(self._names.claim(end), "NetOutput", edges, after=refused, input_descs=descs)
        return Model(name, (*nodes, last), edges, self._kind)

    def _adopt_subgraphs(self, first: int, origin: Origin) -> None:
        """Name what the subgraphs from number `first` on hold beside the file's own nodes."""
        for name in list(self._subgraphs)[first:]:
            for draft in _unnamed(self._subgraphs[name][0].drafts):
                draft.update(name=self._names.claim(f"{name}/{draft.node.type}"), origin=origin)

    def _placeholder(
        self, type: str, inputs: Sequence[Traced], count: int, fault: Error | None
    ) -> tuple[Traced, ...]:
        tracer = graph_tracer()
        if fault:
            node = Node("", type, output_descs=(Descriptor(UNKNOWN_RANK),) * count, fault=fault)
            outputs = tracer.add(node, inputs, [_UNKNOWN] * max(count, 1))
        else:  # it keeps the edges by which the faults behind it are found
            outputs = tracer.add(Node("", "AddN"), inputs, [_UNKNOWN]) * max(count, 1)
        self._guessed.add(outputs[0].producer)
        return outputs


def _lowered(lower: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    try:
        return lower()
    except NotKnownYet as fact:
        raise UnsupportedError(f"gelite must know {fact} before the model runs") from None


def _own_outputs(
    results: Sequence[Any], tracer: GraphTracer, first: int, count: int | None
) -> list[Any]:
    """The results, with an Identity for each tensor that the node only hands on, so that every
    output can be found under the node's name."""
    own = set(_unnamed(tracer.drafts[first:]))
    outputs, seen = [], set()
    for value in results[:count]:
        is_foreign = isinstance(value, Traced) and (value.producer not in own or id(value) in seen)
        outputs.append(op.Identity(value) if is_foreign else value)
        seen.add(id(value))
    return outputs


def _unnamed(drafts: Sequence[Draft]) -> list[Draft]:
    return [draft for draft in drafts if not draft.node.name]
