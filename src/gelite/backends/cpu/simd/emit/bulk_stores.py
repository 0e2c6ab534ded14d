"""Stores that give up a guarantee for speed."""

from numba import types

from gelite.backends.cpu.simd.emit.access import address, encode
from gelite.backends.cpu.simd.emit.span_type import either
from gelite.backends.cpu.simd.emit.values import (
    I32,
    I64,
    Emitter,
    Typed,
    always,
    primitive,
)
from gelite.backends.cpu.simd.target import LANES


@primitive(always(types.none))
def store_uncached(e: Emitter, pointer: Typed, value: Typed) -> None:
    """Store a whole vector past the cache if it is aligned, which saves reading the line first.
    Call `publish` after the last one."""
    b, raw = e.b, encode(e, pointer.type, value, as_vector=True)
    target, nbytes = address(e, pointer, I64(0), raw.type), LANES * pointer.type.storage.itemsize

    def aligned() -> None:
        store = b.store(raw, target, align=nbytes)
        store.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))

    def unaligned() -> None:
        b.store(raw, target, align=1)

    excess = b.and_(b.ptrtoint(target, I64), I64(nbytes - 1))
    either(e, b.icmp_unsigned("==", excess, I64(0)), aligned, unaligned)


@primitive(always(types.none))
def publish(e: Emitter) -> None:
    """Make the uncached stores so far visible to other threads."""
    e.b.fence("seq_cst")
