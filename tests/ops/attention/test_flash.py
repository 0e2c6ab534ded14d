"""What the sampled cases of the attention operators seldom meet, and their refusals."""

import tracemalloc

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.ops.attention.sequences import template
from gelite.verify.samples import SAMPLERS, Draw
from tests.ops.data import longs, normal
from tests.ops.test_answers import answer_to
from tests.support import assert_close, assert_matches_reference, run_sample

FUSED = "FusedInferAttentionScore"


def attend(query, key, value, **options):
    options = {"num_heads": query.shape[1], "input_layout": "BNSD", "scale": 0.25, **options}
    return ops.FusedInferAttentionScore(query, [key], [value], softmax_lse_flag=True, **options)


@pytest.mark.parametrize("label", [FUSED, "IncreFlashAttention", "FlashAttentionScore"])
def test_many_mixtures_of_options_agree_with_pytorch(label):
    sampler = SAMPLERS[label]
    for seed in range(100, 160):
        arguments = sampler.draw(Draw(seed, np.dtype(("float32", "float16")[seed % 2])))
        results, terms = run_sample(label, arguments, "cpu"), sampler.terms(arguments)
        for actual, expected in zip(results, answer_to(label, arguments), strict=True):
            assert_close(actual, expected.astype(actual.dtype), terms=terms)


@pytest.mark.parametrize("queries", [1, 3, 70])
def test_hidden_keys_and_values_may_hold_anything(backend, queries):
    query, key, value = normal(1, 2, queries, 16), normal(1, 2, 90, 16), normal(1, 2, 90, 20)
    hidden = np.arange(90) % 7 == 3
    options = {"atten_mask": np.tile(hidden, (queries, 1)), "actual_seq_lengths_kv": longs(80)}
    clean = attend(query, key, value, **options)
    key[:, :, hidden], value[:, :, hidden], value[:, :, 80:] = np.inf, np.nan, np.nan
    for dirty, expected in zip(attend(query, key, value, **options), clean, strict=True):
        np.testing.assert_allclose(dirty, expected, atol=1e-6, equal_nan=False)


def test_a_nan_value_reaches_only_the_queries_that_see_it(backend):
    query, value = normal(1, 1, 40, 16), normal(1, 1, 40, 8)
    value[0, 0, 25, 2] = np.nan
    y, _ = attend(query, query, value, atten_mask=template(), sparse_mode=2)
    assert np.argwhere(np.isnan(y[0, 0])).tolist() == [[row, 2] for row in range(25, 40)]


@pytest.mark.parametrize("queries", [4, 40])
def test_a_query_that_sees_nothing_gives_zeros(backend, queries):
    query, key = normal(1, 1, queries, 16), normal(1, 1, 2, 16)
    options = {"atten_mask": template(), "sparse_mode": 3, "actual_seq_lengths": longs(queries - 1)}
    y, lse = attend(query, key, key, **options)
    blind = ~np.isin(np.arange(queries), [queries - 3, queries - 2])
    assert not y[0, 0, blind].any() and y[0, 0, ~blind].all()
    assert (np.isneginf(lse.ravel()) == blind).all()


@pytest.mark.parametrize("queries", [4, 40])
@pytest.mark.parametrize("sink", [np.inf, np.nan])
def test_a_sink_that_is_not_finite_gives_nan_with_or_without_keys(backend, queries, sink):
    query, key = normal(1, 2, queries, 16), normal(1, 2, 2, 16)
    options = {"atten_mask": template(), "sparse_mode": 3, "learnable_sink": np.float32([sink, 0])}
    for result in attend(query, key, key, **options):
        assert np.isnan(result[0, 0]).all() and np.isfinite(result[0, 1]).all()


def test_left_padding_that_starts_before_the_cache_gives_zeros(backend):
    query, key = normal(2, 1, 1, 16), normal(2, 1, 8, 16)
    y, _ = attend(query, key, key, actual_seq_lengths_kv=longs(1, 6), kv_padding_size=longs(3))
    np.testing.assert_allclose(y[0, 0, 0], key[0, 0, 4], rtol=1e-6)
    assert not y[1].any()


def test_a_single_query_ignores_the_template(backend):
    query, key = normal(2, 1, 1, 16), normal(2, 1, 8, 16)
    y, _ = attend(query, key, key, atten_mask=template(), sparse_mode=3)
    np.testing.assert_array_equal(y, attend(query, key, key)[0])


def test_only_the_blocks_in_use_are_checked(backend):
    query, cache = normal(1, 1, 1, 16), normal(3, 1, 4, 16)
    paging = {"block_table": np.int32([[2, 0, -7]]), "block_size": 4}
    y, _ = attend(query, cache, cache, actual_seq_lengths_kv=longs(8), **paging)
    whole = cache[[2, 0]].reshape(1, 1, 8, 16)
    np.testing.assert_array_equal(y, attend(query, whole, whole)[0])
    with pytest.raises(gelite.Error, match=r"block_table must lie in \[0, 3\) .* got -7"):
        attend(query, cache, cache, actual_seq_lengths_kv=longs(9), **paging)


def test_a_batch_that_mixes_long_prefill_and_decoding(set_threads):
    """It has several tiles of rows, and keys that are split into pieces."""
    arguments = {
        "query": normal(310, 4, 32),
        "key": [normal(40, 100, 64)],
        "value": [normal(40, 100, 48)],
        "atten_mask": template(),
        "actual_seq_lengths": longs(1, 301, 301, 304),
        "actual_seq_lengths_kv": longs(1000, 700, 5, 999),
        "block_table": np.random.default_rng(0).permutation(40).astype(np.int32).reshape(4, 10),
        "learnable_sink": normal(4),
        "num_heads": 4,
        "num_key_value_heads": 2,
        "block_size": 100,
        "scale": 0.2,
        "input_layout": "TND",
        "sparse_mode": 4,
        "pre_tokens": 600,
        "next_tokens": 0,
    }
    set_threads(1)
    alone = run_sample(FUSED, arguments, "cpu")
    assert_matches_reference(FUSED, arguments, alone)
    set_threads(3)
    assert run_sample(FUSED, arguments, "cpu")[0].tobytes() == alone[0].tobytes()


def test_zeros_after_the_lengths_mark_unused_sequences(backend):
    x = normal(6, 2, 16)

    def run(*ends):
        lengths = {"actual_seq_qlen": longs(*ends), "actual_seq_kvlen": longs(*ends)}
        return ops.FlashAttentionScore(x, x, x, **lengths, head_num=2, input_layout="TND")

    for padded, plain in zip(run(2, 6, 0, 0), run(2, 6), strict=True):
        np.testing.assert_array_equal(padded, plain)


def test_no_matrix_of_scores_is_allocated(backend):
    x = normal(1, 1, 4096, 16)
    attend(x, x, x)
    tracemalloc.start()
    attend(x, x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4096 * 4096 * 4


X = normal(2, 2, 3, 16)
ONE = np.ones(1, np.float32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({name: ONE}, f"{name} is not supported")
            for name in ("pse_shift", "quant_scale2", "dequant_scale1", "key_rope_antiquant_scale")
        ),
        ({"key_shared_prefix": X}, "key_shared_prefix is not supported"),
        ({"query_padding_size": longs(0)}, "query_padding_size is not supported"),
        ({"kv_start_idx": longs(0)}, "kv_start_idx is not supported"),
        ({"key": [X, X]}, "key must be a list of one tensor, got 2"),
        (
            {"query": X.astype(np.int8), "key": [X.astype(np.int8)], "value": [X.astype(np.int8)]},
            "int8 query",
        ),
        ({"key": [X.astype(np.int8)], "value": [X.astype(np.int8)]}, "requires antiquant_scale"),
        ({"antiquant_scale": ONE}, "antiquant_scale is for an int8 key"),
        ({"key_antiquant_mode": 1}, "key_antiquant_mode must be 0"),
        ({"out_dtype": 5}, "out_dtype must be 0"),
        ({"sparse_mode": 5}, "sparse_mode must be"),
        ({"sparse_mode": 3}, "sparse_mode 3 requires atten_mask"),
        ({"sparse_mode": 2, "atten_mask": template()[:3, :3]}, r"shape \(2048, 2048\)"),
        ({"sparse_mode": 2, "atten_mask": template().T}, r"must be triu\(ones"),
        ({"atten_mask": template()[:3, :2]}, "atten_mask must cover 3 keys"),
        ({"atten_mask": template()[:2, :3], "actual_seq_lengths": longs(3)}, "cover 3 queries"),
        ({"actual_seq_lengths_kv": longs(1, 4)}, r"actual_seq_lengths_kv must lie in \[0, 3\]"),
        ({"actual_seq_lengths_kv": longs(3), "kv_padding_size": longs(1)}, "kv_padding_size must"),
        ({"query_rope": X}, "query_rope and key_rope must be given together"),
        ({"block_table": np.zeros((2, 1), np.int32)}, "actual_seq_lengths_kv is required"),
        ({"num_key_value_heads": 1}, "key must have 1 heads"),
    ],
)
def test_refusals_name_the_argument(backend, options, message):
    arguments = {"query": X, "key": [X], "value": [X], "num_heads": 2, "input_layout": "BNSD"}
    with pytest.raises(gelite.Error, match=f"^{FUSED}: .*{message}"):
        ops.FusedInferAttentionScore(**arguments | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_prob": 0.9}, "keep_prob must be 1.0"),
        ({"pse_type": 2}, "pse_type must be 1"),
        ({"prefix": longs(1)}, "prefix is not supported"),
        ({"padding_mask": ONE}, "padding_mask is not supported"),
        ({"q_start_idx": longs(4)}, "q_start_idx must be 0"),
        ({"actual_seq_qlen": longs(2, 1)}, "actual_seq_qlen holds cumulative ends.* got 1 after 2"),
        ({"actual_seq_kvlen": None}, "actual_seq_kvlen is required in the layout TND"),
    ],
)
def test_refusals_of_the_training_form(backend, options, message):
    lengths = {"actual_seq_qlen": longs(1, 2), "actual_seq_kvlen": longs(1, 2)}
    with pytest.raises(gelite.Error, match=f"^FlashAttentionScore: {message}"):
        ops.FlashAttentionScore(*[X[0]] * 3, head_num=3, input_layout="TND", **lengths | options)


def test_a_saved_graph_with_open_sizes_writes_a_cache_and_attends(tmp_path):
    def step(query, cache, position):
        cache = ops.Scatter(cache, position, query, reduce="update", axis=2)
        return attend(query, cache, cache, actual_seq_lengths_kv=ops.Add(position, 1))[0]

    builder = gelite.GraphBuilder()
    specs = {"query": (-1, 2, 1, 16), "cache": (-1, 2, -1, 16)}
    inputs = [builder.input(name, shape, "float32") for name, shape in specs.items()]
    inputs.append(builder.input("position", (-1,), "int64"))
    gelite.save(builder.build(step(*inputs)), tmp_path / "a.air")
    graph = gelite.load(tmp_path / "a.air")
    for batch, slots in [(2, 8), (3, 300), (4, 90), (5, 7)]:
        feeds = {
            "query": normal(batch, 2, 1, 16),
            "cache": normal(batch, 2, slots, 16),
            "position": slots - 1 - np.arange(batch),
        }
        np.testing.assert_array_equal(graph.run(feeds)["output0"], step(**feeds))
