"""What the thread team needs from the machine: atomics on int64, and calls by address."""

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd.emit.access import address
from gelite.backends.cpu.simd.emit.values import I32, I64, IR, Emitter, Typed, always, primitive
from gelite.backends.cpu.simd.target import IS_ARM, IS_X86

_ORDER = "seq_cst"
_FULL_SYSTEM = 15  # the only option of Arm's `isb`


@primitive(always(types.int64))
def atomic_load(e: Emitter, pointer: Typed, index: Typed) -> IR:
    return e.b.load_atomic(address(e, pointer, e.scalar(index)), _ORDER, 8)


@primitive(always(types.int64))
def atomic_swap(e: Emitter, pointer: Typed, index: Typed, value: Typed) -> IR:
    """Store `value`, and return what was there."""
    return e.b.atomic_rmw("xchg", address(e, pointer, e.scalar(index)), e.scalar(value), _ORDER)


@primitive(always(types.int64))
def atomic_add(e: Emitter, pointer: Typed, index: Typed, value: Typed) -> IR:
    return e.b.atomic_rmw("add", address(e, pointer, e.scalar(index)), e.scalar(value), _ORDER)


@primitive(always(types.boolean))
def atomic_replace(e: Emitter, pointer: Typed, index: Typed, old: Typed, new: Typed) -> IR:
    """Store `new` if `old` is still there, and say whether it was."""
    place = address(e, pointer, e.scalar(index))
    return e.b.extract_value(e.b.cmpxchg(place, e.scalar(old), e.scalar(new), _ORDER), 1)


@primitive(always(types.int64))
def call_address(e: Emitter, function: Typed, *arguments: Typed) -> IR:
    """Call a C function whose arguments and result are each passed like an int64."""
    kind = ir.FunctionType(I64, [I64] * len(arguments)).as_pointer()
    return e.b.call(e.b.inttoptr(e.scalar(function), kind), [e.scalar(x) for x in arguments])


@primitive(always(types.none))
def pause(e: Emitter) -> None:
    """Tell the processor that this is a waiting loop."""
    if IS_X86:
        e.call("llvm.x86.sse2.pause", ir.VoidType())
    elif IS_ARM:  # `isb`, since `yield` does nothing on cores without hardware threads
        e.call("llvm.aarch64.isb", ir.VoidType(), I32(_FULL_SYSTEM))
