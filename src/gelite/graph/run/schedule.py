"""A finished program, and the binding of it to the sizes of a run.

Binding plans the steps that have symbolic dimensions, runs those that depend only on sizes and
constants (a causal mask, say), and lays out the workspace. At first it goes step by step. Plans
that keep being used are then joined in launch chains, which bind and run with far less Python.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from gelite.core.backend import Use
from gelite.core.errors import Error
from gelite.core.plan import Plan
from gelite.core.sizes import Bindings
from gelite.core.system.lru import LRU
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.run.buffers import Buffers, assign_buffers
from gelite.graph.run.executor import Executable, Place
from gelite.graph.run.instructions import execute
from gelite.graph.run.launch_chains import Bound, ChainedProgram
from gelite.graph.run.plans import Planner, deferred_plan_caches
from gelite.graph.run.tasks import ABSENT, StateOf, Task, data_inputs

_LARGEST_HOISTED = 1 << 20
_LAYOUTS_KEPT, _CHAINED_KEPT = 8, 16


class Schedule:
    def __init__(
        self,
        program: Program,
        state_of: StateOf,
        *,
        hoist: bool,
        reuse_buffers: bool,
        donated: Iterable[str] = (),
        first_lent: int,
    ) -> None:
        """The feeds that are `donated` may be overwritten. See `Executable` for `first_lent`."""
        self._backend, self._shape_env = program.backend, program.shape_env
        self._results, self._first_lent = program.results, first_lent
        self._reuse_buffers = reuse_buffers
        steps = program.schedule()
        self._slots = slots = _number_slots(program, steps)
        self._initial = [None, *(value.constant for value in slots)]
        read = {*program.results, *(x for step in steps for x in data_inputs(step))}
        self._symbolic_constants = [
            x for x in read if x and x.constant is None and x.spec.value is not None
        ]
        self._donated = {program.feeds[name] for name in donated}
        self._feeds = [(name, slots[value]) for name, value in program.feeds.items()]
        hoisted = _hoistable(steps) if hoist else {}
        self._steps = [step for step in steps if step not in hoisted]
        dying = _dying([*hoisted, *self._steps], program.results)
        deferred = deferred_plan_caches(steps)

        def task(step: Step) -> Task:
            use = Use.STEP if step in hoisted else Use.CHAINED
            planner = Planner(step, self._backend, deferred.get(step), use)
            return Task(step, planner, slots, dying.get(step, ()), state_of)

        self._hoisted, self._tasks = list(map(task, hoisted)), list(map(task, self._steps))
        self._layouts: LRU[Buffers] = LRU(_LAYOUTS_KEPT)
        self._chained: LRU[tuple[ChainedProgram, Buffers]] = LRU(_CHAINED_KEPT)
        self._met: Counter[Hashable] = Counter()  # the sets of traces, without their chains
        self._is_new = True

    @property
    def is_symbolic(self) -> bool:
        return bool(self._shape_env.inputs)

    def bindings_for(self, sizes: Sequence[int]) -> Bindings | None:
        """None if the program does not hold for these symbolic dimensions."""
        try:
            return self._shape_env.replay(sizes)
        except Error:  # compiling for them will say which node refuses
            return None

    def bind(self, bindings: Bindings, *, chain: bool | None) -> tuple[Executable, bool]:
        """The executable, and whether it has launch chains. With `chain` it must, and if that is
        None it has them if they exist or their traces have been met before."""
        first, self._is_new = self._is_new, False
        initial = self._initial.copy()
        for value in self._symbolic_constants:
            initial[self._slots[value]] = value.spec.evaluated(bindings).value
        execute([x.instruction(x.plan(bindings, first=first)[0]) for x in self._hoisted], initial)
        for key, (chained, buffers) in self._chained.items() if chain is not False else ():
            if bound := chained.bind(bindings):
                self._chained.get(key)
                return self._executable(bound, buffers, initial), True
        with self._backend.planning():
            planned = [task.plan(bindings, first=first) for task in self._tasks]
        plans = [plan for plan, _ in planned]
        buffers = self._buffers(plans, bindings)
        key = id(buffers), *(id(trace) for _, trace in planned)
        self._met[key] += 1
        if chain or (chain is None and self._met[key] > 1):
            chained = ChainedProgram(
                self._tasks, planned, buffers, bindings, self._initial, self._backend
            )
            if bound := chained.bind(bindings):
                self._chained.put(chained, (chained, buffers))
                del self._met[key]
                return self._executable(bound, buffers, initial), True
        return self._executable(self._stepwise(plans, buffers, bindings), buffers, initial), False

    def _stepwise(self, plans: Sequence[Plan], buffers: Buffers, bindings: Bindings) -> Bound:
        offsets = buffers.offsets(bindings)
        overwrites = map(buffers.in_place.get, range(len(plans)))
        places: dict[int, Sequence[Place]] = {
            time: [Place.of(x.spec, bindings, offsets[buffers.assigned[x]]) for x in outputs]
            for time, outputs in buffers.placed.items()
        }
        return Bound(
            list(map(Task.instruction, self._tasks, plans, overwrites)), places, offsets[-1]
        )

    def _executable(self, bound: Bound, buffers: Buffers, initial: list[Any]) -> Executable:
        results = zip(map(self._slots.__getitem__, self._results), buffers.fresh, strict=True)
        return Executable(
            **bound._asdict(),
            initial=initial,
            feeds=self._feeds,
            results=list(results),
            first_lent=self._first_lent,
        )

    def _buffers(self, plans: Sequence[Plan], bindings: Bindings) -> Buffers:
        """Small tensors get other plans than large ones, so there may be a few layouts."""
        pairs = zip(self._tasks, plans, strict=True)
        key = tuple([task.way_of_writing(plan, bindings) for task, plan in pairs])
        if buffers := self._layouts.get(key):
            return buffers

        def size_of(value: Value) -> int:
            return value.spec.evaluated(bindings).size * value.spec.dtype.itemsize

        guide = size_of if self._reuse_buffers else None
        buffers = assign_buffers(self._steps, key, self._results, guide, self._donated)
        return self._layouts.put(key, buffers)


def _number_slots(program: Program, steps: Sequence[Step]) -> dict[Value, int]:
    """A position for each value in the list that a run works on."""
    produced = [value for step in steps for value in step.outputs]
    read = [value for step in steps for value in step.inputs if value]
    values = dict.fromkeys([*produced, *program.feeds.values(), *read, *program.results])
    return {value: slot for slot, value in enumerate(values, start=ABSENT + 1)}


def _hoistable(steps: Sequence[Step]) -> dict[Step, None]:
    """The steps that would have been folded, were their sizes not open."""
    found: dict[Step, None] = {}
    for step in steps:
        if not step.symbolic or step.data_dependent or step.operator.stateful:
            continue
        known = all(not x or x.spec.value is not None or x.source in found for x in step.inputs)
        if known and all(0 <= x.spec.size <= _LARGEST_HOISTED for x in step.outputs):
            found[step] = None
    return found


def _dying(steps: Sequence[Step], results: Iterable[Value]) -> dict[Step, list[Value]]:
    """The computed values that each step is the last to touch."""
    last = {x: step for step in steps for x in (*step.inputs, *step.outputs) if x and x.source}
    for value in results:
        last.pop(value, None)
    dying: dict[Step, list[Value]] = {}
    for value, step in last.items():
        dying.setdefault(step, []).append(value)
    return dying
