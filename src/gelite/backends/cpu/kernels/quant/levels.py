"""The kernel that rounds to a narrow type, by a table of the reference's own results."""

from functools import cache

import numpy as np

from gelite.backends.cpu.kernels.rows import as_bits
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import Pointer, active, gather, reinterpret, select, spans
from gelite.core.dtypes import Array, as_dtype, float32, int8, int32, uint8, uint32
from gelite.ops.quant.levels import narrow


@cache
def _codes(dst_type: int, round_mode: str, dropped: int) -> Array:
    """Two for each float32 without its `dropped` low bits: for that number, and for those above."""
    exact = np.arange(1 << 32 - dropped, dtype=uint32) << dropped
    numbers = np.add.outer(exact, np.array([0, 1], uint32)).ravel().view(float32)
    with np.errstate(all="ignore"):
        return narrow(numbers, dst_type=dst_type, round_mode=round_mode).view(uint8).astype(int32)


@kernel
def _look_up(start: int, stop: int, x: Pointer, y: Pointer, codes: Pointer, dropped: int) -> None:
    for at in spans(start, stop):
        kept = x[at] >> dropped
        entries = reinterpret(select(kept << dropped == x[at], 2 * kept, 2 * kept + 1), np.int32)
        y[at] = gather(codes, entries, active(at))


@plans("internal.Narrow")
def _narrow(x: Operand, y: Operand, *, dst_type: int, round_mode: str) -> Actions:
    if is_small(x.size):
        raise NoKernel
    dropped = 23 - (7 if as_dtype(dst_type) == int8 else 4)  # a level's fraction and one bit stay
    yield _look_up.over(x.size, cost=4)(
        as_bits(x), y.view(dtype=uint8), _codes(dst_type, round_mode, dropped), dropped
    )
