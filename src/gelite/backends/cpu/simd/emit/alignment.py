"""Where vectors can start without straddling cache lines. NumPy aligns arrays to 16 bytes only."""

from numba import types

from gelite.backends.cpu.simd.emit.values import I64, IR, Emitter, Typed, always, primitive
from gelite.backends.cpu.simd.target import LANES


@primitive(always(types.int64))
def lanes_to_boundary(e: Emitter, pointer: Typed) -> IR:
    """How many elements, fewer than `LANES`, lie between `pointer` and the next aligned vector."""
    ahead = e.b.neg(e.b.ptrtoint(pointer.ir, I64))
    return e.b.and_(e.b.udiv(ahead, I64(pointer.type.storage.itemsize)), I64(LANES - 1))
