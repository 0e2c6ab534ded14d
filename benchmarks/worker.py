"""The process in which one library is timed."""

import importlib
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.case import COMPILED, Case, Prepared
from gelite.core.dtypes import bfloat16, computable


class Contender:
    """One library's way to run a case, called once so that its result can be checked."""

    def __init__(
        self, case: Case, library: str, module: Any, convert: Callable[[Any], Any]
    ) -> None:
        arrays = case.inputs()
        arguments = [_converted(x, convert) for x in arrays]
        function = case.gelite if library == "gelite" else case.peers[package_of(library)]
        if library == COMPILED:
            module.compiler.reset()
            function = module.compile(function, dynamic=False)
        if library != "gelite":
            arguments.insert(0, module)
        prepared = isinstance(function, Prepared)
        self._runs = {
            "call": function.make(*arguments) if prepared else partial(function, *arguments)
        }
        outputs = _as_arrays(self._runs["call"]())
        self.digest = np.array(np.real(case.digest(computable(outputs[0]))), np.float64)
        self.bytes_moved = sum(x.nbytes for x in (*arrays, *outputs) if isinstance(x, np.ndarray))
        if library == "gelite" and case.memory_bound:
            from benchmarks.copying import threaded_copy

            self._runs["out"] = partial(self._runs["call"], out=tuple(outputs))
            self._runs["copy"] = threaded_copy(self.bytes_moved // 2)

    def time(self, seconds: float) -> dict[str, list[float]]:
        return {name: samples(run, seconds) for name, run in self._runs.items()}


def serve(library: str, threads: int, connection: Connection) -> None:
    """Answer a case's name with its digest and size, or with why the library cannot run it;
    answer a number of seconds with the times of that case's calls."""
    import gelite
    from benchmarks.cases import all_cases

    gelite.set_num_threads(threads)
    cases = all_cases()
    module, convert = _open(package_of(library), threads)
    contender = None
    with suppress(EOFError):
        while True:
            request = connection.recv()
            if contender and not isinstance(request, str):
                connection.send(contender.time(request))
                continue
            try:
                contender = None  # first, to free its arrays
                contender = Contender(cases[request], library, module, convert)
                connection.send((contender.digest, contender.bytes_moved))
            except Exception as error:
                connection.send(f"{type(error).__name__}: {error}")


def _open(library: str, threads: int) -> tuple[Any, Callable[[Any], Any]]:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    if library in ("torch", "faiss"):  # unbound OpenMP threads can stall, which would flatter us
        os.environ.update(OMP_PROC_BIND="true", OMP_NUM_THREADS=str(threads))
    sys.modules["openvino.tools.ovc"] = None  # its converter brings a telemetry client
    module = importlib.import_module(library)
    if library == "torch":
        module.set_num_threads(threads)
        module.set_grad_enabled(False)
        from gelite.backends.torch_views import tensor_view

        return module, tensor_view
    if library == "tensorflow":
        module.config.threading.set_intra_op_parallelism_threads(threads)
        return module, module.constant
    if library == "cv2":
        module.setNumThreads(threads)
    return module, lambda array: array


def _as_arrays(result: Any) -> list[np.ndarray]:
    items = result.values() if isinstance(result, dict) else result
    items = items if isinstance(result, dict | tuple | list) else [result]
    return [_as_array(x) for x in items if x is not None]


def _as_array(tensor: Any) -> np.ndarray:
    if str(getattr(tensor, "dtype", "")) == "torch.bfloat16":
        return tensor.detach().float().numpy().astype(bfloat16)
    return np.asarray(tensor.detach() if hasattr(tensor, "detach") else tensor)


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        return [_converted(item, convert) for item in value]
    return convert(value) if isinstance(value, np.ndarray) else value


def package_of(library: str) -> str:
    return library.partition(".")[0]


def samples(run: Callable[[], Any], seconds: float) -> list[float]:
    """The times of calls for about `seconds`, and of at least two; short calls go in batches."""
    deadline = time.perf_counter() + seconds
    times = [_time(run, 1)]
    batch = max(1, int(1e-4 / times[0]))
    while len(times) < 2 or time.perf_counter() < deadline:
        times.append(_time(run, batch))
    return times


def _time(run: Callable[[], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls
