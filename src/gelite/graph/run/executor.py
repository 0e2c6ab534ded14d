"""Runs a program. Whatever can be decided before the data arrives is decided once."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gelite.core import memory
from gelite.core.call import Call
from gelite.core.dtypes import Array, uint8
from gelite.core.errors import Error
from gelite.core.plan import Plan, Tensors
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.run.buffers import Buffers, assign_buffers
from gelite.graph.run.plans import plan_step

_ABSENT = 0  # the slot that always holds None


@dataclass(frozen=True)
class Timing:
    """A step that has just run: number `index` of `total`, counting from 0."""

    node: str
    operator: str
    seconds: float
    index: int
    total: int


Observer: TypeAlias = Callable[[Timing], None]
StateOf: TypeAlias = Callable[[str, Call], Any]


class _Instruction(NamedTuple):
    run: Callable[..., Tensors]
    gather: Callable[[list[Any]], Tensors]
    outputs: Tensors | None
    slots: slice
    dead: tuple[int, ...]
    name: str
    operator: str


class Executable:
    """Threads may share one: each run borrows a set of buffers of its own."""

    def __init__(self, program: Program, state_of: StateOf, *, reuse_buffers: bool) -> None:
        steps = program.schedule()
        plans = [plan_step(step, program.backend) for step in steps]
        fills = [plan.fills_outputs for plan in plans]
        buffers = assign_buffers(steps, fills, program.results) if reuse_buffers else Buffers()
        slots, self._initial = _number_slots(program, steps)
        self._feeds = [(name, slots[value]) for name, value in program.feeds.items()]
        self._buffer_sizes = buffers.sizes
        self._homes = [
            [(x.spec, buffers.homes[x]) for x in step.outputs if x in buffers.homes]
            for step in steps
        ]
        dying = _dying(steps, {*program.results, *buffers.homes})
        self._instructions = [
            _Instruction(
                _runner(step.name, plan, state_of),
                _gatherer([slots[x] if x else _ABSENT for x in step.inputs]),
                None,
                _span([slots[x] for x in step.outputs]),
                tuple(slots[x] for x in dying.get(step, ())),
                step.name,
                step.operator.name,
            )
            for step, plan in zip(steps, plans, strict=True)
        ]
        # Any other result may be a view of a feed, a constant, a buffer or another result.
        fresh = {x for step, fill in zip(steps, fills, strict=True) if fill for x in step.outputs}
        self._results = []
        for value in program.results:
            self._results.append((slots[value], value in fresh))
            fresh.discard(value)
        self._idle: list[list[_Instruction]] = []

    def run(self, feeds: Mapping[str, Array], observer: Observer | None = None) -> list[Array]:
        """The results, as arrays that nothing else refers to."""
        try:
            frame = self._idle.pop()
        except IndexError:
            frame = self._new_frame()
        slots = self._initial.copy()
        for feed, slot in self._feeds:
            slots[slot] = feeds[feed]
        name = operator = ""
        try:
            for run, gather, outputs, place, dead, name, operator in (  # noqa: B007
                _observed(frame, observer) if observer else frame
            ):
                slots[place] = run(gather(slots), outputs)
                for slot in dead:
                    slots[slot] = None
        except Error as error:
            if not str(error).startswith(f"{operator}: "):
                error.prefix(operator)
            error.prefix(f"node {name!r}")
            raise
        results = [slots[slot] if fresh else _copy(slots[slot]) for slot, fresh in self._results]
        self._idle.append(frame)  # not after an interrupt, when a kernel may still be writing
        return results

    def _new_frame(self) -> list[_Instruction]:
        buffers = [memory.empty((size,), uint8) for size in self._buffer_sizes]
        return [
            instruction._replace(
                outputs=tuple(np.ndarray(x.shape, x.dtype, buffers[home]) for x, home in homes)
            )
            if homes
            else instruction
            for instruction, homes in zip(self._instructions, self._homes, strict=True)
        ]


def _number_slots(program: Program, steps: Sequence[Step]) -> tuple[dict[Value, int], list[Any]]:
    """A position for each value in the list that a run works on, and how that list starts."""
    produced = [value for step in steps for value in step.outputs]
    read = [value for step in steps for value in step.inputs if value]
    values = dict.fromkeys([*produced, *program.feeds.values(), *read, *program.results])
    slots = {value: slot for slot, value in enumerate(values, start=_ABSENT + 1)}
    return slots, [None, *(value.constant for value in values)]


def _dying(steps: Sequence[Step], kept: set[Value]) -> dict[Step, list[Value]]:
    """The computed values that each step is the last to touch."""
    last = {x: step for step in steps for x in (*step.inputs, *step.outputs) if x and x.source}
    dying: dict[Step, list[Value]] = {}
    for value, step in last.items():
        if value not in kept:
            dying.setdefault(step, []).append(value)
    return dying


def _span(slots: list[int]) -> slice:
    return slice(slots[0], slots[-1] + 1) if slots else slice(0, 0)


def _gatherer(slots: list[int]) -> Callable[[list[Any]], Tensors]:
    if len(slots) > 1:
        return itemgetter(*slots)
    if not slots:
        return lambda values: ()
    (slot,) = slots
    return lambda values: (values[slot],)


def _runner(name: str, plan: Plan, state_of: StateOf) -> Callable[..., Tensors]:
    if plan.call.operator.new_state is None:
        return plan.run
    return lambda inputs, outputs: plan.run(inputs, outputs, state_of(name, plan.call))


def _observed(frame: list[_Instruction], observer: Observer) -> Iterator[_Instruction]:
    for index, instruction in enumerate(frame):
        start = time.perf_counter()
        yield instruction
        seconds = time.perf_counter() - start
        observer(Timing(instruction.name, instruction.operator, seconds, index, len(frame)))


def _copy(array: Array) -> Array:
    if array.dtype.kind in "SUT":
        return array.copy()
    copy = memory.empty(array.shape, array.dtype)
    np.copyto(copy, array)
    return copy
