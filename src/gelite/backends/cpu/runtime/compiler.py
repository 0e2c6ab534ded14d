"""Machine code for a function: cached, unless something that it rests on has changed."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from gelite.backends.cpu.runtime import disk_cache
from gelite.backends.cpu.runtime.fingerprint import VECTOR_LAYER, fingerprint
from gelite.backends.cpu.simd import codegen
from gelite.backends.cpu.simd.codegen import Parameter

_log = logging.getLogger("gelite.compile")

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
            _log.info("compiling %s", name)
            code = compile_()
            disk_cache.write(name, key, code)
        return codegen.link(code)
