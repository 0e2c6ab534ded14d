"""Single nodes against ONNX Runtime."""

import numpy as np
import pytest

import gelite
from gelite.core.dtypes import float32
from gelite.verify.samples import Draw
from tests.formats.onnx.forms import FORMS
from tests.formats.onnx.support import (
    MICROSOFT,
    Case,
    Const,
    assert_alike,
    own_results,
    peer_session,
)

CASES = 20
ANSWERED = ("MatMul", "MaxRoiPool", "Pool", "Resize", "RNN", "RoiAlign")


@pytest.mark.answers(
    "CommonLSTM", "CommonGRU", "Resize", "internal.Resample", "NonMaxSuppressionV6"
)
@pytest.mark.answers(*(f"internal.Onnx{name}" for name in ANSWERED))
@pytest.mark.parametrize("name", FORMS)
def test_the_reference_whatever_the_file_says_of_shapes(name):
    without_ranks = 0
    for seed in range(CASES):
        case = FORMS[name](Draw(seed, float32))
        expected = peer_session(case.model()).run(None, case.feeds)
        for knowledge in ("sizes", "ranks", "nothing"):
            try:
                results = own_results(case.model(knowledge), case.feeds)
            except gelite.Error as error:
                assert knowledge == "nothing" and "rank" in str(error), (seed, str(error))
            else:
                assert_alike(results, expected, case.tolerance)
                without_ranks += knowledge == "nothing"
    assert without_ranks


@pytest.mark.parametrize(
    "name", ["conv", "conv_transpose", "recurrent", "quantised_product", "regions", "suppression"]
)
def test_the_cpu_with_open_sizes(name):
    for seed in range(8):
        case = FORMS[name](Draw(seed, float32))
        expected = peer_session(case.model()).run(None, case.feeds)
        assert_alike(own_results(case.model("ranks"), case.feeds, "cpu"), expected, case.tolerance)


def test_an_lstm_with_quantised_weights():
    draw = Draw(0, float32)
    # Of 7 bits, for the reason that `stored_weights` gives.
    weights = [Const(draw.integers((2, n, 32), -64, 63, np.dtype("int8"))) for n in (5, 8)]
    parameters = [Const(draw.uniform((2, 32), 0.001, 0.004)), Const(np.zeros((2, 32), "int8"))]
    inputs = [draw.tensor((4, 1, 5)), *weights, *[None] * 5, *parameters, *parameters]
    attrs = {"hidden_size": 8, "direction": "bidirectional"}
    case = Case(f"{MICROSOFT}::DynamicQuantizeLSTM", 17, inputs, attrs, 3)
    expected = peer_session(case.model()).run(None, case.feeds)
    assert_alike(own_results(case.model(), case.feeds), expected, 2**-6)  # its states have 8 bits


def test_lrn_of_an_even_size_takes_more_channels_from_after():
    x = np.float32([1, 2, 3]).reshape(1, 3, 1)
    case = Case("LRN", 13, [x], {"size": 2, "alpha": 2.0, "beta": 1.0, "bias": 0.0})
    np.testing.assert_allclose(
        own_results(case.model(), case.feeds)[0].ravel(), [1 / 5, 2 / 13, 3 / 9]
    )


def test_a_range_that_runs_the_wrong_way_is_empty():
    case = Case("Range", 11, [np.int64(5), np.int64(2), np.int64(1)])
    assert own_results(case.model(), case.feeds)[0].shape == (0,)


def test_random_nodes_draw_afresh_from_their_distribution():
    case = Case("RandomNormalLike", 11, [np.zeros(20_000, float32)], {"mean": 3.0, "scale": 0.5})
    prepared = gelite.onnx_backend.prepare(case.model())
    (first,), (second,) = prepared.run(case.feeds), prepared.run(case.feeds)
    assert (first.mean(), first.std()) == pytest.approx((3, 0.5), abs=0.03)
    assert not np.array_equal(first, second)
    case = Case("Dropout", 13, [first, np.float32(0.25), np.bool_(True)], {}, 2)
    y, kept = own_results(case.model(), case.feeds)
    assert kept.mean() == pytest.approx(0.75, abs=0.03)
    np.testing.assert_allclose(y, first * kept / 0.75, 1e-6)


def test_same_padding_that_depends_on_an_open_size():
    draw = Draw(0, float32)
    attrs = {"strides": [2, 2], "auto_pad": "SAME_UPPER"}
    case = Case("Conv", 11, [draw.tensor((1, 2, 6, 7)), Const(draw.tensor((3, 2, 3, 3)))], attrs)
    prepared, peer = (
        gelite.onnx_backend.prepare(case.model("ranks")),
        peer_session(case.model("ranks")),
    )
    for feeds in (case.feeds, {"x0": draw.tensor((1, 2, 9, 4))}):
        assert_alike(prepared.run(feeds), peer.run(None, feeds))
