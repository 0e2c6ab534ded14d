"""The CPU backend: Numba kernels with explicit vectors, on a team of threads."""

from gelite.core.call import Call
from gelite.core.plan import Plan


def plan(call: Call) -> Plan | None:
    return None
