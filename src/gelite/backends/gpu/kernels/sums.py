"""The second stage of a reduction: adding up what the programs of the first one left."""

import torch
import triton
import triton.language as tl

from gelite.backends.gpu.runtime.language import (
    Number,
    Pointer,
    Sizes,
    Values,
    block_at,
    extent,
    groups_of,
    program,
    store,
)
from gelite.backends.gpu.runtime.tiling import Groups, holding


@triton.jit
def sum_of(partials: Pointer, group: Values, groups: Sizes, TILE: tl.constexpr) -> Values:
    """The sum of each group, in float64 throughout."""
    total = tl.zeros(group.shape, tl.float64)
    for start in range(0, extent(groups, TILE), TILE.block):
        at, live, _along = block_at(start, group, groups, TILE)
        total += tl.sum(tl.load(partials + at, live, 0.0).to(tl.float64), TILE.axis, keep_dims=True)
    return total


@triton.jit
def _add_up_kernel(
    groups: Sizes, TILE: tl.constexpr, partials: Pointer, sums: Pointer, divisor: Number
) -> None:
    group = groups_of(program(), TILE)
    store(sums + group, sum_of(partials, group, groups, TILE) / divisor, group < groups.total)


def columns_of(partials: torch.Tensor, count: int) -> Groups:
    """The groups of partial sums that are stored as rows of `count`."""
    return Groups(count, partials.numel() // max(count, 1), count)


def add_up(partials: torch.Tensor, sums: torch.Tensor, divisor: int = 1) -> None:
    """Sum the rows of `partials`, each of which is as long as `sums`."""
    tiling = holding(columns_of(partials, sums.numel()), crowded=True)
    tiling.launch(_add_up_kernel, partials, sums, divisor)
