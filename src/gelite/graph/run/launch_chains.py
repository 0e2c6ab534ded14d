"""Launch chains: kernels that run one after another without a return to the interpreter.

Between two kernels, Python takes a few microseconds, and more once the weights of a large model
have pushed it out of the caches. In a decoding step that is as long as many of the kernels take.
Within a chain a view costs nothing: its readers get the address of what it views.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from gelite.core import memory
from gelite.core.backend import Backend, Placed
from gelite.core.call import flatten
from gelite.core.dtypes import Array
from gelite.core.plan import CheckedPlan, Plan, Tensors
from gelite.graph.compile.digest import digest
from gelite.graph.run.instructions import Instruction
from gelite.graph.run.plans import ViewPlan

_MOST_STEPS = 96  # Ctrl-C has to wait for the end of a chain
_NO_SLOTS = slice(0, 0)


class PlannedStep(NamedTuple):
    """An instruction, with the plan that it runs, the slots that it reads, and the position among
    those of a feed that it overwrites."""

    instruction: Instruction
    plan: Plan
    reads: Sequence[int]
    overwrites: int | None


def in_launch_chains(
    members: Sequence[PlannedStep],
    constants: Sequence[Array | None],
    backend: Backend,
) -> Iterator[Instruction]:
    """The same work in fewer instructions. `constants` has, by slot, what never varies."""
    checked: set[Hashable] = set()
    for run in _runs(members):
        if sum(member.plan.fills_outputs for member in run) < 2:
            yield from (member.instruction for member in run)
            continue
        for member in run:
            if isinstance(member.plan, CheckedPlan):
                key, check = _early_check(member, member.plan)
                yield from [check] * (key not in checked)  # layers often share their indices
                checked.add(key)
        chain, attribution = _LaunchChain(run, constants, backend), run[0].instruction.attribution
        overwrites = any(member.instruction.overwrites for member in run)
        yield Instruction(chain.run, _whole, None, _NO_SLOTS, chain.dead, attribution, overwrites)


def _runs(members: Sequence[PlannedStep]) -> Iterator[list[PlannedStep]]:
    """A run ends before a step that is no kernel, or whose check reads what the run makes."""
    run: list[PlannedStep] = []
    made: set[int] = set()
    for member in members:
        plan, slots = member.plan, member.instruction.slots
        operator = plan.call.operator
        joins = isinstance(plan, ViewPlan) or _unchecked(plan).only_launches
        joins &= not operator.new_state and (plan is _unchecked(plan) or bool(operator.check_reads))
        if (
            not joins
            or len(run) == _MOST_STEPS
            or made.intersection(_checked_slots(member).values())
        ):
            yield run
            run, made = [], set()
        if joins:
            run.append(member)
            made.update(range(slots.start, slots.stop))
        else:
            yield [member]
    yield run


def _unchecked(plan: Plan) -> Plan:
    return plan.unchecked if isinstance(plan, CheckedPlan) else plan


def _checked_slots(member: PlannedStep) -> dict[int, int]:
    """The slots whose data the operator's check reads, by their position among the inputs."""
    call = member.plan.call
    if not call.operator.check_reads:
        return {}
    ports = zip(call.operator.schema.inputs, call.by_port(range(len(member.reads))), strict=True)
    positions = flatten(given for port, given in ports if port.name in call.operator.check_reads)
    return {position: member.reads[position] for position in positions}


def _early_check(member: PlannedStep, plan: CheckedPlan) -> tuple[Hashable, Instruction]:
    specs = plan.input_specs
    slots = _checked_slots(member)

    def run(tensors: Any, outputs: None) -> Tensors:
        plan.check(tuple(tensors[slots[at]] if at in slots else x for at, x in enumerate(specs)))
        return ()

    key = plan.call.operator, digest(plan.call.attrs), *specs, *slots.items()
    return key, Instruction(run, _whole, None, _NO_SLOTS, (), member.instruction.attribution)


def _whole(tensors: list[Any]) -> Any:
    return tensors


class _LaunchChain:
    """A tensor's place is an array, or a position among those that vary from run to run: the ones
    that come from outside, and new ones for results."""

    def __init__(
        self, members: Sequence[PlannedStep], constants: Sequence[Array | None], backend: Backend
    ) -> None:
        places: dict[int, Any] = {0: None}
        shapes: dict[int, tuple[int, ...] | None] = {}  # of those that the chain makes
        self._sources: list[Any] = []
        parts: list[Placed] = []
        for instruction, checked, reads, overwrites in members:
            plan = _unchecked(checked)
            for slot in reads:
                if slot not in places and constants[slot] is None:
                    places[slot] = self._add_source(partial(_contiguous_at, slot))
            given = [places.get(slot, constants[slot]) for slot in reads]
            slots = range(instruction.slots.start, instruction.slots.stop)
            if isinstance(plan, ViewPlan):
                made, shapes[slots[0]] = given[:1], plan.shape
            else:
                over = [] if overwrites is None else [given[overwrites]]
                made = (
                    over
                    or list(instruction.outputs or ())
                    or [
                        self._add_source(lambda _, allocate=allocate: allocate())
                        for allocate in plan.allocators
                    ]
                )
                shapes |= dict.fromkeys(slots)
                parts.append(Placed(plan, [*given, *made]))
            places.update(zip(slots, made, strict=True))
        dead = {slot for member in members for slot in member.instruction.dead}
        self.dead = tuple(dead - shapes.keys())
        self._exports = [(x, places[x], shape) for x, shape in shapes.items() if x not in dead]
        self._launch = backend.chained(parts, len(self._sources))

    def _add_source(self, source: Any) -> int:
        self._sources.append(source)
        return len(self._sources) - 1

    def run(self, tensors: Any, outputs: None) -> Tensors:
        arrays = tuple([source(tensors) for source in self._sources])
        self._launch(arrays)
        for slot, place, shape in self._exports:
            array = arrays[place] if type(place) is int else place
            tensors[slot] = array if shape is None else array.reshape(shape)
        return ()


def _contiguous_at(slot: int, tensors: list[Any]) -> Array:
    return memory.contiguous(tensors[slot])
