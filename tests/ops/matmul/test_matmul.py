"""Matrix products, and the recorded answers for every operator that rests on them."""

from itertools import permutations, product
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.kernels.matmul import gemv, packing
from gelite.backends.cpu.kernels.matmul.gemm import BLOCK_DEPTH
from gelite.backends.cpu.simd import TILE_COLUMNS, TILE_ROWS
from gelite.core.dtypes import bfloat16, float16
from tests.guarded import guarded_copy
from tests.kernels import run_afresh
from tests.ops.data import whole
from tests.recorded.record_matrix import CASES, PATH
from tests.support import as_tuple, assert_close, error_in_ulps

RNG = np.random.default_rng(0)
ONES = np.ones((2, 3, 3), np.float32)


@pytest.mark.parametrize("name", CASES)
def test_matches_the_recorded_peer(name, backend):
    with np.load(PATH) as recorded:
        for index, result in enumerate(as_tuple(CASES[name][0]())):
            assert_close(result, recorded[f"{name}:{index}"])


def test_every_size_of_tile():
    for rows, columns in product(range(1, 2 * TILE_ROWS + 1), range(1, 2 * TILE_COLUMNS + 9, 7)):
        a, b = whole(rows, 5), whole(5, columns)
        np.testing.assert_array_equal(ops.MatMul(a, b), a @ b)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (7, BLOCK_DEPTH, 17),
        (7, BLOCK_DEPTH + 1, 17),
        (601, 3 * BLOCK_DEPTH + 5, 531),
        (1, 700, 4100),
        (4, 333, 70),
        (5, 333, 70),
        (264, 300, 300),
        (265, 300, 300),
        (1056, 20, 20),
        (1057, 20, 20),
        (1, 63, 65),
        (1, 64, 64),
        (900, 700, 1),
        (1, 5000, 1),
    ],
)
def test_sizes_that_are_cut_into_blocks(rows, depth, columns, constant):
    a, b, bias = whole(rows, depth), whole(depth, columns), whole(columns)
    for flip_a, flip_b, offset in product([False, True], [False, True], [None, bias]):
        x1, x2 = (x.T.copy() if flip else x for x, flip in ((a, flip_a), (b, flip_b)))
        attrs = {"transpose_x1": flip_a, "transpose_x2": flip_b}
        if constant:
            builder = gelite.GraphBuilder()
            node = ops.MatMul(builder.input("x", x1.shape, "float32"), x2, offset, **attrs)
            y = builder.build(node).run({"x": x1})["output0"]
        else:
            y = ops.MatMul(x1, x2, offset, **attrs)
        np.testing.assert_array_equal(y, a @ b + (0 if offset is None else bias))


@pytest.mark.parametrize("sizes", [(3, 5, 4, 2), (20, 70, 19, 150)])
def test_every_permutation(sizes):
    batch, rows, depth, columns = sizes
    a, b = whole(batch, rows, depth), whole(batch, depth, columns)
    expected = a @ b
    for first, second, last in product(permutations(range(3)), repeat=3):
        x1, x2 = a.transpose(np.argsort(first)).copy(), b.transpose(np.argsort(second)).copy()
        y = ops.TransposeBatchMatMul(x1, x2, perm_x1=first, perm_x2=second, perm_y=last)
        assert np.array_equal(y, expected.transpose(last))


def test_single_rows_in_a_batch_with_their_own_matrix_or_a_shared_one():
    a = whole(3, 1, 70)
    for b in (whole(3, 70, 65), whole(70, 65)):
        np.testing.assert_array_equal(ops.BatchMatMul(a, b), a @ b)


@pytest.mark.parametrize("sizes", [(1, 385, 683), (3, 1001, 1031), (1, 390, 16_401)])
def test_few_rows_split_by_depth_give_the_same_bits_on_any_number_of_threads(sizes):
    rows, depth, columns = sizes
    a, b = RNG.random((rows, depth), np.float32), RNG.random((depth, columns), np.float32)
    b, results = guarded_copy(b, "end", writable=False), []
    for threads in (1, 2, 13):
        with (
            mock.patch.object(gemv, "get_num_threads", return_value=threads),
            mock.patch.object(gemv, "_split_by_depth", wraps=gemv._split_by_depth) as split,
        ):
            results += run_afresh("MatMul", {"x1": a, "x2": b})
        assert split.called
    assert error_in_ulps(results[0], (a.astype(np.float64) @ b).astype(np.float32)) <= 6
    assert all(np.array_equal(y, results[0]) for y in results)


def test_one_row_of_an_open_depth():
    builder = gelite.GraphBuilder()
    row, matrix = builder.input("a", (1, -1), "float32"), builder.input("b", (-1, 701), "float32")
    graph = builder.build(ops.MatMul(row, matrix))
    for depth in (400, 401, 767, 769, 383, 2000):
        a, b = whole(1, depth), whole(depth, 701)
        np.testing.assert_array_equal(graph.run({"a": a, "b": b})["output0"], a @ b)


def test_integers_are_exact_and_wrap_around(backend):
    large = np.int32([[[2**30 + 1, 2**30]]])
    assert ops.TransposeBatchMatMul(large, np.int32([[[3], [1]]])).item() == 3
    for dtype, lowest in ((np.int8, -128), (ml_dtypes.int4, -8)):
        x = np.full((1, 1, 1025), lowest, dtype)
        y = ops.TransposeBatchMatMul(x, x, np.int32([1]), perm_x2=[0, 2, 1], offset_x=lowest)
        assert (y.dtype, y.item()) == (np.int32, 1025 * lowest**2 + 1)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_summed_wide_and_rounded_once(dtype, backend):
    ones = np.ones((1, 1, 4096), dtype)
    y = ops.TransposeBatchMatMul(ones, ones, np.float32([-4095.5]), perm_x2=[0, 2, 1])
    assert (y.dtype, y.item()) == (dtype, 0.5)


def test_the_error_of_a_long_sum_stays_small():
    a, b = RNG.random((2, 8, 20_000), np.float32)
    exact = (a.astype(np.float64) @ b.T).astype(np.float32)
    assert error_in_ulps(ops.MatMul(a, b, transpose_x2=True), exact) <= 6
    assert error_in_ulps(np.cumsum(a * b, axis=1)[:, -1], exact.diagonal()) > 12


def test_no_terms_give_the_bias(backend):
    y = ops.TransposeBatchMatMul(whole(1, 2, 0), whole(1, 0, 2), np.float32([1, 2]))
    assert y.tolist() == [[[1, 2], [1, 2]]]


INT8 = ONES.astype(np.int8)


@pytest.mark.parametrize(
    ("message", "inputs", "attrs"),
    [
        ("x1 must have rank 3", (ONES[0], ONES), {}),
        ("one batch size", (ONES[:1], ONES), {}),
        ("as many columns as x2 has rows", (ONES, ONES[:, :2]), {}),
        ("perm_y must be a permutation", (ONES, ONES), {"perm_y": [0, 1, 1]}),
        ("perm_x1 must be a permutation", (ONES, ONES), {"perm_x1": [1, 0]}),
        (r"bias must have shape \(3,\)", (ONES, ONES, ONES[0]), {}),
        ("bias must be int32", (INT8, INT8, ONES[0, 0]), {}),
        ("bias must be float32", (ONES, ONES, np.int32([1, 2, 3])), {}),
        ("x2 must have the dtype of x1", (ONES, INT8), {}),
        ("offset_w is reserved", (INT8, INT8, None, INT8), {}),
        ("offset_x must fit int8", (INT8, INT8), {"offset_x": 128}),
    ],
)
def test_refusals(message, inputs, attrs):
    with pytest.raises(gelite.Error, match=f"^TransposeBatchMatMul: .*{message}"):
        ops.TransposeBatchMatMul(*inputs, **attrs)


@pytest.mark.parametrize(
    "argument",
    [{"bias": ONES[0, 0]}, {"scale": np.int64([1])}, {"batch_split_factor": 2}],
    ids=lambda argument: next(iter(argument)),
)
def test_the_later_form_refuses_what_it_cannot_do(argument):
    with pytest.raises(gelite.Error, match=next(iter(argument))):
        ops.later.TransposeBatchMatMul(ONES, ONES, **argument)


def test_mat_mul_takes_only_matrices():
    with pytest.raises(gelite.Error, match="MatMul: x1 must have rank 2"):
        ops.MatMul(ONES, ONES[0])


@pytest.mark.parametrize("dtype", [float16, bfloat16], ids=str)
@pytest.mark.parametrize("stored_transposed", [False, True])
def test_narrow_weights_stay_narrow(dtype, stored_transposed):
    rng, builder = np.random.default_rng(0), gelite.GraphBuilder()
    weights = rng.integers(-4, 5, (701, 523)).astype(dtype)
    given = builder.constant(weights.T if stored_transposed else weights)
    right = ops.Transpose(given, [1, 0]) if stored_transposed else given
    graph = builder.build(ops.MatMul(builder.input("x", (-1, 701), dtype), right))
    for rows, copies in [(1, 0), (4, 0), (5, 1), (300, 0)]:
        x = rng.integers(-4, 5, (rows, 701)).astype(dtype)
        before = sum(panels.nbytes for panels in packing._packed.values())
        y = graph.run({"x": x})["output0"]
        packed = sum(panels.nbytes for panels in packing._packed.values()) - before
        assert round(packed / weights.nbytes) <= copies
        np.testing.assert_array_equal(y, (x.astype("f4") @ weights.astype("f4")).astype(dtype))


def test_a_float64_determinant_keeps_its_last_digits():
    x = np.float64([[[5, 0], [0, 1]], [[0, 2.0**300], [3, 1]], [[0, 1], [0, 2]]])
    assert ops.MatrixDeterminant(x).tolist() == [5, -3 * 2.0**300, 0]
    assert ops.MatrixDeterminant(np.complex128([[1j, 2], [4, 1j]])) == -9
    assert ops.MatrixDeterminant(np.ones((0, 0))) == 1
