"""What a compiled library must survive: forks, concurrent callers, and a cache in any state."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.runtime import disk_cache
from gelite.backends.cpu.runtime.launch import Scratch, kernel
from gelite.backends.cpu.simd.system import atomic_add, atomic_load

SOFTMAX = """
import logging, numpy as np, gelite
logging.basicConfig(level=logging.INFO, format="%(message)s")
print(gelite.ops.Softmax(np.float32([0, 0, 0, 0])).tolist())
"""
QUARTERS = "[0.25, 0.25, 0.25, 0.25]\n"


def start(script, **environment):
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
    racers = [start(SOFTMAX, GELITE_CACHE_DIR=tmp_path) for _ in range(6)]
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


def test_a_changed_constant_in_a_shared_module_is_noticed(tmp_path):
    package = shutil.copytree(Path(gelite.__file__).parent, tmp_path / "gelite")
    script = """
        import numpy as np, gelite
        one, zero = np.float32([1]), np.float32([0])
        print(gelite.ops.LayerNormBetaGammaBackprop(one, one, zero, zero, shape_gamma=[1])[0][0])
    """
    assert float(finish(start(script, PYTHONPATH=tmp_path))[0]) == pytest.approx(1e6)
    shared = package / "ops" / "layer_norm.py"
    shared.write_text(shared.read_text().replace("np.float32(1e-12)", "np.float32(0.25)"))
    assert float(finish(start(script, PYTHONPATH=tmp_path))[0]) == 2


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
