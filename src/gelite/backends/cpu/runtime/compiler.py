"""Machine code for a function: cached, unless something that it rests on has changed."""

import ctypes
import logging
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from gelite.backends.cpu.runtime import disk_cache
from gelite.backends.cpu.runtime.fingerprint import VECTOR_LAYER, fingerprint
from gelite.backends.cpu.runtime.loader import load
from gelite.backends.cpu.runtime.parallel_compile import current_team
from gelite.backends.cpu.simd import target
from gelite.backends.cpu.simd.deferred import Parameter

_log = logging.getLogger("gelite.compile")

# The sizes say where an entry point finds the items of a tuple, and the data of an array.
_PYTHON = sys.implementation.cache_tag, tuple.__basicsize__, object.__basicsize__
_MACHINE = f"{target.NAME} {_PYTHON}"

# What a child of `parallel_compile` gets for any kernel, as its results count for nothing.
_do_nothing = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: 0)
NO_WORK = ctypes.cast(_do_nothing, ctypes.c_void_p).value or 0

# A fork waits for the compilation under way. The child would otherwise inherit the locks of Numba,
# of LLVM and of Python's imports, held by a thread that it does not have.
_compiling = threading.RLock()
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


def kernel_address(function: Callable[..., None], parameters: Sequence[Parameter]) -> int:
    """The entry point of one specialisation; see `codegen.compile_kernel`."""
    return _address(function, parameters, lambda: _codegen().compile_kernel(function, parameters))


def function_address(function: Callable[..., int], arity: int) -> int:
    return _address(function, arity, lambda: _codegen().compile_function(function, arity))


def is_compiled(function: Callable[..., None], parameters: Sequence[Parameter]) -> bool:
    return disk_cache.read(*_name_and_key(function, parameters)) is not None


def _codegen() -> Any:
    from gelite.backends.cpu.simd.emit import codegen  # which imports Numba

    return codegen


def _name_and_key(function: Callable[..., Any], variant: object) -> tuple[str, str]:
    key = f"{_MACHINE}\n{VECTOR_LAYER}\n{fingerprint((function, variant))}"
    return function.__name__.strip("_"), key


def _address(function: Callable[..., Any], variant: object, compile_: Callable[[], bytes]) -> int:
    with _compiling:
        name, key = _name_and_key(function, variant)
        code = disk_cache.read(name, key)
        if code is None:
            code = _compiled(name, key, compile_)
        team = current_team()
        if code is None or (team and team.is_child):
            return NO_WORK
        return load(code)


def _compiled(name: str, key: str, compile_: Callable[[], bytes]) -> bytes | None:
    """None if another process is at it, and this one does not need it."""
    team = current_team()
    if not (team and team.is_child):
        _log.info("compiling %s", name)
    with team.claim(fingerprint(key)) if team else nullcontext(True) as is_ours:
        code = disk_cache.read(name, key) if team else None
        if code is None and is_ours:
            code = compile_()
            disk_cache.write(name, key, code)
    return code
