"""Batches of a fixed number of steps, with a timeout."""

from typing import Any

import numpy as np

from gelite.core.data.memory import require_allocatable
from gelite.core.declaration.attributes import Attr, Kind, at_least, between
from gelite.core.declaration.registry import operator
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError
from gelite.ops.streams.message import Message
from gelite.ops.streams.node import DECLARATION, FAILURE, StreamNode, not_a_function


class AutoBatchNode(StreamNode):
    _name = "AutoBatch"

    def __init__(self, *, batch_size: int, timeout: int, padding: bool, slide_stride: int) -> None:
        if slide_stride > batch_size:
            raise ArgumentError(
                f"slide_stride must be at most batch_size, {batch_size}, got {slide_stride}"
            )
        super().__init__()
        self._size, self._timeout, self._padding = batch_size, timeout, padding
        self._stride = slide_stride or batch_size
        self._symbolic = False

    def _step(self, message: Message) -> None:
        if not message.tensors:
            raise ArgumentError("x must have a tensor in every step, got none")
        self._require_like_held(message)
        if self._padding:
            for x in message.tensors:
                require_allocatable((self._size, *x.shape), x.dtype)
        if self._timeout and (self._deadline is None or not self._symbolic):
            self._symbolic, self._deadline = True, self._now + self._timeout
        self._held.append(message)
        if self.held == self._size:
            self._send()
            self._symbolic = False

    def _fire(self) -> None:
        self._deadline = self._now + self._timeout if self._held else None
        if self._held:
            self._send()

    def _send(self) -> None:
        self._emit(self._held[-1], map(self._stacked, self._columns()))
        del self._held[: self._stride]

    def _stacked(self, items: tuple[Array, ...]) -> Array:
        rows = self._size if self._padding else len(items)
        batch = np.zeros((rows, *items[0].shape), items[0].dtype)
        np.stack(items, out=batch[: len(items)])
        return batch


@operator(
    "AutoBatch",
    **DECLARATION,
    attrs=[
        Attr("batch_size", Kind.INT, check=at_least(1)),
        Attr("timeout", Kind.INT, 0, between(0, 2**32 - 2)),
        Attr("padding", Kind.BOOL, False),
        Attr("slide_stride", Kind.INT, 0, at_least(0)),
    ],
    new_state=AutoBatchNode,
    choices=[
        "It behaves as the built-in that later releases call CountBatch.",
        "The caller supplies the time, and a deadline fires before an arrival at the same time.",
        "At the end of a stream, the timer fires until nothing is held.",
        FAILURE,
    ],
)
def auto_batch(x: tuple[Array, ...], **attrs: Any) -> None:
    """A stream node that stacks every `batch_size` steps on a new first axis.

    Make one with `gelite.primitive`, and feed it through `push`, `batches` or `live`.

    `timeout` milliseconds after the step that opens a batch, and again at that interval, whatever
    is held goes out; `padding` fills it up with zeros. With `timeout=0` only full batches go out,
    whatever their flags. After a batch, the oldest `slide_stride` steps are dropped, or all of
    them if it is 0.

    >>> node = gelite.primitive("AutoBatch", batch_size=2, timeout=10)
    >>> [batch.tensors[0].tolist() for batch in node.batches([1, 2, 3])]
    [[1, 2], [3]]
    """
    not_a_function()
