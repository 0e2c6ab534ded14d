"""Looking codes up in tables."""

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd.access import address, decode, stored_ir
from gelite.backends.cpu.simd.dots import by_register
from gelite.backends.cpu.simd.target import HAS_AVX2, HAS_AVX512, LANES
from gelite.backends.cpu.simd.values import (
    I32,
    I64,
    IR,
    Emitter,
    Value,
    VectorType,
    constant,
    primitive,
)

TABLE_ENTRIES = 256

# One lookup covers a grid of bytes: this many columns, this far apart, in each of this many rows.
GRID_COLUMNS, GRID_STEP = 4, 8
GRID_ROWS = LANES // GRID_COLUMNS


@primitive(lambda tables, codes, row_stride: VectorType(tables.element))
def look_up_grid(e: Emitter, tables: Value, codes: Value, row_stride: Value) -> IR:
    """`tables[column * 256 + codes[row * row_stride + column]]` over the grid, row by row.

    It uses scalar loads, which beat a gather of 16-bit entries.
    """
    b, stride = e.b, e.scalar(row_stride, types.int64)
    entries = ir.VectorType(stored_ir(tables.type), LANES)(None)
    for lane in range(LANES):
        row, column = lane // GRID_COLUMNS, lane % GRID_COLUMNS * GRID_STEP
        first = address(e, codes, b.mul(stride, I64(row)))
        code = b.zext(b.load(b.gep(first, [I64(column)])), I64)
        entry = b.load(b.gep(address(e, tables, code), [I64(column * TABLE_ENTRIES)]))
        entries = b.insert_element(entries, entry, I32(lane))
    return decode(e, tables.type, entries)


LOOKS_UP_NIBBLES = HAS_AVX2


@primitive(lambda table, codes: table)
def look_up_nibbles(e: Emitter, table: Value, codes: Value) -> IR:
    """`table[codes & 15]` in each lane, for a vector of float32. Only if `LOOKS_UP_NIBBLES`."""
    if HAS_AVX512:
        return e.call("llvm.x86.avx512.permvar.sf.512", table.ir.type, table.ir, codes.ir)
    halves = [e.shuffle(table.ir, table.ir, range(i, i + 8)) for i in (0, 8)]

    def of_eight(own: IR) -> IR:
        low, high = (e.call("llvm.x86.avx2.permps", x.type, x, own) for x in halves)
        fourth_bit = e.b.bitcast(e.b.shl(own, constant(own.type, 28)), low.type)
        return e.call("llvm.x86.avx.blendv.ps.256", low.type, low, high, fourth_bit)

    return by_register(e, of_eight, codes.ir)
