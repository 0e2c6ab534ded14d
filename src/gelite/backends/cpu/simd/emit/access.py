"""Reading and writing through pointers. Nothing needs to be aligned, and a short span touches no
memory beyond its end. 16-bit floats widen in the load and narrow in the store."""

import operator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from gelite.backends.cpu.simd.emit.halves import narrow, shaped, widen
from gelite.backends.cpu.simd.emit.lanes import transposed
from gelite.backends.cpu.simd.emit.span_type import clamped, either, is_whole, mask_of, parts
from gelite.backends.cpu.simd.emit.values import (
    ADDRESS,
    I8,
    I32,
    I64,
    IR,
    Emitter,
    NumbaType,
    PointerType,
    SpanType,
    Typed,
    VectorType,
    always,
    by_register,
    constant,
    define,
    element_of,
    primitive,
    scalar_ir,
    span_type,
    suffix,
)
from gelite.backends.cpu.simd.target import HAS_AVX2, HAS_AVX512, LANES
from gelite.core.dtypes import HALVES, bfloat16, bool_, float16, int4


def stored_ir(pointer: NumbaType) -> IR:
    """The IR type of one element in memory."""
    if pointer.storage.kind == "f" and pointer.storage not in HALVES:
        return scalar_ir(pointer.element)
    return ir.IntType(8 * pointer.storage.itemsize)


def address(e: Emitter, pointer: Typed, offset: IR, of: IR | None = None) -> IR:
    """The address of the element at `offset`, as a pointer to `of`."""
    element = stored_ir(pointer.type)
    first = e.b.bitcast(pointer.ir, element.as_pointer())
    return e.b.bitcast(e.b.gep(first, [offset]), (of or element).as_pointer())


def decode(e: Emitter, pointer: NumbaType, raw: IR) -> IR:
    """Stored elements, a scalar or a vector of them, as numbers to compute with."""
    if pointer.storage in HALVES:
        return widen(e, raw, pointer.storage)
    if pointer.storage == int4:
        return e.b.ashr(e.b.shl(raw, constant(raw.type, 4)), constant(raw.type, 4))
    return e.b.icmp_unsigned("!=", raw, raw.type(None)) if pointer.storage == bool_ else raw


def encode(e: Emitter, pointer: NumbaType, value: Typed, *, as_vector: bool) -> IR:
    """The inverse of `decode`, converting a value of any number type."""
    keeps_double = pointer.storage in HALVES and value.element == types.float64
    element = types.float64 if keeps_double else pointer.element
    numbers = e.vector(value, element) if as_vector else e.scalar(value, element)
    if pointer.storage in HALVES:
        return narrow(e, numbers, pointer.storage)
    if pointer.storage == int4:
        return e.b.and_(numbers, constant(numbers.type, 0xF))
    return e.b.zext(numbers, shaped(numbers, I8)) if pointer.storage == bool_ else numbers


# Without masked instructions, a short span moves as up to one piece of each of these lengths.
_PIECES = [LANES >> shift for shift in range(1, LANES.bit_length())]


def _piece(e: Emitter, first: IR, count: IR, length: int) -> tuple[IR, IR]:
    """Whether a span of `count` elements at `first` has a piece of `length`, and its address."""
    element = first.type.pointee.element
    start = e.b.gep(e.b.bitcast(first, element.as_pointer()), [e.b.and_(count, I64(-2 * length))])
    present = e.b.icmp_unsigned("!=", e.b.and_(count, I64(length)), I64(0))
    return present, e.b.bitcast(start, ir.VectorType(element, length).as_pointer())


def _read_pieces(e: Emitter, source: IR, count: IR) -> IR:
    """Built from the shortest piece up, each longer one going in front of what there is."""
    tail = ir.VectorType(source.type.pointee.element, 1)(None)
    for length in reversed(_PIECES):
        present, place = _piece(e, source, count, length)
        both = range(2 * length)
        tail = either(
            e,
            present,
            lambda: e.shuffle(e.b.load(place, align=1), tail, both),  # noqa: B023
            lambda: e.shuffle(tail, tail.type(None), both),  # noqa: B023
        )
    return tail


def _write_pieces(e: Emitter, target: IR, count: IR, rest: IR) -> None:
    for length in _PIECES:
        present, place = _piece(e, target, count, length)
        low, high = (e.shuffle(rest, rest, range(i, i + length)) for i in (0, length))
        with e.b.if_then(present):
            e.b.store(low, place, align=1)
        rest = e.b.select(present, high, low)


def read_span(e: Emitter, pointer: Typed, offset: IR, count: IR, fill: IR | None = None) -> IR:
    raw = ir.VectorType(stored_ir(pointer.type), LANES)
    source = address(e, pointer, offset, raw)

    def short() -> IR:
        mask = mask_of(e, count)
        if HAS_AVX512 or (HAS_AVX2 and pointer.type.storage.itemsize >= 4):
            name = f"llvm.masked.load.{suffix(raw)}.p0"
            loaded = e.call(name, raw, source, I32(1), mask, raw(None))
        else:
            loaded = _read_pieces(e, source, clamped(e, count))
        numbers = decode(e, pointer.type, loaded)
        return numbers if fill is None else e.b.select(mask, numbers, fill)

    def whole() -> IR:
        return decode(e, pointer.type, e.b.load(source, align=1))

    return either(e, is_whole(e, count), whole, short)


def write_span(e: Emitter, pointer: Typed, offset: IR, count: IR, value: Typed) -> None:
    raw = encode(e, pointer.type, value, as_vector=True)
    target = address(e, pointer, offset, raw.type)

    def short() -> None:
        if HAS_AVX512:
            name = f"llvm.masked.store.{suffix(raw.type)}.p0"
            e.call(name, ir.VoidType(), raw, target, I32(1), mask_of(e, count))
        else:  # AVX2 has a masked store, but it is microcoded on AMD's processors
            _write_pieces(e, target, clamped(e, count), raw)

    def whole() -> None:
        e.b.store(raw, target, align=1)

    either(e, is_whole(e, count), whole, short)


def _item_type(pointer: NumbaType, index: NumbaType) -> NumbaType:
    if not isinstance(pointer, PointerType):
        return None
    if index == span_type:
        return VectorType(pointer.element)
    return pointer.element if isinstance(index, types.Integer) else None


def _get(e: Emitter, pointer: Typed, index: Typed) -> IR:
    if index.type == span_type:
        return read_span(e, pointer, *parts(e.b, index.ir))
    return decode(e, pointer.type, e.b.load(address(e, pointer, e.scalar(index)), align=1))


def _set(e: Emitter, pointer: Typed, index: Typed, value: Typed) -> None:
    if index.type == span_type:
        write_span(e, pointer, *parts(e.b, index.ir), value)
    else:
        raw = encode(e, pointer.type, value, as_vector=False)
        e.b.store(raw, address(e, pointer, e.scalar(index)), align=1)


_INDICES = (SpanType, types.Integer)
define(operator.getitem, _item_type, _get, *[(PointerType, index) for index in _INDICES])
define(
    operator.setitem,
    lambda pointer, index, value: None if _item_type(pointer, index) is None else types.none,
    _set,
    *[(PointerType, index, types.Any) for index in _INDICES],
)
for _function in (operator.add, operator.iadd):
    define(
        _function,
        lambda pointer, distance: pointer if isinstance(pointer, PointerType) else None,
        lambda e, pointer, distance: address(e, pointer, e.scalar(distance), I8),
        (PointerType, types.Integer),
    )


@primitive(lambda pointer, at, fill: VectorType(pointer.element))
def load(e: Emitter, pointer: Typed, at: Typed, fill: Typed) -> IR:
    """`pointer[at]`, with `fill` in place of 0 in the lanes beyond the span."""
    return read_span(e, pointer, *parts(e.b, at.ir), e.vector(fill, pointer.element))


@primitive(lambda value, pointer: VectorType(pointer.element))
def as_stored(e: Emitter, value: Typed, pointer: Typed) -> IR:
    """A vector rounded as it would be by a store through `pointer` and a load."""
    return decode(e, pointer.type, encode(e, pointer.type, value, as_vector=True))


@primitive(lambda value: value)
def as_float16(e: Emitter, value: Typed) -> IR:
    """A vector of float32, rounded to float16 and widened again."""
    return widen(e, narrow(e, value.ir, float16), float16)


@primitive(lambda value: value)
def as_bfloat16(e: Emitter, value: Typed) -> IR:
    """A vector of float32, rounded to bfloat16 and widened again."""
    return widen(e, narrow(e, value.ir, bfloat16), bfloat16)


@primitive(lambda pointer, like: PointerType(as_dtype(element_of(like))))
def view(e: Emitter, pointer: Typed, like: Typed) -> IR:
    """A pointer, or an address in an int, as a pointer to the number type of `like`."""
    is_pointer = isinstance(pointer.type, PointerType)
    return pointer.ir if is_pointer else e.b.inttoptr(e.scalar(pointer), ADDRESS)


def _gather_words(e: Emitter, pointer: Typed, offsets: IR, mask: IR) -> IR:
    """AVX2's instruction. For most processors that have it, LLVM would branch on each lane."""

    def of_eight(steps: IR, wanted: IR) -> IR:
        arguments = steps.type(None), pointer.ir, steps, wanted, I8(4)
        return e.call("llvm.x86.avx2.gather.d.d.256", steps.type, *arguments)

    return by_register(e, of_eight, offsets, e.b.sext(mask, offsets.type))


def _gather_lanes(e: Emitter, pointer: Typed, offsets: IR, mask: IR) -> IR:
    """A load for each lane, with no branch: those that are masked off read a zero on the stack."""
    b, element = e.b, stored_ir(pointer.type)
    nothing, raw = cgutils.alloca_once_value(b, element(None)), ir.VectorType(element, LANES)(None)
    for lane in map(I32, range(LANES)):
        source = address(e, pointer, b.extract_element(offsets, lane))
        source = b.select(b.extract_element(mask, lane), source, nothing)
        raw = b.insert_element(raw, b.load(source, align=1), lane)
    return raw


@primitive(lambda pointer, offsets, mask: VectorType(pointer.element))
def gather(e: Emitter, pointer: Typed, offsets: Typed, mask: Typed) -> IR:
    """`pointer[offsets[i]]` in each lane where `mask` holds, and 0 in the others."""
    b, element = e.b, stored_ir(pointer.type)
    raw, narrow = ir.VectorType(element, LANES), offsets.element == types.int32
    # Offsets that stay 32 bits wide take one instruction where wider ones take two.
    steps = offsets.ir if narrow else e.vector(offsets, types.int64)
    size = pointer.type.storage.itemsize
    if HAS_AVX512 and size >= 4:
        first = b.bitcast(pointer.ir, element.as_pointer())
        sources = b.gep(first, [steps], source_etype=element)
        sources.type = ir.VectorType(first.type, LANES)  # llvmlite knows no vector indices
        name = f"llvm.masked.gather.{suffix(raw)}.v{LANES}p0"
        loaded = e.call(name, raw, sources, I32(1), mask.ir, raw(None))
    elif HAS_AVX2 and size == 4 and narrow:
        loaded = b.bitcast(_gather_words(e, pointer, steps, mask.ir), raw)
    else:
        loaded = _gather_lanes(e, pointer, steps, mask.ir)
    return decode(e, pointer.type, loaded)


@primitive(always(types.boolean))
def same_address(e: Emitter, first: Typed, second: Typed) -> IR:
    return e.b.icmp_unsigned("==", first.ir, second.ir)


@primitive(always(types.none))
def store_selected(e: Emitter, pointer: Typed, vector: Typed, mask: Typed) -> None:
    """Store the lanes where `mask` holds next to each other, from `pointer[0]` on."""
    raw = encode(e, pointer.type, vector, as_vector=True)
    name = f"llvm.masked.compressstore.{suffix(raw.type)}"
    e.call(name, ir.VoidType(), raw, address(e, pointer, I64(0)), mask.ir)


@primitive(always(types.none))
def transpose_square(
    e: Emitter,
    target: Typed,
    target_stride: Typed,
    source: Typed,
    source_stride: Typed,
    rows: Typed,
    columns: Typed,
) -> None:
    """`target[j * target_stride + i] = source[i * source_stride + j]`, for up to `LANES` rows i
    and columns j, in registers."""
    b, height, width = e.b, e.scalar(rows), e.scalar(columns)

    def row(stride: Typed, index: int, limit: IR, length: IR) -> tuple[IR, IR]:
        exists = b.icmp_signed("<", I64(index), limit)
        return b.mul(e.scalar(stride), I64(index)), b.select(exists, length, I64(0))

    def move(height: IR, width: IR) -> None:
        loaded = [read_span(e, source, *row(source_stride, i, height, width)) for i in range(LANES)]
        for j, column in enumerate(transposed(e, loaded, source.element.bitwidth)):
            value = Typed(column, VectorType(source.element))
            write_span(e, target, *row(target_stride, j, width, height), value)

    full = b.and_(is_whole(e, height), is_whole(e, width))
    either(e, full, lambda: move(I64(LANES), I64(LANES)), lambda: move(height, width))


@primitive(always(types.none))
def prefetch(e: Emitter, pointer: Typed, offset: Typed) -> None:
    """Ask for the cache line of `pointer[offset]`, which need not exist."""
    for_reading, keep_close, data = I32(0), I32(3), I32(1)
    line = address(e, pointer, e.scalar(offset), I8)
    e.call("llvm.prefetch.p0", ir.VoidType(), line, for_reading, keep_close, data)


@primitive(always(types.none))
def prefetch_far(e: Emitter, pointer: Typed, offset: Typed) -> None:
    """`prefetch` into the second-level cache, for what will not be needed just yet."""
    line = address(e, pointer, e.scalar(offset), I8)
    e.call("llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))
