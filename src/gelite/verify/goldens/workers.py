"""Where cases run: in this process, in local ones, or on a Dask cluster."""

import importlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    ProcessPoolExecutor,
    wait,
)
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from gelite.core.errors import ArgumentError, Error, UnsupportedError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_CONNECT_SECONDS = 10


def run_all(
    function: Callable[[_Task], _Result], tasks: Iterable[_Task], jobs: int, scheduler: str | None
) -> Generator[_Result, None, None]:
    """The results in any order. Few tasks are under way at once, which bounds the memory."""
    if scheduler is None and jobs == 1:
        yield from map(function, tasks)
        return
    waiting = iter(tasks)
    with _cluster(scheduler) if scheduler else _processes(jobs) as (executor, width):
        running = {executor.submit(function, task) for task in islice(waiting, 2 * width)}
        while running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            running |= {executor.submit(function, task) for task in islice(waiting, len(done))}
            yield from (future.result() for future in done)


@contextmanager
def _processes(jobs: int) -> Iterator[tuple[Executor, int]]:
    others = set(multiprocessing.active_children())
    executor = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield executor, jobs
    except BrokenExecutor:
        raise Error("a worker process died, perhaps for lack of memory; try fewer jobs") from None
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.terminate()  # a case under way must not delay Ctrl-C
        executor.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise UnsupportedError("a scheduler needs Dask: install gelite[dask]") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ArgumentError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
            yield client.get_executor(pure=False), sum(client.nthreads().values())
        except (distributed.KilledWorker, CancelledError, TimeoutError) as error:
            raise Error(f"the Dask cluster at {address} stopped working: {error!r}") from None
