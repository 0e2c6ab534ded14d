"""What a graph keeps between runs, so as to compile once and bind once for each set of sizes."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from gelite.core.backend import Backend
from gelite.core.call import Call
from gelite.core.dtypes import Array
from gelite.core.locks import ForkSafeLock
from gelite.core.lru import LRU
from gelite.core.sizes import ShapeEnv
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.graph.compile.construction import Mode, Specialiser
from gelite.graph.model.flow import Flow
from gelite.graph.passes import BUFFER_REUSE, DEAD_NODES, FOLDING, PASSES
from gelite.graph.run.executor import Donation, Executable, Observer, Workspace
from gelite.graph.run.schedule import Schedule

PROGRAMS_KEPT = 16
PLANS_KEPT = 64


class Request(NamedTuple):
    """All that a program depends on, but for its inputs. `results` names tensors, and
    `donated` the inputs that may be overwritten."""

    results: tuple[str, ...]
    mode: Mode
    backend: Backend
    donated: tuple[str, ...] = ()


class ProgramCache:
    """`states` has each stateful node's attributes and state, which outlive any program."""

    def __init__(self, flow: Flow) -> None:
        self.states: dict[str, tuple[Mapping[str, Any], Any]] = {}
        self._flow = flow
        self._varying = [name for name, spec in flow.inputs.items() if not spec.known]
        self._schedules: LRU[tuple[Hashable, Schedule]] = LRU(PROGRAMS_KEPT)
        self._executables: LRU[Executable] = LRU(PLANS_KEPT)
        self._constants: WeakValueDictionary[bytes, Array] = WeakValueDictionary()
        self._workspaces: list[Workspace] = []
        self._lock = ForkSafeLock()

    def run(
        self,
        request: Request,
        arrays: Mapping[str, Array],
        observer: Observer | None,
        donation: Donation | None,
        *,
        borrow: bool,
    ) -> list[Array]:
        """`arrays` has the inputs, and the variables that are set. See `Executable.run`."""
        variables = tuple((x, arrays[x].shape) for x in self._flow.variables if x in arrays)
        key = (request, variables, *[arrays[name].shape for name in self._varying])
        executable = self._executables.get(key)
        if executable is None:
            with self._lock:
                kind = (request, variables, *(arrays[name].ndim for name in self._varying))
                executable = self._executables.get(key) or self._bind(kind, request, arrays)
                self._executables.put(key, executable)
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = Workspace()
        results = executable.run(arrays, workspace, observer, donation, borrow=borrow)
        self._workspaces.append(workspace)  # not after an interrupt: a kernel may still be writing
        return results

    def _bind(self, kind: Hashable, request: Request, arrays: Mapping[str, Array]) -> Executable:
        axes = [
            (name, axis)
            for name in self._varying
            for axis in range(arrays[name].ndim)
            if (shape := self._flow.inputs[name].shape) == UNKNOWN_RANK or shape[axis] == UNKNOWN
        ]
        sizes = [arrays[name].shape[axis] for name, axis in axes]
        for _, (other, schedule) in self._schedules.items():
            if other == kind and (bindings := schedule.bindings_for(sizes)) is not None:
                self._schedules.get(schedule)
                return schedule.bind(bindings)
        shape_env = ShapeEnv(sizes)
        opened: dict[tuple[str, int], Any] = dict(zip(axes, shape_env.inputs, strict=True))
        specs = {
            name: TensorSpec.of(x).with_shape(
                opened.get((name, axis), dim) for axis, dim in enumerate(x.shape)
            )
            for name, x in arrays.items()
        }
        schedule = self._compile(request, specs)
        self._schedules.put(schedule, (kind, schedule))
        return schedule.bind(shape_env.hints)

    def _compile(self, request: Request, specs: Mapping[str, TensorSpec]) -> Schedule:
        results, mode, backend, donated = request
        passes = mode.passes or ()
        specialiser = Specialiser(self._flow, specs, backend, mode, self._constants)
        program = specialiser.build(results, dead_nodes=DEAD_NODES not in passes)
        del specialiser  # it holds every step, and so every constant that passes drop
        for name, rewrite in PASSES.items():
            if name in passes:
                rewrite(program)
        states = self.states  # and not `self`, which would make a cycle that holds the weights

        def state_of(node: str, call: Call) -> Any:
            if node not in states or states[node][0] != call.attrs:  # its seeds have changed
                states[node] = (call.attrs, call.new_state())
            return states[node][1]

        hoist, reuse_buffers = FOLDING in passes, BUFFER_REUSE in passes
        return Schedule(
            program, state_of, hoist=hoist, reuse_buffers=reuse_buffers, donated=donated
        )
