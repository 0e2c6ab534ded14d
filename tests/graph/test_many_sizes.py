"""One loaded graph, run again and again at many sizes, against a fresh compilation for each."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.graph.run import executor

WIDTH = 512  # wide enough for kernels, which are what gets bound to new sizes and chained
RUNS = 12


def random_graph(seed):
    """Its tensors are [A, WIDTH] or [B, WIDTH], or have a row for each index."""
    rng, builder = np.random.default_rng(seed), gelite.GraphBuilder()
    names = [str(name) for name in rng.permutation(["a", "b", "places"])]
    specs = {
        "a": ((-1, WIDTH), "float32"),
        "b": ((-1, WIDTH), "float32"),
        "places": ((-1,), "int64"),
    }
    inputs = {name: builder.input(name, *specs[name]) for name in names}
    places, weights = inputs["places"], rng.normal(size=(WIDTH, WIDTH)).astype("f4") / 20

    def changed(x):
        steps = [
            ops.Softmax,
            ops.Tanh,
            lambda x: ops.MatMul(x, weights),
            lambda x: ops.Add(x, ops.ReduceMean(inputs["b"], [0])),
            lambda x: ops.Mul(x, ops.Cast(ops.GatherV2(ops.Shape(x), 0, 0), dst_type="float32")),
            lambda x: ops.ReverseV2(x, [0]),
        ]
        for _ in range(rng.integers(1, 4)):
            x = steps[rng.integers(len(steps))](x)
        return x

    table = changed(inputs["a"])
    rows = changed(ops.GatherV2(table, places, 0))
    spread = ops.BroadcastTo(ops.Unsqueeze(places, axes=[1]), ops.Shape(rows))
    indexed = [rows, ops.GatherElements(table, spread), ops.ScatterElements(table, spread, rows)]
    return builder.build(changed(indexed[seed % 3]), changed(inputs["b"]))


@pytest.mark.parametrize("seed", range(6))
def test_every_run_is_as_the_first_of_a_fresh_graph(seed):
    assert RUNS > executor._RUNS_BEFORE_CHAINING + 1
    rng, graph = np.random.default_rng(seed), random_graph(seed)
    for _ in range(6):
        a, b = rng.choice([2, 40, 130, 300, 450], 2, replace=False) + rng.integers(9, size=2)
        places = rng.permutation(a)[: rng.integers(1, a + 1)]
        places[0] = a - 1 if a - 1 not in places else places[0]
        feeds = {
            "a": rng.random((a, WIDTH), "f4"),
            "b": rng.random((b, WIDTH), "f4"),
            "places": places,
        }
        expected = random_graph(seed).run(feeds)
        for run in range(RUNS):
            for name, result in graph.run(feeds).items():
                np.testing.assert_array_equal(result, expected[name], strict=True)
            if run % 2:
                bad = np.r_[places[1:], rng.choice([a, a + 1000, -a - 1])]
                with pytest.raises(gelite.Error, match="must lie in"):
                    graph.run(feeds | {"places": bad})
