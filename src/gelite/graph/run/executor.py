"""A program at one set of sizes: whatever can be decided before the data arrives has been."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from gelite.core import memory
from gelite.core.backend import Backend
from gelite.core.dtypes import Array, DType, uint8
from gelite.core.errors import Error
from gelite.core.plan import Plan
from gelite.core.tensor_spec import Shape
from gelite.graph.run.instructions import Instruction, execute
from gelite.graph.run.launch_chains import PlannedStep, in_launch_chains

_RUNS_BEFORE_CHAINING = 8  # it costs what about ten runs then save


@dataclass(frozen=True)
class Timing:
    """A step that has just run: number `index` of `total`, counting from 0.

    `ran_reference` is true if it had no kernel, and ran its formula in NumPy.
    """

    node: str
    operator: str
    seconds: float
    index: int
    total: int
    ran_reference: bool = False


Observer: TypeAlias = Callable[[Timing], None]


@dataclass
class Donation:
    """The inputs that a run may update in place, and whether it has begun to."""

    inputs: tuple[str, ...]
    overwritten: bool = False


class Place(NamedTuple):
    """Where in a workspace an output goes."""

    shape: Shape
    dtype: DType
    offset: int


@dataclass(eq=False)
class Workspace:
    """The memory for the inner tensors of one run at a time, at any sizes."""

    memory: Array = field(default_factory=lambda: np.empty(0, uint8))
    frames: "WeakKeyDictionary[Executable, _Frame]" = field(default_factory=WeakKeyDictionary)


@dataclass(eq=False, slots=True)
class _Frame:
    """An executable's instructions, writing to one workspace: step by step, and as they run."""

    steps: list[Instruction]
    fastest: list[Instruction]
    runs: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Executable:
    """A program at one set of sizes. Threads may share one, each with a workspace of its own.

    `results` has the slot of each, and whether it is fresh: any other may be a view of a feed, a
    constant, the workspace or another result.
    """

    instructions: Sequence[Instruction]
    plans: Sequence[Plan]
    reads: Sequence[Sequence[int]]
    places: Mapping[int, Sequence[Place]]
    in_place: Mapping[int, int]
    backend: Backend
    workspace_bytes: int
    initial: list[Any]
    feeds: Sequence[tuple[str, int]]
    results: Sequence[tuple[int, bool]]

    def run(
        self,
        feeds: Mapping[str, Array],
        workspace: Workspace,
        observer: Observer | None = None,
        donation: Donation | None = None,
        *,
        borrow: bool = False,
    ) -> list[Array]:
        """The results, as arrays that nothing else refers to. With `borrow`, they may share memory
        with the feeds, with constants and with each other."""
        frame = workspace.frames.get(self) or self._new_frame(workspace)
        if frame.runs == _RUNS_BEFORE_CHAINING:
            overwritten = map(self.in_place.get, range(len(self.plans)))
            members = list(map(PlannedStep, frame.steps, self.plans, self.reads, overwritten))
            frame.fastest = list(in_launch_chains(members, self.initial, self.backend))
        frame.runs += 1
        tensors = self.initial.copy()
        for name, slot in self.feeds:
            tensors[slot] = feeds[name]
        listed = frame.steps if observer else frame.fastest
        instructions = _observed(listed, observer) if observer else iter(listed)
        if donation and self.in_place:
            first = next(index for index, each in enumerate(listed) if each.overwrites)
            execute(islice(instructions, first), tensors)
            donation.overwritten = True
            try:
                execute(islice(instructions, 1), tensors)
            except Error:  # an instruction refuses its data before it writes
                donation.overwritten = False
                raise
        execute(instructions, tensors)
        return [
            tensors[slot]
            if fresh or (borrow and not np.may_share_memory(tensors[slot], workspace.memory))
            else _copy(tensors[slot])
            for slot, fresh in self.results
        ]

    def _new_frame(self, workspace: Workspace) -> _Frame:
        if workspace.memory.size < self.workspace_bytes:
            workspace.frames.clear()
            # Room to spare costs nothing until it is touched, and sizes tend to creep up.
            spare = min(workspace.memory.size, self.workspace_bytes // 2)
            workspace.memory = memory.empty((self.workspace_bytes + spare,), uint8)
        steps = list(self.instructions)
        for index, places in self.places.items():
            outputs = [np.ndarray(x.shape, x.dtype, workspace.memory, x.offset) for x in places]
            run, gather, _, slots, dead, attribution, _ = steps[index]
            steps[index] = Instruction(run, gather, tuple(outputs), slots, dead, attribution)
        frame = workspace.frames[self] = _Frame(steps, steps)
        return frame


def _observed(frame: list[Instruction], observer: Observer) -> Iterator[Instruction]:
    for index, instruction in enumerate(frame):
        start = time.perf_counter()
        yield instruction
        seconds = time.perf_counter() - start
        node, operator, runs_reference = instruction.attribution
        observer(Timing(node.label, operator, seconds, index, len(frame), runs_reference))


def _copy(array: Array) -> Array:
    if array.dtype.kind in "SUT":
        return array.copy()
    copy = memory.empty(array.shape, array.dtype)
    np.copyto(copy, array)
    return copy
