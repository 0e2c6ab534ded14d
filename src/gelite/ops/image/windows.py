"""The geometry of a window that slides over images, which convolution and pooling share."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gelite.core.declaration.attributes import Check, one_of
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, ceil_div
from gelite.core.tensor_spec import UNKNOWN, Shape

T = TypeVar("T")

_LIMIT = 2**31 - 1  # so that no position, a sum of products of these, outgrows int64

IMAGE_FORMAT = one_of("NHWC", "NCHW")


def entries(*counts: int, least: int) -> Check:
    """A list of sizes, with one of `counts` entries, or without `counts` any number."""
    many = f"{' or '.join(map(str, counts))} entries".lstrip()

    def holds(values: Ints) -> bool:
        counted = not counts or len(values) in counts
        return counted and all(least <= value <= _LIMIT for value in values)

    return Check(f"have {many} from {least} to {_LIMIT}", holds)


FOUR_STEPS, FOUR_PADS = entries(4, least=1), entries(4, least=0)


def require_cells(name: str, shape: Shape, sizes: Shape) -> None:
    """`sizes` are the spatial ones of `shape`."""
    if 0 in sizes:
        raise ArgumentError(f"{name} must have no empty spatial axis, got shape {shape}")


class Sweep(NamedTuple):
    """The places of a window along one axis. Tap `t` of place `o` reads the cell
    `o * stride + t * dilation - before`, which is padding unless it lies in `[0, size)`."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    places: int

    def reach(self, tap: int) -> tuple[slice, slice]:
        """The places at which `tap` meets real cells, and those cells."""
        shift = tap * self.dilation - self.before
        first = max(ceil_div(-shift, self.stride), 0)
        count = max(min(ceil_div(self.size - shift, self.stride), self.places) - first, 0)
        cell = first * self.stride + shift
        return slice(first, first + count), slice(cell, cell + count * self.stride, self.stride)

    def reaches(self) -> Iterator[tuple[slice, slice]]:
        """`reach` of each tap in turn, but for those that never leave the padding."""
        first = max(ceil_div(self.before - (self.places - 1) * self.stride, self.dilation), 0)
        end = min(ceil_div(self.size + self.before, self.dilation), self.taps)
        return map(self.reach, range(first, end))

    def counts(self, *, with_padding: bool = False) -> Array:
        """The cells under an undilated window at each place, and at least 1."""
        low, high = (-self.before, self.size + self.after) if with_padding else (0, self.size)
        starts = np.arange(self.places) * self.stride - self.before
        counts: Array = np.minimum(starts + self.taps, high) - np.maximum(starts, low)
        return np.maximum(counts, 1)


def sweep(
    size: int, taps: int, stride: int, dilation: int, pads: Ints, *, ceil_mode: bool = False
) -> Sweep:
    """With `ceil_mode`, a last place may overhang, if it starts before the end of the cells."""
    before, after = pads
    if UNKNOWN in (size, taps):
        return Sweep(size, taps, stride, dilation, before, after, UNKNOWN)
    extent, room = (taps - 1) * dilation + 1, before + size + after
    places = (ceil_div(room - extent, stride) if ceil_mode else (room - extent) // stride) + 1
    if ceil_mode and (places - 1) * stride >= before + size:
        places -= 1
    if places < 1:
        raise ArgumentError(f"a window of {extent} cells must fit the padded image, got {room}")
    return Sweep(size, taps, stride, dilation, before, after, places)


def places_of(sweeps: Sequence[Sweep]) -> Shape:
    return tuple(each.places for each in sweeps)


def tap_slices(sweeps: Sequence[Sweep]) -> Iterator[tuple[Ints, tuple[Any, ...], tuple[Any, ...]]]:
    """Each tap, with the places at which it meets real cells, and those cells."""
    for tap in product(*(range(each.taps) for each in sweeps)):
        places, cells = zip(*map(Sweep.reach, sweeps, tap), strict=True)
        yield tap, places, cells


def same_pads(size: int, taps: int, stride: int, places: int) -> Ints:
    """TensorFlow's SAME: an odd cell of padding goes last."""
    total = max((places - 1) * stride + taps - size, 0)
    return total // 2, total - total // 2


def reordered(values: tuple[T, ...], source: str, target: str) -> tuple[T, ...]:
    """Values, one an axis, from the order `source` (such as "NCHW") to `target`."""
    return tuple(values[source.index(axis)] for axis in target)


def spatial_axes(data_format: str) -> str:
    return "DHW" if "D" in data_format else "HW"


def spatial(name: str, values: Ints, data_format: str) -> Ints:
    """The D, H and W entries of an attribute that has one for each axis."""
    if reordered(values, data_format, "NC") != (1, 1):
        raise ArgumentError(
            f"{name} must be 1 at N and C, in the order {data_format}, got {list(values)}"
        )
    return reordered(values, data_format, spatial_axes(data_format))
