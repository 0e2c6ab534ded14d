"""Importing the modules that fill a table as they load, so that nobody keeps a list of them."""

import importlib
import importlib.util
import pkgutil
from functools import cache


@cache
def import_all(name: str) -> bool:
    """Import a module, or a package and everything in it. False if there is none of that name."""
    if importlib.util.find_spec(name) is None:
        return False
    for module in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", [])):
        import_all(f"{name}.{module.name}")
    return True
