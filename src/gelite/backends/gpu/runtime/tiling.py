"""How work is divided among programs. Every block size and warp count is chosen here.

A reduction sees its tensor as (outer, length, inner). A group is the `length` values at one outer
and one inner index: a row if `inner` is 1, and otherwise a column. A program takes a tile of
neighbouring groups, and walks along them a block at a time.

The sizes are for an H100; `benchmarks.gpu` times them. None depends on the device at hand, and no
kernel uses atomics, so the order of every sum is fixed by the shapes.
"""

import math
from typing import Any, NamedTuple

import torch

from gelite.backends.gpu.runtime.launching import launch
from gelite.core.rules import Ints, ceil_div

HELD_VALUES = 16384  # the largest tile that stays in registers, for one or two tensors
STEP_VALUES = 8192  # the tile for groups longer than that
USUAL_VALUES = 2048  # the tile for short groups
STREAM_VALUES = 1024  # the tile of a kernel that passes once
FLAT_VALUES = 1024  # the block of an element-by-element kernel
ROUNDS = 16  # blocks that a program sums before it stores a partial sum
WARP_VALUES = 1024  # for each warp of a kernel that holds its tile
STREAM_WARP_VALUES = 512  # the same, if it passes once or is persistent
MOST_WARPS, FLAT_WARPS = 16, 4
NEIGHBOURS = 32  # columns in a tile: 128 bytes of float32
VECTOR_MULTIPLE = 16  # Triton loads vectors only where a size is a multiple of this
PROGRAMS = 528  # four for each of 132 multiprocessors
PERSISTENT_PROGRAMS = 264


class Groups(NamedTuple):
    total: int  # outer * inner
    length: int
    inner: int = 1

    @staticmethod
    def along(shape: Ints, first: int, end: int) -> "Groups":
        """The groups that span the axes from `first` up to `end`."""
        inner = math.prod(shape[end:])
        return Groups(math.prod(shape[:first]) * inner, math.prod(shape[first:end]), inner)

    @property
    def ragged(self) -> bool:
        """Whether Triton must load value by value, each with a 64-bit offset and a mask to keep."""
        return (self.length if self.inner == 1 else self.inner) % VECTOR_MULTIPLE != 0


class Tile(NamedTuple):
    """Known when a kernel is compiled. Its last axis is the one that is contiguous in memory."""

    groups: int
    block: int
    axis: int  # the one along a group
    whole: bool  # whether one block covers a group


class Tiling(NamedTuple):
    """A grid of tiles by parts. The parts of a tile take turns at its blocks."""

    groups: Groups
    tile: Tile
    warps: int
    parts: int = 1

    @property
    def tiles(self) -> int:
        return ceil_div(self.groups.total, self.tile.groups)

    def launch(self, kernel: Any, *arguments: Any, programs: int | None = None) -> None:
        """Run a kernel whose first parameters are `groups` and `TILE`."""
        grid = (self.tiles if programs is None else programs, self.parts, 1)
        launch(kernel, grid, self.warps, self.groups, self.tile, *arguments)


def holding(groups: Groups, crowded: bool = False) -> Tiling:
    """For kernels that pass over a group more than once, and so keep it in registers if it fits.

    A `crowded` kernel keeps twice as much for each value.
    """
    share = 2 if crowded else 1
    tile = _tile(groups, HELD_VALUES // share, STEP_VALUES // share, USUAL_VALUES)
    return Tiling(groups, tile, _warps(tile, WARP_VALUES // share))


def streaming(groups: Groups) -> Tiling:
    """For kernels that pass once, and so can split a few long groups among many programs."""
    tile = _tile(groups, STREAM_VALUES, STREAM_VALUES, STREAM_VALUES)
    wanted = ceil_div(PROGRAMS, max(ceil_div(groups.total, tile.groups), 1))
    parts = max(min(wanted, ceil_div(groups.length, tile.block)), 1)
    return Tiling(groups, tile, _warps(tile, STREAM_WARP_VALUES), parts)


def persistent(tiling: Tiling) -> tuple[Tiling, int]:
    """The tiling and the number of programs, where each takes many tiles and leaves one sum."""
    warps = _warps(tiling.tile, STREAM_WARP_VALUES)
    return Tiling(tiling.groups, tiling.tile, warps), min(tiling.tiles, PERSISTENT_PROGRAMS)


def flat_programs(size: int, rounds: int = 1) -> int:
    return ceil_div(size, FLAT_VALUES * rounds)


def summing_rounds(size: int) -> int:
    """How many blocks a program takes in turn if it sums them, so as to leave few partial sums."""
    return ROUNDS if flat_programs(size, ROUNDS) >= 2 * PROGRAMS else 1


def launch_flat(kernel: Any, size: int, *arguments: Any, rounds: int = 1) -> None:
    """Run a kernel whose first parameters are `size` and `BLOCK` over that many elements."""
    launch(kernel, (flat_programs(size, rounds), 1, 1), FLAT_WARPS, size, FLAT_VALUES, *arguments)


def launch_along(
    kernel: Any, axes: Ints, inputs: list[Any], output: torch.Tensor, *arguments: Any
) -> None:
    """Run a kernel over the groups that span the sorted `axes` of `output`.

    Inputs have its shape; any but the first may be absent or a single number. Axes that are not
    neighbours are moved to the end first, and back afterwards.
    """
    shape, rank = output.shape, output.ndim
    axes = tuple(axis for axis in axes if shape[axis] != 1)
    groups = Groups.along(shape, *((axes[0], axes[-1] + 1) if axes else (rank, rank)))
    if groups.length == math.prod(shape[axis] for axis in axes):
        holding(groups, crowded=groups.ragged).launch(kernel, *inputs, output, *arguments)
        return
    last = tuple(range(rank - len(axes), rank))
    moved = [
        x.movedim(axes, last).contiguous() if x is not None and x.shape == shape else x
        for x in inputs
    ]
    result = output.new_empty(moved[0].shape)
    launch_along(kernel, last, moved, result, *arguments)
    output.copy_(result.movedim(last, axes))


def _tile(groups: Groups, held: int, step: int, usual: int) -> Tile:
    fewest = min(_power_of_two(groups.inner), NEIGHBOURS)
    block = _power_of_two(groups.length)
    whole = block * fewest <= held
    block = block if whole else step // fewest
    count = max(min(usual // block, _power_of_two(groups.total)), fewest)
    return Tile(count, block, int(groups.inner == 1), whole)


def _warps(tile: Tile, values_each: int) -> int:
    return min(max(tile.groups * tile.block // values_each, 1), MOST_WARPS)


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
