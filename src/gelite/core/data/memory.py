"""Output arrays, with large ones recycled.

Touching fresh pages costs as much as most kernels' arithmetic. So the pool remembers the last few
large buffers, and hands one out again once nothing else refers to it: every view of a buffer keeps
a reference to it, so its reference count tells.
"""

import math
import os
import sys
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from functools import partial
from sys import getrefcount

import numpy as np

from gelite.core.dtypes import Array, DType
from gelite.core.errors import OutOfMemoryError
from gelite.core.sizes import opaque
from gelite.core.tensor_spec import Shape

ALIGNMENT = 64
_SMALLEST_POOLED = 64 << 10
_POOL_BYTES = 384 << 20
_POOL_BUFFERS = 512  # a decoder returns two caches a layer, while its caller holds the last ones
_PHYSICAL_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


class _Buffer:
    __slots__ = ("idle_count", "memory", "nbytes", "offset")

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.memory = np.empty(nbytes + ALIGNMENT, np.uint8)
        self.offset = -self.memory.ctypes.data % ALIGNMENT
        self.idle_count = getrefcount(self.memory)


# In both, the most recently used comes last.
_pool: OrderedDict[_Buffer, None] = OrderedDict()
_by_size: defaultdict[int, deque[_Buffer]] = defaultdict(deque)
_lock = threading.Lock()


def empty(shape: Shape, dtype: DType) -> Array:
    """An uninitialised C-contiguous array."""
    return allocator(shape, dtype)()


@opaque
def allocator(shape: Shape, dtype: DType) -> Callable[[], Array]:
    """`empty` for one shape, with the checks and the choice between pool and heap made once."""
    nbytes = math.prod(shape) * dtype.itemsize
    if not 0 < nbytes < _SMALLEST_POOLED:
        require_allocatable(shape, dtype)
    if nbytes < _SMALLEST_POOLED:
        return partial(np.empty, shape, dtype)
    step = 1 << nbytes.bit_length() - 3  # four sizes to an octave; untouched pages cost nothing
    return partial(_from_pool, shape, dtype, -(-nbytes // step) * step)


def _from_pool(shape: Shape, dtype: DType, nbytes: int) -> Array:
    """The latest buffer if it is free, as it may be in the cache, and otherwise the oldest."""
    with _lock:
        alike = _by_size[nbytes]
        for _ in range(len(alike)):
            buffer = alike[-1]
            if getrefcount(buffer.memory) == buffer.idle_count:
                _pool.move_to_end(buffer)
                break
            alike.rotate(-1)
        else:
            buffer = _grow(nbytes, shape, dtype)
        return np.ndarray(shape, dtype, buffer.memory, buffer.offset)


def aligned(nbytes: int) -> Array:
    """Uninitialised bytes that start on a cache line, and are not from the pool."""
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][:nbytes]


def contiguous(array: Array) -> Array:
    """`array` itself if it is C-contiguous, and otherwise a copy that is."""
    if array.flags.c_contiguous:
        return array
    copy = empty(array.shape, array.dtype)
    np.copyto(copy, array)
    return copy


def require_allocatable(shape: Shape, dtype: DType) -> None:
    """Refuse what cannot fit: the system would grant it, and kill the process that fills it."""
    addressed = math.prod(max(dim, 1) for dim in shape) * dtype.itemsize
    if addressed > (sys.maxsize if 0 in shape else _PHYSICAL_BYTES):
        raise _too_large(shape, dtype)


def _grow(nbytes: int, shape: Shape, dtype: DType) -> _Buffer:
    try:
        buffer = _Buffer(nbytes)
    except MemoryError:
        _pool.clear()
        _by_size.clear()
        raise _too_large(shape, dtype) from None
    if nbytes <= _POOL_BYTES:
        _pool[buffer] = None
        _by_size[nbytes].append(buffer)
        held = sum(size * len(alike) for size, alike in _by_size.items())
        while len(_pool) > _POOL_BUFFERS or held > _POOL_BYTES:
            oldest, _ = _pool.popitem(last=False)
            _by_size[oldest.nbytes].remove(oldest)
            held -= oldest.nbytes
    return buffer


def _too_large(shape: Shape, dtype: DType) -> OutOfMemoryError:
    return OutOfMemoryError(f"a {dtype.name} tensor of shape {shape} is too large to allocate")


def _unlock_after_fork() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_after_fork)
