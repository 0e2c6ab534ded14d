"""The CPU backend: Numba kernels with explicit vectors, on a team of threads.

A family's kernels are in the module or package that has its name, imported when first needed.
`planning` says how to attach them to an operator, `kernels` how to launch one, `simd` how to write
one.
"""

import importlib
import importlib.util
from collections.abc import Callable
from functools import cache

from gelite.core.call import Call, flatten
from gelite.core.operator import Operator
from gelite.core.plan import Plan

# For operators that ignore their last inputs, which are often passed empty.
_INPUTS_READ = {"RotatedNMS": 2}


def plan(call: Call) -> Plan | None:
    """A plan that runs kernels, or None if the reference has to serve."""
    read = call.inputs[: _INPUTS_READ.get(call.operator.label)]
    if any(spec and spec.size == 0 for spec in (*flatten(read), *call.outputs)):
        return None
    implementation = implementation_of(call.operator)
    return implementation(call) if implementation else None


def implementation_of(operator: Operator) -> Callable[[Call], Plan | None] | None:
    if not _import_family(operator.family):
        return None
    from gelite.backends.cpu.planning import IMPLEMENTATIONS  # here, as it brings Numba with it

    return IMPLEMENTATIONS.get(operator.label)


@cache
def _import_family(family: str) -> bool:
    name = f"{__name__}.{family}"
    return bool(importlib.util.find_spec(name) and importlib.import_module(name))
