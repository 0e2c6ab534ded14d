"""GE's formats, and conversion between plain layouts and the blocked ones of the device.

Formats go by name. A `plain` one spells its axes (`NHWC`, `HWCN`), or is `ND`. The `device` ones:

    NC1HWC0      [N, C1, H, W, C0]         images; a vector counts as channels
    NDC1HWC0     [N, D, C1, H, W, C0]      volumes
    FRACTAL_NZ   [..., K1, M1, 16, C0]     matrices [..., M, K]; a vector counts as one row
    FRACTAL_Z    [C1*H*W, N1, 16, C0]      filters; groups form block-diagonal packs along axis 0

`X1` is the number of blocks that cover `X`. Padding is written as zeros and ignored when read.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gelite.core.dtypes import Array, DType
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import ceil_div, shapes_agree
from gelite.core.tensor_spec import UNKNOWN, Shape, element_count

FORMAT_NUMBERS = {
    "NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "NC1HWC0_C04": 12,
    "FRACTAL_Z_C04": 13, "CHWN": 14, "HWCN": 16, "C1HWNCoC0": 25, "NDHWC": 27, "FRACTAL_ZZ": 28,
    "FRACTAL_NZ": 29, "NCDHW": 30, "DHWCN": 31, "NDC1HWC0": 32, "FRACTAL_Z_3D": 33, "CN": 34,
    "NC": 35, "DHWNC": 36, "FRACTAL_Z_G": 39, "RESERVED": 40, "ALL": 41, "NULL": 42, "NCL": 47,
}  # fmt: skip
_FORMAT_NAMES = {number: name for name, number in FORMAT_NUMBERS.items()}

PLAIN_FORMATS = (
    "ND", "NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN", "DHWNC", "NC", "CN", "NCL",
)  # fmt: skip
DEVICE_FORMATS = ("NC1HWC0", "NDC1HWC0", "FRACTAL_NZ", "FRACTAL_Z")

# The order to which the axes of a plain tensor are brought before they are cut into blocks.
_ORDERS = {"NC1HWC0": "NCHW", "NDC1HWC0": "NDCHW", "FRACTAL_Z": "NCHW"}
_FRACTAL_ROWS = 16


class Format(NamedTuple):
    """What an integer format holds. `groups` is 1 and `c0` is None where it does not say."""

    name: str
    groups: int = 1
    c0: int | None = None


def unpack_format(number: int) -> Format:
    """The parts of an integer format; one that has no name here is called `FORMAT_<number>`."""
    primary, groups, c0_bits = number & 0xFF, number >> 8 & 0xFFFF, number >> 24 & 0xF
    name = _FORMAT_NAMES.get(primary, f"FORMAT_{primary}")
    return Format(name, groups or 1, 1 << (c0_bits - 1) if c0_bits else None)


def default_c0(dtype: DType) -> int:
    return 32 if dtype.itemsize == 1 else 16


def device_shape(shape: Shape, plain: str, device: str, c0: int, *, groups: int = 1) -> Shape:
    """The shape in the format `device` of a tensor that has `shape` in the format `plain`."""
    ordered = _ordered_shape(shape, plain, device)
    if c0 < 1 or groups < 1:
        raise ArgumentError(f"C0 and groups must be at least 1, got {c0} and {groups}")
    if device == "FRACTAL_NZ":
        *batch, rows, columns = ordered
        return (*batch, _blocks(columns, c0), _blocks(rows, _FRACTAL_ROWS), _FRACTAL_ROWS, c0)
    if device == "FRACTAL_Z":
        packs, filters, channels, height, width = _packed_shape(ordered, groups, c0)
        planes = element_count((packs, _blocks(channels, c0), height, width))
        return (planes, _blocks(filters, _FRACTAL_ROWS), _FRACTAL_ROWS, c0)
    *outer, channels, height, width = ordered
    return (*outer, _blocks(channels, c0), height, width, c0)


def require_device_shape(
    actual: Shape, shape: Shape, plain: str, device: str, *, groups: int = 1
) -> None:
    """Refuse an `actual` device shape that is not that of `shape`, whatever its C0."""
    c0 = actual[-1] if actual else 0
    if c0 == UNKNOWN:
        return
    wanted = device_shape(shape, plain, device, c0 or _FRACTAL_ROWS, groups=groups)
    if not shapes_agree(actual, wanted):
        raise ArgumentError(
            f"a tensor of {plain} shape {shape} must have shape {wanted} in {device}, got {actual}"
        )


def to_device(
    array: Array, plain: str, device: str, *, groups: int = 1, c0: int | None = None
) -> Array:
    """`array`, which is in the format `plain`, as a new array in the format `device`."""
    c0 = default_c0(array.dtype) if c0 is None else c0
    shape = device_shape(array.shape, plain, device, c0, groups=groups)
    blocked = np.zeros(shape, array.dtype)
    for plain_part, device_part in _matching_parts(array, blocked, plain, device, groups):
        device_part[...] = plain_part
    return blocked


def from_device(array: Array, device: str, plain: str, shape: Shape, *, groups: int = 1) -> Array:
    """Undo `to_device`, given the `shape` in the format `plain`. C0 is read from `array`."""
    if min(shape, default=0) < 0:
        raise ArgumentError(f"the {plain} shape must be known, got {shape}")
    require_device_shape(array.shape, shape, plain, device, groups=groups)
    result = np.empty(shape, array.dtype)
    for plain_part, device_part in _matching_parts(result, array, plain, device, groups):
        plain_part[...] = device_part
    return result


def permutation(source: str, target: str) -> tuple[int, ...]:
    """The transposition that leads from one plain format to another with the same axes."""
    if sorted(source) != sorted(target):
        raise UnsupportedError(f"{source} cannot be converted to {target}")
    return tuple(map(source.index, target))


def _blocks(size: int, block: int) -> int:
    return UNKNOWN if size == UNKNOWN else ceil_div(size, block)


def _axis_order(rank: int, plain: str, device: str) -> tuple[int, ...]:
    order = _ORDERS[device]
    spelled = {"ND": "NCDHW" if "D" in order else "NCHW"}.get(plain, plain)
    if sorted(spelled) != sorted(order):
        raise UnsupportedError(f"there is no conversion between {plain} and {device}")
    if rank != len(order):
        raise ArgumentError(f"the {plain} shape must have rank {len(order)}, got rank {rank}")
    return permutation(spelled, order)


def _ordered_shape(shape: Shape, plain: str, device: str) -> Shape:
    if plain not in PLAIN_FORMATS or device not in DEVICE_FORMATS:
        raise UnsupportedError(f"there is no conversion between {plain} and {device}")
    if device == "FRACTAL_NZ":
        return (1, 1, *shape)[-max(len(shape), 2) :]
    if device == "NC1HWC0" and len(shape) == 1:
        return (1, shape[0], 1, 1)
    return tuple(shape[axis] for axis in _axis_order(len(shape), plain, device))


def _ordered(array: Array, plain: str, device: str) -> Array:
    if device == "FRACTAL_NZ" or array.ndim == 1:
        return array.reshape(_ordered_shape(array.shape, plain, device))
    return array.transpose(_axis_order(array.ndim, plain, device))


def _groups_per_pack(filters: int, channels: int, groups: int, c0: int) -> int:
    """How many groups, each of this size, fill whole blocks in both directions."""
    fill_channels = c0 // math.gcd(channels, c0)
    fill_filters = _FRACTAL_ROWS // math.gcd(filters, _FRACTAL_ROWS)
    return min(groups, math.lcm(fill_channels, fill_filters))


def _packed_shape(ordered: Shape, groups: int, c0: int) -> Shape:
    """The number of packs, then the NCHW shape of one."""
    filters, channels, height, width = ordered
    if groups == 1:
        return (1, *ordered)
    if UNKNOWN in (filters, channels):
        return (UNKNOWN, UNKNOWN, UNKNOWN, height, width)
    if filters % groups:
        raise ArgumentError(f"groups must divide the {filters} filters, got {groups}")
    filters //= groups
    together = _groups_per_pack(filters, channels, groups, c0)
    return (ceil_div(groups, together), together * filters, together * channels, height, width)


def _matching_parts(
    array: Array, blocked: Array, plain: str, device: str, groups: int
) -> Iterator[tuple[Array, Array]]:
    """Pairs of views that hold the same elements, and cover `array`: both directions copy them."""
    if array.size == 0:
        return
    ordered = _ordered(array, plain, device)
    if device == "FRACTAL_Z":
        yield from _filter_parts(ordered, blocked, groups)
    elif device == "FRACTAL_NZ":
        rows = blocked.reshape(*blocked.shape[:-3], -1, blocked.shape[-1])
        yield from _block_parts(ordered, np.moveaxis(rows, -3, -2)[..., : ordered.shape[-2], :, :])
    else:
        yield from _block_parts(np.moveaxis(ordered, -3, -1), np.moveaxis(blocked, -4, -2))


def _filter_parts(ordered: Array, blocked: Array, groups: int) -> Iterator[tuple[Array, Array]]:
    c0 = blocked.shape[-1]
    packs, _, _, height, width = _packed_shape(ordered.shape, groups, c0)
    filters, channels = len(ordered) // groups, ordered.shape[1]
    together = _groups_per_pack(filters, channels, groups, c0)
    planes = blocked.reshape(packs, -1, height, width, blocked.shape[1] * _FRACTAL_ROWS, c0)
    by_filter = planes.transpose(0, 4, 2, 3, 1, 5)  # pack, N, H, W, C1, C0
    for group in range(groups):
        pack, place = divmod(group, together)
        yield from _block_parts(
            np.moveaxis(ordered[group * filters : (group + 1) * filters], 1, -1),
            by_filter[pack, place * filters : (place + 1) * filters],
            start=place * channels,
        )


def _block_parts(whole: Array, blocks: Array, start: int = 0) -> Iterator[tuple[Array, Array]]:
    """Pair the last axis of `whole` with the last two of `blocks`, from position `start` on."""
    c0, done = blocks.shape[-1], 0
    while done < whole.shape[-1]:
        block, offset = divmod(start + done, c0)
        count = min(c0 - offset, whole.shape[-1] - done)
        yield whole[..., done : done + count], blocks[..., block, offset : offset + count]
        done += count
