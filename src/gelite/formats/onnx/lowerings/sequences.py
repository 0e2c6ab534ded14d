"""Sequences and optionals, which may arise inside a model but not at its ends."""

from typing import Any

from gelite.core.dtypes import float32
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.rules import ceil_div
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.formats.onnx.values import dtype_of
from gelite.graph.frontend.containers import Listed, Maybe, Packed, packed
from gelite.graph.frontend.sizes import as_tensor, concatenated, size_of

_MOST_LISTED = 1024


def _parts(sequence: Any) -> tuple[Traced, Traced]:
    if not isinstance(sequence, Listed | Packed):
        raise ArgumentTypeError("the first input must be a sequence")
    whole = packed(sequence)
    return whole.data, whole.shapes


def _place(sequence: Any, position: Traced | None, spare: int = 0) -> int | None:
    """A position that is known now, by default the last. `spare` places lie past the end."""
    if not isinstance(sequence, Listed) or (position is not None and position.value is None):
        return None
    count = sequence.length
    (place,) = (count + spare - 1,) if position is None else position.ints()
    if not -count <= place < count + spare:
        raise ArgumentError(f"position must lie in [{-count}, {count + spare}), got {place}")
    return place + count if place < 0 else place


@lowering("SequenceEmpty")
def empty(node: OnnxNode, *, dtype: int | None = None) -> Listed:
    return Listed.of((), float32 if dtype is None else dtype_of(dtype))


@lowering("SequenceConstruct")
def construct(node: OnnxNode, *items: Traced) -> Listed:
    return Listed.of(items, items[0].dtype)


@lowering("SequenceLength")
def length(node: OnnxNode, sequence: Any) -> Traced:
    is_listed = isinstance(sequence, Listed)
    return as_tensor(sequence.length if is_listed else size_of(_parts(sequence)[1], 0))


@lowering("SequenceAt")
def item_at(node: OnnxNode, sequence: Any, position: Traced) -> Any:
    if (place := _place(sequence, position)) is not None:
        return sequence.store[place]
    return op("internal.OnnxSequenceAt", *_parts(sequence), position)


@lowering("SequenceInsert")
def insert(node: OnnxNode, sequence: Any, item: Traced, position: Traced | None = None) -> Any:
    if (place := _place(sequence, position, spare=1)) is not None:
        return sequence.inserted(place, item)
    return Packed(*op.outputs("internal.OnnxSequenceEdit", *_parts(sequence), position, item))


@lowering("SequenceErase")
def erase(node: OnnxNode, sequence: Any, position: Traced | None = None) -> Any:
    if (place := _place(sequence, position)) is not None:
        return Listed.of(sequence.items[:place] + sequence.items[place + 1 :], sequence.dtype)
    return Packed(*op.outputs("internal.OnnxSequenceEdit", *_parts(sequence), position))


@lowering("SplitToSequence")
def split_up(
    node: OnnxNode, x: Traced, split: Traced | None = None, *, axis: int = 0, keepdims: int = 1
) -> Any:
    keeps = bool(keepdims) or split is not None
    size = size_of(x, axis)
    if split is not None and split.ranked and split.rank == 1 and 0 < split.dims[0] <= _MOST_LISTED:
        return Listed.of(op.outputs("SplitV", x, split, axis, num_split=split.dims[0]), x.dtype)
    each = constant(1) if split is None else split
    if (
        isinstance(size, int)
        and 0 < size <= _MOST_LISTED
        and each.value is not None
        and each.rank == 0
    ):
        (step,) = each.ints()
        if not keeps:
            return Listed.of(op.outputs("Unpack", x, num=size, axis=axis), x.dtype)
        if step > 0:
            count = ceil_div(size, step)
            return Listed.of(
                op.outputs("SplitV", x, [step] * (count - 1) + [-1], axis, num_split=count), x.dtype
            )
    return Packed(*op.outputs("internal.OnnxSequenceSplit", x, each, axis=axis, keepdims=keeps))


@lowering("ConcatFromSequence")
def join(node: OnnxNode, sequence: Any, *, axis: int, new_axis: int = 0) -> Any:
    if isinstance(sequence, Listed) and (items := sequence.items):
        return op.Pack(items, axis=axis, N=len(items)) if new_axis else concatenated(items, axis)
    return op("internal.OnnxSequenceJoin", *_parts(sequence), axis=axis, new_axis=bool(new_axis))


@lowering("Optional")
def optional(node: OnnxNode, value: Any = None, *, type: Any = None) -> Maybe:
    return Maybe(value)


@lowering("OptionalHasElement")
def has_element(node: OnnxNode, given: Any = None) -> Traced:
    return constant((given.value if isinstance(given, Maybe) else given) is not None)


@lowering("OptionalGetElement")
def get_element(node: OnnxNode, given: Any) -> Any:
    value = given.value if isinstance(given, Maybe) else given
    if value is None:
        raise ArgumentError("the optional is empty")
    return value
