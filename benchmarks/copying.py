"""The yardsticks for memory-bound kernels: a vector copy, and a read, on every thread."""

from collections.abc import Callable

from gelite.backends.cpu.runtime.launch import kernel
from gelite.backends.cpu.simd import LANES, Pointer, prefetch, span, spans, zeros
from gelite.core.data import memory
from gelite.core.dtypes import float32


@kernel
def _copy(start: int, stop: int, source: Pointer, target: Pointer) -> None:
    for at in spans(start, stop):
        target[at] = source[at]


def threaded_copy(nbytes: int) -> Callable[[], None]:
    source, target = (memory.empty((nbytes // 4,), float32) for _ in range(2))
    source[:] = target[:] = 1
    job = _copy.over(source.size)(source, target).bind({})
    return lambda: job.run(())


@kernel
def _read(start: int, stop: int, source: Pointer, sink: Pointer, quarter: int) -> None:
    """Four streams at once keep more lines in flight than one does."""
    total = zeros(source)
    for first in range(start * LANES, stop * LANES, LANES):
        for stream in range(4):
            prefetch(source, first + stream * quarter + 32 * LANES)
            total += source[span(first + stream * quarter)]
    sink[span(0)] = total


def threaded_read(nbytes: int) -> Callable[[], None]:
    vectors = nbytes // (16 * LANES)
    source, sink = memory.empty((4 * vectors * LANES,), float32), memory.empty((LANES,), float32)
    source[:] = 1
    job = _read.over(vectors, cost=4 * LANES)(source, sink, vectors * LANES).bind({})
    return lambda: job.run(())
