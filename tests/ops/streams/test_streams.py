"""TimeBatch and AutoBatch, fed by hand, from an iterator, and from a live source."""

import asyncio
import pickle
import runpy
from contextlib import aclosing, suppress
from functools import partial

import numpy as np
import pytest

import gelite
from gelite import Message
from tests.support import RECORDED, ROOT

auto_batch = partial(gelite.primitive, "AutoBatch")
time_batch = partial(gelite.primitive, "TimeBatch")
NEVER = 10**9  # a timeout that no test waits for


def values(batches):
    return [batch.tensors[0].tolist() for batch in batches]


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


@pytest.mark.parametrize("stride", range(5))
@pytest.mark.answers("AutoBatch")
def test_windows_match_tensorflow(stride):
    node = auto_batch(batch_size=4, slide_stride=stride, padding=True)
    with np.load(RECORDED / "search.npz") as recorded:
        assert values(node.batches(range(11))) == recorded[f"windows_4_{stride}"].tolist()


def test_a_sliding_window_drains_one_timeout_at_a_time():
    node = auto_batch(batch_size=3, slide_stride=1, timeout=10, padding=True)
    batches = list(node.batches([1, 2, 3, 4]))
    assert values(batches) == [[1, 2, 3], [2, 3, 4], [3, 4, 0], [4, 0, 0]]
    assert [(batch.count, batch.time) for batch in batches] == [(3, 0), (3, 0), (2, 10), (1, 20)]


def test_the_timeout_counts_from_the_step_that_opens_a_batch():
    node = auto_batch(batch_size=9, timeout=10)
    assert node.push(1, time=5) == node.push(2, time=14) == []
    assert (node.deadline, node.held) == (15, 2)
    assert values(node.push(3, time=15)) == [[1, 2]]
    assert node.push(4, time=24) == []
    assert values(node.advance(25)) == [[3, 4]]
    assert (node.advance(1000), node.deadline) == ([], None)
    node.push(5)
    assert node.deadline == 1010


def test_a_full_batch_lets_the_next_step_restart_the_timer():
    node = auto_batch(batch_size=2, timeout=10)
    node.push(1, time=0)
    assert values(node.push(2, time=4)) == [[1, 2]]
    node.push(3, time=8)
    assert node.advance(17) == []
    assert values(node.finish()) == [[3]]
    assert node.push(4, time=0) == []


def test_flags_ride_along_but_do_not_flush():
    node = auto_batch(batch_size=2)
    assert node.push(1, eos=True) + node.finish() == []
    (batch,) = node.push(2, start=3, end=4, seg=True)
    assert (batch.start, batch.end, batch.eos, batch.seg) == (3, 4, False, True)


def test_each_input_is_batched_from_a_copy():
    node, buffer = auto_batch(batch_size=2), np.zeros(2, np.float16)
    node.push(buffer, np.uint8(7))
    buffer += 1
    frames, ids = node.push(buffer, np.uint8(8))[0].tensors
    np.testing.assert_array_equal(frames, np.float16([[0, 0], [1, 1]]), strict=True)
    np.testing.assert_array_equal(ids, np.uint8([7, 8]), strict=True)


@pytest.mark.parametrize(
    ("step", "message"),
    [((), "got none"), ((1, 2), "1 tensors in every"), (([1],), "shape"), ((0.5,), "be int32")],
)
def test_a_failed_step_starts_afresh(step, message):
    node = auto_batch(batch_size=2, timeout=10)
    node.push(1)
    with pytest.raises(gelite.Error, match=f"^AutoBatch: .*{message}"):
        node.push(*step, time=5)
    assert (node.push(2, time=8), node.deadline) == ([], 18)
    assert values(node.push(3)) == [[2, 3]]


def test_a_batch_that_was_due_survives_a_failed_step():
    node = auto_batch(batch_size=2, timeout=10)
    node.push(1)
    with pytest.raises(gelite.Error):
        node.push(time=10)
    assert values(node.advance(10)) == [[1]]


@pytest.mark.parametrize(
    "wrong",
    [{"time": 4}, {"time": np.nan}, {"time": np.inf}, {"time": "6"}, {"start": -1}, {"eos": "no"}],
)
def test_a_malformed_call_changes_nothing(wrong):
    node = auto_batch(batch_size=2)
    node.push(1, time=5)
    with pytest.raises(gelite.Error, match=f"^AutoBatch: {next(iter(wrong))} must"):
        node.push(9, **wrong)
    with pytest.raises(gelite.Error, match=r"^AutoBatch: x must"):
        node.push(object())
    assert values(node.push(2)) == [[1, 2]]


def test_a_node_can_be_saved_midway():
    node = auto_batch(batch_size=2)
    node.push(1)
    assert values(pickle.loads(pickle.dumps(node)).push(2)) == values(node.push(2)) == [[1, 2]]


@pytest.mark.answers("TimeBatch")
def test_a_window_closes_when_it_is_covered_gaps_included():
    node = time_batch(window=10, batch_dim=1)
    assert node.push([[1], [2]], start=20, end=23) == []
    (batch,) = node.push([[3, 4], [5, 6]], start=27, end=30)
    assert (values([batch]), batch.start, batch.end) == ([[[1, 3, 4], [2, 5, 6]]], 20, 30)
    assert values(node.push([[7]], start=0, end=10)) == [[[7]]]


@pytest.mark.parametrize(
    ("attrs", "closing", "expected"),
    [
        ({}, Message([2], start=3, end=5, seg=True), [([[1, 2]], 5, False)]),
        ({}, Message([2], start=3, end=5, eos=True), [([[1, 2]], 5, True)]),
        ({}, Message(eos=True), [([[1]], 3, True)]),
        ({}, Message([2], start=3, end=5), []),
        ({"drop_remainder": True}, Message([2], start=3, end=5, seg=True), []),
        ({"drop_remainder": True}, Message([2], start=3, end=5, eos=True), [([], 5, True)]),
        ({"drop_remainder": True}, Message([2], start=3, end=10, eos=True), [([[1, 2]], 10, True)]),
        ({"drop_remainder": True, "window": -1}, Message(eos=True), [([[1]], 3, True)]),
        ({"window": -1}, Message([2], start=3, end=10**12), []),
    ],
)
def test_flags_close_a_window_early(attrs, closing, expected):
    batches = time_batch(**{"window": 10, **attrs}).batches([Message([1], end=3), closing])
    assert [([x.tolist() for x in b.tensors], b.end, b.eos) for b in batches] == expected


def test_the_end_of_an_empty_stream_is_passed_on():
    (batch,) = time_batch(window=10).push(eos=True)
    assert (batch.tensors, batch.eos, batch.count) == ((), True, 0)


@pytest.mark.parametrize(
    ("tensors", "start", "end", "message"),
    [
        ([[[1]]], 6, 12, "within the window of 10"),
        ([[[1]]], 5, 7, "6 <= start <= end"),
        ([[[1]]], 8, 7, "6 <= start <= end"),
        ([], 6, 7, "must have eos set"),
        ([np.zeros((0, 1), np.int32)], 6, 7, "must not be empty"),
        ([1], 6, 7, "must have the axis batch_dim"),
        ([[[1, 2]]], 6, 7, "except on axis 0"),
    ],
)
def test_a_step_that_does_not_fit_the_window_is_refused(tensors, start, end, message):
    node = time_batch(window=10, batch_dim=0)
    node.push([[1]], end=6)
    with pytest.raises(gelite.Error, match=f"^TimeBatch: .*{message}"):
        node.push(*tensors, start=start, end=end)
    assert node.held == 0


@pytest.mark.parametrize(
    ("make", "attrs"),
    [
        (time_batch, {"window": 0}),
        (time_batch, {"batch_dim": -2, "window": 1}),
        (auto_batch, {"batch_size": 0}),
        (auto_batch, {"slide_stride": 3, "batch_size": 2}),
        (auto_batch, {"timeout": 2**32 - 1, "batch_size": 2}),
    ],
)
def test_attributes_are_checked(make, attrs):
    with pytest.raises(gelite.Error, match=f"Batch: {next(iter(attrs))} must"):
        make(**attrs)


def test_a_stream_node_is_not_a_function():
    x = [np.ones(2, np.float32)]
    symbols = [gelite.GraphBuilder().input("x", (2,), "float32")]
    for call in (
        lambda: gelite.ops.TimeBatch(x, window=1),
        lambda: auto_batch(batch_size=1)(x),
        lambda: gelite.ops.AutoBatch(symbols, batch_size=1),
    ):
        with pytest.raises(gelite.UnsupportedError, match=r"gelite\.primitive.*push\(\)"):
            call()


def test_a_source_of_the_wrong_kind_is_refused():
    with pytest.raises(gelite.Error, match="must be an iterable"):
        next(auto_batch(batch_size=1).batches(3))
    with pytest.raises(gelite.Error, match="must be an asynchronous iterable"):
        run(anext(auto_batch(batch_size=1).live([1])))


def test_a_failing_iterator_loses_nothing():
    def source():
        yield from (1, 2, 3)
        raise OSError

    batches = auto_batch(batch_size=2, timeout=5).batches(source())
    assert values([next(batches), next(batches)]) == [[1, 2], [3]]
    with pytest.raises(OSError):
        next(batches)


def test_a_live_timeout_fires_while_the_source_is_silent():
    async def main():
        answered = asyncio.Semaphore(0)

        async def source():
            for item in (1, 2):
                yield item
                await answered.acquire()

        seen = []
        async for batch in auto_batch(batch_size=4, timeout=5).live(source()):
            seen.append(batch)
            answered.release()
        return seen

    first, second = run(main())
    assert values([first, second]) == [[1], [2]]
    assert 5 <= first.time < second.time


def test_a_live_source_is_read_on_demand_and_its_failure_comes_last():
    read = []

    async def source():
        for item in range(5):
            read.append(item)
            yield item
        raise OSError

    async def main():
        batches = auto_batch(batch_size=2, timeout=NEVER).live(source())
        seen = [await anext(batches)]
        await asyncio.sleep(0.01)
        assert read == [0, 1]
        seen += [await anext(batches), await anext(batches)]
        assert values(seen) == [[0, 1], [2, 3], [4]]
        with pytest.raises(OSError):
            await anext(batches)

    run(main())


@pytest.mark.parametrize("turns", range(1, 14))
def test_cancelling_at_any_moment_loses_no_item_and_leaves_no_task(turns):
    async def main():
        node, read, seen = auto_batch(batch_size=2, timeout=NEVER), [], []

        async def source():
            for item in range(99):
                await asyncio.sleep(0)
                read.append(item)
                yield item

        async def consume():
            async with aclosing(node.live(source())) as batches:
                async for batch in batches:
                    seen.append(batch)
                    await asyncio.sleep(0)

        before, consumer = asyncio.all_tasks(), asyncio.create_task(consume())
        for _ in range(turns):
            await asyncio.sleep(0)
        consumer.cancel()
        with pytest.raises(asyncio.CancelledError):
            await consumer
        assert asyncio.all_tasks() == before
        assert [item for batch in values(seen + node.finish()) for item in batch] == read

    run(main())


def test_an_item_that_the_source_delivers_while_it_is_cancelled_is_kept():
    async def source():
        while True:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            yield 7

    async def main():
        node = auto_batch(batch_size=2, timeout=NEVER)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(node.live(source())), 0.01)
        return node.finish()

    assert values(run(main())) == [[7]]


def test_the_example_answers_every_request(capsys):
    runpy.run_path(str(ROOT / "examples" / "batch_stream.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "0-100 ms: 1600 samples" in printed
    assert "200-240 ms: 640 samples" in printed
    assert "classes: [0, 1, 2, 0, 1, 2, 0, 1, 2, 0]" in printed
