"""One loaded graph, run again and again at many sizes, against a fresh compilation for each."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.sizes import ShapeEnv
from gelite.graph.run import cache, launch_chains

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
    assert RUNS > cache.RUNS_BEFORE_CHAINING + 1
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


def test_a_check_before_a_launch_chain_has_the_sizes_of_its_own_run(monkeypatch):
    builder, checked = gelite.GraphBuilder(), []
    other, table = (builder.input(name, (-1, WIDTH), "float32") for name in ("other", "table"))
    rows = ops.GatherV2(ops.Softmax(table), builder.input("places", (200,), "int64"), 0)
    graph = builder.build(ops.Softmax(rows), ops.Softmax(other))
    bind = launch_chains._Check.bind

    def spy(check, bindings):
        checked.append(check._specs[0].evaluated(bindings).shape)
        return bind(check, bindings)

    monkeypatch.setattr(launch_chains._Check, "bind", spy)
    for length in (300, 400):
        feeds = {"other": np.ones((900, WIDTH), "f4"), "table": np.ones((length, WIDTH), "f4")}
        for _ in range(RUNS):
            graph.run(feeds | {"places": np.full(200, length - 1)})
        with pytest.raises(gelite.Error, match="must lie in"):
            graph.run(feeds | {"places": np.full(200, length)})
    assert checked == [(300, WIDTH), (400, WIDTH)]


def test_inputs_of_any_rank_with_as_many_sizes_get_programs_of_their_own():
    builder = gelite.GraphBuilder()
    graph = builder.build(
        ops.Shape(builder.input("a", (-2,), "float32")),
        ops.Shape(builder.input("b", (-2,), "float32")),
    )
    for a, b in (((2, 3), (4,)), ((2,), (3, 4))):
        results = graph.run({"a": np.zeros(a, "f4"), "b": np.zeros(b, "f4")})
        assert [tuple(x) for x in results.values()] == [a, b]


def test_a_rule_whose_rank_follows_a_size_is_asked_again():
    @gelite.custom_operator(
        "DropOnes", infer=lambda x: x.with_shape([n for n in x.shape if n != 1])
    )
    def drop_ones(x):
        return x.squeeze()

    builder = gelite.GraphBuilder()
    graph = builder.build(ops.Shape(ops.DropOnes(builder.input("x", (-1, 3), "float32"))))
    for rows, shape in ((2, [2, 3]), (1, [3])):
        assert graph.run({"x": np.zeros((rows, 3), "f4")})["output0"].tolist() == shape


def test_equal_numbers_of_other_types_stay_apart():
    shape_env = ShapeEnv([3])
    (size,) = shape_env.inputs
    whole, real = size * 2, size * 2.0
    assert [type(shape_env.replay([5])[x.slot]) for x in (whole, real)] == [int, float]
