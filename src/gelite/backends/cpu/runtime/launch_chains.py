"""Several plans as one call into compiled code, which launches their kernels in turn."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from gelite.backends.cpu.runtime.planning import KernelPlan
from gelite.backends.cpu.runtime.threads import JobList, job_table
from gelite.backends.cpu.simd.deferred import ABSOLUTE
from gelite.core.backend import Chain, Launcher, Placed
from gelite.core.data import memory
from gelite.core.sizes import Bindings, is_symbolic


def chained(parts: Sequence[Placed]) -> Chain:
    """See `Backend.chained`. Binding copies one table of words, and fills in those that vary."""
    jobs: list[list[Any]] = []
    kept: list[Any] = [parts]
    for plan, bindings, places in parts:
        assert isinstance(plan, KernelPlan)
        pointers = {at: x for at, x in enumerate(places) if isinstance(x, tuple)}
        for at in plan.read:
            if isinstance(constant := places[at], np.ndarray):
                kept.append(memory.contiguous(constant))
                pointers[at] = (ABSOLUTE, kept[-1].ctypes.data)
        jobs += [launch.redirected(bindings, pointers) for launch in plan.launches]
    words = job_table(jobs)
    varying = {at: word for at, word in enumerate(words) if is_symbolic(word)}
    table = np.array([0 if at in varying else word for at, word in enumerate(words)], np.int64)
    positions = np.array(list(varying), np.intp)
    slots, which = np.unique([word.slot for word in varying.values()], return_inverse=True)
    pick = itemgetter(*slots.tolist(), 0) if varying else None  # one more, to get a tuple

    def bind(bindings: Bindings) -> Launcher:
        if pick is None:
            return JobList(table, kept).run
        filled = table.copy()
        filled[positions] = np.array(pick(bindings), np.int64)[which]
        return JobList(filled, (kept, bindings)).run

    return Chain(bind, list(varying.values()))
