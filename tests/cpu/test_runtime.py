"""What a compiled library must survive: forks, concurrent callers, and a cache in any state."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.runtime import disk_cache
from gelite.backends.cpu.runtime.fingerprint import fingerprint
from gelite.backends.cpu.runtime.launch import Scratch, kernel
from gelite.backends.cpu.simd import Static, atomic_add, atomic_load, inline

SOFTMAX = """
import logging, numpy as np, gelite
logging.basicConfig(level=logging.INFO, format="%(message)s")
print(gelite.ops.Softmax(np.float32([0, 0, 0, 0])).tolist())
"""
QUARTERS = "[0.25, 0.25, 0.25, 0.25]\n"


def start(script, **environment):
    if "GELITE_CACHE_DIR" in environment:
        environment.setdefault("GELITE_SHIPPED_KERNELS", 0)
    env = {k: str(v) for k, v in {**os.environ, **environment}.items() if v is not None}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True)


def finish(process):
    try:
        out, err = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out, err


def compiled(log):
    return sorted(line.split()[1] for line in log.splitlines() if line.startswith("compiling"))


def test_import_and_help_do_not_load_the_heavy_libraries():
    script = """
        import sys, gelite.cli
        sys.argv[1:] = ["--help"]
        try:
            gelite.cli.main()
        finally:
            print("loaded:", {"numba", "llvmlite", "torch", "triton"} & set(sys.modules))
    """
    assert finish(start(script))[0].endswith("loaded: set()\n")


def test_cache_survives_a_race_and_damage(tmp_path):
    racers = [start(SOFTMAX, GELITE_CACHE_DIR=tmp_path) for _ in range(3)]
    outcomes = [finish(racer) for racer in racers]
    assert {out for out, _ in outcomes} == {QUARTERS}
    assert {name for _, log in outcomes for name in compiled(log)} == {"launch", "softmax_rows"}
    assert len(list(tmp_path.iterdir())) == 2

    (entry,) = tmp_path.glob("softmax_rows*")
    entry.write_bytes(entry.read_bytes()[:-100])
    for expected in (["softmax_rows"], []):
        out, log = finish(start(SOFTMAX, GELITE_CACHE_DIR=tmp_path))
        assert (out, compiled(log)) == (QUARTERS, expected)


def test_works_without_a_writable_cache(tmp_path):
    home = tmp_path / "a file, in which no folder can be made"
    home.touch()
    assert (
        finish(start(SOFTMAX, HOME=home, XDG_CACHE_HOME=None, GELITE_CACHE_DIR=None))[0] == QUARTERS
    )


def test_only_an_edit_that_a_kernel_rests_on_compiles_it_again(tmp_path):
    package = shutil.copytree(Path(gelite.__file__).parent, tmp_path / "gelite")

    def after_editing(path, old, new):
        source = (package / path).read_text()
        assert old in source
        (package / path).write_text(source.replace(old, new, 1))
        out, log = finish(start(SOFTMAX, PYTHONPATH=tmp_path, GELITE_CACHE_DIR=tmp_path / "cache"))
        assert out == QUARTERS
        return compiled(log)

    shared = "backends/cpu/kernels/groups.py"
    assert after_editing(shared, "", "") == ["launch", "softmax_rows"]
    assert after_editing(shared, "\nSUM_BLOCK =", "\nUNUSED = 1\nSUM_BLOCK =") == []
    assert after_editing(shared, "SUM_BLOCK = 512", "SUM_BLOCK = 256") == ["softmax_rows"]


def test_the_key_follows_globals_closures_and_modules_but_not_lines():
    def key(source="def f(x):\n return helper(x) + shared.STEP", *, factor=2, step=1):
        shared = ModuleType("shared")
        shared.STEP = step
        namespace = {"helper": inline(lambda x: x * factor), "shared": shared}
        exec(source, namespace)
        return fingerprint(namespace["f"])

    assert key() == key("\n\ndef f(x):\n # moved\n return helper(x) + shared.STEP")
    edited = key("def f(x):\n return helper(x) - shared.STEP")
    assert len({key(), edited, key(factor=3), key(factor=2.0), key(step=np.arange(9999))}) == 5


def test_a_fork_while_another_thread_compiles(tmp_path):
    script = """
        import logging, os, signal, threading, time, numpy as np
        from gelite import ops
        x, compiling, handler = np.ones((4, 4), "f4"), threading.Event(), logging.Handler()
        handler.emit = lambda record: compiling.set()
        logging.basicConfig(level=logging.INFO, handlers=[handler])
        threading.Thread(target=ops.Softmax, args=(x,)).start()
        compiling.wait()
        time.sleep(0.2)
        if not (child := os.fork()):
            signal.alarm(150)
            os._exit(int(ops.Softmax(x)[0, 0] != 0.25))
        print(os.waitpid(child, 0)[1])
    """
    assert finish(start(script, GELITE_CACHE_DIR=tmp_path))[0] == "0\n"


def test_a_disabled_jit_is_refused_and_leaves_the_reference(tmp_path):
    script = """
        import numpy as np, gelite
        with gelite.use_backend("reference"):
            print(gelite.ops.Softmax(np.float32([0, 0, 0, 0])).tolist())
        for _ in range(2):
            try:
                gelite.ops.Softmax(np.float32([0]))
            except gelite.Error as error:
                print("NUMBA_DISABLE_JIT" in str(error))
    """
    out, _ = finish(start(script, NUMBA_DISABLE_JIT=1, GELITE_CACHE_DIR=tmp_path))
    assert out == QUARTERS + "True\nTrue\n"


def test_a_full_cache_drops_its_oldest_entries_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("GELITE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "_MAX_ENTRIES", 4)
    (tmp_path / "notes.txt").touch()
    for age in range(5):
        disk_cache.write(f"k{age}", "key", b"code")
        os.utime(next(tmp_path.glob(f"k{age}-*")), (age, age))
    assert [disk_cache.read(f"k{age}", "key") for age in range(5)] == [None] * 2 + [b"code"] * 3
    assert (tmp_path / "notes.txt").exists()


def test_forked_workers_finish_with_the_parents_result():
    script = """
        import multiprocessing, numpy as np, gelite
        x = np.random.default_rng(0).random((1000, 1000), np.float32)
        expected = gelite.ops.Softmax(x)
        def same(_):
            return bool((gelite.ops.Softmax(x) == expected).all())
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(same, range(4)))
    """
    assert finish(start(script, GELITE_NUM_THREADS=4))[0] == "[True, True, True, True]\n"


def test_concurrent_callers_get_the_serial_results(set_threads):
    set_threads(2)
    inputs = np.random.default_rng(0).random((4, 300, 256), np.float32)

    def normalized(x):
        return ops.LayerNorm(x, x[0], x[1], begin_norm_axis=1, begin_params_axis=1).y.tobytes()

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda x: {normalized(x) for _ in range(200)}, inputs))
    assert seen == [{normalized(x)} for x in inputs]


@kernel
def _count_visits(start, stop, visits, scratch):
    for item in range(start, stop):
        scratch[0] = item
        atomic_add(visits, scratch[0], 1)


@pytest.mark.parametrize("threads", [1, 2, 9])
def test_every_item_is_visited_once(threads, set_threads):
    set_threads(threads)
    visits = np.zeros(1001, np.int64)
    for _ in range(50):
        _count_visits.over(1001, cost=1e6)(visits, Scratch(visits.dtype, 1)).run()
    assert set(visits.tolist()) == {50}


class Actions(NamedTuple):
    first: int
    stride: int


class Affine(NamedTuple):
    x: Any
    steps: Actions
    scale: float
    bias: Any
    negated: bool
    function: Any
    power: Any
    staging: Any


@inline
def _doubled(value):
    return 2 * value


@inline
def _biased(value, bias):
    return value if bias is None else value + bias[0]


@kernel
def _affine(start, stop, y, affine, last):
    for i in range(start, stop):
        affine.staging[0] = affine.x[affine.steps.first + i * affine.steps.stride] ** affine.power
        value = _biased(affine.function(affine.staging[0]) * affine.scale, affine.bias)
        y[i] = (-value if affine.negated else value) + last


@pytest.mark.parametrize(
    ("bias", "negated", "expected"), [(None, False, [101, 109]), (np.ones(1), True, [98, 90])]
)
def test_a_record_reaches_a_kernel_with_every_kind_of_field(bias, negated, expected):
    x, y = np.arange(5.0), np.zeros(2)
    affine = Affine(x, Actions(1, 2), 0.5, bias, negated, _doubled, Static(2), Scratch(x.dtype, 1))
    _affine.over(2)(y, affine, 100).run()
    assert y.tolist() == expected


@kernel
def _meet(start, stop, arrived, met):
    atomic_add(arrived, 0, 1)
    for _ in range(10**10):
        if atomic_load(arrived, 0) == 2:
            met[start] = 1
            break


def test_a_worker_wakes_and_runs_beside_the_caller(set_threads):
    set_threads(2)
    for _ in range(2):
        arrived, met = np.zeros(1, np.int64), np.zeros(2, np.int64)
        _meet.over(2, cost=1e6)(arrived, met).run()
        assert met.tolist() == [1, 1]
        threading.Event().wait(0.05)  # long enough for the worker to fall asleep
