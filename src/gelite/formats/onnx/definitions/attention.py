"""ONNX Runtime's attention operators. Inside, tensors are [batch, heads, positions, size]."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from gelite.core.dtypes import int64
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints
from gelite.formats.onnx.definition import Results, definition
from gelite.formats.onnx.idioms import (
    along,
    count_to,
    moved,
    padded,
    plus,
    quotient,
    reshaped,
    scalar,
    size_of,
    sizes_of,
    sliced,
    stacked,
    vector,
)
from gelite.formats.onnx.lowering import MICROSOFT
from gelite.formats.onnx.writing import Value, emit

_MASK_FILL = -10000.0


def _by_head(x: Value, heads: int) -> Value:
    return moved(reshaped(x, [0, 0, heads, quotient(size_of(x, -1), heads)]), 2, 1)


def _scores(query: Value, key: Value, scale: float) -> Value:
    """A `scale` of 0 stands for the usual one."""
    products = query @ moved(key, 3, 2)
    if scale or query.dims[3] >= 0:
        return products * (scale or 1 / math.sqrt(query.dims[3]))
    return products / emit.Sqrt(emit.Gather(emit.Shape(query), 3).astype(query.dtype))


def _weighted(scores: Value, value: Value) -> Value:
    return reshaped(moved(emit.Softmax(scores, axis=-1) @ value, 1, 2), [0, 0, -1])


def _hidden(scores: Value, where: Value) -> Value:
    return emit.Where(where, float(ml_dtypes.finfo(scores.dtype).min), scores)


def _attended(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    bias: Value | None,
    *,
    scale: float = 0.0,
    mask_filter_value: float = _MASK_FILL,
    unidirectional: int = 0,
) -> Value:
    """`mask` has the number of keys in each row of the batch, or a 1 for each key that counts."""
    scores = plus(_scores(query, key, scale), bias)
    keys = count_to(size_of(key, 2))
    if mask:
        if mask.rank == 1:
            if mask.dims[0] not in (-1, query.dims[0]) and query.dims[0] >= 0:
                raise UnsupportedError("gelite does not support a mask with start positions")
            counts = reshaped(mask, [size_of(query, 0), 1, 1, 1]).astype(int64)
            shown = keys < counts
        elif mask.rank in (2, 3):
            shown = emit.Unsqueeze(mask > 0, [1, 2][: 4 - mask.rank])
        else:
            raise UnsupportedError(f"the mask must have 1 to 3 axes, got {mask.rank}")
        scores += emit.Not(shown).astype(scores.dtype) * mask_filter_value
    if unidirectional:
        rows = count_to(size_of(query, 2)) + (size_of(key, 2) - size_of(query, 2))
        scores = _hidden(scores, keys > along(rows, 0, 2))
    return _weighted(scores, value)


@definition("Attention", domain=MICROSOFT)
def projected_attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Ints = (),
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    rotary_embedding_dim: int = 0,
    **attrs: Any,
) -> Results:
    if do_rotary or past_present_share_buffer:
        raise UnsupportedError("gelite does not support do_rotary or past_present_share_buffer")
    widths = qkv_hidden_sizes or (weights.shape[1] // 3,) * 3
    parts = emit.outputs(3, "Split", plus(x @ weights, bias), widths, axis=2)
    query, key, value = (_by_head(part, num_heads) for part in parts)
    if past:
        key, value = (
            emit.Concat(emit.Gather(past, at), new, axis=2) for at, new in enumerate((key, value))
        )
    y = _attended(query, key, value, mask, score_bias, **_known(attrs))
    return y, stacked([key, value]) if widths[1] == widths[2] else None


def _known(attrs: dict[str, Any]) -> dict[str, Any]:
    if others := attrs.keys() - {"scale", "mask_filter_value", "unidirectional"}:
        raise UnsupportedError(f"gelite does not support the attribute {min(others)}")
    return attrs


@definition("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *,
    num_heads: int,
    **attrs: Any,
) -> Results:
    """Not with packed inputs. A key and a value that come by head have their bias already."""
    width = size_of(query, 2)

    def prepared(x: Value, at: int, past: Value | None) -> Value:
        if x.rank == 3:
            own = bias and sliced(bias, width * at, width * at + size_of(x, 2))
            x = _by_head(plus(x, own), num_heads)
        return emit.Concat(past, x, axis=2) if past else x

    query, key, value = map(prepared, (query, key, value), range(3), (None, past_key, past_value))
    return _attended(query, key, value, mask, score_bias, **_known(attrs)), key, value


def _rotated(x: Value, cos: Value, sin: Value, positions: Value, interleaved: int) -> Value:
    """`positions` are [batch, positions]. The tables cover the start of each head."""
    turned = 2 * cos.dims[1] if cos.dims[1] > 0 else 0
    return emit.RotaryEmbedding(
        x, cos, sin, positions, interleaved=interleaved, rotary_embedding_dim=turned
    )


@definition("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Value:
    """A single position is that of the first row."""
    if is_packed_batching or scale != 1:
        raise UnsupportedError("gelite does not support is_packed_batching or scale")
    heads = x
    if x.rank == 3:
        size = quotient(size_of(x, 2), num_heads) if num_heads else 2 * size_of(cos, 1)
        heads = moved(reshaped(x, [0, 0, -1, size]), 2, 1)
    batch, _, length, _ = sizes_of(heads)
    if positions.rank < 2:
        positions = emit.Expand(positions + count_to(length), vector([batch, length]))
    y = _rotated(heads, cos, sin, positions, interleaved)
    return reshaped(moved(y, 1, 2), [0, 0, -1]) if x.rank == 3 else y


@definition("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_positions: Value,
    total_length: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    score_bias: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
) -> Results:
    """Each row's new keys follow its valid old ones, in a cache of at least `total_length`."""
    if key and value:
        query, key, value = (
            _by_head(query, num_heads),
            *(_by_head(x, kv_num_heads) for x in (key, value)),
        )
    else:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        query, key, value = emit.outputs(3, "Split", _by_head(query, sum(counts)), counts, axis=1)
    length, total = size_of(query, 2), scalar(total_length).astype(int64)
    ends = reshaped(last_positions, [-1, 1]).astype(int64) + 1
    positions = emit.Where(emit.Equal(total, length), 0, ends - length) + count_to(length)
    if do_rotary:
        if not (cos and sin):
            raise ArgumentError("do_rotary needs the tables of cosines and sines")
        query, key = (
            _rotated(x, cos, sin, position_ids or positions, rotary_interleaved)
            for x in (query, key)
        )

    def cached(past: Value | None, new: Value) -> Value:
        if past is None:
            return new
        missing = total - size_of(past, 2)
        cache = padded(past, {2: (0, emit.Where(missing > 0, missing, 0))})
        rows = emit.Expand(emit.Unsqueeze(positions, [1, 3]), emit.Shape(new))
        return emit.ScatterElements(cache, rows, new, axis=2)

    present = cached(past_key, key), cached(past_value, value)
    sharing = np.arange(num_heads) // (num_heads // kv_num_heads)
    key, value = (emit.Gather(sliced(x, 0, total, 2), sharing, axis=1) for x in present)
    scores = _scores(query, key, scale)
    scores = plus(emit.Tanh(scores / softcap) * softcap if softcap else scores, score_bias)
    ahead = count_to(total) - emit.Unsqueeze(positions, [1, 3])
    unseen = ahead > 0
    if local_window_size >= 0:
        unseen |= ahead < 1 - local_window_size
    return _weighted(_hidden(scores, unseen), value), *present
