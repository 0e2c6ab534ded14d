"""Sessions that keep caches between runs, and kernels that are launched in batches."""

from unittest import mock

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.runtime.threads import Job, JobList
from tests.graph.support import data, load, net_output, op

SLOTS, WIDTH, MANY = 40, 512, 12  # runs enough for batching to begin


def decoder(tmp_path, *more_nodes, outputs=("sum:0", "new:0")):
    nodes = [data("cache", (SLOTS, WIDTH), type="RefData"), data("row", (1, WIDTH))]
    nodes += [data("at", (1, WIDTH), "int64"), op("twice", "Softmax", "row:0")]
    nodes += [op("new", "ScatterElements", "cache:0", "at:0", "twice:0")]
    nodes += [op("sum", "MatMul", "twice:0", "new:0", transpose_x2=True), *more_nodes]
    return load(tmp_path, *nodes, net_output(*outputs))


def step(position):
    row = np.random.default_rng(position).standard_normal((1, WIDTH), np.float32)
    return {"row": row, "at": np.full((1, WIDTH), position)}


def test_a_session_gives_what_feeding_back_gives(tmp_path, backend):
    graph, cache = decoder(tmp_path), np.zeros((SLOTS, WIDTH), np.float32)
    session = graph.session()
    assert session.carried == {"cache": "output1"}
    for position in range(MANY):
        given, results = cache.copy(), graph.run({"cache": cache, **step(position)})
        np.testing.assert_array_equal(cache, given)
        cache = results.pop("output1")
        np.testing.assert_equal(session.run(step(position)), results)
    np.testing.assert_array_equal(session.state()["cache"], cache)


def test_a_step_copies_no_cache_and_comes_back_to_python_once(tmp_path):
    session = decoder(tmp_path).session()
    kept = session._state["cache"]
    for position in range(MANY):
        session.run(step(position))
    with (
        mock.patch.object(Job, "run", side_effect=AssertionError),
        mock.patch.object(JobList, "run", autospec=True, side_effect=JobList.run),
    ):
        session.run(step(MANY))
    assert session._state["cache"] is kept
    assert kept[: MANY + 1].sum() == pytest.approx(MANY + 1)


def test_a_bad_index_is_refused_inside_a_batch_before_anything_is_written(tmp_path):
    session = decoder(tmp_path).session()
    for position in range(MANY):
        session.run(step(position))
    before = session.state()
    with pytest.raises(gelite.Error, match=r"node 'new': ScatterElements: indices must lie in"):
        session.run(step(SLOTS))
    np.testing.assert_equal(session.state(), before)


def test_a_cache_that_is_also_read_as_it_was_is_not_overwritten(tmp_path):
    change = op("change", "Sub", "new:0", "cache:0")
    session = decoder(tmp_path, change, outputs=("change:0", "new:0")).session()
    for position in range(MANY):
        assert session.run(step(position))["output0"].sum() == pytest.approx(1)


def test_a_state_can_be_come_back_to(tmp_path):
    session = decoder(tmp_path).session()
    session.run(step(0))
    saved, expected = session.state(), session.run(step(1))
    session.run(step(2))
    session.reset(saved)
    np.testing.assert_equal(session.run(step(1)), expected)
    assert not saved["cache"][1].any()


def test_any_output_can_be_carried_and_may_grow():
    builder = gelite.GraphBuilder()
    past, new = builder.input("past", (-1,), "float32"), builder.input("new", (1,), "float32")
    present = ops.ConcatV2([past, new], 0, N=2)
    graph = builder.build(ops.ReduceSum(present, [0]), present)
    session = graph.session({"past": "output1"})
    assert [session.run({"new": [x]})["output0"] for x in (1, 2, 3)] == [1, 3, 6]
    for misuse, message in [
        (graph.session, "returns no RefData input"),
        (lambda: graph.session({"past": "y"}), "has no output 'y'"),
        (lambda: session.run({"new": [1], "past": [2]}), "the session keeps 'past'"),
        (lambda: session.reset({"new": [1]}), "does not keep 'new'"),
        (lambda: session.reset([1]), "state must map names to arrays"),
        (lambda: graph.session({"past": ["output1"]}), "carry must map input names"),
    ]:
        with pytest.raises(gelite.Error, match=message):
            misuse()
