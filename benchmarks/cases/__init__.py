"""The cases: each module here has a generator `cases()`. It imports no peer at its top."""

import importlib
import pkgutil

from benchmarks.case import Case


def all_cases() -> dict[str, Case]:
    modules = (
        importlib.import_module(m.name)
        for m in pkgutil.walk_packages(__path__, f"{__name__}.")
        if not m.ispkg
    )
    return {case.name: case for module in modules for case in module.cases()}
