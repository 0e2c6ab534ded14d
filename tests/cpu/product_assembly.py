"""Print the assembly of a matrix product's kernels for the target in the environment.

python -m tests.cpu.product_assembly DTYPE
"""

import sys
from unittest import mock

import llvmlite.binding as llvm
import numpy as np

from gelite import ops
from gelite.backends.cpu.runtime import compiler, disk_cache, threads
from gelite.core.dtypes import as_dtype


def main(dtype):
    def print_assembly(machine, module):
        print(machine.emit_assembly(module))
        return b""

    x = np.ones((9, 9), as_dtype(dtype))
    with (
        mock.patch.object(llvm.TargetMachine, "emit_object", print_assembly),
        mock.patch.multiple(disk_cache, read=lambda *_: None, write=lambda *_: None),
        mock.patch.object(compiler, "load", lambda code: 1),
        mock.patch.object(threads.Job, "run"),
    ):
        ops.MatMulV2(x, x)


if __name__ == "__main__":
    main(sys.argv[1])
