"""What `Graph.run` promises."""

import gc
import signal
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends import CPU
from gelite.graph.run.cache import PLANS_KEPT
from gelite.graph.run.schedule import Schedule
from gelite.graph.run.walk import run_operation, walk
from tests.graph.support import (
    calls_made,
    const,
    data,
    example,
    floats,
    load,
    net_output,
    op,
    write,
)


@pytest.fixture
def scaled(tmp_path):
    """(2x)² + 2x, with the nodes in reverse order."""
    return load(
        tmp_path,
        net_output("sum:0"),
        op("sum", "Add", "square:0", "a/b:c:0"),
        op("square", "Square", "a/b:c:0"),
        op("a/b:c", "Mul", "two:-1", "x:0", "two:0", T=0, tvm_magic="ignored"),
        const("two", 2),
        data("x", (-1,)),
    )


def test_nodes_in_any_order_with_control_edges_and_odd_names(scaled, backend):
    assert scaled.run({"x": floats(1, 3)})["output0"].tolist() == [6, 42]
    assert dict(scaled.inputs) == {"x": gelite.TensorSpec((-1,), "float32")}
    assert dict(scaled.outputs) == {"output0": gelite.TensorSpec((-1,), "float32")}


def test_fetch_adds_tensors_under_the_names_given(scaled):
    results = scaled.run({"x": [1]}, fetch=["a/b:c:0", "square", "x:0", "two:0"])
    assert {name: x.tolist() for name, x in results.items()} == {
        "output0": [6], "a/b:c:0": [2], "square": [4], "x:0": [1], "two:0": 2
    }  # fmt: skip


def test_every_tensor_of_a_model_can_be_fetched_with_passes_on():
    model, feeds, _ = example("bert")
    graph, seen = gelite.load(model), {}

    def keep(visit):
        seen.update({f"{visit.node.name}:{i}": x for i, x in enumerate(visit.outputs)})

    walk(graph, feeds, keep, dead_nodes=True)
    results = graph.run(feeds, fetch=seen)
    assert len(seen) > 160
    for name, wanted in seen.items():
        np.testing.assert_allclose(results[name], wanted, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feeds": {}}, r"input 'x' \(float32, shape \(-1,\)\) is not fed"),
        ({"feeds": {"x": [1], "y": [1]}}, "no input 'y'; its inputs are: 'x'"),
        ({"feeds": {"x": np.ones(2)}}, "node 'x' must be float32, got float64"),
        ({"feeds": {"x": [[1]]}}, r"node 'x' must have shape \(-1,\), got \(1, 1\)"),
        ({"feeds": [floats(1)]}, "feeds must map input names to arrays"),
        ({"fetch": ["sqare:0"]}, "no tensor 'sqare:0'; did you mean 'square:0'"),
        ({"fetch": ["square:1"]}, "node 'square' has 1 outputs"),
        ({"fetch": [3]}, "fetch must be a list of names"),
        ({"passes": ["fold"]}, "no pass 'fold'; the passes are: dead_nodes"),
        ({"seed": np.array([1, 2])}, "seed must be an int"),
        ({"observer": []}, "observer must be a function"),
    ],
)
def test_bad_arguments_are_refused(scaled, arguments, message):
    with pytest.raises(gelite.Error, match=message):
        scaled.run(**{"feeds": {"x": [1]}, **arguments})


@pytest.mark.parametrize("passes", [True, False])
def test_results_belong_to_the_caller(backend, passes):
    builder = gelite.GraphBuilder()
    x = builder.input("x", (2, 3), "float32")
    y = ops.Softmax(x)
    constant = builder.constant(floats(7))
    outputs = [
        y,
        y,
        ops.Reshape(y, [6]),
        ops.Reshape(ops.Softmax(y), [6]),
        ops.Identity(x),
        constant,
    ]
    graph, fed = builder.build(outputs), np.zeros((2, 3), np.float32)
    first = list(graph.run({"x": fed}, passes=passes).values())
    kept = [array.copy() for array in first]
    second = list(graph.run({"x": np.eye(2, 3, dtype=np.float32)}, passes=passes).values())
    for index, array in enumerate(first):
        np.testing.assert_array_equal(array, kept[index])
        assert array.flags.writeable
        others = [fed, *first[:index], *second]
        assert not any(np.shares_memory(array, other) for other in others)


def test_shapes_that_depend_on_fed_values(backend):
    builder = gelite.GraphBuilder()
    count = builder.input("count", (), "int32")
    axes = builder.input("axes", (1,), "int32")
    grid = ops.Reshape(ops.Cast(ops.Range(0, count, 1), dst_type="float32"), [2, -1])
    left, right = ops.SplitV(ops.ReduceSum(grid, axes), [1, -1], 0, num_split=2)
    graph = builder.build(ops.Neg(ops.Abs(left)), right)
    for feeds, wanted in [((6, [0]), [[-3], [5, 7]]), ((4, [1]), [[-1], [5]])]:
        results = graph.run(dict(zip(graph.inputs, feeds, strict=True)))
        assert [x.tolist() for x in results.values()] == wanted
    with pytest.raises(gelite.Error, match=r"^node 'Reshape': Reshape: (?!Reshape)"):
        graph.run({"count": 5, "axes": [0]})


def test_steps_of_a_kind_share_the_plans_for_shapes_that_depend_on_data():
    builder = gelite.GraphBuilder()
    places = ops.NonZero(builder.input("x", (-1,), "float32"))
    for step in (1, 1, 1, 10):
        places = ops.Adds(places, value=step)
    graph = builder.build(places)
    with mock.patch.object(type(CPU), "plan", autospec=True, side_effect=type(CPU).plan) as plan:
        for x, wanted in [([1, 0, 1], [13, 15]), ([0, 1, 0, 1], [14, 16])]:
            assert graph.run({"x": x}, passes=[])["output0"].ravel().tolist() == wanted
    planned = [call.args[1] for call in plan.call_args_list]
    assert [x.attrs["value"] for x in planned if x.operator.name == "Adds"] == [1, 10]


def test_an_error_in_the_data_names_the_node(backend):
    builder = gelite.GraphBuilder()
    graph = builder.build(ops.GatherV2(floats(1, 2), builder.input("i", (1,), "int32"), 0))
    with pytest.raises(gelite.Error, match=r"^node 'GatherV2': GatherV2: .*5"):
        graph.run({"i": [5]})
    assert graph.run({"i": [1]})["output0"].tolist() == [2]


def test_layouts_come_from_descriptors(tmp_path):
    x = np.random.default_rng(0).normal(size=(1, 3, 4, 5)).astype(np.float32)
    for layout in ("NCHW", "NHWC"):
        node = op("lrn", "LRN", "x:0", depth_radius=1)
        node.input_desc.add(layout=layout)
        graph = load(tmp_path, data("x", x.shape), node, net_output("lrn:0"))
        wanted = ops.LRN(x, depth_radius=1, data_format=layout)
        np.testing.assert_array_equal(graph.run({"x": x})["output0"], wanted)


def test_ports_are_found_by_name_whatever_their_order(tmp_path):
    names = {"_input_name_key": ("concat_dim", "x0", "x1"), "_input_name_value": (0, 2, 1)}
    joined = op("joined", "ConcatV2", "axis:0", "b:0", "a:0", N=2, **names)
    nodes = [const("a", [1]), const("b", [2]), const("axis", 0, "int32")]
    assert load(tmp_path, *nodes, joined, net_output("joined:0")).run()["output0"].tolist() == [
        1,
        2,
    ]


def test_a_node_gets_the_generation_that_its_attributes_fit(tmp_path):
    g, p = np.random.default_rng(0).normal(size=(2, 2, 3, 4)).astype(np.float32)
    nodes = [const("g", g), const("p", p), const("one", 1)]
    nodes += [op("old", "SoftmaxGradExt", "g:0", "p:0", "one:0")]
    nodes += [op("new", "SoftmaxGradExt", "g:0", "p:0", "one:0", axes=0)]
    old, new = load(tmp_path, *nodes, net_output("old:0", "new:0")).run().values()
    np.testing.assert_allclose(old, g * p - (g * p).sum(-1, keepdims=True) * p, atol=1e-5)
    np.testing.assert_allclose(new, g * p - (g * p).sum(0, keepdims=True) * p, atol=1e-5)


def test_softmax_from_old_onnx_is_joint_from_its_axis_on(tmp_path):
    node = op("y", "FrameworkOp", "x:0", original_type="SoftmaxV2", axes=(1,), need_fusion=1)
    graph = load(tmp_path, data("x", (3, 2, 4)), node, net_output("y:0"))
    assert (graph.run({"x": np.zeros((3, 2, 4), np.float32)})["output0"] == 1 / 8).all()


def test_inputs_follow_their_index_and_weights_take_them_away(tmp_path):
    nodes = [data("w", (1,), index=1), data("x", (1,), index=0), data("b", (1,), index=2)]
    path = write(tmp_path, *nodes, op("y", "Sub", "x:0", "w:0"), net_output("y:0"))
    assert list(gelite.load(path).inputs) == ["x", "w", "b"]
    graph = gelite.load(path, weights={"w": floats(3), "unused": floats(0)})
    assert graph.run({"x": [5], "b": [0]})["output0"].tolist() == [2]
    with pytest.raises(gelite.Error, match=r"node 'w' must have shape \(1,\), got \(2,\)"):
        gelite.load(path, weights={"w": floats(3, 4)})
    with pytest.raises(gelite.Error, match=r"none of the weights \('model.w'\)"):
        gelite.load(path, weights={"model.w": floats(3)})


def test_threads_share_one_graph():
    model, feeds, _ = example("mlp")
    ((name, x),) = feeds.items()
    batches = [{name: x * scale} for scale in range(4)]
    wanted = [gelite.load(model).run(batch)["output0"] for batch in batches]
    graph, interval = gelite.load(model), sys.getswitchinterval()

    def all_equal(index):
        results = (graph.run(batches[index])["output0"] for _ in range(200))
        return all(np.array_equal(result, wanted[index]) for result in results)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(all_equal, range(4)))
    finally:
        sys.setswitchinterval(interval)


def test_a_set_of_shapes_is_planned_once_and_few_plans_are_kept():
    builder = gelite.GraphBuilder()
    graph = builder.build(ops.Neg(builder.input("x", (-1,), "float32")))
    with mock.patch.object(Schedule, "bind", autospec=True, side_effect=Schedule.bind) as bind:
        for size in (1, 2, 1, 2, *range(3, 3 + PLANS_KEPT), 1):
            graph.run({"x": np.zeros(size, np.float32)})
    planned = [tuple(call.args[1][:1]) for call in bind.call_args_list if not call.kwargs["chain"]]
    assert (planned.count((2,)), planned.count((1,))) == (1, 2)


def test_changing_shapes_leak_no_memory():
    builder = gelite.GraphBuilder()
    graph = builder.build(ops.Softmax(ops.Softmax(builder.input("x", (-1,), "float32"))))

    def held_after(sizes):
        for size in sizes:
            graph.run({"x": np.zeros(size, np.float32)})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(range(1, 20))
    tracemalloc.start()
    try:
        before = held_after(range(20, 120))
        assert held_after(range(120, 320)) - before < 50_000
    finally:
        tracemalloc.stop()


def chain(length):
    nodes = [op(f"n{i + 1}", ("Neg", "Abs")[i % 2], f"n{i}:0") for i in range(length)]
    return [net_output(f"n{length}:0"), *reversed(nodes), data("n0", (1,))]


def fan_of_broadcasts(width):
    inputs = [data(f"x{i}", (1,)) for i in range(width)]
    wide = [op(f"w{i}", "BroadcastTo", f"x{i}:0", "shape:0") for i in range(width)]
    total = op("sum", "AddN", *(f"w{i}:0" for i in range(width)), N=width)
    return [*inputs, const("shape", [2], "int32"), *wide, total, net_output("sum:0")]


def chain_beside_a_chain_of_scalars(length):
    """An Add may write over its first input only if the second is no view of that."""
    nodes = [data("x0", (64, 128)), data("s0", (1,)), net_output(f"x{length}:0")]
    for i in range(length):
        nodes += [op(f"s{i + 1}", "Neg", f"s{i}:0"), op(f"y{i}", "Softmax", f"x{i}:0")]
        nodes.append(op(f"x{i + 1}", "Add", f"y{i}:0", f"s{i + 1}:0"))
    return nodes


def wide_split(width):
    split = op("parts", "SplitD", "x:0", split_dim=0, num_split=width)
    return [data("x", (width,)), split, net_output(*(f"parts:{i}" for i in range(width)))]


def open_inputs(count):
    nodes = [data(f"x{i}", (-1,)) for i in range(count)]
    nodes += [op(f"y{i}", "Softmax", f"x{i}:0") for i in range(count)]
    return [*nodes, net_output(*(f"y{i}:0" for i in range(count)))]


@pytest.mark.parametrize(
    "nodes", [chain, fan_of_broadcasts, chain_beside_a_chain_of_scalars, wide_split, open_inputs]
)
def test_work_grows_in_proportion_to_the_nodes(tmp_path, nodes):
    def load_and_run(path):
        graph = gelite.load(path)
        graph.run({name: np.ones(np.abs(x.shape), x.dtype) for name, x in graph.inputs.items()})

    _, few, many = (calls_made(load_and_run, write(tmp_path, *nodes(n))) for n in (32, 32, 320))
    assert many < 10.4 * few


@pytest.mark.slow
def test_a_chain_of_100_000_nodes(tmp_path):
    assert load(tmp_path, *chain(100_000)).run({"n0": [-2]})["output0"].tolist() == [2]


def test_an_interrupt_ends_a_run_and_leaves_the_graph_as_it_was():
    @gelite.custom_operator("Interrupted", infer=lambda x: x)
    def interrupted(x):
        if x < 0:
            signal.raise_signal(signal.SIGINT)
            time.sleep(60)
        return x

    builder = gelite.GraphBuilder()
    total = builder.variable("total", floats(0))
    graph = builder.build(
        ops.Interrupted(builder.assign(total, ops.Add(total, builder.input("x", (1,), "float32"))))
    )
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            graph.run({"x": [-5]})
    finally:
        signal.signal(signal.SIGINT, handler)
    assert graph.run({"x": [1]})["output0"].tolist() == [1]


def test_a_walk_can_replace_outputs_and_rerun_a_node(scaled):
    visits = {}

    def visit(seen):
        visits[seen.node.name] = seen
        return [floats(100)] if seen.node.name == "square" else None

    assert walk(scaled, {"x": [1]}, visit)["output0"].tolist() == [102]
    assert list(visits) == ["two", "x", "a/b:c", "square", "sum"]
    (half,) = run_operation(visits["square"].operation, [np.float16([3])])
    assert (half.dtype, half.tolist()) == (np.float16, [9])
