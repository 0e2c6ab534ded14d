"""The innermost loop of matrix products: a tile of sums that stays in registers."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gelite.backends.cpu.simd.emit.access import address
from gelite.backends.cpu.simd.emit.dots import Pass, byte_passes, pair_passes
from gelite.backends.cpu.simd.emit.values import (
    I8,
    I32,
    I64,
    IR,
    Emitter,
    Typed,
    always,
    primitive,
    vector_ir,
)
from gelite.backends.cpu.simd.geometry import (
    LEFT_IS_UNSIGNED,
    STEPS_PER_FETCH,
    TILE_COLUMNS,
    TILE_ROWS,
)
from gelite.backends.cpu.simd.target import LANES

_HEIGHTS = (1, 2, 4, TILE_ROWS)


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


def _rolled_loop(e: Emitter, first: IR, end: IR, stride: int, body: Callable[[IR], None]) -> None:
    """A loop that LLVM leaves as it is: unrolled, it compiles slowly and spills the tile."""
    b = e.b
    before, inside, after = b.block, b.append_basic_block(), b.append_basic_block()
    b.cbranch(b.icmp_signed("<", first, end), inside, after)
    b.position_at_end(inside)
    index = b.phi(I64)
    body(index)
    following = b.add(index, I64(stride))
    index.add_incoming(first, before)
    index.add_incoming(following, b.block)
    again = b.cbranch(b.icmp_signed("<", following, end), inside, after)
    hints = ir.MDValue(b.module, [], name=str(len(b.module.metadata)))  # it must name itself first
    hints.operands = (hints, b.module.add_metadata(["llvm.loop.unroll.disable"]))
    again.set_metadata("llvm.loop", hints)
    b.position_at_end(after)


@primitive(always(types.none))
def multiply_tile(
    e: Emitter,
    sums: Typed,
    stride: Typed,
    adding: Typed,
    left: Typed,
    row_offsets: Typed,
    inner_offsets: Typed,
    panel: Typed,
    shape: Typed,
    ahead: Typed,
    pace: Typed,
    tiny: Typed | None = None,
) -> None:
    """`sums[i * stride + j]` becomes, or if `adding` gains, the sum over k of
    `left[row_offsets[i] + inner_offsets[k]] * panel[k * width + j]`.

    `shape` is (rows, depth, width), of which only the depth may outgrow a tile. The width is a
    whole number of vectors, and `sums` has room for `TILE_ROWS` rows. Meanwhile the second-level
    cache fetches `pace` elements a step, from `ahead` on.

    A panel of uint32 holds words (see `simd.dots`): quads for int32 sums, and pairs for float32.
    Its row -1 is a header. For quads, that is what the sums start from if the left bytes are
    unsigned. For pairs, subnormals are flushed unless `tiny` or the header's first word is set.
    """
    b, element = e.b, sums.element
    rows, depth, width = (b.extract_value(shape.ir, i) for i in range(3))
    zero, rights = vector_ir(element)(None), vector_ir(panel.element)
    of_words, of_floats = panel.element == types.uint32, isinstance(element, types.Float)

    def item(pointer: Typed, index: IR, of: IR | None = None) -> IR:
        return b.load(address(e, pointer, index, of), align=1)

    def row_start(i: int) -> Typed:  # the last row stands in for any that the tile lacks
        index = e.call("llvm.smin.i64", I64, I64(i), b.sub(rows, I64(1)))
        return Typed(address(e, left, item(row_offsets, index), I8), left.type)

    def multiply_add(x: IR, y: IR, total: IR) -> IR:
        return e.lanewise("fmuladd", x, y, total) if of_floats else b.add(b.mul(x, y), total)

    def store(totals: dict[tuple[int, int], IR], *, add: bool) -> None:
        for (i, j), cell in totals.items():
            at, total = b.add(b.mul(e.scalar(stride), I64(i)), I64(j)), b.load(cell)
            if add:
                total = (b.fadd if of_floats else b.add)(total, item(sums, at, zero.type))
            b.store(total, address(e, sums, at, zero.type), align=1)

    def initial(j: int) -> IR:
        has_header = of_words and not of_floats and LEFT_IS_UNSIGNED
        return item(panel, b.sub(I64(j), width), rights) if has_header else zero

    def emit(height: int, columns: int, passes: Sequence[Pass]) -> None:
        starts, across = [row_start(i) for i in range(height)], range(0, columns, LANES)
        cells = [(i, j) for i in range(height) for j in across]
        totals = {(i, j): cgutils.alloca_once_value(b, initial(j)) for i, j in cells}

        def step(k: IR) -> None:
            inner, first = item(inner_offsets, k), b.mul(k, I64(columns))
            right = {j: item(panel, b.add(first, I64(j)), rights) for j in across}
            for word, add_products in enumerate(passes):
                for i, start in enumerate(starts):
                    place = b.gep(address(e, start, inner, rights.element), [I64(word)])
                    x = e.splat(b.load(place, align=1))
                    for j in across:
                        b.store(add_products(x, right[j], b.load(totals[i, j])), totals[i, j])

        def fetch_and_step(k: IR) -> None:
            line = address(e, ahead, b.mul(k, e.scalar(pace)), I8)
            e.call("llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))
            for later in range(steps):
                step(b.add(k, I64(later)))

        steps = STEPS_PER_FETCH if height == TILE_ROWS else 1
        even = b.sub(depth, b.urem(depth, I64(steps)))
        _rolled_loop(e, I64(0), even, steps, fetch_and_step)
        if steps > 1:
            _rolled_loop(e, even, depth, 1, step)
        with b.if_else(e.scalar(adding, types.boolean)) as (later, first_time):
            with later:
                store(totals, add=True)
            with first_time:
                store(totals, add=False)

    def emit_all(heights: Sequence[int], passes: Sequence[Pass]) -> None:
        def of_height(height: int) -> None:
            widths = range(LANES, TILE_COLUMNS + 1, LANES)
            _first_that_holds(e, width, widths, lambda columns: emit(height, columns, passes))

        _first_that_holds(e, rows, heights, of_height)

    if not (of_words and of_floats):
        emit_all(_HEIGHTS, byte_passes(e) if of_words else [multiply_add])
        return
    assert tiny is not None
    flags = b.or_(item(panel, b.neg(width)), e.scalar(tiny, types.uint32))
    with b.if_else(b.icmp_unsigned("==", flags, I32(0)), likely=True) as (usually, rarely):
        with usually:
            emit_all(_HEIGHTS, pair_passes(e, keep_subnormals=False))
        with rarely:
            emit_all(_HEIGHTS[-1:], pair_passes(e, keep_subnormals=True))
