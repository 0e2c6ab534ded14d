"""Runs instructions. Whatever can be decided before the data arrives has been decided."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from gelite.core import memory
from gelite.core.dtypes import Array, DType, uint8
from gelite.core.errors import Error
from gelite.core.plan import Tensors
from gelite.core.tensor_spec import Shape
from gelite.graph.model.ir import Node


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


class Origin(NamedTuple):
    """What messages and profiles say of an instruction."""

    node: Node
    operator: str
    runs_reference: bool = False


class Instruction(NamedTuple):
    """Tensors are kept in a list. `gather` takes the inputs from it, the outputs go to `slots`,
    and the `dead` are then dropped. `outputs` is where to write, or None for new memory."""

    run: Callable[..., Tensors]
    gather: Callable[[list[Any]], Tensors]
    outputs: Tensors | None
    slots: slice
    dead: tuple[int, ...]
    origin: Origin


def execute(instructions: Iterable[Instruction], tensors: list[Any]) -> None:
    """The one loop that runs graphs. To watch or replace tensors, pass a generator."""
    for run, gather, outputs, slots, dead, origin in instructions:
        try:
            tensors[slots] = run(gather(tensors), outputs)
        except Error as error:
            if not str(error).startswith(f"{origin.operator}: "):
                error.prefix(origin.operator)
            error.prefix(origin.node.mention)
            raise
        for slot in dead:
            tensors[slot] = None


class Place(NamedTuple):
    """Where in a workspace an output goes."""

    shape: Shape
    dtype: DType
    offset: int


@dataclass(eq=False)
class Workspace:
    """The memory for the inner tensors of one run at a time, at any sizes."""

    memory: Array = field(default_factory=lambda: np.empty(0, uint8))
    frames: "WeakKeyDictionary[Executable, list[Instruction]]" = field(
        default_factory=WeakKeyDictionary
    )


@dataclass(frozen=True, eq=False)
class Executable:
    """A program at one set of sizes. Threads may share one, each with a workspace of its own.

    `results` has the slot of each, and whether it is fresh: any other may be a view of a feed, a
    constant, the workspace or another result.
    """

    instructions: Sequence[Instruction]
    places: Sequence[Sequence[Place]]
    workspace_bytes: int
    initial: list[Any]
    feeds: Sequence[tuple[str, int]]
    results: Sequence[tuple[int, bool]]

    def run(
        self, feeds: Mapping[str, Array], workspace: Workspace, observer: Observer | None = None
    ) -> list[Array]:
        """The results, as arrays that nothing else refers to."""
        frame = workspace.frames.get(self) or self._new_frame(workspace)
        tensors = self.initial.copy()
        for name, slot in self.feeds:
            tensors[slot] = feeds[name]
        execute(_observed(frame, observer) if observer else frame, tensors)
        return [tensors[slot] if fresh else _copy(tensors[slot]) for slot, fresh in self.results]

    def _new_frame(self, workspace: Workspace) -> list[Instruction]:
        if workspace.memory.size < self.workspace_bytes:
            workspace.frames.clear()
            # Room to spare costs nothing until it is touched, and sizes tend to creep up.
            spare = min(workspace.memory.size, self.workspace_bytes // 2)
            workspace.memory = memory.empty((self.workspace_bytes + spare,), uint8)
        frame = workspace.frames[self] = list(self.instructions)
        for index, places in enumerate(self.places):
            if places:
                outputs = [np.ndarray(x.shape, x.dtype, workspace.memory, x.offset) for x in places]
                run, gather, _, *rest = frame[index]
                frame[index] = Instruction(run, gather, tuple(outputs), *rest)  # type: ignore[arg-type]
        return frame


def _observed(frame: list[Instruction], observer: Observer) -> Iterator[Instruction]:
    for index, instruction in enumerate(frame):
        start = time.perf_counter()
        yield instruction
        seconds = time.perf_counter() - start
        node, operator, runs_reference = instruction.origin
        observer(Timing(node.label, operator, seconds, index, len(frame), runs_reference))


def _copy(array: Array) -> Array:
    if array.dtype.kind in "SUT":
        return array.copy()
    copy = memory.empty(array.shape, array.dtype)
    np.copyto(copy, array)
    return copy
