"""The graph that users hold: it checks feeds, keeps plans and state, and runs."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext
from functools import cache, lru_cache, partial
from types import MappingProxyType
from typing import Any

import numpy as np

from gelite.backends import BACKENDS
from gelite.core.backend import Backend
from gelite.core.dtypes import Array
from gelite.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    FormatError,
    UnsupportedError,
    blaming,
)
from gelite.core.settings import current_backend
from gelite.core.system.locks import ForkSafeLock
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.compile.construction import Mode
from gelite.graph.compile.inference import infer_specs
from gelite.graph.control.operation import bind_control
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Model, is_tensor_name, producer_name, tensor_name
from gelite.graph.model.migration import with_complete_origins
from gelite.graph.model.problems import refuse, some_of
from gelite.graph.passes import PASS_NAMES
from gelite.graph.run.cache import ProgramCache, Request
from gelite.graph.run.executor import Donation, Observer
from gelite.graph.run.feeds import accept_feeds, accept_names, accept_tensor
from gelite.graph.session import Session, carried_outputs

PASSES = PASS_NAMES  # as `gelite.PASSES`: what `Graph.run` takes in `passes`, in running order

_FETCHES_KEPT = 16
_PICKLE_VERSION = 2


class Graph:
    """A graph that can run; get one from `gelite.load` or `gelite.GraphBuilder`.

    `variables` maps the names of Variable nodes to their present values. Threads may share a
    graph; if it has variables or random nodes, their runs take turns.
    """

    def __init__(self, model: Model) -> None:
        self._flow = flow = trace_flow(model)
        refuse(flow.problems())
        self.variables: dict[str, Array] = {
            name: value.copy()
            for name in flow.variables
            if (value := flow.nodes[name].value) is not None
        }
        self._cache = ProgramCache(flow)
        self._output_names = tuple(output_names(flow))
        self._outputs: dict[str, TensorSpec] | None = None
        self._fetched = lru_cache(_FETCHES_KEPT)(partial(accept_fetches, flow))
        stateful = flow.variables or any(x.operator.new_state for x in flow.operations.values())
        self._running = ForkSafeLock() if stateful else nullcontext()

    @property
    def inputs(self) -> Mapping[str, TensorSpec]:
        """What `run` must be fed, in the graph's order. A dimension of -1 takes any size."""
        return MappingProxyType(self._flow.inputs)

    @property  # Python 3.11's cached_property holds a lock that a fork could leave taken
    def outputs(self) -> Mapping[str, TensorSpec]:
        """What `run` returns, as far as the declared shapes of the inputs tell."""
        if self._outputs is None:
            specs, problems = infer_specs(self._flow)
            refuse(problems)
            self._outputs = {name: specs[x] for name, x in output_names(self._flow).items()}
        return MappingProxyType(self._outputs)

    def run(
        self,
        feeds: Mapping[str, Any] | None = None,
        fetch: Iterable[str] = (),
        *,
        passes: bool | Collection[str] = True,
        training: bool = False,
        seed: int | None = None,
        observer: Observer | None = None,
    ) -> dict[str, Array]:
        """The outputs as `output0`, `output1`, ..., and the `fetch`ed tensors under their names.

        `passes` is True, False, or the names of those to apply. `training` and `seed` are for
        Dropout nodes. `observer` is told of each step that has run, and how long it took.
        The feeds are never modified, and the results belong to the caller.
        """
        return self._run(
            feeds, fetch, None, passes=passes, training=training, seed=seed, observer=observer
        )

    def session(self, carry: Mapping[str, str] | None = None) -> Session:
        """A series of runs, which keeps some inputs to itself and updates them in place.

        `carry` names, for each of those, the output that it is in the next run. By default they
        are the RefData inputs. They start as zeros.
        """
        carried = carried_outputs(self._flow, output_names(self._flow), carry)
        session = Session(self._flow, self._run, carried)
        session.reset()
        return session

    def _run(
        self,
        feeds: Mapping[str, Any] | None,
        fetch: Iterable[str],
        donation: Donation | None,
        *,
        passes: bool | Collection[str] = True,
        training: bool = False,
        seed: int | None = None,
        observer: Observer | None = None,
        borrow: bool = False,
    ) -> dict[str, Array]:
        flow = self._flow
        arrays = accept_feeds(flow.inputs, {} if feeds is None else feeds)
        fetched = accept_names("fetch", fetch)
        if not (observer is None or callable(observer)):
            raise ArgumentTypeError(f"observer must be a function, got {observer!r}")
        backend = backend_for_graphs()
        mode = accept_mode(training, seed)._replace(passes=_chosen(passes, backend))
        tensors = (*flow.outputs, *self._fetched(fetched), *flow.updates.values())
        with self._running:
            arrays |= accept_variables(flow, self.variables)
            request = Request(tensors, mode, backend, donation.inputs if donation else ())
            results = self._cache.run(request, arrays, observer, donation, borrow=borrow)
            names = [*self._output_names, *fetched]
            self.variables.update(zip(flow.updates, results[len(names) :], strict=True))
        return dict(zip(names, results, strict=False))

    def __repr__(self) -> str:
        flow = self._flow
        return (
            f"<Graph {flow.model.name!r}: {len(flow.nodes)} nodes, {len(flow.inputs)} inputs, "
            f"{len(flow.outputs)} outputs>"
        )

    def __getstate__(self) -> dict[str, Any]:
        """The model and its state, without what was compiled."""
        state = {"model": self._flow.model, "variables": self.variables}
        return {"version": _PICKLE_VERSION, **state, "states": self._cache.states}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise FormatError("the graph was pickled by a later release of gelite")
        model = state["model"]
        Graph.__init__(self, with_complete_origins(model) if state["version"] == 1 else model)
        self.variables = dict(state["variables"])
        self._cache.states.update(state["states"])


def trace_flow(model: Model) -> Flow:
    """The flow of a model, sound or not. Its subgraphs will run as graphs of their own."""
    return Flow(model, partial(bind_control, Graph))


def flow_of(graph: Graph) -> Flow:
    """The structure of a graph, for gelite's own tools."""
    return graph._flow


def output_names(flow: Flow) -> dict[str, str]:
    """The tensor behind each of `output0`, `output1`, ..., or of the model's own names."""
    names = flow.model.output_names or [f"output{index}" for index in range(len(flow.outputs))]
    return dict(zip(names, flow.outputs, strict=True))


def tensor_called(flow: Flow, name: str) -> str:
    """The tensor that holds, at the end of a run, what a name of a tensor or a node means."""
    if name in flow.model.aliases:
        return flow.latest(flow.model.aliases[name])
    if is_tensor_name(name) and producer_name(name) in flow.nodes:
        return flow.latest(name)
    if name in flow.nodes:
        return flow.latest(tensor_name(name))
    close = difflib.get_close_matches(producer_name(name) or name, flow.nodes, n=1)
    hint = f"; did you mean {tensor_name(close[0])!r}?" if close else ""
    raise ArgumentError(f"the graph has no tensor {name!r}{hint}")


def accept_fetches(flow: Flow, names: Iterable[str]) -> list[str]:
    """The tensors of these names, if they can be computed."""
    with blaming("fetch"):
        tensors = [tensor_called(flow, name) for name in names]
    if tensors:
        refuse(flow.problems(flow.needed(tensors)))
    return tensors


def accept_variables(flow: Flow, values: Mapping[str, Any]) -> dict[str, Array]:
    if unknown := [name for name in values if name not in flow.variables]:
        raise ArgumentError(f"the graph has no variable {some_of(unknown)}")
    return {name: accept_tensor(name, x, flow.variables[name]) for name, x in values.items()}


def accept_mode(training: bool, seed: int | None) -> Mode:
    if not isinstance(training, bool):
        raise ArgumentTypeError(f"training must be a bool, got {training!r}")
    if seed is not None and not (hasattr(seed, "__index__") and np.ndim(seed) == 0):
        raise ArgumentTypeError(f"seed must be an int, got {seed!r}")
    return Mode(training, None if seed is None or not training else int(seed))


def backend_for_graphs() -> Backend:
    backend = current_backend.get()
    if backend == "gpu":
        raise UnsupportedError("graphs run on the cpu and reference backends, and not on gpu")
    return BACKENDS[backend]


def _chosen(passes: bool | Collection[str], backend: Backend) -> tuple[str, ...]:
    """Those of `passes` that the backend wants."""
    wanted = _wanted(backend)
    if isinstance(passes, bool):
        return wanted if passes else ()
    if isinstance(passes, tuple) and passes == wanted:  # as for each turn of a loop
        return wanted
    names = accept_names("passes", passes)
    if unknown := [name for name in names if name not in PASS_NAMES]:
        raise ArgumentError(
            f"there is no pass {some_of(unknown)}; the passes are: {', '.join(PASS_NAMES)}"
        )
    return tuple(name for name in wanted if name in names)


@cache
def _wanted(backend: Backend) -> tuple[str, ...]:
    return tuple(name for name in PASS_NAMES if backend.passes is None or name in backend.passes)
