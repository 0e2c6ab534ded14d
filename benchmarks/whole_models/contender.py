"""One library on one model, in a process that imports no other.

`python -m benchmarks.whole_models.contender LIBRARY NAME FILE THREADS` runs the model once and
prints a digest of its answer. It then answers each line of its input: `peak` with its bytes of
memory, `repeat` with the times of some runs, and numbers with those of one run at each size.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.case import onnx_session, openvino_request
from benchmarks.whole_models.zoo import MODELS, Feeds

_TURN_SECONDS = 0.25


def _opened(library: str, file: str, threads: int) -> Callable[[Feeds], Sequence[np.ndarray]]:
    if library == "gelite":
        import gelite

        gelite.set_num_threads(threads)
        graph = gelite.load(file)
        return lambda feeds: list(graph.run(feeds).values())
    if library == "onnxruntime":
        import onnxruntime

        session = onnx_session(onnxruntime, file, threads)
        return lambda feeds: session.run(None, feeds)
    sys.modules["openvino.tools.ovc"] = None  # its converter brings a telemetry client
    import openvino

    request = openvino_request(openvino, file, threads)
    return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()


def _seconds(run: Callable[[Feeds], Any], feeds: Feeds) -> float:
    start = time.perf_counter()
    run(feeds)
    return time.perf_counter() - start


def main(library: str, name: str, file: str, threads: str) -> None:
    run, usual = _opened(library, file, int(threads)), MODELS[name].feeds(0)
    first = run(usual)[0].ravel()
    print(json.dumps(first[:: first.size // 997 + 1].tolist()), flush=True)
    for request in map(str.strip, sys.stdin):
        answer: Any
        if request == "peak":
            run(usual), run(usual)
            status = Path("/proc/self/status").read_text()  # `ru_maxrss` starts as the parent's
            answer = 1024 * int(status.partition("VmHWM:")[2].split()[0])
        elif request == "repeat":
            answer, deadline = [], time.perf_counter() + _TURN_SECONDS
            while len(answer) < 4 or time.perf_counter() < deadline:
                answer.append(_seconds(run, usual))
        else:
            feeds = [MODELS[name].feeds(int(step)) for step in request.split()]
            run(usual)  # which wakes the threads
            answer = [_seconds(run, each) for each in feeds]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
