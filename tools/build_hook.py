"""Puts the usual kernels, compiled, into a wheel or an editable install.

They are for the host's level of instructions, or for those that GELITE_BUILD_LEVELS names, with
commas between them. `none` leaves them out. They serve the version of Python that builds them.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = "src/gelite/backends/cpu/compiled"


class UsualKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, levels = Path(self.root), os.environ.get("GELITE_BUILD_LEVELS", "")
        if levels == "none":
            return
        try:
            wanted = {name for level in levels.split(",") for name in _compiled(root, level)}
        except subprocess.CalledProcessError:
            if levels:
                raise
            self.app.display_warning("The kernels will be compiled when they are first used.")
            return
        for entry in (root / _FOLDER).iterdir():
            entry.chmod(0o644) if entry.name in wanted else entry.unlink()
        (root / _FOLDER).chmod(0o755)
        build_data["artifacts"].append(f"/{_FOLDER}")


def _compiled(root: Path, level: str) -> list[str]:
    """It starts in `src`, as pip may take that folder out of any PYTHONPATH."""
    settings = {"GELITE_CACHE_DIR": str(root / _FOLDER), "GELITE_CPU_LEVEL": level}
    return subprocess.run(
        [
            sys.executable,
            "-c",
            "import runpy; runpy.run_path('../tools/usual_kernels.py')['main']()",
        ],
        cwd=root / "src",
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout.split()
