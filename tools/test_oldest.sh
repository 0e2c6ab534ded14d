#!/usr/bin/env bash
# Install the oldest release of each dependency that pyproject.toml allows, and test what uses them.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${1:-python3}

"$python" -m venv --clear .venv-oldest
"$python" >.venv-oldest/pins.txt <<'END'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    for requirement in tomllib.load(file)["project"]["dependencies"]:
        print("{}=={}".format(*re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()))
END
.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/pins.txt --editable . \
    hypothesis onnxruntime pytest
.venv-oldest/bin/pytest -q tests/cli tests/core tests/formats/test_{case,graph,tensor}_files.py \
    tests/formats/onnx/test_files.py
.venv-oldest/bin/pytest -q tests/graph/test_samples.py -k bundled
