"""What RandomGamma and RandomPoisson share: each output's parameter, and its first block.

A vector of outputs then runs its rejection loop in step, until the last lane is accepted.
"""

from gelite.backends.cpu.kernels import Scratch
from gelite.backends.cpu.random.philox import consecutive
from gelite.backends.cpu.simd import Pointer, inline, offset_of, spans
from gelite.core.dtypes import float64, uint64
from gelite.ops.random.stream import BLOCKS_PER_VALUE

TILE = 512
TILE_SCRATCH = (Scratch(float64, TILE), Scratch(uint64, TILE))


@inline
def stage(
    first: int,
    count: int,
    parameter: Pointer,
    size: int,
    samples: int,
    values: Pointer,
    offsets: Pointer,
) -> None:
    """Fill `values` and `offsets` for `count` outputs from `first`; `parameter` has `size`."""
    if size == 1:
        for at in spans(count):
            values[at] = parameter[0]
            offsets[at] = consecutive(first + offset_of(at)) * BLOCKS_PER_VALUE
        return
    sample, which = divmod(first, size)
    done = 0
    while done < count:
        run = min(size - which, count - done)
        for at in spans(run):
            values[at + done] = parameter[at + which]
            place = consecutive(which + offset_of(at)) * samples + sample
            offsets[at + done] = place * BLOCKS_PER_VALUE
        sample, which, done = sample + 1, 0, done + run
