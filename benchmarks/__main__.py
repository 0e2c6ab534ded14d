"""Time gelite and its peers, each in a process of its own, case by case in turn."""

import argparse
import importlib.util
import multiprocessing
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import gelite
from benchmarks import manual, report, worker
from benchmarks.case import SAMPLED, Case
from benchmarks.cases import all_cases
from benchmarks.report import Result

_ROUNDS = 3  # short turns spread a shared machine's moods evenly over the libraries
_HOPELESS = 3  # a peer this many times slower than the fastest gets no further turn
_SETTLE_SECONDS = 0.06  # for the last library's threads to stop spinning


class Workers:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._connections: dict[str, Connection] = {}

    def ask(self, library: str, request: str | float) -> Any:
        if library not in self._connections:
            context = multiprocessing.get_context("spawn")
            self._connections[library], far_end = context.Pipe()
            arguments = (library, self._threads, far_end)
            context.Process(target=worker.serve, args=arguments, daemon=True).start()
            far_end.close()
        self._connections[library].send(request)
        return self._connections[library].recv()


def measure(case: Case, workers: Workers, libraries: Collection[str], seconds: float) -> Result:
    ours = workers.ask("gelite", case.name)
    if isinstance(ours, str):
        sys.exit(f"gelite failed on {case.name}: {ours}")
    digest, bytes_moved = ours
    peers = [x for x in case.libraries if x in libraries and _fit(case, workers, x, digest)]
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    close = peers
    rounds = 1 if case.group == SAMPLED else _ROUNDS
    for _ in range(rounds):
        for library in ["gelite", *close]:
            time.sleep(_SETTLE_SECONDS)
            for kind, samples in workers.ask(library, seconds / _ROUNDS).items():
                times[library, kind] += samples
        best = {name: min(times[name, "call"]) for name in close}
        close = [name for name in close if best[name] < _HOPELESS * min(best.values())]
    quartile = {key: float(np.quantile(samples, 0.25)) for key, samples in times.items()}
    return Result(
        case.group,
        case.operator,
        case.dtype,
        case.label,
        quartile["gelite", "call"],
        {name: quartile[name, "call"] for name in peers},
        bytes_moved,
        quartile["gelite", "copy"] / quartile["gelite", "out"] if case.memory_bound else None,
    )


def _fit(case: Case, workers: Workers, library: str, digest: np.ndarray) -> bool:
    """Whether a peer can run the case, and gets gelite's result."""
    theirs = workers.ask(library, case.name)
    if isinstance(theirs, str):
        print(f"  {library} cannot run {case.name}: {theirs[:100]!r}", file=sys.stderr)
        return False
    if not (agrees := _agree(case, digest, theirs[0])):
        print(f"  {library} DISAGREES on {case.name}, and is left out", file=sys.stderr)
    return agrees


def _agree(case: Case, ours: np.ndarray, theirs: np.ndarray) -> bool:
    tolerance = case.tolerance or (2e-2 if "16" in case.dtype else 1e-3)
    return ours.shape == theirs.shape and np.allclose(
        ours,
        theirs,
        rtol=0,
        atol=tolerance * np.abs(ours[np.isfinite(ours)]).max(initial=0),
        equal_nan=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regex for the names or groups of cases"
    )
    parser.add_argument("--peers", default=",".join(report.PEERS))
    parser.add_argument("--threads", type=int, default=gelite.get_num_threads())
    parser.add_argument("--seconds", type=float, default=0.18, help="for each case and library")
    parser.add_argument("--list", action="store_true", help="only name the cases")
    parser.add_argument("--docs", type=Path, help="put the figures into the manual, in this folder")
    options = parser.parse_args()

    cases = [
        case
        for name, case in all_cases().items()
        if re.search(options.pattern, f"{name} {case.group}")
    ]
    if options.list:
        print("\n".join(case.name for case in cases))
        return
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they can slow NumPy's BLAS threefold
        os.environ.pop(name, None)
    # Peers keep their freed memory, as gelite does, and do not touch fresh pages on each call.
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_="4000000000")
    libraries = [
        name
        for name in options.peers.split(",")
        if name and importlib.util.find_spec(worker.package_of(name))
    ]
    workers = Workers(options.threads)
    results = []
    for case in cases:
        results.append(measure(case, workers, libraries, options.seconds))
        print(report.line(results[-1]), flush=True)
    print(*report.summary(results), sep="\n")
    if options.docs:
        manual.update(results, options.docs, options.threads)


if __name__ == "__main__":
    main()
