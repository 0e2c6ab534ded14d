"""InTopKV2 and ScanSQCodes."""

import runpy
from itertools import product

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.guarded import guarded_copy
from tests.support import RECORDED, ROOT

with np.load(RECORDED / "search.npz") as file:
    recorded = dict(file)


@pytest.mark.answers("InTopKV2")
def test_in_top_k_matches_tensorflow(backend):
    for k, expected in enumerate(recorded["in_top_k"], -1):
        found = ops.InTopKV2(recorded["predictions"], recorded["targets"], k)
        np.testing.assert_array_equal(found, expected, strict=True)


def test_ties_favour_the_target(backend):
    assert ops.InTopKV2([[7, 7, 7, 1]] * 2, [2, 3], [1]).tolist() == [True, False]


def test_a_target_that_is_no_class_is_never_in_the_top(backend):
    targets = np.array([-1, 2, 2**40, -(2**63), 1])
    assert ops.InTopKV2(np.ones((5, 2), np.float32), targets, 9).tolist() == [0, 0, 0, 0, 1]
    assert ops.InTopKV2(np.ones((1, 0), np.float32), [0], 9).tolist() == [False]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_spoils_its_row_from_any_place(backend, value):
    predictions = np.where(np.eye(71, 70), value, 1).astype(np.float32)
    assert ops.InTopKV2(predictions, [5] * 71, 99).tolist() == [False] * 70 + [True]


def scan(codes, query, vmin, vdiff, limits, offsets, **attrs):
    ids = np.arange(len(limits), dtype=np.int32) + 40
    buckets = ids, np.array(limits, np.int64), np.array(offsets, np.int64)
    return ops.ScanSQCodes(codes, query, *buckets, vmin, vdiff, **attrs)


def scan_line(limits, offsets, dtype=np.float16, **attrs):
    """Six vectors of one element, at the squared distances 9, 0, 9, 0, 9, 0."""
    codes = np.uint8([[255], [0]] * 3)
    return scan(codes, *np.array([[1], [1], [3]], dtype), limits, offsets, **attrs)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float16, 2e-3)])
@pytest.mark.answers("ScanSQCodes")
def test_distances_match_faiss(backend, dtype, tolerance):
    vmin, vdiff = recorded["trained"]
    floats = np.array([recorded["query"], vmin + vdiff / 510, vdiff], dtype)
    distances = scan(recorded["codes"], *floats, [150], [0], total_limit=1).sq_distance
    np.testing.assert_allclose(distances[:150], recorded["distances"], rtol=tolerance)


@pytest.mark.parametrize("mode", [0, 1])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_layout_of_slots(backend, dtype, mode):
    pad = float(np.finfo(dtype).min if mode else np.finfo(dtype).max)
    found = scan_line([3, 0, 1], [1, 99, 4], dtype, total_limit=2049, extreme_mode=mode)
    assert found.actual_count.tolist() == [2048]
    assert found.sq_distance.tolist() == [0, 9, 0, *[pad] * 1021, 9, *[pad] * 2047]
    assert found.sq_ivf.tolist() == [40] * 1024 + [42] * 1024 + [-1] * 1024
    assert found.sq_index.tolist() == [*range(1024), *range(1024), *[-1] * 1024]
    assert found.grouped_extreme_distance.tolist() == [9 * mode, *[pad] * 15, 9, *[pad] * 31]


def test_float16_sums_adjacent_pairs(backend):
    # 4096 + 1 rounds back to 4096, so adding from the left would lose all four ones.
    query = np.float16([64, 0, 0, 0, 1, 1, 1, 1])
    found = scan(np.zeros((1, 8), np.uint8), query, 0 * query, 0 * query, [1], [0], total_limit=1)
    assert found.sq_distance[0] == 4100


@pytest.mark.parametrize("width", [1, 2, 7, 15, 16, 17, 31, 32, 33, 64, 96, 100, 161, 300])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 4 * 2.0**-23), (np.float16, 0)])
def test_kernels_match_the_reference_on_the_scale_of_real_distances(dtype, tolerance, width):
    rng = np.random.default_rng(width)
    codes = rng.integers(256, size=(1100, width), dtype=np.uint8)
    floats = rng.uniform([[-1], [-3], [3]], [[1], [-2], [6]], (3, width)).astype(dtype)
    buckets = [1025, 1, 255, 256, 257, 17, 1024], [75, 1099, 0, 3, 843, 1080, 1]
    attrs = {"total_limit": 9000, "group_size": 2 ** (width % 11), "extreme_mode": width % 2}
    actual = scan(codes, *floats, *buckets, **attrs)
    with gelite.use_backend("reference"):
        expected = scan(codes, *floats, *buckets, **attrs)
    for ours, golden in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, golden, 0, tolerance * expected.sq_distance[:1025].max())


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_nothing_is_read_beyond_the_codes(dtype):
    for rows, width in product([1, 16, 17, 256, 290], [1, 3, 32, 33]):
        codes = guarded_copy(np.zeros((rows, width), np.uint8), "end", writable=False)
        floats = np.ones((3, width), dtype) * np.array([[2], [1], [1]], dtype)
        for offset in range(max(rows - 50, 0), rows):
            found = scan(codes, *floats, [1, rows], [offset, 0], total_limit=2048)
            assert found.sq_distance[0] == found.sq_distance[1023 + rows] == width


def test_a_nan_reaches_the_extreme_of_its_group(backend):
    codes = np.uint8([[1]] * 40 + [[0]] + [[1]] * 40)  # 0 * inf is NaN
    found = scan(codes, *np.float32([[0], [0], [np.inf]]), [81], [0], total_limit=1, group_size=32)
    np.testing.assert_array_equal(found.grouped_extreme_distance[:2], [np.inf, np.nan])


@pytest.mark.parametrize(
    ("limits", "offsets", "attrs", "message"),
    [
        ([1, -1], [0, 0], {}, "got offset 0 and limit -1 at probe 1"),
        ([0], [-1], {}, "got offset -1"),
        ([3], [4], {}, "within the 6 rows of ivf"),
        ([2**63 - 1], [2**63 - 1], {}, "within the 6 rows of ivf"),
        ([1, 1, 1], [0, 0, 0], {}, "which takes 3072, got 2048"),
        ([1, 1], [0], {}, r"bucket_offsets must have shape \(2,\)"),
        ([1], [0], {"total_limit": 0}, "total_limit must be at least 1"),
        ([1], [0], {"total_limit": 2**31 - 1}, "must fit int32"),
        ([1], [0], {"group_size": 48}, "group_size must divide 1024"),
        ([1], [0], {"group_size": 0}, "group_size must divide 1024"),
        ([1], [0], {"extreme_mode": 2}, "extreme_mode must be 0 or 1"),
    ],
)
def test_scan_refusals(backend, limits, offsets, attrs, message):
    with pytest.raises(gelite.Error, match=f"^ScanSQCodes: .*{message}"):
        scan_line(limits, offsets, **{"total_limit": 2048, **attrs})


def test_the_example_finds_most_true_neighbours(capsys):
    runpy.run_path(str(ROOT / "examples" / "nearest_neighbours.py"), run_name="__main__")
    recalls = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert recalls == sorted(recalls)
    assert recalls[0] < 0.9 < recalls[-1]
