"""Attention for prefill, and for decoding from a paged cache."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import LANGUAGE, Case, Prepared, normal
from gelite import ops

_DTYPES = ("float32", "float16", "bfloat16")
_TOKENS, _BLOCK = 2048, 128


def _prefill(heads: int, key_heads: int, width: int, causal: bool, dtype: str) -> Case:
    def inputs() -> tuple[np.ndarray, ...]:
        counts = (heads, key_heads, key_heads)
        return tuple(normal((1, n, _TOKENS, width), dtype, seed) for seed, n in enumerate(counts))

    def ours(*tensors: np.ndarray) -> Callable[[], Any]:
        return partial(
            ops.PromptFlashAttention,
            *tensors,
            atten_mask=~np.tri(2048, dtype=bool) if causal else None,
            sparse_mode=2 if causal else 0,
            num_heads=heads,
            num_key_value_heads=key_heads,
            scale_value=width**-0.5,
            input_layout="BNSD",
        )

    def theirs(torch: Any, *tensors: Any) -> Any:
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*tensors, is_causal=causal, enable_gqa=True)

    label = f"{_TOKENS} tokens, {heads}/{key_heads} heads of {width}{', causal' * causal}"
    operator, peers = "PromptFlashAttention", {"torch": theirs}
    return Case(LANGUAGE, operator, label, dtype, inputs, Prepared(ours), peers)


def _decode(batch: int, heads: int, key_heads: int, width: int, dtype: str) -> Case:
    """PyTorch has no paged form. It gets each sequence's keys in one piece, which is easier."""

    def inputs() -> tuple[np.ndarray, ...]:
        caches = (normal((batch, key_heads, _TOKENS, width), dtype, seed) for seed in (1, 2))
        return normal((batch, heads, 1, width), dtype), *caches

    def ours(query: np.ndarray, *caches: np.ndarray) -> Callable[[], Any]:
        table = np.random.default_rng(0).permutation(batch * _TOKENS // _BLOCK).astype(np.int32)
        blocks = (x.swapaxes(1, 2).reshape(-1, _BLOCK, key_heads * width) for x in caches)
        return partial(
            ops.FusedInferAttentionScore,
            query,
            *([x[np.argsort(table)]] for x in blocks),
            actual_seq_lengths_kv=np.full(batch, _TOKENS, np.int64),
            block_table=table.reshape(batch, -1),
            block_size=_BLOCK,
            num_heads=heads,
            num_key_value_heads=key_heads,
            scale=width**-0.5,
            input_layout="BNSD",
        )

    def theirs(torch: Any, query: Any, *caches: Any) -> Any:
        # With the heads of a group as its queries, it reads each key once.
        rows = query.view(batch, key_heads, -1, width)
        return torch.nn.functional.scaled_dot_product_attention(rows, *caches).view(query.shape)

    label = f"paged, {batch}x{_TOKENS} keys, {heads}/{key_heads} heads of {width}"
    operator, peers = "FusedInferAttentionScore", {"torch": theirs}
    return Case(LANGUAGE, operator, label, dtype, inputs, Prepared(ours), peers)


def cases() -> Iterator[Case]:
    for dtype, causal in product(_DTYPES, (False, True)):
        yield _prefill(8, 8, 64, causal, dtype)
        yield _prefill(8, 2, 128, causal, dtype)
    for dtype in _DTYPES:
        yield _decode(8, 32, 8, 128, dtype)
        yield _decode(4, 12, 12, 64, dtype)
        yield _decode(1, 9, 3, 64, dtype)
