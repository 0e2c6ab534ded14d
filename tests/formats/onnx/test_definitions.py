"""ONNX Runtime's attention operators, as they load and as `adapt` spells them out."""

import numpy as np
import pytest

from tests.atc.support import assert_mended
from tests.formats.onnx.support import Case, Const, assert_alike, own_results, parsed, peer_session

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def case(type, *inputs, outputs=1, **attrs):
    return Case(f"com.microsoft::{type}", 17, list(inputs), attrs, outputs)


X, KEYS, PAST = normal(2, 3, 32), normal(2, 5, 32), normal(2, 2, 4, 16)
W, B = Const(normal(32, 96) / 4), Const(normal(96))
MASK, LENGTHS = np.int32([[1, 1, 1], [1, 1, 0]]), np.int32([3, 2])
ANGLES = np.outer(np.arange(12), 0.7 ** np.arange(8)).astype(np.float32)
TABLES = Const(np.cos(ANGLES)), Const(np.sin(ANGLES))
IDS = np.int32([[1, 4, 2], [0, 3, 3]])
EMBEDDINGS = [Const(normal(n, 8)) for n in (5, 9, 2)] + [Const(normal(8)), Const(normal(8))]


def grouped(steps, past, *more, packed=False, **attrs):
    parts = [normal(2, steps, n) for n in (64, 32, 32)]
    given = [np.concatenate(parts, 2), None, None] if packed else parts
    counts = np.full(2, past + steps - 1, np.int32), np.int32(past + steps)
    caches = normal(2, 2, past, 16), normal(2, 2, past, 16)
    attrs |= {"num_heads": 4, "kv_num_heads": 2}
    return case("GroupQueryAttention", *given, *caches, *counts, *more, outputs=3, **attrs)


CASES = {
    "plain": case("Attention", X, W, B, num_heads=2),
    "lengths": case("Attention", X, W, B, LENGTHS, num_heads=4, scale=0.3),
    "mask": case("Attention", X, W, B, MASK, None, normal(2, 2, 3, 3), num_heads=2),
    "widths": case("Attention", X, W, B, MASK, num_heads=2, qkv_hidden_sizes=[24, 24, 48]),
    "past": case(
        "Attention",
        X,
        W,
        B,
        None,
        np.stack([PAST, -PAST]),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    "cross": case("MultiHeadAttention", X, KEYS, -KEYS, B, np.int32([5, 2]), num_heads=2),
    "by head": case("MultiHeadAttention", X, PAST, -PAST, num_heads=2),
    "cached": case(
        "MultiHeadAttention",
        X,
        X,
        -X,
        B,
        None,
        None,
        PAST,
        -PAST,
        outputs=3,
        num_heads=2,
        unidirectional=1,
    ),
    "embedding": case("EmbedLayerNormalization", IDS, IDS % 2, *EMBEDDINGS, MASK, outputs=3),
    "no segments": case(
        "EmbedLayerNormalization", IDS, None, *EMBEDDINGS[:2], None, *EMBEDDINGS[3:], outputs=2
    ),
    "rotary": case("RotaryEmbedding", X, np.int64(IDS), *TABLES),
    "rotary from": case("RotaryEmbedding", PAST, np.int64([3]), *TABLES, interleaved=1),
    "rotary in part": case(
        "RotaryEmbedding", X, np.int64(IDS), *TABLES, num_heads=1, rotary_embedding_dim=16
    ),
    "prompt": grouped(5, 0),
    "token": grouped(1, 6, *TABLES, do_rotary=1),
    "window": grouped(6, 0, *TABLES, packed=True, do_rotary=1, local_window_size=3, softcap=2.0),
}


@pytest.mark.parametrize("knowledge", ["sizes", "ranks"])
@pytest.mark.parametrize("name", CASES)
def test_against_onnx_runtime(name, knowledge, tmp_path):
    model, feeds = CASES[name].model(knowledge), CASES[name].feeds
    assert_alike(own_results(model, feeds), peer_session(model).run(None, feeds))
    assert_mended(model, tmp_path, feeds)


def test_a_function_body_takes_open_sizes():
    text = "g (float[N,2,?,8] q) => (float[N,2,?,8] y) { y = Attention(q, q, q) }"
    model, feeds = parsed(text, 23), {"q": normal(1, 2, 3, 8)}
    assert_alike(own_results(model, feeds), peer_session(model).run(None, feeds))
