"""What flows into and out of a stream node."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from gelite.core.data.arguments import accept_inputs
from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.schema import Input, Schema
from gelite.core.dtypes import REALS
from gelite.core.errors import ArgumentError, ArgumentTypeError

INPUT = Input("x", REALS, dynamic=True)

_STEP = Schema.of(
    "Message",
    [INPUT],
    [],
    [
        Attr("start", Kind.INT, check=at_least(0)),
        Attr("end", Kind.INT, check=at_least(0)),
        Attr("eos", Kind.BOOL),
        Attr("seg", Kind.BOOL),
    ],
)
_TIME = Attr("time", Kind.FLOAT)
_LATEST = 2**52  # far beyond, adding a millisecond would not move a deadline


@dataclass(frozen=True, eq=False)
class Message:
    """One step of a stream: a tensor for each port, and what is known about them.

    `start` and `end` are the stretch of the stream that the data covers, in milliseconds. `eos`
    marks the end of the stream, and `seg` the end of a segment. `time` is when the message arrives
    or leaves, in milliseconds on the caller's clock. In a batch, `count` is the number of steps
    gathered, which leaves out padding.
    """

    tensors: Sequence[Any] = ()
    _: KW_ONLY
    start: int = 0
    end: int = 0
    eos: bool = False
    seg: bool = False
    time: float | None = None
    count: int = 1


def as_message(item: Any) -> Message:
    """An item of a source, which may be a message, a tuple of tensors, or one tensor."""
    if isinstance(item, Message):
        return item
    return Message(item if isinstance(item, tuple) else (item,))


def accepted(message: Message) -> Message:
    """A checked message with its own copy of the data, since a source may reuse its buffers."""
    if not isinstance(message.tensors, list | tuple):
        raise ArgumentTypeError("a message's tensors must be a list, with one for each input")
    (tensors,) = accept_inputs(_STEP, [message.tensors])
    assert isinstance(tensors, tuple)
    fields = {name: attr.accept(getattr(message, name)) for name, attr in _STEP.attrs.items()}
    return replace(message, tensors=tuple(x.copy() for x in tensors), **fields)


def accepted_time(time: Any, earliest: float) -> float:
    moment: float = _TIME.accept(time)
    if not earliest <= moment <= _LATEST:
        raise ArgumentError(
            f"time must lie between the last time given, {earliest}, and 2**52, got {moment}"
        )
    return moment
