"""Instructions, and the loop that runs them."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from gelite.core.errors import Error
from gelite.core.plan import Tensors
from gelite.graph.model.ir import Node


class Attribution(NamedTuple):
    """What messages and profiles say of an instruction."""

    node: Node
    operator: str
    runs_reference: bool = False


class Instruction(NamedTuple):
    """Tensors are kept in a list. `gather` takes the inputs from it, the outputs go to `slots`,
    and the `dead` are then dropped. `outputs` is where to write, or None for new memory.
    One that `overwrites` updates a donated input in place."""

    run: Callable[..., Tensors]
    gather: Callable[[list[Any]], Tensors]
    outputs: Tensors | None
    slots: slice
    dead: tuple[int, ...]
    attribution: Attribution
    overwrites: bool = False


def execute(instructions: Iterable[Instruction], tensors: list[Any]) -> None:
    """To time the instructions, pass a generator."""
    for run, gather, outputs, slots, dead, attribution, _ in instructions:
        try:
            tensors[slots] = run(gather(tensors), outputs)
        except Error as error:
            if not str(error).startswith(f"{attribution.operator}: "):
                error.prefix(attribution.operator)
            error.prefix(attribution.node.mention)
            raise
        for slot in dead:
            tensors[slot] = None
