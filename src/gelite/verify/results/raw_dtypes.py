"""Notices raw data that is read as floats, but was written as something else.

Errors in such data hide: a wrong int32 index is a tiny float32, and a wrong float16 or int8 only
moves the last digits of one.
"""

import numpy as np

from gelite.core.dtypes import Array, is_float
from gelite.formats.tensors.stored import StoredTensor, pieces

_SAMPLED = 1 << 16
_FEWEST_FOR_STATISTICS = 8


def likelier_contents(tensor: StoredTensor) -> str | None:
    """What the data seems to be, if its bits are not those of floats of its dtype."""
    if not is_float(tensor.dtype) or tensor.dtype.itemsize == 1:
        return None
    samples = (x.view(f"u{x.itemsize}") for x in pieces(tensor, _SAMPLED))
    bits = next((x for x in samples if x.any()), None)
    if bits is None:
        return None
    if _are_integers(bits):
        return "integers"
    return "narrower elements" if _are_narrower(bits[bits != 0]) else None


def _are_integers(bits: Array) -> bool:
    """Whether the top byte only repeats a sign, as in small integers and masks."""
    if bits.itemsize == 2:  # an int32 is two of these, and its upper half is the telling one
        uppers = bits[1::2]
        if bits.size % 2 == 0 and np.isin(uppers, (0, 0xFFFF)).all():
            return True
    tops = bits[bits != 0] >> (8 * bits.itemsize - 8)
    return bool(np.isin(tops, (0, 1, 0xFF)).mean() > 0.9)


def _are_narrower(bits: Array) -> bool:
    """Whether the middle of the digits looks like a sign and an exponent too."""
    if bits.size < _FEWEST_FOR_STATISTICS:
        return False
    tops, middles = (((bits >> (k * bits.itemsize - 8)) & 0xFF) >> 2 for k in (8, 4))
    alike = np.isin(middles, tops).mean()
    by_chance = len(np.unique(tops)) / 64
    return bool(alike > 0.75 and (by_chance < 0.5 or by_chance > 0.9))
