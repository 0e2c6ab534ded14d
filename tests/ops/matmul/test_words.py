"""Products by dot-product instructions. Where the processor lacks AVX512-BF16, the kernels for it
run with an imitation of that one instruction."""

from itertools import product
from unittest import mock

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.kernels.matmul import pieces, words
from gelite.core.dtypes import bfloat16, int4, int8
from gelite.verify.samples import SAMPLERS, Draw
from tests.kernels import run_afresh
from tests.ops.test_memory_safety import run_guarded
from tests.support import assert_matches_reference

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def by_words(monkeypatch):
    monkeypatch.setattr(words, "uses_pairs", True)
    with mock.patch.object(words, "multiply_pieces", wraps=pieces.multiply_pieces) as spy:
        yield spy
    assert spy.called


def multiplied(a, b, flip=False, constant=False):
    x2 = b.T.copy() if flip else b
    if not constant:
        return run_afresh("MatMulV2", {"x1": a, "x2": x2, "transpose_x2": flip})[0]
    builder = gelite.GraphBuilder()
    node = ops.MatMulV2(builder.input("x", a.shape, a.dtype), x2, transpose_x2=flip)
    return builder.build(node).run({"x": a})["output0"]


@pytest.mark.parametrize("dtype", [int8, int4, bfloat16], ids=str)
def test_sizes_around_words_tiles_and_pieces(dtype):
    sizes = [(5, 1, 1), (7, 3, 17), (6, 64, 64), (13, 1030, 81), (70, 2052, 200), (535, 30, 300)]
    for (rows, depth, columns), flip, constant in product(sizes, [False, True], [False, True]):
        a, b = RNG.integers(-8, 8, (rows, depth)), RNG.integers(-8, 8, (depth, columns))
        y = multiplied(a.astype(dtype), b.astype(dtype), flip, constant)
        np.testing.assert_array_equal(y, (a.astype("f8") @ b).astype(y.dtype))


def test_extreme_bytes_neither_saturate_nor_lose_their_sign():
    for rows, depth, flip in product([1, 3, 7], [1029, 1032], [False, True]):
        a, b = (RNG.choice(np.int8([-128, 127, -1]), x) for x in ((rows, depth), (depth, 70)))
        np.testing.assert_array_equal(multiplied(a, b, flip), a.astype("i4") @ b)
    x = np.full((5, 2**17 + 4), -128, int8)
    assert (multiplied(x, x.T) == -(2**31) + 4 * 2**14).all()


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(("left", "right"), [(-130, 40), (40, -130), (-65, -65), (-50, -80)])
def test_pairs_keep_subnormals(left, right, constant):
    a, b = np.zeros((7, 600), bfloat16), np.zeros((600, 70), bfloat16)
    a[3, 551], b[551, 66] = 2.0**left, 2.0**right
    y = multiplied(a, b, constant=constant).astype("f8")
    assert y[3, 66] == y.sum() == 2.0 ** (left + right)


def test_a_nan_stays_in_its_row_and_column():
    a, b = np.ones((7, 5), bfloat16), np.ones((5, 20), bfloat16)
    a[3, 0], b[4, 2] = np.nan, np.inf
    np.testing.assert_array_equal(multiplied(a, b).astype("f4"), a.astype("f4") @ b.astype("f4"))


@pytest.mark.parametrize("dtype", [int8, bfloat16], ids=str)
def test_convolutions(dtype, by_words):
    for groups, layout in product([1, 2], ["NCHW", "NHWC", "HWCN"]):
        sizes = {"N": 6, "C": 8, "H": 3, "W": 2}
        x = RNG.integers(-8, 8, (2, 8 * groups, 7, 9)).astype(dtype)
        weights = RNG.integers(-8, 8, [sizes[axis] for axis in layout]).astype(dtype)
        arguments = {"x": x, "filter": weights, "strides": [1, 1, 2, 1], "pads": [1, 0, 2, 1]}
        arguments |= {"groups": groups, "data_format": "NCHW", "filter_format": layout}
        assert_matches_reference("Conv2D", arguments, run_guarded("Conv2D", arguments, "end"))
    assert by_words.call_count == 6


def test_pairs_stay_inside_their_arrays():
    label = "TransposeBatchMatMul"
    for seed in range(24):
        arguments = SAMPLERS[label].draw(Draw(seed, bfloat16, special=seed % 3 == 0))
        results = run_guarded(label, arguments, ("start", "end")[seed % 2])
        assert_matches_reference(label, arguments, results)
