"""Machine code for a function: cached, unless something that it rests on has changed."""

import hashlib
import logging
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gelite.backends.cpu.runtime import disk_cache
from gelite.backends.cpu.simd import codegen
from gelite.backends.cpu.simd.codegen import Parameter, Static

_log = logging.getLogger("gelite.compile")
_IMPORT = re.compile(rb"^from (gelite\.[\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel_address(
    function: Callable[..., None], parameters: Sequence[Parameter], source: str = ""
) -> int:
    """The entry point of one specialisation; see `codegen.compile_kernel`."""
    key = ", ".join(map(_describe, parameters)) + source
    return _address(function, key, lambda: codegen.compile_kernel(function, parameters))


def function_address(function: Callable[..., int], arity: int) -> int:
    return _address(function, "", lambda: codegen.compile_function(function, arity))


def _address(function: Callable[..., Any], variant: str, compile_: Callable[[], bytes]) -> int:
    name = function.__name__.strip("_")
    key = f"{codegen.VERSION}\n{_identify(function)}\n{variant}"
    code = disk_cache.read(name, key)
    if code is None:
        _log.info("compiling %s", name)
        code = compile_()
        disk_cache.write(name, key, code)
    return codegen.link(code)


def note_sources(function: Callable[..., Any]) -> None:
    """Read the sources now, while they are what was imported: an upgrade may replace them."""
    _digest(function.__module__)


def _describe(parameter: Parameter) -> str:
    if isinstance(parameter, Static):
        value = parameter.value
        return _identify(value.py_func) if hasattr(value, "py_func") else repr(value)
    return f"{parameter.name}*" if isinstance(parameter, np.dtype) else parameter.__name__


def _identify(function: Callable[..., Any]) -> str:
    """A function's place, the values it closes over, and a digest of the sources it sees."""
    captured = [_describe(Static(cell.cell_contents)) for cell in function.__closure__ or ()]
    code = function.__code__
    line_and_column = [next(reversed(list(code.co_positions()))), code.co_firstlineno]
    module = function.__module__
    return f"{module}.{function.__qualname__} {line_and_column} {captured} {_digest(module)}"


@cache
def _digest(module: str) -> str:
    """Covers `module`, the vector layer, and all that they import from gelite, however far."""
    seen: set[str] = set()
    pending = [module, codegen.__name__]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += _read(name)[1]
    return hashlib.sha256(b"".join(_read(name)[0] for name in sorted(seen))).hexdigest()


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """The digest of a module's source, and the modules of gelite that it imports."""
    path = getattr(sys.modules.get(module), "__file__", None)
    if path is None:
        return b"", []
    source = Path(path).read_bytes()
    imported = []
    for package, names in _IMPORT.findall(source):
        submodules = [f"{package.decode()}.{name}" for name in re.findall(r"\w+", names.decode())]
        imported += [package.decode(), *(name for name in submodules if name in sys.modules)]
    return hashlib.sha256(source).digest(), imported
