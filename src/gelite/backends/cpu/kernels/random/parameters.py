"""What RandomGamma and RandomPoisson share: lists of outputs that are still to be made.

A list is kept as columns of `COLUMN` entries: each output's parameter, its place in the tile, and
the two halves of the offset of its first block. That offset is a multiple of 256, so the blocks
that an output reads differ only in the low half.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.random.philox import Start, blocks_at, uniform_pair
from gelite.backends.cpu.runtime.launch import Scratch
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    cast,
    inline,
    lane_numbers,
    lowest_bit,
    mask_to_bits,
    offset_of,
    span,
)
from gelite.core.dtypes import float64, uint32
from gelite.ops.random.stream import BLOCKS_PER_VALUE


class Outputs(NamedTuple):
    parameters: Pointer  # the float64 column
    words: Pointer  # the uint32 ones


class Layout(NamedTuple):
    """The output holds `samples` for each of `size` parameters."""

    size: int
    samples: int


TILE = 1024
COLUMN = TILE + LANES
LIST = Outputs(Scratch(float64, COLUMN), Scratch(uint32, 3 * COLUMN))
PLACE, _LOW, _HIGH = 0, COLUMN, 2 * COLUMN


@inline
def list_tile(first: int, count: int, parameter: Pointer, layout: Layout, outputs: Outputs) -> None:
    """List `count` outputs from `first`."""
    (size, samples), (values, words) = layout, outputs
    sample, which = divmod(first, size)
    lanes = cast(lane_numbers(), np.uint64) * (BLOCKS_PER_VALUE * (samples if size > 1 else 1))
    done = 0
    while done < count:
        run = min(LANES, count - done) if size == 1 else min(LANES, size - which)
        at, offsets = span(done), lanes + (which * samples + sample) * BLOCKS_PER_VALUE
        values[at] = cast(parameter[0], parameter) if size == 1 else parameter[span(which, run)]
        words[at + PLACE] = lane_numbers() + done
        words[at + _LOW], words[at + _HIGH] = offsets, offsets >> 32
        done, which = done + run, which + run
        if which >= size:
            sample, which = sample + (run if size == 1 else 1), 0


@inline
def relist(source: Outputs, at: Span, chosen: Vector, target: Outputs, count: int) -> int:
    """Add the `chosen` lanes to a list of `count`, which may be the front of `source`."""
    bits = mask_to_bits(chosen)
    while bits:
        i = offset_of(at) + lowest_bit(bits)
        target.parameters[count] = source.parameters[i]
        for column in (PLACE, _LOW, _HIGH):
            target.words[column + count] = source.words[column + i]
        bits, count = bits & bits - 1, count + 1
    return count


@inline
def uniforms_of(origin: Start, outputs: Outputs, at: Span, read: Any) -> tuple[Vector, Vector]:
    """The two uniforms of each output's next block, after the number that it has `read`."""
    whole = span(offset_of(at))
    return uniform_pair(
        blocks_at(origin, outputs.words[whole + _LOW] + read, outputs.words[whole + _HIGH])
    )
