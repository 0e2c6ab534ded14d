"""Where tasks run: in this process, in local ones, or on a Dask cluster."""

import asyncio
import importlib
import multiprocessing
import operator
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from multiprocessing import connection
from typing import Any, TypeVar

from gelite.core.errors import ArgumentError, Error, UnsupportedError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 30  # for a lost worker to be replaced
_POLL_SECONDS = 2


def run_all(
    function: Callable[[_Task], _Result], tasks: Iterable[_Task], jobs: int, scheduler: str | None
) -> Generator[_Result, None, None]:
    """The results in any order. Few tasks are under way at once, which bounds the memory."""
    if scheduler is not None:
        yield from _on_cluster(function, iter(tasks), scheduler)
    elif jobs > 1:
        yield from _in_processes(function, iter(tasks), jobs)
    else:
        yield from map(function, tasks)


def _in_processes(
    function: Callable[[_Task], _Result], tasks: Iterator[_Task], jobs: int
) -> Iterator[_Result]:
    """Each worker has a pipe of its own, which closes when it dies. ProcessPoolExecutor shares
    one, and waits for ever for the rest of a result whose worker was killed while sending it."""
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        busy, first = [], list(islice(tasks, jobs))
        for _ in first:
            ours, theirs = context.Pipe()
            busy.append(stack.enter_context(ours))
            with theirs:
                worker = context.Process(target=_serve, args=(function, theirs))
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)  # a case under way must not delay Ctrl-C
        try:
            for pipe, task in zip(busy, first, strict=True):
                pipe.send(task)
            while busy:
                ready = connection.wait(busy)
                for pipe in [each for each in busy if each in ready]:
                    result = pipe.recv()
                    if following := list(islice(tasks, 1)):
                        pipe.send(following[0])
                    else:
                        busy.remove(pipe)
                    yield result
        except (EOFError, OSError):
            raise Error(
                "a worker process died, perhaps for lack of memory; try fewer jobs"
            ) from None


def _serve(function: Callable[[Any], Any], pipe: connection.Connection) -> None:
    _follow_parent()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(function(pipe.recv()))


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _on_cluster(
    function: Callable[[_Task], _Result], tasks: Iterator[_Task], address: str
) -> Iterator[_Result]:
    with _cluster(address) as client:
        # Sent once, and kept by the workers: it may hold a model.
        with warnings.catch_warnings(action="ignore"):  # of its size
            shared = client.submit(pickle.loads, pickle.dumps(function), pure=False)

        def submit(task: _Task) -> Future[_Result]:
            # Not Dask's executor, which breaks if a worker is lost just as its result arrives.
            remote = client.submit(operator.call, shared, task, pure=False)
            return asyncio.run_coroutine_threadsafe(_fetched(remote), client.loop.asyncio_loop)

        running = set(map(submit, islice(tasks, 2 * sum(client.nthreads().values()) or 1)))
        while running:
            done, running = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
            if not done:
                client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            running |= set(map(submit, islice(tasks, len(done))))
            yield from (future.result() for future in done)


async def _fetched(remote: Awaitable[_Result]) -> _Result:
    return await remote


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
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
            client.wait_for_workers(1, timeout=2 * _WORKER_SECONDS)
            yield client
        except TimeoutError:
            raise Error(f"the Dask cluster at {address} has no worker") from None
        except (
            distributed.KilledWorker,
            distributed.comm.CommClosedError,
            CancelledError,
        ) as error:
            raise Error(f"the Dask cluster at {address} stopped working: {error!r}") from None
