"""The team of threads that share a job's chunks.

Note: how a job is shared
-------------------------
A job is a kernel, its arguments, and a range of items cut into chunks. The cut depends on the job
alone, so results are the same on any number of threads. The caller offers the chunks and takes
them from the front, while workers take them from the back; with two threads, each core thus meets
the same half of an array in kernel after kernel. The caller waits only for chunks that a worker
has begun, never for a worker to wake, so a busy or missing core costs little. A second caller that
finds the team taken runs its job alone.

All of this is compiled and runs without the GIL. An idle worker spins for a moment, as the next
kernel of a graph is usually microseconds away, and then sleeps on a lock.
"""

import ctypes
import os
import threading
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from gelite.backends.cpu.runtime.compiler import function_address
from gelite.backends.cpu.simd import (
    Pointer,
    atomic_add,
    atomic_load,
    atomic_replace,
    atomic_swap,
    call_address,
    inline,
    pause,
    view,
)
from gelite.core.data.memory import ALIGNMENT
from gelite.core.dtypes import Array
from gelite.core.errors import OutOfMemoryError
from gelite.core.settings import get_num_threads

# The words of a job. The kernel's arguments follow them.
_ENTRY, _COUNT, _GRAIN, _SCRATCH_BYTES, _TEAM, _HEADER_WORDS = range(6)

# The words of the team. Those that threads fight over have a cache line each.
_MALLOC, _FREE, _YIELD, _ACQUIRE, _RELEASE, _WORKERS = range(6)
_TAKEN, _JOB, _ARRAYS, _FAILED = range(8, 12)
_UNCLAIMED = 16  # the first unclaimed chunk in the low half, and one past the last in the high
_FINISHED = 24
_SLEEPERS = 32
_SEATS = 40  # for each worker, whether it sleeps and the lock that it sleeps on

_MAX_WORKERS = 1023
_BACK = 1 << 32
_SPINS_PER_YIELD = 256
_SPINS_BEFORE_SLEEP = 16_384


@inline
def _claim(team: Pointer, from_back: bool) -> int:
    """The number of a chunk that is now this thread's, or -1."""
    chunk = -1
    while chunk < 0:
        unclaimed = atomic_load(team, _UNCLAIMED)
        first, end = unclaimed & (_BACK - 1), unclaimed >> 32
        if first >= end:
            break
        if atomic_replace(team, _UNCLAIMED, unclaimed, unclaimed + (-_BACK if from_back else 1)):
            chunk = end - 1 if from_back else first
    return chunk


@inline
def _run_chunk(job_address: int, arrays: int, scratch: int, chunk: int) -> None:
    job = view(job_address, np.int64)
    start = chunk * job[_GRAIN]
    stop = min(start + job[_GRAIN], job[_COUNT])
    aligned = (scratch + ALIGNMENT - 1) & -ALIGNMENT
    call_address(job[_ENTRY], job_address + 8 * _HEADER_WORDS, arrays, aligned, start, stop)


@inline
def _wait_a_little(team: Pointer, spins: int) -> None:
    pause()
    if spins % _SPINS_PER_YIELD == _SPINS_PER_YIELD - 1:
        call_address(team[_YIELD])  # in case the thread that we wait for shares this core


@inline
def _wake(team: Pointer, wanted: int) -> None:
    if atomic_load(team, _SLEEPERS):
        for worker in range(min(team[_WORKERS], wanted)):
            seat = _SEATS + 2 * worker
            if atomic_load(team, seat) and atomic_swap(team, seat, 0):
                atomic_add(team, _SLEEPERS, -1)
                call_address(team[_RELEASE], team[seat + 1])


def _launch(job_address: int, arrays: int) -> int:
    """Run a job to its end. Returns 1 if there was no memory for its scratch space, else 0."""
    job = view(job_address, np.int64)
    team = view(job[_TEAM], np.int64)
    chunks = (job[_COUNT] + job[_GRAIN] - 1) // job[_GRAIN]
    scratch = failed = 0
    if job[_SCRATCH_BYTES]:
        scratch = call_address(team[_MALLOC], job[_SCRATCH_BYTES] + ALIGNMENT)
        if scratch == 0:
            return 1
    if chunks > 1 and team[_WORKERS] and atomic_replace(team, _TAKEN, 0, 1):
        team[_JOB], team[_ARRAYS], team[_FINISHED], team[_FAILED] = job_address, arrays, 0, 0
        atomic_swap(team, _UNCLAIMED, chunks * _BACK)
        own = spins = 0
        chunk = _claim(team, False)
        while chunk >= 0:
            _wake(team, chunks - 1 - chunk)
            _run_chunk(job_address, arrays, scratch, chunk)
            own += 1
            chunk = _claim(team, False)
        while atomic_load(team, _FINISHED) < chunks - own:
            _wait_a_little(team, spins)
            spins += 1
        failed = team[_FAILED]
        atomic_swap(team, _TAKEN, 0)
    else:
        for chunk in range(chunks):
            _run_chunk(job_address, arrays, scratch, chunk)
    if scratch:
        call_address(team[_FREE], scratch)
    return failed


def _launch_each(table_address: int, arrays: int) -> int:
    """The table holds the address of `_launch`, the number of jobs, and where in it each starts."""
    table = view(table_address, np.int64)
    for index in range(table[1]):
        if call_address(table[0], table_address + table[2 + index], arrays):
            return 1
    return 0


def _work(team_address: int, worker: int) -> int:
    """The life of a worker."""
    team = view(team_address, np.int64)
    seat = _SEATS + 2 * worker
    scratch = capacity = spins = 0
    while worker >= 0:
        wanted = worker < atomic_load(team, _WORKERS)
        chunk = _claim(team, True) if wanted else -1
        if chunk >= 0:
            needed = view(team[_JOB], np.int64)[_SCRATCH_BYTES]
            if needed > capacity:
                call_address(team[_FREE], scratch)
                scratch = call_address(team[_MALLOC], needed + ALIGNMENT)
                capacity = needed if scratch else 0
            if needed > capacity:
                team[_FAILED] = 1
            else:
                _run_chunk(team[_JOB], team[_ARRAYS], scratch, chunk)
            atomic_add(team, _FINISHED, 1)
            spins = 0
        elif wanted and spins < _SPINS_BEFORE_SLEEP:
            _wait_a_little(team, spins)
            spins += 1
        else:
            call_address(team[_FREE], scratch)
            scratch = capacity = spins = 0
            atomic_add(team, _SLEEPERS, 1)
            atomic_swap(team, seat, 1)
            call_address(team[_ACQUIRE], team[seat + 1], 1)
    return 0


class _Team:
    """The team's memory, and the Python side of it: starting workers when they are first needed."""

    def __init__(self) -> None:
        libc, python = ctypes.CDLL(None), ctypes.pythonapi
        calloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
            ("calloc", libc)
        )
        words = _SEATS + 2 * _MAX_WORKERS
        memory = calloc(words + ALIGNMENT // 8, 8)  # never freed, as workers outlive Python objects
        self.address: int = memory + -memory % ALIGNMENT
        self._words = (ctypes.c_int64 * words).from_address(self.address)
        functions = (
            libc.malloc,
            libc.free,
            libc.sched_yield,
            python.PyThread_acquire_lock,
            python.PyThread_release_lock,
        )
        for index, function in enumerate(functions):
            self._words[index] = ctypes.cast(function, ctypes.c_void_p).value or 0
        self.forget_workers()

    def forget_workers(self) -> None:
        """Start with none, as a forked child must: the threads stayed with its parent."""
        self._words[_WORKERS:] = [0] * (len(self._words) - _WORKERS)
        self._lock = threading.Lock()
        self._started = 0
        self.size = 1

    def resize(self, size: int) -> None:
        with self._lock:
            wanted = min(size - 1, _MAX_WORKERS)
            while self._started < wanted and self._start_worker(self._started):
                self._started += 1
            self._words[_WORKERS] = min(wanted, self._started)
            self.size = size

    def _start_worker(self, worker: int) -> bool:
        python = ctypes.pythonapi
        lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", python))()
        python.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
        self._words[_SEATS + 2 * worker + 1] = lock
        thread = threading.Thread(
            target=_native(_work, ctypes.c_int64),
            args=(self.address, worker),
            name=f"gelite-{worker}",
            daemon=True,
        )
        try:
            thread.start()
        except RuntimeError:  # the system allows no more threads, so those that exist must do
            return False
        return True


@cache
def _native(function: Callable[[int, int], int], second: Any) -> Callable[[int, Any], int]:
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, second)(function_address(function, 2))


_team = _Team()
os.register_at_fork(after_in_child=_team.forget_workers)


class Job:
    """A kernel and its arguments, ready to run on a tuple of arrays.

    `words` are the kernel's entry, the items, the grain, the bytes of scratch space, and then the
    arguments. `keep` holds the arrays whose addresses are among them.
    """

    __slots__ = ("_keep", "_launch", "_shared", "_words", "address")

    def __init__(self, words: list[int], keep: Any) -> None:
        self._words = array("q", words)
        self._words.insert(_TEAM, _team.address)
        self.address = self._words.buffer_info()[0]
        self._keep = keep
        self._shared = words[_COUNT] > words[_GRAIN]
        self._launch = _native(_launch, ctypes.py_object)

    def run(self, arrays: tuple[Any, ...]) -> None:
        if self._shared and _team.size != get_num_threads():
            _team.resize(get_num_threads())
        if self._launch(self.address, arrays):
            raise _no_scratch()


def job_table(jobs: Sequence[list[Any]]) -> list[Any]:
    """The words of a `JobList`, from those of its jobs."""
    launch = ctypes.cast(_native(_launch, ctypes.py_object), ctypes.c_void_p).value  # type: ignore[arg-type]
    words = [launch, len(jobs), *[0] * len(jobs)]
    for index, job in enumerate(jobs):
        words[2 + index] = 8 * len(words)
        words += (*job[:_TEAM], _team.address, *job[_TEAM:])
    return words


class JobList:
    """Jobs that run one after the other, on the same tuple of arrays."""

    __slots__ = ("_address", "_keep", "_launch_each")

    def __init__(self, table: Array, keep: Any) -> None:
        self._address, self._keep = table.ctypes.data, (table, keep)
        self._launch_each = _native(_launch_each, ctypes.py_object)

    def run(self, arrays: tuple[Any, ...]) -> None:
        if _team.size != get_num_threads():
            _team.resize(get_num_threads())
        if self._launch_each(self._address, arrays):
            raise _no_scratch()


def _no_scratch() -> OutOfMemoryError:
    return OutOfMemoryError("there is no memory for a kernel's scratch space")
