"""Several plans as one call into compiled code, which launches their kernels in turn."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from gelite.backends.cpu.runtime.planning import KernelPlan
from gelite.backends.cpu.runtime.threads import Job, JobList
from gelite.backends.cpu.simd.codegen import ABSOLUTE
from gelite.core import memory
from gelite.core.backend import Placed
from gelite.core.dtypes import uint8
from gelite.core.plan import Tensors
from gelite.core.rules import round_up


def chained(parts: Sequence[Placed], varying: int) -> Callable[[Tensors], None]:
    """See `Backend.chained`. All temporaries share one array, which comes after the varying."""
    jobs: list[Job] = []
    kept, most_bytes = [], 0
    for plan, places in parts:
        assert isinstance(plan, KernelPlan)
        sizes = (round_up(size, memory.ALIGNMENT) for size in plan.temporary_bytes)
        *starts, end = accumulate(sizes, initial=0)
        pointers = {len(places) + index: (varying, start) for index, start in enumerate(starts)}
        for position in (*plan.read, *range(len(places) - len(plan.call.outputs), len(places))):
            if isinstance(place := places[position], int):
                pointers[position] = (place, 0)
            else:
                assert place is not None
                kept.append(memory.contiguous(place))
                pointers[position] = (ABSOLUTE, kept[-1].ctypes.data)
        jobs += [job.redirected(pointers) for job in plan.jobs]
        most_bytes = max(most_bytes, end)
    launch, allocate = JobList(jobs, kept).run, memory.allocator((most_bytes,), uint8)
    return (lambda arrays: launch((*arrays, allocate()))) if most_bytes else launch
