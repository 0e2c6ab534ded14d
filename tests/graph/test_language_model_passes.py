"""The passes for RMSNorm, rotary and attention chains: what they leave, and the roundings kept."""

from collections import Counter

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.dtypes import bfloat16, float16, float32
from tests.graph.support import operators_run
from tests.support import assert_close, shared

RNG = np.random.default_rng(0)


def normal(dtype, *shape, scale=1):
    return (RNG.standard_normal(shape) * scale).astype(dtype)


def fused(build, *arrays):
    """The operators that run, reshapes aside; the result; and the golden one, node by node."""
    builder = gelite.GraphBuilder()
    feeds = {f"x{index}": x for index, x in enumerate(arrays)}
    graph = builder.build(build(*(builder.input(k, x.shape, x.dtype) for k, x in feeds.items())))
    operators, results = operators_run(graph, feeds)
    with gelite.use_backend("reference"):
        expected = graph.run(feeds, passes=False)["output0"]
    return [name for name in operators if name != "Reshape"], results["output0"], expected


def assert_same_bits_mostly(actual, expected):
    """float32 arithmetic tips a 16-bit rounding now and then. Leaving one out changes a third."""
    assert_close(actual, expected)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    assert actual.dtype == float32 or same.mean() > 0.97


def rms_norm(x, gamma):
    wide = ops.Cast(x, dst_type=float32)
    rstd = ops.Rsqrt(ops.Add(ops.ReduceMean(ops.Pow(wide, 2.0), [-1], keep_dims=True), 1e-6))
    if gamma.dtype != x.dtype:  # as Gemma does
        return ops.Cast(ops.Mul(ops.Mul(wide, rstd), gamma), dst_type=x.dtype)
    return ops.Mul(gamma, ops.Cast(ops.Mul(wide, rstd), dst_type=x.dtype))


@pytest.mark.parametrize(
    ("dtype", "weights"), [(float32, float32), (bfloat16, bfloat16), (bfloat16, float32)]
)
def test_rms_norm_is_one_step(dtype, weights):
    steps, *results = fused(rms_norm, normal(dtype, 9, 100), normal(weights, 100))
    assert steps == ["RmsNorm"]
    assert_same_bits_mostly(*results)


def rotary(x, cos, sin, second=(20, 2**31 - 1), first=(0, 20)):
    x = ops.Transpose(x, [0, 2, 1, 3])
    high, low = (ops.StridedSliceV2(x, [begin], [end], [3], [1]) for begin, end in (second, first))
    return ops.Add(ops.Mul(x, cos), ops.Mul(ops.ConcatV2([ops.Neg(high), low], -1), sin))


@pytest.mark.parametrize("dtype", [float16, bfloat16])
def test_a_rotary_embedding_is_one_step_with_the_same_bits(dtype):
    x = normal(dtype, 2, 5, 3, 40, scale=2e4)  # in float16, some products overflow
    steps, actual, expected = fused(rotary, x, normal(dtype, 5, 40), normal(dtype, 5, 40))
    assert steps == ["Rotary"]
    np.testing.assert_array_equal(actual.astype(float32), expected.astype(float32))


def test_other_slices_are_no_rotary_embedding():
    arrays = normal(float32, 2, 5, 3, 40), normal(float32, 5, 40), normal(float32, 5, 40)
    for bounds in ({"second": (19, 39)}, {"second": (0, 20), "first": (20, 40)}):
        steps, *results = fused(lambda *x, bounds=bounds: rotary(*x, **bounds), *arrays)
        assert "Rotary" not in steps
        assert_close(*results)


def repeated(x, axis=2):
    """Grouped heads, as `transformers` expands them; with `axis` 1 they take turns instead."""
    shape = list(x.shape)
    shape.insert(axis, 3)
    return ops.Reshape(ops.BroadcastTo(ops.Unsqueeze(x, axes=[axis]), shape), [2, 6, *x.shape[2:]])


def attention(q, k, v, bias, hidden, mask, axis=2):
    scores = ops.BatchMatMul(q, ops.Transpose(repeated(k, axis), [0, 1, 3, 2]))
    scores = ops.Add(ops.RealDiv(scores, np.array(4.9, q.dtype)), bias)
    scores = ops.Add(ops.MaskedFill(scores, hidden, np.array(-np.inf, q.dtype)), mask)
    weights = ops.Cast(ops.SoftmaxV2(ops.Cast(scores, dst_type=float32)), dst_type=q.dtype)
    return ops.BatchMatMul(weights, repeated(v, axis))


def attention_inputs(dtype, queries):
    q, k, v = (normal(dtype, 2, *shape, 24) for shape in ((6, queries), (2, 70), (2, 70)))
    mask = np.zeros((2, 1, 1, 70), dtype)
    mask[1] = -1000  # which leaves little of the scores in 16 bits
    return [q, k, v, normal(dtype, 6, queries, 70), np.arange(70) > 40, mask]


EACH_KERNEL = pytest.mark.parametrize("queries", [1, 30])


@EACH_KERNEL
@pytest.mark.parametrize("dtype", [float16, bfloat16])
def test_attention_with_grouped_heads_is_one_step_with_the_same_bits(dtype, queries):
    steps, *results = fused(attention, *attention_inputs(dtype, queries))
    assert steps == ["Attention"]
    assert_same_bits_mostly(*results)


@EACH_KERNEL
def test_attention_keeps_an_overflow_and_a_nan_in_a_hidden_value(queries):
    q, k, v, *masks = attention_inputs(float16, queries)
    q[0, 0], k[0, 0, 5] = 60, 60  # their product overflows, though the score would fit
    k[1, :, 60], v[1, 1, 60, 3] = np.nan, np.nan
    _, actual, expected = fused(attention, q, k, v, *masks)
    assert np.isnan(expected[0, 0]).all() and np.isnan(expected[1]).sum() == 3 * queries
    assert_same_bits_mostly(actual, expected)


def test_heads_that_take_turns_are_no_group():
    steps, *results = fused(lambda *x: attention(*x, axis=1), *attention_inputs(float16, 1))
    assert Counter(steps) == {"BroadcastTo": 2, "Attention": 1}
    assert_same_bits_mostly(*results)


@pytest.mark.parametrize(
    ("model", "attentions", "rotaries"),
    [
        ("graphs/llama", 1, 2),
        ("graphs/kv_cache", 1, 0),
        ("graphs/gpt2", 1, 0),
        ("graphs/bert_fp16", 1, 0),
        ("models/qwen3_bf16", 1, 2),
        ("models/mistral_dynamic", 1, 2),
        ("models/decode_static_cache", 1, 0),
        ("models/t5", 3, 0),
    ],
)
def test_the_chains_of_exported_models_are_found(model, attentions, rotaries):
    folder = shared(f"data/{model}")
    graph, feeds = gelite.load(folder / "model.air"), dict(np.load(folder / "inputs.npz"))
    operators, results = operators_run(graph, feeds)
    counts = Counter(operators)
    assert (counts["Attention"], counts["Rotary"]) == (attentions, rotaries)
    assert not {"SoftmaxV2", "ReduceMean"} & counts.keys()
    with gelite.use_backend("reference"):
        expected = graph.run(feeds, passes=False)
    for name, wanted in expected.items():
        assert_close(results[name], wanted, ulps=32 if wanted.dtype == float32 else 2)
