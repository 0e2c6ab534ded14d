"""Importing the modules that fill a table as they load, so that nobody keeps a list of them."""

import importlib
import importlib.util
from functools import cache
from pathlib import Path

INDEX_FILE = "index.tsv"


@cache
def import_all(name: str) -> bool:
    """Import a module, or a package and everything in it. False if there is none of that name."""
    import pkgutil

    if importlib.util.find_spec(name) is None:
        return False
    for module in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", [])):
        import_all(f"{name}.{module.name}")
    return True


@cache
def import_for(package: str, key: str) -> bool:
    """Import those of the package's modules that enter `key` in its table. False if its index,
    which `make generate` writes, has none."""
    modules = _index(package).get(key, "").split()
    for module in modules:
        importlib.import_module(f"{package}.{module}")
    return bool(modules)


@cache
def _index(package: str) -> dict[str, str]:
    text = (Path(importlib.import_module(package).__path__[0]) / INDEX_FILE).read_text("ascii")
    return dict(line.split("\t") for line in text.splitlines())
