"""The operators, as functions: `ops.Softmax(x, axis=[-1])`.

Each module here declares one family, with every operator's shape rule and reference beside it.
"""

import importlib as _importlib
import pkgutil as _pkgutil

from gelite.core.namespaces import serve as _serve
from gelite.core.operator import Generation as _Generation

for _module in _pkgutil.iter_modules(__path__):
    _importlib.import_module(f"{__name__}.{_module.name}")

_serve(globals(), _Generation.MAIN)
