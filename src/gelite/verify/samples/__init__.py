"""Valid arguments for every operator, drawn at random.

They are the cases that `gelite golden --op` proposes and that the generic tests run. Each module
here serves the family of the same name in `gelite.ops`.
"""

from gelite.core.system.families import import_all
from gelite.verify.samples.draw import SAMPLERS, Draw, Sampler, sampler

__all__ = ["SAMPLERS", "Draw", "Sampler", "sampler"]

import_all(__name__)
