"""From a Python function to object code with a C entry point, and from that to an address.

Numba does the compiling. Taking its LLVM module from there lets a later process load the code with
no compiler warmed up, and lets threads call it without Python.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target

from gelite.backends.cpu.simd import target
from gelite.backends.cpu.simd.values import ADDRESS, I32, I64, IR, PointerType
from gelite.core.dtypes import DType

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS = {
    "_nrt": False,  # nothing allocates, so the code needs no runtime
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_ENTRY = "gelite_entry"

# Where CPython keeps the items of a tuple, and NumPy the address of an array's data.
_TUPLE_ITEMS, _ARRAY_DATA = tuple.__basicsize__, object.__basicsize__

# In place of a position in the tuple of arrays, a pointer can be relative to one of these.
IN_SCRATCH, ABSOLUTE = -1, -2

VERSION = (
    f"{numba.__version__} {llvm.llvm_version_info} {target.TRIPLE} {target.CPU} {target.FEATURES} "
    f"{_TUPLE_ITEMS} {_ARRAY_DATA}"
)


def inline(function: _Function) -> _Function:
    """Make a function callable from kernels, at no cost: its code goes into each caller."""
    return numba.njit(function, forceinline=True, **_OPTIONS)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Static:
    """An argument that is compiled in, so that each value of it makes another specialisation."""

    value: Any


# A pointer to elements of a dtype, an int, a float, or a constant.
Parameter: TypeAlias = DType | type[int] | type[float] | Static


def compile_kernel(function: Callable[..., None], parameters: Sequence[Parameter]) -> bytes:
    """Compile `function(start, stop, *arguments)` as `entry(words, arrays, scratch, start, stop)`.

    `words` holds the arguments as int64: one for an int, one for the bits of a float, and for a
    pointer two, a position in the Python tuple `arrays` and an offset in bytes.
    """

    def arguments(b: Any, words: IR, arrays: IR, scratch: IR, start: IR, stop: IR) -> list[IR]:
        offsets = iter(range(0, 16 * len(parameters), 8))
        values = [start, stop]
        for parameter in parameters:
            if isinstance(parameter, Static):
                continue
            word = _word_at(b, words, I64(next(offsets)))
            if isinstance(parameter, np.dtype):
                start_of = _base_address(b, word, arrays, scratch)
                word = b.inttoptr(b.add(start_of, _word_at(b, words, I64(next(offsets)))), ADDRESS)
            values.append(b.bitcast(word, ir.DoubleType()) if parameter is float else word)
        return values

    return _compile(function, [int, int, *parameters], 5, arguments)


def compile_function(function: Callable[..., int], arity: int) -> bytes:
    """Compile a function from int64s to an int64."""
    return _compile(function, [int] * arity, arity, lambda builder, *words: list(words))


def _word_at(b: Any, base: IR, offset: IR) -> IR:
    return b.load(b.inttoptr(b.add(base, offset), I64.as_pointer()))


def _base_address(b: Any, position: IR, arrays: IR, scratch: IR) -> IR:
    before = b.block
    otherwise = b.select(b.icmp_signed("==", position, I64(IN_SCRATCH)), scratch, I64(0))
    with b.if_then(b.icmp_signed(">=", position, I64(0))):
        array = _word_at(b, arrays, b.add(I64(_TUPLE_ITEMS), b.mul(position, I64(8))))
        data, inside = _word_at(b, array, I64(_ARRAY_DATA)), b.block
    base = b.phi(I64)
    base.add_incoming(otherwise, before)
    base.add_incoming(data, inside)
    return base


def _numba_type(parameter: Parameter) -> Any:
    if isinstance(parameter, Static):
        return types.Omitted(parameter.value)
    if isinstance(parameter, np.dtype):
        return PointerType(parameter)
    return types.float64 if parameter is float else types.int64


def _compile(
    function: Callable[..., Any],
    parameters: Sequence[Parameter],
    arity: int,
    arguments: Callable[..., list[IR]],
) -> bytes:
    dispatcher = numba.njit(function, **_OPTIONS)
    dispatcher.compile(tuple(map(_numba_type, parameters)))
    (compiled,) = dispatcher.overloads.values()

    glue = ir.Module()
    entry = ir.Function(glue, ir.FunctionType(I64, [I64] * arity), _ENTRY)
    b = ir.IRBuilder(entry.append_basic_block())
    # Numba's functions take the addresses of their result and of an exception first.
    result, exception = b.alloca(I64), b.alloca(I64)
    values = [result, exception, *arguments(b, *entry.args)]
    body_type = ir.FunctionType(I32, [value.type for value in values])
    b.call(ir.Function(glue, body_type, compiled.fndesc.mangled_name), values)
    b.ret(b.load(result))

    machine = target.machine()
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    addition = llvm.parse_assembly(str(glue))
    for each in (module, addition):
        each.triple, each.data_layout = target.TRIPLE, str(machine.target_data)
    module.link_in(addition)
    module.verify()
    return bytes(machine.emit_object(module))


def link(code: bytes) -> int:
    """Load object code, and return the address of its entry point."""
    if b"numba_" in code:
        _ = cpu_target.target_context  # registers the C functions behind `math.lgamma` and its like
    # llvmlite's own memory manager keeps code and constants close, as the small code model needs.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine(), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    # Never freed: a worker thread may be inside this code even while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return int(engine.get_function_address(_ENTRY))
