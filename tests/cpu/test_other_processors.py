"""The vector layer on processors other than this one. `make test-portability` goes further."""

import os
import platform
import subprocess
import sys

import pytest

from gelite.backends.cpu.simd.target import HAS_AVX2
from tests.support import ROOT

X86_64, AARCH64 = 62, 183
pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="cross-compiles from x86-64"
)
TARGETS = {
    "arm": (AARCH64, {"GELITE_TARGET_TRIPLE": "aarch64-unknown-linux-gnu", "NUMBA_CPU_NAME": ""}),
    "avx512": (X86_64, {"NUMBA_CPU_NAME": "skylake-avx512"}),
}


def run(*arguments, **environment):
    env = {name: value for name, value in {**os.environ, **environment}.items() if value}
    done = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "names", [("LogSoftmax", "Tanh"), pytest.param((), marks=pytest.mark.slow, id="all")]
)
def test_kernels_compile(target, names):
    machine, environment = TARGETS[target]
    found, count = map(int, run("tests.cpu.compile_only", *names, **environment).split())
    assert found == machine
    assert count >= 6


def test_conversions_and_short_spans_without_avx():
    tests = "tests/cpu/test_simd.py", "-k", "half or narrowing or short"
    assert " passed" in run("pytest", "-q", *tests, NUMBA_CPU_NAME="generic")


def on_arm(model):
    return TARGETS["arm"][1] | {"NUMBA_CPU_NAME": model}


@pytest.mark.parametrize(
    ("dtype", "instruction", "environment"),
    [
        ("bfloat16", "vdpbf16ps", {"NUMBA_CPU_NAME": "znver4"}),
        pytest.param("int8", "sdot", on_arm("neoverse-n1"), marks=pytest.mark.slow),
        pytest.param("int8", "{vex}", {"NUMBA_CPU_NAME": "alderlake"}, marks=pytest.mark.slow),
        pytest.param("int8", "vpdpbusd", {"NUMBA_CPU_NAME": "znver4"}, marks=pytest.mark.slow),
        pytest.param("int8", "vpmaddwd", {"NUMBA_CPU_NAME": "znver3"}, marks=pytest.mark.slow),
        pytest.param("int8", ".8h", on_arm("cortex-a72"), marks=pytest.mark.slow),
    ],
)
def test_products_compile_to_the_dot_product_instruction(dtype, instruction, environment):
    assert run("tests.cpu.product_assembly", dtype, **environment).count(instruction) >= 24


@pytest.mark.parametrize("model", ["haswell", pytest.param("generic", marks=pytest.mark.slow)])
def test_integer_products_without_vnni(model):
    if model == "haswell" and not HAS_AVX2:
        pytest.skip("the processor lacks AVX2")
    tests = "tests/ops/matmul/test_words.py", "-k", "extreme"
    assert " passed" in run("pytest", "-q", *tests, NUMBA_CPU_NAME=model)
