"""Arrays that end or begin at an unreadable page, so that a stray access kills the process."""

import ctypes
import math
import mmap

import numpy as np

_PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_NO_ACCESS, _READ_ONLY = 0, mmap.PROT_READ

PLACEMENTS = ("end", "start", "misaligned")


def _protect(memory, offset, length, access):
    assert _mprotect(np.frombuffer(memory, np.uint8).ctypes.data + offset, length, access) == 0


def guarded_empty(shape, dtype, placement):
    """An array of 0xFF bytes, which are NaN as floats, so that an unwritten element shows too."""
    dtype = np.dtype(dtype)
    nbytes = math.prod(shape) * dtype.itemsize
    room = (nbytes // _PAGE + 1) * _PAGE
    memory = mmap.mmap(-1, room + 2 * _PAGE)
    memory[:] = b"\xff" * len(memory)
    for guard in (0, _PAGE + room):
        _protect(memory, guard, _PAGE, _NO_ACCESS)
    offset = {"start": 0, "end": room - nbytes, "misaligned": room - nbytes - 1}[placement]
    return np.ndarray(shape, dtype, memory, _PAGE + offset)


def guarded_copy(array, placement, *, writable):
    """Unless `writable`, the pages themselves are read-only, and not just the array."""
    if array.dtype.kind in "SUT":
        return array
    copy = guarded_empty(array.shape, array.dtype, placement)
    copy[...] = array
    if not writable:
        copy.flags.writeable = False
        _protect(copy.base, _PAGE, len(copy.base) - 2 * _PAGE, _READ_ONLY)
    return copy
