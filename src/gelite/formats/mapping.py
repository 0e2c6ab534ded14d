"""Files mapped into memory.

Before Python 3.13 an `mmap.mmap` keeps a descriptor open for as long as it lives, and a model can
have more weight files than a process may have descriptors. So this calls the C function.
"""

import ctypes
import mmap
import os
import weakref
from pathlib import Path

import numpy as np

from gelite.core.dtypes import Array

SMALLEST_MAPPED = 1 << 20  # a process has only some 65,000 maps, so smaller data is read

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)


class _Pages:
    """The owner of a map, which arrays over it keep alive."""

    def __init__(self, address: int, size: int, writable: bool) -> None:
        data = (address, not writable)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": data}
        weakref.finalize(self, _libc.munmap, address, size).atexit = False


def map_file(path: Path, *, writable: bool = True) -> Array:
    """The bytes of a file that is not empty. Writes go to copies of its pages, never to it."""
    protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
    with path.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        address = _libc.mmap(None, size, protection, mmap.MAP_PRIVATE, stream.fileno(), 0)
        if address == -1:
            raise OSError(code := ctypes.get_errno(), os.strerror(code), str(path))
    return np.asarray(_Pages(address, size, writable))
