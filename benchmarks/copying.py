"""The yardstick for memory-bound kernels: a vector copy on every thread."""

from collections.abc import Callable

from gelite.backends.cpu.runtime.launch import kernel
from gelite.backends.cpu.simd import Pointer, spans
from gelite.core import memory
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
