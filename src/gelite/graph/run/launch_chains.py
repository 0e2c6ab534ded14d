"""Launch chains: kernels that run one after another without a return to the interpreter.

Note: chains for any sizes
--------------------------
Between two kernels, Python takes a few microseconds, and ten times that to bind one to new sizes.
So the traces of all steps are transcribed into one shape environment, in which layers that are
alike share their entries, and each run of kernels becomes a table of words. New sizes then cost one
replay, and a copy of each table. Within a chain a view costs nothing: its readers get the address
of what it views.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from gelite.core.backend import Backend, Launcher, Placed, Position
from gelite.core.call import flatten
from gelite.core.data import memory
from gelite.core.dtypes import Array, uint8
from gelite.core.plan import CheckedPlan, Plan, Tensors
from gelite.core.rules import round_up
from gelite.core.sizes import Bindings, ShapeEnv, evaluated, largest
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.compile.digest import digest
from gelite.graph.run.buffers import Buffers, Writes
from gelite.graph.run.executor import Place
from gelite.graph.run.instructions import Attribution, Instruction
from gelite.graph.run.plans import Trace, ViewPlan
from gelite.graph.run.tasks import ABSENT, Task

_MOST_STEPS = 96  # Ctrl-C has to wait for the end of a chain
_NO_SLOTS = slice(0, 0)
_WORKSPACE = 0  # its position among the arrays of a chain


class Bound(NamedTuple):
    """Instructions, the places of their outputs by their numbers, and the bytes that those take."""

    instructions: list[Instruction]
    places: dict[int, Sequence[Place]]
    workspace_bytes: int


class _Member(NamedTuple):
    """A step with its plan, which may be a trace's; and how and where it writes. `offsets` is empty
    unless that is the workspace, and `overwrites` is the position of a donated input."""

    task: Task
    plan: Plan
    trace: Trace | None
    writes: Writes
    offsets: Sequence[Any]
    overwrites: int | None


class ChainedProgram:
    """All the steps, for the sizes at which each chained one keeps its trace."""

    def __init__(
        self,
        tasks: Sequence[Task],
        planned: Sequence[tuple[Plan, Trace | None]],
        buffers: Buffers,
        bindings: Bindings,
        constants: Sequence[Array | None],
        backend: Backend,
    ) -> None:
        """`constants` has, by slot, what never varies."""
        self._slots = list(dict.fromkeys(slot for task in tasks for slot in task.planner.slots))
        self._shape_env = ShapeEnv([bindings[slot] for slot in self._slots])
        opened: Any = dict(zip(self._slots, self._shape_env.inputs, strict=True))
        *offsets, end = buffers.offsets(opened)
        members = [
            _Member(
                task,
                trace.plan if trace and trace.bind and trace.plan else plan,
                trace,
                task.way_of_writing(plan, bindings),
                [offsets[buffers.assigned[x]] for x in buffers.placed.get(time, ())],
                buffers.in_place.get(time),
            )
            for time, (task, (plan, trace)) in enumerate(zip(tasks, planned, strict=True))
        ]
        self._parts: list[_Member | _Check | _LaunchChain] = []
        checked: set[Hashable] = set()
        for run in _runs(members):
            if not any(_launches(member) for member in run):
                self._parts += run
                continue
            for check in (_Check(x.task, x.plan) for x in run if isinstance(x.plan, CheckedPlan)):
                self._parts += [check] * (check.key not in checked)  # layers share their indices
                checked.add(check.key)
            self._parts.append(_LaunchChain(run, opened, end, constants, backend))
        chains = [x for x in self._parts if isinstance(x, _LaunchChain)]
        self._end = largest(end, *(chain.end for chain in chains))
        read = (self._end, *offsets, *(size for chain in chains for size in chain.sizes))
        self._shape_env.keep_only(read)

    def bind(self, bindings: Bindings) -> Bound | None:
        """None if it does not hold for these sizes."""
        at = self._shape_env.replay([bindings[slot] for slot in self._slots])
        if at is None:
            return None
        bound = Bound([], {}, evaluated(self._end, at))
        for index, part in enumerate(self._parts):
            if isinstance(part, _Check):
                bound.instructions.append(part.bind(bindings))
            elif isinstance(part, _LaunchChain):
                instruction, bound.places[index] = part.bind(bindings, at, bound.workspace_bytes)
                bound.instructions.append(instruction)
            else:
                task, (plan, _) = part.task, part.task.plan(bindings)
                if task.way_of_writing(plan, bindings) != part.writes:
                    return None
                bound.instructions.append(task.instruction(plan, part.overwrites))
                if part.offsets:
                    pairs = zip(task.step.outputs, part.offsets, strict=True)
                    bound.places[index] = [
                        Place.of(x.spec, bindings, evaluated(y, at)) for x, y in pairs
                    ]
        return bound


def _launches(member: _Member) -> bool:
    """Whether it only launches kernels, and at all the sizes of its trace."""
    plan, step = member.plan, member.task.step
    if step.operator.new_state or (step.symbolic and not (member.trace and member.trace.bind)):
        return False
    is_checked = isinstance(plan, CheckedPlan)
    return _unchecked(plan).only_launches and (not is_checked or bool(step.operator.check_reads))


def _runs(members: Sequence[_Member]) -> Iterator[list[_Member]]:
    """A run ends before a step that is no kernel, or whose check reads what the run makes."""
    run: list[_Member] = []
    made: set[int] = set()
    for member in members:
        joins = isinstance(member.plan, ViewPlan) or _launches(member)
        reads = _checked_slots(member.task).values()
        if not joins or len(run) == _MOST_STEPS or made.intersection(reads):
            yield run
            run, made = [], set()
        if joins:
            run.append(member)
            made.update(member.task.writes)
        else:
            yield [member]
    yield run


def _unchecked(plan: Plan) -> Plan:
    return plan.unchecked if isinstance(plan, CheckedPlan) else plan


def _checked_slots(task: Task) -> dict[int, int]:
    """The slots whose data the operator's check reads, by their position among the inputs."""
    call = task.step.call
    if not call.operator.check_reads:
        return {}
    ports = zip(call.operator.schema.inputs, call.by_port(range(len(task.reads))), strict=True)
    positions = flatten(given for port, given in ports if port.name in call.operator.check_reads)
    return {position: task.reads[position] for position in positions}


class _Check:
    """A step's check of its data, before the chain. Of other inputs it gets only the specs."""

    def __init__(self, task: Task, plan: CheckedPlan) -> None:
        step = task.step
        self._plan, self._specs, self._slots = plan, flatten(step.call.inputs), _checked_slots(task)
        self._attribution = Attribution(step.node, step.operator.name)
        forms = [spec and (spec.shape, spec.dtype.name) for spec in self._specs]
        self.key = step.operator, digest((step.attrs, forms)), *self._slots.items()

    def bind(self, bindings: Bindings) -> Instruction:
        specs, slots = [spec and spec.evaluated(bindings) for spec in self._specs], self._slots

        def run(tensors: Any, outputs: None) -> Tensors:
            self._plan.check(
                tuple(tensors[slots[at]] if at in slots else x for at, x in enumerate(specs))
            )
            return ()

        return Instruction(run, _whole, None, _NO_SLOTS, (), self._attribution)


def _whole(tensors: list[Any]) -> Any:
    return tensors


class _LaunchChain:
    """Its arrays are the workspace, the tensors that come from outside, and new ones for results.
    Temporaries share the workspace from `start` to `end`."""

    def __init__(
        self,
        members: Sequence[_Member],
        opened: Bindings,
        start: Any,
        constants: Sequence[Array | None],
        backend: Backend,
    ) -> None:
        places: dict[int, Any] = {ABSENT: None}
        specs: dict[int, TensorSpec] = {}  # of the tensors that the chain makes
        self._sources: list[int | TensorSpec] = []  # a slot, or what to allocate
        parts, ends = [], [start]
        for task, plan, trace, _, offsets, overwrites in members:
            for slot in task.reads:
                if slot not in places:
                    places[slot] = self._added(slot) if constants[slot] is None else constants[slot]
            given, outputs = [places[x] for x in task.reads], [x.spec for x in task.step.outputs]
            made = given[:1] if overwrites is None else [given[overwrites]]
            if not isinstance(plan, ViewPlan):
                if overwrites is None:
                    made = [(_WORKSPACE, x) for x in offsets] or list(map(self._added, outputs))
                at = (
                    trace.shape_env.transcribed([opened[x] for x in task.planner.slots])
                    if trace
                    else ()
                )
                task.way_of_writing(plan, opened)  # for its guards
                sizes = (
                    round_up(evaluated(x, at), memory.ALIGNMENT)
                    for x in _unchecked(plan).temporary_bytes
                )
                *starts, end = accumulate(sizes, initial=start)
                temporaries = [(_WORKSPACE, x) for x in starts]
                parts.append(Placed(_unchecked(plan), at, [*given, *made, *temporaries]))
                ends.append(end)
            places.update(zip(task.writes, made, strict=True))
            specs.update(zip(task.writes, outputs, strict=True))
        dead = {slot for member in members for slot in member.task.dead}
        self._dead = tuple(dead - specs.keys())
        self._exports = [(x, places[x], spec) for x, spec in specs.items() if x not in dead]
        self._chain, self.end = backend.chained(parts), largest(*ends)
        self.sizes = self._chain.sizes
        first = members[0].task.step
        self._attribution = Attribution(first.node, first.operator.name)
        self._overwrites = any(member.overwrites is not None for member in members)

    def _added(self, source: int | TensorSpec) -> Position:
        self._sources.append(source)
        return len(self._sources), 0

    def bind(self, bindings: Bindings, at: Bindings, size: int) -> tuple[Instruction, list[Place]]:
        """The instruction's outputs are the workspace, and what others read of it."""
        places, inside, outside = [Place((size,), uint8, 0)], [], []
        for slot, place, spec in self._exports:
            if isinstance(place, tuple) and place[0] == _WORKSPACE:
                places.append(Place.of(spec, bindings, evaluated(place[1], at)))
                inside.append(slot)
            else:
                outside.append((slot, place, Place.of(spec, bindings, 0).shape))
        sources = [
            x if isinstance(x, int) else memory.allocator(*Place.of(x, bindings, 0)[:2])
            for x in self._sources
        ]
        run = partial(_run_chain, self._chain.bind(at), sources, inside, outside)
        fields = _NO_SLOTS, self._dead, self._attribution, self._overwrites
        return Instruction(run, _whole, None, *fields), places


def _run_chain(
    launch: Launcher,
    sources: Sequence[int | Callable[[], Array]],
    inside: Sequence[int],
    outside: Sequence[tuple[int, Any, tuple[int, ...]]],
    tensors: Any,
    outputs: Tensors,
) -> Tensors:
    given = [memory.contiguous(tensors[x]) if isinstance(x, int) else x() for x in sources]
    launch(arrays := (outputs[0], *given))
    for index, slot in enumerate(inside, 1):
        tensors[slot] = outputs[index]
    for slot, place, shape in outside:
        array = arrays[place[0]] if type(place) is tuple else place
        tensors[slot] = array if array.shape == shape else array.reshape(shape)
    return ()
