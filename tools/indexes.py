"""Which modules declare each operator, and which give it kernels.

`python -m tools.indexes` prints that as JSON. It needs a process in which none is imported yet.
"""

import inspect
import json
import subprocess
import sys
from collections import defaultdict
from typing import Any

from gelite.backends.cpu.runtime import direct
from gelite.core.declaration import registry
from gelite.core.system.families import import_all

_OPERATORS, _KERNELS = "gelite.ops", "gelite.backends.cpu.kernels"


def indexes() -> dict[str, str]:
    """The text of each package's index."""
    command = [sys.executable, __file__]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return {
        package: "".join(f"{key}\t{' '.join(modules)}\n" for key, modules in sorted(index.items()))
        for package, index in found.items()
    }


class _Watched(dict[str, Any]):
    """A table that notes which module was loading when each entry came."""

    def __init__(self, package: str, entries: dict[str, Any]) -> None:
        super().__init__(entries)
        self._package, self.index = package, defaultdict[str, list[str]](list)

    def __setitem__(self, label: str, entry: object) -> None:
        super().__setitem__(label, entry)
        loading = next(x for x in inspect.stack(0) if x.function == "<module>")
        module = loading.frame.f_globals["__name__"].removeprefix(f"{self._package}.")
        listed = self.index[label.rpartition(".")[2] if self._package == _OPERATORS else label]
        listed[:] = sorted({*listed, module})


if __name__ == "__main__":
    registry._operators = operators = _Watched(_OPERATORS, registry._operators)
    direct.IMPLEMENTATIONS = kernels = _Watched(_KERNELS, {})
    import_all(_OPERATORS), import_all(_KERNELS)
    print(json.dumps({_OPERATORS: operators.index, _KERNELS: kernels.index}))
