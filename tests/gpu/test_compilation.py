"""Every kernel compiles for sm_90, which needs no GPU."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT

pytest.importorskip("torch")
pytest.importorskip("triton")


@pytest.mark.parametrize("options", [[], pytest.param(["--all"], marks=pytest.mark.slow)], ids=str)
def test_every_kernel_compiles_reads_a_row_once_and_spills_nothing(options):
    command = [sys.executable, "-m", "tests.gpu.compile_ahead", *options]
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    report = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    assert report["compiled"] == report["defined"]
    row = 4096 * 4
    assert report["loaded"] == {"Softmax": row, "SoftmaxGrad": 2 * row, "LayerNorm": row}
    assert report["spilled"] == {"Softmax": 0, "SoftmaxGrad": 0, "CrossEntropy": 0}
