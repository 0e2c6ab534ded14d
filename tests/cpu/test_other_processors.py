"""The vector layer on processors other than this one. `make test-portability` goes further."""

import os
import platform
import subprocess
import sys

import pytest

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
