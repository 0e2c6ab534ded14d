"""Compile the kernels for an H100, without one: `python -m tests.gpu.compile_ahead [--all]`.

Operators are planned and run as usual, but Triton stops each launch after `triton.compile`. So the
kernels get the very arguments, and specialisations, that they would get on the device. The output
is JSON. It needs a process of its own, in which TRITON_INTERPRET is not set.
"""

import importlib
import json
import pkgutil
import re
import subprocess
import sys
import tempfile
from functools import partialmethod

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

import gelite
from gelite import ops
from gelite.backends import gpu
from gelite.backends.gpu.runtime import launching

# Before other modules read them: CPU tensors stand in for the device's, and are never touched.
launching.DEVICE = "cpu"

import torch  # noqa: E402

from gelite.backends.gpu.runtime import storage  # noqa: E402
from gelite.verify.samples import SAMPLERS, Draw  # noqa: E402
from tests.gpu.support import LABELS, Fixed, dtypes_of, run_on_gpu  # noqa: E402

storage.INTERPRETED = True
compiled = {}


class AbsentH100:
    """All that Triton asks of a driver before it launches."""

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_instead(kernel, *arguments, run, warmup, **options):
    binary = run(kernel, *arguments, warmup=True, **options)
    assert binary.asm["cubin"]
    compiled.setdefault(f"{kernel.fn.__module__}.{kernel.__name__}", []).append(binary)


def defined_kernels():
    names = (module.name for module in pkgutil.walk_packages(gpu.__path__, f"{gpu.__name__}."))
    return sorted(
        f"{module}.{name}"
        for module in names
        for name, value in vars(importlib.import_module(module)).items()
        if isinstance(value, triton.JITFunction) and name.endswith("_kernel")
    )


def compile_samples(thorough):
    for index, label in enumerate(LABELS):
        dtypes = dtypes_of(label)
        draws = [Draw(index, dtypes[index % len(dtypes)])]
        if thorough:  # Triton compiles a size of 1 as a constant, which the interpreter does not
            draws += [Draw(seed, dtype) for seed, dtype in enumerate(dtypes)]
            draws += [Fixed(seed, dtypes[0], (1, 1)) for seed in range(2)]
        for draw in draws:
            run_on_gpu(label, SAMPLERS[label].draw(draw))


def binary_of(run):
    """The one kernel that `run` starts."""
    before = {name: len(binaries) for name, binaries in compiled.items()}
    run()
    return next(each[-1] for name, each in compiled.items() if len(each) > before.get(name, 0))


def bytes_spilled(run):
    """The stack of a thread, which holds only what the registers could not."""
    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(binary_of(run).asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


def spills_on_ragged_rows():
    x = torch.empty(64, 10_001)
    return {
        "Softmax": bytes_spilled(lambda: ops.Softmax(x)),
        "SoftmaxGrad": bytes_spilled(lambda: ops.SoftmaxGrad(x, x)),
        "CrossEntropy": bytes_spilled(lambda: ops.SoftmaxCrossEntropyWithLogits(x, x)),
    }


def bytes_loaded(run):
    """How many bytes of global memory the kernel's code can read."""
    binary = binary_of(run)
    loads = re.findall(r"ld\.global\S*?(?:\.v(\d))?\.b(\d+)", binary.asm["ptx"])
    return (
        sum(int(count or 1) * int(bits) // 8 for count, bits in loads)
        * 32
        * binary.metadata.num_warps
    )


def compile_other_paths():
    """What the first sample of each operator leaves out. Returns the bytes read for a row."""
    row, wide, one = torch.empty(64, 4096), torch.empty(2, 40_001), torch.empty(1, 1)
    ops.Softmax(wide.half())
    ops.LogSoftmax(one)
    ops.LayerNormGrad(wide, wide, wide[:, :1], wide[:, :1], wide[0])
    ops.LayerNormGrad(row, row, row[:, :1], row[:, :1], row[0])
    ops.FusedBatchNormV2(torch.empty(4, 5, 6, 64).bfloat16(), row[0, :64], row[0, :64])
    ops.BinaryCrossEntropy(row, row)
    ops.Dropout(row, training=True)
    for dtype in (np.int32, np.int64):
        ops.RandomUniformInt([9], dtype(1), dtype(2))
    return {
        "Softmax": bytes_loaded(lambda: ops.Softmax(row)),
        "SoftmaxGrad": bytes_loaded(lambda: ops.SoftmaxGrad(row, row)),
        "LayerNorm": bytes_loaded(lambda: ops.LayerNormV4(row, [4096])),
    }


def install():
    triton.runtime.driver.set_active(AbsentH100())
    triton.JITFunction.run = partialmethod(compile_instead, run=triton.JITFunction.run)


if __name__ == "__main__":
    install()
    compile_samples(thorough="--all" in sys.argv)
    with gelite.use_backend("gpu"):
        report = {"loaded": compile_other_paths(), "spilled": spills_on_ragged_rows()}
    json.dump({"defined": defined_kernels(), "compiled": sorted(compiled), **report}, sys.stdout)
