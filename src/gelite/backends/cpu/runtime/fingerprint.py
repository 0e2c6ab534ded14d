"""A digest of all that a kernel's machine code rests on, which is its key in the disk cache.

Numba compiles bytecode, and freezes the globals that it names. So the digest follows the same
trail: a function's code, and the value of each global, closure cell and default that it uses, down
to the vector layer, which counts as a whole. Moving a kernel, or editing a comment, a planner or
any module whose values it does not use, leaves its key as it was.
"""

import dataclasses
import hashlib
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gelite.backends.cpu import simd

# What code they compile to may change with their versions, but not what it does.
_LIBRARIES = frozenset({"llvmlite", "ml_dtypes", "numba", "numpy", *sys.stdlib_module_names})
_PLAIN = (bool, int, float, complex, str, bytes, np.generic, np.dtype, type(None))

_known: dict[object, str] = {}


def fingerprint(value: Any) -> str:
    return _digest(_describe(value, ()))


def _digest(data: str | bytes) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def _describe(value: Any, callers: tuple[object, ...]) -> str:
    """`callers` are the functions and classes that are being described, which may recur."""

    def each(*items: Any) -> str:
        return f"{type(value).__qualname__}({', '.join(_describe(x, callers) for x in items)})"

    value = getattr(value, "py_func", value)
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, np.ndarray):
        return each(value.dtype, value.shape, _digest(value.tobytes()))
    if isinstance(value, tuple | list):
        return each(getattr(value, "_fields", None), *value)
    if isinstance(value, set | frozenset):
        return each(*sorted(_describe(item, callers) for item in value))
    if isinstance(value, dict):
        return each(*value.items())
    if isinstance(value, partial):
        return each(value.func, value.args, value.keywords)
    if isinstance(value, CodeType):
        arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
        return each(value.co_code, value.co_consts, value.co_names, value.co_flags, arguments)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType | type):
        return _describe_definition(value, callers)
    if dataclasses.is_dataclass(value):
        return each(*(getattr(value, field.name) for field in dataclasses.fields(value)))
    return repr(value)  # at worst it holds an address, and the kernel is compiled again


def _describe_definition(value: FunctionType | type, callers: tuple[object, ...]) -> str:
    if value in callers or _is_known_by_name(value):
        return f"{value.__module__}.{value.__qualname__}"
    if value not in _known:
        parts = _class_parts(value) if isinstance(value, type) else _function_parts(value)
        _known[value] = _digest(_describe(list(parts), (*callers, value)))
    return _known[value]


def _is_known_by_name(value: FunctionType | type) -> bool:
    """Whether it is defined at the top of a module that counts as a whole."""
    module = value.__module__ or ""
    if not (_is_library(module) or module.startswith(simd.__name__)):
        return False
    found = getattr(sys.modules.get(module), value.__qualname__, None)
    return getattr(found, "py_func", found) is value


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _class_parts(kind: type) -> Iterator[Any]:
    """A kernel sees only the fields of a record. Other classes serve code generation."""
    if issubclass(kind, tuple):
        yield kind.__name__, getattr(kind, "_fields", None), getattr(kind, "_field_defaults", None)
    else:
        yield from (item for item in vars(kind).items() if isinstance(item[1], FunctionType))


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
    names = sorted(set(_names(function.__code__)))
    used = [cell.cell_contents for cell in function.__closure__ or ()]
    used += [function.__globals__[name] for name in names if name in function.__globals__]
    yield used
    for module in used:
        if isinstance(module, ModuleType) and not _is_library(module.__name__):
            yield [vars(module)[name] for name in names if name in vars(module)]


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that `code` names, its inner functions included."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _vector_layer() -> str:
    """Its sources, as no trail leads to what it registers with Numba, and those that it imports."""
    root = Path(simd.__file__).parents[4]
    sources = [path.read_bytes() for path in sorted(Path(simd.__file__).parent.rglob("*.py"))]
    imported = set(re.findall(rb"^from (gelite\.(?:core|ops)[\w.]*)", b"".join(sources), re.M))
    sources += (
        (root / f"{x.decode().replace('.', '/')}.py").read_bytes() for x in sorted(imported)
    )
    return _digest(b"".join(sources))


# Read now, while the files are what was imported: an upgrade may replace them.
VECTOR_LAYER = _vector_layer()
