"""Sizes that vary from run to run, and the record of what was concluded from them.

Note: symbolic dimensions
-------------------------
A graph is compiled once, for the sizes that it first meets, but with a `Size` for each dimension
that its file leaves open. Shape rules and passes take one for an int. Arithmetic on it is recorded
in a `ShapeEnv`, the shape environment, and gives another `Size`. A comparison answers for the
present sizes, and is recorded as a guard. Other sizes can use the same program if the record,
replayed on them, passes every guard. The replay gives the bindings: a number for each `Size`.

Whatever needs a real int (`range`, NumPy, a hash) pins the size: a guard that it stays as it is.
That is always right but costs a compilation for each size, so `ShapeEnv.attempt` undoes it instead.
Arithmetic that compares much, or makes arrays, goes into a function marked `@opaque`: the record
then holds one call of that, and no guards.
"""

import inspect
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from numbers import Real
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from gelite.core.dtypes import Array, DType

Bindings: TypeAlias = Sequence[Any]  # what each entry of a shape environment comes to in one run

# An entry's slot, its function, the slots of two arguments or None for all, and if it is a guard.
_Step: TypeAlias = tuple[int, Callable[..., Any], int | None, int, bool]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Pinned(Exception):
    """An attempt needed the value of a size."""


class ShapeEnv:
    """A record of arithmetic on `inputs`. `hints` are the bindings while it is being made."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.hints: list[Any] = list(sizes)
        self.inputs = [Size(self, slot) for slot in range(len(sizes))]
        self._entries: dict[Hashable, Size] = {}
        self._steps: list[_Step] = []
        self._attempting = False
        # For each call of an opaque function: the same on symbols, and the slots that it reads.
        self._calls: dict[int, tuple[Callable[[Bindings], Any], list[int]]] = {}

    def record(
        self, key: Hashable, compute: Callable[[Bindings], Any], *, guard: bool = False
    ) -> "Size":
        """An entry that `compute` finds from earlier ones. Equal keys share an entry."""
        if key not in self._entries:
            slot = self._enter(key, compute(self.hints)).slot
            self._steps.append((slot, compute, None, 0, guard))
        return self._entries[key]

    def apply(
        self, function: Callable[[Any, Any], Any], first: "Size", second: "Size", *, guard: bool
    ) -> "Size":
        """`record` for plain arithmetic, which is most entries, and replays without a closure."""
        if (key := (function, first.slot, second.slot)) not in self._entries:
            slot = self._enter(key, function(first.hint, second.hint)).slot
            self._steps.append((slot, function, first.slot, second.slot, guard))
        return self._entries[key]

    def call(
        self, function: Callable[..., Any], wrapped: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> "Size":
        """`record` for `function`, of which `wrapped` is the opaque form."""
        if (key := (function, _key(arguments))) not in self._entries:
            gather = _gatherer(arguments)
            slot = self.record(key, lambda at: function(*gather(at))).slot
            self._calls[slot] = (lambda at: wrapped(*gather(at))), list(_slots_within(arguments))
        return self._entries[key]

    def constant(self, number: float) -> "Size":
        key = repr(number)  # 1 and 1.0 are equal, as are 0.0 and -0.0
        return self._entries[key] if key in self._entries else self._enter(key, number)

    def _enter(self, key: Hashable, hint: Any) -> "Size":
        self._entries[key] = entry = Size(self, len(self.hints))
        self.hints.append(hint)
        return entry

    def replay(self, sizes: Sequence[int]) -> Bindings | None:
        """The bindings for other symbolic dimensions, or None if they fail a guard."""
        at = self.hints.copy()
        at[: len(sizes)] = sizes
        for slot, function, first, second, guard in self._steps:
            measure = function(at) if first is None else function(at[first], at[second])
            if not guard:
                at[slot] = measure
            elif measure != at[slot]:
                return None
        return at

    def transcribed(self, sizes: Sequence["Size"]) -> Bindings:
        """`replay` on the entries of another environment, which thereby gets all of this one's.
        Their hints must pass the guards."""
        at = self.hints.copy()
        at[: len(sizes)] = sizes
        for slot, function, first, second, guard in self._steps:
            if first is not None:
                result = function(at[first], at[second])
            else:
                result = (self._calls[slot][0] if slot in self._calls else function)(at)
            if guard:
                assert result == at[slot]
            else:
                at[slot] = result
        return at

    def keep_only(self, wanted: Iterable[Any]) -> None:
        """Replay only what the guards and these entries need. Nothing can be added afterwards."""
        needed, kept = {size.slot for size in wanted if is_symbolic(size)}, []
        for step in reversed(self._steps):
            slot, _, first, second, guard = step
            if guard or slot in needed:
                needed.update(self._calls[slot][1] if first is None else (first, second))
                kept.append(step)
        self._steps = kept[::-1]
        self._entries.clear()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Leave the block, and undo its entries, if it pins a size or fails in any way.

        It is for code that works on ints, and that the caller can do without.
        """
        length, steps = len(self.hints), len(self._steps)
        outer, self._attempting = self._attempting, True
        try:
            yield
        except Exception:
            del self._steps[steps:]
            while len(self.hints) > length:
                self.hints.pop(), self._entries.popitem(), self._calls.pop(len(self.hints), None)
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
            other = self.shape_env.constant(number)
        else:
            return NotImplemented
        first, second = (other, self) if swapped else (self, other)
        entry = self.shape_env.apply(function, first, second, guard=compares)
        return entry.hint if compares else entry

    return method


class Size:
    """An entry of a `ShapeEnv`: mostly a dimension, but any number that follows from some."""

    __slots__ = ("shape_env", "slot")

    def __init__(self, shape_env: ShapeEnv, slot: int) -> None:
        self.shape_env = shape_env
        self.slot = slot

    @property
    def hint(self) -> Any:
        return self.shape_env.hints[self.slot]

    __add__ = __radd__ = _method(operator.add, neutral=0)
    __mul__ = __rmul__ = _method(operator.mul, neutral=1)
    __sub__, __rsub__ = _method(operator.sub, neutral=0), _method(operator.sub, swapped=True)
    __mod__, __rmod__ = _method(operator.mod), _method(operator.mod, swapped=True)
    __floordiv__ = _method(operator.floordiv, neutral=1)
    __rfloordiv__ = _method(operator.floordiv, swapped=True)
    __truediv__, __rtruediv__ = _method(operator.truediv), _method(operator.truediv, swapped=True)
    __eq__, __ne__ = _method(operator.eq, compares=True), _method(operator.ne, compares=True)
    __lt__, __le__ = _method(operator.lt, compares=True), _method(operator.le, compares=True)
    __gt__, __ge__ = _method(operator.gt, compares=True), _method(operator.ge, compares=True)

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(self.shape_env.pin(self))

    def __hash__(self) -> int:
        return hash(self.shape_env.pin(self))

    def __repr__(self) -> str:
        return f"<size {self.slot}>"


class SymbolicArray:
    """An array that an opaque function makes anew for each run's sizes."""

    __slots__ = ("entry",)

    def __init__(self, entry: Size) -> None:
        self.entry = entry

    @property
    def dtype(self) -> DType:
        return self.entry.hint.dtype  # type: ignore[no-any-return]

    @property
    def size(self) -> Size:
        return _size_of(self)  # type: ignore[no-any-return]


def opaque(function: _Function) -> _Function:
    """Mark a pure function of numbers, dtypes, arrays and tuples of them; see the note above.

    If it returns a tuple, that must always be as long, and have None in the same places. Each item
    is then open by itself.
    """

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        shape_env = _shape_env_within(arguments)
        if shape_env is None:
            return function(*arguments, **keywords)
        if keywords:
            arguments = inspect.signature(function).bind(*arguments, **keywords).args
        return _opened(shape_env.call(function, call, arguments))

    return cast(_Function, call)


@opaque
def _size_of(array: Any) -> Any:
    return array.size


@opaque
def largest(*sizes: int) -> int:
    """`max`, without a guard on which it is."""
    return max(sizes)


@opaque
def smallest(*sizes: int) -> int:
    return min(sizes)


def settled(item: Any) -> Any:
    """The present value of a size or an array that seldom varies, and a guard that it stays."""
    if type(item) is not Size and type(item) is not SymbolicArray:
        return item
    hint = (item if type(item) is Size else item.entry).hint  # type: ignore[union-attr]
    bool(item == hint if type(item) is Size else _are_equal(item, hint))
    return hint


@opaque
def _are_equal(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)


def _opened(entry: Size) -> Any:
    shape_env, hint = entry.shape_env, entry.hint
    if isinstance(hint, tuple):
        indices = map(shape_env.constant, range(len(hint)))
        items = (shape_env.apply(operator.getitem, entry, i, guard=False) for i in indices)
        return tuple.__new__(type(hint), [_opened(item) for item in items])
    return None if hint is None else SymbolicArray(entry) if isinstance(hint, np.ndarray) else entry


def _shape_env_within(items: tuple[Any, ...]) -> ShapeEnv | None:
    for item in items:
        if type(item) is int:
            continue
        if type(item) is Size or type(item) is SymbolicArray:
            return (item if type(item) is Size else item.entry).shape_env  # type: ignore[union-attr]
        if isinstance(item, tuple) and (shape_env := _shape_env_within(item)):
            return shape_env
    return None


def _slots_within(items: tuple[Any, ...]) -> Iterator[int]:
    for item in items:
        if isinstance(item, Size | SymbolicArray):
            yield (item if isinstance(item, Size) else item.entry).slot
        elif isinstance(item, tuple):
            yield from _slots_within(item)


def _key(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(_key, item))
    if isinstance(item, Size | SymbolicArray):
        return Size, (item if isinstance(item, Size) else item.entry).slot
    return type(item), id(item) if isinstance(item, np.ndarray) else item


def _gatherer(item: Any) -> Callable[[Bindings], Any]:
    """A function that gives `item`, which is open or holds what is, with the bindings of a run."""
    if isinstance(item, Size | SymbolicArray):
        return operator.itemgetter((item if isinstance(item, Size) else item.entry).slot)
    kind = type(item)
    parts = [(index, _gatherer(x)) for index, x in enumerate(item) if _shape_env_within((x,))]

    def gather(at: Bindings) -> Any:
        items = list(item)
        for index, part in parts:
            items[index] = part(at)
        return tuple(items) if kind is tuple else tuple.__new__(kind, items)

    return gather


def is_symbolic(item: object) -> bool:
    return type(item) is Size


def evaluated(item: Any, bindings: Bindings) -> Any:
    """A size as the number that it is in one run; any other number as it is."""
    return bindings[item.slot] if type(item) is Size else item


def shape_env_of(items: Iterable[Any]) -> ShapeEnv | None:
    return next((item.shape_env for item in items if type(item) is Size), None)


def array_of_sizes(items: Any, dtype: DType) -> Array:
    """Numbers as an array of `dtype`, or of objects if there is a `Size` among them."""
    if isinstance(items, np.ndarray) and items.dtype.kind != "O":
        return items.astype(dtype)
    array = np.array(items, object)
    return array if shape_env_of(array.flat) else np.array(items, dtype)
