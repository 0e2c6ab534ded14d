"""The process in which one library is timed."""

import importlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.case import Case, Prepared


@dataclass(frozen=True)
class Timing:
    seconds: float
    digest: np.ndarray
    bytes_moved: int
    share_of_copy: float | None = None


def serve(library: str, threads: int, connection: Connection) -> None:
    """Answer each (case name, seconds) with a `Timing`, or with why the library cannot run it."""
    import gelite
    from benchmarks.cases import all_cases

    gelite.set_num_threads(threads)
    cases = all_cases()
    module, convert = _open(library, threads)
    while request := connection.recv():
        name, seconds = request
        try:
            connection.send(_measure(cases[name], library, module, convert, seconds))
        except Exception as error:
            connection.send(f"{type(error).__name__}: {error}")


def _open(library: str, threads: int) -> tuple[Any, Callable[[Any], Any]]:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    if library in ("torch", "faiss"):  # unbound OpenMP threads can stall, which would flatter us
        os.environ.update(OMP_PROC_BIND="true", OMP_NUM_THREADS=str(threads))
    module = importlib.import_module(library)
    if library == "torch":
        module.set_num_threads(threads)
        module.set_grad_enabled(False)
        return module, module.from_numpy
    if library == "tensorflow":
        module.config.threading.set_intra_op_parallelism_threads(threads)
        return module, module.constant
    if library == "cv2":
        module.setNumThreads(threads)
    return module, lambda array: array


def _measure(
    case: Case, library: str, module: Any, convert: Callable[[Any], Any], seconds: float
) -> Timing:
    arrays = case.inputs()
    arguments = [convert(x) if isinstance(x, np.ndarray) else x for x in arrays]
    contender = case.gelite if library == "gelite" else case.peers[library]
    if library != "gelite":
        arguments.insert(0, module)
    if isinstance(contender, Prepared):
        run = contender.make(*arguments)
    else:
        run = partial(contender, *arguments)
    outputs = _as_arrays(run())
    digest = np.array(case.digest(outputs[0]), np.float64)
    moved = sum(x.nbytes for x in (*arrays, *outputs) if isinstance(x, np.ndarray))
    share = None
    if library == "gelite" and case.memory_bound:
        into = lower_quartile(partial(run, out=tuple(outputs)), seconds)
        share = _copy_seconds(moved // 2, seconds) / into
    del outputs
    return Timing(lower_quartile(run, seconds), digest, moved, share)


def _as_arrays(result: Any) -> list[np.ndarray]:
    items = result.values() if isinstance(result, dict) else result
    items = items if isinstance(result, dict | tuple | list) else [result]
    return [np.asarray(x.detach() if hasattr(x, "detach") else x) for x in items if x is not None]


def _copy_seconds(nbytes: int, seconds: float) -> float:
    """The time of a copy between used buffers, on all threads."""
    from benchmarks.copying import threaded_copy

    source, target = np.ones(nbytes // 4, np.float32), np.ones(nbytes // 4, np.float32)
    return lower_quartile(threaded_copy(source, target), seconds)


def lower_quartile(run: Callable[[], Any], seconds: float) -> float:
    """Time `run` for about `seconds`, and at least five times; very short calls go in batches."""
    run()
    batch = max(1, int(1e-4 / _time(run, 1)))
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < 5 or time.perf_counter() < deadline:
        samples.append(_time(run, batch))
    return float(np.quantile(samples, 0.25))


def _time(run: Callable[[], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls
