"""Five figures for each model, as the better of ONNX Runtime and OpenVINO over gelite."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import gelite
from benchmarks.onnx_files import exported
from benchmarks.whole_models.zoo import MODELS

FIGURES = ("Repeated run", "New size", "First answer", "Empty cache", "Peak memory")
_PEERS = ("onnxruntime", "openvino")
_TURNS, _SIZES_A_TURN, _STARTS = 4, 3, 2
_SETTLE_SECONDS = 0.06  # for the last library's threads to stop spinning


class Contender:
    """A process, which has given its first answer."""

    def __init__(self, library: str, name: str, file: str, **environment: str) -> None:
        module, threads = "benchmarks.whole_models.contender", str(gelite.get_num_threads())
        start = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, "-m", module, library, name, file, threads],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,
        )
        self.digest = np.array(json.loads(self._process.stdout.readline() or "[]"))
        self.first_answer = time.perf_counter() - start

    def ask(self, request: str) -> Any:
        time.sleep(_SETTLE_SECONDS)
        print(request, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def __enter__(self) -> "Contender":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def file_of(name: str) -> str:
    source = MODELS[name].source
    return hf_hub_download(*source) if source else exported("benchmarks.whole_models.exports", name)


def _starting(library: str, name: str, file: str) -> tuple[float, int]:
    """The first answer and the peak, with each library's allocator as it comes."""
    times = []
    for _ in range(_STARTS):
        with Contender(library, name, file) as contender:
            times.append(contender.first_answer)
            peak = contender.ask("peak")
    return min(times), peak


def measure(name: str, *, starts: bool) -> dict[str, list[float]]:
    """The figures of each library that gives gelite's answer."""
    file, keep_memory = (
        file_of(name),
        {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"},
    )
    with ExitStack() as stack:
        running = {"gelite": stack.enter_context(Contender("gelite", name, file))}
        ours = running["gelite"].digest
        for peer in _PEERS:
            theirs = stack.enter_context(Contender(peer, name, file, **keep_memory))
            allowed = MODELS[name].tolerance * np.abs(ours).max()
            if theirs.digest.shape == ours.shape and np.abs(theirs.digest - ours).max() <= allowed:
                running[peer] = theirs
            else:
                print(f"  {peer} DISAGREES on {name}, and is left out", file=sys.stderr)
        repeats: dict[str, list[float]] = {library: [] for library in running}
        news: dict[str, list[float]] = {library: [] for library in running}
        for turn in range(_TURNS):
            steps = range(1 + turn * _SIZES_A_TURN, 1 + (turn + 1) * _SIZES_A_TURN)
            for library, contender in running.items():
                repeats[library] += contender.ask("repeat")
                news[library] += contender.ask(" ".join(map(str, steps)))
    figures = {x: [np.quantile(repeats[x], 0.25), np.median(news[x])] for x in running}
    for library in running if starts else ():
        warm, peak = _starting(library, name, file)
        cold = warm
        if library == "gelite":
            with (
                tempfile.TemporaryDirectory() as empty,
                Contender(library, name, file, GELITE_CACHE_DIR=empty) as contender,
            ):
                cold = contender.first_answer
        figures[library] += [warm, cold, peak]
    return figures


def _cell(at: int, ours: float, ratio: float) -> str:
    own = (
        f"{ours * 1e3:.3g} ms" if at < 2 else f"{ours:.2g} s" if at < 4 else f"{ours / 1e6:.0f} MB"
    )
    return f"{ratio:.2f}x ({own})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole_models", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for the models' names")
    parser.add_argument("--runs-only", action="store_true", help="the first two figures")
    options = parser.parse_args()
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    headings = FIGURES[: 2 if options.runs_only else None]
    print("| Model |", " | ".join(headings), "|\n|---|" + "---|" * len(headings))
    table = []
    for name in (x for x in MODELS if re.search(options.pattern, x)):
        figures = measure(name, starts=not options.runs_only)
        ours = figures.pop("gelite")
        table.append(np.min(list(figures.values()), axis=0) / ours)
        cells = map(_cell, range(len(ours)), ours, table[-1])
        print(f"| {name}, {MODELS[name].size} |", " | ".join(cells), "|", flush=True)
    for title, summary in (("Geometric mean", geometric_mean), ("Worst", min)):
        cells = (f"**{summary(column):.2f}x**" for column in zip(*table, strict=True))
        print(f"| {title} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
