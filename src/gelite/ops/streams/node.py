"""The interface that stream nodes share: pushing messages, and wrapping a source of them."""

import reprlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Output
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, ArgumentTypeError, Error, UnsupportedError, blaming
from gelite.core.tensor_spec import Shape
from gelite.ops.streams.message import INPUT, Message, accepted, accepted_time, as_message


def not_a_function(*inputs: Any, **attrs: Any) -> NoReturn:
    raise UnsupportedError(
        "a stream node cannot be called as a function or run in a graph; make one with "
        "gelite.primitive, and feed it through push(), batches() or live()"
    )


DECLARATION: dict[str, Any] = {
    "inputs": [INPUT],
    "outputs": [Output("y", like="x", dynamic=True)],
    "infer": not_a_function,
    "grade": Grade.CONFIRMED,
}
FAILURE = (
    "A step that breaks a rule raises an error, where the device sends an error message; both drop "
    "the steps that are held. Messages carry no return code: after a failure upstream, call "
    "`reset`."
)


class StreamNode(ABC):
    """The state of a stream node. `Primitive` offers its public methods as its own.

    A batch waits in `_ready` until the caller takes it, so an error or a cancellation loses none.
    """

    _name: str

    def __init__(self) -> None:
        self._held: list[Message] = []
        self._ready: deque[Message] = deque()
        self._inputs: int | None = None
        self._deadline: float | None = None
        self._now = 0.0

    @property
    def held(self) -> int:
        """How many steps are waiting for a batch."""
        return len(self._held)

    @property
    def deadline(self) -> float | None:
        """The time at which the timer fires next, if it is running."""
        return self._deadline

    def push(
        self,
        *tensors: Any,
        time: float | None = None,
        start: int = 0,
        end: int = 0,
        eos: bool = False,
        seg: bool = False,
    ) -> list[Message]:
        """Deliver one step, and return the batches that are ready. The keywords are those of
        `Message`; without `time`, the step arrives at the last time given."""
        self._receive(Message(tensors, time=time, start=start, end=end, eos=eos, seg=seg))
        return list(self._take())

    def advance(self, time: float) -> list[Message]:
        """Let the clock run to `time`, and return the batches that are ready."""
        with blaming(self._name):
            self._run_clock(time)
        return list(self._take())

    def finish(self) -> list[Message]:
        """End the stream: fire the timer until nothing is held, and return the batches. Without a
        timer, the steps stay held. The clock starts again at 0."""
        self._run_out()
        return list(self._take())

    def reset(self) -> None:
        """Drop the steps that are held, as a failed step does."""
        self._held.clear()
        self._inputs = self._deadline = None

    def batches(self, source: Iterable[Any]) -> Iterator[Message]:
        """Push each item of `source`, finish, and yield the batches as they become ready.

        An item is a `Message`, a tuple of tensors, or one tensor. An error, from the source or from
        a step, is raised after the stream has been finished.
        """
        self._require_source(source, "batches", Iterable, "an iterable")
        yield from self._take()
        items = iter(source)
        while True:
            try:
                self._receive(as_message(next(items)))
            except Exception as ending:
                self._run_out()
                yield from self._take()
                if isinstance(ending, StopIteration):
                    return
                raise
            yield from self._take()

    async def live(self, source: AsyncIterable[Any]) -> AsyncGenerator[Message, None]:
        """Like `batches`, for an asyncio source, with the event loop's clock for `time`.

        The source is not read while a batch waits to be taken. After a cancellation, every item
        that was read and has not been yielded is still in the node.
        """
        import asyncio  # here, so that importing gelite does not wait for it

        self._require_source(source, "live", AsyncIterable, "an asynchronous iterable")
        loop, changed, taken = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
        origin = loop.time() - self._now / 1000

        def now() -> float:
            return max(self._now, (loop.time() - origin) * 1000)

        # The source has a task of its own, so that a timeout never has to interrupt it.
        async def read() -> None:
            async for item in source:
                self._receive(replace(as_message(item), time=now()))
                changed.set()
                if reader.cancelling():  # the source had an item in hand, and delivered it instead
                    return
                if self._ready:
                    taken.clear()
                    await taken.wait()

        reader = asyncio.create_task(read())
        reader.add_done_callback(lambda _: changed.set())
        try:
            while not reader.done():
                for batch in self._take():
                    yield batch
                taken.set()
                due = None if self._deadline is None else origin + self._deadline / 1000
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(due):
                        await changed.wait()
                changed.clear()
                with blaming(self._name):
                    self._run_clock(now())
            self._run_out()
            for batch in self._take():
                yield batch
            reader.result()
        finally:
            reader.cancel()
            await asyncio.wait([reader])

    @abstractmethod
    def _step(self, message: Message) -> None:
        """Hold an accepted message, and emit what it completes."""

    def _fire(self) -> None:
        """Act on the deadline, which has come."""
        self._deadline = None

    def _emit(self, like: Message, tensors: Iterable[Array]) -> None:
        self._ready.append(replace(like, tensors=tuple(tensors), time=self._now, count=self.held))

    def _require_like_held(self, message: Message, free_axis: int | None = None) -> None:
        """Refuse a step whose tensors cannot join the held ones."""
        if self._inputs not in (None, len(message.tensors)):
            raise ArgumentError(
                f"x must have {self._inputs} tensors in every step, got {len(message.tensors)}"
            )
        self._inputs = len(message.tensors)

        def fixed(shape: Shape) -> list[int | None]:
            return [None if axis == free_axis else dim for axis, dim in enumerate(shape)]

        earlier = self._held[0].tensors if self._held else ()
        for port, (old, new) in enumerate(zip(earlier, message.tensors, strict=False)):
            if new.dtype != old.dtype:
                raise ArgumentTypeError(
                    f"x[{port}] must be {old.dtype.name} like the steps held, got {new.dtype.name}"
                )
            if fixed(new.shape) != fixed(old.shape):
                but = "" if free_axis is None else f", except on axis {free_axis}"
                raise ArgumentError(
                    f"x[{port}] must have the shape {old.shape} of the steps held{but}, "
                    f"got {new.shape}"
                )

    def _columns(self) -> Iterator[tuple[Array, ...]]:
        """The held tensors of each port."""
        return zip(*(message.tensors for message in self._held), strict=True)

    def _receive(self, given: Message) -> None:
        with blaming(self._name):
            message = accepted(given)
            self._run_clock(self._now if message.time is None else message.time)
            try:
                self._step(message)
            except Error:
                self.reset()
                raise

    def _run_clock(self, time: float) -> None:
        time = accepted_time(time, earliest=self._now)
        self._fire_until(time)
        self._now = time

    def _run_out(self) -> None:
        with blaming(self._name):
            self._fire_until(float("inf"))
        self._now = 0.0

    def _fire_until(self, time: float) -> None:
        while self._deadline is not None and self._deadline <= time:
            self._now = self._deadline
            self._fire()

    def _take(self) -> Iterator[Message]:
        while self._ready:
            yield self._ready.popleft()

    def _require_source(self, source: Any, method: str, kind: type, wanted: str) -> None:
        if not isinstance(source, kind):
            raise ArgumentTypeError(
                f"{self._name}: the source of {method}() must be {wanted}, "
                f"got {reprlib.repr(source)}"
            )
