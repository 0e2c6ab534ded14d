"""Runs of a graph that hand tensors on from one to the next, as a decoder does its KV caches."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gelite.core.data import memory
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.system.locks import ForkSafeLock
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import producer_name, tensor_name
from gelite.graph.model.problems import some_of
from gelite.graph.run.executor import Donation
from gelite.graph.run.feeds import accept_tensor


class Session:
    """Get one from `Graph.session`. `carried` names the output that each kept input becomes."""

    def __init__(self, flow: Flow, run: Callable[..., Any], carried: Mapping[str, str]) -> None:
        self.carried = dict(carried)
        self._flow, self._run = flow, run
        self._state: dict[str, Array] = {}
        self._lock = ForkSafeLock()
        self._donation = Donation(tuple(carried))

    def reset(self, state: Mapping[str, Any] | None = None) -> None:
        """Begin again, from copies of these tensors, and from zeros for the kept inputs that
        `state` leaves out. A size that the graph leaves open is then 0."""
        given = {} if state is None else state
        if not isinstance(given, Mapping):
            raise ArgumentTypeError(f"state must map names to arrays, got {type(given).__name__}")
        if unknown := [name for name in given if name not in self.carried]:
            raise ArgumentError(f"the session does not keep {some_of(unknown)}")
        fresh = {}
        for name in self.carried:
            spec = self._flow.inputs[name]
            if name in given:
                source = accept_tensor(name, given[name], spec)
            else:
                source = np.zeros([max(dim, 0) for dim in spec.shape], spec.dtype)
            fresh[name] = memory.empty(source.shape, source.dtype)
            np.copyto(fresh[name], source)
        with self._lock:
            self._state, self._donation.overwritten = fresh, False

    def state(self) -> dict[str, Array]:
        """Copies of the kept tensors, for `reset` to come back to."""
        with self._lock:
            self._require_whole_state()
            return {name: array.copy() for name, array in self._state.items()}

    def run(
        self, feeds: Mapping[str, Any] | None = None, fetch: Iterable[str] = (), **options: Any
    ) -> dict[str, Array]:
        """`Graph.run`, without the kept inputs and their outputs.

        Kept tensors are updated in place, so if a run fails or is interrupted after that has
        begun, the session refuses to go on until `reset`. After any other failure, it is as before.
        """
        feeds = {} if feeds is None else feeds
        if not isinstance(feeds, Mapping):
            raise ArgumentTypeError(f"feeds must map names to arrays, got {type(feeds).__name__}")
        if kept := [name for name in feeds if name in self.carried]:
            raise ArgumentError(f"the session keeps {some_of(kept)}; set that with reset()")
        with self._lock:
            self._require_whole_state()
            results = self._run({**feeds, **self._state}, fetch, self._donation, **options)
            self._state = {name: results.pop(output) for name, output in self.carried.items()}
            self._donation.overwritten = False
        return results  # type: ignore[no-any-return]

    def _require_whole_state(self) -> None:
        if self._donation.overwritten:
            raise ArgumentError(
                "the last run stopped while it was updating the session's state, which may now be "
                "partly old and partly new; call reset(), with a copy from state() if you have one"
            )


def carried_outputs(
    flow: Flow, outputs: Mapping[str, str], given: Mapping[str, str] | None
) -> dict[str, str]:
    """`given`, checked; or for each RefData input, the output that is its updated value."""
    if given is None:
        written = {flow.latest(tensor_name(name)): name for name in flow.inputs}
        behind = {written.get(x) or _scattered_into(flow, x): name for name, x in outputs.items()}
        found = {
            x: behind[x] for x in flow.inputs if x in behind and flow.nodes[x].type == "RefData"
        }
        if not found:
            raise ArgumentError("the graph returns no RefData input; say what to carry")
        return found
    if not isinstance(given, Mapping) or not all(isinstance(x, str) for x in given.values()):
        raise ArgumentTypeError(f"carry must map input names to output names, got {given!r}")
    if unknown := [name for name in given if name not in flow.inputs]:
        raise ArgumentError(f"carry: the graph has no input {some_of(unknown)}")
    if unknown := [name for name in given.values() if name not in outputs]:
        raise ArgumentError(f"carry: the graph has no output {some_of(unknown)}")
    if len({*given.values()}) < len(given):
        raise ArgumentError("carry: an output can become only one input")
    return dict(given)


def _scattered_into(flow: Flow, tensor: str) -> str | None:
    """The source node that `tensor` is, after any updates and reshapes."""
    while operation := flow.operations.get(producer_name(tensor)):
        operator, first = operation.operator, next(iter(operation.inputs), None)
        continues = operator.updates or operator.mutates or operator.view
        if not (continues and isinstance(first, str)):
            return None
        tensor = first
    return producer_name(tensor)
