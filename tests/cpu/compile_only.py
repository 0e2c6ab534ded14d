"""Compile the kernels of some operators for the target in the environment, and run nothing.

    python -m tests.cpu.compile_only [OPERATOR...]

Prints the ELF machine number of the code and how many kernels there were.
"""

import ctypes
import struct
import sys
from contextlib import contextmanager, suppress
from unittest import mock

from gelite.backends.cpu.runtime import compiler, threads
from gelite.core.declaration.registry import lookup, operators
from gelite.core.dtypes import DEVICE_FLOATS
from gelite.eager.functions import function_of
from gelite.verify.samples import SAMPLERS, Draw
from gelite.verify.warmup import warmable


class Compiled(Exception):
    """Raised where a kernel would have run."""


@contextmanager
def compiling_only():
    """Yields a list that gets the ELF machine number of each kernel."""
    machines = []

    def link(code):
        machines.append(struct.unpack_from("<H", code, 18)[0])
        return 1

    with (
        mock.patch.object(compiler, "load", link),
        mock.patch.object(threads.Job, "run", side_effect=Compiled),
    ):
        threads._native(threads._work, ctypes.c_int64)
        yield machines


def main(names):
    chosen = list(map(lookup, names)) or operators(fused=True)
    with compiling_only() as machines:
        for label, dtype in warmable(chosen, DEVICE_FLOATS[:2]):
            for seed in range(4):
                with suppress(Compiled):
                    function_of(lookup(label))(**SAMPLERS[label].draw(Draw(seed, dtype)))
    print(*set(machines), len(machines))


if __name__ == "__main__":
    main(sys.argv[1:])
