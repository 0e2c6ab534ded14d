"""A `golden.py` in the convention of the vendor's operator repositories.

It is the user's own code, and runs only when it is named, as a plugin does.
"""

import inspect
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gelite.core.errors import ArgumentError
from gelite.formats.destinations import note_read
from gelite.formats.plugins import failure_in

_NOT_OBEYED = ("tolerance", "compare", "pre_compare")


class Functions(NamedTuple):
    """What a script has for one operator. `passed_over` names what else its class holds."""

    golden: Callable[..., Any]
    hook: Callable[..., Any] | None = None
    passed_over: tuple[str, ...] = ()


@dataclass(frozen=True)
class GoldenScript:
    path: Path
    names: Mapping[str, Any]

    def functions(self, op: str) -> Functions:
        hook = self._resolved(_entry(self._kernels("__input__"), op))
        if (golden := _entry(self._kernels("__golden__"), op)) is not None:
            return Functions(self._resolved(golden), hook)
        table = self.names.get("__spec__")  # Python has a variable of this name too
        named = _entry(table, op) if isinstance(table, dict) else None
        spec = self._found(named) if named else _entry(self.names, f"{op}TestSpec")
        if getattr(spec, "golden", None) is None:
            raise ArgumentError(
                f"{self.path}: it has no golden function for {op}, in __golden__['kernel'], in "
                "__spec__, or in a class whose name ends in TestSpec"
            )
        hook = self._resolved(getattr(spec, "customize_inputs", None)) or hook
        passed_over = tuple(name for name in _NOT_OBEYED if getattr(spec, name, None))
        return Functions(self._resolved(spec.golden), hook, passed_over)

    def call(
        self, function: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        """With the keywords that it takes. A failure names the script's line."""
        with _running(self.path):
            return function(*inputs, **_accepted(function, len(inputs), keywords))

    def _kernels(self, table: str) -> Mapping[str, Any]:
        found = self.names.get(table)
        kernels = found.get("kernel") if isinstance(found, dict) else None
        return kernels if isinstance(kernels, dict) else {}

    def _found(self, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        with _running(self.path):
            return self.names[given] if given in self.names else pkgutil.resolve_name(given)

    def _resolved(self, given: Any) -> Any:
        """From a function, its name, or a class whose instances can be called."""
        found = self._found(given)
        with _running(self.path):
            return found() if inspect.isclass(found) else found


def load_golden_script(path: Path) -> GoldenScript:
    note_read(path)
    if not path.is_file():
        raise ArgumentError(f"{path}: the golden script must be a Python file, but there is none")
    return _loaded(path, script_sources(path))


def script_sources(path: Path) -> bytes:
    """Its text, and that of the neighbours which it may import."""
    return b"".join(each.read_bytes() for each in (path, *sorted(path.parent.glob("*.py"))))


@cache
def _loaded(path: Path, sources: bytes) -> GoldenScript:
    with _running(path):
        return GoldenScript(path, runpy.run_path(str(path), run_name=f"gelite_script_{path.stem}"))


@contextmanager
def _running(path: Path) -> Iterator[None]:
    """What the script prints must not end up in a report. Its neighbours are forgotten afterwards,
    as another script may have others of the same names."""
    known = set(sys.modules)
    sys.path.insert(0, str(path.parent))
    try:
        with redirect_stdout(sys.stderr), np.errstate(all="ignore"):
            yield
    except (Exception, SystemExit) as error:
        raise ArgumentError(f"{path}: the script failed{failure_in(path, error)}") from error
    finally:
        sys.path.remove(str(path.parent))
        for name in set(sys.modules) - known:
            if Path(vars(sys.modules[name]).get("__file__") or "/").parent == path.parent:
                del sys.modules[name]


def _entry(table: Mapping[Any, Any], name: str) -> Any:
    wanted = name.replace("_", "").lower()
    return next(
        (x for key, x in table.items() if str(key).replace("_", "").lower() == wanted), None
    )


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return (
            []
            if isinstance(function, np.ufunc)
            else [*inspect.signature(function).parameters.values()]
        )
    except (TypeError, ValueError):  # a function of C
        return []


def input_names(function: Callable[..., Any]) -> list[str]:
    return [x.name for x in _parameters(function) if x.kind <= x.POSITIONAL_OR_KEYWORD]


def _accepted(
    function: Callable[..., Any], count: int, keywords: Mapping[str, Any]
) -> dict[str, Any]:
    parameters, fed = _parameters(function), input_names(function)[:count]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    names = {each.name for each in parameters}
    return {k: x for k, x in keywords.items() if k not in fed and (takes_any or k in names)}
