"""Looking codes up in tables."""

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd.emit.access import address, decode, stored_ir
from gelite.backends.cpu.simd.emit.values import (
    I32,
    I64,
    IR,
    Emitter,
    Typed,
    VectorType,
    primitive,
)
from gelite.backends.cpu.simd.geometry import GRID_COLUMNS, GRID_STEP, TABLE_ENTRIES
from gelite.backends.cpu.simd.target import LANES


@primitive(lambda tables, codes, row_stride: VectorType(tables.element))
def look_up_grid(e: Emitter, tables: Typed, codes: Typed, row_stride: Typed) -> IR:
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
