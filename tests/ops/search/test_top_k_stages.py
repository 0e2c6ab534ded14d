"""SegmentSort, MultiMerge and SingleMerge, alone and as a chain."""

from itertools import permutations

import numpy as np
import pytest

import gelite
from gelite import TensorSpec, ops
from gelite.verify.samples import SAMPLERS, Draw
from tests.support import RECORDED, run_sample

DIGITS = np.arange(2048, dtype=np.float16)
SENTINEL = [-65504.0] * 8


def top_k(x, k, **attrs):
    records = ops.SegmentSort(x, DIGITS, k_num=k, **attrs)
    while len(records) > 4:
        records = ops.MultiMerge(records, k_num=k, **attrs)
    if records.dtype == np.float16:
        return ops.SingleMerge(records, k_num=k, **attrs)
    return ops.later.MultiMerge(records, k_num=k, include_index=True, **attrs)


def proposal(*channels, rows=20):
    """Channels of (index, value) pairs."""
    records = np.full((len(channels), rows, 8), -65504, np.float16)
    for channel, pairs in zip(records, channels, strict=True):
        for row, (index, value) in enumerate(pairs):
            channel[row] = [index, 0, 0, value, value, 0, 0, 0]
    return records


@pytest.mark.parametrize("k", [1, 17, 1000])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_chain_matches_a_stable_sort_by_pytorch(backend, dtype, k):
    with np.load(RECORDED / "search.npz") as recorded:
        x = np.resize(recorded["ranked_values"], 300_000).astype(dtype)
        order = recorded["ranked_order"][:k]
    x[[7, 123_456]], x[200_000] = np.nan, np.inf
    values, indices = top_k(x, k)
    np.testing.assert_array_equal(indices, order)
    np.testing.assert_array_equal(values, x[order], strict=True)


def test_the_place_of_a_nan_does_not_change_the_result(backend):
    for ordering in permutations([5, np.nan, 8, 6]):
        np.testing.assert_array_equal(top_k(np.float16(ordering), 2)[0], [np.nan, 8])


def test_every_float16_is_ranked(backend):
    x = np.random.default_rng(0).permutation(1 << 16).astype(np.uint16).view(np.float16)
    values, indices = top_k(x, x.size)
    nans = np.flatnonzero(np.isnan(x))
    np.testing.assert_array_equal(indices[: nans.size], nans)
    np.testing.assert_array_equal(values[nans.size :], np.sort(x[~np.isnan(x)])[::-1])
    assert values.tobytes() == x[indices].tobytes()
    assert indices[values == 0].tolist() == np.flatnonzero(x == 0).tolist()


@pytest.mark.parametrize("k", [1, 15, 16, 100, 4000, 7936, 9000])
@pytest.mark.parametrize("order", ["rising", "falling", "constant"])
def test_ordered_inputs_on_either_side_of_every_cut(order, k):
    steps = {"rising": 1, "falling": -1, "constant": 0}[order] * np.arange(36_001)
    for x in (steps.astype(np.float32), steps.astype(np.float16)):
        np.testing.assert_array_equal(top_k(x, k)[1], np.argsort(-x, kind="stable")[:k])


def test_smallest(backend):
    values, indices = top_k(np.float16([3, -1, 7, -1, 2]), 3, largest=False)
    assert (values.tolist(), indices.tolist()) == ([-1, -1, 2], [1, 3, 4])


def test_sentinels_rank_below_all_data_and_give_no_index(backend):
    values, indices = top_k(np.float16([-np.inf, -65504]), 3)
    assert (values.tolist(), indices.tolist()) == ([-65504, -np.inf, -65504], [1, 0, -1])


def test_a_record_splits_its_index_in_base_1984():
    x = np.zeros(5_000_001, np.float16)
    x[-1] = 2.5
    records = ops.SegmentSort(x, DIGITS, k_num=1)
    assert records[-1, 0].tolist() == [320, 536, 1, 2.5, 2.5, 0, 0, 0]
    assert (records[:, 1:].view(np.uint16) == np.float16(-65504).view(np.uint16)).all()
    assert ops.SingleMerge(records[-4:, :17], k_num=1).output_index == 5_000_000


def test_a_large_output_need_not_be_aligned():
    x = np.arange(1 << 20, dtype=np.float32)
    expected = ops.SegmentSort(x, DIGITS, k_num=3)
    out = np.zeros(expected.size + 1, np.float32)[1:].reshape(expected.shape)
    assert np.array_equal(ops.SegmentSort(x, DIGITS, k_num=3, out=out), expected)


def test_digits_come_from_input_index(backend):
    records = ops.SegmentSort(np.float16([1, 9]), DIGITS[::-1], k_num=1)
    assert records[0, :2].tolist() == [[2046, 2047, 2047, 9, 9, 0, 0, 0], SENTINEL]


@pytest.mark.parametrize(
    ("size", "shape"),
    [(100, (1, 7952)), (40_000, (8, 7952)), (253_953, (28, 9936)), (1_000_000, (32, 31_760))],
)
def test_sorted_shapes(size, shape):
    stage = gelite.primitive("SegmentSort", k_num=5)
    assert stage.infer(TensorSpec([size], "float16"), DIGITS).shape == (*shape, 8)


@pytest.mark.parametrize(
    ("given", "k", "shape"),
    [((32, 100), 5, (8, 32)), ((20, 100), 17, (8, 48)), ((12, 18), 100, (3, 24))],
)
def test_merged_shapes(given, k, shape):
    stage = gelite.primitive("MultiMerge", k_num=k)
    assert stage.infer(TensorSpec((*given, 8), "float16")).shape == (*shape, 8)


def test_merging_copies_whole_records_and_skips_stale_rows(backend):
    records = proposal([(0, 1), (1, 5)], [(2, 5), (-1, 0), (3, 99)], [], [(4, 7)])
    records[3, 0, 3:] = [-2, 7, 11, 12, 13]
    merged = ops.MultiMerge(records, k_num=1)[0]
    assert merged[:4, 0].tolist() == [4, 1, 2, 0]
    assert merged[0].tolist() == [4, 0, 0, -2, 7, 11, 12, 13]
    assert merged[4:].tolist() == [SENTINEL] * 28


def test_decoding_of_odd_digits(backend):
    records = proposal([(0, 0)] * 5)
    records[0, :5, :3] = [[2.6, 1990, 0], [np.nan, 0, 0], [0, np.inf, 0], [0, 0, 600], [0, -1, 0]]
    indices = ops.SingleMerge(records, k_num=5).output_index
    assert indices.tolist() == [3 + 1990 * 1984, -1, -1, -1, -1]


@pytest.mark.parametrize("label", ["SegmentSort", "MultiMerge", "SingleMerge", "later.MultiMerge"])
def test_kernels_give_the_bits_of_the_reference(label):
    # Sentinels are so large that a tolerance taken from the outputs' scale would hide any error.
    for dtype in SAMPLERS[label].dtypes:
        for seed in range(12):
            draw = Draw(seed, dtype, special=True, large=seed == 0)
            arguments = SAMPLERS[label].draw(draw)
            if seed % 2 and label != "SegmentSort":  # unsorted, with channels that end anywhere
                draw.rng.shuffle(arguments["input_proposal"][:, :-12], axis=1)
            results = (run_sample(label, arguments, name) for name in ("cpu", "reference"))
            for actual, expected in zip(*results, strict=True):
                assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("name", "shape", "k", "message"),
    [
        ("SegmentSort", (0,), 1, "input_data must have 1 to"),
        ("SegmentSort", (2**31,), 1, "input_data must have 1 to"),
        ("SegmentSort", (3,), 0, "k_num must be at least 1"),
        ("MultiMerge", (6, 20, 8), 1, "multiple of 4 channels"),
        ("MultiMerge", (4, 16, 8), 1, "more than 16 rows"),
        ("MultiMerge", (0, 20, 8), 1, "must have a channel"),
        ("SingleMerge", (8, 20, 8), 1, "apply MultiMerge first"),
        ("SingleMerge", (2, 20, 7), 1, r"must have shape \(2, 20, 8\)"),
        ("SingleMerge", (2, 20, 8), 41, "at most the 40 rows"),
    ],
)
def test_refusals(name, shape, k, message):
    inputs = [TensorSpec(shape, "float16"), *[DIGITS] * (name == "SegmentSort")]
    with pytest.raises(gelite.Error, match=f"^{name}: .*{message}"):
        gelite.primitive(name, k_num=k).infer(*inputs)
