"""From a Python function to object code with a C entry point.

Numba does the compiling. Taking its LLVM module from there lets a later process load the code with
no compiler warmed up, and lets threads call it without Python.
"""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.extending import typeof_impl

from gelite.backends.cpu.simd import target
from gelite.backends.cpu.simd.deferred import (
    ENTRY,
    IN_SCRATCH,
    Inline,
    Parameter,
    Primitive,
    Record,
    Static,
)
from gelite.backends.cpu.simd.emit.values import ADDRESS, I32, I64, IR, PointerType
from gelite.core.errors import UnsupportedError
from gelite.core.system.collector import collector_paused
from gelite.core.system.families import import_all

if numba.config.DISABLE_JIT:
    raise UnsupportedError(
        "the cpu backend's kernels must be compiled, which NUMBA_DISABLE_JIT forbids; "
        'unset it, or use the "reference" backend'
    )


class _UnlinkedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """LLVM code and no more. Numba would optimise each kernel and each function that it inlines
    three times over, and generate and load machine code for them that would never run."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._verify_declare_only_symbols()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        without_environments = copy.copy(self._codegen)
        without_environments.set_env = lambda name, environment: None
        return without_environments


class _Compiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, context: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, context, _UnlinkedLibrary(context.codegen(), "gelite"), *others)


_OPTIONS = {
    "pipeline_class": _Compiler,
    "_nrt": False,  # nothing allocates, so the code needs no runtime
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

# Where CPython keeps the items of a tuple, and NumPy the address of an array's data.
_TUPLE_ITEMS, _ARRAY_DATA = tuple.__basicsize__, object.__basicsize__


@typeof_impl.register(Inline)  # type: ignore[untyped-decorator]
def _type_of_inline(function: Inline, context: Any) -> Any:
    return typeof_impl(_dispatcher(function), context)


@cache
def _dispatcher(function: Inline) -> Any:
    return numba.njit(function.py_func, forceinline=True, **_OPTIONS)


@typeof_impl.register(Primitive)  # type: ignore[untyped-decorator]
def _type_of_primitive(primitive: Primitive, context: Any) -> Any:
    return cpu_target.typing_context.resolve_value_type(_primitives()[primitive.name])


@cache
def _primitives() -> dict[str, Any]:
    modules = (x for name, x in sys.modules.copy().items() if name.startswith(f"{__package__}."))
    named = (pair for module in modules for pair in vars(module).items())
    return {name: x for name, x in named if isinstance(x, FunctionType) and "returns" in vars(x)}


def compile_kernel(function: Callable[..., None], parameters: Sequence[Parameter]) -> bytes:
    """Compile `function(start, stop, *arguments)` as `entry(words, arrays, scratch, start, stop)`.

    `words` holds the arguments as int64: one for an int, one for the bits of a float, and for a
    pointer two, a position in the Python tuple `arrays` and an offset in bytes.
    """

    def arguments(b: Any, words: IR, arrays: IR, scratch: IR, start: IR, stop: IR) -> list[IR]:
        passed = list(_passed(x for x in parameters if not isinstance(x, Static)))
        offsets = iter(range(0, 16 * len(passed), 8))
        values = [start, stop]
        for parameter in passed:
            if isinstance(parameter, Static):
                values.append(_placeholder(parameter))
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


def _passed(parameters: Iterable[Parameter]) -> Iterator[Parameter]:
    for parameter in parameters:
        yield from _passed(parameter.fields) if isinstance(parameter, Record) else (parameter,)


def _placeholder(field: Static) -> IR:
    """A record has a slot even for a constant, whose value the kernel knows from its type."""
    kind = cpu_target.target_context.get_argument_type(_field_type(field))
    return kind(int(field.value) if isinstance(field.value, int) else None)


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
    if isinstance(parameter, Record):
        return types.BaseTuple.from_types(list(map(_field_type, parameter.fields)), parameter.kind)
    if isinstance(parameter, np.dtype):
        return PointerType(parameter)
    return types.float64 if parameter is float else types.int64


def _field_type(parameter: Parameter) -> Any:
    if not isinstance(parameter, Static):
        return _numba_type(parameter)
    value = parameter.value
    if isinstance(value, int):
        return types.literal(value)
    if value is None or isinstance(value, Inline):
        return numba.typeof(value)
    raise TypeError(f"a record cannot hold {value!r}; pass it as an argument of its own")


def _compile(
    function: Callable[..., Any],
    parameters: Sequence[Parameter],
    arity: int,
    arguments: Callable[..., list[IR]],
) -> bytes:
    import_all(__package__)
    dispatcher = numba.njit(function, **_OPTIONS)
    with collector_paused():
        dispatcher.compile(tuple(map(_numba_type, parameters)))
    (compiled,) = dispatcher.overloads.values()

    glue = ir.Module()
    entry = ir.Function(glue, ir.FunctionType(I64, [I64] * arity), ENTRY)
    b = ir.IRBuilder(entry.append_basic_block())
    # Numba's functions take the addresses of their result and of an exception first.
    result, exception = b.alloca(I64), b.alloca(I64)
    values = [result, exception, *arguments(b, *entry.args)]
    body_type = ir.FunctionType(I32, [value.type for value in values])
    b.call(ir.Function(glue, body_type, compiled.fndesc.mangled_name), values)
    b.ret(b.load(result))

    machine = target.machine()
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    passes, builder = cpu_target.target_context.codegen()._module_pass_manager()
    passes.run(module, builder)
    addition = llvm.parse_assembly(str(glue))
    for each in (module, addition):
        each.triple, each.data_layout = machine.triple, str(machine.target_data)
    module.link_in(addition)
    module.verify()
    return bytes(machine.emit_object(module))


def register_helpers() -> None:
    """Let code that is loaded find the C functions behind `math.lgamma` and its like."""
    _ = cpu_target.target_context
