"""The guard pages on which the memory tests rely do catch a stray access."""

import signal
import subprocess
import sys

import pytest

from tests.support import ROOT

SCRIPT = """
from tests.guarded import *
x = guarded_copy(np.ones(5, np.float32), {placement!r}, writable=False)
ctypes.{access}
"""


@pytest.mark.parametrize(
    ("placement", "access"),
    [
        ("end", "string_at(x.ctypes.data + 20, 1)"),
        ("start", "string_at(x.ctypes.data - 1, 1)"),
        ("end", "memset(x.ctypes.data, 0, 1)"),
    ],
)
def test_a_stray_access_kills_the_process(placement, access):
    script = SCRIPT.format(placement=placement, access=access)
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert -done.returncode in (signal.SIGSEGV, signal.SIGBUS)
