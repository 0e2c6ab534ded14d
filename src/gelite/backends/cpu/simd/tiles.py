"""The innermost loop of matrix products: a tile of sums that stays in registers."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gelite.backends.cpu.simd.access import address
from gelite.backends.cpu.simd.target import LANES, REGISTERS
from gelite.backends.cpu.simd.values import (
    I8,
    I32,
    I64,
    IR,
    Emitter,
    Value,
    always,
    primitive,
    vector_ir,
)

# A tile leaves registers for one row of the right factor and one element of the left.
TILE_ROWS = 6
_TILE_VECTORS = max((REGISTERS - 1) // (TILE_ROWS + 1), 1)
TILE_COLUMNS = _TILE_VECTORS * LANES
_HEIGHTS = (1, 2, 4, TILE_ROWS)
_UNROLLED = 4
STEPS_PER_FETCH = max(_UNROLLED // _TILE_VECTORS, 1)


def _first_that_holds(
    e: Emitter, needed: IR, sizes: Sequence[int], emit: Callable[[int], None]
) -> None:
    """Branch to the code for the smallest of `sizes` that is `needed` or more."""
    *smaller, size = sizes
    if not smaller:
        emit(size)
        return
    with e.b.if_else(e.b.icmp_signed(">", needed, I64(smaller[-1]))) as (large, small):
        with large:
            emit(size)
        with small:
            _first_that_holds(e, needed, smaller, emit)


@primitive(always(types.none))
def multiply_tile(
    e: Emitter,
    sums: Value,
    stride: Value,
    adding: Value,
    left: Value,
    row_offsets: Value,
    inner_offsets: Value,
    panel: Value,
    shape: Value,
    ahead: Value,
    pace: Value,
) -> None:
    """`sums[i * stride + j]` becomes, or if `adding` gains, the sum over k of
    `left[row_offsets[i] + inner_offsets[k]] * panel[k * width + j]`.

    `shape` is (rows, depth, width), of which only the depth may outgrow a tile. The width is a
    whole number of vectors, and `sums` has room for `TILE_ROWS` rows. Meanwhile the second-level
    cache fetches `pace` elements a step, from `ahead` on.
    """
    b, element = e.b, sums.element
    rows, depth, width = (b.extract_value(shape.ir, i) for i in range(3))
    zero = vector_ir(element)(None)

    def item(pointer: Value, index: IR, of: IR | None = None) -> IR:
        return b.load(address(e, pointer, index, of), align=1)

    def row_start(i: int) -> Value:  # the last row stands in for any that the tile lacks
        index = e.call("llvm.smin.i64", I64, I64(i), b.sub(rows, I64(1)))
        return Value(address(e, left, item(row_offsets, index), I8), left.type)

    def multiply_add(x: IR, y: IR, total: IR) -> IR:
        if isinstance(element, types.Float):
            return e.lanewise("fmuladd", x, y, total)
        return b.add(b.mul(x, y), total)

    def store(totals: dict[tuple[int, int], IR], *, add: bool) -> None:
        for (i, j), cell in totals.items():
            at, total = b.add(b.mul(e.scalar(stride), I64(i)), I64(j)), b.load(cell)
            if add:
                plus = b.fadd if isinstance(element, types.Float) else b.add
                total = plus(total, item(sums, at, zero.type))
            b.store(total, address(e, sums, at, zero.type), align=1)

    def emit(height: int, columns: int) -> None:
        starts, across = [row_start(i) for i in range(height)], range(0, columns, LANES)
        totals = {(i, j): cgutils.alloca_once_value(b, zero) for i in range(height) for j in across}

        def step(k: IR) -> None:
            inner, first = item(inner_offsets, k), b.mul(k, I64(columns))
            right = {j: item(panel, b.add(first, I64(j)), zero.type) for j in across}
            for i, start in enumerate(starts):
                x = e.splat(item(start, inner))
                for j in across:
                    b.store(multiply_add(x, right[j], b.load(totals[i, j])), totals[i, j])

        unrolled = b.and_(depth, I64(-_UNROLLED))
        with cgutils.for_range_slice(b, I64(0), unrolled, I64(_UNROLLED)) as (first, _):
            for k in range(_UNROLLED):
                if k % STEPS_PER_FETCH == 0:
                    line = address(e, ahead, b.mul(b.add(first, I64(k)), e.scalar(pace)), I8)
                    e.call("llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))
                step(b.add(first, I64(k)))
        with cgutils.for_range(b, b.and_(depth, I64(_UNROLLED - 1))) as rest:
            step(b.add(unrolled, rest.index))
        with b.if_else(e.scalar(adding, types.boolean)) as (later, first_time):
            with later:
                store(totals, add=True)
            with first_time:
                store(totals, add=False)

    widths = range(LANES, TILE_COLUMNS + 1, LANES)
    _first_that_holds(
        e,
        rows,
        _HEIGHTS,
        lambda height: _first_that_holds(e, width, widths, lambda columns: emit(height, columns)),
    )
