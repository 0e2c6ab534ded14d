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
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from gelite.core.dtypes import Array, DType

Bindings: TypeAlias = Sequence[Any]  # what each entry of a shape environment comes to in one run

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Pinned(Exception):
    """An attempt needed the value of a size."""


class _Step(NamedTuple):
    """`function(*read(bindings))` gives the entry at `slot`, or for a `guard` must give its
    hint."""

    slot: int
    function: Callable[..., Any]
    read: Callable[[Bindings], Sequence[Any]]
    guard: bool


class ShapeEnv:
    """A record of arithmetic on `inputs`. `hints` are the bindings while it is being made."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.hints: list[Any] = list(sizes)
        self.inputs = [Size(self, slot) for slot in range(len(sizes))]
        self._entries: dict[Hashable, Size] = {}
        self._steps: list[_Step] = []
        self.is_attempting = False
        self.memo: dict[Hashable, Any] = {}  # for what has been concluded outside any attempt
        self._opaque: dict[Callable[..., Any], Callable[..., Any]] = {}  # by the plain function

    def record(
        self, key: Hashable, compute: Callable[[Bindings], Any], *, guard: bool = False
    ) -> "Size":
        """An entry that `compute` finds from earlier ones. Equal keys share an entry."""
        known = self._entries.get(key := (None, key))
        return self._step(key, compute, _tuple, guard) if known is None else known

    def apply(self, function: Callable[..., Any], *slots: int, guard: bool = False) -> "Size":
        """The entry that is `function` of some others."""
        if (key := (function, slots)) in self._entries:
            return self._entries[key]
        places = slots if len(slots) > 1 else [slice(slots[0], slots[0] + 1)]
        return self._step(key, function, operator.itemgetter(*places), guard)

    def call(
        self, function: Callable[..., Any], wrapped: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> "Size":
        """`apply` for `function`, of which `wrapped` is the opaque form."""
        self._opaque[function] = wrapped
        return self.apply(function, *map(self.slot_of, arguments))

    def slot_of(self, item: Any) -> int:
        """That of an entry, of a constant, or of a tuple of those."""
        if (kind := type(item)) is Size or kind is SymbolicArray:
            return item.slot if kind is Size else item.entry.slot  # type: ignore[no-any-return]
        if isinstance(item, tuple) and _shape_env_within(item):
            return self.apply(_tuple if kind is tuple else kind, *map(self.slot_of, item)).slot
        key = item if kind is int else _key(item)
        return (self._entries[key] if key in self._entries else self._enter(key, item)).slot

    def _step(self, key: Hashable, function: Callable[..., Any], read: Any, guard: bool) -> "Size":
        entry = self._enter(key, function(*read(self.hints)))
        self._steps.append(_Step(entry.slot, function, read, guard))
        return entry

    def _enter(self, key: Hashable, hint: Any) -> "Size":
        self._entries[key] = entry = Size(self, len(self.hints))
        self.hints.append(hint)
        return entry

    def replay(self, sizes: Sequence[int]) -> Bindings | None:
        """The bindings for other symbolic dimensions, or None if they fail a guard."""
        at = self.hints.copy()
        at[: len(sizes)] = sizes
        for slot, function, read, guard in self._steps:
            if not guard:
                at[slot] = function(*read(at))
            elif function(*read(at)) != at[slot]:
                return None
        return at

    def transcribed(self, sizes: Sequence["Size"]) -> Bindings:
        """`replay` on the entries of another environment, which thereby gets all of this one's.
        Their hints must pass the guards."""
        at = self.hints.copy()
        at[: len(sizes)] = sizes
        for slot, function, read, guard in self._steps:
            result = self._opaque.get(function, function)(*read(at))
            if guard:
                assert result == at[slot]
            else:
                at[slot] = result
        return at

    def keep_only(self, wanted: Iterable[Any]) -> None:
        """Replay only what the guards and these entries need. Nothing can be added afterwards."""
        needed, kept = {size.slot for size in wanted if is_symbolic(size)}, []
        for step in reversed(self._steps):
            if step.guard or step.slot in needed:
                needed.update(step.read(range(step.slot)))
                kept.append(step)
        self._steps = kept[::-1]
        self._entries.clear()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Leave the block, and undo its entries, if it pins a size or fails in any way.

        It is for code that works on ints, and that the caller can do without.
        """
        length, steps = len(self.hints), len(self._steps)
        outer, self.is_attempting = self.is_attempting, True
        try:
            yield
        except Exception:
            del self._steps[steps:]
            while len(self.hints) > length:
                self.hints.pop(), self._entries.popitem()
        finally:
            self.is_attempting = outer

    def pin(self, size: "Size") -> Any:
        if self.is_attempting:
            raise _Pinned
        return self.apply(_same, size.slot, guard=True).hint


def _tuple(*items: Any) -> tuple[Any, ...]:
    return items


def _same(item: Any) -> Any:
    return item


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
            other = other.item() if isinstance(other, np.generic) else other
            if type(other) is int and other == neutral:
                return self
            if type(other) is int and neutral == 0 and type(self.hint) is int:
                return self.plus(function(0, other))
        else:
            return NotImplemented
        own, given = self.slot, self.shape_env.slot_of(other)
        first, second = (given, own) if swapped else (own, given)
        entry = self.shape_env.apply(function, first, second, guard=compares)
        return entry.hint if compares else entry

    return method


class Size:
    """An entry of a `ShapeEnv`: mostly a dimension, but any number that follows from some."""

    __slots__ = ("_sum", "shape_env", "slot")

    def __init__(self, shape_env: ShapeEnv, slot: int) -> None:
        self.shape_env = shape_env
        self.slot = slot
        self._sum: tuple[Size, int] | None = None

    def plus(self, term: int) -> "Size":
        """Terms are gathered, so that a padded convolution gives back the very size it got."""
        base, total = (self._sum[0], self._sum[1] + term) if self._sum else (self, term)
        if not total:
            return base
        entry = self.shape_env.apply(operator.add, base.slot, self.shape_env.slot_of(total))
        entry._sum = base, total
        return entry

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
        indices = map(shape_env.slot_of, range(len(hint)))
        items = (shape_env.apply(operator.getitem, entry.slot, i) for i in indices)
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


def _key(item: Any) -> Any:
    """Of a constant. 1 and 1.0 are equal, as are 0.0 and -0.0."""
    if isinstance(item, tuple):
        return type(item), *map(_key, item)
    if isinstance(item, np.ndarray):
        return np.ndarray, id(item)
    return type(item), repr(item) if isinstance(item, float) else item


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
