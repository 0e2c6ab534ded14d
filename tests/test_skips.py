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
        "def test_sample(): pytest.skip('needs ../shared/gone')\n"
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "tests.skips",
        "--continue-on-collection-errors",
    ]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
        "PYTEST_ADDOPTS": "",
    }
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    failed, skipped = (2, 1) if (ROOT.parent / "shared").is_dir() else (1, 2)
    assert f"{failed} failed, {skipped} skipped, 1 error" in done.stdout
