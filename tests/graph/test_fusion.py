"""The passes around products and convolutions: what each removes, and that results stay."""

import tracemalloc

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.graph.support import operators_run

RNG = np.random.default_rng(0)
LAST = {"strides": [1, 1, 1, 1], "pads": [1, 1, 1, 1]}
FIRST = {"strides": [1, 1, 2, 1], "pads": [1, 0, 1, 1], "data_format": "NCHW"}


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def steps_with(name, build, *shapes, fetch=()):
    """The operators, reshapes aside, that run with one pass for the graph `build(*inputs)`."""
    builder = gelite.GraphBuilder()
    feeds = {f"x{index}": normal(*shape) for index, shape in enumerate(shapes)}
    graph = builder.build(build(*(builder.input(k, x.shape, x.dtype) for k, x in feeds.items())))
    passes = ["dead_nodes", "lower_variants", name]
    operators, results = operators_run(graph, feeds, passes=passes, fetch=fetch)
    with gelite.use_backend("reference"):
        expected = graph.run(feeds, fetch, passes=False)
    for got in (results, graph.run(feeds, fetch)):
        for key, wanted in expected.items():
            np.testing.assert_allclose(got[key], wanted, rtol=1e-5, atol=2e-5, strict=True)
    return [operator for operator in operators if operator != "Reshape"]


def products(build, *shapes, **options):
    return steps_with("fuse_products", build, *shapes, **options)


def dense(x, residual, activation=ops.Gelu):
    y = ops.Add(normal(6), ops.Mul(ops.MatMul(x, normal(5, 6), normal(6)), np.float32(0.5)))
    return activation(ops.Add(residual, ops.Reshape(y, [2, 2, 6])))


@pytest.mark.parametrize("activation", [ops.Relu, ops.Relu6, ops.Gelu, ops.HardSwish, ops.Swish])
def test_a_dense_layer_is_one_step(activation):
    assert products(lambda *x: dense(*x, activation), (4, 5), (2, 2, 6)) == ["MatMul"]


def test_a_fetched_tensor_ends_the_fusion():
    steps = products(dense, (4, 5), (2, 2, 6), fetch=["Mul:0"])
    assert steps == ["MatMul", "Add", "Add", "Gelu"]


def test_a_bias_may_be_fed():
    def build(x, bias):
        return ops.Mul(ops.Add(ops.MatMul(x, normal(5, 6)), bias), np.float32(3))

    assert products(build, (4, 5), (6,)) == ["MatMul"]


@pytest.mark.parametrize(
    "then",
    [
        lambda y: ops.Add(y, normal(6, 1)),
        lambda y: ops.Add(y, normal(2, 6, 6)),
        lambda y: ops.Add(y, y),
        lambda y: ops.Mul(ops.Reshape(y, [12, 3]), normal(3)),
        lambda y: ops.RealDiv(y, np.float32(1e36)),
        lambda y: ops.RealDiv(np.float32(1e-3), y),
        lambda y: ops.Transpose(y, [1, 0]),
    ],
    ids=[
        "by row",
        "broadcast",
        "twice",
        "other columns",
        "huge divisor",
        "reciprocal",
        "columns move",
    ],
)
def test_what_a_product_cannot_absorb(then):
    steps = products(lambda x: then(ops.MatMul(x, normal(5, 6), normal(6))), (6, 5))
    assert (len(steps), steps[0]) == (2, "BatchMatMulV2")


def heads(x, perm):
    """(2, tokens, 3, depth) as six matrices, the way that exporters write it."""
    moved = ops.Transpose(x, perm)
    return ops.Reshape(moved, [6, *moved.shape[2:]])


def test_transposes_move_into_a_product():
    def build(q, k):
        scores = ops.BatchMatMul(heads(q, [0, 2, 1, 3]), heads(k, [0, 2, 1, 3]), adj_x2=True)
        return ops.Add(ops.Transpose(ops.Reshape(scores, [2, 3, 4, 7]), [2, 0, 1, 3]), normal(7))

    assert products(build, (2, 4, 3, 5), (2, 7, 3, 5)) == ["MatMul"]


def test_plans_share_packed_weights():
    weights, builder = normal(512, 1024), gelite.GraphBuilder()
    graph = builder.build(ops.MatMul(builder.input("x", (-1, 512), "float32"), weights))
    graph.run({"x": normal(8, 512)})
    x = normal(9, 512)
    tracemalloc.start()
    y = graph.run({"x": x})["output0"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(y, x @ weights, atol=1e-4)
    assert peak < weights.nbytes / 4


def attention(q, k, v, mask=None, axis=-1):
    scores = ops.BatchMatMul(heads(q, [0, 2, 1, 3]), heads(k, [0, 2, 3, 1]))
    scores = ops.Mul(ops.Reshape(scores, [2, 3, *scores.shape[1:]]), np.float32(0.3))
    weights = ops.Softmax(scores if mask is None else ops.Add(scores, mask), axis=axis)
    y = ops.BatchMatMul(ops.Reshape(weights, [6, *weights.shape[2:]]), heads(v, [0, 2, 1, 3]))
    return ops.Transpose(ops.Reshape(y, [2, 3, *y.shape[1:]]), [0, 2, 1, 3])


def attention_steps(build, queries=7, keys=7, *masks, **options):
    shapes = (2, queries, 3, 8), (2, keys, 3, 8), (2, keys, 3, 5)
    return steps_with("fuse_attention", build, *shapes, *masks, **options)


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (7, 9), (130, 300)])
def test_attention_is_one_step(queries, keys):
    assert attention_steps(attention, queries, keys) == ["Attention"]
    assert attention_steps(attention, queries, keys, (2, 1, 1, keys)) == ["Attention"]


def test_attention_with_a_causal_mask_and_a_row_that_is_all_masked():
    mask = np.triu(np.full((7, 7), -np.inf, np.float32))
    assert attention_steps(lambda *x: attention(*x, mask)) == ["Attention"]


def test_what_is_not_attention():
    assert "Attention" not in attention_steps(lambda *x: attention(*x, axis=2))
    assert "Attention" not in attention_steps(attention, 7, 7, (7, 1))
    assert "Attention" not in attention_steps(attention, fetch=["Softmax:0"])


def normalised(x, data_format, training=None):
    channels = x.shape[data_format.index("C")]
    statistics = (*normal(3, channels), np.abs(normal(channels)) + 1)
    attrs = {"epsilon": 1e-3, "data_format": data_format}
    if training is None:
        return ops.BNInfer(x, *statistics, **attrs)
    return ops.BatchNorm(
        x, *statistics, **attrs, is_training=training, exponential_avg_factor=0.5
    ).y


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("training", [None, False, True])
def test_a_residual_block_is_one_step_unless_it_trains(training, groups):
    def build(x):
        y = ops.Conv2D(x, normal(3, 3, 4 // groups, 4), normal(4), **LAST, groups=groups)
        return ops.Relu(ops.Add(normalised(y, "NHWC", training), x))

    rest = ["BatchNorm", "Add", "Relu"] if training else []
    assert steps_with("fuse_convolutions", build, (2, 5, 6, 4)) == ["Conv2D", *rest]


def test_a_norm_over_another_axis_stays():
    def build(x):
        return normalised(ops.Conv2D(x, normal(3, 3, 4, 4), **LAST), "NCHW")

    assert steps_with("fuse_convolutions", build, (1, 4, 4, 4)) == ["Conv2D", "BNInfer"]


def network(x, gain):
    x = ops.Relu(normalised(ops.Conv2D(x, normal(4, 3, 3, 2) / 3, **FIRST), "NCHW"))
    x = ops.MaxPoolWithArgmaxV1(x, ksize=[1, 3, 2, 1], strides=[1, 1, 2, 1], pads=[1, 1, 0, 1]).y
    x = ops.Add(ops.Mul(x, gain), ops.Sub(x, normal(x.shape[3])))
    x = ops.ConcatV2([x, ops.Mul(x, np.float32(2))], -3, N=2)
    x = ops.AvgPoolV2(x, ksize=[1, 1, 2, 1], strides=[1, 1, 1, 2], pads=[1, 0, 0, 0])
    return ops.ReduceMean(ops.Conv2D(x, normal(5, 8, 2, 2) / 9, **FIRST), [-1, 2], keep_dims=True)


def test_a_chain_stays_channel_last_after_one_transpose():
    steps = steps_with("channels_last", network, (2, 3, 9, 8), (4, 1, 1))
    assert (steps[0], steps.count("Transpose")) == ("Transpose", 1)
    assert "MaxPoolV3" in steps


def test_inner_tensors_and_a_live_argmax_keep_their_layout():
    fetch = ["Relu:0", "MaxPoolWithArgmaxV1:1", "Conv2D:0"]
    steps = steps_with("channels_last", network, (2, 3, 9, 8), (4, 1, 1), fetch=fetch)
    assert "MaxPoolWithArgmaxV1" in steps


def test_winograd_takes_wide_3x3_convolutions_unless_it_is_skipped():
    def build(x):
        y = ops.Relu(ops.Add(ops.Conv2D(x, normal(3, 3, 48, 48) / 21, normal(48), **LAST), x))
        return ops.Conv2D(
            ops.Conv2D(y, normal(3, 3, 48, 50) / 21, **LAST), normal(3, 3, 50, 8) / 21, **LAST
        )

    steps = steps_with("winograd", build, (1, 13, 12, 48))
    assert steps == ["Winograd", "Add", "Relu", "Winograd", "Conv2D"]
    assert "Winograd" not in steps_with("fuse_convolutions", build, (1, 13, 12, 48))


def test_padding_and_resizing_stay_channel_last():
    def build(x):
        x = ops.Conv2D(x, normal(4, 3, 3, 2) / 3, **FIRST)
        x = ops.ResizeBilinearV2(ops.PadV3(x, [0, 0, 0, 0, 1, 2, 0, 1], mode="edge"), [7, 9])
        return ops.Conv2D(ops.Pad(x, [[0, 0], [0, 0], [0, 1], [2, 1]]), normal(5, 4, 2, 2), **FIRST)

    assert steps_with("channels_last", build, (2, 3, 9, 8)) == [
        *("Transpose", "Conv2D", "PadV3", "ResizeBilinearV2", "Conv2D", "Transpose")
    ]
