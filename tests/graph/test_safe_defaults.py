"""What a loaded graph must survive, or refuse, under default settings."""

import os
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.graph.support import const, data, example, floats, load, net_output, op, write
from tests.support import run_command

COUNT = 1 << 19


@pytest.mark.parametrize(
    "source", ["beside the model", "weights.npz", "weights.safetensors", "dict"]
)
def test_weights_that_change_after_loading_change_nothing(tmp_path, source):
    from gelite.formats.tensors.tensor_files import write_tensors

    ones, path = np.ones(COUNT, np.float32), tmp_path / source
    node, weights = data("w", (COUNT,)), {"w": ones}
    if source == "beside the model":
        ones.tofile(path)
        node, weights = op("w", "FileConstant", shape=(COUNT,), dtype=0, file_path=source), None
    elif source != "dict":
        write_tensors(path, weights)
        weights = path
    nodes = [
        data("at", (), "int64"),
        const("axis", 0, "int64"),
        op("y", "GatherV2", "w:0", "at:0", "axis:0"),
    ]
    graph = load(tmp_path, node, *nodes, net_output("y:0"), weights=weights)
    ones[:] = 2
    path.write_bytes(b"")
    assert graph.run({"at": COUNT - 1})["output0"] == 1


def stepping_session():
    builder = gelite.GraphBuilder()
    k, v = (builder.input(name, (64, 128), "float32") for name in "kv")
    new_k = ops.Add(k, 1.0)
    place = ops.Add(
        builder.input("token", (), "int64"),
        ops.Cast(ops.ReduceMax(new_k, [0, 1]), dst_type="int64"),
    )
    new_v = ops.Add(v, ops.GatherV2(np.ones((9, 128), "f4"), place, 0))
    return builder.build(new_k, new_v).session({"k": "output0", "v": "output1"})


def test_a_session_whose_run_failed_half_way_must_be_reset():
    session = stepping_session()
    session.run({"token": 0})
    saved = session.state()
    with pytest.raises(gelite.Error, match="must lie in"):
        session.run({"token": 99})
    for use in (session.state, lambda: session.run({"token": 0})):
        with pytest.raises(gelite.Error, match=r"call reset\(\)"):
            use()
    session.reset(saved)
    session.run({"token": 0})
    assert [x.max() for x in session.state().values()] == [2, 2]


def test_a_session_goes_on_after_a_run_that_was_refused_before_it_began():
    session = stepping_session()
    with pytest.raises(gelite.Error, match="is not fed"):
        session.run({})
    session.run({"token": 0})
    assert [x.max() for x in session.state().values()] == [1, 1]


@pytest.mark.parametrize(
    ("type", "inputs", "attrs", "refused"),
    [
        ("SoftmaxV2", 1, {"axis": 0}, True),
        ("SoftmaxV2", 1, {"axes": (0,), "axis": 0}, False),
        ("Relu", 1, {"negative_slope": 0.25}, True),
        ("LeakyRelu", 1, {"alpha": 0.25}, True),
        ("LeakyRelu", 1, {"alpha": 0.25, "negative_slope": 0.25}, False),
        ("MatMul", 2, {"transpose_a": True}, True),
        ("MatMul", 2, {"transpose_a": False, "T": 1}, False),
        ("Add", 2, {"activation": "relu"}, True),
        ("Add", 2, {"made_by": "my exporter"}, False),
    ],
)
def test_an_undeclared_attribute_that_could_change_the_result(
    tmp_path, type, inputs, attrs, refused
):
    nodes = data("x", (2, 2)), op("y", type, *["x:0"] * inputs, **attrs), net_output("y:0")
    if refused:
        with pytest.raises(gelite.UnsupportedError, match="could change the result"):
            load(tmp_path, *nodes)
    else:
        assert load(tmp_path, *nodes).run({"x": np.eye(2, dtype="f4")})["output0"].shape == (2, 2)


def test_a_collective_runs_only_if_its_group_is_known_to_have_one_rank(tmp_path):
    feeds, total = (
        {"x": floats(1, 2)},
        op("sum", "HcomAllReduce", "x:0", reduction="sum", group="g"),
    )
    path = write(tmp_path, data("x", (2,)), total, net_output("sum:0"))
    with pytest.raises(gelite.UnsupportedError, match=r"group 'g' is not recorded.*--single-rank"):
        gelite.load(path).run(feeds)
    assert run_command("run", path, "--random").returncode == 2
    assert run_command("run", path, "--random", "--single-rank").returncode == 0
    gelite.save(gelite.load(path, single_rank=True), tmp_path / "told.air")
    assert gelite.load(tmp_path / "told.air").run(feeds)["output0"].tolist() == [1, 2]

    def with_gather(group):
        gather = op("all", "HcomAllGather", "sum:0", rank_size=1, group=group)
        return load(tmp_path, data("x", (2,)), total, gather, net_output("all:0"))

    assert with_gather("g").run(feeds)["output0"].tolist() == [1, 2]
    with pytest.raises(gelite.UnsupportedError, match="not recorded"):
        with_gather("another").run(feeds)


def test_folding_keeps_only_the_constants_that_are_alive():
    builder = gelite.GraphBuilder()
    chain = builder.constant(np.zeros((512, 512), "f4"))
    for _ in range(60):
        chain = ops.Add(chain, 1.0)
    graph = builder.build(ops.Add(builder.input("x", (), "float32"), chain))
    tracemalloc.start()
    with gelite.use_backend("reference"):
        assert graph.run({"x": 0})["output0"].max() == 60
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20  # of 1 MiB tensors


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_a_child_that_is_forked_while_a_thread_plans_can_run_the_graph():
    planning, forked = threading.Event(), threading.Event()

    def infer(x):
        if threading.current_thread() is worker:
            planning.set()
            forked.wait(60)
        return x

    builder, worker = gelite.GraphBuilder(), None
    gelite.custom_operator("Same", infer=infer)(lambda x: x)
    graph = builder.build(ops.Same(builder.input("x", (-1,), "float32")))
    worker = threading.Thread(target=graph.run, args=({"x": floats(1)},))
    worker.start()
    planning.wait()
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(graph.run({"x": floats(1, 2)})["output0"].size)
    forked.set()
    worker.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


def test_a_graph_from_a_file_can_be_pickled(tmp_path):
    path, feeds, expected = example("mlp")
    copy = pickle.loads(pickle.dumps(gelite.load(path)))
    gelite.save(copy, tmp_path / "again.air")
    for graph in (copy, gelite.load(tmp_path / "again.air")):
        np.testing.assert_allclose(graph.run(feeds)["output0"], expected["output0"], atol=1e-5)
