"""A process's first answer: what it imports, what it compiles, and that it is the later ones'."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.runtime import compiler, disk_cache, loader
from gelite.backends.cpu.runtime.launch import Launch, kernel
from gelite.backends.cpu.simd import target
from gelite.graph.run.cache import RUNS_BEFORE_CHAINING
from tests.support import ROOT

FIRST_ANSWER = """
import sys, numpy as np, gelite
graph = gelite.load(f"{sys.argv[1]}/model.{sys.argv[2]}")
graph.run(dict(np.load(f"{sys.argv[1]}/inputs.npz")))
print(*(name for name in ("numba", "llvmlite", "gelite.ops.optim") if name in sys.modules))
"""


@pytest.mark.parametrize(("name", "kind"), [("resnet", "onnx"), ("bert", "air"), ("mlp", "air")])
def test_the_kernels_that_came_compiled_give_a_first_answer(tmp_path, name, kind):
    if not (target.LEVEL and disk_cache.entries(disk_cache.SHIPPED)):
        pytest.skip("this install has no compiled kernels")
    command = [sys.executable, "-c", FIRST_ANSWER, ROOT / "examples" / name, kind]
    env = {**os.environ, "GELITE_CACHE_DIR": str(tmp_path)}
    imported = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert not imported.split(), "after an edit of a kernel, run `make kernels`"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("way", ["_load_directly", "_load_with_llvm"])
def test_both_loaders_reach_constants_and_the_c_library(monkeypatch, way):
    if way == "_load_directly" and not (target.IS_X86 and sys.platform == "linux"):
        pytest.skip("it is for x86-64 Linux")
    table = np.arange(5.0) + 2

    @kernel
    def powers(start, stop, x):
        for i in range(start, stop):
            x[i] = table[i] ** x[i] + 0.25

    monkeypatch.setattr(compiler, "load", getattr(loader, way))
    x = np.full(5, 1.5)
    powers.over(5)(x).run()
    np.testing.assert_allclose(x, table**1.5 + 0.25)


@pytest.mark.parametrize("rows", [3, 3000])
def test_a_first_run_with_makeshift_plans_gives_the_bits_of_later_ones(monkeypatch, rows):
    builder = gelite.GraphBuilder()
    x = builder.input("x", (rows, 7), "float32")
    mixed = ops.Maximum(ops.Mul(ops.Tanh(ops.Add(x, 0.3)), x), ops.Neg(x))
    picked = ops.GatherV2(ops.Transpose(mixed, [1, 0]), ops.ArgMaxV2(x, 1), 0)
    graph = builder.build(ops.ReduceSum(picked, [0]), ops.Cast(mixed, dst_type="int64"), mixed)
    feeds = {"x": np.random.default_rng(0).normal(size=(rows, 7)).astype("f4") * 9}
    feeds["x"][0, :2] = 0.0, -0.0
    asked = []  # first for the whole chain, and then for each link
    compiled = property(lambda launch: asked.append(launch) or len(asked) > 1)
    monkeypatch.setattr(Launch, "is_compiled", compiled)
    first, *later = (graph.run(feeds) for _ in range(RUNS_BEFORE_CHAINING + 2))
    assert len(asked) == (6 if rows > 3 else 0)
    assert [x.tobytes() for x in first.values()] == [x.tobytes() for x in later[-1].values()]
