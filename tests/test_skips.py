"""CI's refusal of skips does refuse."""

import os
import subprocess
import sys

from tests.support import ROOT


def test_only_an_expected_skip_passes(tmp_path):
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('not_there')")
    (tmp_path / "test_cases.py").write_text(
        "import pytest\n"
        "def test_expected(): pytest.skip('needs a CUDA device')\n"
        "def test_unexpected(): pytest.skip('the weights did not download')\n"
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "tests.skips",
        "--continue-on-collection-errors",
    ]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": ""}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 failed, 1 skipped, 1 error" in done.stdout
