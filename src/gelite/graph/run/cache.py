"""What a graph keeps between runs, so as to compile once and bind once for each set of sizes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from gelite.core.backend import Backend
from gelite.core.call import Call
from gelite.core.dtypes import Array
from gelite.core.sizes import Bindings
from gelite.core.system.collector import collector_paused
from gelite.core.system.locks import ForkSafeLock
from gelite.core.system.lru import LRU
from gelite.graph.compile.construction import Mode
from gelite.graph.compile.stages import Stage, Symbols, build_stage, first_stage
from gelite.graph.model.flow import Flow
from gelite.graph.passes import BUFFER_REUSE, DEAD_NODES, FOLDING, INTEGER_PRODUCTS, PASSES, STAGES
from gelite.graph.passes.simplify.folding import folded
from gelite.graph.run.executor import Donation, Executable, Observer, Timing, Workspace
from gelite.graph.run.schedule import Schedule

PROGRAMS_KEPT = 16
PLANS_KEPT = 64
# Chains cost what about ten runs then save. With open sizes, they also make binding cheap.
RUNS_BEFORE_CHAINING, OPEN_RUNS_BEFORE_CHAINING = 8, 1
_COMPILATIONS_BY_VALUE = 8  # after which a stage takes it that its values are no mere sizes


class Request(NamedTuple):
    """All that a program depends on, but for its inputs. `results` names tensors, and
    `donated` the inputs that may be overwritten."""

    results: tuple[str, ...]
    mode: Mode
    backend: Backend
    donated: tuple[str, ...] = ()


@dataclass(eq=False)
class _Compiled:
    """A stage's program. It gives the `results`, and then the inputs of the `next` stage."""

    kind: Hashable
    symbols: Symbols
    schedule: Schedule
    results: tuple[str, ...]
    next: "_StageCache | None"


@dataclass(eq=False, slots=True)
class _Ready:
    """A program at one set of sizes. After `patience` more runs it gets its final plans, and launch
    chains unless it is observed."""

    compiled: _Compiled
    bindings: Bindings
    executable: Executable
    patience: int


class _StageCache:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.compilations = stage, 0
        self.programs: LRU[_Compiled] = LRU(PROGRAMS_KEPT)
        self.ready: LRU[_Ready] = LRU(PLANS_KEPT)


class ProgramCache:
    """`states` has each stateful node's attributes and state, which outlive any program."""

    def __init__(self, flow: Flow) -> None:
        self.states: dict[str, tuple[Mapping[str, Any], Any]] = {}
        self._flow, self._first = flow, _StageCache(first_stage(flow))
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
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = Workspace()
        variables = tuple((x, arrays[x].shape) for x in self._flow.variables if x in arrays)
        found: dict[str, Array] = {}
        cache, steps = self._first, 0
        while True:
            ready = self._ready(cache, (request, variables, observer is None), arrays)
            executable, compiled = ready.executable, ready.compiled
            watch = observer and partial(_after, steps, observer)
            results = executable.run(arrays, workspace, watch, donation, borrow=borrow)
            if compiled.next is None:
                break
            found |= zip(compiled.results, results, strict=False)
            cache, steps = compiled.next, steps + len(executable.instructions)
            arrays = dict(zip(cache.stage.inputs, results[len(compiled.results) :], strict=True))
        self._workspaces.append(workspace)  # not after an interrupt: a kernel may still be writing
        if cache is self._first:
            return results
        found |= zip(compiled.results, results, strict=True)
        return _in_order(found, request.results, borrow=borrow)

    def _ready(
        self, cache: _StageCache, manner: tuple[Request, Any, bool], arrays: Mapping[str, Array]
    ) -> _Ready:
        key = manner, cache.stage.key_of(arrays)
        ready = cache.ready.get(key)
        if ready is None:
            with self._lock, collector_paused():
                ready = cache.ready.get(key) or cache.ready.put(
                    key, self._bind(cache, manner, arrays)
                )
        elif ready.patience > 0:
            ready.patience -= 1
            if ready.patience == 0:
                with self._lock, collector_paused():
                    ready.executable, _ = ready.compiled.schedule.bind(
                        ready.bindings, chain=manner[2]
                    )
        return ready

    def _bind(
        self, cache: _StageCache, manner: tuple[Request, Any, bool], arrays: Mapping[str, Array]
    ) -> _Ready:
        request, variables, may_chain = manner
        kind = request, variables, cache.stage.kind_of(arrays)
        for _, compiled in cache.programs.items():
            sizes = compiled.symbols.sizes_in(arrays) if compiled.kind == kind else None
            if (
                sizes is not None
                and (bindings := compiled.schedule.bindings_for(sizes)) is not None
            ):
                cache.programs.get(compiled)
                break
        else:
            cache.compilations += 1
            if cache.compilations > _COMPILATIONS_BY_VALUE and cache.stage.by_value:
                cache.stage = cache.stage.without_values()
                cache.programs.clear()
                cache.ready.clear()
                return self._bind(cache, manner, arrays)
            compiled, bindings = self._compile(cache.stage, kind, request, arrays)
            cache.programs.put(compiled, compiled)
        schedule = compiled.schedule
        executable, is_chained = schedule.bind(bindings, chain=None if may_chain else False)
        patience = OPEN_RUNS_BEFORE_CHAINING if schedule.is_symbolic else RUNS_BEFORE_CHAINING
        return _Ready(
            compiled, bindings, executable, 0 if is_chained else patience if may_chain else 1
        )

    def _compile(
        self, stage: Stage, kind: Hashable, request: Request, arrays: Mapping[str, Array]
    ) -> tuple[_Compiled, Bindings]:
        wanted, mode, backend, donated = request
        passes, symbols = mode.passes or (), Symbols(stage, arrays)
        program, results, rest = build_stage(
            self._flow,
            stage,
            symbols.specs,
            wanted,
            backend,
            mode,
            self._constants,
            fold=folded if FOLDING in passes else None,
            dead_nodes=DEAD_NODES not in passes,
            cuts={STAGES, FOLDING, DEAD_NODES} <= {*passes} and not donated,
            keeps_weights_narrow=INTEGER_PRODUCTS in passes,
        )
        for name, rewrite in PASSES.items():
            if name in passes:
                rewrite(program)
        states = self.states  # and not `self`, which would make a cycle that holds the weights

        def state_of(node: str, call: Call) -> Any:
            if node not in states or states[node][0] != call.attrs:  # its seeds have changed
                states[node] = (call.attrs, call.new_state())
            return states[node][1]

        schedule = Schedule(
            program,
            state_of,
            hoist=FOLDING in passes,
            reuse_buffers=BUFFER_REUSE in passes,
            donated=donated,
            first_lent=len(results),
        )
        compiled = _Compiled(kind, symbols, schedule, results, _StageCache(rest) if rest else None)
        return compiled, program.shape_env.hints


def _after(steps: int, observer: Observer, timing: Timing) -> None:
    """A stage's steps count on from those before it. How many will follow it is not known yet."""
    observer(replace(timing, index=steps + timing.index, total=steps + timing.total))


def _in_order(found: Mapping[str, Array], names: Sequence[str], *, borrow: bool) -> list[Array]:
    """A result that is asked for twice is two arrays."""
    first = {name: at for at, name in reversed(list(enumerate(names)))}
    return [found[x] if borrow or first[x] == at else found[x].copy() for at, x in enumerate(names)]
