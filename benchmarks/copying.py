"""The yardstick for memory-bound kernels: a vector copy on every thread."""

from collections.abc import Callable

import numpy as np

from gelite.backends.cpu.kernels import kernel
from gelite.backends.cpu.simd import Pointer, spans


@kernel
def _copy(start: int, stop: int, source: Pointer, target: Pointer) -> None:
    for at in spans(start, stop):
        target[at] = source[at]


def threaded_copy(source: np.ndarray, target: np.ndarray) -> Callable[[], None]:
    job = _copy.over(source.size)(source, target).bind({})
    return lambda: job.run(())
