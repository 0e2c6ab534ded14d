"""Time gelite and its peers, each in a process of its own, case by case in turn."""

import argparse
import importlib.util
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Collection
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import gelite
from benchmarks import report, worker
from benchmarks.case import Case
from benchmarks.cases import all_cases
from benchmarks.report import Result
from benchmarks.worker import Timing

_SETTLE_SECONDS = 0.05  # for the last library's threads to stop spinning


class Workers:
    def __init__(self, threads: int, seconds: float) -> None:
        self._threads = threads
        self._seconds = seconds
        self._connections: dict[str, Connection] = {}

    def time(self, library: str, case: Case) -> Timing | str:
        if library not in self._connections:
            context = multiprocessing.get_context("spawn")
            self._connections[library], far_end = context.Pipe()
            arguments = (library, self._threads, far_end)
            context.Process(target=worker.serve, args=arguments, daemon=True).start()
        time.sleep(_SETTLE_SECONDS)
        self._connections[library].send((case.name, self._seconds))
        return self._connections[library].recv()


def measure(case: Case, workers: Workers, libraries: Collection[str]) -> Result:
    ours = workers.time("gelite", case)
    if isinstance(ours, str):
        sys.exit(f"gelite failed on {case.name}: {ours}")
    peers = {}
    for library in (name for name in case.peers if name in libraries):
        theirs = workers.time(library, case)
        if isinstance(theirs, str):
            print(f"  {library} cannot run {case.name}: {theirs[:100]!r}", file=sys.stderr)
        elif not _agree(case, ours.digest, theirs.digest):
            print(f"  {library} DISAGREES on {case.name}, and is left out", file=sys.stderr)
        else:
            peers[library] = theirs.seconds
    return Result(
        case.group,
        case.operator,
        case.dtype,
        case.label,
        ours.seconds,
        peers,
        ours.bytes_moved,
        ours.share_of_copy,
    )


def _agree(case: Case, ours: np.ndarray, theirs: np.ndarray) -> bool:
    tolerance = case.tolerance or (2e-2 if "16" in case.dtype else 1e-3)
    return ours.shape == theirs.shape and np.allclose(
        ours, theirs, rtol=0, atol=tolerance * np.abs(ours).max(initial=0)
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex that case names must hold")
    parser.add_argument("--peers", default="torch,tensorflow,onnxruntime,numpy,faiss,cv2")
    parser.add_argument("--threads", type=int, default=gelite.get_num_threads())
    parser.add_argument("--seconds", type=float, default=0.25, help="for each case and library")
    parser.add_argument("--list", action="store_true", help="only name the cases")
    parser.add_argument("--docs", type=Path, help="rewrite the table and chart in this folder")
    options = parser.parse_args()

    cases = [case for name, case in all_cases().items() if re.search(options.pattern, name)]
    if options.list:
        print("\n".join(case.name for case in cases))
        return
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they can slow NumPy's BLAS threefold
        os.environ.pop(name, None)
    libraries = [
        name for name in options.peers.split(",") if name and importlib.util.find_spec(name)
    ]
    workers = Workers(options.threads, options.seconds)
    results = []
    for case in cases:
        results.append(measure(case, workers, libraries))
        print(report.line(results[-1]), flush=True)
    print(*report.summary(results), sep="\n")
    if options.docs:
        report.write_docs(results, options.docs, options.threads)


if __name__ == "__main__":
    main()
