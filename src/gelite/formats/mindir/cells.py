"""The tensors that MindIR's nodes give, which later nodes may overwrite.

Note: cells
-----------
A value of the import is a Python number, string, type or None, a token, a closure, a `Cell`, or a
tuple of values. A cell holds what a tensor is at this point of the program, so that `x += 1` is
seen under every name of `x`. A branch or a loop works on copies of the cells outside it. If it
writes to one, the program may go on with the result, but no longer with that outer cell.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.tracing import Traced, constant


@dataclass(eq=False)
class Cell:
    """A write also reaches the cell that it was `loaded` from, and spoils that which it `copies`.

    `fixed` says why it cannot be written to, if so.
    """

    tensor: Traced
    loaded: "Cell | None" = None
    copies: "Cell | None" = None
    fixed: str = ""
    is_written: bool = False
    is_spoiled: bool = False

    def read(self) -> Traced:
        if self.is_spoiled:
            raise UnsupportedError("it reads a tensor that a branch or a loop has changed in place")
        return self.tensor

    def load(self) -> "Cell":
        return Cell(self.tensor, loaded=self, is_spoiled=self.is_spoiled)

    def write(self, tensor: Traced) -> None:
        cell: Cell | None = self
        is_outside = False
        while cell:
            if cell.fixed:
                raise UnsupportedError(f"gelite cannot change in place {cell.fixed}")
            cell.is_written, cell.is_spoiled = True, is_outside
            cell.tensor = cell.tensor if is_outside else tensor
            is_outside |= cell.loaded is None
            cell = cell.loaded or cell.copies


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `function` applied to all in it that is no tuple."""
    return tuple(mapped(function, x) for x in value) if type(value) is tuple else function(value)


def leaves(value: Any) -> Iterator[Any]:
    if type(value) is tuple:
        for item in value:
            yield from leaves(item)
    else:
        yield value


def current(value: Any) -> Any:
    """With tensors for cells."""
    return mapped(lambda x: x.read() if isinstance(x, Cell) else x, value)


def copied(value: Any, fixed: str = "") -> Any:
    """For use in a branch or a loop."""
    copies: dict[Cell, Cell] = {}

    def copy(x: Any) -> Any:
        if not isinstance(x, Cell):
            return x
        return copies.setdefault(x, Cell(x.tensor, copies=x, fixed=fixed, is_spoiled=x.is_spoiled))

    return mapped(copy, value)


def _is_data(value: Any) -> bool:
    return isinstance(value, Cell | int | float)


def as_tensors(value: Any) -> list[Traced]:
    """The numbers and tensors in a value, by which it enters or leaves a subgraph."""
    return [x.read() if isinstance(x, Cell) else constant(x) for x in leaves(value) if _is_data(x)]


def like(value: Any, tensors: list[Traced], *, copies: bool = False) -> Any:
    """Undo `as_tensors`. With `copies`, the new cells stand for those of `value`."""
    if len(tensors) != sum(map(_is_data, leaves(value))):
        raise FormatError("the branches or the turns of a loop give different kinds of values")
    rest = iter(tensors)

    def replaced(x: Any) -> Any:
        outer = x if copies and isinstance(x, Cell) else None
        return Cell(next(rest), copies=outer) if _is_data(x) else x

    return mapped(replaced, value)
