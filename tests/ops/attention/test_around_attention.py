"""The roundings and refusals of the operators around attention in a language model."""

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.ops.data import longs, normal

pytestmark = pytest.mark.usefixtures("backend")


def test_add_rms_norm_takes_its_statistics_of_the_rounded_sum():
    x1, x2 = np.float16([[2048, 2048]]), np.float16([[1, 1]])
    _, rstd, x = ops.AddRmsNorm(x1, x2, np.ones(2, np.float16), epsilon=0)
    assert (x.tolist(), rstd.tolist()) == ([[2048, 2048]], [[1 / 2048]])


def test_add_layer_norm_takes_its_statistics_of_the_exact_sum():
    x1, x2, ones = np.float16([[2048, 2048]]), np.float16([[1, 0]]), np.ones(2, np.float16)
    y, mean, _, x = ops.AddLayerNorm(x1, x2, ones, 0 * ones, epsilon=0)
    assert (y.tolist(), mean.tolist(), x.tolist()) == ([[1, -1]], [[2048.5]], [[2048, 2048]])


def test_ge_glu_multiplies_by_the_rounded_gelu():
    x = normal(8, 64).astype(np.float16)
    y, gelu = ops.GeGluV2(x)
    np.testing.assert_array_equal(y, x[:, :32] * gelu)


def test_a_cache_write_in_a_graph_leaves_the_feed_alone():
    builder = gelite.GraphBuilder()
    cache = builder.input("cache", (2, 3), "float32")
    written = ops.Scatter(cache, longs(2, 0), np.float32([[7], [8]]), reduce="update", axis=1)
    graph = builder.build(ops.Neg(ops.ScatterNdUpdate(written, longs(0, 1), np.float32(9))))
    feed = np.zeros((2, 3), np.float32)
    assert graph.run({"cache": feed})["output0"].tolist() == [[0, -9, -7], [-8, 0, 0]]
    assert not feed.any()


X = normal(2, 4)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("RotaryPositionEmbedding", [X, X, X], {"mode": 2}, "mode must be 0 or 1"),
        ("ApplyRotaryPosEmb", [X] * 4, {"rotary_mode": "quarter"}, "rotary_mode must be"),
        ("ApplyRotaryPosEmb", [X, X, X[:, :2], X], {}, "cos must have the full width of query"),
        ("RotaryMul", [X[:, :3]] * 3, {}, "x must have an even last axis"),
        ("SwiGlu", [X[:, :3]], {}, "x must have an even size"),
        ("Scatter", [X, longs(0, 0), X], {"reduce": "add", "axis": 1}, "reduce must be 'update'"),
        ("Scatter", [X, longs(0, 0), X], {"reduce": "update"}, "axis must not be the batch axis"),
        (
            "Scatter",
            [X, longs(0, 0)[:, None], X],
            {"reduce": "update", "axis": 1},
            "indices must have rank 1",
        ),
        (
            "Scatter",
            [X, longs(0, 3), X[:, :2]],
            {"reduce": "update", "axis": 1},
            r"indices must lie in \[0, 2\]",
        ),
        ("ScatterNdUpdate", [X, longs(2), X[0]], {}, "indices must be below 2 on axis 0, got 2"),
        ("HcomAllGather", [X], {"rank_size": 2, "group": "g"}, "rank_size must be 1"),
        ("HcomBroadcast", [[X]], {"root_rank": 1, "group": "g"}, "root_rank must be 0"),
        (
            "HcomAllToAllV",
            [X, *[longs(0, 0)] * 4],
            {"group": "g"},
            "send_counts must have one entry",
        ),
    ],
)
def test_refusals_name_the_argument(name, inputs, attrs, message):
    with pytest.raises(gelite.Error, match=f"^{name}: {message}"):
        getattr(ops, name)(*inputs, **attrs)
