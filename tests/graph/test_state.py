"""Variables, inputs that are updated, and random nodes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.graph.support import const, data, floats, load, net_output, op, operators_run


def counter():
    builder = gelite.GraphBuilder()
    count = builder.variable("count", 0, "int32")
    before = ops.Identity(count)
    builder.assign(count, ops.Add(count, 1))
    return builder.build(before, ops.Identity(count))


@pytest.mark.parametrize("passes", [True, False])
def test_a_variable_keeps_what_is_assigned(passes, tmp_path):
    graph = counter()
    runs = [[int(x) for x in graph.run(passes=passes).values()] for _ in range(2)]
    assert runs == [[0, 1], [1, 2]]
    gelite.save(graph, tmp_path / "counter.air")
    assert gelite.load(tmp_path / "counter.air").run()["output1"] == 3
    graph.variables["count"] = np.int32(10)
    assert graph.run()["output1"] == 11


def test_threads_lose_no_update():
    graph = counter()
    with ThreadPoolExecutor(4) as pool:
        seen = sorted(pool.map(lambda _: int(graph.run()["output1"]), range(400)))
    assert seen == list(range(1, 401))


def test_a_process_pool_gets_a_copy_with_the_weights_and_the_state():
    builder = gelite.GraphBuilder()
    total = builder.variable("total", floats(0, 0), "float32")
    builder.assign(total, ops.Add(total, floats(1, 2)))
    graph = builder.build(
        ops.Identity(total),
        ops.RandomUniform(builder.constant([2], "int32"), dtype="float32", seed=1),
    )
    graph.run()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = pool.submit(graph.run).result(timeout=200)
    here = graph.run()
    assert there["output0"].tolist() == here["output0"].tolist() == [2, 4]
    assert there["output1"].tolist() == here["output1"].tolist()


def test_only_edges_order_reads_against_a_write(tmp_path):
    nodes = [
        op("write", "Assign", "v:0", "five:0"),
        op("unordered", "Neg", "v:0"),
        op("after", "Neg", "v:0", "write:-1"),
    ]
    rest = [
        data("v", (1,), type="Variable"),
        const("five", [5]),
        net_output("unordered:0", "after:0"),
    ]
    for order in permutations(nodes):
        results = load(tmp_path, *order, *rest, weights={"v": floats(1)}).run()
        assert [x.tolist() for x in results.values()] == [[-1], [-5]]


def test_a_graph_without_outputs_can_set_variables(tmp_path):
    nodes = [data("v", (1,), type="Variable"), const("c", [5]), op("set", "Assign", "v:0", "c:0")]
    graph = load(tmp_path, *nodes, op("init", "NoOp", "set:-1"))
    assert graph.run() == {}
    assert graph.variables["v"].tolist() == [5]


def test_a_variable_must_be_set_before_it_is_read_and_keep_its_shape(tmp_path):
    variable = data("v", (1,), type="Variable")
    with pytest.raises(gelite.Error, match="node 'v': the variable is read, but"):
        load(tmp_path, variable, op("y", "Neg", "v:0"), net_output("y:0")).run()
    with pytest.raises(gelite.Error, match=r"node 'set': Assign: value must have shape \(1,\)"):
        load(tmp_path, variable, const("c", [1, 2]), op("set", "Assign", "v:0", "c:0")).run()
    free = op("set", "Assign", "v:0", "c:0", validate_shape=False)
    graph = load(tmp_path, variable, const("c", [1, 2]), free)
    assert graph.run() == graph.run() == {}
    assert graph.variables["v"].tolist() == [1, 2]


def test_refdata_is_updated_in_the_outputs_and_not_in_the_feed(tmp_path):
    nodes = [data("cache", (1,), type="RefData"), op("neg", "Neg", "cache:0")]
    nodes += [op("set", "Assign", "cache:0", "neg:0"), net_output("cache:0", "set:-1")]
    fed = floats(4)
    assert load(tmp_path, *nodes).run({"cache": fed})["output0"].tolist() == [-4]
    assert fed.tolist() == [4]


def test_an_optimiser_updates_variables(backend):
    builder = gelite.GraphBuilder()
    state = {"var": floats(1, 2), "m": floats(0, 0), "v": floats(0, 0)}
    settings = [0.9, 0.999, 0.1, 0.01, 0.9, 0.999, 1e-8]
    variables = [builder.variable(*item) for item in state.items()]
    ops.ApplyAdamW(*variables, *settings, builder.input("grad", (2,), "float32"))
    graph = builder.build(variables[0])
    for grad in (floats(1, -1), floats(3, 2)):
        ops.ApplyAdamW(*state.values(), *settings, grad)
        np.testing.assert_array_equal(graph.run({"grad": grad})["output0"], state["var"])
    np.testing.assert_array_equal(graph.variables["m"], state["m"])


def test_random_nodes_are_neither_folded_nor_merged_and_continue_across_plans():
    builder = gelite.GraphBuilder()
    shape, attrs = builder.constant([4], "int32"), {"dtype": "float32", "seed": 1, "seed2": 2}
    graph = builder.build(ops.RandomUniform(shape, **attrs), ops.RandomUniform(shape, **attrs))
    stream = gelite.primitive("RandomUniform", **attrs)
    for options in ({}, {}, {"passes": False}, {"fetch": [shape.name]}):
        operators, results = operators_run(graph, **options)
        assert operators == ["RandomUniform"] * 2
        wanted = stream([4]).tolist()
        assert results["output0"].tolist() == results["output1"].tolist() == wanted


def test_dropout_drops_only_in_training():
    def two_dropouts():
        builder = gelite.GraphBuilder()
        x = builder.input("x", (256,), "float32")
        return builder.build(ops.Dropout(x), ops.Dropout(x))

    graph, feeds = two_dropouts(), {"x": np.ones(256, np.float32)}
    assert operators_run(graph, feeds)[0] == []
    assert (graph.run(feeds, passes=False)["output0"] == 1).all()
    first, other = graph.run(feeds, training=True, seed=7).values()
    assert set(first) == {0, 2}
    assert (first != other).any()
    assert (first != graph.run(feeds, training=True, seed=7)["output0"]).any()
    assert (first == two_dropouts().run(feeds, training=True, seed=7)["output0"]).all()
