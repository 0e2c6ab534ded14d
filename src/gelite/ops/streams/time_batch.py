"""Batches that cover a fixed stretch of a stream."""

from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, at_least
from gelite.core.declaration.registry import operator
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError
from gelite.ops.streams.message import Message
from gelite.ops.streams.node import DECLARATION, FAILURE, StreamNode, not_a_function

_WINDOW = Check("be positive, or -1 for none", lambda window: window > 0 or window == -1)


class TimeBatchNode(StreamNode):
    _name = "TimeBatch"

    def __init__(self, *, window: int, batch_dim: int, drop_remainder: bool) -> None:
        super().__init__()
        self._window = window
        self._axis = None if batch_dim == -1 else batch_dim
        self._drop_remainder = drop_remainder

    def _step(self, message: Message) -> None:
        if message.tensors:
            self._check(message)
            self._held.append(message)
        elif not message.eos:
            raise ArgumentError("a step without tensors must have eos set")
        span = self._held[-1].end - self._held[0].start if self._held else 0
        if 0 < self._window < span:
            raise ArgumentError(
                f"a step must end within the window of {self._window} from the batch's start, "
                f"{self._held[0].start}, got end {message.end}"
            )
        if span == self._window or message.eos or message.seg:
            if self._drop_remainder and span < self._window:
                self._held.clear()
            self._close(message)

    def _check(self, message: Message) -> None:
        earliest = self._held[-1].end if self._held else 0
        if not earliest <= message.start <= message.end:
            raise ArgumentError(
                f"a step must have {earliest} <= start <= end, so that steps do not overlap, "
                f"got start {message.start} and end {message.end}"
            )
        for port, x in enumerate(message.tensors):
            if x.size == 0:
                raise ArgumentError(f"x[{port}] must not be empty, got shape {x.shape}")
            if self._axis is not None and x.ndim <= self._axis:
                raise ArgumentError(
                    f"x[{port}] must have the axis batch_dim, {self._axis}, got shape {x.shape}"
                )
        self._require_like_held(message, self._axis)

    def _close(self, last: Message) -> None:
        if self._held:
            covering = replace(last, start=self._held[0].start, end=self._held[-1].end)
            self._emit(covering, map(self._joined, self._columns()))
            self._held.clear()
        elif last.eos:
            self._emit(last, ())

    def _joined(self, items: tuple[Array, ...]) -> Array:
        return np.stack(items) if self._axis is None else np.concatenate(items, self._axis)


@operator(
    "TimeBatch",
    **DECLARATION,
    attrs=[
        Attr("window", Kind.INT, check=_WINDOW),
        Attr("batch_dim", Kind.INT, -1, at_least(-1)),
        Attr("drop_remainder", Kind.BOOL, False),
    ],
    new_state=TimeBatchNode,
    choices=["If a stream ends without `eos`, its last steps stay held.", FAILURE],
)
def time_batch(x: tuple[Array, ...], **attrs: Any) -> None:
    """A stream node that joins steps until their `start` and `end` cover `window` milliseconds.

    Make one with `gelite.primitive`, and feed it through `push`, `batches` or `live`.

    Steps are concatenated along `batch_dim`, or with -1 stacked on a new first axis. Gaps count
    towards the window, and a step that overshoots it is an error. `eos` or `seg` closes a batch
    early, and `drop_remainder` discards such a batch. With `window=-1` only those flags close one.

    >>> node = gelite.primitive("TimeBatch", window=10, batch_dim=0)
    >>> node.push([1, 2], start=0, end=4)
    []
    >>> node.push([3], start=4, end=10)[0].tensors
    (array([1, 2, 3], dtype=int32),)
    """
    not_a_function()
