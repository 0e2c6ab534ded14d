"""Runs of kernels that go without a return to the interpreter.

Between two kernels, Python takes a few microseconds, and more once the weights of a large model
have pushed it out of the caches. In a decoding step that is as long as many of the kernels take.
Within a batch a view costs nothing: its readers get the address of what it views.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from gelite.core import memory
from gelite.core.backend import Backend, Placed
from gelite.core.dtypes import Array
from gelite.core.plan import Plan, Tensors
from gelite.graph.run.instructions import Instruction
from gelite.graph.run.plans import ViewPlan

_MOST_STEPS = 96  # Ctrl-C has to wait for the end of a batch


class Member(NamedTuple):
    """An instruction, with the plan that it runs and the slots that it reads."""

    instruction: Instruction
    plan: Plan
    reads: Sequence[int]


def in_batches(
    members: Sequence[Member], constants: Sequence[Array | None], backend: Backend
) -> Iterator[Instruction]:
    """The same work in fewer instructions. `constants` has, by slot, what never varies."""

    def joins(member: Member) -> bool:
        plain = member.instruction.run == member.plan.run
        return plain and (isinstance(member.plan, ViewPlan) or member.plan.only_launches)

    for joined, group in groupby(members, joins):
        run = list(group)
        for first in range(0, len(run), _MOST_STEPS):
            part = run[first : first + _MOST_STEPS]
            if joined and sum(member.plan.fills_outputs for member in part) > 1:
                batch = _Batch(part, constants, backend)
                origin = part[0].instruction.origin
                yield Instruction(batch.run, _whole, None, slice(0, 0), batch.dead, origin)
            else:
                yield from (member.instruction for member in part)


def _whole(tensors: list[Any]) -> Any:
    return tensors


class _Batch:
    """A tensor's place is an array, or a position among those that vary from run to run: the ones
    that come from outside, and new ones for results."""

    def __init__(
        self, members: Sequence[Member], constants: Sequence[Array | None], backend: Backend
    ) -> None:
        places: dict[int, Any] = {0: None}
        shapes: dict[int, tuple[int, ...] | None] = {}  # of those that the batch makes
        self._sources: list[Any] = []
        parts: list[Placed] = []
        for instruction, plan, reads in members:
            for slot in reads:
                if slot not in places and constants[slot] is None:
                    places[slot] = self._add_source(partial(_contiguous_at, slot))
            given = [places.get(slot, constants[slot]) for slot in reads]
            slots = range(instruction.slots.start, instruction.slots.stop)
            if isinstance(plan, ViewPlan):
                made, shapes[slots[0]] = given[:1], plan.shape
            else:
                made = list(instruction.outputs or ()) or [
                    self._add_source(lambda _, allocate=allocate: allocate())
                    for allocate in plan.allocators
                ]
                shapes |= dict.fromkeys(slots)
                parts.append(Placed(plan, [*given, *made]))
            places.update(zip(slots, made, strict=True))
        dead = {slot for member in members for slot in member.instruction.dead}
        self.dead = tuple(dead - shapes.keys())
        self._exports = [(x, places[x], shape) for x, shape in shapes.items() if x not in dead]
        self._launch = backend.batched(parts, len(self._sources))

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
