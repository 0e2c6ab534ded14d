"""Valid arguments for every operator, drawn at random.

They are the cases that `gelite golden --op` proposes and that the generic tests run. Each module
here serves the family of the same name in `gelite.ops`.
"""

import importlib
import pkgutil

from gelite.verify.samples.drawing import SAMPLERS, Draw, Sampler, sampler

__all__ = ["SAMPLERS", "Draw", "Sampler", "sampler"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
