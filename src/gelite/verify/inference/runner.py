"""Runs batches through a graph, in this process or in a worker."""

import pickle
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gelite
from gelite.core.declaration.operator import Grade
from gelite.core.dtypes import Array
from gelite.core.errors import Error
from gelite.core.settings import current_backend, set_num_threads, use_backend
from gelite.formats.plugins import load_plugin
from gelite.graph.compile.digest import digest
from gelite.graph.graph import Graph, flow_of


class Ran(NamedTuple):
    """The outputs of the batch of that number, or why there are none."""

    number: int
    outputs: dict[str, Array] | str
    milliseconds: float = 0.0


class Runner:
    """A worker loads `plugins` before it opens the graph, and then uses `threads`, if given."""

    def __init__(self, graph: Graph, plugins: Sequence[Path], threads: int | None) -> None:
        self._graph: Graph | bytes = graph
        self._plugins, self._threads, self._backend = plugins, threads, current_backend.get()
        self._is_warm = False

    def __getstate__(self) -> dict[str, Any]:
        graph = self._graph if isinstance(self._graph, bytes) else pickle.dumps(self._graph)
        return vars(self) | {"_graph": graph}

    def __call__(self, task: tuple[int, dict[str, Array]]) -> Ran:
        number, feeds = task
        graph = self._opened()
        try:
            with use_backend(self._backend):
                if not (
                    self._is_warm or is_stateful(graph)
                ):  # compiling is no part of a run's time
                    graph.run(feeds)
                    self._is_warm = True
                start = time.perf_counter()
                outputs = graph.run(feeds)
        except Error as error:
            return Ran(number, str(error))
        return Ran(number, outputs, 1000 * (time.perf_counter() - start))

    def _opened(self) -> Graph:
        if isinstance(graph := self._graph, Graph):
            return graph
        for plugin in self._plugins:
            load_plugin(plugin)
        if self._threads:
            set_num_threads(self._threads)
        self._graph = opened = pickle.loads(graph)
        return opened  # type: ignore[no-any-return]


def is_stateful(graph: Graph) -> bool:
    """Whether a run depends on those before it."""
    flow = flow_of(graph)
    return bool(flow.updates) or any(x.operator.new_state for x in flow.operations.values())


def fingerprint(graph: Graph, plugins: Sequence[Path], *options: Any) -> str | None:
    """A digest of all that the results depend on, or None if that cannot be told."""
    flows = list(flow_of(graph).with_nested())
    operations = [each for flow in flows for each in flow.operations.values()]
    if is_stateful(graph) or (
        not plugins and any(x.operator.grade is Grade.CUSTOM for x in operations)
    ):
        return None
    nodes = [(x.node.name, x.operator.label, x.inputs, x.attrs) for x in operations]
    tensors = [(flow.constants, flow.outputs) for flow in flows]
    sources = [path.read_bytes() for path in plugins]
    settings = gelite.__version__, current_backend.get(), options
    return digest((nodes, tensors, graph.variables, sources, settings)).hex()
