"""A program at one set of sizes: whatever can be decided before the data arrives has been."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from gelite.core.data import memory
from gelite.core.dtypes import Array, DType, uint8
from gelite.core.errors import Error
from gelite.core.sizes import Bindings, evaluated
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.graph.run.instructions import Instruction, execute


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

    @staticmethod
    def of(spec: TensorSpec, bindings: Bindings, offset: int) -> "Place":
        return Place(tuple([evaluated(n, bindings) for n in spec.shape]), spec.dtype, offset)


@dataclass(eq=False)
class Workspace:
    """The memory for the inner tensors of one run at a time, at any sizes. A frame is an
    executable's instructions, made to write there."""

    memory: Array = field(default_factory=lambda: np.empty(0, uint8))
    frames: "WeakKeyDictionary[Executable, list[Instruction]]" = field(
        default_factory=WeakKeyDictionary
    )


@dataclass(eq=False, kw_only=True)
class Executable:
    """A program at one set of sizes. Threads may share one, each with a workspace of its own.

    `results` has the slot of each, and whether it is fresh: any other may be a view of a feed, a
    constant, the workspace or another result. Those from `first_lent` on are not for the caller.
    """

    instructions: Sequence[Instruction]
    places: Mapping[int, Sequence[Place]]
    workspace_bytes: int
    initial: list[Any]
    feeds: Sequence[tuple[str, int]]
    results: Sequence[tuple[int, bool]]
    first_lent: int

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
        listed = workspace.frames.get(self) or self._new_frame(workspace)
        tensors = self.initial.copy()
        for name, slot in self.feeds:
            tensors[slot] = feeds[name]
        instructions = _observed(listed, observer) if observer else iter(listed)
        if donation and any(each.overwrites for each in listed):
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
            if fresh
            or (
                (borrow or at >= self.first_lent)
                and not np.may_share_memory(tensors[slot], workspace.memory)
            )
            else _copy(tensors[slot])
            for at, (slot, fresh) in enumerate(self.results)
        ]

    def _new_frame(self, workspace: Workspace) -> list[Instruction]:
        if workspace.memory.size < self.workspace_bytes:
            workspace.frames.clear()
            # Room to spare costs nothing until it is touched, and sizes tend to creep up.
            spare = self.workspace_bytes // 2
            workspace.memory = memory.empty((self.workspace_bytes + spare,), uint8)
        steps = list(self.instructions)
        for index, places in self.places.items():
            outputs = [np.ndarray(x.shape, x.dtype, workspace.memory, x.offset) for x in places]
            run, gather, _, *others = steps[index]
            steps[index] = Instruction._make((run, gather, tuple(outputs), *others))
        workspace.frames[self] = steps
        return steps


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
