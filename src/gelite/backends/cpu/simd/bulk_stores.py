"""Stores that give up a guarantee for speed."""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gelite.backends.cpu.simd.access import address, encode
from gelite.backends.cpu.simd.stretches import either
from gelite.backends.cpu.simd.target import HAS_AVX2, HAS_AVX512, LANES
from gelite.backends.cpu.simd.values import (
    I8,
    I32,
    I64,
    IR,
    Emitter,
    Value,
    always,
    primitive,
    suffix,
)

_AVX2_LANES = 8

# For each mask of an AVX2 register, the numbers of the lanes that hold, a byte each.
_PACKING_ORDERS = b"".join(
    bytes(lane for lane in range(_AVX2_LANES) if mask >> lane & 1).ljust(_AVX2_LANES, b"\0")
    for mask in range(1 << _AVX2_LANES)
)


def _store_permuted(e: Emitter, target: IR, vector: IR, mask: IR) -> None:
    b = e.b
    table = e.context.insert_unique_const(
        b.module, ".packing_orders", cgutils.make_bytearray(_PACKING_ORDERS)
    )
    orders = b.bitcast(table, ir.VectorType(I8, _AVX2_LANES).as_pointer())
    for first in range(0, LANES, _AVX2_LANES):
        part, holds = (e.shuffle(v, v, range(first, first + _AVX2_LANES)) for v in (vector, mask))
        bits = b.zext(b.bitcast(holds, I8), I64)
        order = b.zext(b.load(b.gep(orders, [bits]), align=1), part.type)
        packed = e.call("llvm.x86.avx2.permd", part.type, part, order)
        b.store(packed, b.bitcast(target, part.type.as_pointer()), align=1)
        target = b.gep(target, [b.ctpop(bits)])


@primitive(always(types.none))
def store_packed(e: Emitter, pointer: Value, vector: Value, mask: Value) -> None:
    """`store_selected` for int32, without branches: it may overwrite a whole vector's room."""
    b, target = e.b, address(e, pointer, I64(0))
    raw = encode(e, pointer.type, vector, as_vector=True)
    if HAS_AVX512:
        name = f"llvm.masked.compressstore.{suffix(raw.type)}"
        e.call(name, ir.VoidType(), raw, target, mask.ir)
    elif HAS_AVX2:
        _store_permuted(e, target, raw, mask.ir)
    else:
        for lane in map(I32, range(LANES)):
            b.store(b.extract_element(raw, lane), target)
            target = b.gep(target, [b.zext(b.extract_element(mask.ir, lane), I64)])


@primitive(always(types.none))
def store_uncached(e: Emitter, pointer: Value, value: Value) -> None:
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
