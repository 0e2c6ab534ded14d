"""A finished program, and the binding of it to the sizes of a run.

Binding plans the steps that have symbolic dimensions, runs those that depend only on sizes and
constants (a causal mask, say), and lays out the workspace. All else is done once.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from gelite.core.call import Call
from gelite.core.errors import Error
from gelite.core.lru import LRU
from gelite.core.memory import ALIGNMENT
from gelite.core.plan import Plan, Tensors
from gelite.core.rules import round_up
from gelite.core.sizes import Bindings, evaluated, is_symbolic
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.run.buffers import Buffers, Writes, assign_buffers
from gelite.graph.run.executor import Executable, Place
from gelite.graph.run.instructions import Attribution, Instruction, execute
from gelite.graph.run.plans import Planner, deferred_plan_caches

StateOf: TypeAlias = Callable[[str, Call], Any]

_ABSENT = 0  # the slot that always holds None
_LARGEST_HOISTED = 1 << 20
_LAYOUTS_KEPT = 8
_PLAIN_WRITES = (Writes(fills=False), Writes(fills=True))


class _Task(NamedTuple):
    """What of a step is the same at all sizes, which `plan` is if it has none that are open."""

    step: Step
    plan: Plan | None
    planner: Planner
    gather: Callable[[list[Any]], Tensors]
    slots: slice
    dead: tuple[int, ...]
    like_output: Mapping[int, list[tuple[Any, Any]]]


class Schedule:
    def __init__(
        self,
        program: Program,
        state_of: StateOf,
        *,
        hoist: bool,
        reuse_buffers: bool,
        donated: Iterable[str] = (),
    ) -> None:
        """The feeds that are `donated` may be overwritten."""
        self._backend, self._shape_env, self._results = (
            program.backend,
            program.shape_env,
            program.results,
        )
        self._state_of, self._reuse_buffers = state_of, reuse_buffers
        steps = program.schedule()
        self._slots = slots = _number_slots(program, steps)
        self._initial = [None, *(value.constant for value in slots)]
        read = {*program.results, *(x for step in steps for x in _data_inputs(step))}
        self._symbolic_constants = [
            x for x in read if x and x.constant is None and x.spec.value is not None
        ]
        self._donated = {program.feeds[name] for name in donated}
        self._feeds = [(name, slots[value]) for name, value in program.feeds.items()]
        hoisted = _hoistable(steps) if hoist else {}
        self._steps = [step for step in steps if step not in hoisted]
        dying = _dying([*hoisted, *self._steps], program.results)
        self._deferred_plans = deferred_plan_caches(steps)
        with self._backend.planning():
            self._hoisted = [self._task(step, dying.get(step, ())) for step in hoisted]
            self._tasks = [self._task(step, dying.get(step, ())) for step in self._steps]
        self._reads = [[slots[x] if x else _ABSENT for x in _data_inputs(y)] for y in self._steps]
        self._layouts: LRU[Buffers] = LRU(_LAYOUTS_KEPT)

    def bindings_for(self, sizes: Sequence[int]) -> Bindings | None:
        """None if the program does not hold for these symbolic dimensions."""
        try:
            return self._shape_env.replay(sizes)
        except Error:  # compiling for them will say which node refuses
            return None

    def bind(self, bindings: Bindings) -> Executable:
        initial = self._initial.copy()
        for value in self._symbolic_constants:
            initial[self._slots[value]] = value.spec.evaluated(bindings).value
        plans = [task.plan or _plan(task, bindings) for task in self._hoisted]
        execute(map(self._instruction, self._hoisted, plans), initial)
        with self._backend.planning():
            plans = [task.plan or _plan(task, bindings) for task in self._tasks]
        buffers = self._buffers(plans, bindings)
        shapes = {
            x: tuple([evaluated(n, bindings) for n in x.spec.shape]) for x in buffers.assigned
        }
        sizes = [
            max([math.prod(shapes[x]) * x.spec.dtype.itemsize for x in values])
            for values in buffers.values
        ]
        offsets = [0, *accumulate([round_up(size, ALIGNMENT) for size in sizes])]
        places = {
            time: [Place(shapes[x], x.spec.dtype, offsets[buffers.assigned[x]]) for x in outputs]
            for time, outputs in buffers.placed.items()
        }
        instructions = list(map(self._instruction, self._tasks, plans))
        for time, position in buffers.in_place.items():
            instructions[time] = instructions[time]._replace(
                run=_overwriting(plans[time].run, position), overwrites=True
            )
        results = list(zip(map(self._slots.__getitem__, self._results), buffers.fresh, strict=True))
        return Executable(
            instructions=instructions,
            plans=plans,
            reads=self._reads,
            places=places,
            in_place=buffers.in_place,
            backend=self._backend,
            workspace_bytes=offsets[-1],
            initial=initial,
            feeds=self._feeds,
            results=results,
        )

    def _task(self, step: Step, dying: Iterable[Value]) -> _Task:
        slots = self._slots
        written = [slots[x] for x in step.outputs]
        task = _Task(
            step,
            None,
            Planner(step, self._backend, self._deferred_plans.get(step)),
            _gatherer([slots[x] if x else _ABSENT for x in _data_inputs(step)]),
            slice(written[0], written[-1] + 1) if written else slice(0, 0),
            tuple(slots[x] for x in dying),
            _like_output(step),
        )
        return task if step.symbolic else task._replace(plan=_plan(task, ()))

    def _instruction(self, task: _Task, plan: Plan) -> Instruction:
        step, state_of, run = task.step, self._state_of, plan.run
        if step.operator.new_state:
            name = step.node.name

            def run(inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
                return plan.run(inputs, outputs, state_of(name, plan.call))

        attribution = Attribution(step.node, step.operator.name, plan.runs_reference)
        return Instruction(run, task.gather, None, task.slots, task.dead, attribution)

    def _buffers(self, plans: Sequence[Plan], bindings: Bindings) -> Buffers:
        """Small tensors get other plans than large ones, so there may be a few layouts."""
        key = tuple(
            [_writes(task, plan, bindings) for task, plan in zip(self._tasks, plans, strict=True)]
        )
        if buffers := self._layouts.get(key):
            return buffers

        def size_of(value: Value) -> int:
            return value.spec.evaluated(bindings).size * value.spec.dtype.itemsize

        guide = size_of if self._reuse_buffers else None
        buffers = assign_buffers(self._steps, key, self._results, guide, self._donated)
        return self._layouts.put(key, buffers)


def _data_inputs(step: Step) -> Sequence[Value | None]:
    """A view has no more need of the inputs that gave it its shape."""
    return step.inputs[:1] if step.operator.view and not step.data_dependent else step.inputs


def _like_output(step: Step) -> dict[int, list[tuple[Any, Any]]]:
    """The inputs that have the one output's spec, each with the sizes that must then be equal.

    Comparing those here would tie the program to a coincidence.
    """
    found: dict[int, list[tuple[Any, Any]]] = {}
    for at, x in enumerate(step.inputs if len(step.outputs) == 1 else ()):
        y = step.output.spec
        if x and (x.spec.dtype, x.spec.rank) == (y.dtype, y.rank):
            pairs = [
                pair for pair in zip(x.spec.shape, y.shape, strict=True) if pair[0] is not pair[1]
            ]
            if all(is_symbolic(a) or is_symbolic(b) or a == b for a, b in pairs):
                found[at] = pairs
    return found


def _writes(task: _Task, plan: Plan, bindings: Bindings) -> Writes:
    if not plan.may_overwrite:
        return _PLAIN_WRITES[plan.fills_outputs]
    over = [
        at
        for at, pairs in task.like_output.items()
        if at in plan.may_overwrite
        and all(evaluated(a, bindings) == evaluated(b, bindings) for a, b in pairs)
    ]
    return Writes(plan.fills_outputs, tuple(over))


def _overwriting(run: Callable[..., Tensors], position: int) -> Callable[..., Tensors]:
    return lambda inputs, outputs: run(inputs, (inputs[position],))


def _plan(task: _Task, bindings: Bindings) -> Plan:
    try:
        return task.planner.plan(bindings)
    except Error as error:
        error.prefix(task.step.node.mention)
        raise


def _number_slots(program: Program, steps: Sequence[Step]) -> dict[Value, int]:
    """A position for each value in the list that a run works on."""
    produced = [value for step in steps for value in step.outputs]
    read = [value for step in steps for value in step.inputs if value]
    values = dict.fromkeys([*produced, *program.feeds.values(), *read, *program.results])
    return {value: slot for slot, value in enumerate(values, start=_ABSENT + 1)}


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


def _gatherer(slots: list[int]) -> Callable[[list[Any]], Tensors]:
    if len(slots) > 1:
        return itemgetter(*slots)
    if not slots:
        return lambda values: ()
    (slot,) = slots
    return lambda values: (values[slot],)
