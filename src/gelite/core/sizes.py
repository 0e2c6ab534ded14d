"""Sizes that vary from run to run, and the record of what was concluded from them.

Note: open sizes
----------------
A graph is compiled once, for the sizes that it first meets, but with a `Size` for each dimension
that its file leaves open. Shape rules and passes take one for an int. Arithmetic on it is written
on a `Tape` and gives another `Size`. A comparison answers for the present sizes, and is written
down as a guard. Other sizes can use the same program if the tape, replayed on them, passes every
guard; it then also gives each tensor's shape.

Whatever needs a real int (`range`, NumPy, a hash) pins the size: a guard that it stays as it is.
That is always right but costs a compilation for each size, so `Tape.attempt` undoes it instead.
Arithmetic that compares much, or makes arrays, goes into a function marked `@opaque`: the tape
then holds one call of that, and no guards.
"""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from numbers import Real
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from gelite.core.dtypes import Array, DType

Measures: TypeAlias = Sequence[Any]  # what each entry of a tape comes to in one run

# An entry's slot, its function, the slots of two arguments or None for all, and if it is a guard.
_Step: TypeAlias = tuple[int, Callable[..., Any], int | None, int, bool]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Pinned(Exception):
    """An attempt needed the value of a size."""


class Tape:
    """`inputs` are the open sizes, and `hints` the measures of the run that is being compiled."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.hints: list[Any] = list(sizes)
        self.inputs = [Size(self, slot) for slot in range(len(sizes))]
        self._entries: dict[Hashable, Size] = {}
        self._steps: list[_Step] = []
        self._attempting = False

    def record(
        self, key: Hashable, compute: Callable[[Measures], Any], *, guard: bool = False
    ) -> "Size":
        """An entry that `compute` finds from earlier ones. Equal keys share an entry."""
        if key not in self._entries:
            slot = self._enter(key, compute(self.hints)).slot
            self._steps.append((slot, compute, None, 0, guard))
        return self._entries[key]

    def apply(
        self, function: Callable[[Any, Any], Any], first: "Size", second: "Size", *, guard: bool
    ) -> "Size":
        """`record` for plain arithmetic, which is most of a tape and replays without a closure."""
        if (key := (function, first.slot, second.slot)) not in self._entries:
            slot = self._enter(key, function(first.hint, second.hint)).slot
            self._steps.append((slot, function, first.slot, second.slot, guard))
        return self._entries[key]

    def constant(self, number: float) -> "Size":
        key = repr(number)  # 1 and 1.0 are equal, as are 0.0 and -0.0
        return self._entries[key] if key in self._entries else self._enter(key, number)

    def _enter(self, key: Hashable, hint: Any) -> "Size":
        self._entries[key] = entry = Size(self, len(self.hints))
        self.hints.append(hint)
        return entry

    def replay(self, sizes: Sequence[int]) -> Measures | None:
        """The measures for other open sizes, or None if they fail a guard."""
        at = self.hints.copy()
        at[: len(sizes)] = sizes
        for slot, function, first, second, guard in self._steps:
            measure = function(at) if first is None else function(at[first], at[second])
            if not guard:
                at[slot] = measure
            elif measure != at[slot]:
                return None
        return at

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Leave the block, with no trace on the tape, if it pins a size or fails in any way.

        It is for code that works on ints, and that the caller can do without.
        """
        length, steps = len(self.hints), len(self._steps)
        outer, self._attempting = self._attempting, True
        try:
            yield
        except Exception:
            del self._steps[steps:]
            while len(self.hints) > length:
                self.hints.pop(), self._entries.popitem()
        finally:
            self._attempting = outer

    def pin(self, size: "Size") -> Any:
        if self._attempting:
            raise _Pinned
        return self.record(size.slot, operator.itemgetter(size.slot), guard=True).hint


def _method(
    function: Callable[[Any, Any], Any],
    *,
    neutral: int | None = None,
    swapped: bool = False,
    compares: bool = False,
) -> Callable[["Size", Any], Any]:
    def method(self: "Size", other: Any) -> Any:
        if type(other) is Size:
            if compares and other is self:
                return function(0, 0)
        elif type(other) is int or isinstance(other, Real):
            number: Any = other.item() if isinstance(other, np.generic) else other
            if type(number) is int and number == neutral:
                return self
            other = self.tape.constant(number)
        else:
            return NotImplemented
        first, second = (other, self) if swapped else (self, other)
        entry = self.tape.apply(function, first, second, guard=compares)
        return entry.hint if compares else entry

    return method


class Size:
    """An entry of a tape: mostly a dimension, but any number that follows from dimensions."""

    __slots__ = ("slot", "tape")

    def __init__(self, tape: Tape, slot: int) -> None:
        self.tape = tape
        self.slot = slot

    @property
    def hint(self) -> Any:
        return self.tape.hints[self.slot]

    __add__ = __radd__ = _method(operator.add, neutral=0)
    __mul__ = __rmul__ = _method(operator.mul, neutral=1)
    __sub__, __rsub__ = _method(operator.sub, neutral=0), _method(operator.sub, swapped=True)
    __mod__, __rmod__ = _method(operator.mod), _method(operator.mod, swapped=True)
    __floordiv__ = _method(operator.floordiv, neutral=1)
    __rfloordiv__ = _method(operator.floordiv, swapped=True)
    __truediv__ = _method(operator.truediv)
    __eq__, __ne__ = _method(operator.eq, compares=True), _method(operator.ne, compares=True)
    __lt__, __le__ = _method(operator.lt, compares=True), _method(operator.le, compares=True)
    __gt__, __ge__ = _method(operator.gt, compares=True), _method(operator.ge, compares=True)

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(self.tape.pin(self))

    def __hash__(self) -> int:
        return hash(self.tape.pin(self))

    def __repr__(self) -> str:
        return f"<size {self.slot}>"


class OpenArray:
    """An array that an opaque function makes anew for each run's sizes."""

    __slots__ = ("entry",)

    def __init__(self, entry: Size) -> None:
        self.entry = entry

    @property
    def dtype(self) -> DType:
        return self.entry.hint.dtype  # type: ignore[no-any-return]

    @property
    def size(self) -> Size:
        slot = self.entry.slot
        return self.entry.tape.record((slot, "size"), lambda at: at[slot].size)


def opaque(function: _Function) -> _Function:
    """Mark a pure function of numbers, dtypes, arrays and tuples of them; see the note above.

    If it returns a tuple, that must always be as long. Each item is then open by itself.
    """

    @wraps(function)
    def call(*arguments: Any) -> Any:
        tape = _tape_within(arguments)
        if tape is None:
            return function(*arguments)
        gather = _gatherer(arguments)
        entry = tape.record((function, _key(arguments)), lambda at: function(*gather(at)))
        if isinstance(result := entry.hint, tuple):
            return tuple.__new__(type(result), [_item(entry, i) for i in range(len(result))])
        return OpenArray(entry) if isinstance(result, np.ndarray) else entry

    return cast(_Function, call)


def _item(entry: Size, index: int) -> Size:
    return entry.tape.apply(operator.getitem, entry, entry.tape.constant(index), guard=False)


def _tape_within(items: tuple[Any, ...]) -> Tape | None:
    for item in items:
        if type(item) is int:
            continue
        if type(item) is Size or type(item) is OpenArray:
            return (item if type(item) is Size else item.entry).tape  # type: ignore[union-attr]
        if isinstance(item, tuple) and (tape := _tape_within(item)):
            return tape
    return None


def _key(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(_key, item))
    if isinstance(item, Size | OpenArray):
        return Size, (item if isinstance(item, Size) else item.entry).slot
    return type(item), id(item) if isinstance(item, np.ndarray) else item


def _gatherer(item: Any) -> Callable[[Measures], Any]:
    """A function that gives `item`, which is open or holds what is, with the measures of a run."""
    if isinstance(item, Size | OpenArray):
        return operator.itemgetter((item if isinstance(item, Size) else item.entry).slot)
    kind = type(item)
    parts = [(index, _gatherer(x)) for index, x in enumerate(item) if _tape_within((x,))]

    def gather(at: Measures) -> Any:
        items = list(item)
        for index, part in parts:
            items[index] = part(at)
        return tuple(items) if kind is tuple else tuple.__new__(kind, items)

    return gather


def is_open(item: object) -> bool:
    return type(item) is Size


def measured(item: Any, measures: Measures) -> Any:
    """A size as the number that it is in one run; any other number as it is."""
    return measures[item.slot] if type(item) is Size else item


def tape_of(items: Iterable[Any]) -> Tape | None:
    return next((item.tape for item in items if type(item) is Size), None)


def array_of_sizes(items: Any, dtype: DType) -> Array:
    """Numbers as an array of `dtype`, or of objects if there is a `Size` among them."""
    if isinstance(items, np.ndarray) and items.dtype.kind != "O":
        return items.astype(dtype)
    array = np.array(items, object)
    return array if tape_of(array.flat) else np.array(items, dtype)
