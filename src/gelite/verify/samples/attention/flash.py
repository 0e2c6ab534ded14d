"""Cases of the four attention operators."""

from typing import Any

import numpy as np

from gelite.core.dtypes import (
    DEVICE_FLOATS,
    Array,
    DType,
    bool_,
    float16,
    int8,
    int32,
    int64,
    uint8,
)
from gelite.ops.attention.layouts import Dims, shape_in
from gelite.ops.attention.sequences import template
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler

_BATCHED = ("BSH", "BSND", "BNSD")


def _terms(arguments: Arguments) -> float:
    """A score's absolute error is the relative error of its weight, which scales a value."""
    value = np.asarray(arguments["value"])
    reach = largest(value) * (0.02 if value.dtype == int8 else 1)
    return 2 * max(reach, 1) * max(largest(arguments["query"]), 1)


class _Case:
    """Sizes and lengths, from which an operator's sampler takes what it has ports for."""

    def __init__(self, draw: Draw, layout: str, *, single: bool = False) -> None:
        self.draw, self.layout = draw, layout.partition("_")[0]
        self.packed = "T" in layout
        self.batch, self.key_heads = draw.integer(1, 3), draw.integer(1, 2)
        self.heads = self.key_heads * draw.choice(1, 2, 3, 5)
        self.queries = 1 if single else draw.size(65) + 100 * draw.large
        self.keys = 0 if draw.empty else draw.size(129) + 200 * draw.large
        self.width = draw.choice(draw.size(65), 16, 32)
        self.value_width = draw.choice(self.width, self.width, draw.size(100))
        self.block_size = 0

    def query(self, width: int) -> Array:
        return self._tensor(self.heads, self.queries, width, None)

    def _tensor(self, heads: int, positions: int, width: int, dtype: DType | None) -> Array:
        dims = Dims(self.batch, heads, positions * (self.batch if self.packed else 1), width)
        return self.draw.tensor(shape_in(self.layout, dims), dtype)

    def cache(self, width: int, dtype: DType | None = None) -> Array:
        if not self.block_size:
            return self._tensor(self.key_heads, self.keys, width, dtype)
        blocks, heads, slots = self.batch * self.blocks + 1, self.key_heads, self.block_size
        shapes = [(blocks, slots, heads * width), (blocks, heads, slots, width)]
        chunk = 32 if dtype == int8 else 16
        if width % chunk == 0:
            shapes += [(blocks, heads, width // chunk, slots, chunk)] * 2
        return self.draw.tensor(self.draw.choice(*shapes), dtype)

    @property
    def blocks(self) -> int:
        return -(-self.keys // self.block_size)

    def lengths(self, most: int, *, plain: bool = False) -> Array | None:
        draw = self.draw
        lengths = np.maximum(*draw.integers((2, self.batch), 0, most, int64))
        if self.packed and not plain:
            return np.cumsum(lengths)
        return draw.choice(lengths, lengths, lengths[:1], lengths if plain else None)

    def mask(self, mode: int, *dtypes: DType, decoding: bool = False) -> Array | None:
        draw = self.draw
        dtype = draw.choice(bool_, uint8, *dtypes)
        if mode >= 2 and not decoding:
            return template().astype(draw.choice(bool_, uint8))
        batch, corner = draw.choice(1, self.batch), (self.queries, self.keys + draw.choice(0, 3))
        flat = (batch, corner[1]) if decoding else corner
        shape = draw.choice(flat, (batch, *corner), (batch, draw.choice(1, self.heads), *corner))
        return draw.choice(None, *[(draw.rng.random(shape) < 0.3).astype(dtype)] * 2)

    def limit(self) -> int:
        return self.draw.choice(2147483647, self.draw.integer(-2, 9), self.draw.integer(0, 99))

    def common(self, scale: str) -> Arguments:
        return {
            "query": self.query(self.width),
            "num_heads": self.heads,
            "num_key_value_heads": self.key_heads % self.heads,
            scale: self.width**-0.5,
        }

    def sparse(self, *, decoding: bool = False) -> Arguments:
        mode = self.draw.choice(0, 0, 1, 2, 3, 4)
        return {
            "sparse_mode": mode,
            "atten_mask": self.mask(mode, int8, float16, decoding=decoding),
            "pre_tokens": self.limit(),
            "next_tokens": self.limit(),
            "actual_seq_lengths": self.lengths(self.queries),
        }

    def caches(self, lengths_port: str) -> Arguments:
        """Keys and values that may be paged, left-padded or int8."""
        draw, arguments = self.draw, dict[str, Any]()
        if draw.flag():
            self.block_size = arguments["block_size"] = draw.choice(5, 16, 128)
            order = draw.rng.permutation(self.batch * self.blocks + 1)[1:]
            arguments["block_table"] = order.reshape(self.batch, self.blocks).astype(int32)
        lengths = arguments[lengths_port] = self.lengths(self.keys, plain=self.block_size > 0)
        if lengths is not None and not (self.packed or self.block_size) and draw.flag():
            spare = self.keys - int(lengths.max())
            arguments["kv_padding_size"] = draw.integers((1,), -1, spare, int64)
        dtype = int8 if draw.dtype == float16 and draw.flag() else None
        if dtype:
            self.value_width = self.width
            shape = (2, draw.choice(1, self.key_heads * self.width))
            arguments["antiquant_scale"] = draw.uniform(shape, 0.005, 0.02)
            arguments["antiquant_offset"] = draw.choice(None, draw.uniform(shape, -5, 5))
        key, value = self.cache(self.width, dtype), self.cache(self.value_width, dtype)
        return {**arguments, "key": [key], "value": [value]}


@sampler("FusedInferAttentionScore", dtypes=DEVICE_FLOATS, terms=_terms)
def _fused_infer_attention_score(draw: Draw) -> Arguments:
    layout = draw.choice(
        *(*_BATCHED, "TND", "TND", "NTD", "TND_NTD", "NTD_TND", "BNSD_BSND"),
        f"{draw.choice(*_BATCHED)}_NBSD",
    )
    case = _Case(draw, layout, single=draw.choice(False, False, True))
    arguments = {**case.common("scale"), **case.caches("actual_seq_lengths_kv")}
    if rope := draw.choice(0, 0, 0, 7, 16):
        arguments |= {"query_rope": case.query(rope), "key_rope": case.cache(rope)}
    if "antiquant_scale" in arguments and draw.flag():
        shape = (case.key_heads, case.width)
        arguments["value_antiquant_scale"] = draw.uniform(shape, 0.005, 0.02)
    return {
        **arguments,
        **case.sparse(decoding=case.queries == 1 and not (case.packed or rope)),
        "learnable_sink": draw.choice(None, None, draw.tensor((case.heads,))),
        "input_layout": layout,
        "softmax_lse_flag": draw.flag(),
    }


@sampler("PromptFlashAttention", dtypes=DEVICE_FLOATS, terms=_terms)
def _prompt_flash_attention(draw: Draw) -> Arguments:
    case = _Case(draw, draw.choice(*_BATCHED))
    return {
        **case.common("scale_value"),
        **case.sparse(),
        "key": case.cache(case.width),
        "value": case.cache(case.value_width),
        "actual_seq_lengths_kv": case.lengths(case.keys),
        "input_layout": case.layout,
    }


@sampler("IncreFlashAttention", dtypes=DEVICE_FLOATS, terms=_terms)
def _incre_flash_attention(draw: Draw) -> Arguments:
    case = _Case(draw, draw.choice(*_BATCHED), single=True)
    return {
        **case.common("scale_value"),
        **case.caches("actual_seq_lengths"),
        "atten_mask": case.mask(0, int8, decoding=True),
        "input_layout": case.layout,
    }


def _training_terms(arguments: Arguments) -> float:
    """`softmax_sum` has the relative error of the weights too, and grows with the keys."""
    keys: int = arguments["key"].shape[arguments["input_layout"].replace("T", "S").index("S")]
    return max(_terms(arguments), keys / 2 * largest(arguments["query"]))


@sampler("FlashAttentionScore", terms=_training_terms)
def _flash_attention_score(draw: Draw) -> Arguments:
    case, mode = _Case(draw, draw.choice(*_BATCHED, "SBH", "TND", "TND")), draw.integer(0, 4)
    arguments: Arguments = {
        "query": case.query(case.width),
        "key": case.cache(case.width),
        "value": case.cache(case.value_width),
        "atten_mask": case.mask(mode),
        "q_start_idx": draw.choice(None, np.zeros(1, int64)),
        "scale_value": case.width**-0.5,
        "pre_tockens": case.limit(),
        "next_tockens": case.limit(),
        "head_num": case.heads,
        "input_layout": case.layout,
        "sparse_mode": mode,
    }
    if case.packed:
        arguments["actual_seq_qlen"] = case.lengths(case.queries)
        arguments["actual_seq_kvlen"] = case.lengths(case.keys)
    elif draw.flag():
        shape = (draw.choice(1, case.batch), case.heads, draw.choice(1, case.queries), case.keys)
        arguments["real_shift"] = draw.tensor(shape)
    return arguments
