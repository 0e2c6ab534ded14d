"""Machine code for a function: cached, unless something that it rests on has changed."""

import ctypes
import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from gelite.backends.cpu.runtime import disk_cache
from gelite.backends.cpu.runtime.fingerprint import VECTOR_LAYER, fingerprint
from gelite.backends.cpu.runtime.parallel_compile import current_team
from gelite.backends.cpu.simd import codegen
from gelite.backends.cpu.simd.codegen import Parameter

_log = logging.getLogger("gelite.compile")

# What a child of `parallel_compile` gets for any kernel, as its results count for nothing.
_do_nothing = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: 0)
_NO_WORK = ctypes.cast(_do_nothing, ctypes.c_void_p).value or 0

# A fork waits for the compilation under way. The child would otherwise inherit the locks of Numba,
# of LLVM and of Python's imports, held by a thread that it does not have.
_compiling = threading.RLock()
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


def kernel_address(function: Callable[..., None], parameters: Sequence[Parameter]) -> int:
    """The entry point of one specialisation; see `codegen.compile_kernel`."""
    return _address(function, parameters, lambda: codegen.compile_kernel(function, parameters))


def function_address(function: Callable[..., int], arity: int) -> int:
    return _address(function, arity, lambda: codegen.compile_function(function, arity))


def _address(function: Callable[..., Any], variant: object, compile_: Callable[[], bytes]) -> int:
    name = function.__name__.strip("_")
    with _compiling:
        key = f"{codegen.VERSION}\n{VECTOR_LAYER}\n{fingerprint((function, variant))}"
        code = disk_cache.read(name, key)
        if code is None:
            code = _compiled(name, key, compile_)
        team = current_team()
        if code is None or (team and team.is_child):
            return _NO_WORK
        return codegen.link(code)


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
