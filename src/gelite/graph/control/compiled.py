"""Runs a subgraph as a graph of its own, compiled for the arguments that it has met."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from gelite.core.dtypes import Array, canonical
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.graph.control.shapes import either
from gelite.graph.control.subgraph import Subgraph
from gelite.graph.model.ir import Model


class Graph(Protocol):
    """What a subgraph needs of `gelite.Graph`, which holds it and so cannot be imported here."""

    @property
    def _run(self) -> Callable[..., dict[str, Array]]: ...


GraphMaker: TypeAlias = Callable[[Model], Graph]

# By the dtypes of the arguments: a graph, and the specs that it takes.
Graphs: TypeAlias = dict[Hashable, tuple[Graph, dict[str, TensorSpec]]]


class CompiledSubgraph:
    """Sizes count as fixed until they are seen to vary. `constants` are arguments, by position,
    that never change; as constants of the graph, they are folded and packed once."""

    def __init__(
        self, subgraph: Subgraph, constants: Mapping[int, Array], make_graph: GraphMaker
    ) -> None:
        self._subgraph, self._make_graph = subgraph, make_graph
        self._constants = {x: constants[at] for x, at in subgraph.read.items() if at in constants}
        self._fed = {x: at for x, at in subgraph.read.items() if at not in constants}

    def run(self, graphs: Graphs, arguments: Sequence[Array], **options: Any) -> list[Array]:
        """`graphs` keeps what is compiled. `options` are those of `Graph.run`."""
        if self._subgraph.only_forwards:
            return self._subgraph.completed((), arguments)
        feeds = {name: arguments[position] for name, position in self._fed.items()}
        results = self._graph_for(graphs, feeds)._run(feeds, (), None, borrow=True, **options)
        return self._subgraph.completed(list(results.values()), arguments)

    def _graph_for(self, graphs: Graphs, feeds: Mapping[str, Array]) -> Graph:
        key = tuple(canonical(x.dtype) for x in feeds.values())
        graph, specs = graphs.get(key, (None, {}))
        if graph and all(_fits(feeds[name], spec) for name, spec in specs.items()):
            return graph
        met = {name: TensorSpec.of(array) for name, array in feeds.items()}
        if self._subgraph.stateful:  # a second graph would start its random streams again
            specs = {name: spec.with_shape(UNKNOWN_RANK) for name, spec in met.items()}
        else:
            specs = {name: either(specs.get(name, spec), spec) for name, spec in met.items()}
        graph = self._make_graph(self._subgraph.model_for(specs, self._constants))
        graphs[key] = graph, specs
        return graph


def _fits(array: Array, spec: TensorSpec) -> bool:
    return spec.shape in (array.shape, UNKNOWN_RANK) or shapes_agree(array.shape, spec.shape)
