"""The graph that users hold: it checks feeds, keeps plans and state, and runs."""

import difflib
import threading
from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import nullcontext
from functools import cached_property
from types import MappingProxyType
from typing import Any
from weakref import WeakValueDictionary

from gelite.core.call import Call
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from gelite.core.settings import current_backend
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.compile.construction import Mode, Specialiser
from gelite.graph.compile.inference import infer_specs
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Model, is_tensor_name, producer_name, tensor_name
from gelite.graph.model.problems import refuse, some_of
from gelite.graph.passes import BUFFER_REUSE, DEAD_NODES, PASS_NAMES, PASSES
from gelite.graph.run.executor import Executable, Observer
from gelite.graph.run.feeds import accept_feeds, accept_tensor

PLANS_KEPT = 8


class Graph:
    """A graph that can run; get one from `gelite.load` or `gelite.GraphBuilder`.

    `variables` maps the names of Variable nodes to their present values. Threads may share a
    graph; if it has variables or random nodes, their runs take turns.
    """

    def __init__(self, model: Model) -> None:
        self._flow = flow = Flow(model)
        refuse(flow.problems())
        self.variables: dict[str, Array] = {
            name: value.copy()
            for name in flow.variables
            if (value := flow.nodes[name].value) is not None
        }
        self._states: dict[str, tuple[Mapping[str, Any], Any]] = {}
        self._plans: OrderedDict[Hashable, Executable] = OrderedDict()
        self._shared: WeakValueDictionary[bytes, Array] = WeakValueDictionary()
        self._planning = threading.RLock()
        stateful = flow.variables or any(x.operator.new_state for x in flow.operations.values())
        self._running = threading.RLock() if stateful else nullcontext()

    @property
    def inputs(self) -> Mapping[str, TensorSpec]:
        """What `run` must be fed, in the graph's order. A dimension of -1 takes any size."""
        return MappingProxyType(self._flow.inputs)

    @cached_property
    def outputs(self) -> Mapping[str, TensorSpec]:
        """What `run` returns, as far as the declared shapes of the inputs tell."""
        specs, problems = infer_specs(self._flow)
        refuse(problems)
        names = output_names(self._flow)
        return MappingProxyType({name: specs[tensor] for name, tensor in names.items()})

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
        flow = self._flow
        arrays = accept_feeds(flow.inputs, {} if feeds is None else feeds)
        fetched = _names("fetch", fetch)
        options = (fetched, _chosen(passes), accept_mode(training, seed), backend_for_graphs())
        with self._running:
            arrays |= accept_variables(flow, self.variables)
            key = (*options, *((name, x.shape) for name, x in arrays.items()))
            results = self._executable(key, arrays, *options).run(arrays, observer)
            names = [*output_names(flow), *fetched]
            self.variables.update(zip(flow.updates, results[len(names) :], strict=True))
        return dict(zip(names, results, strict=False))

    def __repr__(self) -> str:
        flow = self._flow
        return (
            f"<Graph {flow.model.name!r}: {len(flow.nodes)} nodes, {len(flow.inputs)} inputs, "
            f"{len(flow.outputs)} outputs>"
        )

    def _executable(
        self,
        key: Hashable,
        arrays: Mapping[str, Array],
        fetched: tuple[str, ...],
        passes: Collection[str],
        mode: Mode,
        backend: str,
    ) -> Executable:
        with self._planning:
            if key not in self._plans:
                flow = self._flow
                results = [
                    *output_names(flow).values(),
                    *accept_fetches(flow, fetched),
                    *flow.updates.values(),
                ]
                specs = {name: TensorSpec.of(array) for name, array in arrays.items()}
                specialiser = Specialiser(flow, specs, backend, mode, self._shared)
                program = specialiser.build(results, dead_nodes=DEAD_NODES not in passes)
                del specialiser  # it holds every step, and so every constant that passes drop
                for name, rewrite in PASSES.items():
                    if name in passes:
                        rewrite(program)
                reuse = BUFFER_REUSE in passes
                self._plans[key] = Executable(program, self._state_of, reuse_buffers=reuse)
                if len(self._plans) > PLANS_KEPT:
                    self._plans.popitem(last=False)
            self._plans.move_to_end(key)
            return self._plans[key]

    def _state_of(self, node: str, call: Call) -> Any:
        """A node keeps its state across runs and plans, until its seeds change."""
        if node not in self._states or self._states[node][0] != call.attrs:
            self._states[node] = (call.attrs, call.new_state())
        return self._states[node][1]


def flow_of(graph: Graph) -> Flow:
    """The structure of a graph, for gelite's own tools."""
    return graph._flow


def output_names(flow: Flow) -> dict[str, str]:
    """The tensor behind each of `output0`, `output1`, ..., or of the model's own names."""
    names = flow.model.output_names or [f"output{index}" for index in range(len(flow.outputs))]
    return dict(zip(names, flow.outputs, strict=True))


def accept_fetches(flow: Flow, names: Iterable[str]) -> list[str]:
    """The tensors that hold, at the end of a run, what these names of tensors or nodes mean."""
    tensors = []
    for name in names:
        if name in flow.model.aliases:
            tensors.append(flow.latest(flow.model.aliases[name]))
        elif is_tensor_name(name) and producer_name(name) in flow.nodes:
            tensors.append(flow.latest(name))
        elif name in flow.nodes:
            tensors.append(flow.latest(tensor_name(name)))
        else:
            close = difflib.get_close_matches(producer_name(name) or name, flow.nodes, n=1)
            hint = f"; did you mean {tensor_name(close[0])!r}?" if close else ""
            raise ArgumentError(f"fetch: the graph has no tensor {name!r}{hint}")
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
    if seed is not None and not hasattr(seed, "__index__"):
        raise ArgumentTypeError(f"seed must be an int, got {seed!r}")
    return Mode(training, None if seed is None or not training else int(seed))


def backend_for_graphs() -> str:
    backend = current_backend.get()
    if backend == "gpu":
        raise UnsupportedError("graphs run on the cpu and reference backends, and not on gpu")
    return backend


def _chosen(passes: bool | Collection[str]) -> tuple[str, ...]:
    if isinstance(passes, bool):
        return PASS_NAMES if passes else ()
    names = _names("passes", passes)
    if unknown := [name for name in names if name not in PASS_NAMES]:
        raise ArgumentError(
            f"there is no pass {some_of(unknown)}; the passes are: {', '.join(PASS_NAMES)}"
        )
    return names


def _names(argument: str, given: Any) -> tuple[str, ...]:
    listed = isinstance(given, Iterable) and not isinstance(given, str)
    names = tuple(given) if listed else (given,)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError(f"{argument} must be a list of names, got {given!r}")
    return names
